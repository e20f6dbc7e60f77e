"""Sparse vectors, and their products with a table of weights."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import Codes, Floats, Indices, aligned, aligned_zeros, kernel, step
from samehand.models.parallel import each
from samehand.models.scorers.lanes import LANES, add_rows

WIDEST = 1 << 17  # columns
COLUMN = np.uint32(WIDEST - 1)  # the bits of an entry that hold its column
# A product adds this many rows at a time, each times a whole factor of at most `_LARGEST_FACTOR`.
# With weights of up to 127 a sum just fits an int32, so neither may grow unless the other shrinks.
_TERMS = 4096
_LARGEST_FACTOR = 4096
_ENTRIES_IN_A_THREAD = 500_000  # about a millisecond of a product
# 4,000 rows of a shard fit a core's cache. Later columns are too rare to gain by narrow bands.
_BANDS = (0, 4000, 8000, 12_000, WIDEST)

Arrays = tuple[Floats, Codes, Indices]
_Terms = tuple[Codes, Floats, NDArray[np.int16]]  # rows of a table, their factors, those rounded


@dataclass(frozen=True)
class Weights:
    """A table of features by classes, in which row `i` stands for `rows[i] * scales[i]`.

    Features past the end of the table weigh nothing.
    """

    rows: NDArray[Any]  # int8 or float32
    scales: Floats
    classes: int  # rows may be padded beyond these, to suit vector instructions

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", aligned(self.rows))

    @staticmethod
    def exact(table: Floats) -> "Weights":
        """Wraps a table as it is."""
        return Weights(np.ascontiguousarray(table), np.ones(len(table), np.float32), table.shape[1])

    @staticmethod
    def quantised(table: Floats) -> "Weights":
        """Rounds a table to bytes, with a scale for each row."""
        classes = table.shape[1]
        rows = aligned_zeros((len(table), classes + -classes % LANES), np.int8)
        _quantise(table, rows, scales := np.empty(len(table), np.float32))
        return Weights(rows, scales, classes)

    def of(self, features: Indices, class_: int) -> Floats:
        """Returns the weights of some features for one class."""
        at = np.minimum(features, len(self.rows) - 1)
        return np.where(at == features, self.rows[at, class_] * self.scales[at], np.float32(0))


@dataclass(frozen=True)
class Vectors:
    """Sparse rows, laid out as SciPy's CSR matrices are, unless they have been made `compact`."""

    values: Floats
    columns: Codes
    bounds: Indices

    @staticmethod
    def joined(parts: Sequence["Vectors"]) -> "Vectors":
        """Returns the parts' rows, end to end."""
        values, columns, bounds = zip(*(part.arrays for part in parts), strict=True)
        ends = np.concatenate([[0], *(one[1:] - one[:-1] for one in bounds)]).cumsum()
        joined = np.concatenate(columns)
        if all(part.is_compact for part in parts):
            return Vectors(joined.view(np.float32), joined, ends)
        return Vectors(np.concatenate(values), joined, ends)

    @property
    def is_compact(self) -> bool:
        """Whether values and columns are one array."""
        return not len(self.columns) or np.may_share_memory(self.values, self.columns)

    @property
    def arrays(self) -> Arrays:
        """The form that kernels take."""
        return self.values, self.columns, self.bounds

    def compact(self) -> "Vectors":
        """Returns rows with no negative value in half of the memory, rounded by under 1%.

        The low bits of each value become its column, so `values` and `columns` are one array.
        """
        _compact(self.values, self.columns, bits := np.empty_like(self.columns))
        return Vectors(bits.view(np.float32), bits, self.bounds)

    @property
    def row_numbers(self) -> Indices:
        """The row of each value."""
        return np.arange(len(self)).repeat(np.diff(self.bounds))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def rows(self, start: int, end: int) -> "Vectors":
        """Returns a view of a run of rows."""
        part = slice(self.bounds[start], self.bounds[end])
        bounds = self.bounds[start : end + 1] - part.start
        return Vectors(self.values[part], self.columns[part], bounds)

    def take(self, rows: Indices) -> "Vectors":
        """Returns the chosen rows, which must be in order."""
        if len(rows) == len(self):
            return self
        return Vectors.joined([self.rows(row, row + 1) for row in rows.tolist()])

    def total(self, amounts: Floats, width: int) -> Floats:
        """Returns the weighted sum of the first rows, in the first `width` columns."""
        total = np.zeros(width + 1, np.float32)
        _add(self.arrays, amounts, total)
        return total[:width]

    def count_into(self, counts: Floats) -> None:
        """Adds how many rows have each column."""
        _count(self.columns, counts)

    def __matmul__(self, weights: Weights) -> Floats:
        products = np.zeros((len(self), weights.rows.shape[1]), np.float32)
        multiply = _multiply_rounded if weights.rows.dtype == np.int8 else _multiply

        def fill(first: int, end: int) -> None:
            terms = tuple(np.empty(_TERMS, kind) for kind in (np.uint32, np.float32, np.int16))
            part = self.values, self.columns, self.bounds[first:]
            multiply(part, weights.rows, weights.scales, cast(_Terms, terms), products[first:end])

        if weights.rows.size:
            cuts = range(_ENTRIES_IN_A_THREAD, len(self.columns), _ENTRIES_IN_A_THREAD)
            firsts = [bisect_left(self.bounds, cut) for cut in cuts]
            each(fill, [0, *firsts], [*firsts, len(self)])
        return products[:, : weights.classes]


