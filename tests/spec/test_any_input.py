"""Whatever a spec or a condition holds, the outcome is an answer or a message."""

import copy
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.spec.conditions import Condition
from orchestrator.spec.loading import load_plan
from orchestrator.spec.problems import SpecError

SPEC = {
    "name": "all",
    "benchmark": "fft",
    "seed": 1,
    "cases": [
        {"rows": [{"a": 1}], "grid": {"b": [1, "x"]}, "where": ["a < 2"], "tags": ["t"]},
        {
            "fuzz": {
                "samples": 2,
                "params": {
                    "u": {"uniform": [0, 1.5]},
                    "l": {"loguniform": [1, 9]},
                    "c": {"choice": [1, 2], "weights": [1, 2]},
                    "x": {"tensor": {"dimensions": 1, "sizes": [2, 8], "max_bytes": "1 MiB"}},
                },
            }
        },
    ],
    "implied": {"a": 1},
    "devices": ["cpu"],
    "threads": [1],
    "python": "venv",
    "prepare": "true",
    "env": {"A": "1"},
    "files": ["data"],
    "arms": {"old": {}, "new": {"params": {"b": 2}, "env": {"B": "2"}}},
    "nodes": {"labels": {"rack": "1"}, "wait": 1},
    "measure": {"rounds": 2, "min_time": 0.1, "memory_limit": "1 GiB", "interleave": True},
}


def _paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for part in value if isinstance(value, dict) else range(len(value)):
            yield from _paths(value[part], (*path, part))


PATHS = list(_paths(SPEC))[1:]
KEYS = sorted({str(path[-1]) for path in PATHS} | {"<<", "google_benchmark", "operator_benchmark"})
# No count between the small and the refused, since a million valid cases take long.
NUMBERS = st.integers(-2, 17) | st.sampled_from([2**31, 2**62, 10**99, 1e308, 5e-324, 0.5, -0.0])
TEXTS = st.text(max_size=5) | st.sampled_from(["9" * 400, "a.**", "~x/a.py:f", "\0", "nan", *KEYS])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    path = tmp_path_factory.mktemp("any") / "spec.yaml"

    def planned_or_refused(content, overrides=()):
        path.write_bytes(content)
        try:
            plan, problems = load_plan(path, overrides), []
        except SpecError as error:
            plan, problems = None, error.problems
        assert problems or plan.cases or not isinstance(plan.spec.benchmark, str)
        assert all(problem.message for problem in problems)
        return plan

    assert planned_or_refused(json.dumps(SPEC).encode())
    return planned_or_refused


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(PATHS), VALUES, min_size=1, max_size=2))
def test_any_value_at_any_key_gives_cases_or_a_message(check, changes):
    spec = copy.deepcopy(SPEC)
    for path in sorted(changes, key=len, reverse=True):
        holder = spec
        for part in path[:-1]:
            holder = holder[part]
        holder[path[-1]] = changes[path]
    check(json.dumps(spec, ensure_ascii=False).encode())


@settings(max_examples=20)
@given(st.lists(st.sampled_from([*KEYS, "\u0663", "9" * 5000]), max_size=4), st.text() | VALUES)
@example(["cases", "9" * 5000], 1)
def test_any_override_gives_cases_or_a_message(check, key, value):
    check(json.dumps(SPEC).encode(), [f"{'.'.join(key)}={value}"])


TYPED = b"""\
benchmark: fft  # built in
cases:
  - &block
    rows:
      - {a: 1, b: "x"}
    grid:
      n: [1, 2.5, [3]]
    where: >
      a < 2
  - <<: *block
    tags: 'y'
"""
PIECES = st.binary(max_size=2) | st.sampled_from(
    [*(bytes([each]) for each in b"-:[]{},&*!|>'\"#?%\n\r \t.0e"), b"\xc2\xa0", b"!!int ", b"---\n"]
)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, len(TYPED)), st.integers(0, 9), PIECES), max_size=4))
def test_a_mangled_file_gives_cases_or_a_message(check, edits):
    content = TYPED
    for start, length, inserted in edits:
        content = content[:start] + inserted + content[start + length :]
    check(content)


OPERATORS = [*"+-*/%<", "//", "**", "<<", "==", "in", "is not", "and", "or"]
FUNCTIONS = ["abs", "all", "any", "len", "log2", "max", "min", "prod", "sum"]
FORMS = [
    *(f"({{}} {operator} {{}})" for operator in OPERATORS),
    *(f"{name}({arguments})" for name in FUNCTIONS for arguments in ("{}", "[{}, {}]", "{}, {}")),
    *("{}[{}]", "x[{}::{}]", "({}).rows", "(not {})", "-{}", "[{}, {}]", "({} if x else {})"),
]
EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "y", "null", "true", "0", "9", "255", "0.5", "1e308", "10**10", "'a'"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=6,
)


@settings(max_examples=100)
@given(EXPRESSIONS | st.text() | st.text("xy09.'()[]:,*-<= \\\n"), VALUES, VALUES)
@example("'a' * 10**10", 0, 0)
@example("x * 10**10", [0], 0)
@example("9**9**9", 0, 0)
@example("1 << 10**10", 0, 0)
@example("x % y", "%9999999999d", 0)
@example("prod([x, y])", "a", 10**10)
def test_any_condition_on_any_values_gives_an_answer_or_a_message(text, x, y):
    try:
        outcome = Condition(text, ["x", "y"])({"x": x, "y": y})
    except ValueError as error:
        outcome = str(error)
    assert isinstance(outcome, bool) or outcome
