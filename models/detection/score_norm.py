"""Puts raw scores on one scale.

Some authors are easy to resemble, and some accounts resemble everyone. So a score is standardised
for its class, over strangers, and then for its account, over classes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Floats, Indices

_BAYES_WEIGHT = np.float32(0.15)
_ROOT = np.float32(0.45)
_REFERENCE_CLASSES = 50
_TINY = np.float32(1e-12)


class Opinions(NamedTuple):
    """Accounts by classes."""

    fused: Floats  # heights
    linear: Floats  # in standard deviations
    naive_bayes: Floats


@dataclass(frozen=True)
class Layout:
    """The columns of a row of scores. Each model's classes begin with the watched authors."""

    watched: int
    linear: int
    naive_bayes: int

    @property
    def references(self) -> int:
        return references(self.watched, self.naive_bayes)

    def opinions(self, scores: Floats, moments: Floats) -> Opinions:
        """`moments` is what `moments_of` gave, or one such for each row."""
        standard = self._standardised(scores, _stages(moments, scores))
        return standard._replace(fused=normalised(standard.fused))

    def widened(self, moments: Floats, scores: Floats, classes: Indices, share: float) -> Floats:
        """The moments had this share of strangers scored as each class's own writer does.

        `scores` are those of the writers of `classes`; other classes take their median. An author
        far from every sampled stranger may owe that to one quirk, which the next stranger has too.
        """
        values = self._standardised(scores, _stages(moments, scores)).fused
        own = values[np.arange(len(classes)), classes].clip(0)
        sums, counts = (np.bincount(classes, part, self.linear) for part in (own, None))
        means = sums / np.maximum(counts, 1)
        means[counts == 0] = np.median(means[counts > 0])
        wider = moments.copy()
        wider[1, -self.linear :] *= np.sqrt(1 + share * means * means)
        return wider

    def normalised_if_unseen(
        self, scores: Floats, moments: Floats, shares: Floats, writers: Indices
    ) -> Floats:
        """The heights of rows that had these shares in the moments, had their writers had none.

        A stranger with an author's rare quirk widens that author's spread, and so hides itself.
        The next stranger with some other author's quirk will have no such cover.
        """
        values = self._standardised(scores, _stages(moments, scores)).fused
        order = writers.argsort()
        distinct, firsts = np.unique(writers[order], return_index=True)
        weighted, groups = values * shares[:, None], distinct.searchsorted(writers)
        own, sums, squares = (
            np.add.reduceat(part[order], firsts)
            for part in (shares[:, None], weighted, weighted * values)
        )
        means = -sums / (1 - own)
        variances = (1 - squares) / (1 - own) - means * means
        return normalised((values - means[groups]) / np.sqrt(variances.clip(1e-3))[groups])

    def moments_of(self, scores: Floats, weights: Floats) -> Floats:
        """The mean and spread over strangers of each column, at each stage, side by side."""
        stages = []

        def measure(values: Floats) -> Floats:
            stages.append(mean_and_spread(values, weights))
            return stages[-1]

        self._standardised(scores, measure)
        return np.hstack(stages)

    def _standardised(self, scores: Floats, moments_of: Callable[[Floats], Floats]) -> Opinions:
        def down(values: Floats) -> Floats:
            moments = moments_of(values)
            values = values - moments[..., 0, :]
            values /= moments[..., 1, :]
            return values

        linear, naive_bayes = np.hsplit(down(scores), [self.linear])
        naive_bayes, fused = across(naive_bayes), linear.copy()
        fused[:, : self.naive_bayes] += _BAYES_WEIGHT * naive_bayes
        fused[:, self.naive_bayes :] *= 1 + 0.7 * _BAYES_WEIGHT  # to the same spread
        return Opinions(down(sharpen(fused)), linear, naive_bayes)

    def shares(self, moments: Floats, author: int) -> tuple[float, float]:
        """What a unit of each model's raw score adds to an author's, in standard deviations."""
        spread = moments[1, [author, self.linear + author]] * (1 + _BAYES_WEIGHT)
        return float(1 / spread[0]), float(_BAYES_WEIGHT / spread[1])

    def hide(self, scores: Floats, class_: int) -> None:
        """Blanks an account's score for the class that was learned from its own posts."""
        for part in (scores[:, : self.linear], scores[:, self.linear :]):
            part[:, class_ : class_ + 1] = part.mean(1, keepdims=True)


def _stages(moments: Floats, scores: Floats) -> Callable[[Floats], Floats]:
    stages = iter(np.split(moments, [scores.shape[1]], axis=-1))
    return lambda _: next(stages)


def mean_and_spread(scores: Floats, weights: Floats) -> Floats:
    weights = weights / weights.sum()
    mean = weights @ scores
    variance = np.maximum(weights @ np.square(scores) - mean * mean, 1e-4 * mean * mean)
    return np.stack([mean, np.sqrt(variance + _TINY)])


def across(scores: Floats) -> Floats:
    centred = scores - scores.mean(1, keepdims=True)
    variances = np.einsum("ij,ij->i", centred, centred) / scores.shape[1]
    centred /= np.sqrt(variances + _TINY)[:, None]
    return np.asarray(centred)


def normalised(sharpened: Floats) -> Floats:
    """How far each class stands out from the account's others.

    The best class is left out of the spread, or it would put a ceiling on its own height. The root
    gives strangers' best heights a tail that falls exponentially.
    """
    sizes = np.abs(sharpened)
    spread = (sizes.sum(1) - sharpened.max(1).clip(0)) / sharpened.shape[1] + np.float32(1e-6)
    return np.asarray(np.sign(sharpened) * (sizes / spread[:, None]) ** _ROOT)


def references(watched: int, classes: int) -> int:
    """How many classes strangers' chance matches are counted over.

    A short watchlist gives too few matches to learn from, so background classes join it.
    """
    return min(max(watched, _REFERENCE_CLASSES), classes)


def sharpen(scores: Floats) -> Floats:
    """One strong likeness says more than many faint ones."""
    return scores * np.abs(scores)
