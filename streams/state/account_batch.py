"""The interface through which the stages read and change many accounts at once, as columns."""

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import Bytes, Flags, Indices, kernel
from samehand.models.detection.alpha_spending import MAX_EVIDENCE
from samehand.models.names import plain_key
from samehand.models.records import Post
from samehand.models.text.copies import Hashes
from samehand.streams.state import dedup
from samehand.streams.state.account import Account
from samehand.streams.state.accounts import PAGE_POSTS, Accounts, model_tag
from samehand.streams.state.columns import LazyNames, PostColumns
from samehand.streams.state.details import PostPage
from samehand.streams.state.packed_posts import joined
from samehand.streams.state.table import DEDUP_KEYS, KEY_BYTES, LATEST_POSTS, STRINGS

_Times = NDArray[np.float64]
_FILLING = -1.0  # in place of the newest time on a page that is not yet full
# Dropping a page moves all its account's later keys, so these are added only so many pages ahead.
_PAGES_AT_ONCE = 256  # fewer cost more in calls than they save


class AccountBatch:
    """Some accounts, one to a row. It is valid until their store is next trimmed."""

    def __init__(self, store: Accounts, rows: Indices) -> None:
        self._store, self._table = store, store.table
        self._rows = rows  # of the table

    @staticmethod
    def open(store: Accounts, names: Sequence[str]) -> "AccountBatch":
        """Loads the accounts. Those that do not exist are made once a post is appended."""
        return AccountBatch(store, store.load(names))

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def names(self) -> list[str]:
        """Each account's name."""
        return [*map(self._table.names.__getitem__, self._rows.tolist())]

    def counts(self) -> Indices:
        """Returns how many posts of evidence each account has written."""
        return np.asarray(self._table.columns["count"][self._rows], np.intp)

    def kept(self) -> Indices:
        """Returns how many posts each account keeps."""
        return self._table.kept(self._rows)

    def last_arrivals(self) -> Indices:
        """Returns when each account's latest kept post arrived, or 0."""
        return self._table.arrivals(self._rows, last=True)

    def candidates(self) -> Flags:
        """Returns which accounts passed a model's prefilter at their last test."""
        return np.asarray(self._table.columns["candidate_of"][self._rows] != 0)

    def select(self, rows: Indices | Flags) -> "AccountBatch":
        """Returns a batch of some rows, which may repeat."""
        return AccountBatch(self._store, self._rows[rows])

    def evidence(self, counts: Indices, most: Indices | None = None) -> list[list[Post]]:
        """Returns each account's latest posts, as they were when it had written `counts`."""
        limits = repeat(MAX_EVIDENCE) if most is None else most.tolist()
        accounts = map(Account, repeat(self._table), self._rows.tolist())
        return [*map(self._store.evidence, accounts, counts.tolist(), limits)]

    def note_tests(self, counts: Indices, passed: Flags, model: str) -> None:
        """Records that each account was tested at a count, and whether it passed the prefilter."""
        self._set("tested", counts)
        self._set("candidate_of", passed * (model_tag(model) if model else 0))

    def note_candidates(self, model: str) -> None:
        """Records that every account passed a model's prefilter, outside its sequence of tests."""
        self._set("candidate_of", model_tag(model))

    def note_scored(self) -> None:
        """Records that a score was published for a post of each account."""
        self._set("scored", True)

    def find_new(self, posts: PostColumns, reasons: Bytes) -> Indices:
        """Marks duplicates in `reasons`, and returns the rows of the new posts, by account."""
        order = np.argsort(posts.owners.astype(np.min_scalar_type(len(self))), kind="stable")
        dedup.mark_duplicates(posts, order, self._rows, self._store, reasons)
        return np.asarray(order[reasons[order] == dedup.NEW])

    def append(self, posts: PostColumns, rows: Indices, now: int) -> Indices:
        """Keeps the posts that `find_new` gave. Returns the owner's count as of each."""
        table, size = self._table, len(rows)
        keys, counts = np.empty((size, 3), np.uint64), np.empty(size, np.intp)
        runs, newest = np.empty((3, size), np.intp), np.empty(size)
        given = rows, posts.owners, posts.ids, posts.fingerprints, posts.times, posts.history
        kept = self._rows, table.columns, table.exists, table.changed
        found = _count(given, kept, now, (keys, counts, runs, newest))
        if (posts.handles or posts.indexed) and self._store.skip_indexing():
            posts = posts._replace(handles=LazyNames(), indexed=LazyNames())
        if posts.handles:
            for owner in posts.handles.keys() & posts.owners[rows[runs[1, :found]]].tolist():
                table.details(self._rows.item(owner)).handle = plain_key(posts.handles[owner])
        self._fill_pages(posts, rows, keys, runs[:, :found], newest[:found])
        return counts

    def _fill_pages(
        self, posts: PostColumns, rows: Indices, keys: Hashes, runs: Indices, newest: _Times
    ) -> None:
        """Adds each run of `rows` that `_count` found to its account's latest page and keys."""
        table, is_full = self._table, newest > _FILLING
        packed, places = joined(posts.packed, posts.spans.take(rows, 0))
        indexed = [*map(posts.indexed.get, rows.tolist())] if posts.indexed else []
        if is_full.any():
            full, times = runs.compress(is_full, 1), newest[is_full].tolist()
            for first in range(0, len(times), _PAGES_AT_ONCE):
                some = slice(first, first + _PAGES_AT_ONCE)
                self._add_keys(keys, full[:, some])
                for row, start, end, time in zip(*full[:, some].tolist(), times[some], strict=True):
                    data = packed[places.item(start) : places.item(end)].tobytes()
                    ids = tuple(filter(None, indexed[start:end]))
                    self._store.close_page(row, PostPage(end - start, time, data, ids))
            self._store.write_pages()
            runs = runs.compress(~is_full, 1)
        self._add_keys(keys, runs)
        starts, ends = places[runs[1:]]
        table.strings.extend(runs[0] * STRINGS + LATEST_POSTS, packed, starts, ends - starts)
        for row, start, end in zip(*runs.tolist(), strict=True) if indexed else ():
            table.details(row).latest_indexed += tuple(filter(None, indexed[start:end]))

    def _add_keys(self, keys: Hashes, runs: Indices) -> None:
        cells, (starts, ends) = runs[0] * STRINGS + DEDUP_KEYS, runs[1:] * KEY_BYTES
        self._table.strings.extend(cells, keys.ravel().view(np.uint8), starts, ends - starts)

    def _set(self, column: str, values: object) -> None:
        self._table.columns[column][self._rows] = values
        self._table.changed[self._rows] = True


