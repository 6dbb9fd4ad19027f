import base64
import hashlib
import io
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from fsspec.implementations.http import HTTPFileSystem

from orchestrator.nightly.nights import Nights
from orchestrator.results.reading import find_runs, read_runs
from orchestrator.store.export import WRITERS
from orchestrator.store.runs import Store
from tests.support.stored import case, trial, write_run
from tests.web.support import serving, write_night


class UrlReader(HTTPFileSystem):
    """For DuckDB, whose own is an extension that it would have to download."""

    def modified(self, path):
        return datetime.now(UTC)


def one_run(store, **options):
    return write_run(store, [trial(case(n=1), 1e-3)], **options)


def dataset_path(run):
    return f"/store/{run.run_id}/trials.parquet"


def test_a_served_store_reads_as_its_folder_does(site):
    remote = Store(site.address)
    assert remote.run_ids() == site.store.run_ids()
    here, there = (
        read_runs(find_runs(store, [site.arms.run_id]), by_case=False).read_all()
        for store in (site.store, remote)
    )
    assert here.equals(there)
    assert Nights(remote.storage, "main").latest() == site.night


def test_a_store_on_s3_is_served_too(s3):
    store = Store(s3)
    finished, unfinished = one_run(store), one_run(store, finished=False)
    write_night(store, digest="From the bucket")
    with serving(store) as http:
        assert http.get(dataset_path(finished), headers={"Range": "bytes=-4"}).content == b"PAR1"
        remote = Store(str(http.base_url))
        runs = find_runs(remote, [finished.run_id, unfinished.run_id])
        assert len(read_runs(runs, by_case=False).read_all()) == 2
        assert http.get("/store/r20200101-000000-000000/journal").status_code == 404
        assert "1 ms" in http.get(f"/runs/{unfinished.run_id}").text
        assert "From the bucket" in http.get("/nights").text


def test_a_dataset_comes_with_its_checksum(site):
    answer = site.http.get(dataset_path(site.arms))
    digest = hashlib.sha256(answer.content)
    assert answer.headers["etag"] == f'"{digest.hexdigest()}"'
    encoded = base64.b64encode(digest.digest()).decode()
    assert answer.headers["repr-digest"] == f"sha-256=:{encoded}:"
    again = site.http.get(answer.url, headers={"If-None-Match": answer.headers["etag"]})
    assert again.status_code == 304
    assert site.http.head(answer.url).headers["content-length"] == str(len(answer.content))


@pytest.mark.parametrize(
    ("headers", "status", "part"),
    [
        ({"Range": "bytes=0-0"}, 206, slice(0, 1)),
        ({"Range": "bytes=100-"}, 206, slice(100, None)),
        ({"Range": "bytes=-8"}, 206, slice(-8, None)),
        ({"Range": "bytes=5-999999999"}, 206, slice(5, None)),
        ({"Range": "bytes=0-1,4-5"}, 200, slice(None)),
        ({"Range": "bytes=0-1", "If-Range": '"older"'}, 200, slice(None)),
        ({"Range": "bytes=999999999-"}, 416, None),
        ({"If-Match": '"older"'}, 412, None),
    ],
)
def test_a_dataset_can_be_read_in_ranges(site, headers, status, part):
    answer = site.http.get(dataset_path(site.arms), headers=headers)
    assert answer.status_code == status
    if part:
        assert answer.content == Path(site.arms.dataset_location).read_bytes()[part]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_curl_resumes_a_download_that_sha256sum_then_accepts(site, tmp_path):
    url = site.address + dataset_path(site.arms)
    script = (
        f"curl -fsO -r 0-999 {url} && curl -fsO -C - {url} && curl -fs {url}.sha256 | sha256sum -c"
    )
    done = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "trials.parquet: OK\n"


def test_pandas_and_duckdb_read_a_dataset_by_its_url(site):
    url = site.address + dataset_path(site.arms)
    assert len(pd.read_parquet(url)) == 720
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.register_filesystem(UrlReader())
        assert database.execute("select max(param_n) from read_parquet(?)", [url]).fetchone() == (
            60,
        )


