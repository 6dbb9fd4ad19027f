"""Notices when `torch.compile` compiles during the timing, or has given up and runs eagerly."""

import logging
import re
import sys

# Dynamo's counters do not tell giving up from an ordinary graph break, but its warnings do.
_LOGGER = "torch._dynamo.convert_frame"
_GAVE_UP = re.compile(r"hit config\.\w+|WON'T CONVERT \S+")
_LONGEST_REASON = 200


class CompilerWatch(logging.Filter):
    """Make it before the benchmark's set-up, which may already compile."""

    def __init__(self) -> None:
        super().__init__()
        self._gave_up = ""
        self._compiled_before = 0
        logging.getLogger(_LOGGER).addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and (found := _GAVE_UP.search(record.getMessage())):
            self._gave_up = found[0]
        return True

    def start_timing(self) -> None:
        self._compiled_before = _compilations()

    def problem(self) -> str | None:
        if self._gave_up.startswith("WON'T"):
            name = self._gave_up.split()[-1]
            return f"torch.compile failed on `{name}` and fell back to eager; the log has the error"
        if self._gave_up:
            return f"torch.compile hit its limit of recompilations and fell back to eager{_cause()}"
        if _compilations() > self._compiled_before:
            return f"torch.compile compiled while the call was being timed{_cause()}"
        return None


def _compilations() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    # Under `fullgraph=True` frames are not counted, and a frame with no tensors makes no graph.
    counters = dynamo.counters if dynamo else {}
    return int(counters.get("frames", {}).get("total", 0)) + int(
        counters.get("stats", {}).get("unique_graphs", 0)
    )


def _cause() -> str:
    failures = sys.modules["torch._dynamo.utils"].guard_failures
    if not any(failures.values()):
        return ""
    code, reasons = max(failures.items(), key=lambda item: len(item[1]))
    reason = re.sub(r"^\S+: ", "", str(reasons[-1])).partition("\n")[0].partition("  #")[0]
    return f", because a guard of `{code.co_name}` failed: {reason[:_LONGEST_REASON]}"
