import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.storage.folder import FolderStorage
from orchestrator.store.journal import Journal

ENTRIES = [[{"round": n, "log": "µ\n"}] for n in range(3)]


def journal(path):
    return Journal(FolderStorage(path.parent), path.name)


@pytest.fixture
def path(tmp_path):
    journal(tmp_path / "journal").append(ENTRIES)
    return tmp_path / "journal"


def test_a_journal_cut_anywhere_keeps_its_whole_entries_and_can_be_continued(path):
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length] + b"\0" * (length % 3))
        whole = ENTRIES[: content[:length].count(b"\n")]
        assert list(journal(path).read()) == whole
    journal(path).replace(journal(path).read())
    journal(path).append(ENTRIES[2:])
    assert list(journal(path).read()) == ENTRIES


def test_a_changed_byte_is_reported_and_never_read_as_a_row(path):
    path.write_bytes(path.read_bytes().replace(b'"round":1', b'"round":7'))
    damage = []
    assert list(journal(path).read(damage.append)) == [ENTRIES[0], ENTRIES[2]]
    assert damage == [f"{path}:2 is damaged, so its trial counts as missing"]


@settings(deadline=None, max_examples=30)
@given(st.lists(st.floats() | st.integers() | st.text(st.characters(exclude_categories=()))))
@example([5e-324, -0.0, float("nan"), float("-inf"), 1e22, 2**70, "\u2028\n"])
@example(["\udcff", 0.1])
def test_a_line_holds_the_same_values_for_this_reader_as_for_a_plain_json_one(
    tmp_path_factory, values
):
    path = tmp_path_factory.getbasetemp() / "values"
    path.write_bytes(b"")
    journal(path).append([[{"values": values}]])
    expected = json.dumps([{"values": values}])
    assert [json.dumps(rows) for rows in journal(path).read()] == [expected]
    assert json.dumps(json.loads(path.read_bytes()[9:])) == expected