def test_a_lock_shows_only_while_it_is_held(store, http):
    run = one_run(store, finished=False)
    night = write_night(store, outcome=None)
    remote = Store(str(http.base_url))

    def states():
        return remote.run(run.run_id).state(), Nights(remote.storage, "main").state(night)

    with run.writing(), Nights(store.storage, "main").writing():
        assert states() == ("running", "running")
    assert states() == ("interrupted", "interrupted")
    assert "has not finished" in http.get(dataset_path(run)).json()["error"]
    assert len(list(remote.run(run.run_id).journal.read())) == 1


def test_nothing_but_the_stores_own_files_is_listed_or_served(store, http, tmp_path):
    run, folder = one_run(store), Path(store.location)
    write_night(store)
    for stray in ("notes.txt", f"{run.run_id}/notes.txt", "nights/notes.txt", "../notes.txt"):
        (folder / stray).write_text("private")
        assert http.get(f"/store/{stray.replace('..', '%2e%2e')}").status_code == 404
    assert http.get(f"/store/{run.run_id}/%2e%2e/%2e%2e/").status_code == 404
    assert http.get("/static/..%2fapp.py").status_code == 404
    folders = ("", "nights/", f"{run.run_id}/", "nights/other/")
    assert [http.get(f"/store/{each}").json()["names"] for each in folders] == [
        ["nights", run.run_id],
        ["main"],
        ["cases.jsonl.gz", "journal", "run.json", "trials.parquet"],
        [],
    ]


def test_no_route_follows_a_link_out_of_the_store(store, http, tmp_path):
    outside, inside = one_run(Store(tmp_path / "outside")), one_run(store)
    Path(store.location, outside.run_id).symlink_to(tmp_path / "outside" / outside.run_id)
    dataset = Path(inside.dataset_location)
    dataset.symlink_to(dataset.rename(tmp_path / "moved"))
    assert [run["run_id"] for run in http.get("/api/runs").json()["runs"]] == [inside.run_id]
    for path in (
        f"/store/{outside.run_id}/run.json",
        f"/runs/{outside.run_id}",
        dataset_path(inside),
    ):
        assert http.get(path).status_code == 404
    assert http.get("/api/download.csv?run=latest").status_code == 500


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("parquet", pd.read_parquet),
        ("arrow", lambda file: pa.ipc.open_file(file).read_pandas()),
        ("csv", pd.read_csv),
        ("jsonl", lambda file: pd.read_json(file, lines=True)),
    ],
)
def test_runs_are_merged_by_name_and_days_in_each_format(site, suffix, read):
    query = {"name": "fft", "since": "2026-03-02", "until": "2026-03-04", "where": "n > 8"}
    answer = site.http.get(f"/api/download.{suffix}", params=query)
    rows = read(io.BytesIO(answer.content))
    assert list(rows.run_id) == [run.run_id for run in site.nightly[1:4] for _ in range(3)]
    assert answer.headers["content-disposition"] == f'attachment; filename="fft.{suffix}"'
    assert answer.headers["content-length"] == str(len(answer.content))
    assert hashlib.sha256(answer.content).hexdigest() in answer.headers["etag"]


def test_a_merge_has_no_file_that_a_stopped_server_would_leave(site, tmp_path, monkeypatch):
    def write(rows, file, real=WRITERS[".csv"]):
        real(rows, file)
        seen.append(list(tmp_path.iterdir()))

    seen = []
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setitem(WRITERS, ".csv", write)
    assert site.http.get("/api/download.csv?run=latest").status_code == 200
    assert seen == [[]]


def test_a_merge_that_meets_a_damaged_run_sends_none_of_its_rows(store, http):
    one_run(store)
    damaged = one_run(store)
    Path(damaged.dataset_location).write_bytes(b"cut short")
    answer = http.get("/api/download.csv?name=example")
    assert answer.status_code == 500
    assert damaged.run_id in answer.json()["error"]


def test_a_download_of_an_unfinished_run_says_so_in_its_name(store, http):
    run = one_run(store, finished=False)
    answer = http.get("/api/download.csv?run=latest&by_case=true")
    assert f"{run.run_id}-unfinished-by-case.csv" in answer.headers["content-disposition"]
