from collections import Counter

from sweeps.benchmarks._transforms import TRANSFORMS
from tests.support.project import REPOSITORY

CONFIGS = REPOSITORY / "configs"
ONE_QUICK_ROUND = [
    *("--set", "devices=[cpu]"),
    *("--set", "measure={rounds: 1, min_time: 0.001, warmup: 0}"),
]


def test_stack_has_44_cases_a_device_under_the_original_tags(project):
    cases = project.json("plan", CONFIGS / "stack.yaml")
    expected = {"static_runtime": 6, "short": 12, "long": 8, "multidim": 18, "own_sizes": 3}
    for device in ("cpu", "cuda"):
        tags = [tag for case in cases if case["device"] == device for tag in case["tags"]]
        assert Counter(tags) == expected


def test_fft_all_checks_every_transform_and_skips_only_half_precision(project):
    project.sweep("submit", CONFIGS / "fft-all.yaml", *ONE_QUICK_ROUND)
    assert project.rows_by("op").keys() == {*TRANSFORMS, "stft"}
    for row in project.rows():
        if row["param_dtype"] in ("float16", "complex32"):
            assert (row["status"], "Half" in row["message"]) == ("skipped", True)
        else:
            assert row["status"] == "ok"
            assert row["relative_error"] < 1e-5
            assert "input_changed" not in row["flags"]


def test_the_eager_operators_of_the_example_run_and_only_the_in_place_one_is_flagged(project):
    eager = ("--set", "cases.3.grid.compile=[false]")
    project.sweep("submit", CONFIGS / "op.yaml", *ONE_QUICK_ROUND, *eager)
    rows = project.rows()
    assert {row["status"] for row in rows} == {"ok"}
    assert [row["param_fn"] for row in rows if "input_changed" in row["flags"]] == [
        "torch.Tensor.log_"
    ]
    assert [row["param_fn"] for row in rows if row["relative_error"] is None] == [
        "torch.nn.functional.dropout"
    ]
