"""The linear model: ridge regression on each class, solved in the dual and updated in place.

With a background, the kernel is whitened by it: k(a, b) = a·b − (Xa)ᵀM(Xb), where X holds the
background's samples and M is the inverse of their penalised Gram matrix. That is the Schur
complement of the joint problem, so the model is the same as one fitted to all samples together.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from typing_extensions import override

from samehand.models.compiled import Flags, Floats
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.scorers.base import Samples, Scorer, Solution
from samehand.models.scorers.dual import Block, DualSolution, Tracked, split_rows
from samehand.models.scorers.gram import Gram, products
from samehand.models.scorers.vectors import Vectors

_Inverse = NDArray[np.float32 | np.float64]


class ReplayRidge(Scorer):
    """An online linear classifier that is the exact decayed least squares fit to what it remembers.

    Gradient descent forgets earlier classes when they arrive in bursts, as authors do. Here a
    class that learns has its block of the inverse Gram matrix replaced, when next it is needed.

    Parameters
    ----------
    width
        Features are hashed into this many columns.
    half_life
        The age, against its class's recent samples, at which a sample counts half.
    memory
        How many samples of each class are kept.
    background
        A finished model whose samples count as negatives.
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
        background: Self | None = None,
        penalty: float = 1.0,
    ) -> None:
        super().__init__(width, half_life, memory, background)
        self.penalty = penalty
        self._solved: dict[Hashable, Samples] = {}  # in the order of the inverse's rows
        self._inverse: _Inverse = np.zeros((0, 0), np.float32)
        self._projections = self._inverse.astype(np.float32)  # M(Xa) for each sample a
        self._kernels: dict[Hashable, Tracked] = {}
        self._finished: Block | None = None

    @override
    def finish(self) -> None:
        self._finished = self._updated()

    @override
    def solve(self, classes: Sequence[Hashable], writers: Sequence[Hashable] = ()) -> Solution:
        return DualSolution.of(self._shared, self._finished or self._updated(), classes, writers)

    @cached_property
    def _shared(self) -> Block:
        shared = self.background._finished if self.background else Block.empty(self.width)
        assert shared, "the background must be finished first"
        return shared

    def _updated(self) -> Block:
        """Takes out the rows of the classes that changed, and adds their new ones."""
        shared = self._shared
        kept = {y: own for y, own in self._solved.items() if self._samples.get(y) is own}
        new = {y: own for y, own in self._samples.items() if y not in kept}
        sizes = np.array([len(own.times) for own in self._solved.values()], np.intp)
        keep = np.array([y in kept for y in self._solved], np.bool_).repeat(sizes)
        samples, added = kept | new, [own.vectors for own in new.values()]
        gram = Gram([own.vectors for own in samples.values()], self.width)
        cross = shared.gram.against(added)
        projections = cross @ shared.inverse
        if kept:
            projections = np.vstack([self._projections[keep], projections])
        kernel = gram.against(added) if kept else gram.lower_triangle()
        diagonal = np.einsum("ii->i", kernel[:, keep.sum() :])
        # The first term keeps rounding from spoiling the factorisation when samples are long.
        diagonal += 1e-5 * diagonal + self.penalty / _weights(new)
        if cross.size:
            kernel -= cross @ projections.T
        inverse = _bordered(self._inverse, keep, kernel) if kept else _inverted(kernel)
        self._kernels = self._tracked_kernels(gram, keep, added, projections)
        self._solved, self._inverse, self._projections = samples, inverse, projections
        rows = split_rows({y: len(own.times) for y, own in samples.items()})
        return Block(gram, inverse.astype(np.float32, copy=False), projections, rows, self._kernels)

    def _tracked_kernels(
        self, gram: Gram, keep: Flags, added: list[Vectors], projections: Floats
    ) -> dict[Hashable, Tracked]:
        """Works out only the products that involve a new sample or a newly tracked vector."""
        shared, known = self._shared, self._kernels if keep.any() else {}
        tracked = {y: one.vectors for y, one in shared.tracked.items()} | self._tracked
        old = {y: known[y] for y in tracked if y in known and known[y].vectors is tracked[y]}
        if old and (added or not keep.all()):
            columns = products([one.vectors for one in old.values()], added, self.width)
            cross = np.vstack([one.cross for one in old.values()])
            columns -= cross @ projections[keep.sum() :].T
            for y, rows in split_rows({y: len(tracked[y]) for y in old}).items():
                kernel = np.hstack([old[y].kernel.compress(keep, axis=1), columns[rows]])
                old[y] = old[y]._replace(kernel=kernel)
        new = {y: vectors for y, vectors in tracked.items() if y not in old}
        theirs = [shared.tracked[y].kernel for y in new if y in shared.tracked]
        ours = shared.gram.against([new[y] for y in new if y not in shared.tracked])
        cross, kernels = np.vstack([*theirs, ours]), gram.against([*new.values()])
        if cross.size:
            kernels -= cross @ projections.T
        for y, rows in split_rows({y: len(vectors) for y, vectors in new.items()}).items():
            own = shared.tracked[y].kernel if y in shared.tracked else cross[rows].copy()
            old[y] = Tracked(new[y], own, kernels[rows])
        return old


def _weights(samples: dict[Hashable, Samples]) -> Floats:
    return np.concatenate([np.empty(0, np.float32), *(own.weights for own in samples.values())])


def _inverted(lower: Floats) -> Floats:
    inverse = scipy.linalg.inv(lower.T, True, False, assume_a="pos", lower=False)
    return np.ascontiguousarray(inverse.T)


def _bordered(inverse: _Inverse, keep: Flags, kernel: Floats) -> _Inverse:
    """Returns the inverse of a matrix after dropping some of its rows and appending `kernel`'s.

    Each step is a Schur complement, and so a change of low rank. It is made in double precision
    and exactly symmetric, so that rounding does not build up however many follow each other.
    """
    if keep.all() and not len(kernel):
        return inverse
    size, gone = int(keep.sum()), inverse[~keep].astype(float)
    lost = np.linalg.solve(np.linalg.cholesky(gone[:, ~keep]), gone[:, keep])
    result = np.zeros((kernel.shape[1],) * 2)
    result[:size, :size] = inverse[keep].compress(keep, axis=1)
    result[:size, :size] -= lost.T @ lost
    border, corner = np.hsplit(kernel.astype(float), [size])
    pull = border @ result[:size, :size]
    factor = np.linalg.cholesky(corner - pull @ border.T)
    gained = np.linalg.solve(factor, np.hstack([-pull, np.eye(len(kernel))]))
    result += gained.T @ gained
    return result
