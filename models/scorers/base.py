"""What the two learners share: river's protocol, a bounded memory of samples, and time decay."""

import abc
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import mmh3
import numpy as np
from numpy.typing import NDArray
from river import base

from samehand.models.compiled import Floats
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.scorers.vectors import Vectors

_LEAST_WEIGHT = 1 / 16  # old habits return, so no sample is forgotten outright


@dataclass(frozen=True)
class Samples:
    """What a learner remembers of one class."""

    vectors: Vectors
    times: NDArray[np.float64]
    weights: Floats


def decay_weights(times: NDArray[np.float64], half_life: float) -> Floats:
    """Weighs one writer's samples against each other, to a mean of one.

    Age counts back from the writer's own recent samples and not from the clock, so silence fades
    nothing, and from a high quantile and not the newest, so one wrong date erases nothing.
    A time of zero means undated, and keeps its full weight.
    """
    dated = times != 0
    recent = np.quantile(times[dated], 0.9, method="lower") if dated.any() else 0.0
    ages = np.where(dated, np.maximum(recent - times, 0), 0)
    weights = np.maximum(0.5 ** (ages / half_life), _LEAST_WEIGHT)
    return np.asarray(weights / weights.mean(), np.float32)


class Learner(base.Classifier):
    """A classifier over fixed-width vectors that is a function of each class's latest samples.

    So the order in which classes arrive does not matter, and a class can be dropped exactly.
    """

    def __init__(
        self, width: int = 4096, half_life: float = DEFAULT_HALF_LIFE, memory: int = 40
    ) -> None:
        self.width = width
        self.half_life = half_life
        self.memory = memory
        self._samples: dict[Hashable, Samples] = {}

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> list[Hashable]:
        """In the order of the columns of `scores` and `weights`."""
        return list(self._samples)

    def learn_one(self, x: dict[Any, Any], y: Any, t: float = 0.0) -> None:
        self.learn_vectors(self._hashed(x), y, np.array([t]))

    def learn_vectors(self, vectors: Vectors, y: Hashable, times: NDArray[np.float64]) -> None:
        """Learns a batch of one class's samples, written at `times`."""
        if known := self._samples.get(y):
            vectors, times = Vectors.joined([known.vectors, vectors]), np.append(known.times, times)
        times = times[-self.memory :]
        vectors = vectors.rows(len(vectors) - len(times), len(vectors))
        self._samples[y] = Samples(vectors, times, decay_weights(times, self.half_life))
        self._changed(y)

    def forget(self, y: Hashable) -> None:
        """Leaves the model as if it had never seen the class."""
        del self._samples[y]
        self._changed(y)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        if not self._samples:
            return {}
        scores = self.scores(self._hashed(x))[0].astype(float)
        odds = np.exp(scores - scores.max())
        return dict(zip(self._samples, (odds / odds.sum()).tolist(), strict=True))

    @abc.abstractmethod
    def scores(self, vectors: Vectors) -> Floats:
        """Each vector's score for each class."""

    @abc.abstractmethod
    def _changed(self, y: Hashable) -> None:
        """Discards what was derived from the class's samples."""

    def _hashed(self, x: dict[Any, Any]) -> Vectors:
        slots = [mmh3.hash(str(name), signed=False) % self.width for name in x]
        dense = np.bincount(np.array(slots, np.intp), np.array(list(x.values()), float))
        columns = np.flatnonzero(dense)
        bounds = np.array([0, len(columns)])
        return Vectors(dense[columns].astype(np.float32), columns.astype(np.uint32), bounds)
