"""Score normalisation and fusion: from each scorer's raw scores to one score on a common scale.

Some authors are easy to resemble, and some accounts resemble everyone. So a score is standardised
for its class, over strangers (Z-norm), and then for its account, over classes (T-norm).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samehand.models import params
from samehand.models.compiled import Floats, Indices, kernel, step

_TINY = np.float32(1e-12)
# These only guard against rounding in single precision.
_LEAST_VARIANCE = 1e-3  # of a standardised score
_LEAST_RELATIVE_VARIANCE = 1e-4  # of a score's squared mean

_Scorers = tuple[Indices, Floats, np.float32]  # their widths and weights, and their correlation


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
        ends = accumulate(self.widths.values())
        widths = zip(self.widths.items(), ends, strict=True)
        return {name: scores[..., end - width : end] for (name, width), end in widths}

    def opinions(self, scores: Floats, moments: Floats) -> Opinions:
        """Normalises and fuses. `moments` is what `fit` gave, or one such for each row."""
        standard = _standardised(scores, moments[..., : scores.shape[1]])
        by_scorer = {name: across(one) for name, one in self.split(standard).items()}
        return Opinions(self.fused(scores, moments), by_scorer)

    def fused(self, scores: Floats, moments: Floats) -> Floats:
        """Returns the fused part of `opinions` alone."""
        return normalised(self._standard_fused(scores, moments))

    def fit(
        self, scores: Floats, weights: Floats, prior: PseudoStrangers, writers: Indices
    ) -> tuple[Floats, Floats]:
        """Returns the moments of these strangers' scores, and the scores normalised.

        The moments are each column's mean and spread, before and after fusion. Each row is
        normalised as if its writer had had no weight in them.
        """
        before = mean_and_spread(scores, weights)
        fused = self._sharpened(scores, before)
        after = mean_and_spread(fused, weights)
        after[1] *= self._widening(np.hstack([before, after]), prior)
        order = writers.argsort(kind="stable")
        rows = order, writers[order], weights / weights.sum()
        _leave_one_out(fused, after, rows, np.empty_like(after))
        return np.hstack([before, after]), normalised(fused)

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
        values = self._standard_fused(prior.scores, moments)
        own = values[np.arange(len(values)), prior.classes].clip(0)
        sums, counts = (np.bincount(prior.classes, part, self.classes) for part in (own, None))
        means = sums / np.maximum(counts, 1)
        means[counts == 0] = np.median(means[counts > 0])
        return np.sqrt(1 + prior.share * means * means).astype(np.float32)

    def _standard_fused(self, scores: Floats, moments: Floats) -> Floats:
        return _standardised(self._sharpened(scores, moments), moments[..., scores.shape[1] :])

    def _sharpened(self, scores: Floats, moments: Floats) -> Floats:
        fused = np.empty((len(scores), self.classes), np.float32)
        moments = np.ascontiguousarray(moments.reshape(-1, *moments.shape[-2:]))
        _fuse(np.ascontiguousarray(scores), moments, self._scorers, fused)
        return fused

    @cached_property
    def _scorers(self) -> _Scorers:
        weights = np.array([self.weights[name] for name in self.widths], np.float32)
        return np.array([*self.widths.values()]), weights, np.float32(params.SCORER_CORRELATION)


def _standardised(scores: Floats, moments: Floats) -> Floats:
    return (scores - moments[..., 0, :]) / moments[..., 1, :]


def mean_and_spread(scores: Floats, weights: Floats) -> Floats:
    """Returns each column's weighted mean and standard deviation, as two rows."""
    mean, squares = sums = np.zeros((2, scores.shape[1]))
    _add_powers(np.ascontiguousarray(scores), np.divide(weights, weights.sum(), dtype=float), sums)
    variance = np.maximum(squares - mean * mean, _LEAST_RELATIVE_VARIANCE * mean * mean)
    return np.array([mean, np.sqrt(variance + _TINY)], np.float32)


def quantiles(values: NDArray[np.floating], shares: ArrayLike) -> NDArray[np.float64]:
    """Does as `np.quantile`, which takes several times as long on a small sample."""
    places = np.multiply(shares, len(values) - 1, dtype=float)
    return np.asarray(np.interp(places, np.arange(len(values)), np.sort(values)))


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
    _normalise(np.ascontiguousarray(sharpened), out := np.empty(sharpened.shape, np.float32))
    return out


