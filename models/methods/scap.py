"""Source Code Author Profiles, as Rocha et al. apply them to posts."""

from collections.abc import Sequence

import numpy as np

from samehand.models.methods.base import Groups, Scores
from samehand.models.methods.grams import CHARACTERS, Bag, Keys, pooled_keys
from samehand.models.methods.profiles import commonest
from samehand.models.methods.writing import Writing

PERIODS = 4
_DECAY = 0.5  # from each period to the one before


class Scap:
    """Each author's most frequent character 4-grams, as a set.

    With several periods it is time-aware: each equal run of an author's posts has a profile, and
    the score is their mean, in which older periods weigh less.
    """

    def __init__(self, authors: Groups, size: int = 4000, periods: int = 1) -> None:
        self._size = size
        keys, weights = zip(*(self._by_period(posts, periods) for posts in authors), strict=True)
        self._bag = Bag(keys)
        self._profiles = self._bag.table(keys, weights).T.tocsr()

    def scores(self, series: Groups) -> Scores:
        """Count the n-grams that each series' profile shares with each author's."""
        profiles = self._bag.table([self._profile(posts) for posts in series])
        return np.asarray((profiles @ self._profiles).toarray())

    def _profile(self, posts: Sequence[Writing]) -> Keys:
        return commonest(pooled_keys(posts, CHARACTERS), self._size)

    def _by_period(self, posts: Sequence[Writing], periods: int) -> tuple[Keys, Scores]:
        latest_first = np.argsort([one.post.time for one in posts], kind="stable")[::-1]
        runs = np.array_split(latest_first, min(periods, len(posts)))
        profiles = [self._profile([posts[at] for at in run]) for run in runs]
        weights = _DECAY ** np.arange(len(profiles))
        return np.concatenate(profiles), np.repeat(weights / weights.sum(), [*map(len, profiles)])
