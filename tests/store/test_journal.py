import json
import zlib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.store.backends.folder import FolderStorage
from orchestrator.store.journal import Journal, encode_entry

ENTRIES = [[{"round": n, "log": "µ\n"}] for n in range(3)]


def journal(path):
    return Journal(FolderStorage(path.parent), path.name)


@pytest.fixture
def path(tmp_path):
    journal(tmp_path / "journal").append(map(encode_entry, ENTRIES))
    return tmp_path / "journal"


def test_a_journal_cut_anywhere_keeps_its_whole_entries_and_can_be_continued(path):
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length] + b"\0" * (length % 3))
        whole = ENTRIES[: content[:length].count(b"\n")]
        assert list(journal(path).read()) == whole
    journal(path).replace(journal(path).read())
    journal(path).append(map(encode_entry, ENTRIES[2:]))
    assert list(journal(path).read()) == ENTRIES


def test_a_changed_byte_is_reported_and_never_read_as_a_row(path):
    path.write_bytes(path.read_bytes().replace(b'"round":1', b'"round":7'))
    damage = []
    assert list(journal(path).read(damage.append)) == [ENTRIES[0], ENTRIES[2]]
    assert damage == [f"{path}:2 is damaged, so its trial counts as missing"]


def _checksummed(payload):
    return b"%08x %s\n" % (zlib.crc32(payload), payload)


def _read(folder, content):
    (folder / "mangled").write_bytes(content)
    damage = []
    return list(journal(folder / "mangled").read(damage.append)), damage


LINES = [_checksummed(json.dumps(entry).encode()) for entry in ENTRIES]
NOT_ROWS = st.recursive(st.none() | st.floats() | st.text(), st.lists, max_leaves=4)


@settings(max_examples=40)
@given(NOT_ROWS.map(lambda value: json.dumps(value).encode()) | st.binary())
@example(b"")
@example(b'{"round":0}')
@example(b'[{"round":0},1]')
@example(b"[" * 100_000)
def test_a_line_with_a_right_checksum_and_no_rows_is_damage(tmp_path_factory, payload):
    line = _checksummed(payload.replace(b"\n", b" "))
    entries, damage = _read(tmp_path_factory.getbasetemp(), LINES[0] + line + LINES[1])
    assert (entries, len(damage)) == (ENTRIES[:2], 1)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 50), st.binary()), max_size=3))
def test_a_mangled_journal_gives_exactly_the_entries_whose_lines_are_untouched(
    tmp_path_factory, edits
):
    content = b"".join(LINES)
    for start, length, inserted in edits:
        content = content[:start] + inserted + content[start + length :]
    ended = [line + b"\n" for line in content.split(b"\n")[:-1]]
    entries, damage = _read(tmp_path_factory.getbasetemp(), content)
    assert entries == [ENTRIES[LINES.index(line)] for line in ended if line in LINES]
    assert len(entries) + len(damage) == len(ended)


@settings(deadline=None, max_examples=30)
@given(st.lists(st.floats() | st.integers() | st.text(st.characters(exclude_categories=()))))
@example([5e-324, -0.0, float("nan"), float("-inf"), 1e22, 2**70, "\u2028\n"])
@example(["\udcff", 0.1])
def test_a_line_holds_the_same_values_for_this_reader_as_for_a_plain_json_one(
    tmp_path_factory, values
):
    path = tmp_path_factory.getbasetemp() / "values"
    path.write_bytes(b"")
    journal(path).append(map(encode_entry, [[{"values": values}]]))
    expected = json.dumps([{"values": values}])
    assert [json.dumps(rows) for rows in journal(path).read()] == [expected]
    assert json.dumps(json.loads(path.read_bytes()[9:])) == expected
