"""What paired reruns say of suspected slowdowns."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.analysis.comparison import CaseResult
from orchestrator.analysis.estimate import Verdict
from orchestrator.errors import SweepError
from orchestrator.history.model import CONFIRMS, Change, Night, Standing
from orchestrator.results import compare_stored
from orchestrator.store.runs import Listed

_STANDINGS = {
    Verdict.SLOWER: Standing.CONFIRMED,
    Verdict.SAME: Standing.NOT_REPRODUCED,
    Verdict.FASTER: Standing.NOT_REPRODUCED,
}
_logger = logging.getLogger(__name__)


def with_standings(night: Night, listed: Sequence[Listed]) -> Night:
    """Of several reruns of a case, the latest that decides it counts."""
    changes = night.changes
    for run, record in listed:
        if record.labels.get(CONFIRMS) != night.run.run_id or not record.finished_at:
            continue
        try:
            results = compare_stored([run]).arms[0].results
        except SweepError as error:
            _logger.warning("The rerun %s confirms nothing. %s", run.run_id, error)
            continue
        changes = [_judged(change, results, run.run_id) for change in changes]
    return replace(night, changes=changes)


def _judged(change: Change, results: Sequence[CaseResult], rerun_id: str) -> Change:
    series = change.series
    for result in results:
        if (
            change.direction is Verdict.SLOWER
            and (result.case.case_id, result.hardware) == (series.case.case_id, series.hardware)
            and result.verdict in _STANDINGS
        ):
            return replace(change, standing=_STANDINGS[result.verdict], rerun_id=rerun_id)
    return change
