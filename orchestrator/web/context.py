"""What every route is given: the store, and what is remembered of it."""

from dataclasses import replace
from typing import Annotated, cast

from anyio import CapacityLimiter
from fastapi import Depends, HTTPException, Request

from orchestrator.analysis.comparison import Comparison
from orchestrator.case import Case
from orchestrator.errors import UsageError
from orchestrator.history.reading import read_history
from orchestrator.results import compare_stored
from orchestrator.store.runs import Selection, Store
from orchestrator.web.cache import Cache
from orchestrator.web.cases import CaseTable
from orchestrator.web.catalogue import Catalogue, Standing
from orchestrator.web.queries import CompareQuery
from orchestrator.web.timeline import Timeline

_CASE_BYTES = 128 * 2**20
_COMPARED_CASES = 60_000
_TIMES_IN_HISTORIES = 16_000_000
_SERIES_AS_TIMES = 200  # what a series weighs beside its times
_MERGES_AT_ONCE = 2


class Site:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.catalogue = Catalogue(store)
        self.merging = CapacityLimiter(_MERGES_AT_ONCE)
        self._cases = Cache[CaseTable](_CASE_BYTES, lambda cases: cases.table.nbytes + 2**16)
        self._comparisons = Cache[Comparison](
            _COMPARED_CASES, lambda each: sum(len(arm.results) + 100 for arm in each.arms)
        )
        self._timelines = Cache[Timeline](
            _TIMES_IN_HISTORIES,
            lambda each: (
                (len(each.history.series) + 10) * (len(each.history.runs) + _SERIES_AS_TIMES)
            ),
        )

    def find(self, reference: str) -> Standing:
        try:
            run = self.store.find(reference)
        except UsageError as error:
            raise HTTPException(404, str(error)) from None
        return Standing.of(run)

    def find_case(self, standing: Standing, prefix: str) -> Case:
        try:
            return standing.run.find_case(prefix)
        except UsageError as error:
            raise HTTPException(404, str(error)) from None

    def cases(self, standing: Standing) -> CaseTable:
        run = standing.run
        return self._cases.get(run.run_id, standing.version, lambda: CaseTable(run))

    def compare(self, query: CompareQuery) -> tuple[list[Standing], Comparison]:
        if not query.run:
            raise UsageError("Give `run` once for a run with arms, or twice: the old and the new.")
        sides = [self.find(reference) for reference in query.run]
        key = (*(side.run.run_id for side in sides), query.margin, query.across_hardware)
        versions = tuple(side.version for side in sides)
        return sides, self._comparisons.get(key, versions, lambda: _compare(sides, query))

    def timeline(self, selection: Selection) -> Timeline:
        if selection.name is None:
            raise UsageError("A history needs the `name` of a sweep.")
        entries = self.catalogue.listing().select(Selection(selection.name))
        if not entries:
            raise HTTPException(404, f"There is no run of a sweep named `{selection.name}`.")
        versions = [
            (each.run.run_id, each.record.sha256) for each in self.catalogue.standings(entries)
        ]
        return self._timelines.get(
            repr(selection), tuple(versions), lambda: Timeline(read_history(self.store, selection))
        )


def _compare(sides: list[Standing], query: CompareQuery) -> Comparison:
    runs = [side.run for side in sides]
    comparison = compare_stored(runs, margin=query.margin, across_hardware=query.across_hardware)
    provisional = [
        f"Run {side.run.run_id} is {side.state}, so these verdicts are provisional."
        for side in sides
        if side.state != "finished"
    ]
    return replace(comparison, warnings=[*provisional, *comparison.warnings])


async def _site(request: Request) -> Site:
    return cast("Site", request.app.state.site)


SiteOf = Annotated[Site, Depends(_site)]
