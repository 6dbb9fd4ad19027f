"""Prints what `sweep plan` does at each stated limit, under caps on memory and CPU time.

python -m tests.performance.limits [--only TEXT]

Input just inside a limit must be planned, and input past it refused with that limit's message.
The exit code is 1 if any is not. It needs Linux, 4 GiB of memory and a few minutes.
A peak is never shown as less than this script's own memory, which a child starts with.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from orchestrator.run.shipping import MAX_SHIPPED_BYTES, MAX_SHIPPED_FILES
from orchestrator.spec import limits

HEAD = "benchmark: fft\n"
# Address space in GiB, and CPU seconds.
CAPS_TO_PLAN = (4, 120)
CAPS_TO_REFUSE = (2, 20)


def cases(block):
    return f"{HEAD}cases: {json.dumps(block, separators=(',', ':'))}\n"


def file_size(size, _):
    return HEAD + "#" * (size - len(HEAD))


def sparse_file(size, folder):
    with (folder / "spec.yaml").open("wb") as file:
        file.truncate(size)


def nesting(levels, _):
    inner = levels - 4  # below cases.rows[0].x
    return f"{HEAD}cases: {{rows: [{{x: {'[' * inner}1{']' * inner}}}]}}"


def aliased(leaf, copies):
    """`copies` of the leaf, in a few lines: each anchor holds ten of the one before."""
    lines, uses = [f"    a0: &a0 {leaf}"], []
    for power, digit in enumerate(reversed(str(copies))):
        if power:
            lines.append(f"    a{power}: &a{power} [{','.join([f'*a{power - 1}'] * 10)}]")
        uses += [f"*a{power}"] * int(digit)
    return "\n".join([f"{HEAD}cases:\n  rows:\n  -", *lines, f"    x: [{','.join(uses)}]"])


def values(count, _):
    if count > 2 * limits.MAX_VALUES:
        return aliased("1", count)
    return cases({"rows": [{"x": [1] * (count - 6)}]})  # Six values hold the list.


def text(chars, _):
    if chars > 2 * limits.MAX_TEXT_CHARS:
        return aliased("x" * 2**20, chars // 2**20)
    copies, rest = divmod(chars - len("benchmarkfftcasesrowsx"), 2**20)
    items = [f"&a {'x' * 2**20}", *["*a"] * (copies - 1), f"'{'x' * rest}'"]
    return f"{HEAD}cases: {{rows: [{{x: [{','.join(items)}]}}]}}"


def grid(count, _):
    """An axis for each prime factor, so the count must have no large one."""
    axes = {}
    for factor in range(2, 1000):
        while count % factor == 0:
            axes[f"p{len(axes)}"] = list(range(factor))
            count //= factor
    return cases({"grid": axes | {"last": list(range(count))}})


def samples(count, _):
    return cases({"fuzz": {"samples": count, "params": {"n": {"uniform": [0, 9]}}}})


def params(chars, _, where=()):
    row = {"x": "x" * (2**13 - 20)}  # With `n` and the punctuation, a case is 8 KiB.
    return cases({"rows": [row], "grid": {"n": list(range(chars // 2**13))}, "where": where})


def dropped_params(chars, folder):
    return params(chars, folder, ["n == 0"])


def condition(chars, _):
    return cases({"grid": {"n": [1]}, "where": f"n != '{'x' * (chars - 7)}'"})


def tensor(**layout):
    return cases({"fuzz": {"samples": 1000, "params": {"x": {"tensor": layout}}}})


def axes(count, _):
    return tensor(dimensions=count, sizes=[1, 2])


def draws(elements, _):
    return tensor(dimensions=16, sizes=[1, 2], elements=[elements, elements])


def shipped_bytes(size, folder):
    with (folder / "data").open("wb") as file:
        file.truncate(size)
    return f"{HEAD}files: data"


def shipped_files(count, folder):
    (folder / "data").mkdir()
    for index in range(count):
        (folder / "data" / str(index)).touch()
    return f"{HEAD}files: data"


def setting(template):
    return lambda size, _: HEAD + template % size


def name(chars, _):
    return f"{HEAD}name: {'x' * chars}"


def unknown_keys(count, _):
    return HEAD + "".join(f"k{index}: 1\n" for index in range(count))


class Limit(NamedTuple):
    name: str
    write: Callable  # Gives the spec's text for a size, or writes the spec itself.
    message: str
    inside: int | None
    past: list[int]


def around(limit, far, step=1):
    return limit, [limit + step, far]


LIMITS = [
    Limit("file bytes", file_size, "larger than", *around(limits.MAX_FILE_BYTES, 2**26)),
    Limit("file bytes, binary", sparse_file, "larger than", None, [2**36]),
    Limit("nesting", nesting, "nested more than", *around(limits.MAX_NESTING, 10**6)),
    Limit("values", values, "aliases expanded", *around(limits.MAX_VALUES, 10**20)),
    Limit("text", text, "aliases expanded", *around(limits.MAX_TEXT_CHARS, 10**20)),
    Limit("cases, grid", grid, "before conditions", *around(limits.MAX_CASES, 10**100, 16)),
    Limit("cases, fuzzed", samples, "before conditions", None, [limits.MAX_CASES + 1, 10**18]),
    Limit("params", params, "params of all", *around(limits.MAX_PARAMS_CHARS, 2**32, 2**20)),
    Limit("params, dropped", dropped_params, "params of all", None, [2**32]),
    Limit("condition", condition, "split it", *around(limits.MAX_CONDITION_CHARS, 4 * 10**6)),
    Limit("tensor axes", axes, "at most 16", *around(16, 10**18)),
    Limit("draws, for elements", draws, "tensor fitted", 2**8, [3, 10**18]),
    Limit("shipped bytes", shipped_bytes, "pass the limit", *around(MAX_SHIPPED_BYTES, 2**36)),
    Limit("shipped files", shipped_files, "pass the limit", *around(MAX_SHIPPED_FILES, 50_000)),
    Limit("rounds", setting("measure: {rounds: %d}"), "10000", *around(10_000, 10**18)),
    Limit("seconds", setting("measure: {timeout: %d}"), "1000000", *around(10**6, 10**18)),
    Limit("name", name, "1000 characters", *around(1000, 4 * 10**6)),
    Limit("unknown keys", unknown_keys, "unknown key", None, [300_000]),
]


def plan(folder, gibibytes, seconds):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (gibibytes * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)

    command = [sys.executable, "-m", "orchestrator", "plan", folder / "spec.yaml"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=cap
    ) as process:
        stderr = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), " ".join(stderr.split()), usage


def attempt(limit, size):
    is_inside = size == limit.inside
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if spec := limit.write(size, folder):
            (folder / "spec.yaml").write_text(spec)
        code, stderr, usage = plan(folder, *(CAPS_TO_PLAN if is_inside else CAPS_TO_REFUSE))
    is_right = code == 0 if is_inside else code == 2 and limit.message in stderr
    outcome = "planned" if is_inside else "refused"
    print(
        f"{limit.name:<22}{size:>16{',' if size < 10**12 else '.0e'}}"
        f"{usage.ru_utime + usage.ru_stime:>8.1f}{usage.ru_maxrss / 1024:>10.0f}  "
        + (outcome if is_right else f"WRONG: exit {code}: {stderr[-200:]}"),
        flush=True,
    )
    return is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the limits whose name holds this text")
    only = parser.parse_args().only
    print(f"{'limit':<22}{'size':>16}{'CPU s':>8}{'peak MiB':>10}  outcome")
    results = [
        attempt(limit, size)
        for limit in LIMITS
        if only in limit.name
        for size in filter(None, [limit.inside, *limit.past])
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
