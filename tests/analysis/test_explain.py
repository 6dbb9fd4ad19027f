import itertools
import json
import math
import re

import numpy as np
import pytest

from orchestrator.analysis.explain import Observation, explain
from orchestrator.analysis.features import case_features, read_layout
from orchestrator.model.comparison import Estimate, ObservedCase, Verdict
from tests.analysis.datasets import (
    compare,
    element_count,
    fuzzed_params,
    fuzzed_sweep,
    is_discontiguous,
    pair,
)


def explanation(ratio_of, case_count=134, seed=0):
    return compare(fuzzed_sweep(case_count, ratio_of, seed, spread=0.002)).arms[0].explanation


def observe(params, ratio, reach=0.005, device="cpu"):
    estimate = Estimate(math.log(ratio), math.log(ratio) - reach, math.log(ratio) + reach)
    verdict = Verdict.SAME if reach < 0.02 else Verdict.INCONCLUSIVE
    verdict = Verdict.SLOWER if estimate.log_low > 0 else verdict
    case = ObservedCase("id", params, device, 1, read_layout(params, None))
    return Observation(case_features(case), estimate, verdict)


@pytest.mark.parametrize("seed", range(3))
def test_a_conjunction_planted_in_a_fuzzed_sweep_is_named(seed):
    (line,) = explanation(lambda p: 1.8 if is_discontiguous(p) and p["dim"] == 0 else 1, seed=seed)
    counts = re.fullmatch(
        r"slower when discontiguous and dim=0: 1.8x over (\d+) cases; the other (\d+) are the same",
        line,
    )
    assert sum(map(int, counts.groups())) == 134


def test_a_size_threshold_is_found_where_it_was_planted():
    (line,) = explanation(lambda p: 0.7 if element_count(p) > 30_000 else 1)
    assert 30_000 < int(re.match(r"faster when elements >= (\d+): 0.7x", line)[1]) < 40_000


def test_a_size_threshold_is_found_beside_a_param():
    (line,) = explanation(
        lambda p: 1.2 if element_count(p) < 2000 and p["dtype"] == "float64" else 1
    )
    threshold = re.match(r"slower when dtype=float64 and elements <= (\d+): 1.2x", line)[1]
    assert 1400 < int(threshold) < 2000


def test_a_slowdown_and_a_speedup_get_a_line_each():
    first, second = explanation(lambda p: {0: 1, 1: 1.5, 2: 0.5}[p["dim"]])
    assert first.startswith("slower when dim=1: 1.5x")
    assert second.startswith("faster when dim=2: 0.5x")


def test_a_region_that_is_much_slower_than_a_slower_rest_is_named():
    (line,) = explanation(lambda p: 2 if is_discontiguous(p) else 1.1)
    assert re.fullmatch(r"slower when discontiguous: 2x .* are slower \(1.1x\)", line)


def test_awkward_sizes_are_named():
    sizes = [64, 67, 96, 97, 100, 127, 128, 211, 243, 251, 256, 509, 512, 1000, 1021, 1024]
    primes = {67, 97, 127, 211, 251, 509, 1021}
    (line,) = explain([observe({"n": n}, 3 if n in primes else 1) for n in sizes])
    assert line.startswith("slower when a size is awkward")


def test_a_small_grid_is_explained_by_its_device():
    grid = itertools.product(["cpu", "cuda"], ["sum", "mean", "max"], [[0], None])
    observations = [
        observe({"op": op, "dim": dim}, 2 if device == "cuda" else 1, device=device)
        for device, op, dim in grid
    ]
    assert explain(observations) == [
        "slower when device=cuda: 2x over 6 cases; the other 6 are the same"
    ]


def test_a_condition_is_named_once_when_it_is_the_only_feature():
    (line,) = explain([observe({"fused": n < 6}, 2 if n < 6 else 1) for n in range(12)])
    assert line.startswith("slower when fused=true: 2x")


def test_the_layout_of_the_real_tensors_wins_over_the_params():
    rows = []
    for number in range(20):
        params = json.dumps({"shape": [8, 8], "seed": number})
        inputs = [{"shape": [8, 8], "dtype": "float32", "contiguous": bool(number % 3)}]
        rows += pair(str(number), 1 if number % 3 else 2, params=params, inputs=inputs)
    assert compare(rows).arms[0].explanation[0].startswith("slower when discontiguous: 2x over 7")


@pytest.mark.parametrize("ratio", [1, 1.3])
def test_nothing_is_said_when_every_case_changes_alike(ratio):
    assert explanation(lambda params: ratio) == []


def test_the_quiet_cases_are_not_blamed_for_a_change_that_noise_hides_elsewhere():
    observations = [observe({"n": n}, 1.05, 0.01 if n > 50 else 0.1) for n in range(1, 100)]
    assert explain(observations) == []


@pytest.mark.parametrize(("case_count", "share"), [(16, 0.5), (60, 0.1), (100, 0.7)])
def test_changes_scattered_by_chance_are_almost_never_explained(case_count, share):
    rng = np.random.default_rng(0)

    def scattered():
        ratios = np.where(rng.random(case_count) < share, 1.5, 1)
        return [observe(fuzzed_params(rng), ratio) for ratio in ratios]

    assert sum(bool(explain(scattered())) for _ in range(25)) <= 1
