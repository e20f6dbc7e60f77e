"""How often two unrelated accounts reach a score."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samehand.models.compiled import Floats, Indices
from samehand.models.schema.likeness import NO_SCORE, LinkKind

Values = NDArray[np.float64]

_KNOTS = 32
# The fitted stretch, as ranks for each account. The pairs above it may be true links.
_FITTED = (0.5, 4)
_REFITS = 3
_LEAST_SCALE = 0.05
# A few strangers share a manner, so the very best pairs are commoner than the fitted fall predicts.
# The allowance grows to this factor between these distances above the fit, in units of its scale.
_EXCESS, _EXCESS_BETWEEN = 5, (3.5, 7.5)
# On more posts, less of the tail is noise and more is manner. Between these numbers of posts the
# best pairs grow twice as common, on tweets-en, chat-ja and irc-threads.
_LONG_BETWEEN = (30, 100)

# These were chosen on the crew cases and on corpora with no crews (docs/accuracy.md).
NEAREST = 96  # of an account's best scores, so many are kept to standardise it by
_RANKS = (4, 56)  # those that are used. The first few may be its own other accounts.
_SURE = 0.02  # by chance in its search. However many score so high, they are passed over too.
_PRIOR = 4  # the weight, in scores, of there being nothing to correct
_SPREAD = 0.92  # noise in a fitted spread is already in the tail, and would count twice


class LinkCandidates(NamedTuple):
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
        ranked, pairs = np.sort(best)[::-1], accounts * (accounts - 1) / 2
        top, tail = ranked[:-1][: _FITTED[1] * accounts], Tail._through(ranked, accounts)
        for _ in range(_REFITS):  # without the true links: as many as the top has beyond chance
            expected = tail.share_above(top) * tail.allowance(top) * pairs
            surplus = (np.arange(1, len(top) + 1) - expected)[expected < accounts / 8]
            tail = Tail._through(ranked[int(surplus.max(initial=0)) :], accounts)
        return tail

    @staticmethod
    def _through(ranked: NDArray[Any], accounts: int) -> "Tail":
        first, last = (min(int(one * accounts), len(ranked) - 1) for one in _FITTED)
        ranks = np.unique(np.geomspace(first + 1, len(ranked), _KNOTS).astype(int))[::-1]
        scale = (ranked[first] - ranked[last]) / np.log((last + 2) / (first + 1))
        log_shares = np.log(ranks / (accounts * (accounts - 1) / 2))
        return Tail(ranked[ranks - 1].astype(float), log_shares, max(float(scale), _LEAST_SCALE))

    def share_above(self, scores: ArrayLike) -> Values:
        """Returns the share of unrelated pairs that score at least so high."""
        at = np.asarray(scores, float)
        return np.asarray(np.exp(np.interp(at, self.scores, self.log_shares) - self._beyond(at)))

    def allowance(self, scores: ArrayLike) -> Values:
        """Returns the factor by which a search of all pairs exceeds `share_above`."""
        logs = np.interp(self._beyond(scores), _EXCESS_BETWEEN, (0, np.log(_EXCESS)))
        return np.asarray(np.exp(logs))

    def score_at(self, shares: ArrayLike) -> Values:
        """Returns the score that each share of unrelated pairs reach."""
        logs = np.log(shares)
        beyond = np.maximum(self.log_shares[-1] - logs, 0) * self.scale
        return np.asarray(np.interp(-logs, -self.log_shares, self.scores) + beyond)

    def corrections(self, best: Floats, searched: int) -> tuple[Values, Values]:
        """Returns a slope and an offset that put each account's scores on this tail.

        A row of `best` is one account's best scores among so many, falling, padded with `NO_SCORE`.
        How high strangers score depends on how much each side wrote, and on who the others are.
        """
        ranks = np.arange(_RANKS[0], min(_RANKS[1], searched // 2))
        if not len(ranks):
            return np.ones(len(best)), np.zeros(len(best))
        sure = np.sum(best > self.score_at(_SURE / searched), axis=1, keepdims=True)
        places = ranks + np.maximum(sure - _RANKS[0], 0)
        own = np.take_along_axis(best, np.minimum(places, best.shape[1] - 1), 1)
        known = (places < best.shape[1]) & (own > NO_SCORE)
        count = known.sum(1)
        (mean, spread), (usual_mean, usual_spread) = (
            _moments(one, known) for one in (own, self.score_at((ranks + 1) / searched))
        )
        ratios = (spread + 1e-3) / (usual_spread + 1e-3)
        slopes = (count + _PRIOR) / (_SPREAD * count * ratios + _PRIOR)
        return slopes, usual_mean - slopes * mean

    def _beyond(self, scores: ArrayLike) -> Values:
        return np.asarray(np.maximum(np.subtract(scores, self.scores[-1]), 0) / self.scale)


def length_allowance(posts: ArrayLike) -> Values:
    """Returns a further factor on the chance of pairs whose shorter side has so many posts."""
    return np.asarray(np.interp(np.asarray(posts), _LONG_BETWEEN, (1, 2)))


def _moments(values: NDArray[Any], known: NDArray[np.bool_]) -> tuple[Values, Values]:
    """The mean and standard deviation of each row's known values, or zeros if it has none."""
    weights = known / np.maximum(known.sum(1, keepdims=True), 1)
    means = (weights * values).sum(1)
    return means, np.sqrt((weights * np.square(values - means[:, None])).sum(1))
