"""Tracks the unfinished cases: the round that each has reached, and the order they wait in."""

import functools
import hashlib
import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import NamedTuple

from orchestrator.model.build import builds_key
from orchestrator.model.case import Case
from orchestrator.model.row import FAILURES, Row, Status, worst
from orchestrator.model.task import Offer, Task
from orchestrator.node.durations import SETTLING_S, next_watch
from orchestrator.run.forecast import Forecast
from orchestrator.run.worst_cases import Changed, WorstCases
from sweeps.devices import DEVICES

# Below this, a wait for the driver costs more than a poor order of tasks does.
LONG_TASK_S = 1.0
_RECENT_TASKS = 256
_NO_ARMS: Mapping[str, Status] = MappingProxyType({})  # shared, as there may be a million cases
_NO_NAMES: frozenset[str] = frozenset()  # likewise


class RoundRule(NamedTuple):
    least: int
    # Given a case's id and the rows of its latest round, says whether it needs another.
    needs_another: Callable[[str, Sequence[Row]], bool]
    # Given a case's id and hardware, guesses how many rounds it will have in all.
    expected: Callable[[str, str | None], int] = lambda *_: 0
    # Likewise, returns the log ratio of a case that has stopped, or 0 if it has not changed.
    change: Callable[[str, str | None], float] = lambda *_: 0
    most: int = 0  # if a case may have more than the least


class Need(NamedTuple):
    device: str
    cores: int
    hardware: str | None  # None until the case's first round settles it
    build: str | None  # likewise

    def fits(self, offer: Offer) -> bool:
        return (
            offer.device == self.device
            and self.hardware in (None, offer.hardware)
            and self.build in (None, offer.build)
            and self.cores <= offer.capacity
        )


_shared_need = functools.cache(Need)  # A million cases have only a few between them.


@dataclass(slots=True, eq=False)
class CaseProgress:
    """One case on one kind of hardware."""

    case: Case
    need: Need
    place: bytes = b""  # in the queue
    least_cores: int = 1
    round: int = 0
    faults: int = 0
    moves: int = 0  # in this round, with no fault counted
    took_s: float = 0.0  # in its latest round
    cost_s: float = 0.0  # of a round, in core-seconds
    expected_rounds: int = 0
    settled_s: float = 0.0  # as last watched
    watches_again: bool = False
    # The arms that failed or were skipped. Two others may still be compared.
    ended: Mapping[str, Status] = field(default_factory=lambda: _NO_ARMS)
    # A very long case's rounds overlap. They share this, which has all but the earliest of them.
    early: "dict[int, CaseProgress] | None" = None
    rows: Sequence[Row] = ()  # of an early round that has ended
    is_withdrawn: bool = False  # an early round of an ended case

    def __lt__(self, other: "CaseProgress") -> bool:
        return self.place < other.place

    @property
    def is_early(self) -> bool:
        return self.early is not None and self.round in self.early

    def without_ended(self, rows: Sequence[Row]) -> Sequence[Row]:
        """An early round may have run an arm that has since failed in an earlier one."""
        return [row for row in rows if row["arm"] not in self.ended] if self.ended else rows

    def task(self, hardware: str) -> Task:
        return Task(
            self.case,
            hardware,
            self.round,
            self.least_cores,
            self.settled_s,
            frozenset(self.ended) if self.ended else _NO_NAMES,
            watches_again=self.watches_again,
        )

    @property
    def hardware(self) -> str | None:
        return self.need.hardware


