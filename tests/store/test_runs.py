import contextlib
import gzip
import io
import json
import shutil
import threading
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import orchestrator
from orchestrator.model.case import Case
from orchestrator.store.dataset import cases_of
from orchestrator.store.export import export
from orchestrator.store.record_copy import copy_of_record
from orchestrator.store.repair import repair
from orchestrator.store.runs import Store, new_run_id
from orchestrator.store.schema import FORMAT_VERSION, TRIALS
from tests.support.project import REPOSITORY


@pytest.fixture
def store(tmp_path):
    """A run with an ok, a failed and a skipped case, as format version 1 stores it."""
    return shutil.copytree(REPOSITORY / "tests/store/format-1", tmp_path / "store")


def edit_record(store, **changes):
    [path] = store.glob("*/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_records_copy_is_read_without_threads_that_could_outlive_python(store):
    readers = set()

    class Watched(io.BytesIO):
        def read(self, size=-1):
            readers.add(threading.get_ident())
            return super().read(size)

    [path] = store.glob("*/trials.parquet")
    assert copy_of_record(Watched(path.read_bytes()), path.parent.name).tally.trials == 4
    assert readers == {threading.get_ident()}


def test_format_1_opens_whole_from_its_dataset_and_from_its_journal(store):
    merged = orchestrator.load(store=store)
    assert sorted(merged["status"].to_pylist()) == ["error", "ok", "ok", "skipped"]
    assert merged.schema.names == [*TRIALS.names, "param_size"]
    edit_record(store, finished_at=None)
    with pytest.warns(UserWarning, match="has not finished"):
        assert orchestrator.load(store=store).equals(merged)


@pytest.mark.filterwarnings("ignore:Run .* has not finished")
def test_the_schema_is_whole_when_the_first_rows_are_failures_or_there_are_none(store):
    schema = orchestrator.load(store=store).schema
    edit_record(store, finished_at=None)
    [journal] = store.glob("*/journal")
    failures = [line for line in journal.read_bytes().splitlines(True) if b':"error"' in line]
    for lines in (failures, []):
        journal.write_bytes(b"".join(lines))
        assert orchestrator.load(store=store).schema == schema
        assert len(orchestrator.load(store=store, by_case=True)) == len(lines)


def test_a_later_format_is_refused_by_name(store):
    edit_record(store, format_version=FORMAT_VERSION + 1)
    with pytest.raises(orchestrator.SweepError, match="Upgrade sweep"):
        orchestrator.load(store=store)


def test_a_damaged_dataset_is_an_error_that_names_the_way_out(store):
    [dataset] = store.glob("*/trials.parquet")
    dataset.write_bytes(dataset.read_bytes()[:-100])
    with pytest.raises(orchestrator.SweepError, match="sweep resume"):
        orchestrator.load(store=store)


def test_an_empty_name_as_from_an_unset_variable_is_not_the_only_run(store):
    with pytest.raises(orchestrator.SweepError, match="no run ``"):
        orchestrator.load("", store=store)


def test_a_list_of_cases_that_is_cut_or_changed_anywhere_is_named_as_damaged(store):
    [path] = store.glob("*/cases.jsonl.gz")
    whole, run = path.read_bytes(), Store(store).find("latest")
    cases = list(run.read_cases())
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(orchestrator.SweepError, match=r"cases\.jsonl\.gz is damaged"):
            next(run.read_cases())
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with contextlib.suppress(orchestrator.SweepError):  # The header's date is not checked.
            assert list(run.read_cases()) == cases


@pytest.mark.parametrize("text", ["größe", "a\nb\r\u2028", "\udcff", '"\\'])
def test_cases_are_read_as_they_were_written_and_each_line_is_plain_json(store, text):
    run = Store(store).find("latest")
    cases = [Case("c1", json.dumps({"a": text}, ensure_ascii=False), "cpu", 1, (text,))] * 2
    run.write_cases(cases)
    assert list(run.read_cases()) == cases
    [path] = store.glob("*/cases.jsonl.gz")
    with gzip.open(path) as lines:
        assert [json.loads(line)["tags"] for line in lines] == [[text]] * 2


@pytest.mark.parametrize("line", [b'{"case_id":', b"{}", b"7", b"\xff"])
@pytest.mark.parametrize("good_lines", [0, 5000])
def test_a_bad_line_in_an_intact_gzip_file_is_named_and_repaired(store, line, good_lines):
    run = Store(store).find("latest")
    cases = list(run.read_cases())
    run.write_cases(cases)  # with a spare
    [path] = store.glob("*/cases.jsonl.gz")
    good = gzip.decompress(path.read_bytes()).splitlines(keepends=True)[0]
    path.write_bytes(gzip.compress(good * good_lines + line + b"\n"))
    named = pytest.raises(orchestrator.SweepError, match=r"cases\.jsonl\.gz is damaged.*resume")
    with named:
        list(run.read_cases())
    if good_lines:  # Some cases are already out, so those in the rows would repeat them.
        with named:
            list(cases_of(run))
    else:
        assert set(cases_of(run)) == set(cases)
    with run.writing():
        assert repair(run, lambda _: []) == [str(path)]
    assert list(run.read_cases()) == cases


def test_runs_that_start_in_one_second_have_different_ids():
    now = datetime.now(UTC)
    assert len({new_run_id(now) for _ in range(20)}) == 20


def test_an_export_that_fails_midway_leaves_the_earlier_file(tmp_path):
    def batches():
        yield pa.record_batch({"n": [1]})
        raise KeyboardInterrupt

    path = tmp_path / "out.parquet"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        export(pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches()), path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]


def test_every_column_is_documented():
    page = (REPOSITORY / "docs/reference/columns.md").read_text()
    assert [name for name in TRIALS.names if f"`{name}`" not in page] == []
