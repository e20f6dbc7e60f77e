"""How often two unrelated accounts that meet write this much alike.

People who meet share topics and pick up each other's words, the more so the more of their threads
they share. So the yardstick is the other pairs that met. Some of those may be twins, which is why
everything here rests on quantiles.
"""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

_TAIL = (0.1, 0.02)  # the shares of pairs between which the tail is fitted
_USUAL_SLOPE = 3  # what sharing every thread adds to the likeness of two people who chat
_HALF_TRUSTED = 20  # so many pairs that met count for half of what a great many would


def chances(scores: Values, overlaps: Values, apart: Values) -> Values:
    """Return, for each pair that met, the share of unrelated such pairs that score as high.

    `overlaps` are the shares of their threads that they have in common. `apart` are the scores of
    pairs drawn at random, which fill out a small sample once moved to its level and spread.
    """
    trust = len(scores) / (len(scores) + _HALF_TRUSTED)
    excess = scores - (trust * _slope(overlaps, scores) + (1 - trust) * _USUAL_SLOPE) * overlaps
    if len(apart):
        (middle, upper), (usual, high) = (np.quantile(one, [0.5, 0.75]) for one in (excess, apart))
        wider = max((upper - middle) / max(high - usual, 0.1) - 1, 0)
        apart = usual + trust * max(middle - usual, 0) + (1 + trust * wider) * (apart - usual)
    return share_above(excess, np.append(excess, apart))


def share_above(scores: Values, null: Values) -> Values:
    """Return the share of `null` above each score. Its top may be twins, so a tail is fitted."""
    lower, upper = np.quantile(null, 1 - np.array(_TAIL))
    scale = max(upper - lower, 0.1) / np.log(_TAIL[0] / _TAIL[1])
    seen = 1 - np.searchsorted(np.sort(null), scores) / len(null)
    return np.where(scores > upper, _TAIL[1] * np.exp(-np.abs(scores - upper) / scale), seen)


def _slope(overlaps: Values, scores: Values) -> float:
    """Of Tukey's resistant line, damped where the overlaps hardly differ."""
    order, third = np.argsort(overlaps, kind="stable"), len(scores) // 3 + 1
    run, rise = (
        np.median(v[order[-third:]]) - np.median(v[order[:third]]) for v in (overlaps, scores)
    )
    return max(float(rise * run / (run**2 + 0.01)), 0)
