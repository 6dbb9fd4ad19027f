import codecs
import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.spec.problems import SpecError
from tests.support.project import REPOSITORY


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1e-3", 0.001),
        ("1:30", "1:30"),
        ("010", 10),
        ("no", "no"),
        ("True", True),
        ("1_000", 1000),
        ("0x10", 16),
        ("2026-01-01", "2026-01-01"),
        ("'7'", "7"),
        ("!!str 7", "7"),
        ("~", None),
    ],
)
def test_types_follow_what_a_person_meant(params, typed, meant):
    [case] = params(f"cases:\n- rows:\n  - value: {typed}")
    assert (case["value"], type(case["value"])) == (meant, type(meant))


def test_text_that_looks_like_something_else_gets_a_warning(plan):
    [warning] = plan("cases: [{rows: [{fused: no, mode: 'no'}]}]").warnings
    assert ":2: cases[0].rows[0].fused: `no` is read as text" in warning


def test_a_number_where_text_is_wanted_stays_as_typed(plan):
    planned = plan("name: 1.10\nenv: {A: 007, B: true}\ncases: {tags: 2024}")
    assert (planned.name, planned.spec.env) == ("1.10", {"A": "007", "B": "true"})
    assert planned.cases[0].tags == ("2024",)


SPEC = "benchmark: fft\ncases:\n  - grid: {unit: [µs]}\n    where: >\n      unit != 'x'\n"


@pytest.mark.parametrize(
    "saved",
    [
        SPEC.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + SPEC.encode(),
        SPEC.replace("\n", "\r\n").encode("utf-16"),
        f"---\n{SPEC}---\n".encode(),
    ],
    ids=["crlf", "bom", "utf-16", "document markers"],
)
def test_a_file_saved_on_windows_gives_the_same_cases(plan, saved):
    assert plan(saved).cases == plan(SPEC.encode()).cases


def test_a_windows_path_names_the_same_benchmark(plan, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/bench.py").touch()
    assert plan(rb"benchmark: lib\bench.py:f").cases == plan(b"benchmark: lib/bench.py:f").cases


def test_every_problem_is_reported_at_once_with_line_key_and_fix(problems):
    assert problems(b"""\
benchmark: ftt
seed: 1
seed: 2
rounds: 3
threads: [0]
cases:
  - gird: {}
measure:
  min_time: 100ms
""") == [
        "spec.yaml:1: benchmark: is not `file.py:function`, `package.module:function` or a "
        "built-in; did you mean `fft`?",
        "spec.yaml:3: seed: given twice, first on line 2; remove one",
        "spec.yaml:4: rounds: unknown key; it belongs under `measure`",
        "spec.yaml:5: threads[0]: should be greater than or equal to 1 (got '0')",
        "spec.yaml:7: cases[0].gird: unknown key; did you mean `grid`?",
        "spec.yaml:9: measure.min_time: should be a number, without units or separators "
        "(got '100ms')",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("measure:\n\trounds: 1", "spec.yaml:3: invalid YAML"),
        ("measure:\n\trounds: 1", "spaces, not tabs"),
        ("threads: [1, 2\nseed: 0", "opened on line 2"),
        ("cases: {grid: {n: [1,024]}}", "a comma splits this number"),
        ("cases: {grid: {shape: [(4, 4)]}}", "square brackets"),
        ("cases: {rows: [{n:4}]}", "space after the colon"),
        ("cases: {rows: [{p: 0,5}]}", "a comma split a number"),
        ("cases: {grid: {p: [.inf]}}", "not a finite number"),
        ("cases: {grid: {d: [\u201cx\u201d]}}", "typographic quotes"),
        ("cases: {grid: {threads: [1]}}", "top-level `threads`"),
        ("cases: {grid: {n: []}}", "is empty"),
        ("cases: {grid: {n: [1]}, rows: [{n: 2}]}", "also given in `rows`"),
        ("cases: !!python/object:os.system {}", "not supported"),
        ("cases: &self [*self]", "no finished anchor"),
        ("measure: {rounds: true}", "not true or false"),
        ("measure: {min_time: 200}", "measure.timeout: must be more"),
        ("seed: 1\n---\nseed: 2", "second YAML document"),
        (b"", "a spec is a mapping"),
        (b"benchmark: fft\n# caf\xe9\nseed: 1", "spec.yaml:2: not plain text"),
        (b"benchmark: missing.py:f", "there is no file"),
    ],
)
def test_a_mistake_is_named(problems, text, expected):
    assert expected in "\n".join(problems(text))


def test_merge_keys_work_and_an_explicit_key_wins(params):
    text = "cases: [{rows: [&base {a: 1, b: 2}, {b: 3, <<: *base}]}]"
    assert params(text) == [{"a": 1, "b": 2}, {"a": 1, "b": 3}]


def _ten_axes_of_ten():
    return f"cases: { {'grid': {name: [*range(10)] for name in 'abcdefghij'}} }"


def _alias_bomb():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 10)]
    return "\n".join(["l0: &l0 x", *levels])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (_alias_bomb(), "spec.yaml:9: l7: with aliases expanded"),
        ("cases: " + "[" * 100_000, "nested more than 32"),
        ("#" * 5_000_000, "larger than 4 MiB"),
        (_ten_axes_of_ten(), "10,000,000,000 cases"),
    ],
    ids=["aliases", "nesting", "size", "cases"],
)
def test_input_past_a_limit_is_refused(problems, text, expected):
    assert expected in problems(text)[0]


def test_an_override_reaches_one_key_even_through_an_alias(params):
    text = "cases: [&block {grid: {n: [1]}}, *block]"
    assert params(text, "cases.1.grid.n=[2, 3]") == [{"n": 1}, {"n": 2}, {"n": 3}]


def test_a_bad_override_is_blamed_on_the_flag(problems):
    [problem] = problems("measure: {rounds: 2}", "measure.rounds=many")
    assert problem.startswith("--set measure.rounds=many: measure.rounds: should be a whole number")


SHIPPED = (REPOSITORY / "configs/fft.yaml").read_text().replace("samples: 4", "samples: 1")


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, len(SHIPPED)),
    st.integers(0, 12),
    st.text("-:[]{},&*!|>'\"#\n \t.0ea", max_size=4),
)
def test_a_mangled_spec_gives_cases_or_a_spec_error(plan, start, length, inserted):
    with contextlib.suppress(SpecError):
        assert plan((SHIPPED[:start] + inserted + SHIPPED[start + length :]).encode()).cases
