"""Makes a spec's cases: from its blocks, or from the list that its benchmark brings."""

import fnmatch
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from orchestrator.model.case import Case, canonical_json
from orchestrator.model.errors import UsageError
from orchestrator.model.formatting import format_params, plural
from orchestrator.spec import limits
from orchestrator.spec.conditions import Condition
from orchestrator.spec.model import Block, Existing, Spec
from orchestrator.spec.problems import KeyProblem, suggest

_TOO_MUCH = (
    f"the params of all cases pass {limits.MAX_PARAMS_CHARS // 2**20} MiB; use smaller values"
)


class CaseSet:
    """Cases in the order they first appear. A duplicate only adds its tags."""

    def __init__(self) -> None:
        self._cases: dict[str, Case] = {}
        self._chars = 0

    def add(self, case: Case) -> None:
        self._chars += len(case.params_json)
        if self._chars > limits.MAX_PARAMS_CHARS:
            raise KeyProblem((), _TOO_MUCH)
        first = self._cases.setdefault(case.case_id, case)
        if first.tags != case.tags:
            tags = tuple(dict.fromkeys(first.tags + case.tags))
            self._cases[case.case_id] = first._replace(tags=tags)

    def cases(self) -> list[Case]:
        return list(self._cases.values())


def placements(spec: Spec) -> list[tuple[str, int]]:
    """Returns each device, with each thread count that applies to it."""
    return [
        (device, threads)
        for device in dict.fromkeys(spec.devices)
        for threads in (dict.fromkeys(spec.threads) if device == "cpu" else [1])
    ]


def expand(spec: Spec) -> list[Case]:
    _check_implied(spec)
    total = sum(map(_count, spec.cases)) * len(placements(spec))
    if total > limits.MAX_CASES:
        count = f"{total:,}" if total < 10**15 else "over 10^15"
        message = (
            f"{count} cases before conditions, and the limit is {limits.MAX_CASES:,}; "
            "shrink a grid or `samples`"
        )
        raise KeyProblem(("cases",), message)
    if sum(map(_params_chars, spec.cases)) * len(placements(spec)) > limits.MAX_PARAMS_CHARS:
        raise KeyProblem(("cases",), _TOO_MUCH)
    cases = CaseSet()
    problems = []
    for index, block in enumerate(spec.cases):
        try:
            for case in block_cases(spec, block):
                cases.add(case)
        except KeyProblem as problem:
            problems.append(KeyProblem(("cases", index, *problem.key), str(problem)))
    if problems:
        raise ExceptionGroup("blocks", problems)
    return cases.cases()


def _check_implied(spec: Spec) -> None:
    known = {name for block in spec.cases for name in block.param_names()}
    if name := min(spec.implied.keys() - known, default=None):
        message = f"no case has this param; {suggest(name, known)}"
        raise KeyProblem(("implied", name), message)


def _count(block: Block) -> int:
    samples = block.fuzz.samples if block.fuzz else 1
    return len(block.rows) * math.prod(map(len, block.grid.values())) * samples


def _params_chars(block: Block) -> float:
    """Estimates the length of the block's params as JSON, without expanding it."""
    each = len(canonical_json(block.rows)) / len(block.rows)
    for name, values in block.grid.items():
        each += len(name) + 3 + len(canonical_json(values)) / len(values)
    for name, drawn in block.fuzz.params.items() if block.fuzz else ():
        each += len(name) + 4 + max(len(canonical_json(value)) for value in drawn.choice or [0])
    return each * _count(block)


def block_cases(spec: Spec, block: Block) -> Iterator[Case]:
    conditions = block.conditions()
    places = placements(spec)
    tags = tuple(dict.fromkeys(block.tags))
    # Draws come first, so that raising `samples` only adds cases at the block's end.
    for drawn in block.fuzz.draws(spec.seed) if block.fuzz else [{}]:
        for row in block.rows:
            for values in itertools.product(*block.grid.values()):
                params = {**row, **dict(zip(block.grid, values, strict=True)), **drawn}
                params_json = canonical_json(params)
                for device, threads in places:
                    if not conditions or _meets(conditions, params, device, threads):
                        yield Case.of(spec.benchmark_name, params_json, device, threads, tags)


def _meets(conditions: list[Condition], params: dict[str, Any], device: str, threads: int) -> bool:
    values = {**params, "device": device, "threads": threads}
    for index, condition in enumerate(conditions):
        try:
            if not condition(values):
                return False
        except ValueError as error:
            message = f"fails for {format_params(params)[:200]}: {error}; test for that case first"
            raise KeyProblem(("where", index), message) from None
    return True


def listed_cases(
    spec: Spec, existing: Existing, listing: Iterable[Mapping[str, Any]]
) -> list[Case]:
    """Makes cases from a listing of their `params`, `tags` and any fixed `device`."""
    cases = CaseSet()
    places = placements(spec)
    listed = 0
    for entry in listing:
        listed += 1
        name = entry["params"]["name"]
        # A whole name counts too, since a glob would misread the brackets in pytest's names.
        is_chosen = any(name == each or fnmatch.fnmatchcase(name, each) for each in existing.only)
        if existing.only and not is_chosen:
            continue
        params_json = canonical_json(entry["params"])
        for device, threads in places:
            if entry.get("device") in (None, device):
                cases.add(
                    Case.of(spec.benchmark_name, params_json, device, threads, tuple(entry["tags"]))
                )
    if not cases.cases():
        raise UsageError(
            f"{spec.benchmark_name} lists {plural(listed, 'case')}, "
            "and `only` and `devices` select none."
        )
    return cases.cases()
