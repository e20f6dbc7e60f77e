"""One partition's index: each account's sketch and events. It is in memory, and holds no text."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from itertools import takewhile

import numpy as np
from msgspec.structs import astuple

from samehand.models.likeness.events import events_of
from samehand.models.likeness.similar import search
from samehand.models.likeness.sketches import Sketcher, Sketches, stacked
from samehand.models.likeness.space import LEAST_POSTS, Groups
from samehand.streams.likeness.reader import STEP, AccountReader
from samehand.streams.lookup import IndexRows, PostsByAccount, Search, Shortlist


class PartitionIndex:
    """Follows a partition's accounts. With no sketcher it has only their events."""

    def __init__(self, reader: AccountReader, sketcher: Sketcher | None) -> None:
        self.reader, self._sketcher = reader, sketcher
        self.round = 0  # rises whenever changes are taken
        self._accounts = reader.partition.runner.accounts
        self._names: list[str] = []  # of the rows
        self._rows: dict[str, int] = {}
        self._sketches = stacked([])
        self._enough_since = np.zeros(0)  # the time since which each has just enough posts
        self._events: dict[str, bytes] = {}
        self._exempt = set(reader.ledger.exemptions)
        reader.on_engine(self._accounts.take_written)
        self._stale = OrderedDict.fromkeys(reader.names(), self.round)

    def close(self) -> None:
        """Stops following the accounts, so that writing them costs nothing more."""
        self.reader.on_engine(self._accounts.ignore_written)

    def take_changes(self, *, flush: bool) -> list[str]:
        """Queues the accounts that have changed, drops those that are gone, and returns these.

        Without `flush`, a change waits for the partition's next checkpoint.
        """
        self.round += 1
        if flush:
            self.reader.on_engine(self._accounts.flush)
        written = self.reader.on_engine(self._accounts.take_written)
        was_exempt, self._exempt = self._exempt, set(self.reader.ledger.exemptions)
        for name in (*written, *(was_exempt - self._exempt)):
            self._stale.setdefault(name, self.round)
        removed = [name for name, exists in written.items() if not exists]
        self._drop([*removed, *(self._exempt - was_exempt)])
        return removed

    def is_behind(self, since_round: int) -> bool:
        """Says whether an account that had changed by that round still waits."""
        return next(iter(self._stale.values()), since_round + 1) <= since_round

    def count_behind(self, since_round: int) -> int:
        """Counts the accounts that had changed by that round, and still wait."""
        return sum(1 for _ in takewhile(lambda at: at <= since_round, self._stale.values()))

    def step(self) -> None:
        """Indexes a few of the accounts that have waited longest."""
        names = [self._stale.popitem(last=False)[0] for _ in range(min(STEP, len(self._stale)))]
        self._drop(names)
        if posts := self.reader.posts(names):
            events = events_of([*posts.values()])
            self._events |= {name: own.tobytes() for name, own in zip(posts, events, strict=True)}
        able = {name: own for name, own in posts.items() if len(own) >= LEAST_POSTS}
        if able and self._sketcher:
            self._append(able, self._sketcher.sketches([*able.values()]))

    def search(self, question: Search, partitions: int) -> list[Shortlist]:
        """Returns the best accounts for each query, as one of so many partitions."""
        names, sketches = self._names, self._sketches[: len(self._names)]
        if (since := question.since) is not None:
            recent = np.flatnonzero(self._enough_since[: len(names)] >= since)
            names, sketches = [names[row] for row in recent], sketches[recent]
        if not (names and self._sketcher):
            return [Shortlist(0, []) for _ in question.queries]

        def read(rows: Sequence[int]) -> Groups:
            held = self.reader.posts([names[row] for row in rows])
            groups = (held.get(names[row], ()) for row in rows)
            return [[post for post in own if since is None or post.time >= since] for own in groups]

        queries, top = question.queries, question.top
        found = search(self._sketcher, queries, names, sketches, read, top, partitions)
        return [Shortlist(hits.searched, [*map(astuple, hits.best)]) for hits in found]

    def export(self) -> IndexRows:
        """Returns a copy of the index."""
        names = self._names.copy()
        return IndexRows(names, self._sketches[: len(names)].tobytes(), self._events.copy())

    def _append(self, accounts: PostsByAccount, sketches: Sketches) -> None:
        start, end = len(self._names), len(self._names) + len(accounts)
        if end > len(self._sketches):
            old, self._sketches = self._sketches, np.zeros((2 * end, sketches.shape[1]), np.uint64)
            self._sketches[:start] = old[:start]  # the rest takes no memory until it is written
            self._enough_since = np.resize(self._enough_since, 2 * end)
        self._sketches[start:end] = sketches
        self._enough_since[start:end] = [own[-LEAST_POSTS].time for own in accounts.values()]
        self._rows.update(zip(accounts, range(start, end), strict=True))
        self._names += accounts

    def _drop(self, names: Iterable[str]) -> None:
        """Takes accounts out. The last row fills each gap."""
        for name in names:
            self._stale.pop(name, None)
            self._events.pop(name, None)
            if (row := self._rows.pop(name, None)) is not None:
                moved, last = self._names.pop(), len(self._names)
                if row != last:
                    self._names[row], self._rows[moved] = moved, row
                for table in self._sketches, self._enough_since:
                    table[row], table[last] = table[last], 0
