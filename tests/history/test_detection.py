import numpy as np
import pytest

from orchestrator.history.detection.noise import estimate_noise
from tests.support.histories import (
    clear_steps,
    detect,
    heavy_tailed,
    normal,
    plant,
    score,
    share_in_time,
    unequal,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_steps_of_a_tenth_are_found_within_two_nights_with_few_false_alarms(rng):
    logs = normal(rng, (1000, 60))
    starts = plant(rng, logs, count=200)
    hits, others = score(detect(logs), starts)
    assert sum(each.found - starts[row] < 2 for row, each in hits.items()) >= 0.95 * 200
    assert sum(each.began == starts[row] for row, each in hits.items()) >= 0.9 * 200
    assert sum(each.is_drift for each in hits.values()) <= 10
    covered = [
        each.estimate.interval[0] < 1.1 < each.estimate.interval[1] for each in hits.values()
    ]
    assert np.mean(covered) > 0.9
    assert len(others) < 60 / 7


def test_heavy_tails_raise_few_false_alarms_and_hide_few_steps(rng):
    shares, alarms = [], 0
    for _ in range(5):
        logs = heavy_tailed(rng, (1000, 60))
        alarms += len(detect(logs))
        starts = plant(rng, logs, count=200)
        shares.append(share_in_time(score(detect(logs), starts)[0], starts, range(200)))
    assert np.mean(shares) >= 0.9
    # Five histories cannot tell a rate to within a half. The benchmark checks the target of one.
    assert alarms / (5 * 60 / 7) < 1.5


def test_clear_steps_are_found_within_two_nights_when_series_differ_in_noise(rng):
    logs, noise = unequal(rng, normal(rng, (1000, 60)))
    starts = plant(rng, logs, count=300)
    hits, others = score(detect(logs), starts)
    assert share_in_time(hits, starts, clear_steps(noise, starts)) >= 0.9
    assert len(others) < 60 / 7


@pytest.mark.parametrize(("draw", "found"), [(normal, 31), (heavy_tailed, 32)])
def test_a_small_step_waits_for_a_third_night_where_bad_nights_are_common(rng, draw, found):
    logs = draw(rng, (1000, 34))
    logs[0] = 0.015 * (-1) ** np.arange(34)
    logs[0, 30:] = 0.065
    [each] = [each for each in detect(logs) if each.series == 0]
    assert (each.began, each.found) == (30, found)


def test_two_bad_nights_of_unlike_size_are_not_a_step(rng):
    logs = heavy_tailed(rng, (1000, 34))
    logs[0] = 0.02 * (-1) ** np.arange(34)
    logs[0, 30:32] = 0.045, 0.1
    assert [each for each in detect(logs) if each.series == 0] == []


def test_a_record_night_must_go_further_under_heavy_tails(rng):
    logs = np.clip(heavy_tailed(rng, (1000, 31)), -0.2, 0.2)
    logs[:2, 30] = 0.45, 1.0
    assert [each.series for each in detect(logs) if each.began == each.found] == [1]


def test_a_record_night_must_go_further_before_the_tails_of_many_series_are_known(rng):
    logs = normal(rng, (1000, 5))
    logs[:2, 4] = 0.22, np.log(2)
    assert [each.series for each in detect(logs)] == [1]


def test_a_bad_second_night_raises_nothing_as_it_leaves_the_window(rng):
    logs = normal(rng, (200, 45)) / 10
    logs[:20, 1] = np.linspace(0.045, 0.14, 20)
    assert detect(logs) == []


def test_heavy_tails_do_not_make_equal_series_look_unequal(rng):
    noise, _ = estimate_noise(np.clip(heavy_tailed(rng, (1000, 30)), -0.07, 0.07))
    low, high = np.percentile(noise, [5, 95])
    assert high / low < 1.25


def test_a_small_step_in_the_first_nights_of_a_quiet_series_is_found(rng):
    logs = normal(rng, (1, 30)) / 10
    logs[0, 2:] += np.log(1.045)
    assert [each.began for each in detect(logs)] == [2]


def test_later_nights_do_not_alter_what_earlier_ones_found(rng):
    logs = rng.standard_t(3, (40, 50)) * 0.02 + rng.normal(0, 0.02, 50)
    plant(rng, logs, count=20, ratio=1.3, first=3)
    logs[:, 30:] += 0.3
    logs[rng.random(logs.shape) < 0.1] = np.nan
    logs[30:, :25] = np.nan
    everything = detect(logs)
    assert len(everything) > 40
    for nights in (8, 20, 31, 32):
        known = logs[: 30 if nights < 25 else None, :nights]
        assert detect(known) == [each for each in everything if each.found < nights]


def test_gradual_drift_is_found_and_reported_once(rng):
    logs = normal(rng, (200, 60))
    starts = plant(rng, logs, count=40, ratio=1.15, over=40, last=15)
    hits, others = score(detect(logs), starts)
    assert len(hits) == 40
    drifts = [each for each in hits.values() if each.is_drift]
    assert len(drifts) > 25
    risen = [np.log(1.15) * (each.found - starts[each.series] + 1) / 40 for each in drifts]
    assert np.mean([each.estimate.log_ratio for each in drifts]) == pytest.approx(
        np.mean(risen), rel=0.25
    )
    assert len(others) <= 4


def test_a_drift_that_goes_much_further_is_reported_again(rng):
    logs = normal(rng, (20, 70)) / 4
    plant(rng, logs, count=1, ratio=1.7, over=60, last=11)
    first, *later = detect(logs)
    assert 1 <= len(later) <= 2
    assert all(each.is_drift and each.estimate.ratio > 1.25 for each in later)
    assert later[0].before == first.found


def test_each_series_is_judged_by_its_own_noise(rng):
    logs = normal(rng, (60, 40)) / 4
    logs[:3] *= 20
    logs[5, 30:] += np.log(1.04)
    assert [(each.series, each.began) for each in detect(logs)] == [(5, 30)]


@pytest.mark.parametrize("rows", [slice(1), slice(None)], ids=["one series", "all series"])
@pytest.mark.parametrize("night", [0, 1, 15])
def test_one_bad_night_of_an_unchanged_build_raises_nothing(rng, rows, night):
    logs = normal(rng, (20, 30))
    logs[rows, night] += np.log(3)
    assert detect(logs, new_builds=False) == []


@pytest.mark.parametrize(("new_builds", "found"), [(True, 3), (False, 4)])
def test_a_large_step_takes_one_night_with_a_new_build_and_two_without(rng, new_builds, found):
    logs = normal(rng, (3, 12))
    logs[1, 3:] += np.log(2)
    [each] = detect(logs, new_builds=new_builds)
    assert (each.series, each.before, each.began, each.found) == (1, 2, 3, found)


def test_a_slowdown_and_its_repair_are_two_changes(rng):
    logs = normal(rng, (20, 40))
    logs[0, 15:20] += np.log(1.15)
    assert [(each.began, each.estimate.ratio > 1) for each in detect(logs)] == [
        (15, True),
        (20, False),
    ]


def test_a_restless_machine_neither_raises_alarms_nor_hides_a_step(rng):
    logs = normal(rng, (50, 40)) + rng.normal(0, 0.04, 40)
    logs[7, 25:] += np.log(1.15)
    [each] = detect(logs)
    assert (each.series, each.began, each.with_the_rest) == (7, 25, False)


@pytest.mark.parametrize("count", [50, 70, 100])
def test_a_slowdown_of_most_series_is_not_taken_for_the_machines_noise(rng, count):
    logs = normal(rng, (100, 40))
    starts = plant(rng, logs, count=count, first=20, last=21)
    hits, others = score(detect(logs), starts)
    assert len(hits) == count
    assert sum(each.with_the_rest and each.found == 21 for each in hits.values()) >= 0.9 * count
    assert len(others) <= 2


def test_times_that_never_vary_raise_nothing_within_the_margin():
    logs = np.zeros((10, 60))
    logs[0, 45:] += np.log(1.015)
    logs[1, 45:] += np.log(1.05)
    assert [each.series for each in detect(logs)] == [1]
