"""The interface through which the stages read and change many accounts at once, as columns."""

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from samehand.models.compiled import Bytes, Flags, Indices
from samehand.models.detection.alpha_spending import MAX_EVIDENCE
from samehand.models.records import Post
from samehand.streams.state import dedup
from samehand.streams.state.account import Account
from samehand.streams.state.accounts import PAGE_POSTS, Accounts, model_tag
from samehand.streams.state.columns import PostColumns
from samehand.streams.state.ragged import bounds_of, gather
from samehand.streams.state.table import DEDUP_KEYS, KEY_BYTES, LATEST_POSTS, STRINGS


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
        owners, table = posts.owners[rows], self._table
        bounds = bounds_of(np.bincount(owners, minlength=len(self)))
        totals, before = bounds_of(~posts.history[rows]), self.counts()
        counts = (before - totals[bounds[:-1]])[owners] + totals[1:]

        posted = np.flatnonzero(np.diff(bounds))
        accounts, bounds = self.select(posted), np.append(bounds[posted], len(rows))
        accounts._set("count", before[posted] + np.diff(totals[bounds]))
        table.columns["opened"][accounts._rows[~table.exists[accounts._rows]]] = now
        table.exists[accounts._rows] = True

        times = posts.times[rows]
        earliest = np.minimum.reduceat(np.where(times > 0, times, np.inf), bounds[:-1])
        known = table.columns["first_seen"][accounts._rows]
        earlier = earliest < np.where(known > 0, known, np.inf)
        accounts._set("first_seen", np.where(earlier, earliest, known))

        for owner in posts.handles.keys() & posted.tolist() if posts.handles else ():
            table.details(self._rows.item(owner)).handle = posts.handles[owner]
        accounts._fill_pages(posts, rows, bounds, now)
        return np.asarray(counts)

    def _fill_pages(self, posts: PostColumns, rows: Indices, bounds: Indices, now: int) -> None:
        """Adds each account's run of `rows` to its latest page, a page at a time."""
        table, times = self._table, np.append(posts.times[rows], 0)
        sizes, newest = table.columns["latest_size"], table.columns["latest_newest"]
        packed, places = gather(posts.packed, posts.bounds[rows], np.diff(posts.bounds)[rows])
        keys = np.empty((len(rows), 3), np.uint64)
        keys[:, 0], keys[:, 1], keys[:, 2] = posts.ids[rows], posts.fingerprints[rows], now
        indexed = [*map(posts.indexed.get, rows.tolist())] if posts.indexed else []
        accounts, starts, stops = self._rows, bounds[:-1], bounds[1:]
        while len(accounts):
            ends = np.minimum(stops, starts + PAGE_POSTS - sizes[accounts])
            runs = keys.ravel().view(np.uint8), starts * KEY_BYTES, (ends - starts) * KEY_BYTES
            table.strings.extend(accounts * STRINGS + DEDUP_KEYS, *runs)
            runs = packed, places[starts], places[ends] - places[starts]
            table.strings.extend(accounts * STRINGS + LATEST_POSTS, *runs)
            sizes[accounts] = sizes[accounts] + ends - starts
            latest = np.maximum.reduceat(times, np.column_stack((starts, ends)).ravel())[::2]
            newest[accounts] = np.maximum(newest[accounts], latest)
            if indexed:
                for account, start, end in np.column_stack((accounts, starts, ends)).tolist():
                    ids = tuple(filter(None, indexed[start:end]))
                    table.details(account).latest_indexed += ids
            if len(full := accounts[sizes[accounts] == PAGE_POSTS]):
                self._store.start_pages(full)
            more = ends < stops
            accounts, starts, stops = accounts[more], ends[more], stops[more]
        self._store.write_pages()

    def _set(self, column: str, values: object) -> None:
        self._table.columns[column][self._rows] = values
        self._table.changed[self._rows] = True
