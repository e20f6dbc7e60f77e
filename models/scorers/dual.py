"""Ridge regression's dual solution, and its exact scores with any samples left out.

G is the inverse of the penalised Gram matrix of all samples, the background's first. It is never
formed whole. If the samples I are left out, scores fall by k·G[:, I] G[I, I]⁻¹ duals[I].
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from typing_extensions import override

from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.scorers.base import Solution
from samehand.models.scorers.gram import weighted_sums
from samehand.models.scorers.vectors import Vectors


class Tracked(NamedTuple):
    """One writer's held-out vectors, and their products with the samples."""

    vectors: Vectors
    cross: Floats  # with the background's
    kernel: Floats  # with the model's own, whitened


class Block(NamedTuple):
    """The samples of one model, solved against its background."""

    samples: list[Vectors]
    width: int
    inverse: Floats  # of the whitened and penalised Gram matrix
    projections: Floats  # of each sample on the background's samples
    upper: Floats  # G's columns for these samples, in the background's rows
    rows: dict[Hashable, slice]
    tracked: dict[Hashable, Tracked]

    @staticmethod
    def empty(width: int) -> "Block":
        """Returns the block of a model that has learned nothing."""
        nothing = np.zeros((0, 0), np.float32)
        return Block([], width, nothing, nothing, nothing, {}, {})


def split_rows(sizes: Mapping[Hashable, int]) -> dict[Hashable, slice]:
    """Lays runs of rows of these sizes end to end."""
    ends = zip(sizes.items(), accumulate(sizes.values()), strict=True)
    return {y: slice(end - size, end) for (y, size), end in ends}


@dataclass(frozen=True)
class DualSolution(Solution):
    """The fit of some classes. Writers' samples are padded to one count, to be solved at once."""

    shared: Block
    own: Block
    writers: Sequence[Hashable]
    duals: Floats  # samples by classes
    rows: Indices  # writers by their samples
    learned: Flags  # which of those are not padding
    blocks: Floats  # G[I, I] for each writer
    owners: Indices  # the writer of each tracked vector
    kernels: Floats  # tracked vectors by the model's own samples
    leverage: Floats  # k·G[:, I] for each tracked vector and its own writer
    scores: Floats  # of each tracked vector

    @staticmethod
    def of(
        shared: Block, own: Block, classes: Sequence[Hashable], writers: Sequence[Hashable]
    ) -> "DualSolution":
        """Solves for `classes`, and readies the held-out scores of `writers`."""
        targets = np.zeros((len(classes), len(own.inverse)), np.float32)
        for at, y in enumerate(classes):
            # Scaled so that prolific writers do not dominate.
            targets[at] = own.inverse[own.rows[y]].sum(0) / len(own.inverse[own.rows[y]]) ** 0.5
        duals = np.vstack([-(targets @ own.projections).T, targets.T])
        tracked = [own.tracked[y] for y in writers]
        kernels = np.vstack([own.inverse[:0], *(one.kernel for one in tracked)])
        places = [_rows_of(y, shared, own) for y in writers]
        sizes = np.array([len(one) for one in places], np.intp)
        most = sizes.max(initial=1)
        learned, rows = np.arange(most) < sizes[:, None], np.zeros((len(writers), most), np.intp)
        rows[learned] = [row for one in places for row in one]
        blocks = np.zeros((len(writers), most, most), np.float32)
        leverage, done = np.zeros((len(kernels), most), np.float32), 0
        for y, one, place, block in zip(writers, tracked, places, blocks, strict=True):
            size, theirs = len(place), shared.rows.get(y)
            part = own.upper[theirs] if theirs else own.inverse[own.rows.get(y, slice(0))]
            pull = one.kernel @ part.T
            if theirs:
                block[:size, :size] = (
                    shared.inverse[theirs, theirs] - part @ own.projections[:, theirs]
                )
                pull += one.cross @ shared.inverse[theirs].T
            elif size:
                block[:size, :size] = part[:, own.rows[y]]
            leverage[done : (done := done + len(pull)), :size] = pull
        owners = np.array([at for at, one in enumerate(tracked) for _ in one.kernel], np.intp)
        solved = duals, rows, learned, blocks, owners, kernels, leverage, kernels @ targets.T
        return DualSolution(shared, own, writers, *solved)

    @override
    def without(self, excluded: Collection[Hashable]) -> Solution:
        """Leaves writers out. Call it only once, since the result keeps G as it was."""
        shared, own = self.shared, self.own
        gone = np.array(sorted(row for y in excluded for row in _rows_of(y, shared, own)), np.intp)
        if not len(gone):
            return self
        first = len(shared.inverse)
        part = np.vstack([own.upper[gone[gone < first]], own.inverse[gone[gone >= first] - first]])
        theirs = shared.inverse[gone[gone < first]]
        inverse = np.hstack([-part @ own.projections, part])
        inverse[: len(theirs), :first] += theirs
        pull = self.kernels @ part.T
        if len(theirs):
            pull[:, : len(theirs)] += (
                np.vstack([own.tracked[y].cross for y in self.writers]) @ theirs.T
            )
        influence: Floats = np.asarray(np.linalg.inv(inverse[:, gone]) @ inverse, np.float32).T
        by_writer = influence[self.rows]
        return replace(
            self,
            duals=self.duals - influence @ self.duals[gone],
            learned=self.learned & ~np.isin(self.rows, gone),
            blocks=self.blocks - by_writer @ inverse.T[self.rows].mT,
            leverage=self.leverage - np.matvec(by_writer[self.owners], pull),
            scores=self.scores - pull @ np.linalg.solve(inverse[:, gone], self.duals[gone]),
        )

    @override
    def weights(self) -> Floats:
        return weighted_sums([*self.shared.samples, *self.own.samples], self.duals, self.own.width)

    @override
    def held_out(self, seen: Mapping[Hashable, int]) -> Floats:
        firsts = np.array([seen.get(y, 0) for y in self.writers])
        left_out = self.learned & (np.arange(self.rows.shape[1]) >= firsts[:, None])
        falls = self.leverage[:, None] @ self._residuals(left_out)[self.owners]
        return np.asarray(self.scores - falls[:, 0])

    @override
    def sample_scores(self) -> Floats:
        sizes = self.learned.sum(1, keepdims=True, dtype=np.float32).clip(1)
        return np.asarray(-self._residuals(self.learned).sum(1) / sizes)

    def _residuals(self, left_out: Flags) -> Floats:
        """What the samples' targets exceed their scores by, once they are left out."""
        unit = np.eye(left_out.shape[1], dtype=np.float32)
        blocks = np.where(left_out[:, None] & left_out[:, :, None], self.blocks, unit)
        return np.asarray(np.linalg.inv(blocks) @ (self.duals[self.rows] * left_out[:, :, None]))


def _rows_of(y: Hashable, shared: Block, own: Block) -> range:
    first = len(shared.inverse) if y in own.rows else 0
    rows = own.rows.get(y) or shared.rows.get(y) or slice(0, 0)
    return range(first + rows.start, first + rows.stop)
