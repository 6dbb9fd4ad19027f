"""Finds the changes in a sweep's series, and groups them by the run that showed them."""

from collections.abc import Mapping, Sequence

import numpy as np

from orchestrator.analysis.estimate import estimate_unpaired
from orchestrator.history.model import Change, Kind, Night, Run, Series
from orchestrator.store.record import RunRecord


def find_nights(
    runs: Sequence[Run], series: Sequence[Series], records: Mapping[str, RunRecord]
) -> list[Night]:
    found: dict[int, list[Change]] = {}
    for each in series:
        at = np.flatnonzero(each.seconds > 0).tolist()
        logs, start = np.log(each.seconds[at]).tolist(), 0
        for end in range(4, len(at)):
            if end - start < 4:
                continue
            estimate = estimate_unpaired(logs[start : end - 1], logs[end - 1 : end + 1])
            if estimate.p_value < 0.05 and abs(estimate.log_ratio) > 0.05:
                start = end - 1
                places = (runs[index] for index in at[end - 2 : end + 1])
                found.setdefault(at[end], []).append(Change(each, Kind.STEP, estimate, *places))
    return [
        Night(
            runs[index],
            sorted(changes, key=lambda change: -change.estimate.log_ratio),
            [],
            [],
            changes[0].before.builds_of(changes[0].series),
            changes[0].began.builds_of(changes[0].series),
        )
        for index, changes in sorted(found.items())
    ]