@kernel
def _count(
    posts: tuple[Indices, Indices, Hashes, Hashes, _Times, Flags],
    table: tuple[Indices, np.ndarray, Flags, Flags],
    now: int,
    results: tuple[Hashes, Indices, Indices, _Times],
) -> int:
    """Counts posts in their accounts' columns, and gives each post's dedup key and count.

    It also cuts them into runs that share a page, and returns how many. A run has its account's
    row, its start and end, and the newest time on its page if it fills that.
    """
    rows, owners, ids, prints, times, history = posts
    table_rows, columns, exists, changed = table
    keys, counts, runs, newest = results
    run = start = 0
    for at, post in enumerate(rows):
        row = table_rows[owners[post]]
        account, time = columns[row], times[post]
        if not exists[row]:
            account["opened"] = now
        exists[row] = changed[row] = True
        if time > 0 and not 0 < account["first_seen"] <= time:
            account["first_seen"] = time
        account["count"] += not history[post]
        account["latest_size"] += 1
        account["latest_newest"] = max(account["latest_newest"], time)
        keys[at, 0], keys[at, 1], keys[at, 2] = ids[post], prints[post], now
        counts[at], newest[run] = account["count"], _FILLING
        if account["latest_size"] == PAGE_POSTS:
            newest[run] = account["latest_newest"]
            account["latest_size"] = account["latest_newest"] = 0
        elif at + 1 < len(rows) and owners[rows[at + 1]] == owners[post]:
            continue
        runs[0, run], runs[1, run], runs[2, run] = row, start, at + 1
        run, start = run + 1, at + 1
    return run
