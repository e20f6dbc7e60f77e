"""How often two unrelated accounts reach a score."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samehand.models.compiled import Indices
from samehand.models.schema.likeness import LinkKind

Values = NDArray[np.float64]

_KNOTS = 32
# The fitted stretch, as ranks for each account. The pairs above it may be true links.
_FITTED = (0.5, 4)
_LEAST_SCALE = 0.05
# A few strangers share a manner, so the best scores are commoner than the fitted fall predicts.
# The allowance grows to this factor between these distances above the fit, in units of its scale.
_EXCESS, _EXCESS_BETWEEN = 5, (1, 6)


class Candidates(NamedTuple):
    """Pairs of rows that may be linked in one way, the lower row first."""

    kind: LinkKind
    pairs: Indices
    scores: NDArray[Any]
    by_chance: Values  # how many unrelated pairs would score so high


@dataclass(frozen=True)
class Tail:
    """The share of pairs above each score: as counted, and then falling exponentially."""

    scores: Values  # rising
    log_shares: Values
    scale: float

    @staticmethod
    def fit(best: ArrayLike, accounts: int) -> "Tail":
        """Fits to the scores of all pairs of so many accounts, or of at least the best few."""
        ranked = np.sort(best)[::-1]
        first, last = (min(int(one * accounts), len(ranked) - 1) for one in _FITTED)
        ranks = np.unique(np.geomspace(first + 1, len(ranked), _KNOTS).astype(int))[::-1]
        scale = (ranked[first] - ranked[last]) / np.log((last + 2) / (first + 1))
        log_shares = np.log(ranks / (accounts * (accounts - 1) / 2))
        return Tail(ranked[ranks - 1].astype(float), log_shares, max(float(scale), _LEAST_SCALE))

    def share_above(self, scores: ArrayLike) -> Values:
        """Returns the share of unrelated pairs that score at least so high."""
        at = np.asarray(scores, float)
        beyond = np.maximum(at - self.scores[-1], 0) / self.scale
        excess = np.interp(beyond, _EXCESS_BETWEEN, (0, np.log(_EXCESS)))
        return np.asarray(np.exp(np.interp(at, self.scores, self.log_shares) - beyond + excess))
