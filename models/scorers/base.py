"""The scorer interface: a river classifier that is linear, learns in place, and decays."""

import abc
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import mmh3
import numpy as np
from numpy.typing import NDArray
from river import base
from typing_extensions import override

from samehand.models import params
from samehand.models.compiled import Floats
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.scorers.vectors import WIDEST, Vectors, Weights


@dataclass(frozen=True)
class Samples:
    """What a scorer remembers of one class."""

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
    place = int(params.RECENT_QUANTILE * (dated.sum() - 1))
    recent = np.sort(times[dated])[place] if dated.any() else 0.0
    ages = np.where(dated, np.maximum(recent - times, 0), 0)
    weights = np.maximum(0.5 ** (ages / half_life), params.LEAST_DECAY_WEIGHT)
    return np.asarray(weights / weights.mean(), np.float32)


class Solution(Protocol):
    """A scorer's model as it stands. Every table has a column for each class that was asked for."""

    def without(self, excluded: Collection[Hashable]) -> "Solution":
        """Returns the model as if these had never been learned."""

    def weights(self) -> Floats:
        """Returns a row for each feature: a vector's scores are its product with this."""

    def held_out(self, seen: Mapping[Hashable, int]) -> Floats:
        """Scores each writer's tracked vectors, had only its first `seen` samples been learned.

        A writer who is not in `seen` is left out whole, and its own column is then meaningless.
        """

    def sample_scores(self) -> Floats:
        """Returns a row for each writer: its samples' mean scores, had it been left out."""


class Scorer(base.Classifier):
    """A linear classifier over fixed-width vectors, a function of each class's latest samples.

    So the order of updates does not matter, and a class can be dropped exactly. The classes of
    `background`, a scorer of the same kind that no longer changes, count as its negatives. Many
    scorers can share one background. Every vector's columns must be in order.
    """

    def __init__(
        self,
        width: int = 4096,
        half_life: float = DEFAULT_HALF_LIFE,
        memory: int = 40,
        background: Self | None = None,
    ) -> None:
        if width > WIDEST:
            raise ValueError(f"`width` must be at most {WIDEST}")
        self.width = width
        self.half_life = half_life
        self.memory = memory
        self.background = background
        self._samples: dict[Hashable, Samples] = {}
        self._tracked: dict[Hashable, Vectors] = {}

    @property
    def _multiclass(self) -> bool:
        return True

    @override
    def learn_one(self, x: dict[Any, Any], y: Any, t: float = 0.0) -> None:
        self.learn_many(self._hashed(x), y, np.array([t]))

    def learn_many(self, vectors: Vectors, y: Hashable, times: NDArray[np.float64]) -> None:
        """Learns a batch of one class's samples, written at `times`."""
        if known := self._samples.get(y):
            vectors, times = Vectors.joined([known.vectors, vectors]), np.append(known.times, times)
        times = times[-self.memory :]
        vectors = vectors.rows(len(vectors) - len(times), len(vectors))
        self._samples[y] = Samples(vectors, times, decay_weights(times, self.half_life))

    def track(self, vectors: Vectors, y: Hashable) -> None:
        """Keeps vectors by writer `y`, which teach nothing, for `Solution.held_out` to score."""
        self._tracked[y] = vectors

    def forget(self, y: Hashable) -> None:
        """Leaves the model as if it had never seen the class."""
        self._samples.pop(y, None)
        self._tracked.pop(y, None)

    def finish(self) -> None:
        """Readies the scorer to serve as a background. It must learn no more."""

    @override
    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        if not self._samples:
            return {}
        weights = Weights.exact(self.solve([*self._samples]).weights())
        scores = (self._hashed(x) @ weights)[0].astype(float)
        odds = np.exp(scores - scores.max())
        return dict(zip(self._samples, (odds / odds.sum()).tolist(), strict=True))

    @abc.abstractmethod
    def solve(self, classes: Sequence[Hashable], writers: Sequence[Hashable] = ()) -> Solution:
        """Returns the model of some of its own classes, valid until it next learns.

        `writers`, its own or the background's, are those whose held-out scores are wanted.
        """

    def _hashed(self, x: dict[Any, Any]) -> Vectors:
        slots = [mmh3.hash(str(name), signed=False) % self.width for name in x]
        dense = np.bincount(np.array(slots, np.intp), np.array(list(x.values()), float))
        columns = np.flatnonzero(dense)
        bounds = np.array([0, len(columns)])
        return Vectors(dense[columns].astype(np.float32), columns.astype(np.uint32), bounds)
