"""Sparse vectors, and their products with a table of weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import (
    CACHE_LINE,
    Codes,
    Floats,
    Indices,
    aligned,
    kernel,
    prefetch,
)

_AHEAD = 16  # rows are fetched from memory this long before they are used

Arrays = tuple[Floats, Codes, Indices]
Terms = tuple[Codes, Floats]
Table = NDArray[np.int8 | np.float32]


@dataclass(frozen=True)
class Weights:
    """A table of features by classes, in which row `i` stands for `rows[i] * scales[i]`.

    Features past the end of the table weigh nothing.
    """

    rows: Table
    scales: Floats
    classes: int  # rows may be padded beyond these, to suit vector instructions

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", aligned(self.rows))

    @staticmethod
    def quantised(table: Floats) -> "Weights":
        """A quarter of the size. It overwrites `table`."""
        scales = np.maximum(table.max(1), -table.min(1)) / 127 + np.float32(1e-20)
        table /= scales[:, None]
        size, classes = table.shape
        rows = np.zeros((size, -(-classes // CACHE_LINE) * CACHE_LINE), np.int8)
        np.rint(table, out=rows[:, :classes], casting="unsafe")
        return Weights(rows, scales, classes)

    def of(self, features: Indices, class_: int) -> Floats:
        at = np.minimum(features, len(self.rows) - 1)
        return np.where(at == features, self.rows[at, class_] * self.scales[at], np.float32(0))


@dataclass(frozen=True)
class Vectors:
    """Sparse rows, laid out as SciPy's CSR matrices are."""

    values: Floats
    columns: Codes
    bounds: Indices

    @staticmethod
    def joined(parts: Sequence["Vectors"]) -> "Vectors":
        values, columns, bounds = zip(*(part.arrays for part in parts), strict=True)
        ends = np.concatenate([[0], *map(np.diff, bounds)]).cumsum()
        return Vectors(np.concatenate(values), np.concatenate(columns), ends)

    @property
    def arrays(self) -> Arrays:
        return self.values, self.columns, self.bounds

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def rows(self, start: int, end: int) -> "Vectors":
        part = slice(self.bounds[start], self.bounds[end])
        bounds = self.bounds[start : end + 1] - part.start
        return Vectors(self.values[part], self.columns[part], bounds)

    def total(self, amounts: Floats, width: int) -> Floats:
        """The weighted sum of the rows, in the first `width` columns."""
        total = np.zeros(width + 1, np.float32)
        _add(self.arrays, amounts, total)
        return total[:width]

    def frequencies(self, width: int) -> Floats:
        """How many rows have each column."""
        ones = Vectors(np.ones_like(self.values), self.columns, self.bounds)
        return ones.total(np.ones(len(self), np.float32), width)

    def __matmul__(self, weights: Weights) -> Floats:
        products = np.zeros((len(self), weights.rows.shape[1]), np.float32)
        most = np.diff(self.bounds).max(initial=0) + _AHEAD + 4
        terms = np.empty(most, np.uint32), np.empty(most, np.float32)
        _multiply(self.arrays, weights.rows, weights.scales, terms, products)
        return products[:, : weights.classes]


@kernel
def _add(vectors: Arrays, amounts: Floats, total: Floats) -> None:
    (values, columns, bounds), last = vectors, np.uint32(len(total) - 1)
    for row in range(len(amounts)):
        for at in range(np.uintp(bounds[row]), np.uintp(bounds[row + 1])):
            total[min(columns[at], last)] += amounts[row] * values[at]


@kernel
def _multiply(vectors: Arrays, table: Table, scales: Floats, terms: Terms, out: Floats) -> None:
    (values, columns, bounds), (rows, factors) = vectors, terms
    width, last = table.shape[1], np.uint32(len(table) - 1)
    for vector in range(len(out)):
        total, size = out[vector], np.uintp(0)
        for at in range(np.uintp(bounds[vector]), np.uintp(bounds[vector + 1])):
            row = rows[size] = min(columns[at], last)
            factors[size] = values[at] * scales[row]
            size += np.uintp(columns[at] <= last)
        for extra in range(np.intp(size), np.intp(size) + _AHEAD + 4):
            rows[extra] = factors[extra] = 0
        for first in range(0, np.intp(size), 4):  # four at once spare loads and stores of the total
            four, by = rows[first:], factors[first:]
            for ahead in range(_AHEAD, _AHEAD + 4):
                for offset in range(0, width, CACHE_LINE):
                    prefetch(table, four[ahead] * width + offset)
            a, b, c, d = table[four[0]], table[four[1]], table[four[2]], table[four[3]]
            p, q, r, s = by[0], by[1], by[2], by[3]
            for k in range(width):
                half = p * np.float32(a[k]) + q * np.float32(b[k])
                total[k] += half + r * np.float32(c[k]) + s * np.float32(d[k])
