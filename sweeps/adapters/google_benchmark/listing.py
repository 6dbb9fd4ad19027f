"""The cases of a binary, and how to select one."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from sweeps.adapters.google_benchmark.process import ask, describe_end, quote
from sweeps.harness.failures import Failure
from sweeps.harness.protocol import Message, Target

_LIST = "--benchmark_list_tests=true"
# Escaping any other character, as `re.escape` does, makes a POSIX expression invalid.
_SPECIAL = re.compile(r"[.\[\\()*+?{|^$]")


def filter_flag(name: str) -> str:
    return "--benchmark_filter=^" + _SPECIAL.sub(r"\\\g<0>", name) + "$"


def list_cases(target: Target) -> list[Message]:
    binary = target.location
    lines = _list_everything(binary)
    # What the binary prints when no case matches is a banner of its own, and no name.
    banner = set(ask(binary, _LIST, filter_flag("")).stdout.split("\n"))
    seen: Counter[str] = Counter()
    cases: list[Message] = []
    for name in (line for line in lines if line and line not in banner):
        seen[name] += 1
        twin = {"occurrence": seen[name]} if seen[name] > 1 else {}
        cases.append({"params": {"name": name, **twin}, "tags": []})
    if not cases:
        raise Failure(f"{binary} registers no benchmarks")
    return cases


def _list_everything(binary: str) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="sweep-") as folder:
        # The library creates this file even for a listing, and no other program would.
        witness = Path(folder, "report.json")
        listing = ask(binary, _LIST, f"--benchmark_out={witness}")
        reached_the_library = witness.exists()
    ending = describe_end(listing.returncode) + quote(listing.stderr)
    if not reached_the_library:
        raise Failure(
            f"{binary} is not a Google Benchmark binary, or stops before it runs its benchmarks; "
            f"given {_LIST}, it {ending}"
        )
    if listing.returncode:
        raise Failure(f"{binary} cannot list its cases; given {_LIST}, it {ending}")
    return listing.stdout.split("\n")
