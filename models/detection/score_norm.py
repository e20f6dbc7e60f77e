"""Score normalisation and fusion: from each scorer's raw scores to one score on a common scale.

Some authors are easy to resemble, and some accounts resemble everyone. So a score is standardised
for its class, over strangers (Z-norm), and then for its account, over classes (T-norm).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samehand.models import params
from samehand.models.compiled import Floats, Indices

_TINY = np.float32(1e-12)
# These only guard against rounding in single precision.
_LEAST_VARIANCE = 1e-3  # of a standardised score
_LEAST_RELATIVE_VARIANCE = 1e-4  # of a score's squared mean


class Opinions(NamedTuple):
    """Normalised scores, as accounts by classes."""

    fused: Floats
    by_scorer: dict[str, Floats]  # in standard deviations above the account's other classes


class PseudoStrangers(NamedTuple):
    """A prior on each class's spread: strangers who score just as the class's own writer does.

    An author far from every sampled stranger may owe that to one quirk, which the next stranger
    has too. Classes that have no row here take the median.
    """

    scores: Floats
    classes: Indices  # of each row
    share: float  # of all strangers, for each class


@dataclass(frozen=True)
class Layout:
    """Says which columns of a row of raw scores are whose, and fuses them.

    Each scorer's classes begin with the watched authors. The first scorer has every class, and
    the others may stop early.
    """

    watched: int
    widths: dict[str, int]  # each scorer's number of classes, in the order of the columns
    weights: dict[str, float]  # each scorer's weight in the fusion

    @property
    def classes(self) -> int:
        """The number of classes in the fused scores."""
        return max(self.widths.values())

    @property
    def narrow(self) -> int:
        """The number of classes that every scorer has."""
        return min(self.widths.values())

    @property
    def references(self) -> int:
        """The number of classes over which strangers' chance matches are counted."""
        return references(self.watched, self.narrow)

    def split(self, scores: Floats) -> dict[str, Floats]:
        """Returns a view of each scorer's columns."""
        ends = np.cumsum([*self.widths.values()])
        return dict(zip(self.widths, np.split(scores, ends, axis=-1), strict=False))

    def opinions(self, scores: Floats, moments: Floats) -> Opinions:
        """Normalises and fuses. `moments` is what `fit` gave, or one such for each row."""
        fused, each = self._standardised(scores, _stages(moments, scores))
        by_scorer = {name: across(one) for name, one in each.items()}
        return Opinions(normalised(fused), by_scorer)

    def fit(
        self, scores: Floats, weights: Floats, prior: PseudoStrangers, writers: Indices
    ) -> tuple[Floats, Floats]:
        """Returns the moments of these strangers' scores, and the scores normalised.

        The moments are each column's mean and spread, before and after fusion. Each row is
        normalised as if its writer had had no weight in them.
        """
        stages = []

        def measure(values: Floats) -> Floats:
            stages.append(mean_and_spread(values, weights))
            return stages[-1]

        values = self._standardised(scores, measure).fused
        widening = self._widening(np.hstack(stages), prior)
        stages[-1][1] *= widening
        unseen = _leave_one_out(values / widening, weights / weights.sum(), writers)
        return np.hstack(stages), normalised(unseen)

    def shares(self, moments: Floats, author: int) -> dict[str, float]:
        """Returns the standard deviations that a unit of each raw score adds to an author's."""
        total, spreads = sum(self.weights.values()), self.split(moments[1])
        return {name: self.weights[name] / total / spreads[name].item(author) for name in spreads}

    def hide(self, scores: Floats, classes: Indices) -> None:
        """Blanks each row's score for the class learned from its own account, unless that is -1."""
        for part in self.split(scores).values():
            rows = np.flatnonzero((classes >= 0) & (classes < part.shape[1]))
            part[rows, classes[rows]] = part[rows].mean(1)

    def _widening(self, moments: Floats, prior: PseudoStrangers) -> Floats:
        """The factor by which the pseudo-strangers widen each class's spread."""
        if not len(prior.classes):
            return np.ones(self.classes, np.float32)
        values = self._standardised(prior.scores, _stages(moments, prior.scores)).fused
        own = values[np.arange(len(values)), prior.classes].clip(0)
        sums, counts = (np.bincount(prior.classes, part, self.classes) for part in (own, None))
        means = sums / np.maximum(counts, 1)
        means[counts == 0] = np.median(means[counts > 0])
        return np.sqrt(1 + prior.share * means * means).astype(np.float32)

    def _standardised(self, scores: Floats, moments_of: Callable[[Floats], Floats]) -> Opinions:
        def down(values: Floats) -> Floats:
            moments = moments_of(values)
            values = values - moments[..., 0, :]
            values /= moments[..., 1, :]
            return values

        each = self.split(down(scores))
        first, *others = each
        fused = each[first] * np.float32(self.weights[first])
        for name in others:
            width, weight = self.widths[name], self.weights[name]
            fused[:, :width] += np.float32(weight) * across(each[name])
            fused[:, width:] *= 1 + params.SCORER_CORRELATION * weight  # to the same spread
        return Opinions(down(sharpen(fused)), each)


