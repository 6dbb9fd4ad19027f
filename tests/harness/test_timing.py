import pytest

from orchestrator.node.rows import summarise_samples
from sweeps.harness.failures import Failure
from sweeps.harness.protocol import Settings
from sweeps.harness.timing import Timer, take_samples


class Machine:
    """A clock that only calls advance."""

    def __init__(self, cost):
        self.now = 0.0
        self.calls = 0
        self._cost = cost

    def call(self):
        self.calls += 1
        self.now += self._cost(self)

    def timer(self, min_time=0.1, warmup=0.02, **options):
        timer = Timer(self.call, Settings(min_time, warmup), clock=lambda: self.now, **options)
        timer.warm_up()
        timer.measure = lambda: take_samples(timer, min_time, lambda: self.now)
        return timer


@pytest.mark.parametrize("calls", [1, 10, 100])
def test_a_sample_is_the_time_of_one_call_whatever_the_block(calls):
    timer = Machine(lambda _: 0.002).timer()
    timer.calls_per_block = calls
    assert timer.block() == pytest.approx(0.002)


def test_quick_calls_are_timed_in_blocks_that_add_up_to_min_time():
    timer = Machine(lambda _: 1e-6).timer()
    samples = timer.measure()
    assert timer.calls_per_block == pytest.approx(1000, abs=1)
    assert sum(samples) * timer.calls_per_block == pytest.approx(0.1, abs=0.002)


def test_a_clock_that_never_advances_stops_calibration_with_a_message():
    machine = Machine(lambda _: 0)
    with pytest.raises(Failure, match="clock did not advance"):
        machine.timer()
    assert machine.calls < 2000


def test_no_min_time_and_no_warm_up_make_exactly_one_call():
    machine = Machine(lambda _: 0.5)
    timer = machine.timer(min_time=0, warmup=0)
    assert (timer.measure(), timer.first_call_s, machine.calls) == ([0.5], 0.5, 1)


def test_a_slow_first_call_is_recorded_apart_and_does_not_use_up_the_warm_up():
    machine = Machine(lambda machine: 5 if machine.calls == 1 else 1e-4)
    timer = machine.timer()
    assert timer.first_call_s == 5
    assert machine.now >= 5.02
    assert max(timer.measure()) == pytest.approx(1e-4)


def test_a_warm_up_that_is_too_short_still_gives_the_settled_time_and_a_flag():
    samples = Machine(lambda machine: 0.011 if machine.now < 0.15 else 0.009).timer(0.3).measure()
    summary = summarise_samples(samples)
    assert summary["median_s"] == pytest.approx(0.009)
    assert "unsettled" in summary["flags"]


def test_set_up_before_each_call_is_not_timed_and_cannot_stretch_a_trial_without_end():
    machine = Machine(lambda _: 1e-6)

    def slow_set_up():
        machine.now += 0.01

    samples = machine.timer(before_each=slow_set_up).measure()
    assert samples == pytest.approx([1e-6] * len(samples))
    assert machine.now < 1.2


def test_one_sample_has_no_spread():
    assert summarise_samples([1.0])["iqr_s"] is None


def test_noisy_samples_are_flagged_and_not_dropped():
    summary = summarise_samples([1.0, 3.0, 2.0] * 10)
    assert (summary["median_s"], summary["flags"]) == (2.0, ["noisy"])