class BandedVectors:
    """Compact vectors, cut into bands of columns so that the rows of a table stay in the cache.

    A product takes a seventh less time, which repays the cutting after about ten tables.
    """

    def __init__(self, vectors: Vectors) -> None:
        columns, self._bands = vectors.columns & COLUMN, {}
        for first, end in pairwise(_BANDS):
            places = np.flatnonzero((columns >= first) & (columns < end))
            bits, bounds = vectors.columns[places], places.searchsorted(vectors.bounds)
            self._bands[first] = Vectors(bits.view(np.float32), bits, bounds)

    def __matmul__(self, weights: Weights) -> Floats:
        bands = (band for first, band in self._bands.items() if first < max(len(weights.rows), 1))
        return np.asarray(sum(band @ weights for band in bands))


@step
def _largest(values: Floats) -> np.float32:
    """The greatest absolute value. As integers such floats keep their order, and vectorise."""
    largest = np.int32(0)
    for k in range(len(values)):
        largest = max(largest, np.int32(np.float32(values[k]).view(np.int32) & 0x7FFFFFFF))
    return np.int32(largest).view(np.float32)


@kernel
def _quantise(table: Floats, rows: NDArray[np.int8], scales: Floats) -> None:
    for at in range(len(table)):
        row, out = table[at], rows[at]
        scales[at] = _largest(row) / np.float32(127) + np.float32(1e-20)
        factor = np.float32(1) / scales[at]
        for k in range(len(row)):
            out[k] = np.int32(np.rint(row[k] * factor))


@kernel
def _compact(values: Floats, columns: Codes, out: Codes) -> None:
    for at in range(len(out)):
        bits = np.float32(max(values[at], np.float32(1e-12))).view(np.uint32)
        out[at] = (bits + WIDEST // 2 - columns[at]) & ~COLUMN | columns[at]


@kernel
def _count(columns: Codes, counts: Floats) -> None:
    for column in columns:
        counts[column & COLUMN] += 1


@kernel
def _add(vectors: Arrays, amounts: Floats, total: Floats) -> None:
    (values, columns, bounds), last = vectors, np.uint32(len(total) - 1)
    for row in range(len(amounts)):
        for at in range(np.uintp(bounds[row]), np.uintp(bounds[row + 1])):
            total[min(columns[at] & COLUMN, last)] += amounts[row] * values[at]


@step
def _read_terms(vectors: Arrays, first: int, end: int, scales: Floats, terms: _Terms) -> np.uintp:
    """Reads up to `_TERMS` entries, and returns how many of them the table has a row for."""
    (values, columns, _), (rows, factors, _) = vectors, terms
    size, last = np.uintp(0), np.uint32(len(scales) - 1)
    for at in range(np.uintp(first), np.uintp(min(first + _TERMS, end))):
        column = columns[at] & COLUMN
        row = rows[size] = min(column, last)
        factors[size] = values[at] * scales[row]
        size += np.uintp(column <= last)
    return size


@kernel
def _multiply(vectors: Arrays, table: Floats, scales: Floats, terms: _Terms, out: Floats) -> None:
    bounds, (rows, factors, _), width = vectors[2], terms, table.shape[1]
    for vector in range(len(out)):
        for first in range(bounds[vector], bounds[vector + 1], _TERMS):
            size = _read_terms(vectors, first, bounds[vector + 1], scales, terms)
            add_rows(out[vector], table, rows[:size], factors[:size], 1)
            sums = out[vector, width - width % LANES :]
            for term in range(size if width % LANES else 0):
                rest = table[rows[term], width - width % LANES :]
                for k in range(len(rest)):
                    sums[k] += factors[term] * rest[k]


@kernel
def _multiply_rounded(
    vectors: Arrays, table: NDArray[np.int8], scales: Floats, terms: _Terms, out: Floats
) -> None:
    """Whole factors are twice as quick, and err a tenth as much as the table's own rounding."""
    bounds, (rows, factors, rounded) = vectors[2], terms
    for vector in range(len(out)):
        for first in range(bounds[vector], bounds[vector + 1], _TERMS):
            size = _read_terms(vectors, first, bounds[vector + 1], scales, terms)
            unit = _largest(factors[:size]) / np.float32(_LARGEST_FACTOR) + np.float32(1e-30)
            for term in range(size):
                rounded[term] = np.int32(np.rint(factors[term] / unit))
            add_rows(out[vector], table, rows[:size], rounded[:size], unit)
