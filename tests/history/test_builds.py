"""A torch that was rebuilt without a new version or commit is another build, everywhere."""

import pytest

from orchestrator.model.build import Build, builds_key
from orchestrator.reports.history import versions
from orchestrator.results.reading import compare_stored, read_summary
from tests.history.nights import Nights, sized
from tests.support.stored import case, trial

OLD = {"torch_digest": "aaaa", "python_path": "/venv/python", "torch_path": "/venv/torch"}
REBUILT = OLD | {"torch_digest": "bbbb"}


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path)


@pytest.mark.parametrize("field", Build._fields)
def test_each_field_tells_builds_apart_for_resume_and_for_placement(field):
    row = dict.fromkeys(Build._fields, "old")
    other = row | {field: "new"}
    assert str(Build.of(row)) != str(Build.of(other))
    assert builds_key([row]) != builds_key([other])
    assert Build.of(row) == Build.of(row | {"python_path": "/elsewhere"})


@pytest.mark.parametrize(("tonight", "changes"), [(OLD, 0), (REBUILT, 1)])
def test_history_trusts_a_single_slow_night_only_after_a_rebuild(nights, tonight, changes):
    nights.add(sized(), 12, columns=OLD)
    nights.add(sized() | {case(n=0): 2.0}, columns=tonight)
    history = nights.read()
    assert len(history.changes) == changes
    for night in history.findings:
        sides = dict(versions(night))
        assert ("aaaa" in sides["Before"], "bbbb" in sides["After"]) == (True, True)


def test_a_comparison_names_both_builds_and_a_summary_flags_their_mixture(nights):
    old, new = (nights.write([trial(case(), 1.0, **build)]) for build in (OLD, REBUILT))
    builds = compare_stored([old, new]).builds
    assert ("aaaa" in builds[old.run_id], "bbbb" in builds[new.run_id]) == (True, True)
    mixed = nights.write([trial(case(), 1.0, 0, **OLD), trial(case(), 1.0, 1, **REBUILT)])
    assert read_summary(mixed)["flags"].to_pylist() == [["mixed_software"]]


@pytest.mark.parametrize("build", [OLD, REBUILT])
def test_a_builds_name_never_shows_its_variables(nights, build):
    old = nights.write([trial(case(), 1.0, **OLD, env='{"TOKEN":"first"}')])
    new = nights.write([trial(case(), 1.0, **build, env='{"TOKEN":"second"}')])
    assert "TOKEN" not in str(compare_stored([old, new]).builds)
