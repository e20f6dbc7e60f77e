"""Naive Bayes as a likelihood ratio against the background."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from samehand.models.compiled import Floats
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.scorers.base import Learner
from samehand.models.scorers.vectors import Vectors, Weights

_PSEUDO_COUNT = 0.02


class BackgroundBayes(Learner):
    """Incremental multinomial naive Bayes, in which each class is smoothed toward everyone.

    A score is the log of how much likelier the class is than the background to give a sample,
    where the background is all classes together. So a stranger scores low for every class.

    Parameters
    ----------
    width
        Features are hashed into this many columns.
    half_life
        The age, against its class's recent samples, at which a sample counts half.
    memory
        How many samples of each class are kept.
    smoothing
        How many samples of the background each class begins with.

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
        smoothing: float = 20.0,
    ) -> None:
        super().__init__(width, half_life, memory)
        self.smoothing = smoothing
        self._counts: dict[Hashable, Floats] = {}

    def scores(self, vectors: Vectors) -> Floats:
        return vectors @ Weights.quantised(self.weights(len(self._samples)))

    def score_without(self, vectors: Vectors, y: Hashable, samples: slice) -> Floats:
        """The score for class `y`, had it never seen these of its samples."""
        known = self._samples[y]
        amounts = known.weights.copy()
        amounts[samples] = 0
        ratios = self._log_ratios(known.vectors.total(amounts, self.width)[None])
        return (vectors @ Weights.quantised(ratios))[:, 0]

    def weights(self, classes: int) -> Floats:
        """Columns by the first classes: a vector's scores are its product with this."""
        return self._log_ratios(np.stack([self._counts[y] for y in self.classes[:classes]]))

    def _log_ratios(self, counts: Floats) -> Floats:
        background, sample_size = self._background
        prior = np.float32(self.smoothing * sample_size)
        ratios = (counts / background + prior) / (counts.sum(1, keepdims=True) + prior)
        return np.ascontiguousarray(np.log(ratios).T)

    @cached_property
    def _background(self) -> tuple[Floats, float]:
        """Each column's share of all counts, and the counts in an average sample."""
        totals = sum(self._counts.values(), np.full(self.width, _PSEUDO_COUNT, np.float32))
        samples = sum(len(known.times) for known in self._samples.values())
        return totals / totals.sum(), float(totals.sum()) / samples

    def _changed(self, y: Hashable) -> None:
        self.__dict__.pop("_background", None)
        if known := self._samples.get(y):
            self._counts[y] = np.maximum(known.vectors.total(known.weights, self.width), 0)
        else:
            del self._counts[y]
