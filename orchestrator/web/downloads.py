"""Merged datasets, as `sweep download` writes them."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import anyio
from fastapi import APIRouter, HTTPException, Query, Request, Response

from orchestrator.results.reading import find_runs, read_runs
from orchestrator.store.backends.files import temporary_copy
from orchestrator.store.checksums import checksum
from orchestrator.store.export import WRITERS
from orchestrator.store.stored_run import JOURNAL, StoredRun
from orchestrator.web.context import Site, SiteOf
from orchestrator.web.queries import DownloadQuery
from orchestrator.web.sending import attachment, digest_headers, send_file

router = APIRouter(prefix="/api")


@router.get("/download.{suffix}", response_class=Response)
async def download(
    suffix: Literal["parquet", "arrow", "csv", "jsonl"],
    query: Annotated[DownloadQuery, Query()],
    request: Request,
    site: SiteOf,
) -> Response:
    """One dataset, as `sweep download` writes it, in `parquet`, `arrow`, `csv` or `jsonl`."""
    return await anyio.to_thread.run_sync(
        _merge, suffix, query, request, site, limiter=site.merging
    )


def _merge(suffix: str, query: DownloadQuery, request: Request, site: Site) -> Response:
    """The file is whole before its first byte is sent, so a fault cannot pass for its end."""

    def while_wanted(runs: Sequence[StoredRun]) -> Iterator[StoredRun]:
        for run in runs:
            if anyio.from_thread.run(request.is_disconnected):
                raise HTTPException(408, "The client has left.")
            yield run

    runs = find_runs(site.store, query.run, query.selection, skip_damaged=query.skip_damaged)
    stem = runs[0].run.run_id if len(runs) == 1 else query.name or "runs"
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", stem).strip("-")[:100] or "runs"
    if not all(record.finished_at for _, record in runs):
        stem += "-unfinished"
    name = f"{stem}{'-by-case' if query.by_case else ''}.{suffix}"
    rows = read_runs(
        runs, by_case=query.by_case, tags=query.tag, where=query.where, pace=while_wanted
    )
    with temporary_copy() as file:  # It has no name, so a stopped server leaves nothing behind.
        WRITERS[f".{suffix}"](rows, file)
    if any(JOURNAL in run.files.found.messages for run, _ in runs):  # Rows are missing.
        name = name.replace("-unfinished", "-unfinished-damaged")
    headers = attachment(name) | digest_headers(checksum(file))
    return send_file(request, file, name, headers, in_parts=False)
