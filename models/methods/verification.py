"""Rocha et al.'s open-set verification: did one author write these two posts?"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from samehand.models.methods.base import Groups, Scores, flat
from samehand.models.methods.grams import Bag, keys_of
from samehand.models.methods.rbf import decisions
from samehand.models.methods.writing import Writing
from samehand.models.methods.wsvm import WeibullSvm

PairIndices = NDArray[np.intp]  # two rows of places in a list of posts

TRAINING_PAIRS = 600  # of each kind
_FAMILIES = (*(f"character {n}-grams" for n in range(1, 5)), "word 1-grams", "heads", "tails")
_PAIRS_SCORED = 12  # for each series and author


class RbfSvm(SVC):  # type: ignore[misc]
    """An SVM whose probabilities are the logistic function of its margins."""

    def predict_proba(self, points: Scores) -> Scores:
        """Return columns for negative and positive."""
        margins = decisions(self, points)
        return np.asarray(expit(np.column_stack([-margins, margins])))


CLASSIFIERS: dict[str, Callable[[], Any]] = {
    "w-svm": WeibullSvm,
    "rbf-svm": partial(RbfSvm, gamma="auto"),
    "logistic": LogisticRegression,
}


def sample_pairs(
    authors: Groups, count: int, seed: int = 0
) -> tuple[PairIndices, NDArray[np.bool_]]:
    """Draw `count` pairs by one author, then as many by two, and say which are by one."""
    rng = np.random.default_rng(seed)
    sizes = np.array([len(posts) for posts in authors])
    same = np.arange(2 * count) < count
    first = rng.integers(len(authors), size=2 * count)
    second = (first + np.where(same, 0, rng.integers(1, len(authors), 2 * count))) % len(authors)
    left = rng.integers(sizes[first])
    right = (left + rng.integers(1, np.maximum(sizes[second], 2))) % sizes[second]
    starts = sizes.cumsum() - sizes
    return np.array([starts[first] + left, starts[second] + right]), same


class PairVerifier:
    """A classifier of whether one author wrote both posts of a pair.

    A pair is described by its cosine in each family of n-grams, and its gaps in a few statistics.
    """

    def __init__(self, authors: Groups, classifier: str) -> None:
        self._authors = authors
        posts = flat(authors)
        self._spaces = {family: Space(posts, family) for family in _FAMILIES}
        pairs, same = sample_pairs(authors, TRAINING_PAIRS)
        points = self._describe(posts, posts, pairs)
        self._scaler = StandardScaler().fit(points)
        self._classifier = CLASSIFIERS[classifier]().fit(self._scaler.transform(points), same)

    def probabilities(
        self, left: Sequence[Writing], right: Sequence[Writing], pairs: PairIndices
    ) -> Scores:
        """Return the probability that one author wrote each pair of a left and a right post."""
        points = self._scaler.transform(self._describe(left, right, pairs))
        return np.asarray(self._classifier.predict_proba(points)[:, 1])

    def scores(self, series: Groups) -> Scores:
        """Return the mean probability over some pairs of a series' post and an author's."""
        left = [post for posts in series for post in _spread(posts)]
        right = [post for posts in self._authors for post in _spread(posts)]
        rows, columns, turns = np.indices((len(series), len(self._authors), _PAIRS_SCORED))
        pairs = (np.array([rows, columns]) * _PAIRS_SCORED + turns).reshape(2, -1)
        return np.asarray(self.probabilities(left, right, pairs).reshape(rows.shape).mean(axis=2))

    def _describe(
        self, left: Sequence[Writing], right: Sequence[Writing], pairs: PairIndices
    ) -> Scores:
        cosines = [space.cosines(left, right, pairs) for space in self._spaces.values()]
        gaps = np.abs(_statistics(left)[pairs[0]] - _statistics(right)[pairs[1]])
        return np.sqrt(np.column_stack([*cosines, gaps]))


class Space:
    """TF-IDF vectors in one family of n-grams."""

    def __init__(self, posts: Sequence[Writing], family: str) -> None:
        self._family = (family,)
        keys = [keys_of(post, self._family) for post in posts]
        self._bag = Bag(keys)
        self._weights = TfidfTransformer(sublinear_tf=True).fit(self._bag.table(keys))

    def cosines(
        self, left: Sequence[Writing], right: Sequence[Writing], pairs: PairIndices
    ) -> Scores:
        """Return the cosine of each pair of a left and a right post."""
        first, second = self._vectors(left), self._vectors(right)
        blocks = np.array_split(pairs, pairs.shape[1] // 20_000 + 1, axis=1)
        return np.concatenate([np.ravel(first[a].multiply(second[b]).sum(1)) for a, b in blocks])

    def _vectors(self, posts: Sequence[Writing]) -> Any:
        keys = [keys_of(post, self._family) for post in posts]
        return self._weights.transform(self._bag.table(keys))


def _spread(posts: Sequence[Writing]) -> list[Writing]:
    return [posts[turn * len(posts) // _PAIRS_SCORED] for turn in range(_PAIRS_SCORED)]


def _statistics(posts: Sequence[Writing]) -> Scores:
    """Log length, words and sentences for each character, and the share of each kind of them."""
    kinds = str.isupper, str.isalpha, str.isspace
    sizes = np.array([len(post.text) for post in posts])
    counts = [
        [len(post.words), len(post.sentences), *(sum(map(kind, post.text)) for kind in kinds)]
        for post in posts
    ]
    return np.column_stack([np.log(sizes), np.array(counts) / sizes[:, None]])
