"""Telling what a device cannot do from what a spec got wrong."""

from __future__ import annotations

import re

from sweeps import Skip

_REFUSAL = re.compile(
    r"not implemented for '\w+'"
    r"|Unsupported dtype (Half|BFloat16)"
    r"|Low precision dtypes not supported"
    r"|(MKL |cu|hip)FFT (doesn't support|only supports)"
    r"|expected scalar type \w+ but found ComplexHalf"  # PocketFFT, which has no check of its own
)


def skip_if_refused(error: RuntimeError, device: str) -> None:
    if _REFUSAL.search(str(error)):
        raise Skip(f"torch refuses this on {device}: {str(error).splitlines()[0]}") from error