def _stages(moments: Floats, scores: Floats) -> Callable[[Floats], Floats]:
    stages = iter(np.split(moments, [scores.shape[1]], axis=-1))
    return lambda _: next(stages)


def _leave_one_out(values: Floats, shares: Floats, writers: Indices) -> Floats:
    """Standardises each row again, without the share that its writer had in the moments.

    A stranger with an author's rare quirk widens that author's spread, and so hides itself.
    The next stranger with some other author's quirk will have no such cover.
    """
    own, sums = shares[:, None].copy(), values * shares[:, None]
    squares = sums * values
    _, groups, counts = np.unique(writers, return_inverse=True, return_counts=True)
    if len(repeated := np.flatnonzero(counts[groups] > 1)):
        repeated = repeated[groups[repeated].argsort()]
        sizes = counts[counts > 1]
        for part in (own, sums, squares):
            totals = np.add.reduceat(part[repeated], sizes.cumsum() - sizes)
            part[repeated] = totals.repeat(sizes, axis=0)
    means = -sums / (1 - own)
    variances = (1 - squares) / (1 - own) - means * means
    return np.asarray((values - means) / np.sqrt(variances.clip(_LEAST_VARIANCE)))


def mean_and_spread(scores: Floats, weights: Floats) -> Floats:
    """Returns each column's weighted mean and standard deviation, as two rows."""
    weights = weights / weights.sum()
    mean = weights @ scores
    variance = weights @ np.square(scores) - mean * mean
    variance = np.maximum(variance, _LEAST_RELATIVE_VARIANCE * mean * mean)
    return np.stack([mean, np.sqrt(variance + _TINY)])


def across(scores: Floats) -> Floats:
    """Standardises each row over its classes."""
    centred = scores - scores.mean(1, keepdims=True)
    variances = np.einsum("ij,ij->i", centred, centred) / scores.shape[1]
    centred /= np.sqrt(variances + _TINY)[:, None]
    return np.asarray(centred)


def normalised(sharpened: Floats) -> Floats:
    """Returns how far each class stands out from the account's others.

    The best class is left out of the spread, or it would put a ceiling on its own score. The
    root undoes `sharpen`, and leaves strangers' best scores a tail that falls exponentially.
    """
    squares = np.einsum("ij,ij->i", sharpened, sharpened) - np.square(sharpened.max(1).clip(0))
    spread = np.sqrt(squares.clip(0) / sharpened.shape[1] + _TINY)
    return np.asarray(np.copysign(np.sqrt(np.abs(sharpened) / spread[:, None]), sharpened))


def references(watched: int, classes: int) -> int:
    """Returns how many classes strangers' chance matches are counted over.

    A short watchlist gives too few matches to learn from, so background classes join it.
    """
    return min(max(watched, params.REFERENCE_CLASSES), classes)


def sharpen(scores: Floats) -> Floats:
    """Squares scores, keeping their signs: one strong likeness says more than many faint ones."""
    return scores * np.abs(scores)
