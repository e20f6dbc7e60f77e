"""The prefilter's running score for each recent account's current window of posts."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from samehand.models.compiled import Flags, Indices, kernel
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.detector import Detector
from samehand.models.records import Post
from samehand.models.scorers.prefilter import Runs
from samehand.models.text.features import Grams
from samehand.models.text.normalising import Texts, prepare
from samehand.streams.state.account_batch import AccountBatch

# They get room in proportion to the cache of accounts, which a worker divides among partitions.
_CACHE_PER_ACCUMULATOR = 1500  # bytes
_MOST_OF_CACHE = 2
_REBUILT_AT_ONCE = 512  # accounts: some are scored while the next are read


class AccumulatorCache:
    """Score accumulators for one version of the model. Lost ones are rebuilt from kept posts."""

    def __init__(self, detector: Detector, cache_bytes: int, executor: Executor) -> None:
        self.detector = detector
        self._executor = executor
        each = max(_CACHE_PER_ACCUMULATOR, detector.accumulator_bytes // _MOST_OF_CACHE)
        self._make_room(cache_bytes // each)

    def discard(self, name: str) -> None:
        """Drops the accumulator of an account whose window changed other than by a new post."""
        if (slot := self._slot_of.get(name)) is not None:
            self._reached[slot] = 0

    def slots(self, names: Sequence[str]) -> Indices:
        """Returns each account's row in `tables`, evicting others to make room."""
        known = self._slot_of
        slots = [known.setdefault(name, len(known)) for name in names]
        if len(known) <= len(self._reached):
            return np.array(slots, np.intp)
        self._evict(len(slots))
        return self.slots(names)

    def restore(self, accounts: AccountBatch, slots: Indices, counts: Indices) -> None:
        """Rebuilds those accumulators that do not stand at these counts of posts."""
        lost, jobs = np.flatnonzero(self._reached[slots] != counts), []
        for first in range(0, len(lost), _REBUILT_AT_ONCE):
            rows = lost[first : first + _REBUILT_AT_ONCE]
            windows = accounts.select(rows).evidence(counts[rows], window_sizes(counts[rows]))
            jobs.append(self._executor.submit(self._accumulate, windows, slots[rows]))
        for job in jobs:
            job.result()
        self._reached[slots] = counts

    def advance(self, slots: Indices, counts: Indices) -> Flags:
        """Counts in the posts that open a window or follow on, and returns which those are."""
        follows = np.empty(len(slots), np.bool_)
        _advance(slots, counts, window_sizes(counts), self._reached, follows)
        return follows

    def _accumulate(self, windows: Sequence[Sequence[Post]], slots: Indices) -> None:
        grams = self.detector.prefilter_grams(texts_of(windows))
        runs = whole_windows(grams, windows)
        runs = runs._replace(slots=slots, measured=~runs.measured)
        self.detector.normalised(grams, runs, slots[:0], self.tables)

    def _make_room(self, accounts: int) -> None:
        self._slot_of: dict[str, int] = {}
        self.tables = self.detector.accumulators(accounts)
        self._reached = np.zeros(accounts, np.intp)  # the count of the last post in each

    def _evict(self, wanted: int) -> None:
        """Keeps the latest of those that hold several posts, which cost most to rebuild."""
        names, reached, tables = list(self._slot_of), self._reached, self.tables
        most = max(min(len(reached) // 2, len(reached) - wanted), 0)
        kept = np.flatnonzero(reached % WINDOW > 2)[::-1][:most]
        self._make_room(max(len(reached), wanted))
        self._slot_of = {names[slot]: at for at, slot in enumerate(kept.tolist())}
        self._reached[: len(kept)] = reached[kept]
        for new, old in zip(self.tables, tables, strict=True):
            new[: len(kept)] = old[kept]


def window_sizes(counts: Indices) -> Indices:
    """Returns how many posts are in the current window of accounts that have written so many."""
    return (counts - 1) % WINDOW + 1


def texts_of(windows: Sequence[Sequence[Post]]) -> Texts:
    """Normalises the posts of several windows, in a row."""
    return prepare([post.text for window in windows for post in window], origins=False)


def whole_windows(grams: Grams, windows: Sequence[Sequence[Post]]) -> Runs:
    """Returns one run of n-grams for each window."""
    bounds = np.array([0, *map(len, windows)]).cumsum()
    return Runs.whole(grams, bounds[:-1], bounds[1:])


@kernel
def _advance(
    slots: Indices, counts: Indices, sizes: Indices, reached: Indices, follows: Flags
) -> None:
    for post in range(len(slots)):
        follows[post] = sizes[post] == 1 or reached[slots[post]] == counts[post] - 1
        if follows[post]:
            reached[slots[post]] = counts[post]
