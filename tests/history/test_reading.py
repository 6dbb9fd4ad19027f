from datetime import date

import pytest

from orchestrator.history.model import Standing
from tests.history.nights import Nights, sized
from tests.support.stored import case, trial

NEW_TORCH = {"torch_version": "2.14.0"}
ONE = case(n=0)


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path)


def times_by_case(history):
    return {series.case.case_id: series.times for series in history.series}


def test_a_time_is_the_median_of_rounds_that_were_all_timed(nights):
    odd, even, failing, skipped = sized()
    nights.write(
        [
            *(trial(odd, time, round) for round, time in enumerate([9.0, 1.0, 2.0])),
            *(trial(even, time, round) for round, time in enumerate([4.0, 1.0, 2.0, 9.0])),
            *(trial(failing, time, round) for round, time in enumerate([1.0, None])),
            trial(skipped, None, status="skipped", hardware=None),
        ]
    )
    assert times_by_case(nights.read()) == {odd.case_id: [2.0], even.case_id: [3.0]}


def test_a_series_survives_upgrades_new_cases_failures_and_partial_runs(nights):
    nights.add({ONE: 1.0})
    nights.add(sized(count=2), columns=NEW_TORCH)
    nights.add({ONE: None})
    nights.add({case(n=1): 1.0})
    nights.write([])
    nights.add(sized(count=2))
    history = nights.read()
    assert times_by_case(history) == {
        ONE.case_id: [1.0, 1.0, None, None, None, 1.0],
        case(n=1).case_id: [None, 1.0, None, 1.0, None, 1.0],
    }
    assert not history.findings


def test_hardware_and_arms_are_never_pooled(nights):
    nights.add({ONE: 1.0}, 4)
    nights.add({ONE: 3.0}, 2, columns={"hardware": "Other CPU"})
    nights.add({ONE: 5.0}, 2, columns={"arm": "patched"})
    history = nights.read()
    assert len(history.series) == 3
    assert not history.findings


def test_a_series_goes_on_through_a_param_that_earlier_runs_implied(nights):
    plain, fused = case(n=0, fused=False), case(n=0, fused=True)
    old = nights.store.run(nights.add({ONE: 1.0}))
    record = old.read_record()
    del record.spec["implied"]
    old.write_record(record)
    nights.add({plain: 2.0, fused: 3.0}, spec={"implied": {"fused": False}})
    nights.add({plain: 4.0, fused: 5.0})
    assert times_by_case(nights.read()) == {
        plain.case_id: [1.0, 2.0, 4.0],
        fused.case_id: [None, 3.0, 5.0],
    }


def test_cases_with_and_without_the_implied_param_in_one_run_stay_apart(nights):
    stated = case(n=0, fused=False)
    nights.add({ONE: 1.0, stated: 2.0}, spec={"implied": {"fused": False}})
    assert times_by_case(nights.read()) == {ONE.case_id: [1.0], stated.case_id: [2.0]}


def test_only_finished_regular_runs_of_the_sweep_count(nights):
    by_day = [nights.add(sized())]
    counted = [nights.add(sized(), labels={"nightly": "a"})]
    by_day.append(nights.add(sized()))
    nights.add(sized(), labels={"nightly": "a"}, finished=False)
    nights.add(sized(), labels={"nightly": "a"}, name="other")
    nights.add(sized(), labels={"nightly": "a", "bisect": "x"})
    nights.add(sized(), labels={"nightly": "a", "confirms": "x"})
    history = nights.read()
    assert [run.run_id for run in history.runs] == counted
    assert history.notes[:2] == [
        "Left out as not nightly: 2 runs.",
        "Left out as not finished: 1 run.",
    ]
    assert [run.run_id for run in nights.read(labels={"nightly": ""}).runs] == by_day


def test_each_nightly_file_has_a_history_of_its_own(nights):
    release = [nights.add(sized(), labels={"nightly": "release"}) for _ in range(4)]
    main = [nights.add(sized(2.0), columns=NEW_TORCH, labels={"nightly": "main"}) for _ in range(2)]
    for labels, run_ids, other in (
        ({}, main, "release"),
        ({"nightly": "release"}, release, "main"),
    ):
        history = nights.read(labels=labels)
        assert ([run.run_id for run in history.runs], history.changes) == (run_ids, [])
        assert f"nightly={other}" in " ".join(history.notes)


def test_a_damaged_run_is_left_out_with_a_warning(nights, tmp_path, caplog):
    damaged = nights.add(sized())
    nights.add(sized())
    (tmp_path / damaged / "trials.parquet").write_text("no")
    assert nights.read().notes[0] == "Left out as unreadable: 1 run."
    assert f"sweep resume {damaged}" in caplog.text


