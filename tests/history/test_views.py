import json
import re
from datetime import date

import pytest

from orchestrator.cli.history import history
from orchestrator.model.errors import UsageError
from orchestrator.reports.history import render_markdown
from tests.history.nights import Nights, sized
from tests.support.project import Project
from tests.support.stored import case

ODD = case(n="a|b `c` <i>\x1b[31m")
CONFIRMED = case(n=19)


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    nights = Nights(tmp_path_factory.mktemp("history") / "sweep-results")
    times = sized(count=20) | {ODD: 1.0}
    for day in range(1, 5):
        nights.add(times | {case(n=0): None if day == 2 else 1.0}, labels={"night": f"night-{day}"})
    times |= {CONFIRMED: 2.0, ODD: 1.5, case(n=5): 0.5}
    found = nights.add(times, columns={"torch_version": "2.14.0"}, labels={"night": "night-5"})
    nights.rerun(found, {CONFIRMED: [1.099, 1.101] * 3})
    return nights


@pytest.fixture
def show(nights, capsys):
    def run(name="example", **options):
        history(name, store=nights.store.location, **options)
        return capsys.readouterr().out

    return run


def test_the_view_has_the_changes_by_night_and_then_the_series_that_changed(show):
    lines = show().splitlines()
    assert lines[0] == "example: 5 runs from 2026-03-01 to 2026-03-05, 21 series, 3 changes"
    assert re.fullmatch(r"night-5 \(r.*\): 1 regression, 1 suspected slowdown, 1 faster", lines[2])
    assert lines[3].startswith("Before: torch 2.13.0")
    assert lines[4].startswith("After: torch 2.14.0")
    trends = [line for line in lines if re.match(r"c[0-9a-f]{15}", line)]
    assert ["step" in line for line in trends] == [True] * 3 + [False] * 12
    assert any(re.match(rf"{CONFIRMED.case_id} +▁▁▁▁█ +2 s", line) for line in trends)
    assert any("▄·▄▄▄" in line for line in trends)
    assert "… and 6 more series (--all)" in lines


def test_all_lists_every_series_without_terminal_codes(show):
    text = show(everything=True)
    assert all(each.case_id in text for each in (*sized(count=20), ODD))
    assert "\x1b" not in text


def test_a_case_lists_its_time_in_each_run(show):
    rows = [line for line in show(cases=[CONFIRMED.case_id[:8]]).splitlines() if "night-" in line]
    assert len(rows) == 5
    assert re.search(r"night-5 +2 s +1\.100x step, regression +torch 2\.14\.0", rows[-1])


def test_json_is_a_line_for_each_series_and_nothing_else(nights, tmp_path):
    output = Project(tmp_path).sweep(
        "history", "example", "--json", "--store", nights.store.location
    )
    lines = {line["case_id"]: line for line in map(json.loads, output.stdout.splitlines())}
    assert len(lines) == 21
    line = lines[CONFIRMED.case_id]
    assert list(line["median_s"].values()) == [1, 1, 1, 1, 2]
    [change] = line["changes"]
    assert (change["standing"], change["found_run_id"]) == ("confirmed", max(line["median_s"]))
    assert change["ci_low"] < change["ratio"] == pytest.approx(1.1)
    assert change["unpaired_ratio"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "exmple"}, "There is no sweep `exmple` in .* It has: example."),
        ({"since": date(2027, 1, 1)}, "Check --since"),
        ({"cases": ["x"]}, "No case has an id that starts with `x`"),
    ],
)
def test_what_is_not_there_is_named(show, options, message):
    with pytest.raises(UsageError, match=message):
        show(**options)


def test_markdown_calls_only_the_confirmed_a_regression_and_keeps_params_as_text(nights):
    text = render_markdown(nights.read().findings[0])
    rows = [line for line in text.splitlines() if line.startswith("| ")][1:]
    cells = [re.split(r"(?<!\\)\|", row)[1:-1] for row in rows]
    assert [row[0].strip() for row in cells] == ["**regression**", "suspected slowdown", "faster"]
    assert {len(row) for row in cells} == {6}
    assert cells[0][2].strip() == "1.100x"
    assert "paired; 2.000x between runs" in cells[0][3]
    assert "\x1b" not in text
    assert "- After: `torch 2.14.0 (aaaaaaaaaa)`" in text