class Backlog:
    def __init__(
        self,
        cases: Sequence[Case],
        rule: RoundRule,
        seed: int,
        *,
        each_hardware: bool = False,
        least_cores: int = 1,
    ) -> None:
        self._cases = cases
        self.rule = rule
        self._seed = seed
        self._least_cores = least_cores
        self.each_hardware = each_hardware
        self._offers_seen: set[Offer] = set()
        self._unplaced: set[str] = set()  # skipped before any node had their device
        self.waiting: dict[Need, list[CaseProgress]] = {}
        self.needs: Counter[Need] = Counter()  # of the unfinished cases, waiting or not
        self.outcomes: Counter[str] = Counter()
        self.tasks_left = 0  # at the least
        self.undecided = 0  # cases that have had the least rounds, and go on
        self.slower = 0  # cases that have stopped with that verdict
        self.forecast = Forecast()
        self.worst = WorstCases()
        self.usual_s = 0.0  # the mean time of recent tasks
        self.cores = 0  # of the nodes that are running tasks
        self.timed_tasks = 0
        self._total_s = 0.0
        self._most_cores = 1
        for case in cases:
            self._open(self._new(case))

    @property
    def unfinished(self) -> int:
        return self.needs.total()

    def meet(self, offers: Iterable[Offer]) -> None:
        """Takes note of hardware that the cluster has, or has had."""
        for offer in offers:
            kinds = {seen.hardware for seen in self._offers_seen if seen.device == offer.device}
            self._offers_seen.add(offer)
            self._most_cores = max(self._most_cores, offer.capacity)
            if self.each_hardware and offer.hardware not in kinds:
                self._open_all_on(offer)

    def replay(self, recorded: Iterable[Sequence[Row]]) -> None:
        """Catches up with the rows of an earlier attempt at the run."""

        def key(case_id: str, hardware: str | None) -> tuple[str, str | None]:
            return case_id, hardware if self.each_hardware else None

        unfinished = {key(each.case.case_id, each.hardware): each for each in self._take_all(bool)}
        for rows in recorded:
            case_id, hardware = recorded_key = key(rows[0]["case_id"], rows[0].get("hardware"))
            if self.each_hardware and hardware is None:
                self._unplaced.add(case_id)
                self.outcomes["skipped"] += 1
            elif recorded_key in unfinished and not self._step(unfinished[recorded_key], rows):
                del unfinished[recorded_key]
        for progress in unfinished.values():
            if progress.case.case_id not in self._unplaced:
                self._open(progress)

    def next_need(self, offer: Offer, widest: float = math.inf, favoured: int = 0) -> Need | None:
        """Returns what the first waiting task that fits the offer needs.

        Tasks with the favoured number of cores go first until they are two rounds ahead.
        """

        def order(need: Need) -> tuple[float, bytes]:
            place = self.waiting[need][0].place
            return int.from_bytes(place[:2]) - 1.5 * (need.cores == favoured), place

        needs = [need for need in self.waiting if need.cores <= widest and need.fits(offer)]
        return min(needs, key=order, default=None) if len(needs) != 1 else needs[0]

    def take(self, need: Need | None) -> CaseProgress | None:
        """Takes the first task with a need. Its case stays unfinished until `advance` or `fail`."""
        if need is None:
            return None
        progress = heapq.heappop(self.waiting[need])
        if not self.waiting[need]:
            del self.waiting[need]
        return progress

    def take_beside(self, first: Need, offer: Offer, widest: int) -> CaseProgress | None:
        """Takes a narrower task from the first one's round, which limits that one's wait."""
        need = self.next_need(offer, widest)
        if need is None or self.waiting[need][0].place[:2] > self.waiting[first][0].place[:2]:
            return None
        return self.take(need)

    def put_back(self, progress: CaseProgress) -> None:
        case = progress.case
        length = 0
        if progress.took_s > LONG_TASK_S:
            length = 1 + int(4 * math.log2(progress.took_s / LONG_TASK_S))
        # Cases go by width, since mixed widths leave cores idle. The first round starts with the
        # narrow ones, which shows soonest which cases are very long. Later ones go wide first.
        # So a round that runs ahead waits for the first round, which finds the other long cases.
        width = 2**62 - case.threads if progress.round else case.threads
        # Of one width the longest go first, so that those that share a node end together.
        shuffle = hashlib.sha256(f"{self._seed} {progress.round} {case.case_id}".encode()).digest()
        progress.place = (
            max(0, progress.round - round(self._lead(progress))).to_bytes(2)
            + width.to_bytes(8)
            + (255 - length).to_bytes(1)
            + shuffle[:8]
        )
        heapq.heappush(self.waiting.setdefault(progress.need, []), progress)

    def advance(self, progress: CaseProgress, rows: Sequence[Row]) -> list[Sequence[Row]]:
        """Returns the rounds to record, in order. An early one waits for those before it."""
        self.forecast.spend(progress.round, *self._costs(progress, rows, _seconds(rows)))
        if progress.is_early:
            progress.rows = rows
            return []
        self._count(progress, -1)
        rounds = [progress.without_ended(rows)]
        while self._step(progress, rounds[-1]):
            if not progress.early or progress.round not in progress.early:
                self._open(progress)
                return rounds
            ended, progress = progress.ended, progress.early.pop(progress.round)
            progress.ended = ended
            if not progress.rows:
                self._count(progress, +1)
                return rounds
            rounds.append(progress.without_ended(progress.rows))
        self._withdraw_early(progress)
        return rounds

    def forget(self, early: CaseProgress) -> None:
        """Drops an early round. It is queued again once the rounds before it are done."""
        (early.early or {}).pop(early.round)

    def fail(self, progress: CaseProgress) -> None:
        self._count(progress, -1)
        self._withdraw_early(progress)
        self.outcomes["failed"] += 1

    def skip_misfits(self) -> list[tuple[CaseProgress, str]]:
        """Removes the cases that no node has ever fitted, and says why of each."""
        misfits = self._take_all(
            lambda need: need.build is None and not any(map(need.fits, self._offers_seen))
        )
        self.outcomes["skipped"] += len(misfits)
        if self.each_hardware:
            self._unplaced.update(each.case.case_id for each in misfits if each.hardware is None)
        reasons = {need: self._why_not(need) for need in {each.need for each in misfits}}
        return [(each, reasons[each.need]) for each in misfits]

    def _step(self, progress: CaseProgress, rows: Sequence[Row]) -> bool:
        """Returns whether the case goes on."""
        progress.took_s = _seconds(rows)
        self.timed_tasks += 1
        self._total_s += progress.took_s
        self.usual_s += (progress.took_s - self.usual_s) / min(self.timed_tasks, _RECENT_TASKS)
        if stopped := [row for row in rows if row["status"] != "ok"]:
            progress.ended = {**progress.ended, **{r.get("arm", ""): r["status"] for r in stopped}}
        can_go_on = len(rows) - len(stopped) >= (2 if progress.ended else 1)
        if can_go_on and self.rule.needs_another(progress.case.case_id, rows):
            _, progress.cost_s = self._costs(progress, rows, progress.took_s)
            progress.expected_rounds = self.rule.expected(
                progress.case.case_id, rows[0]["hardware"]
            )
            progress.round += 1
            device, cores, _, build = progress.need
            if not progress.ended:  # The key takes a row of every arm.
                build = builds_key(rows)
            progress.need = _shared_need(device, cores, rows[0]["hardware"], build)
            progress.faults = progress.moves = 0
            progress.settled_s, progress.watches_again = next_watch(progress.settled_s, rows)
            return True
        if can_go_on and (change := self.rule.change(progress.case.case_id, rows[0]["hardware"])):
            self.slower += change > 0
            task = progress.task(rows[0]["hardware"] or "")
            task = task._replace(is_profile=True, watches_again=False)
            call_s = sum(row["median_s"] or 0 for row in rows if row["status"] == "ok")
            self.worst.add(Changed(change, rows[0]["node"], task, progress.took_s, call_s))
        status = worst(["ok", *progress.ended.values()])
        self.outcomes["failed" if status in FAILURES else status] += 1
        return False

    def _costs(
        self, progress: CaseProgress, rows: Sequence[Row], seconds: float
    ) -> tuple[float, float]:
        """Returns a round's core-seconds, with and without the watch for a slow start."""
        # One that ran alone kept the other cores idle.
        cores = self._most_cores if rows[0].get("alone") else progress.need.cores
        watch_s = SETTLING_S * ("settled_s" in rows[0])  # Arms mostly get half each.
        return cores * seconds, cores * max(seconds - watch_s, seconds / 5)

    def _open_all_on(self, offer: Offer) -> None:
        # Until a device's first kind of hardware appears, its cases wait with none.
        self._take_all(lambda need: need.device == offer.device and need.hardware is None)
        for case in self._cases:
            if case.device == offer.device and case.case_id not in self._unplaced:
                self._open(self._new(case, offer.hardware))

    def _new(self, case: Case, hardware: str | None = None) -> CaseProgress:
        # A GPU's offer counts cards, and its trial waits for its cores on the node.
        least_cores = self._least_cores if case.device == "cpu" else 1
        need = _shared_need(case.device, max(case.threads, least_cores), hardware, None)
        return CaseProgress(case, need, least_cores=least_cores)

    def _open(self, progress: CaseProgress) -> None:
        self._count(progress, +1)
        self.put_back(progress)
        if self._should_overlap(progress):
            progress.early = early = progress.early or {}
            for round_ in range(progress.round + 1, self.rule.least):
                if round_ not in early:
                    early[round_] = replace(progress, round=round_, early=early, rows=())
                    self.put_back(early[round_])

    def _should_overlap(self, progress: CaseProgress) -> bool:
        """Rounds that are spread over time say more, so only those of long cases overlap."""
        lead = self._lead(progress)
        if not 1 <= lead < 2:
            return lead >= 2
        # There must be time to repeat a round whose node is lost.
        one_by_one_s = progress.took_s * (self.rule.least - progress.round + 1)
        return 0 < self.forecast.work_left_s < one_by_one_s * self.cores

    def _withdraw_early(self, progress: CaseProgress) -> None:
        for each in (progress.early or {}).values():
            each.is_withdrawn = True
        if progress.early and (queue := self.waiting.get(progress.need)):
            queue[:] = [each for each in queue if not each.is_withdrawn]
            heapq.heapify(queue)
            if not queue:
                del self.waiting[progress.need]

    def _lead(self, progress: CaseProgress) -> float:
        """Says how many rounds ahead a long case runs, so that the run need not wait for it."""
        if progress.took_s <= LONG_TASK_S:
            return 0
        usual = max(self._total_s / self.timed_tasks, LONG_TASK_S)
        return max(0, math.log2(progress.took_s / usual))

    def _take_all(self, wanted: Callable[[Need], bool]) -> list[CaseProgress]:
        taken = [
            each for need in list(self.waiting) if wanted(need) for each in self.waiting.pop(need)
        ]
        for progress in taken:
            self._count(progress, -1)
        return taken

    def _count(self, progress: CaseProgress, sign: int) -> None:
        self.needs[progress.need] += sign
        if (rounds := self.rule.least - progress.round) < 1:
            self.undecided += sign
            rounds = 1
        self.tasks_left += sign * rounds
        expected = max(rounds, progress.expected_rounds - progress.round)
        self.forecast.count(expected, progress.cost_s, sign)

    def _why_not(self, need: Need) -> str:
        if need.device != "cpu":
            return f"needs a {DEVICES[need.device].unit}, and no node has one that it can use"
        capacities = (
            offer.capacity for offer in self._offers_seen if need._replace(cores=1).fits(offer)
        )
        kind = f"of {need.hardware} " if need.hardware else ""
        most = max(capacities, default=0)
        return f"needs {need.cores:,} physical cores, and no node {kind}offers more than {most}"


def _seconds(rows: Sequence[Row]) -> float:
    return sum([row.get("duration_s") or 0 for row in rows])
