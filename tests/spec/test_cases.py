import json

import jsonschema
import pytest

from orchestrator.model.errors import UsageError
from orchestrator.spec.document import read_file
from orchestrator.spec.loading import load_plan
from orchestrator.spec.model import json_schema
from tests.support.project import REPOSITORY


def test_a_block_is_rows_times_grid_and_blocks_are_joined(params):
    text = "cases: [{rows: [{a: 1}, {a: 2}], grid: {b: [x, y]}}, {rows: [{a: 3}]}]"
    assert [tuple(case.values()) for case in params(text)] == [
        (1, "x"),
        (1, "y"),
        (2, "x"),
        (2, "y"),
        (3,),
    ]


def test_a_gpu_case_runs_once_with_one_thread(plan):
    cases = plan("devices: [cpu, cuda]\nthreads: [2, 4, 4]").cases
    assert [(case.device, case.threads) for case in cases] == [("cpu", 2), ("cpu", 4), ("cuda", 1)]


def test_a_duplicate_runs_once_and_keeps_both_tags(plan):
    text = (
        "cases: [{rows: [{a: 1, b: 2}], tags: x}, {rows: [{b: 2, a: 1}, {a: 1.0, b: 2}], tags: y}]"
    )
    assert [case.tags for case in plan(text).cases] == [("x", "y"), ("y",)]
    assert len(plan(text, tags=["x"]).cases) == 1


def test_an_unknown_tag_is_an_error(plan):
    with pytest.raises(UsageError, match="did you mean `short`"):
        plan("cases: {tags: short}", tags=["shrot"])


def test_a_cases_id_is_fixed_for_good(plan):
    [case] = plan("name: any\nseed: 5\ncases: {rows: [{n: 1}], tags: any}").cases
    assert case.case_id == "c4220c63acf79533"


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("n % 2 == 0 and n ** 2 < 10", [2]),
        ("n in (1, 4)", [1, 4]),
        ("prod(x.shape[:2]) == 2 * n", [3]),
        ("x.shape == (2, 3, 5) and n is 1", [1]),
        ("device == 'cpu' and threads == n", [1]),
    ],
)
def test_a_condition_drops_combinations(params, condition, kept):
    block = {"rows": [{"x": {"shape": [2, 3, 5]}}], "grid": {"n": [1, 2, 3, 4]}, "where": condition}
    assert [case["n"] for case in params(f"cases: {json.dumps(block)}")] == kept


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("sise > 1", "did you mean `size`"),
        ("size = 1", "compare with =="),
        ("__import__('os')", "cannot be called"),
        ("size.__class__", "fails for size=1"),
        ("[n for n in size]", "not allowed"),
        ("9 ** 9 ** 9 ** 9", "too large"),
        ("'a' * 10 ** 12", "needs numbers"),
        ("-" * 900 + "1", "nested too deeply"),
        ("size > 2,000", "a comma does not join tests"),
        ("size == 2 or 3", "`3` is a value, not a test"),
        ("'size > 1'", "is a value, not a test"),
        ("size > 1", "drop every case"),
    ],
)
def test_a_bad_condition_is_named_with_its_line(problems, condition, expected):
    [problem] = problems(f"cases: {json.dumps({'grid': {'size': [1]}, 'where': condition})}")
    assert problem.startswith("spec.yaml:2: cases")
    assert expected in problem


def test_an_implied_param_must_be_one_that_a_case_has(plan, problems):
    text = "cases: [{}, {grid: {fused: [true]}}]\nimplied: {%s: false}"
    assert plan(text % "fused").spec.implied == {"fused": False}
    assert problems(text % "fuse") == [
        "spec.yaml:3: implied.fuse: no case has this param; did you mean `fused`?"
    ]


def test_the_full_fft_sweep_has_the_dims_of_each_rank():
    dims = {1: set(), 2: set(), 3: set()}
    for case in load_plan(REPOSITORY / "configs/fft-full.yaml", ["cases.0.fuzz.samples=30"]).cases:
        dims[len(case.params["x"]["shape"])].add(tuple(case.params["dim"] or ()))
    assert dims == {1: {()}, 2: {(), (0,), (1,)}, 3: {(), (0,), (1,), (2,), (0, 1), (0, 2)}}


def test_the_published_schema_is_current():
    published = json.loads((REPOSITORY / "docs/spec.schema.json").read_text())
    assert published == json_schema(), "run `make schema`"


SHIPPED = [path for path in REPOSITORY.glob("configs/*.yaml") if "nightly" not in path.stem]


@pytest.mark.parametrize("path", sorted(SHIPPED), ids=lambda p: p.name)
def test_an_editor_accepts_a_shipped_spec_and_catches_a_typo(path):
    validator = jsonschema.Draft202012Validator(json_schema())
    spec = read_file(path).root.plain()
    validator.validate(spec)
    assert not validator.is_valid(spec | {"thread": [1]})


def test_a_nightly_file_given_as_a_spec_names_the_command_that_takes_it(tmp_path):
    (tmp_path / "night.yaml").write_text("schedule: '@daily'\nsweeps: [fft]")
    with pytest.raises(UsageError, match="sweep nightly"):
        load_plan(tmp_path / "night.yaml")
