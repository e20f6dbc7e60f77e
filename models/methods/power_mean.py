"""The Power Mean SVM of Wu, which Rocha et al. found best."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from samehand.models.methods.base import Groups, Scores, each_post, flat, margins, means, owners
from samehand.models.methods.grams import CHARACTERS, TAGS, WORDS, PostCounts
from samehand.models.methods.writing import Writing

HIGHEST_COUNT = 6


def embed(counts: csr_array, power: float) -> csr_array:
    """Return rows whose products are exactly the kernel Σ ((xᵖ + yᵖ) / 2)^(1/p), for p < 0.

    Counts take few values, so the kernel among those values has a Cholesky factor, whose rows
    stand in for them. It is triangular, and so a count of one still takes just one entry.
    """
    powers = np.arange(1.0, HIGHEST_COUNT + 1) ** power
    factor = np.linalg.cholesky((np.add.outer(powers, powers) / 2) ** (1 / power))
    levels = np.minimum(counts.data, HIGHEST_COUNT).astype(np.intp) - 1
    parts = []
    for column in factor.T:
        parts.append(
            csr_array((column[levels], counts.indices, counts.indptr), counts.shape, copy=True)
        )
        parts[-1].eliminate_zeros()
    return hstack(parts, format="csr")


class PowerMeanSvm:
    """One SVM for each author against the rest, with the kernel scaled to one on its diagonal."""

    def __init__(
        self,
        authors: Groups,
        families: Sequence[str] = CHARACTERS + WORDS + TAGS,
        power: float = -1,
    ) -> None:
        self._counts, self._power = PostCounts(authors, families), power
        features = normalize(embed(self._counts(flat(authors)), power))
        self._used = np.flatnonzero(
            np.bincount(features.indices, minlength=1) + (features.nnz == 0)
        )
        self._svm = LinearSVC(loss="hinge", C=10, tol=0.1, max_iter=200, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._svm.fit(features[:, self._used], owners(authors))

    def scores(self, series: Groups) -> Scores:
        """Return the posts' mean margin."""
        return means(each_post(self._margins, series), series)

    def _margins(self, posts: Sequence[Writing]) -> Scores:
        features = normalize(embed(self._counts(posts), self._power))
        return margins(self._svm, features[:, self._used])
