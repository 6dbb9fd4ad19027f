"""What the release stored opens whole, and the commands that read it keep their `--json` keys."""

import contextlib
import json
import statistics

import pyarrow.parquet as pq
import pytest

from orchestrator import load
from tests.compatibility.format_1 import (
    FINISHED,
    INTERRUPTED,
    NIGHT,
    PAIRED,
    RUNS,
    SLOWS,
    STORE,
    TRACKED,
    VERDICTS,
    as_dicts,
    assert_holds,
    key,
    stored_rows,
)
from tests.compatibility.released import assert_keys

every_run = pytest.mark.parametrize("run_id", RUNS.values(), ids=RUNS)


def assert_same_rows(rows, stored):
    assert sorted(map(key, rows)) == sorted(map(key, stored))
    assert_holds(rows, stored)


def assert_summarises(cases, run_id):
    rounds = {}
    for row in stored_rows(run_id):
        rounds.setdefault((row["case_id"], row["arm"]), []).append(row)
    assert sorted((case["case_id"], case["arm"]) for case in cases) == sorted(rounds)
    for case in cases:
        rows = rounds[case["case_id"], case["arm"]]
        times = [row["median_s"] for row in rows if row["status"] == "ok"]
        assert (case["status"], case["rounds"]) == (rows[0]["status"], len(times))
        assert case["median_s"] == (pytest.approx(statistics.median(times)) if times else None)
        assert case["params"] == json.loads(rows[0]["params"])


def assert_verdicts(cases, verdicts):
    assert_keys(cases, "compare")
    assert sorted(case["params"]["kind"] for case in cases) == sorted(verdicts)
    for case in cases:
        given = tuple(case[name] for name in ("ratio", "ci_low", "ci_high", "verdict"))
        assert given == pytest.approx(verdicts[case["params"]["kind"]])


@every_run
def test_load_gives_every_stored_value(old, run_id):
    is_unfinished = run_id == INTERRUPTED
    with pytest.warns(UserWarning, match=run_id) if is_unfinished else contextlib.nullcontext():
        table = load(run_id, store=old.store)
    assert_same_rows(as_dicts(table), stored_rows(run_id))


def test_download_gives_every_stored_value(old, tmp_path):
    old.sweep("download", *RUNS.values(), "-o", tmp_path / "all.parquet")
    stored = [row for run_id in RUNS.values() for row in stored_rows(run_id)]
    assert_same_rows(as_dicts(pq.read_table(tmp_path / "all.parquet")), stored)


def test_runs_lists_each_as_it_was_recorded(old):
    runs = old.json("runs")
    assert_keys(runs, "run")
    assert [run["run_id"] for run in runs] == sorted(RUNS.values(), reverse=True)
    for run in runs:
        record = json.loads((STORE / run["run_id"] / "run.json").read_text())
        for name in ("name", "created_at", "finished_at", "sha256", "labels", "revision"):
            assert run[name] == record[name]
        assert list(run["nodes"]) == ["vm"]
        if run["run_id"] == INTERRUPTED:  # Its record was written before its last rows.
            assert run["state"] == "interrupted"
        else:
            assert run["state"] == "finished"
            assert record["tally"].items() <= run.items()


def test_status_says_what_runs_does(old):
    [status] = old.json("status", FINISHED)
    assert status in old.json("runs")
    assert [status[name] for name in ("ok", "failed", "skipped", "trials")] == [2, 1, 6, 11]


@pytest.mark.parametrize("run_id", [FINISHED, INTERRUPTED], ids=["finished", "interrupted"])
def test_show_gives_each_cases_time(old, run_id):
    cases = old.json("show", run_id)
    assert_keys(cases, "show")
    assert_summarises(cases, run_id)


def test_logs_gives_the_failures_or_one_case(old):
    [failure] = old.json("logs", FINISHED)
    assert_keys([failure], "logs")
    assert (failure["status"], failure["message"]) == ("error", "ValueError: it broke")
    assert "/specs/bench.py" in failure["log"]
    trials = old.json("logs", INTERRUPTED, SLOWS[:8])
    assert [trial["log"] for trial in trials] == ["setting up slows\n"] * 3


def test_compare_gives_the_releases_verdicts_between_arms(old):
    assert_verdicts(old.json("compare", PAIRED, expect=1), VERDICTS)  # for the failed case


def test_compare_gives_the_releases_verdicts_between_runs(old):
    verdicts = {"slows": (0.9842122915, 0.8021245039, 1.2076352612, "inconclusive")}
    assert_verdicts(old.json("compare", FINISHED, TRACKED), verdicts)


def test_history_has_the_nights_times(old):
    series = {each["params"]["kind"]: each["median_s"] for each in old.json("history", "tracked")}
    times = {"slows": 0.004224335, "gains": 0.0042515995, "steady": 0.004216849}
    assert series == {kind: {TRACKED: pytest.approx(time)} for kind, time in times.items()}


@every_run
def test_the_api_gives_each_run_with_its_cases_and_trials(old, site, run_id):
    assert site.get(f"/api/runs/{run_id}").json() in old.json("runs")
    assert_summarises(site.get(f"/api/runs/{run_id}/cases").json()["cases"], run_id)
    trials = site.get(f"/api/runs/{run_id}/cases/{SLOWS}").json()["trials"]
    stored = [row["median_s"] for row in stored_rows(run_id) if row["case_id"] == SLOWS]
    assert sorted(trial["median_s"] for trial in trials) == sorted(stored)


def test_the_api_gives_the_releases_verdicts(site):
    assert_verdicts(site.get(f"/api/compare?run={PAIRED}").json()["cases"], VERDICTS)


def test_the_api_gives_the_night(site):
    [night] = site.get("/api/nights/main").json()["nights"]
    assert (night["night_id"], night["outcome"]) == (NIGHT, "passed")
    assert night["labels"] == {"team": "kernels"}
    assert [(each["run_id"], each["state"]) for each in night["sweeps"]] == [(TRACKED, "passed")]


# The pages' addresses are not public: when one moves, change it here.
PAGES = {
    "/": list(RUNS.values()),
    f"/runs/{FINISHED}": ["größe", "it broke", "not here"],
    f"/runs/{PAIRED}": ["before", "after"],
    f"/runs/{INTERRUPTED}": ["interrupted", "it broke"],
    f"/runs/{FINISHED}/cases/{SLOWS}": ["setting up slows"],
    f"/compare?run={PAIRED}": ["2.89"],
    "/history?name=tracked": ["kind=gains"],
    "/nights": [NIGHT],
    f"/nights/main/{NIGHT}": ["Measured 3 cases.", TRACKED],  # from the stored digest
}


@pytest.mark.parametrize("path", PAGES)
def test_a_page_shows_what_was_stored(site, path):
    page = site.get(path, follow_redirects=True)
    assert page.status_code == 200
    assert [text for text in PAGES[path] if text not in page.text] == []
