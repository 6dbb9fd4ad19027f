"""What paired reruns say of suspected slowdowns."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.history.model import STANDINGS, Change, Findings
from orchestrator.model.case import canonical_json
from orchestrator.model.comparison import CaseResult, ObservedCase, Verdict
from orchestrator.model.errors import SweepError
from orchestrator.model.labels import CONFIRMS
from orchestrator.results.reading import compare_stored
from orchestrator.store.runs import Listed

_logger = logging.getLogger(__name__)


def with_standings(
    findings: Findings, listed: Sequence[Listed], implied: Mapping[str, Any]
) -> Findings:
    """Of several reruns of a case, the latest that decides it counts."""

    def identity(case: ObservedCase, hardware: str | None) -> tuple[Any, ...]:
        # Not by its id, which is another once the spec has gained a param.
        return canonical_json({**implied, **case.params}), case.device, case.threads, hardware

    decided = {
        identity(result.case, result.hardware): (rerun_id, result)
        for rerun_id, result in _results(findings.run.run_id, listed)
        if result.verdict in STANDINGS
    }

    def judged(change: Change) -> Change:
        outcome = decided.get(identity(change.series.case, change.series.hardware))
        if outcome is None or change.direction is not Verdict.SLOWER:
            return change
        rerun_id, result = outcome
        standing = STANDINGS[result.verdict]
        return replace(change, standing=standing, rerun_id=rerun_id, paired=result.estimate)

    return replace(findings, changes=list(map(judged, findings.changes))) if decided else findings


def _results(run_id: str, listed: Sequence[Listed]) -> Iterator[tuple[str, CaseResult]]:
    for rerun, record in listed:
        if record.labels.get(CONFIRMS) == run_id and record.finished_at:
            try:
                results = compare_stored([rerun]).arms[0].results
            except SweepError as error:
                _logger.warning("The rerun %s confirms nothing. %s", rerun.run_id, error)
            else:
                yield from ((rerun.run_id, result) for result in results)
