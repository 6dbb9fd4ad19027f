"""The cases of a benchmark that brings its own."""

import fnmatch
from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.model.case import Case, canonical_json
from orchestrator.model.errors import UsageError
from orchestrator.spec.expansion import CaseSet, placements
from orchestrator.spec.model import Existing, Spec


def listed_cases(
    spec: Spec, existing: Existing, listing: Iterable[Mapping[str, Any]]
) -> list[Case]:
    """`listing` has each case's `params` and `tags`, and its `device` if it is for only one."""
    cases = CaseSet()
    places = placements(spec)
    listed = 0
    for entry in listing:
        listed += 1
        name = entry["params"]["name"]
        if existing.only and not any(fnmatch.fnmatchcase(name, each) for each in existing.only):
            continue
        params_json = canonical_json(entry["params"])
        for device, threads in places:
            if entry.get("device") in (None, device):
                cases.add(
                    Case.of(spec.benchmark_name, params_json, device, threads, tuple(entry["tags"]))
                )
    if not cases.cases():
        raise UsageError(
            f"{spec.benchmark_name} lists {listed:,} cases, and `only` and `devices` select none."
        )
    return cases.cases()
