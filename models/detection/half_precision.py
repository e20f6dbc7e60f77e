"""Converts finite numbers between float32 and float16, in a tenth of the time of `astype`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import Floats, kernel

_DROPPED = 13  # bits of the fraction
_BIAS = 112  # by which the exponents differ
_SIGN, _INFINITY = 0x8000, 0x7C00
_UP, _DOWN = np.float32(2.0**_BIAS), np.float32(2.0**-_BIAS)


def halved(values: NDArray[Any]) -> NDArray[Any]:
    """Returns finite numbers as float16. Those beyond its range become its largest."""
    if values.dtype == np.float16:
        return values
    out = np.empty(values.shape, np.uint16)
    _halve(np.ascontiguousarray(values, np.float32).ravel(), out.ravel())
    return out.view(np.float16)


def widened(values: NDArray[Any]) -> Floats:
    """Returns finite numbers as float32."""
    if values.dtype != np.float16:
        return values.astype(np.float32, copy=False)
    out = np.empty(values.shape, np.float32)
    _widen(values.ravel().view(np.uint16), out.ravel())
    return out


@kernel
def _halve(values: Floats, out: NDArray[np.uint16]) -> None:
    for at in range(len(values)):
        bits = np.float32(abs(values[at]) * _DOWN).view(np.uint32)
        rounded = (bits + (1 << _DROPPED - 1) - 1 + (bits >> _DROPPED & 1)) >> _DROPPED  # to even
        out[at] = min(np.uint32(rounded), np.uint32(_INFINITY - 1)) | _SIGN * (values[at] < 0)


@kernel
def _widen(halves: NDArray[np.uint16], out: Floats) -> None:
    for at in range(len(halves)):
        bits = (halves[at] & _SIGN) << 16 | (halves[at] & _SIGN - 1) << _DROPPED
        out[at] = np.uint32(bits).view(np.float32) * _UP
