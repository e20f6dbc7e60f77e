"""How alike two accounts write, where there is no author to learn and accounts are many."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack
from sklearn.preprocessing import normalize

from samehand.models.compiled import Flags, Indices
from samehand.models.features import Vocabulary
from samehand.models.text.batch import TextBatch
from samehand.models.text.lexicon import Lexicon

_COHORT = 400
_VOCABULARY = 50_000
_LEAST_USERS = 0.01  # an n-gram that fewer accounts use is the topic of their thread
_CLOSEST = 5
_AT_ONCE = 2000


class Likeness:
    """The cosine of two accounts' departures from the usual style, in standard deviations.

    Those are taken over each account's cosines with a cohort, as some accounts resemble everyone,
    and long accounts resemble each other.
    """

    def __init__(self, batch: TextBatch) -> None:
        cohort = np.random.default_rng(0).permutation(batch.writers)[:_COHORT]
        self._vectors = vectors = _vectors(batch, cohort)
        usual = vectors.mean(axis=0)
        self._offsets = vectors @ usual - usual @ usual / 2
        squares = vectors.multiply(vectors).sum(axis=1) - 2 * self._offsets
        self._lengths = np.sqrt(np.maximum(squares, 1e-6))
        products = vectors @ np.ascontiguousarray(vectors[cohort].toarray().T)
        cosines = self._cosines(products, np.arange(batch.writers)[:, None], cohort)
        others = np.arange(batch.writers)[:, None] != cohort
        # An account's few closest matches may be its twins, which must not hide each other.
        others &= np.where(others, -cosines, np.inf).argsort().argsort() >= _CLOSEST
        self._sizes = np.log(np.bincount(batch.owners, batch.texts.ends - batch.texts.starts))
        self._trends = _Trends(cosines, self._sizes[cohort], others)

    def of(self, pairs: Indices) -> NDArray[np.float64]:
        """Score each row of `pairs`, which holds two of the batch's writers."""
        products = [
            self._vectors[some[:, 0]].multiply(self._vectors[some[:, 1]]).sum(axis=1)
            for some in np.array_split(pairs, len(pairs) // _AT_ONCE + 1)
        ]
        cosines = self._cosines(np.concatenate(products), *pairs.T)
        both_ways = self._trends.excess(cosines, pairs.T, self._sizes[pairs.T[::-1]])
        return np.asarray(both_ways.mean(axis=0))

    def _cosines(
        self, products: NDArray[np.float32], left: Indices, right: Indices
    ) -> NDArray[np.float32]:
        centred = products - self._offsets[left] - self._offsets[right]
        return np.asarray(centred / self._lengths[left] / self._lengths[right])


class _Trends:
    """For each account, the line through its cosines against how much the other account wrote."""

    def __init__(
        self, cosines: NDArray[np.float32], sizes: NDArray[np.float64], others: Flags
    ) -> None:
        self._centres = np.broadcast_to(sizes, others.shape).mean(axis=1, where=others)
        self._means = cosines.mean(axis=1, where=others)
        x, y = (sizes - self._centres[:, None]) * others, cosines - self._means[:, None]
        self._slopes = (x * y).sum(axis=1) / ((x * x).sum(axis=1) + 1)
        self._spreads = (y - self._slopes[:, None] * x).std(axis=1, where=others) + 1e-6

    def excess(
        self, cosines: NDArray[np.float32], accounts: Indices, sizes: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        usual = self._means[accounts] + self._slopes[accounts] * (sizes - self._centres[accounts])
        return np.asarray((cosines - usual) / self._spreads[accounts])


def _vectors(batch: TextBatch, cohort: Indices) -> csr_array:
    sample = [batch.texts_of(writer) for writer in cohort.tolist()]
    lexicon = Lexicon.learn(sample)
    keys = (np.unique(lexicon.grams(texts).keys) for texts in sample)
    vocabulary = Vocabulary.commonest(keys, _VOCABULARY, 1 << 21)
    rows = []
    for writer in range(batch.writers):
        posts = vocabulary.present(lexicon.grams(batch.texts_of(writer)))
        pooled = vocabulary.pool(posts, np.array([0]), np.array([len(posts)]))
        layout = pooled.values, pooled.columns.astype(np.int32), pooled.bounds.astype(np.int32)
        rows.append(csr_array(layout, (1, len(vocabulary))))
    vectors = vstack(rows, format="csr")
    vectors.sort_indices()
    users = np.bincount(vectors.indices)
    return normalize(vectors[:, np.flatnonzero(users >= _LEAST_USERS * batch.writers)])
