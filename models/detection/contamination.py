"""Finds the supposed strangers who are in fact aliases, and would set thresholds too high."""

import numpy as np

from samehand.models.compiled import Floats
from samehand.models.detection.score_norm import normalised, references, sharpen

_ROUNDS = 3
_DOUBTFUL = 0.3


def suspicion(linear: Floats, watched: int) -> Floats:
    """For each row of scores: the share of mistakes, were it and all likelier taken for aliases.

    This is Benjamini and Hochberg's false discovery rate. The tail of strangers' heights is
    extended from the middle of the rows, which a tenth of aliases hardly moves.
    """
    low, middle, high = np.quantile(linear, [0.16, 0.5, 0.84], axis=0).astype(np.float32)
    classes = references(watched, linear.shape[1])
    table = normalised(sharpen((linear - middle) / ((high - low) / 2 + 1e-9)))
    best_of_all, best = table[:, :classes].max(1), table[:, :watched].max(1)
    order = np.argsort(-best)
    mistakes = np.ones(len(best))
    for _ in range(_ROUNDS):
        middle, high = np.quantile(best_of_all[mistakes >= _DOUBTFUL], [0.5, 0.8])
        steps = (best[order] - middle) / max(high - middle, 0.01)
        shares = np.where(steps > 0, 0.5 * 0.4 ** steps.clip(0) * watched / classes, 1)
        ratios = shares * len(best) / np.arange(1, len(best) + 1)
        mistakes[order] = np.minimum.accumulate(ratios[::-1])[::-1]
        mistakes[order[len(order) // 3 :]] = 1
    return mistakes.astype(np.float32)
