"""Naive Bayes as a likelihood ratio against the background."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from samehand.models import params
from samehand.models.compiled import Floats
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.scorers.base import Samples, Scorer, Solution
from samehand.models.scorers.vectors import Vectors, Weights


class BackgroundBayes(Scorer):
    """Incremental multinomial naive Bayes, in which each class is smoothed toward everyone.

    A score is the log of how much likelier the class is than everyone together to give a sample.
    So a stranger scores low for every class.

    Parameters
    ----------
    width
        Features are hashed into this many columns.
    half_life
        The age, against its class's recent samples, at which a sample counts half.
    memory
        How many samples of each class are kept.
    background
        A finished model whose classes count among everyone.
    smoothing
        How many average samples each class begins with.

    Examples
    --------
    >>> model = BackgroundBayes()
    >>> model.learn_one({"lol": 2, "!!": 1}, "ann")
    >>> model.learn_one({"however": 1, ";": 1}, "bob")
    >>> model.predict_one({";": 1, "today": 1})
    'bob'
    """

    def __init__(
        self,
        width: int = 4096,
        half_life: float = DEFAULT_HALF_LIFE,
        memory: int = 40,
        background: Self | None = None,
        smoothing: float = params.BAYES_SMOOTHING,
    ) -> None:
        super().__init__(width, half_life, memory, background)
        self.smoothing = smoothing
        self._counts: dict[Hashable, Floats] = {}
        self._totals = np.zeros(width)  # in double precision, so that subtracting leaves no drift

    @override
    def learn_many(self, vectors: Vectors, y: Hashable, times: NDArray[np.float64]) -> None:
        super().learn_many(vectors, y, times)
        self._totals -= self._counts.get(y, 0)
        self._counts[y] = _counts(self._samples[y], self.memory, self.width)
        self._totals += self._counts[y]

    @override
    def forget(self, y: Hashable) -> None:
        super().forget(y)
        self._totals -= self._counts.pop(y, 0)

    @override
    def solve(self, classes: Sequence[Hashable], writers: Sequence[Hashable] = ()) -> Solution:
        shared = self.background or BackgroundBayes(self.width)
        return _Solution(
            classes,
            writers,
            shared._samples | self._samples,
            shared._tracked | self._tracked,
            shared._counts | self._counts,
            shared._totals + self._totals + params.BAYES_PSEUDO_COUNT,
            self.smoothing,
        )


@dataclass(frozen=True)
class _Solution(Solution):
    classes: Sequence[Hashable]
    writers: Sequence[Hashable]
    samples: dict[Hashable, Samples]
    tracked: dict[Hashable, Vectors]
    counts: dict[Hashable, Floats]
    totals: NDArray[np.float64]
    smoothing: float

    def without(self, excluded: Collection[Hashable]) -> Solution:
        totals = self.totals - sum(self.counts[y].astype(float) for y in excluded)
        samples = {y: own for y, own in self.samples.items() if y not in excluded}
        return replace(self, samples=samples, totals=totals)

    def weights(self) -> Floats:
        return self._weights.rows

    def held_out(self, seen: Mapping[Hashable, int]) -> Floats:
        scores = dict(self._scores)
        for y, first in seen.items():
            counts = _counts(self.samples[y], first, len(self.totals))
            own = self.tracked[y] @ Weights.exact(self._log_ratios([counts]))
            scores[y] = scores[y].copy()
            scores[y][:, self.classes.index(y)] = own[:, 0]
        return np.vstack([self._weights.rows[:0], *scores.values()])

    def sample_scores(self) -> Floats:
        return np.stack([(self.samples[y].vectors @ self._weights).mean(0) for y in self.writers])

    @cached_property
    def _weights(self) -> Weights:
        return Weights.exact(self._log_ratios([self.counts[y] for y in self.classes]))

    @cached_property
    def _scores(self) -> dict[Hashable, Floats]:
        """Each writer's scores. A writer's counts barely move other classes' weights."""
        weights = Weights.quantised(self.weights())
        return {y: self.tracked[y] @ weights for y in self.writers}

    @cached_property
    def _everyone(self) -> tuple[Floats, np.float32]:
        """Each column's share of all counts, and the count that smoothing gives a class."""
        samples, total = sum(len(own.times) for own in self.samples.values()), self.totals.sum()
        prior = np.float32(self.smoothing * total / max(samples, 1))
        return (self.totals / total).astype(np.float32), prior

    def _log_ratios(self, classes: Sequence[Floats]) -> Floats:
        shares, prior = self._everyone
        counts = np.array(classes, np.float32).reshape(-1, len(shares))
        ratios = (counts / shares + prior) / (counts.sum(1, keepdims=True) + prior)
        return np.ascontiguousarray(np.log(ratios).T)


def _counts(samples: Samples, first: int, width: int) -> Floats:
    """The decayed counts of a class's first samples."""
    return np.maximum(samples.vectors.total(samples.weights[:first], width), 0)
