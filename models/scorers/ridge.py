"""The linear model: ridge regression on each class, solved in the dual."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samehand.models.compiled import Floats
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.scorers.base import Learner
from samehand.models.scorers.gram import Gram
from samehand.models.scorers.vectors import Vectors


@dataclass
class _Solution:
    gram: Gram
    inverse: Floats  # of the penalised Gram matrix
    duals: Floats  # samples by classes
    rows: dict[Hashable, range]

    def remove(self, y: Hashable) -> None:
        """Takes a class's samples out by a Schur complement, leaving zeros in their places."""
        column, rows = list(self.rows).index(y), self.rows.pop(y)
        block = slice(rows.start, rows.stop)
        influence = np.linalg.solve(self.inverse[block, block], self.inverse[block]).T
        self.duals = np.delete(self.duals - influence @ self.duals[block], column, axis=1)
        self.inverse -= influence @ self.inverse[block]


class ReplayRidge(Learner):
    """An online linear classifier that refits itself from each class's latest samples.

    Gradient descent forgets earlier classes when they arrive in bursts, as authors do. This model
    is the exact decay-weighted least squares fit to what it remembers, found when next needed.

    Parameters
    ----------
    width
        Features are hashed into this many columns.
    half_life
        The age, against its class's recent samples, at which a sample counts half.
    memory
        How many samples of each class are kept.
    penalty
        The L2 penalty, suited to samples of unit length.

    Examples
    --------
    >>> model = ReplayRidge()
    >>> model.learn_one({"lol": 1, "!!": 1}, "ann")
    >>> model.learn_one({"however": 1, ";": 1}, "bob")
    >>> model.predict_one({"lol": 1, "today": 1})
    'ann'
    """

    def __init__(
        self,
        width: int = 4096,
        half_life: float = DEFAULT_HALF_LIFE,
        memory: int = 40,
        penalty: float = 1.0,
    ) -> None:
        super().__init__(width, half_life, memory)
        self.penalty = penalty

    def scores(self, vectors: Vectors) -> Floats:
        return self.similarities(vectors) @ self._solution.duals

    def similarities(self, vectors: Vectors) -> Floats:
        """The product of each vector with each remembered sample."""
        return self._solution.gram.against(vectors)

    def scores_without(self, similarities: Floats, y: Hashable, samples: slice) -> Floats:
        """The exact scores of a model that had never seen these samples of class `y`."""
        solution = self._solution
        scores = similarities @ solution.duals
        if rows := solution.rows.get(y, range(0))[samples]:
            block = slice(rows.start, rows.stop)
            residuals = np.linalg.solve(solution.inverse[block, block], solution.duals[block])
            scores -= similarities @ solution.inverse[block].T @ residuals
        return scores

    def held_out_scores(self, y: Hashable) -> Floats:
        """The mean scores of a class's samples for the other classes, had it never been seen."""
        solution = self._solution
        block = slice(solution.rows[y].start, solution.rows[y].stop)
        residuals = np.linalg.solve(solution.inverse[block, block], solution.duals[block])
        return np.asarray(-residuals.mean(0), np.float32)

    def weights(self, classes: int) -> Floats:
        """Columns by the first classes: a vector's scores are its product with this."""
        return self._solution.gram.combine(np.ascontiguousarray(self._solution.duals[:, :classes]))

    def _changed(self, y: Hashable) -> None:
        if y not in self._samples and "_solution" in self.__dict__:
            self._solution.remove(y)
        else:
            self.__dict__.pop("_solution", None)

    @cached_property
    def _solution(self) -> _Solution:
        samples = self._samples.values()
        gram = Gram([sample.vectors for sample in samples], self.width)
        weights = np.concatenate([sample.weights for sample in samples])
        inverse = gram.inverse(self.penalty / weights)
        ends = np.cumsum([len(sample.times) for sample in samples])
        starts = np.append(0, ends[:-1])
        # A class's target is 1/sqrt(its samples), so that prolific writers do not dominate.
        duals = np.add.reduceat(inverse, starts, axis=1) / np.sqrt(ends - starts, dtype=np.float32)
        rows = dict(zip(self._samples, map(range, starts, ends), strict=True))
        return _Solution(gram, inverse, duals, rows)
