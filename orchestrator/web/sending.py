"""An open file as a response, with its length and in ranges."""

import base64
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

_MEDIA_TYPES = {
    ".parquet": "application/vnd.apache.parquet",
    ".arrow": "application/vnd.apache.arrow.file",
    ".csv": "text/csv; charset=utf-8",
    ".jsonl": "application/jsonl",
    ".json": "application/json",
    ".md": "text/plain; charset=utf-8",
}
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_CHUNK_BYTES = 2**20


def digest_headers(sha256: str) -> dict[str, str]:
    digest = base64.b64encode(bytes.fromhex(sha256)).decode()
    return {"ETag": f'"{sha256}"', "Repr-Digest": f"sha-256=:{digest}:"}


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def send_file(
    request: Request, file: BinaryIO, name: str, headers: dict[str, str], *, in_parts: bool = True
) -> Response:
    """It closes the file."""
    size = file.seek(0, os.SEEK_END)
    part = _wanted_part(request, size, headers.get("ETag")) if in_parts else None
    if part is not None and not part:
        file.close()
        raise HTTPException(416, f"{name} has {size} bytes.", {"Content-Range": f"bytes */{size}"})
    sent = part or range(size)
    headers = {
        **headers,
        "Accept-Ranges": "bytes" if in_parts else "none",
        "Content-Length": str(len(sent)),
    }
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    chunks = _chunks(file, range(0) if request.method == "HEAD" else sent)
    media_type = _MEDIA_TYPES.get(f".{name.rpartition('.')[2]}", "application/octet-stream")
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
