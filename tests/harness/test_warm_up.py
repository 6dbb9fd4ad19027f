import random

import pytest

from sweeps.harness.bursts import find_period
from sweeps.harness.settling import count_slow_blocks
from tests.harness.test_timing import Machine


@pytest.mark.parametrize("period", [2, 3, 10, 33])
def test_regular_bursts_are_found_among_interruptions(period):
    times = [2.0 if index % period == 1 else 1.0 for index in range(200)]
    assert find_period(times) == period
    times[period * 2 + 1 + period // 2] += 9 * (period > 3)
    assert find_period(times) == period


def test_interruptions_alone_seldom_look_regular():
    chance = random.Random(0)
    trials = ([1 + 5 * (chance.random() < 0.02) for _ in range(300)] for _ in range(200))
    assert sum(find_period(times) > 1 for times in trials) <= 4


def test_a_slow_start_is_told_from_a_core_that_was_busy_at_first():
    samples = [1.3] * 30 + [1.0] * 20
    assert count_slow_blocks(samples, [1.3] * 50) == 30
    assert count_slow_blocks(samples, [2.0] * 30 + [1.3] * 20) == 0
    assert count_slow_blocks([1.0] * 50, [1.3] * 50) == 0


@pytest.mark.parametrize("interrupted", [2, 5, 500, 3000])
def test_an_interruption_during_calibration_does_not_shrink_the_blocks(interrupted):
    machine = Machine(lambda machine: 0.005 if machine.calls == interrupted else 1e-6)
    assert machine.timer(warmup=0.002).calls_per_block == pytest.approx(1000, abs=1)
