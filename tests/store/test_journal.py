import pytest

from orchestrator.store.journal import Journal, read_journal

ENTRIES = [[{"round": n, "log": "µ\n"}] for n in range(3)]


@pytest.fixture
def path(tmp_path):
    Journal(tmp_path / "journal").append(ENTRIES)
    return tmp_path / "journal"


def test_a_journal_cut_anywhere_keeps_its_whole_entries_and_can_be_continued(path):
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length] + b"\0" * (length % 3))
        whole = ENTRIES[: content[:length].count(b"\n")]
        assert list(read_journal(path)) == whole
    Journal(path).replace(read_journal(path))
    Journal(path).append(ENTRIES[2:])
    assert list(read_journal(path)) == ENTRIES


def test_a_changed_byte_is_reported_and_never_read_as_a_row(path):
    path.write_bytes(path.read_bytes().replace(b'"round":1', b'"round":7'))
    damage = []
    assert list(read_journal(path, damage.append)) == [ENTRIES[0], ENTRIES[2]]
    assert damage == [f"{path}:2 is damaged, so its trial counts as missing"]
