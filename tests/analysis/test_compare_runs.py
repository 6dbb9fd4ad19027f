import pytest

from orchestrator.analysis.compare import compare_runs
from orchestrator.model.errors import UsageError
from tests.analysis.datasets import pair, to_table, trial, trials


def run(run_id, seconds_by_case, **columns):
    rows = []
    for case, seconds in seconds_by_case.items():
        if seconds is None:
            rows.append(trial(case, "default", 0, None, run_id=run_id, status="error", **columns))
        else:
            rows += trials(case, "default", seconds, run_id=run_id, pairing=None, **columns)
    return rows


def compare(baseline, new, across_hardware=False):
    tables = to_table(baseline), to_table(new)
    return compare_runs(*tables, margin=0.02, across_hardware=across_hardware)


def verdicts(comparison, key="case_id"):
    return {line[key]: line["verdict"] for line in comparison.json_lines()}


def test_runs_are_compared_by_case_id_and_called_unpaired():
    comparison = compare(run("old", {"a": 1, "b": 1}), run("new", {"b": 2, "a": 1}))
    assert verdicts(comparison) == {"a": "same", "b": "slower"}
    assert "drift of the machine cannot be ruled out" in comparison.warnings[0]


def test_added_removed_and_newly_failing_cases_are_listed():
    comparison = compare(
        run("old", {"kept": 1, "gone": 1, "breaks": 1, "broken": None}),
        run("new", {"kept": 1, "fresh": 1, "breaks": None, "broken": None}),
    )
    assert [case.case_id for case in comparison.added] == ["fresh"]
    assert [case.case_id for case in comparison.removed] == ["gone"]
    assert [case.case_id for case in comparison.newly_failing] == ["breaks"]
    assert comparison.has_failure


def test_the_mean_covers_only_cases_timed_in_both_runs():
    comparison = compare(
        run("old", {"a": 1, "b": 4, "c": 100}), run("new", {"a": 2, "b": 2, "c": None})
    )
    (mean,) = comparison.arms[0].means
    assert (mean.estimate.ratio, mean.case_count) == (pytest.approx(1, rel=0.01), 2)


def test_swapping_the_runs_gives_the_reciprocal():
    old, new = run("old", {"a": 1}), run("new", {"a": 1.3})
    (forward,), (backward,) = compare(old, new).json_lines(), compare(new, old).json_lines()
    assert forward["ratio"] * backward["ratio"] == pytest.approx(1, abs=1e-12)
    assert forward["ci_low"] * backward["ci_high"] == pytest.approx(1, abs=1e-12)


def test_different_hardware_is_refused_unless_asked_for():
    old, new = run("old", {"a": 1}), run("new", {"a": 2}, hardware="EPYC")
    with pytest.raises(UsageError, match=r"Xeon, then EPYC.*--across-hardware"):
        compare(old, new)
    [line] = compare(old, new, True).json_lines()
    assert (line["baseline_hardware"], line["hardware"], line["verdict"]) == (
        "Xeon",
        "EPYC",
        "slower",
    )


def test_hardware_that_only_one_run_used_is_left_out_with_a_warning():
    new = run("new", {"a": 1}) + run("new", {"a": 2}, hardware="EPYC")
    comparison = compare(run("old", {"a": 1}), new)
    assert verdicts(comparison, "hardware") == {"Xeon": "same"}
    assert "EPYC" in comparison.warnings[-1]


def test_runs_with_no_case_in_common_are_an_error():
    with pytest.raises(UsageError, match="no case was timed on both sides"):
        compare(run("old", {"a": 1}), run("new", {"b": 1}))


def test_runs_of_one_round_get_no_verdict():
    comparison = compare(run("old", {"a": 1}, rounds=1), run("new", {"a": 5}, rounds=1))
    assert verdicts(comparison) == {"a": "inconclusive"}


def test_arms_meet_their_namesakes():
    comparison = compare(pair("a", 1, run_id="old"), pair("a", 2, run_id="new"))
    assert verdicts(comparison, "arm") == {"main": "same", "patched": "slower"}


def test_a_run_without_arms_meets_each_arm_of_the_other():
    plain, armed = run("plain", {"a": 1}), pair("a", 2, 1, run_id="armed")
    assert verdicts(compare(plain, armed), "arm") == {"main": "same", "patched": "slower"}
    assert verdicts(compare(armed, plain), "arm") == {"main": "same", "patched": "faster"}


def test_runs_whose_arms_have_other_names_are_an_error():
    with pytest.raises(UsageError, match="no arm in common"):
        compare(pair("a", 1), trials("a", "x", 1) + trials("a", "y", 1))


@pytest.mark.parametrize(("timer", "is_named"), [("device", True), ("wall", False)])
def test_device_times_by_different_methods_get_a_warning(timer, is_named):
    old = run("old", {"a": 1}, timer=timer, device_method="cuda_graph")
    new = run("new", {"a": 2}, timer=timer, device_method="events")
    assert ("`device_method` differs" in compare(old, new).warnings[-1]) == is_named
