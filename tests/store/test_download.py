import contextlib
import functools
import http.server
import json
import threading
from datetime import UTC, date, datetime

import pyarrow.parquet as pq
import pytest

import orchestrator
from orchestrator.model.errors import UsageError
from orchestrator.results.reading import find_runs, read_runs, read_summary
from orchestrator.store.runs import Selection, Store
from tests.support.project import Project, serving
from tests.support.stored import case, trial, write_run

SIZES = {1: 7, 2: "007", 3: 1.5, 4: True}


def write_nights(store):
    """A param whose type differs from night to night, and a run of another sweep."""
    for day, size in SIZES.items():
        trials = [trial(case(size=size, tags=["odd"]), 1.0), trial(case(n=day), None)]
        at = datetime(2026, 12, day, 23, 59, tzinfo=UTC)
        write_run(store, trials, name="fft", at=at, labels={"half": str(day > 2)})
    write_run(store, [trial(case(), 1.0)], name="other", at=at)
    return store


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_nights(Store(tmp_path_factory.mktemp("store")))


@pytest.fixture(scope="module")
def served(folder, tmp_path_factory):
    with serving(Project(tmp_path_factory.mktemp("server")), folder.location) as address:
        yield address


def rows(store, selection=Selection("fft"), **filters):  # noqa: B008
    runs = find_runs(store, [], selection)
    return read_runs(runs, by_case=False, **filters).read_all().to_pylist()


@pytest.mark.parametrize("kind", ["folder", "s3", "served"])
def test_days_of_a_sweep_merge_from_any_store_and_params_of_mixed_types_lose_nothing(request, kind):
    given = request.getfixturevalue(kind)
    store = given if kind == "folder" else Store(given)
    if kind == "s3":
        write_nights(store)
    merged = rows(store, Selection("fft", since=date(2026, 12, 1), until=date(2026, 12, 4)))
    assert [row["param_size"] for row in merged[::2]] == ["7", "007", "1.5", "true"]
    assert [json.loads(row["params"])["size"] for row in merged[::2]] == list(SIZES.values())
    assert read_summary(store.find("r20261202"))["median_s"].to_pylist() == [1.0, None]


def test_a_cases_row_has_its_labels_and_a_rate_that_agrees_with_its_time(tmp_path):
    trials = [
        trial(case(), seconds, round, rates={"bytes": 100 / seconds})
        for round, seconds in enumerate([1.0, 9.0])
    ]
    run = write_run(Store(tmp_path), trials, labels={"night": "a"})
    [row] = read_summary(run).to_pylist(maps_as_pydicts="strict")
    assert (row["median_s"], row["rates"]) == (5, {"bytes": pytest.approx(20)})
    assert (row["labels"], row["started_at"].date()) == (
        {"night": "a"},
        run.read_record().created_at.date(),
    )


def test_runs_are_chosen_by_days_and_labels_and_rows_by_tags_and_conditions(folder):
    middle = Selection("fft", date(2026, 12, 2), date(2026, 12, 3))
    assert [row["param_n"] for row in rows(folder, middle)] == [None, 2, None, 3]
    assert len(rows(folder, Selection(labels={"half": "True"}))) == 4
    assert {row["status"] for row in rows(folder, tags=["odd"])} == {"ok"}
    wanted = rows(folder, where=["n > 2", "status == 'error'"])
    assert [row["param_n"] for row in wanted] == [3, 4]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"selection": Selection("ftt")}, "No run"),
        ({"selection": Selection()}, "Name runs"),
        ({"where": ["sise > 1"]}, "did you mean `size`"),
        ({"where": ["size > 1"]}, '"007"'),
        ({"where": ["n > 9"]}, "No row"),
    ],
)
def test_a_download_that_would_be_empty_or_a_guess_is_refused(folder, arguments, cause):
    with pytest.raises(UsageError, match=cause):
        rows(folder, **arguments)


def test_a_client_downloads_from_a_server_and_cannot_write_to_it(served, project):
    project.sweep(
        "download", "--name=fft", "--since=2026-12-03", "-o", "out.parquet", "--store", served
    )
    assert pq.read_table(project.folder / "out.parquet").num_rows == 4
    with pytest.raises(UsageError, match="only be read"):
        Store(served).find("latest").cancel()


def test_another_runs_dataset_fails_the_checksum(tmp_path):
    store = write_nights(Store(tmp_path))
    first, second, *_ = sorted(tmp_path.glob("*/trials.parquet"))
    first.write_bytes(second.read_bytes())
    with pytest.raises(orchestrator.SweepError, match="checksum"):
        rows(store)


class CutsDatasetsShort(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        return super().translate_path(path.removeprefix("/store"))

    def list_directory(self, _):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"names": Store(self.directory).run_ids()}).encode())

    def copyfile(self, source, output):
        output.write(
            source.read(1000 if "20261203" in self.path and "parquet" in self.path else -1)
        )


def test_a_connection_that_drops_fails_the_download_and_leaves_no_file(folder, project):
    handler = functools.partial(CutsDatasetsShort, directory=folder.location)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        store = f"--store=http://127.0.0.1:{server.server_port}"
        failed = project.sweep("download", "--name=fft", "-o", "out.parquet", store, expect=4)
    assert "trials.parquet" in failed.stderr
    assert not list(project.folder.iterdir())
