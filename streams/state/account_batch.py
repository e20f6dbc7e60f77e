"""The interface through which the stages read and change many accounts at once, as columns."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise, repeat

import numpy as np

from samehand.models.compiled import Bytes, Flags, Indices
from samehand.models.detection.alpha_spending import MAX_EVIDENCE
from samehand.models.records import Post
from samehand.streams.state import dedup
from samehand.streams.state.account import Account
from samehand.streams.state.accounts import Accounts, PackedPosts
from samehand.streams.state.columns import PostColumns


class AccountBatch:
    """Some accounts, one to a row. It is valid until their store is next trimmed."""

    def __init__(self, store: Accounts, records: Sequence[Account]) -> None:
        self._store = store
        self._records = records

    @staticmethod
    def open(store: Accounts, names: Sequence[str], now: int) -> "AccountBatch":
        """Loads the accounts. Those that do not exist are made once a post is appended."""
        known = store.load(names)
        return AccountBatch(store, [known.get(name) or Account(name, now) for name in names])

    def __len__(self) -> int:
        return len(self._records)

    @cached_property
    def names(self) -> list[str]:
        """Each account's name."""
        return [account.name for account in self._records]

    def counts(self) -> Indices:
        """Returns how many posts of evidence each account has written."""
        return np.array([account.count for account in self._records], np.intp)

    def where(self, test: Callable[[Account], object]) -> Flags:
        """Returns which accounts pass a test."""
        return np.array([bool(test(account)) for account in self._records], np.bool_)

    def select(self, rows: Indices | Flags) -> "AccountBatch":
        """Returns a batch of some rows, which may repeat."""
        places = np.arange(len(self))[rows].tolist()
        return AccountBatch(self._store, [self._records[row] for row in places])

    def evidence(self, counts: Indices, most: Indices | None = None) -> list[list[Post]]:
        """Returns each account's latest posts, as they were when it had written `counts`."""
        limits = repeat(MAX_EVIDENCE) if most is None else most.tolist()
        return [*map(self._store.evidence, self._records, counts.tolist(), limits)]

    def note_tests(self, counts: Indices, passed: Flags, model: str) -> None:
        """Records that each account was tested at a count, and whether it passed the prefilter."""
        touch = self._store.touch
        for account, count, is_candidate in zip(
            self._records, counts.tolist(), passed.tolist(), strict=True
        ):
            account.tested = count
            account.candidate_of = model if is_candidate else ""
            touch(account)

    def note_candidates(self, model: str) -> None:
        """Records that every account passed a model's prefilter, outside its sequence of tests."""
        tested = np.array([account.tested for account in self._records], np.intp)
        self.note_tests(tested, np.ones(len(self), np.bool_), model)

    def note_scored(self) -> None:
        """Records that a score was published for a post of each account."""
        for account in self._records:
            account.scored = True
            self._store.touch(account)

    def find_new(self, posts: PostColumns, reasons: Bytes) -> Indices:
        """Marks duplicates in `reasons`, and returns the rows of the new posts, by account."""
        order = np.argsort(posts.owners.astype(np.min_scalar_type(len(self))), kind="stable")
        dedup.mark_duplicates(posts, order, self._records, self._store, reasons)
        return np.asarray(order[reasons[order] == dedup.NEW])

    def append(self, posts: PostColumns, rows: Indices, now: int) -> Indices:
        """Keeps the posts that `find_new` gave. Returns the owner's count as of each."""
        store, owners, times = self._store, posts.owners[rows], posts.times[rows]
        bounds = owners.searchsorted(np.arange(len(self) + 1))
        totals = np.append(0, (~posts.history[rows]).cumsum())
        counts = (self.counts() - totals[bounds[:-1]])[owners] + totals[1:]
        earliest = np.full(len(self), np.inf)
        np.minimum.at(earliest, owners, np.where(times > 0, times, np.inf))

        packed = _packed(posts, rows, now)
        runs = pairwise(bounds.tolist()), np.diff(totals[bounds]).tolist(), earliest.tolist()
        for account, (start, stop), written, first in zip(self._records, *runs, strict=True):
            if start < stop:
                store.keep(account, packed, start, stop)
                account.count += written
                if first < (account.first_seen or math.inf):
                    account.first_seen = first
        store.write_pages()
        return np.asarray(counts)


def _packed(posts: PostColumns, rows: Indices, now: int) -> PackedPosts:
    keys = np.empty((len(rows), 3), np.uint64)
    keys[:, 0], keys[:, 1], keys[:, 2] = posts.ids[rows], posts.fingerprints[rows], now
    indexed = [posts.indexed.get(row, "") for row in rows.tolist()] if posts.indexed else []
    return PackedPosts(keys.tobytes(), *posts.repacked(rows), posts.times[rows].tolist(), indexed)
