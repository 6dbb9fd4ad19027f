"""/store/: the store's own files, for `--store http://...`, curl, pandas and DuckDB."""

import base64
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse

from orchestrator.storage.base import Storage
from orchestrator.store.runs import RUN_ID, Store
from orchestrator.store.stored_run import CANCEL, CASES, DATASET, JOURNAL, LOCK, RECORD
from orchestrator.web.context import SiteOf

MEDIA_TYPES = {
    ".parquet": "application/vnd.apache.parquet",
    ".arrow": "application/vnd.apache.arrow.file",
    ".csv": "text/csv; charset=utf-8",
    ".jsonl": "application/jsonl",
    ".json": "application/json",
    ".md": "text/plain; charset=utf-8",
}
_PART = r"[A-Za-z0-9][A-Za-z0-9._-]{0,254}"
_RUN_FILES = "|".join(map(re.escape, (RECORD, CASES, JOURNAL, DATASET, CANCEL, LOCK)))
_NIGHT_FILES = "|".join(map(re.escape, ("night.json", "digest.md", LOCK)))
_FOLDER = re.compile(rf"|{RUN_ID.pattern}|nights(/{_PART}){{0,2}}", re.ASCII)
_FILE = re.compile(
    rf"{RUN_ID.pattern}/({_RUN_FILES})|nights/{_PART}/{_PART}/({_NIGHT_FILES})", re.ASCII
)
_CHECKSUM = re.compile(rf"({RUN_ID.pattern})/{re.escape(DATASET)}\.sha256", re.ASCII)
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_CHUNK_BYTES = 2**20

router = APIRouter()


@router.get("/store/{name:path}", summary="A stored file, or the names in a folder")
@router.head("/store/{name:path}", include_in_schema=False)
def stored(name: str, request: Request, site: SiteOf) -> Response:
    """`RUN_ID/trials.parquet` is a finished run's dataset. Add `.sha256` for its checksum."""
    store, storage = site.store, site.store.storage
    folder, _, file = name.rpartition("/")
    try:
        if not file and _FOLDER.fullmatch(folder):
            return JSONResponse({"names": _published(storage, folder)})
        if _CHECKSUM.fullmatch(name):
            return PlainTextResponse(f"{_checksum(store, folder)}  {DATASET}\n")
        if not _FILE.fullmatch(name) or (file == LOCK and not storage.is_locked(name)):
            raise FileNotFoundError
        if file == LOCK:
            return Response()
        if file == DATASET:
            return _dataset(request, store, folder)
        # These may be replaced at any time, so they are taken in one piece.
        content = storage.fetch_log(name) if file == JOURNAL else storage.fetch(name)
        return _send(request, content, file, {})
    except FileNotFoundError:
        raise HTTPException(404, f"The store has no {name}.") from None


def _published(storage: Storage, folder: str) -> list[str]:
    def is_published(name: str) -> bool:
        path = f"{folder}/{name}".lstrip("/")
        if name == LOCK:
            return bool(_FILE.fullmatch(path)) and storage.is_locked(path)
        if _FOLDER.fullmatch(path):
            # Under nights/, a stray file's name may look like a folder's.
            return bool(RUN_ID.fullmatch(path)) or not storage.exists(path)
        return bool(_FILE.fullmatch(path))

    return list(filter(is_published, storage.names(folder)))


def _checksum(store: Store, run_id: str) -> str:
    record = store.run(run_id).read_record()
    if not record.finished_at or not record.sha256:
        raise HTTPException(404, f"Run {run_id} has not finished, so it has no dataset yet.")
    return record.sha256


def _dataset(request: Request, store: Store, run_id: str) -> Response:
    sha256 = _checksum(store, run_id)
    digest = base64.b64encode(bytes.fromhex(sha256)).decode()
    headers = {"ETag": f'"{sha256}"', "Repr-Digest": f"sha-256=:{digest}:"}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if (wanted := request.headers.get("if-match", "*")) != "*" and headers["ETag"] not in wanted:
        raise HTTPException(412, f"The dataset of run {run_id} has changed.")
    return _send(request, store.run(run_id).open_dataset(), DATASET, headers)


def _send(request: Request, file: BinaryIO, name: str, headers: dict[str, str]) -> Response:
    size = file.seek(0, os.SEEK_END)
    part = _wanted_part(request, size, headers.get("ETag"))
    if part is not None and not part:
        file.close()
        raise HTTPException(416, f"{name} has {size} bytes.", {"Content-Range": f"bytes */{size}"})
    sent = part or range(size)
    headers = {**headers, "Accept-Ranges": "bytes", "Content-Length": str(len(sent))}
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    chunks = _chunks(file, range(0) if request.method == "HEAD" else sent)
    media_type = MEDIA_TYPES.get(f".{name.rpartition('.')[2]}", "application/octet-stream")
    return StreamingResponse(chunks, 206 if part else 200, headers, media_type)


def _wanted_part(request: Request, size: int, etag: str | None) -> range | None:
    """None means all of it, which HTTP allows as the answer to any range."""
    match = _RANGE.fullmatch(request.headers.get("range", ""))
    if not match or not any(match.groups()) or request.headers.get("if-range", etag) != etag:
        return None
    first, last = match.groups()
    if not first:
        return range(max(size - int(last), 0), size)
    return range(int(first), min(int(last) + 1, size) if last else size)


def _chunks(file: BinaryIO, part: range) -> Iterator[bytes]:
    with file:
        file.seek(part.start)
        for start in part[::_CHUNK_BYTES]:
            yield file.read(min(_CHUNK_BYTES, part.stop - start))
