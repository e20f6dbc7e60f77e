"""A cache of the prefilter's n-grams for each recent account's current window of posts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import Flags, Indices, kernel, step
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.scorers.prefilter import Slots, Windows

# Room is in proportion to the cache of accounts, which a worker divides among partitions.
_CACHE_PER_SLOT, _CACHE_PER_ACCOUNT = 6, 1000  # bytes
_WAYS = 4  # the entries that an account may take
# An entry's columns. Places count from the first n-gram ever written, and never wrap.
_NAME, _COUNT, _LIMIT, _START, _END, _TRAITS = _COLUMNS = range(6)
_LOST = -1


class WindowCache:
    """Holds windows in a ring buffer, where the newest overwrite the oldest.

    The n-grams are those of one lexicon, so they outlast the model's updates within an epoch.
    """

    def __init__(self, cache_bytes: int) -> None:
        self._ring = np.empty(cache_bytes // _CACHE_PER_SLOT + 1, np.uint16)
        shape = cache_bytes // _CACHE_PER_ACCOUNT // _WAYS + 1, _WAYS, len(_COLUMNS)
        self._entries = np.zeros(shape, np.intp)
        self._head = 0

    def discard(self, names: Iterable[str]) -> None:
        """Drops the windows of accounts that changed other than by a new post."""
        hashes = hash_names(names)
        buckets = hashes % len(self._entries)
        found, ways = np.nonzero(self._entries[buckets, :, _NAME] == hashes[:, None])
        self._entries[buckets[found], ways, _COUNT] = 0

    def add(self, names: Indices, counts: Indices, posts: Windows) -> tuple[Windows, Flags]:
        """Appends posts to their accounts' windows, given each one's `hash_names` and count.

        Returns the window as of each post, valid until the next call, and which of those are lost.
        """
        found = np.full((len(posts), len(_COLUMNS)), _LOST)
        columns = names, counts, posts.starts, posts.ends, posts.traits.astype(np.intp)
        self._head = _add(columns, posts.slots, self._entries, self._ring, self._head, found)
        return self._windows(found)

    def get(self, names: Indices, counts: Indices) -> tuple[Windows, Flags]:
        """Returns the accounts' windows as of these counts of posts, and which of them are lost."""
        buckets = self._entries[names % len(self._entries)]
        held = (buckets[..., _NAME] == names[:, None]) & (buckets[..., _COUNT] == counts[:, None])
        found = buckets[np.arange(len(names)), held.argmax(1)]
        return self._windows(np.where(held.any(1, keepdims=True), found, _LOST))

    def _windows(self, entries: Indices) -> tuple[Windows, Flags]:
        starts, ends, traits = entries[:, _START:].T
        lost, firsts = starts < max(self._head - len(self._ring), 0), starts % len(self._ring)
        return Windows(self._ring, firsts, firsts + ends - starts, traits.astype(np.uint32)), lost


def hash_names(names: Iterable[str]) -> Indices:
    """Returns the numbers by which the cache knows accounts. They hold only in this process."""
    return np.fromiter(map(hash, names), np.intp)


@kernel
def _add(
    posts: tuple[Indices, Indices, Indices, Indices, Indices],
    slots: Slots,
    entries: Indices,
    ring: Slots,
    head: int,
    found: Indices,
) -> int:
    """Copies each post's entry to `found`, unless its window is lost. Returns the new head."""
    names, counts, firsts, lasts, traits = posts
    for post in range(len(names)):
        name, count, new = names[post], counts[post], slots[firsts[post] : lasts[post]]
        bucket = entries[name % len(entries)]
        entry = bucket[_way(bucket, name)]
        if (count - 1) % WINDOW == 0:
            entry[_NAME], entry[_TRAITS] = name, 0
            entry[_START] = entry[_END] = entry[_LIMIT] = head
        elif entry[_NAME] != name or entry[_COUNT] != count - 1 or entry[_START] < head - len(ring):
            continue
        size = entry[_END] - entry[_START]
        if entry[_END] + len(new) > entry[_LIMIT]:  # it moves to the head, with room to double
            room = 2 * size + len(new)
            if room > len(ring):
                entry[_COUNT] = 0
                continue
            if head % len(ring) + room > len(ring):
                head += -head % len(ring)
            _copy(ring[entry[_START] % len(ring) :][:size], ring[head % len(ring) :])
            entry[_START], entry[_LIMIT], head = head, head + room, head + room
        _copy(new, ring[entry[_START] % len(ring) + size :])
        entry[_COUNT], entry[_END] = count, entry[_START] + size + len(new)
        entry[_TRAITS] += traits[post]
        _copy(entry, found[post])
    return head


@step
def _copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@step
def _way(bucket: Indices, name: int) -> int:
    """The place of the account's own entry, or else of the oldest."""
    oldest = 0
    for way in range(_WAYS):
        if bucket[way, _NAME] == name:
            return way
        if bucket[way, _LIMIT] < bucket[oldest, _LIMIT]:
            oldest = way
    return oldest
