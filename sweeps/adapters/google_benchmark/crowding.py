"""Whether a binary's own threads compete for its cores.

Waiting for a core proves nothing, since other processes cause that too, and on a loaded machine
even a helper that wakes only briefly is often found waiting. So a thread counts as busy only if,
when it is found runnable, it goes on to get a real part of the binary's own CPU time.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TypeVar

Thread = tuple[int, int]  # the ids of its process and of itself
_Key = TypeVar("_Key")

# A busy thread gets at least this part of an equal split among the runnable ones.
_BUSY_SHARE = 0.5
# Threads overlap for a moment whenever one starts another or hands work over.
_CROWDED_SHARE = 0.1
_LEAST_CROWDED_LOOKS = 3


@dataclass
class Look:
    runnable: list[Thread] = field(default_factory=list)
    thread_cpu_s: dict[Thread, float] = field(default_factory=dict)
    process_cpu_s: dict[int, float] = field(default_factory=dict)


class Crowding:
    def __init__(self) -> None:
        self.looks = 0  # except those between which the binary only waited for a core
        self._last: Look | None = None
        self._spans: list[tuple[float, list[Thread]]] = []
        self._got_s: dict[Thread, float] = defaultdict(float)
        self._due_s: dict[Thread, float] = defaultdict(float)

    def add(self, look: Look) -> None:
        last, self._last = self._last, look
        if last is None or not last.runnable:
            self.looks += 1
            return
        gains = _gains(last.thread_cpu_s, look.thread_cpu_s)
        total = _gains(last.process_cpu_s, look.process_cpu_s)
        spent = sum(total.values())
        self.looks += spent > 0
        self._spans.append((spent, last.runnable))  # CPU time, which load does not stretch
        due = spent / len(last.runnable)
        # What no living thread accounts for was used by those that have exited.
        unclaimed = max(0.0, spent - sum(gains.values()))
        exited = sum(thread not in gains for thread in last.runnable)
        for thread in last.runnable:
            self._due_s[thread] += due
            if thread in gains:
                self._got_s[thread] += gains[thread]
            else:  # A whole process takes its clock with it.
                self._got_s[thread] += unclaimed / exited if thread[0] in total else due

    def busy_threads(self) -> set[Thread]:
        """Whether or not they were busy at the same time."""
        return {t for t, due in self._due_s.items() if self._got_s[t] > _BUSY_SHARE * due}

    def excess(self, cores: int, timed_s: float) -> int | None:
        """How many threads were busy at once, if that was more than `cores` for long enough.

        `timed_s` keeps a long, single-threaded set-up from hiding a crowded timing loop.
        """
        busy = self.busy_threads()
        counts = [(seconds, len(busy.intersection(threads))) for seconds, threads in self._spans]
        crowded = [(seconds, count) for seconds, count in counts if count > cores]
        active_s = sum(seconds for seconds, _ in self._spans)
        crowded_s = sum(seconds for seconds, _ in crowded)
        enough_s = _CROWDED_SHARE * min(active_s, timed_s)
        if len(crowded) < _LEAST_CROWDED_LOOKS or crowded_s < enough_s:
            return None
        return max(count for _, count in crowded)


def _gains(before: dict[_Key, float], after: dict[_Key, float]) -> dict[_Key, float]:
    return {key: seconds - before.get(key, 0.0) for key, seconds in after.items()}
