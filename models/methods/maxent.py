"""Ishikawa et al.'s identifier: a maximum-entropy classifier for each author."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegression

from samehand.models.methods import prefixspan
from samehand.models.methods.base import Groups, Scores, each_post, flat, means, owners
from samehand.models.methods.grams import Bag, keys_of
from samehand.models.methods.writing import Writing

FAMILIES = ("morphemes", "numbered morphemes", "trigrams", "numbered trigrams", "heads", "tails")


def product_rule(log_odds: Scores, series: Groups) -> Scores:
    """Pool the posts' log odds as the geometric mean of P, less one unless ∏P > ∏(1 − P).

    The paper scores every rejected author zero. Here they stay in order, below those accepted.
    """
    return np.asarray(np.exp(means(log_expit(log_odds), series)) - (means(log_odds, series) <= 0))


class MaxEnt:
    """A classifier for each author, trained on their posts against as many of the others'."""

    def __init__(self, authors: Groups) -> None:
        posts, author_of = flat(authors), owners(authors)
        self._bag = Bag([keys_of(post, FAMILIES) for post in posts])
        mined = prefixspan.mine(_sentences(posts))
        self._patterns = {pattern: column for column, pattern in enumerate(mined)}
        features, rng = self._features(posts, mined), np.random.default_rng(0)
        fits = [_fit(features, author_of == author, rng) for author in range(len(authors))]
        self._weights = vstack([weights for weights, _ in fits]).T.tocsr()
        self._biases = np.array([bias for _, bias in fits])

    def scores(self, series: Groups) -> Scores:
        """Return scores that are above zero where the author's classifier accepts the series."""
        return product_rule(each_post(self._log_odds, series), series)

    def _log_odds(self, posts: Sequence[Writing]) -> Scores:
        features = self._features(posts, prefixspan.find(_sentences(posts), list(self._patterns)))
        return np.asarray((features @ self._weights).toarray() + self._biases)

    def _features(
        self, posts: Sequence[Writing], found: dict[prefixspan.Pattern, set[int]]
    ) -> csr_array:
        post_of = np.repeat(np.arange(len(posts)), [len(post.morphemes) for post in posts])
        rows = post_of[[sentence for holders in found.values() for sentence in holders]]
        columns = [self._patterns[pattern] for pattern, holders in found.items() for _ in holders]
        places = rows.astype(np.int32), np.array(columns, np.int32)
        patterns = csr_array((np.ones(len(rows)), places), (len(posts), len(self._patterns)))
        grams = self._bag.table([keys_of(post, FAMILIES) for post in posts])
        return hstack([grams, patterns], format="csr").sign()


def _sentences(posts: Sequence[Writing]) -> list[list[str]]:
    return [sentence for post in posts for sentence in post.morphemes]


def _fit(
    features: csr_array, own: NDArray[np.bool_], rng: np.random.Generator
) -> tuple[csr_array, float]:
    others = rng.permutation(np.flatnonzero(~own))[: own.sum()]
    rows = np.append(np.flatnonzero(own), others)
    sample = features[rows]
    used, columns = np.unique(sample.indices, return_inverse=True)
    narrow = csr_array((sample.data, columns.astype(np.int32), sample.indptr))
    model = LogisticRegression(solver="liblinear", random_state=0).fit(narrow, own[rows])
    weights = csr_array((model.coef_[0], used, [0, len(used)]), (1, features.shape[1]))
    return weights, model.intercept_[0]
