"""The first stage, for one partition: which accounts are worth judging."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Flags, Indices, kernel
from samehand.models.detection.alpha_spending import WINDOW, is_test
from samehand.models.detection.detector import Detector, PostFeatures
from samehand.models.records import Post
from samehand.models.scorers.prefilter import Runs
from samehand.models.spreading import Start
from samehand.models.text.features import Grams
from samehand.models.text.normalising import Texts, prepare
from samehand.streams.state.account import Account
from samehand.streams.state.accounts import Accounts

# Tallies get room in proportion to the cache of accounts, which a worker divides among partitions.
_CACHE_PER_ACCUMULATOR = 1500  # bytes
_MOST_OF_CACHE = 2
_REBUILT_AT_ONCE = 512  # accounts: some are tallied while the next are read
_TEST_IN_WINDOW = np.array([is_test(count) for count in range(WINDOW + 1)])


class Arrivals(NamedTuple):
    """Some accounts, and their new posts that are evidence, in order."""

    accounts: Sequence[Account]
    places: Indices  # among all the posts
    owners: Indices  # among the accounts
    counts: Indices  # each owner's, once it had the post


class PrefilterState:
    """Keeps a tally of each recent account's window. Tallies are a cache, which posts can rebuild.

    One that is lost is rebuilt only at the account's next look, since nothing is decided before.
    """

    def __init__(self, detector: Detector, accounts: Accounts, start: Start) -> None:
        self._start = start
        self.detector = detector
        self._accounts = accounts
        each = max(_CACHE_PER_ACCUMULATOR, detector.accumulator_bytes // _MOST_OF_CACHE)
        self._make_room(accounts.cache_bytes // each)

    def forget(self, name: str) -> None:
        """Drops the tally of an account whose window changed other than by a screened post."""
        if (slot := self._slot_of.get(name)) is not None:
            self._reached[slot] = 0

    def follow(
        self, features: PostFeatures, arrivals: Arrivals, rate: float
    ) -> tuple[Indices, Flags]:
        """Which of the arrivals are looks, and whether each of those is promising."""
        accounts, places, owners, counts = arrivals
        slots, sizes = self._slots(accounts), _sizes(counts)
        looks = np.where(counts > WINDOW, sizes == WINDOW, _TEST_IN_WINDOW[sizes])
        before = np.full(len(accounts), counts.max())
        np.minimum.at(before, owners, counts - 1)
        lost = np.zeros(len(accounts), np.bool_)
        lost[owners[looks]] = True
        lost &= (before % WINDOW > 0) & (self._reached[slots] != before)
        self._rebuild([*compress(accounts, lost.tolist())], slots[lost], before[lost])
        slots, kept = slots[owners], np.empty(len(owners), np.bool_)
        _advance(slots, counts, sizes, self._reached, kept)
        places, bounds = places[kept], features.grams.bounds
        runs = Runs(bounds[places], bounds[places + 1], slots[kept], sizes[kept] == 1, looks[kept])
        promising = self.detector.prefilter(
            features.grams, runs, counts[looks], self._accumulators, rate
        )
        return np.flatnonzero(looks), promising

    def look_now(self, accounts: Sequence[Account], rate: float) -> Flags:
        """Whether each account is promising on its window so far."""
        slots, counts = self._slots(accounts), np.array([one.count for one in accounts], np.intp)
        lost = np.flatnonzero(self._reached[slots] != counts)
        self._rebuild([accounts[at] for at in lost.tolist()], slots[lost], counts[lost])
        nothing, no = np.zeros_like(slots), np.zeros(len(slots), np.bool_)
        runs = Runs(nothing, nothing, slots, no, ~no)
        return self.detector.prefilter(
            self.detector.prefilter_grams(_texts([])), runs, counts, self._accumulators, rate
        )

    def look_afresh(
        self, windows: Sequence[Sequence[Post]], rate: float
    ) -> tuple[Flags, PostFeatures]:
        """Whether each run of posts is promising."""
        features = self.detector.features(_texts(windows))
        runs, sizes = _whole(features.grams, windows), np.array([*map(len, windows)], np.intp)
        accumulators = self.detector.accumulators(len(windows))
        return self.detector.prefilter(
            features.grams, runs, sizes.clip(1), accumulators, rate
        ), features

    def _rebuild(self, accounts: Sequence[Account], slots: Indices, counts: Indices) -> None:
        waits = []
        for first in range(0, len(accounts), _REBUILT_AT_ONCE):
            part = slice(first, first + _REBUILT_AT_ONCE)
            sizes = _sizes(counts[part]).tolist()
            windows = [*map(self._accounts.evidence, accounts[part], counts[part].tolist(), sizes)]
            waits.append(self._start(self._accumulate, windows, slots[part]))
        for wait in waits:
            wait()
        self._reached[slots] = counts

    def _accumulate(self, windows: Sequence[Sequence[Post]], slots: Indices) -> None:
        grams = self.detector.prefilter_grams(_texts(windows))
        runs = _whole(grams, windows)
        runs = runs._replace(slots=slots, measured=~runs.measured)
        self.detector.normalised(grams, runs, slots[:0], self._accumulators)

    def _make_room(self, accounts: int) -> None:
        self._slot_of: dict[str, int] = {}
        self._accumulators = self.detector.accumulators(accounts)
        self._reached = np.zeros(accounts, np.intp)  # the count of the last post in each tally

    def _slots(self, accounts: Sequence[Account]) -> Indices:
        known = self._slot_of
        slots = [known.setdefault(one.name, len(known)) for one in accounts]
        if len(known) <= len(self._reached):
            return np.array(slots, np.intp)
        self._evict(len(slots))
        return self._slots(accounts)

    def _evict(self, wanted: int) -> None:
        """Keeps the latest of the tallies that hold several posts, which cost most to rebuild."""
        names, reached, accumulators = list(self._slot_of), self._reached, self._accumulators
        most = max(min(len(reached) // 2, len(reached) - wanted), 0)
        kept = np.flatnonzero(reached % WINDOW > 2)[::-1][:most]
        self._make_room(max(len(reached), wanted))
        self._slot_of = {names[slot]: at for at, slot in enumerate(kept.tolist())}
        self._reached[: len(kept)] = reached[kept]
        for new, old in zip(self._accumulators, accumulators, strict=True):
            new[: len(kept)] = old[kept]


def _texts(windows: Sequence[Sequence[Post]]) -> Texts:
    return prepare([post.text for window in windows for post in window], origins=False)


def _whole(grams: Grams, windows: Sequence[Sequence[Post]]) -> Runs:
    bounds = np.array([0, *map(len, windows)]).cumsum()
    return Runs.whole(grams, bounds[:-1], bounds[1:])


def _sizes(counts: Indices) -> Indices:
    """How many posts are in the window of an account that has written so many."""
    return (counts - 1) % WINDOW + 1


@kernel
def _advance(
    slots: Indices, counts: Indices, sizes: Indices, reached: Indices, kept: Flags
) -> None:
    """Keeps the posts that open a window, or follow on from their account's tally."""
    for post in range(len(slots)):
        kept[post] = sizes[post] == 1 or reached[slots[post]] == counts[post] - 1
        if kept[post]:
            reached[slots[post]] = counts[post]