def references(watched: int, classes: int) -> int:
    """Returns how many classes strangers' chance matches are counted over.

    A short watchlist gives too few matches to learn from, so background classes join it.
    """
    return min(max(watched, params.REFERENCE_CLASSES), classes)


@step
def sharpen(scores: Floats) -> Floats:
    """Squares scores, keeping their signs: one strong likeness says more than many faint ones."""
    return scores * np.abs(scores)


@kernel
def _add_powers(scores: Floats, shares: NDArray[np.float64], sums: NDArray[np.float64]) -> None:
    means, squares = sums[0], sums[1]
    for at in range(len(scores)):
        row, share = scores[at], shares[at]
        for k in range(len(row)):
            means[k] += share * row[k]
            squares[k] += share * row[k] * row[k]


@kernel
def _fuse(scores: Floats, moments: Floats, scorers: _Scorers, out: Floats) -> None:
    """Standardises by class, and adds each later scorer's `across` to the first. Then sharpens."""
    widths, weights, correlation = scorers
    for at in range(len(scores)):
        own, fused, start = moments[min(at, len(moments) - 1)], out[at], 0
        for scorer in range(len(widths)):
            width, weight = widths[scorer], weights[scorer]
            row, means, spreads = scores[at, start:], own[0, start:], own[1, start:]
            start += width
            if scorer == 0:
                for k in range(width):
                    fused[k] = weight * (row[k] - means[k]) / spreads[k]
                continue
            mean = variance = np.float32(0)
            for k in range(width):
                mean += (row[k] - means[k]) / spreads[k]
            mean /= np.float32(width)
            for k in range(width):
                variance += ((row[k] - means[k]) / spreads[k] - mean) ** 2
            scale = weight / np.sqrt(variance / np.float32(width) + _TINY)
            for k in range(width):
                fused[k] += scale * ((row[k] - means[k]) / spreads[k] - mean)
            lacking = fused[width:]
            for k in range(len(lacking)):
                lacking[k] *= np.float32(1) + correlation * weight  # to the same spread
        for k in range(len(fused)):
            fused[k] = sharpen(fused[k])


@kernel
def _leave_one_out(
    values: Floats, moments: Floats, rows: tuple[Indices, Indices, Floats], scratch: Floats
) -> None:
    """Standardises each row in place, without the share that its writer had in the moments.

    A stranger with an author's rare quirk widens that author's spread, and so hides itself.
    The next stranger with some other author's quirk will have no such cover.
    """
    (order, writers, shares), one, first = rows, np.float32(1), 0
    means, spreads, sums, squares = moments[0], moments[1], scratch[0], scratch[1]
    while first < len(order):
        for k in range(len(sums)):
            sums[k] = squares[k] = 0
        end, rest = first, one
        while end < len(order) and writers[end] == writers[first]:
            row, share = values[order[end]], shares[order[end]]
            for k in range(len(row)):
                value = row[k] = (row[k] - means[k]) / spreads[k]
                sums[k] += share * value
                squares[k] += share * value * value
            end, rest = end + 1, rest - share
        for at in range(first, end):
            row = values[order[at]]
            for k in range(len(row)):
                mean = -sums[k] / rest
                variance = (one - squares[k]) / rest - mean * mean
                row[k] = (row[k] - mean) / np.sqrt(max(variance, np.float32(_LEAST_VARIANCE)))
        first = end


@kernel
def _normalise(sharpened: Floats, out: Floats) -> None:
    for at in range(len(out)):
        row, own, squares, bits = sharpened[at], out[at], np.float32(0), np.int32(0)
        for k in range(len(row)):  # the bits of positive floats are in order, and vectorise
            bits = max(bits, np.float32(row[k]).view(np.int32))
        best = np.int32(bits).view(np.float32)
        for k in range(len(row)):
            squares += row[k] * row[k]
        spread = np.sqrt(max(squares - best * best, np.float32(0)) / np.float32(len(row)) + _TINY)
        for k in range(len(row)):
            own[k] = np.copysign(np.sqrt(np.abs(row[k]) / spread), row[k])
