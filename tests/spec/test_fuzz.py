import math
from collections import Counter

import pytest

from orchestrator.spec.fuzz import Fuzz, regular_sizes
from orchestrator.spec.loading import load_plan
from tests.support.project import REPOSITORY


def draw(distribution, samples=4000, seed=0):
    fuzz = Fuzz.model_validate({"samples": samples, "params": {"x": distribution}})
    return [drawn["x"] for drawn in fuzz.draws(seed)]


def share(values):
    values = list(values)
    return pytest.approx(sum(values) / len(values), abs=0.03)


def test_integer_bounds_draw_integers_and_include_both_ends():
    for kind in ("uniform", "loguniform"):
        assert {(type(n), n) for n in draw({kind: [2, 4]})} == {(int, 2), (int, 3), (int, 4)}


def test_scalars_follow_their_distributions():
    assert share(x < 0.25 for x in draw({"uniform": [0, 1.0]})) == 0.25
    assert share(x < 0.01 for x in draw({"loguniform": [1e-4, 1]})) == 0.5
    chosen = draw({"choice": ["a", "b", "c"], "weights": [1, 3, 0]})
    assert share(x == "b" for x in chosen) == 0.75
    assert "c" not in chosen


def test_draws_are_the_same_on_every_machine_and_differ_by_seed():
    first = [2421, 266, 4015, 366]
    assert draw({"loguniform": [2, 4096]}, 4) == first
    assert draw({"loguniform": [2, 4096]}, 4, seed=1) != first


BLOCK = "{fuzz: {samples: %d, params: {n: {uniform: [0, 1.0]}}}}"


def test_more_samples_keep_the_earlier_cases(params):
    assert params(f"cases: {BLOCK % 120}")[:100] == params(f"cases: {BLOCK % 100}")


def test_another_block_does_not_move_a_blocks_draws(params):
    other = "{fuzz: {samples: 3, params: {n: {uniform: [5, 6.0]}}}}"
    assert params(f"cases: [{other}, {BLOCK % 5}]")[3:] == params(f"cases: {BLOCK % 5}")


def test_the_full_fft_distribution_is_as_declared():
    [block] = load_plan(REPOSITORY / "configs/fft-full.yaml").spec.cases
    layouts = draw(block.fuzz.params["x"], samples=3000)
    regular = regular_sizes(18, 16384)
    assert len(regular) == 189
    for layout in layouts:
        elements = math.prod(layout["shape"])
        assert set(layout["shape"]) <= set(regular)
        assert 4096 <= elements <= 32 * 2**20
        assert elements * math.prod(layout["steps"]) * 8 <= 2 * 2**30
    # Rejection for size must not favour the ranks that fit more easily.
    ranks = Counter(len(layout["shape"]) for layout in layouts)
    assert [ranks[rank] / 3000 for rank in (1, 2, 3)] == pytest.approx([0.3, 0.4, 0.3], abs=0.03)
    assert share(x["order"] == sorted(x["order"]) for x in layouts if len(x["order"]) > 1) == 0.75
    assert share(x["steps"] == [1] for x in layouts if len(x["steps"]) == 1) == 0.8


def test_irregular_sizes_include_primes():
    tensor = {"dimensions": 1, "sizes": [16, 64], "probability_regular": 0}
    assert {17, 31, 61} <= {layout["shape"][0] for layout in draw({"tensor": tensor})}


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        ("{uniform: [3, 1]}", "low no greater than high"),
        ("{loguniform: [0, 1]}", "above zero"),
        ("{choice: [a, b], weights: [1]}", "needs 2 numbers"),
        ("{uniform: [0, 1], choice: [1]}", "exactly one of"),
        (
            "{tensor: {dimensions: 3, sizes: [100, 200], elements: [1, 10]}}",
            "no 3-dimensional tensor",
        ),
        ("{tensor: {dimensions: 1, sizes: [13, 14]}}", "probability_regular: 0"),
    ],
)
def test_a_distribution_that_cannot_be_drawn_from_is_named(problems, distribution, expected):
    [problem] = problems(f"cases: {{fuzz: {{samples: 1, params: {{x: {distribution}}}}}}}")
    assert "fuzz.params.x" in problem
    assert expected in problem


def test_the_ids_of_fuzzed_cases_never_change(plan):
    planned = plan("""
        cases:
          fuzz:
            samples: 2
            params:
              n: {loguniform: [2, 4096]}
              scale: {uniform: [0.5, 2.0]}
              op: {choice: [fft, ifft, rfft]}
              x: {tensor: {dimensions: 2, sizes: [8, 1024]}}
    """)
    assert [case.case_id for case in planned.cases] == ["c412def213d6a211", "c65e0979f8f8e8c5"]
