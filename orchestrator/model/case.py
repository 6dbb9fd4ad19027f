"""A case: a benchmark with params, a device and a thread count."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from orchestrator.model.errors import UsageError
from orchestrator.model.formatting import brief_params, format_place

canonical_json = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
).encode
_PARSED_AT_ONCE = 64


class Case(NamedTuple):  # A dataclass is about twice as slow to make and hash.
    case_id: str
    params_json: str  # Text, because a million dicts would not fit in memory.
    device: str
    threads: int
    tags: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, benchmark: str, params_json: str, device: str, threads: int, tags: tuple[str, ...] = ()
    ) -> "Case":
        identity = "\0".join([benchmark, params_json, device, str(threads)])
        # The letter keeps spreadsheets and CSV readers from taking an id for a number.
        case_id = "c" + hashlib.sha256(identity.encode()).hexdigest()[:15]
        return cls(case_id, params_json, device, threads, tags)

    @property
    def params(self) -> dict[str, Any]:
        params: dict[str, Any] = json.loads(self.params_json)
        return params

    def to_json(self) -> dict[str, Any]:
        """Uses the names of the dataset's columns."""
        place = {"device": self.device, "threads": self.threads, "tags": self.tags}
        return {"case_id": self.case_id, "params": self.params_json, **place}

    def __str__(self) -> str:
        place = format_place(self.device, self.threads)
        return f"{brief_params(self.params)} ({place})".lstrip()


def find_case(cases: Iterable[Case], prefix: str, listing_command: str) -> Case:
    matches = [case for case in cases if case.case_id.startswith(prefix)]
    if len(matches) != 1:
        problem = f"{len(matches)} cases have" if matches else "No case has"
        raise UsageError(
            f"{problem} an id that starts with `{prefix}`. `{listing_command}` lists them."
        )
    return matches[0]


def parse_all(params: Iterable[str]) -> list[dict[str, Any]]:
    """Is several times quicker than parsing each case's params by themselves."""
    parsed: list[dict[str, Any]] = json.loads(f"[{','.join(params)}]")
    return parsed


def params_of(cases: Iterable[Case]) -> Iterator[dict[str, Any]]:
    """Yields each case's `params`, at the speed of `parse_all` and in little memory."""
    texts = (case.params_json for case in cases)
    while parsed := parse_all(itertools.islice(texts, _PARSED_AT_ONCE)):
        yield from parsed


def with_parsed_params(row: Mapping[str, Any]) -> dict[str, Any]:
    return {**row, "params": json.loads(row["params"])}
