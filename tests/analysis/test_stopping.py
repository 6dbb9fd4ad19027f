import math

import numpy as np
import pytest

from orchestrator.analysis.stopping import StoppingRule
from tests.analysis.datasets import trial
from tests.analysis.simulation import NOISES, mixed_spreads, run_sweep, simulate


def rounds_used(rule, *ratios_by_arm):
    for index, ratios in enumerate(zip(*ratios_by_arm, strict=True)):
        rows = [trial("a", f"arm{n}", index, time) for n, time in enumerate((1.0, *ratios))]
        if not rule.record("a", rows):
            return index + 1
    return math.inf


def wobbling(ratio, spread):
    return [ratio * math.exp(spread * (-1) ** index) for index in range(40)]


@pytest.mark.parametrize("ratio", [1.0, 1.5, 0.5])
def test_a_clear_case_stops_at_the_first_look(ratio):
    assert rounds_used(StoppingRule(6, 36, 0.02, 100), wobbling(ratio, 0.002)) == 6


def test_an_undecided_case_goes_on_to_max_rounds():
    assert rounds_used(StoppingRule(6, 36, 0.02, 100), wobbling(1, 0.2)) == 36


def test_a_case_goes_on_while_any_arm_is_undecided():
    rule = StoppingRule(6, 36, 0.02, 100)
    assert rounds_used(rule, wobbling(1.5, 0.002), wobbling(1, 0.2)) == 36


def test_a_single_round_is_enough_when_no_more_are_allowed():
    assert rounds_used(StoppingRule(1, 1, 0.02, 1), wobbling(1.5, 0)) == 1


def test_a_clock_that_reads_zero_still_ends_at_max_rounds():
    assert rounds_used(StoppingRule(6, 36, 0.02, 1), wobbling(0, 0)) == 36


def test_replaying_the_rows_stops_each_case_where_it_stopped():
    rng = np.random.default_rng(0)
    rows = run_sweep(0.05 + mixed_spreads(40)[:, None] * rng.normal(size=(40, 36)))
    last_rounds = {row["case_id"]: row["round"] for row in rows}
    rule = StoppingRule(6, 36, 0.02, 40)
    for before, after in zip(rows[::2], rows[1::2], strict=True):
        goes_on = rule.record(before["case_id"], [before, after])
        assert goes_on == (before["round"] < last_rounds[before["case_id"]])


@pytest.mark.parametrize("noise", NOISES)
def test_identical_arms_give_almost_no_false_verdicts(noise):
    figures = simulate(noise, np.ones(100), mixed_spreads(100), sweeps=10)
    assert figures.false_verdicts <= 0.2
    assert figures.coverage >= 0.95
    assert figures.trial_share <= 0.6
    assert figures.stopped_but_inconclusive == 0


@pytest.mark.parametrize("noise", NOISES)
def test_slowdowns_of_five_percent_are_found_in_half_the_trials(noise):
    figures = simulate(noise, np.tile([1, 1, 1.05, 1.05], 25), mixed_spreads(100), sweeps=10)
    assert figures.power >= 0.95
    assert figures.median_estimate == pytest.approx(1.05, abs=0.01)
    assert figures.false_discovery_rate <= 0.05
    assert figures.coverage >= 0.95
    assert figures.trial_share <= 0.5
    assert figures.stopped_but_inconclusive == 0


def test_the_geometric_means_interval_holds_when_a_rounds_cases_share_noise():
    figures = simulate("shared in a round", np.ones(20), np.full(20, 0.01), sweeps=150)
    assert figures.mean_coverage >= 0.92
