"""Rocha et al.'s random forest, which also tells how much each family of features matters."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from samehand.models.methods.base import Groups, Scores, each_post, flat, means, owners
from samehand.models.methods.grams import CHARACTERS, TAGS, WORDS, PostCounts, family_names

_MOST_VOTES = 2_000_000  # a tree's posts times authors, as each leaf holds a share for each


class Forest:
    """A random forest on single posts' counts of n-grams."""

    def __init__(
        self, authors: Groups, families: Sequence[str] = CHARACTERS + WORDS + TAGS, trees: int = 100
    ) -> None:
        self._families = families
        self._counts = PostCounts(authors, families)
        posts = flat(authors)
        drawn = min(_MOST_VOTES // len(authors), len(posts))
        self._forest = RandomForestClassifier(trees, max_samples=drawn, random_state=0)
        self._forest.fit(self._counts(posts), owners(authors))

    def scores(self, series: Groups) -> Scores:
        """Return the mean share of the trees' votes."""
        votes = each_post(lambda posts: self._forest.predict_proba(self._counts(posts)), series)
        return means(votes, series)

    def importance(self) -> dict[str, float]:
        """Return each family's share of the decrease in impurity."""
        names, shares = family_names(self._counts.bag.keys), self._forest.feature_importances_
        return {family: float(np.sum(shares[names == family])) for family in self._families}
