"""N-gram profiles, which Sukhoparov names: Cavnar and Trenkle's out-of-place measure."""

from collections.abc import Sequence

import numpy as np

from samehand.models.methods.base import Groups, Scores
from samehand.models.methods.grams import Bag, Keys, pooled_keys

_FAMILIES = ("character 1-grams", "character 2-grams", "character 3-grams")


def commonest(keys: Keys, size: int) -> Keys:
    """Return a profile: the most frequent keys, in order."""
    distinct, counts = np.unique(keys, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:size]]


class RankProfiles:
    """Each author's commonest n-grams, by rank."""

    def __init__(
        self, authors: Groups, size: int = 3000, families: Sequence[str] = _FAMILIES
    ) -> None:
        self._size, self._families = size, families
        profiles = self._profiles(authors)
        self._bag = Bag(profiles)
        ranks = [np.arange(1.0, len(profile) + 1) for profile in profiles]
        self._ranks = self._bag.table(profiles, ranks).T.tocsr()

    def scores(self, series: Groups) -> Scores:
        """Return minus the sum of how far each n-gram of a series is from its author's rank."""
        return -np.array([self._distances(profile) for profile in self._profiles(series)])

    def _profiles(self, groups: Groups) -> list[Keys]:
        return [commonest(pooled_keys(posts, self._families), self._size) for posts in groups]

    def _distances(self, profile: Keys) -> Scores:
        columns, known = self._bag.columns(profile)
        theirs = self._ranks[columns].toarray() * known[:, None]
        apart = np.abs(theirs - np.arange(1, len(profile) + 1)[:, None])
        return np.asarray(np.where(theirs > 0, apart, self._size).sum(axis=0))
