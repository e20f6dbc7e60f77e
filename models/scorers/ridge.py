"""The linear model: ridge regression on each class, solved in the dual and updated in place.

With a background, the kernel is whitened by it: k(a, b) = a·b − (Xa)ᵀM(Xb), where X holds the
background's samples and M is the inverse of their penalised Gram matrix. That is the Schur
complement of the joint problem, so the model is the same as one fitted to all samples together.
"""

import ctypes
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray
from typing_extensions import override

from samehand.models.compiled import Flags, Floats
from samehand.models.corpus import DEFAULT_HALF_LIFE
from samehand.models.scorers.base import Samples, Scorer, Solution
from samehand.models.scorers.dual import Block, DualSolution, Tracked, split_rows
from samehand.models.scorers.gram import lower_triangle, products
from samehand.models.scorers.vectors import Vectors

_Inverse = NDArray[np.float32 | np.float64]
_LAPACK = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)
_LEAST_KEPT = 0.4  # of the classes: with fewer unchanged, it is quicker to solve afresh
_WRITERS_AT_ONCE = 32  # bounds memory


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
        self._upper = self._projections  # as `Block` has it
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
        shared, width = self._shared, self.width
        kept = {y: own for y, own in self._solved.items() if self._samples.get(y) is own}
        if len(kept) < _LEAST_KEPT * len(self._samples):
            kept = {}
        new = {y: own for y, own in self._samples.items() if y not in kept}
        sizes = np.array([len(own.times) for own in self._solved.values()], np.intp)
        keep = np.array([y in kept for y in self._solved], np.bool_).repeat(sizes)
        earlier, added = ([own.vectors for own in part.values()] for part in (kept, new))
        size, tracked = sum(map(len, added)), self._tracked_now(keep)

        # Each of these reads all the samples, so the new ones and new tracked vectors share it.
        unseen = [y for y in tracked if y not in self._kernels]
        ours = {y: tracked[y] for y in unseen if y not in shared.tracked}
        cross = products([*added, *ours.values()], shared.samples, width)
        border = products([*added, *(tracked[y] for y in unseen)], earlier, width)

        projections = np.empty((keep.sum() + size, len(shared.inverse)), np.float32)
        if kept:
            self._projections.take(np.flatnonzero(keep), 0, projections[: keep.sum()], "clip")
        np.matmul(cross[:size], shared.inverse, out=projections[keep.sum() :])
        corner = lower_triangle(added, width)
        diagonal = np.einsum("ii->i", corner)
        # The first term keeps rounding from spoiling the factorisation when samples are long.
        diagonal += 1e-5 * diagonal + self.penalty / _weights(new)
        kernel = np.hstack([border[:size], corner]) if kept else corner
        if cross.size:
            kernel -= cross[:size] @ projections.T
        if not kept:
            self._inverse = (inverse := _inverted(kernel))
            self._upper = projections.T @ -inverse
        elif new or not keep.all():
            self._border(keep, kernel, projections)
        self._solved, self._projections = kept | new, projections

        crosses = {y: one.kernel for y, one in shared.tracked.items()} | _split(cross[size:], ours)
        self._start_kernels({y: tracked[y] for y in unseen}, crosses, border[size:])
        self._extend_kernels(added)
        rows = split_rows({y: len(own.times) for y, own in self._solved.items()})
        inverse = self._inverse.astype(np.float32, copy=False)
        return Block(earlier + added, width, inverse, projections, self._upper, rows, self._kernels)

    def _border(self, keep: Flags, kernel: Floats, projections: Floats) -> None:
        """Drops some of the inverse's rows, and appends `kernel`'s, by a change of low rank."""
        left, right = _schur_change(self._inverse, keep, kernel)
        gone = np.pad(self._inverse[~keep][:, keep], [(0, 0), (0, len(kernel))])
        moved = np.vstack([-left.astype(np.float32) @ projections, self._projections[~keep]])
        upper = moved.T @ np.vstack([right, gone], dtype=np.float32)
        inverse, kept = left.T @ right, np.flatnonzero(keep)
        for row, old in zip(inverse, kept.tolist(), strict=False):
            row[: len(kept)] += self._inverse[old].take(kept)
        upper[:, : len(kept)] += self._upper.take(kept, 1)
        self._inverse, self._upper = inverse, upper

    def _tracked_now(self, keep: Flags) -> dict[Hashable, Vectors]:
        """Returns the tracked vectors, and drops the kernels of any other vector or sample."""
        tracked = {y: one.vectors for y, one in self._shared.tracked.items()} | self._tracked
        self._kernels = {
            y: one if keep.all() else one._replace(kernel=one.kernel.compress(keep, axis=1))
            for y, one in self._kernels.items()
            if one.vectors is tracked.get(y)
        }
        return tracked

    def _start_kernels(
        self, tracked: dict[Hashable, Vectors], crosses: dict[Hashable, Floats], border: Floats
    ) -> None:
        """Adds new vectors, from their products with the background and with the kept samples."""
        _whiten(border, [crosses[y] for y in tracked], self._projections[: border.shape[1]])
        for y, kernel in _split(border, tracked).items():
            cross = crosses[y] if y in self._shared.tracked else crosses[y].copy()
            self._kernels[y] = Tracked(tracked[y], cross, kernel)

    def _extend_kernels(self, added: list[Vectors]) -> None:
        """Gives every tracked vector its kernel with the samples that were just added."""
        tracked, known = {y: one.vectors for y, one in self._kernels.items()}, self._kernels
        columns = products([*tracked.values()], added, self.width)
        projections = self._projections[len(self._projections) - columns.shape[1] :]
        _whiten(columns, [one.cross for one in known.values()], projections)
        for y, part in _split(columns, tracked).items() if added else ():
            known[y] = known[y]._replace(kernel=np.hstack([known[y].kernel, part]))


