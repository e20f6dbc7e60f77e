"""Products with a fixed set of sparse samples: BLAS for common columns, an index for the rest."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from samehand.models.compiled import Floats, kernel, prefetch
from samehand.models.scorers.vectors import Arrays, Vectors, Weights

_DENSE_SHARE = 0.12  # a column that this share of samples has is cheaper as part of a matrix


class Gram:
    """Holds samples for multiplying. It is quickest when columns go from common to rare."""

    def __init__(self, parts: Sequence[Vectors], width: int) -> None:
        self._parts = parts
        counts, size = np.zeros(width, np.float32), sum(map(len, parts))
        for part in parts:
            counts += part.frequencies(width)
        self._dense = np.zeros((size, np.count_nonzero(counts > _DENSE_SHARE * size)), np.float32)
        counts[: self._dense.shape[1]] = 0
        bounds = np.append(0, counts.cumsum(dtype=np.intp))
        values, samples = np.empty(bounds[-1], np.float32), np.empty(bounds[-1], np.uint32)
        self._rare = Vectors(values, samples, bounds)  # a row for each column
        free, first = bounds.copy(), 0
        for part in parts:
            _file(part.arrays, first, self._dense, (values, samples, free))
            first += len(part)

    def against(self, vectors: Vectors) -> Floats:
        """Vectors by samples."""
        products = np.zeros((len(vectors), len(self._dense)), np.float32)
        dense = np.zeros((len(vectors), self._dense.shape[1]), np.float32)
        _compare(vectors.arrays, self._rare.arrays, dense, products, -1)
        products += dense @ self._dense.T
        return products

    def inverse(self, diagonal: Floats) -> Floats:
        """The inverse of the samples' products with each other, after adding to the diagonal."""
        products, first = self._dense @ self._dense.T, 0
        for part in self._parts:
            rows = slice(first, first + len(part))
            _compare(part.arrays, self._rare.arrays, self._dense[rows], products[rows], first)
            first = rows.stop
        # The second term keeps rounding from spoiling the factorisation when samples are long.
        products[np.diag_indices(first)] += diagonal + 1e-5 * products.diagonal()
        inverse = scipy.linalg.inv(products.T, True, False, assume_a="pos", lower=False)
        return np.ascontiguousarray(inverse.T)

    def combine(self, amounts: Floats) -> Floats:
        """Weighted sums of the samples: columns by the columns of `amounts`."""
        sums = self._rare @ Weights(amounts, np.ones(len(amounts), np.float32), amounts.shape[1])
        sums[: self._dense.shape[1]] = self._dense.T @ amounts
        return sums


@kernel
def _file(vectors: Arrays, first: int, dense: Floats, index: Arrays) -> None:
    values, columns, bounds = vectors
    filed_values, samples, free = index
    for row in range(len(bounds) - 1):
        for at in range(bounds[row], bounds[row + 1]):
            column = columns[at]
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
            ahead = places[columns[min(at + np.uintp(6), np.uintp(len(columns) - 1))]]
            for line in range(0, 48, 16):
                prefetch(samples, ahead + line)
                prefetch(filed_values, ahead + line)
            column, value = columns[at], values[at]
            if column < dense.shape[1]:
                dense[row, column] = value
            for place in range(np.uintp(places[column]), np.uintp(places[column + 1])):
                sample = samples[place]
                if sample > last:
                    break
                products[sample] += value * filed_values[place]
