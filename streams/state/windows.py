"""A cache of the prefilter's n-grams for each recent account's current window of posts."""

from collections.abc import Iterable

import numpy as np

from samehand.models.compiled import Flags, Indices, kernel, prefetch, step
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.scorers.prefilter import Slots, Windows
from samehand.streams.state.ragged import bounds_of, gather

# Room is in proportion to the cache of accounts, which a worker divides among partitions.
_CACHE_PER_SLOT, _CACHE_PER_POST, _CACHE_PER_ACCOUNT = 6, 400, 1000  # bytes
_WAYS = 4  # the entries that an account may take
_AHEAD = 8  # posts, whose entries are fetched while an earlier one is added
# Posts and n-grams are numbered from the first ever added, so their numbers never wrap.
_NAME, _COUNT, _LATEST = _ENTRY = range(3)
_START, _SIZE, _TRAITS, _PREVIOUS = _POST = range(4)
_LOST = -1


class WindowCache:
    """Holds posts in ring buffers, where the newest overwrite the oldest.

    Each post is linked to its account's previous one, and a window is put together only for a test.
    The n-grams are those of one lexicon, so they outlast the model's updates within an epoch.
    """

    def __init__(self, cache_bytes: int) -> None:
        self._slots = np.empty(cache_bytes // _CACHE_PER_SLOT + 1, np.uint16)
        self._posts = np.empty((cache_bytes // _CACHE_PER_POST + 1, len(_POST)), np.intp)
        shape = cache_bytes // _CACHE_PER_ACCOUNT // _WAYS + 1, _WAYS, len(_ENTRY)
        self._entries = np.zeros(shape, np.intp)
        self._added = 1, 0  # the next post's number, which no empty entry has, and n-gram's

    def discard(self, names: Iterable[str]) -> None:
        """Drops the windows of accounts that changed other than by a new post."""
        hashes = hash_names(names)
        buckets = hashes % len(self._entries)
        found, ways = np.nonzero(self._entries[buckets, :, _NAME] == hashes[:, None])
        self._entries[buckets[found], ways, _COUNT] = 0

    def add(self, names: Indices, counts: Indices, posts: Windows) -> Indices:
        """Keeps posts, given each one's `hash_names` and count, and returns their numbers."""
        numbers = np.full(len(posts), _LOST)
        columns = names, counts, posts.starts, posts.ends, posts.traits.astype(np.intp)
        cache = self._entries, self._posts, self._slots
        self._added = _add(columns, posts.slots, cache, self._added, numbers)
        return numbers

    def latest(self, names: Indices, counts: Indices) -> Indices:
        """Returns the number of each account's latest post, which must have this count."""
        buckets = self._entries[names % len(self._entries)]
        held = (buckets[..., _NAME] == names[:, None]) & (buckets[..., _COUNT] == counts[:, None])
        return np.asarray(np.where(held, buckets[..., _LATEST], _LOST).max(1))

    def windows(self, lasts: Indices, sizes: Indices) -> tuple[Windows, Flags]:
        """Returns the windows of so many posts that end with these, and which of them are lost."""
        bounds, lost = bounds_of(sizes), np.zeros(len(sizes), np.bool_)
        posts = np.zeros((len(_POST), bounds[-1]), np.intp)
        oldest = self._added[0] - len(self._posts), self._added[1] - len(self._slots)
        _trace(self._posts, oldest, lasts, bounds, posts, lost)
        runs = posts[_START] % len(self._slots), posts[_SIZE]
        slots, places = gather(self._slots.view(np.uint8), *(one * 2 for one in runs))
        each = Windows(slots.view(np.uint16), places[:-1] // 2, places[1:] // 2, posts[_TRAITS])
        return each.pooled(bounds), lost


def hash_names(names: Iterable[str]) -> Indices:
    """Returns the numbers by which the cache knows accounts, in this process and its forks."""
    return np.fromiter(map(hash, names), np.intp)


@kernel
def _add(
    new: tuple[Indices, Indices, Indices, Indices, Indices],
    slots: Slots,
    cache: tuple[Indices, Indices, Slots],
    added: tuple[int, int],
    numbers: Indices,
) -> tuple[int, int]:
    """Numbers each post, unless its window is already lost. Returns the new `added`."""
    (names, counts, firsts, lasts, traits), (entries, posts, ring) = new, cache
    number, head = added
    for at in range(len(names)):
        coming = names[min(at + _AHEAD, len(names) - 1)] % len(entries)
        prefetch(entries, coming * _WAYS * entries.shape[2])
        name, count, own = names[at], counts[at], slots[firsts[at] : lasts[at]]
        bucket = entries[name % len(entries)]
        entry = bucket[_way(bucket, name)]
        follows = entry[_NAME] == name and entry[_COUNT] == count - 1
        if len(own) > len(ring) or not (follows or (count - 1) % WINDOW == 0):
            continue
        if head % len(ring) + len(own) > len(ring):
            head += -head % len(ring)
        room, post = ring[head % len(ring) :], posts[number % len(posts)]
        for slot in range(len(own)):
            room[slot] = own[slot]
        post[_START], post[_SIZE] = head, len(own)
        post[_TRAITS], post[_PREVIOUS] = traits[at], entry[_LATEST]
        entry[_NAME], entry[_COUNT], entry[_LATEST] = name, count, number
        numbers[at], number, head = number, number + 1, head + len(own)
    return number, head


@step
def _way(bucket: Indices, name: int) -> int:
    """The place of the account's own entry, or else of the oldest."""
    oldest = 0
    for way in range(_WAYS):
        if bucket[way, _NAME] == name:
            return way
        if bucket[way, _LATEST] < bucket[oldest, _LATEST]:
            oldest = way
    return oldest


@kernel
def _trace(
    posts: Indices,
    oldest: tuple[int, int],
    lasts: Indices,
    bounds: Indices,
    found: Indices,
    lost: Flags,
) -> None:
    """Follows each window's links, and gives `found` a column for each post that is still held."""
    for window, number in enumerate(lasts):
        for at in range(bounds[window + 1] - 1, bounds[window] - 1, -1):
            post = posts[number % len(posts)]
            if number < max(oldest[0], 1) or post[_START] < oldest[1]:
                lost[window] = True
                break
            for column in range(len(post)):
                found[column, at] = post[column]
            number = post[_PREVIOUS]
