"""Real cases for the benchmarks, with calls from about 1 µs to about 10 ms."""

import numpy as np

BENCHMARK = """
import torch

def bench(op, n, chosen=False, repeats=1, chosen_repeats=None):
    x, y = torch.randn(n, n), torch.randn(n, n)
    once = {
        "add": lambda: x + y,
        "stack": lambda: torch.stack([x, y], 1),
        "fft": lambda: torch.fft.fft2(x),
        "matmul": lambda: x @ y,
        "softmax": lambda: x.softmax(1),
        "dim": x.dim,
        "stride": x.stride,
        "view": lambda: x.view(-1),
    }[op]
    loop = range(chosen_repeats if chosen and chosen_repeats else repeats)
    if len(loop) == 1:
        return once

    def call():
        for _ in loop:
            once()

    return call
"""


def _cases(smallest, largest, count):
    """Sizes grow geometrically. `chosen` marks one case in ten."""
    steps = np.arange(count)
    rows = [
        {"op": op, "n": int(n), "chosen": False}
        for op, top in largest.items()
        for n in np.geomspace(smallest / 2, top / 2, count).round() * 2 + steps
    ]
    return [row | {"chosen": index % 10 == index // 10} for index, row in enumerate(rows)]


# These fit a core's own cache, and one operation takes from 1 to 300 µs.
_SMALL = _cases(2, {"add": 180, "stack": 160, "fft": 160, "matmul": 210, "softmax": 220}, 20)
# The larger half of each operation's cases repeat it, so that calls reach 10 ms.
MIXED = [
    row | {"repeats": round(33 ** max(0, index % 20 / 9.5 - 1))} for index, row in enumerate(_SMALL)
]
# For arms that repeat every operation some 33 times. Three that only read metadata reach 1 µs.
_QUICKEST = {1: "dim", 21: "stride", 41: "view"}
REPEATED = [row | {"op": _QUICKEST.get(index, row["op"])} for index, row in enumerate(_SMALL)]
# These outgrow the cache, and take up to 10 ms.
LARGE = _cases(300, {"add": 2000, "stack": 1400, "fft": 740, "matmul": 660, "softmax": 2000}, 2)