def _whiten(products: Floats, crosses: Sequence[Floats], projections: Floats) -> None:
    """In place, makes kernels of products. `crosses` are the same rows' with the background."""
    first = 0
    for at in range(0, len(crosses) if projections.size else 0, _WRITERS_AT_ONCE):
        cross = np.vstack(crosses[at : at + _WRITERS_AT_ONCE])
        products[first : (first := first + len(cross))] -= cross @ projections.T


def _split(table: Floats, owners: dict[Hashable, Vectors]) -> dict[Hashable, Floats]:
    """Each owner's rows of the table."""
    rows = split_rows({y: len(vectors) for y, vectors in owners.items()})
    return {y: table[own] for y, own in rows.items()}


def _weights(samples: dict[Hashable, Samples]) -> Floats:
    return np.concatenate([np.empty(0, np.float32), *(own.weights for own in samples.values())])


def _inverted(matrix: Floats) -> Floats:
    """Inverts a positive definite matrix in place, reading only its lower triangle.

    It calls SciPy's LAPACK directly, since `scipy.linalg` would hold the GIL for up to a second.
    """
    size, failed = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    for name in ("spotrf", "spotri") if len(matrix) else ():
        routine = _LAPACK(get_cython_function_address("scipy.linalg.cython_lapack", name))
        routine(b"U", size, matrix.ctypes.data, size, ctypes.byref(failed))  # by columns
        if failed.value:
            raise np.linalg.LinAlgError("the samples' Gram matrix is not positive definite")
    for row in range(len(matrix)):
        matrix[row, row:] = matrix[row:, row]
    return matrix


def _schur_change(inverse: _Inverse, keep: Flags, kernel: Floats) -> tuple[_Inverse, _Inverse]:
    """Returns L and R, so that the new inverse is the kept part of the old one plus LᵀR.

    Dropping rows and appending them are each a Schur complement. They are made in double
    precision, so that rounding does not build up however many follow each other.
    """
    gone = inverse[~keep].astype(float)
    lost = np.linalg.inv(np.linalg.cholesky(gone[:, ~keep])) @ gone[:, keep]
    border, corner = np.hsplit(kernel.astype(float), [keep.sum()])
    spread = np.zeros((len(kernel), len(keep)))
    spread[:, keep] = border
    pull = (spread @ inverse)[:, keep] - border @ lost.T @ lost
    factor = np.linalg.cholesky(corner - pull @ border.T)
    gained = np.linalg.inv(factor) @ np.hstack([-pull, np.eye(len(kernel))])
    lost = np.pad(lost, [(0, 0), (0, len(kernel))])
    return np.vstack([gained, -lost]), np.vstack([gained, lost])
