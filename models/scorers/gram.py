"""Products with a fixed set of sparse samples: BLAS for common columns, an index for the rest."""

from collections.abc import Sequence

import numpy as np

from samehand.models.compiled import Floats, aligned_zeros, kernel, prefetch
from samehand.models.scorers.vectors import COLUMN, Arrays, Vectors, Weights

_DENSE_SHARE = 0.2  # a column that this share of samples has is cheaper as part of a matrix
_FEW_SAMPLES = 16  # a feature's values in all of them fill one cache line


class Gram:
    """Holds samples for multiplying. It is quickest when columns go from common to rare."""

    def __init__(self, parts: Sequence[Vectors], width: int) -> None:
        self._parts, self.width = parts, width
        counts, size = np.zeros(width, np.float32), sum(map(len, parts))
        for part in parts:
            part.count_into(counts)
        self._dense = np.zeros((size, np.count_nonzero(counts > _DENSE_SHARE * size)), np.float32)
        counts[: self._dense.shape[1]] = 0
        bounds = np.append(0, counts.cumsum(dtype=np.intp))
        values, samples = np.empty(bounds[-1], np.float32), np.empty(bounds[-1], np.uint32)
        self._rare = Vectors(values, samples, bounds)  # a row for each column
        free, first = bounds.copy(), 0
        for part in parts:
            _file(part.arrays, first, self._dense, (values, samples, free))
            first += len(part)

    def against(self, parts: Sequence[Vectors]) -> Floats:
        """Returns the products of the parts' rows, end to end, with the samples."""
        dense = np.zeros((sum(map(len, parts)), self._dense.shape[1]), np.float32)
        found = np.zeros((len(dense), len(self._dense)), np.float32)
        if found.size:
            self._add_rare(parts, dense, found, lower=False)
            found += dense @ self._dense.T
        return found

    def lower_triangle(self) -> Floats:
        """Returns the samples' products with each other. The upper triangle is meaningless."""
        found = self._dense @ self._dense.T
        self._add_rare(self._parts, self._dense, found, lower=True)
        return found

    def add_sums(self, amounts: Floats, sums: Floats) -> None:
        """Adds to `sums` a weighted sum of the samples for each column of `amounts`."""
        if amounts.size:
            self._rare.add_product(Weights.exact(amounts), sums)
            sums[: self._dense.shape[1]] += self._dense.T @ amounts

    def _add_rare(self, parts: Sequence[Vectors], dense: Floats, out: Floats, lower: bool) -> None:
        first = 0
        for part in parts:
            rows = slice(first, first + len(part))
            _compare(part.arrays, self._rare.arrays, dense[rows], out[rows], first if lower else -1)
            first = rows.stop


def products(parts: Sequence[Vectors], samples: Sequence[Vectors], width: int) -> Floats:
    """Returns the products of the parts' rows with the samples, which are used only once."""
    size = sum(map(len, samples))
    if not 0 < size <= _FEW_SAMPLES:
        return Gram(samples, width).against(parts)
    table, joined = aligned_zeros((width, _FEW_SAMPLES), np.float32), Vectors.joined(samples)
    table[joined.columns & COLUMN, joined.row_numbers] = joined.values
    weights = Weights.exact(table)
    return np.vstack([(part @ weights)[:, :size] for part in parts])


@kernel
def _file(vectors: Arrays, first: int, dense: Floats, index: Arrays) -> None:
    values, columns, bounds = vectors
    filed_values, samples, free = index
    for row in range(len(bounds) - 1):
        for at in range(bounds[row], bounds[row + 1]):
            column = columns[at] & COLUMN
            if column < dense.shape[1]:
                dense[first + row, column] = values[at]
            else:
                filed_values[free[column]], samples[free[column]] = values[at], first + row
                free[column] += 1


@kernel
def _compare(vectors: Arrays, index: Arrays, dense: Floats, out: Floats, first: int) -> None:
    """Adds the rare columns' products to `out`, and copies the common columns to `dense`.

    If the vectors are the samples from `first` on, only the lower triangle is worked out.
    """
    values, columns, bounds = vectors
    filed_values, samples, places = index
    for row in range(len(out)):
        products, last = out[row], out.shape[1] if first < 0 else first + row
        for at in range(np.uintp(bounds[row]), np.uintp(bounds[row + 1])):
            ahead = places[columns[min(at + np.uintp(6), np.uintp(len(columns) - 1))] & COLUMN]
            for line in range(0, 48, 16):
                prefetch(samples, ahead + line)
                prefetch(filed_values, ahead + line)
            column, value = columns[at] & COLUMN, values[at]
            if column < dense.shape[1]:
                dense[row, column] = value
            for place in range(np.uintp(places[column]), np.uintp(places[column + 1])):
                sample = samples[place]
                if sample > last:
                    break
                products[sample] += value * filed_values[place]