def test_a_night_is_explained_and_names_the_versions_on_each_side(nights):
    fast = sized(count=8, dtype="float32")
    before = nights.add(fast | sized(count=8, dtype="float64"), 4)
    slow = fast | sized(1.5, count=8, dtype="float64")
    found = nights.add(slow, columns=NEW_TORCH)
    nights.add(slow, 3, columns=NEW_TORCH)
    [night] = nights.read().findings
    assert {(c.before.run_id, c.began.run_id, c.found.run_id) for c in night.changes} == {
        (before, found, found)
    }
    assert night.explanation == [
        "slower when dtype=float64: 1.5x over 8 cases; the other 8 are the same"
    ]
    for change in night.changes:
        sides = [run.builds_of(change.series) for run in (change.before, change.first_changed)]
        assert [each.build.torch_version for [each] in sides] == ["2.13.0", "2.14.0"]


@pytest.mark.parametrize("count", [4, 12])
def test_a_night_says_when_everything_moved_and_which_settings_changed(nights, count):
    nights.add(sized(count=count), 4)
    nights.add(sized(2.0, count), 2, spec={"measure": {"warmup": 0}, "env": {"A": "1"}})
    [night] = nights.read().findings
    assert night.notes[0].startswith(f"{count} of {count} series on Test CPU got slower together")
    assert "`measure.warmup` (0.02, then 0.0)" in night.notes[1]
    assert night.notes[2] == "The runs differ in `env`."


def test_a_night_names_the_benchmark_files_that_changed_wherever_they_lie(nights):
    def add(seconds, count, folder, digest):
        for _ in range(count):
            run = nights.store.run(nights.add(sized(seconds)))
            digests = {f"{folder}/bench.py": digest, f"{folder}/util.py": "same"}
            run.write_record(run.read_record().model_copy(update={"file_digests": digests}))

    add(1.0, 4, "/monday", "old")
    add(2.0, 2, "/friday", "new")
    [night] = nights.read().findings
    assert night.notes[-1] == "The benchmark's files differ between the runs: bench.py."


def test_a_regression_is_recalled_for_a_week_while_it_lasts(nights):
    nights.add(sized(), 4)
    found = nights.add(sized() | {case(n=0): 2.0, case(n=1): 2.0}, columns=NEW_TORCH)
    nights.rerun(found, {case(n=0): [2.0] * 6, case(n=1): [2.0] * 6})
    later = [nights.add(sized() | {case(n=0): 2.0}, columns=NEW_TORCH) for _ in range(8)]
    history = nights.read()
    counts = [len(history.lasting_regressions(run_id)) for run_id in (found, *later)]
    assert counts == [0, *[1] * 7, 0]


def test_a_change_that_is_gone_the_next_night_is_not_reproduced(nights):
    nights.add(sized(), 4)
    nights.add(sized() | {ONE: 2.0}, columns=NEW_TORCH)
    assert [change.standing for change in nights.read().changes] == [Standing.SUSPECTED]
    nights.add(sized(), 3, columns=NEW_TORCH)
    assert [change.standing for change in nights.read().changes] == [Standing.NOT_REPRODUCED]


def test_the_days_choose_what_is_shown_and_alter_no_change(nights):
    nights.add({ONE: 1.0, case(n=1): 1.0}, 4)
    nights.add({ONE: 2.0}, 2)
    [whole] = nights.read().changes
    last_day = nights.read(since=date(2026, 3, 6))
    assert times_by_case(last_day) == {ONE.case_id: [2.0]}
    assert [line["changes"] for line in last_day.json_lines(last_day.series)] == [[whole.to_json()]]
    assert not nights.read(until=date(2026, 3, 5)).changes


def test_a_paired_rerun_sets_the_standing_of_the_cases_that_it_decides(nights):
    slower, same, faster, unclear, absent = cases = sized(count=5)
    nights.add(cases, 4, labels={"kind": "regular"})
    found = nights.add(sized(2.0, 5), columns=NEW_TORCH, labels={"kind": "regular"})
    rounds = {slower: [2.0] * 6, same: [1.0] * 6, faster: [0.5] * 6, unclear: [0.5, 2.0] * 3}
    rerun = nights.rerun(found, rounds)
    nights.rerun(found, {absent: [2.0] * 6}, finished=False)
    nights.rerun("r20200101-000000-000000", {absent: [2.0] * 6})
    history = nights.read(until=date(2026, 3, 5), labels={"kind": "regular"})
    assert {c.series.case.params["n"]: (c.standing, c.rerun_id) for c in history.changes} == {
        0: (Standing.CONFIRMED, rerun),
        1: (Standing.NOT_REPRODUCED, rerun),
        2: (Standing.NOT_REPRODUCED, rerun),
        3: (Standing.SUSPECTED, None),
        4: (Standing.SUSPECTED, None),
    }


def test_a_regression_stays_confirmed_when_the_spec_gains_a_param(nights):
    nights.add(sized(), 4)
    nights.rerun(nights.add(sized() | {ONE: 2.0}, columns=NEW_TORCH), {ONE: [2.0] * 6})
    later = sized(fused=False) | {case(n=0, fused=False): 2.0}
    nights.add(later, spec={"implied": {"fused": False}})
    [change] = nights.read().changes
    assert change.is_regression
