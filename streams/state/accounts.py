"""Account storage for one partition: pages on disk, behind a cache of bounded size."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from itertools import repeat
from typing import Protocol

import mmh3
import msgspec
import numpy as np

from samehand.models.compiled import Flags, Indices
from samehand.models.detection.alpha_spending import MAX_EVIDENCE
from samehand.models.names import plain_key
from samehand.models.parallel import each, runs_of, using
from samehand.models.records import Post
from samehand.streams.executor import INLINE
from samehand.streams.state import format_1
from samehand.streams.state.account import Account
from samehand.streams.state.details import HANDLE, PageRef, PostPage
from samehand.streams.state.store import HEAD, Row, State, encoded
from samehand.streams.state.table import LATEST_POSTS, STRINGS, AccountTable
from samehand.streams.state.tombstones import Tombstones

# A full page is written once, so a commit costs the same however much an account has posted.
PAGE_POSTS = 20
NEWEST_POSTS = 200  # kept by event time, to learn from if the account comes to be watched
_LATEST_PAGES = MAX_EVIDENCE // PAGE_POSTS  # kept by arrival, as evidence
_MAX_PAGES = NEWEST_POSTS // PAGE_POSTS + _LATEST_PAGES

CACHE_BYTES = 200_000_000
_UNINDEXED = "unindexed"  # the metadata key which says that the index lacks some posts
_WRITTEN_AT_ONCE = 2048  # by one thread, while another packs the next

_decode_page = msgspec.msgpack.Decoder(PostPage).decode


def model_tag(model: str) -> int:
    """Returns a number above 0 that stands for a model's revision."""
    return mmh3.hash(model, signed=False) | 1


class OtherCaches(Protocol):
    """Caches of the same state in other processes. An account is in one cache at a time."""

    def release(self, names: Sequence[str]) -> None:
        """Has them write these accounts, and drop them."""

    def flush(self) -> None:
        """Has them write their changed accounts."""

    def flush_settled(self) -> None:
        """Has them write those that no finalising will change again."""


class Accounts:
    """Reads and writes accounts. Changes reach the state at `flush`; its commit keeps them.

    With `journal`, it also remembers the rows that it wrote, for a changelog.
    """

    def __init__(
        self,
        state: State,
        *,
        journal: bool = False,
        cache_bytes: int = CACHE_BYTES,
        executor: Executor = INLINE,
    ) -> None:
        self.tombstones = Tombstones(state, self._write)
        self._state, self._cache_bytes = state, cache_bytes
        self._executor = executor
        self.table = AccountTable(cache_bytes)  # the cache
        self._unwritten: dict[tuple[str, int], PostPage] = {}
        self._journal: dict[tuple[str, int], Row] | None = {} if journal else None
        self._written: dict[str, bool] | None = None
        self._defers_index = False
        self.others: OtherCaches | None = None

    def get(self, name: str) -> Account | None:
        """Returns an account, if it exists."""
        row = self._row(name)
        return Account(self.table, row) if self.table.exists[row] else None

    def get_all(self, names: Sequence[str]) -> list[Account]:
        """Returns those of the accounts that exist."""
        rows = self.load(names)
        return [Account(self.table, row) for row in rows[self.table.exists[rows]].tolist()]

    def open(self, name: str, now: int) -> Account:
        """Returns an account, which is made if need be, and stored once it is touched."""
        account = Account(self.table, self._row(name))
        if not self.table.exists[account.row]:
            self.table.exists[account.row], account.opened = True, now
        return account

    def load(self, names: Sequence[str]) -> Indices:
        """Brings accounts into the cache, and returns each name's row there."""
        rows = self.table.rows(names)
        if len(missing := (rows < 0).nonzero()[0]):
            new = [names[at] for at in missing.tolist()]
            distinct = [*dict.fromkeys(new)]
            added = self._read_heads(self.table, distinct)
            rows[missing] = added if len(distinct) == len(new) else self.table.rows(new)
        return rows

    def nameless(self) -> Account:
        """Returns the account that keeps the deletes that name none. No listing includes it."""
        return self.open("", 0)

    def touch(self, account: Account) -> None:
        """Marks an account as changed."""
        self.table.changed[account.row] = True

    def close_page(self, row: int, last: PostPage) -> None:
        """Ends an account's latest page with the posts that fill it. `write_pages` must follow."""
        table, cell = self.table, row * STRINGS + LATEST_POSTS
        details, packed = table.details(row), table.strings[cell] + last.packed
        number = details.pages[-1].number + 1 if details.pages else 0
        details.pages.append(PageRef(number, PAGE_POSTS, last.newest))
        page = PostPage(PAGE_POSTS, last.newest, packed, details.latest_indexed + last.indexed)
        self._unwritten[table.names[row], number] = page
        table.strings.sizes[cell], details.latest_indexed = 0, ()
        if len(details.pages) > _MAX_PAGES:
            self._drop_oldest_page(Account(table, row))

    def write_pages(self) -> None:
        """Writes the pages that have filled, and removes those that were dropped."""
        self._write([_page_row(*key, page) for key, page in sorted(self._unwritten.items())])
        self._unwritten.clear()

    def kept_posts(self, account: Account) -> list[Post]:
        """Returns all of an account's kept posts, in order of arrival."""
        pages = account.peek_details().pages
        paged = [post for page in pages for post in self._read(account, page).posts(account.name)]
        return paged + account.latest_posts()

    def peek_posts(self, names: Sequence[str]) -> dict[str, list[Post]]:
        """Returns the kept posts of those of the accounts that exist, and caches nothing."""
        uncached = AccountTable()
        self._read_heads(uncached, [*set(names).difference(self.table.row_of)])
        tables = (uncached if name in uncached.row_of else self.table for name in names)
        accounts = (Account(one, one.row_of[name]) for one, name in zip(tables, names, strict=True))
        return {one.name: self.kept_posts(one) for one in accounts if one.table.exists[one.row]}

    def evidence(self, account: Account, count: int, most: int = MAX_EVIDENCE) -> list[Post]:
        """Returns the latest posts that were evidence when the account had written `count`."""
        later = account.count - count
        wanted = min(most, count) + later
        posts = [post for post in account.latest_posts() if not post.history]
        for page in reversed(account.peek_details().pages if len(posts) < wanted else ()):
            older = self._read(account, page).posts(account.name)
            posts[:0] = [post for post in older if not post.history]
            if len(posts) >= wanted:
                break
        return posts[max(len(posts) - wanted, 0) : max(len(posts) - later, 0)]

    def remove_posts(self, account: Account, start: int, stop: int) -> list[Post]:
        """Removes a run of kept posts, given by their positions, and returns them."""
        removed: list[Post] = []
        at, details = 0, account.details
        for page in details.pages:
            size = page.size
            if start < at + size and stop > at:
                posts = self._read(account, page).posts(account.name)
                removed += _cut(posts, start - at, stop - at)
                rest = PostPage.of(posts)
                page.size, page.newest = rest.size, rest.newest
                self._write([_page_row(account.name, page.number, rest)])
            at += size
        if stop > at:
            posts = account.latest_posts()
            removed += _cut(posts, start - at, stop - at)
            account.latest = PostPage.of(posts)
        details.pages = [page for page in details.pages if page.size]
        account.drop_keys(start, removed)
        if not account.kept:  # the account may outlast its posts, but their handle must not
            details.handle = ""
        evidence = sum(not post.history for post in removed)
        account.count = max(account.count - evidence, 0)
        account.tested = max(account.tested - evidence, 0)
        self.touch(account)
        return removed

    def remove(self, account: Account) -> None:
        """Removes an account with all its pages."""
        details = account.peek_details()
        numbers = [page.number for page in details.pages]
        numbers += [page.number for page in details.tombstone_pages]
        self.table.clear(account.row)
        self._write([Row(account.name, number) for number in (HEAD, *numbers)])

    def defer_index(self) -> None:
        """Leaves posts out of the index of ids and handles until it is first used, if it never was.

        It would be the largest cost of storing them, and few scans ever use it.
        """
        self._defers_index = self._state.get(_UNINDEXED, not self._state.has_owners)

    def skip_indexing(self) -> bool:
        """Says whether new posts may be left out of the index, and if so notes that some are."""
        if self._defers_index:
            self._state.set(_UNINDEXED, True)
        return self._defers_index

    def complete_index(self) -> None:
        """Indexes the posts that were left out, and all from now on. This may trim the cache."""
        was_deferred, self._defers_index = self._defers_index, False
        if is_partial := self._state.get(_UNINDEXED):
            for names in self.names():
                self.trim()
                self._write([row for one in self.get_all(names) for row in self._index(one)])
            self.flush()
        if is_partial or was_deferred:
            self._state.set(_UNINDEXED, False)  # which also stops other caches deferring

    def owners(self, post_id: str) -> list[Account]:
        """Finds the accounts that have an indexed post with this id, as of the last `flush`."""
        return self.get_all(self._find(post_id))

    def with_handle(self, key: str) -> list[str]:
        """Names the accounts whose latest handle has this `plain_key`, as of the last `flush`."""
        return self._find(HANDLE + key)

    def names(self) -> Iterator[list[str]]:
        """Lists every account, a few at a time. Accounts may change between steps."""
        self.flush()
        return self._state.accounts()

    def to_finalise(self, model: str, step: int) -> Iterator[list[str]]:
        """Lists the accounts with untested posts, and the candidates of other models."""
        # Those that are yet to be written come first, so that they are written only once.
        table, tag = self.table, model_tag(model)
        rows = np.flatnonzero(table.changed)
        candidate_of = table.columns["candidate_of"][rows]
        due = self._untested(rows) | ((candidate_of != 0) & (candidate_of != tag))
        names = sorted(table.names[row] for row in rows[due].tolist())
        for start in range(0, len(names), step):
            yield names[start : start + step]
        self.flush()
        yield from self._state.accounts_to_finalise(str(tag), step)

    def flush(self, most: int | None = None) -> int:
        """Writes the changed accounts to the state, or the `most` newest, and returns how many."""
        if self.others:
            self.others.flush()
        self._write_heads(changed := np.flatnonzero(self.table.changed)[::-1][:most])
        return len(changed)

    def flush_settled(self) -> None:
        """Writes the changed accounts that no finalising will change again."""
        if self.others:
            self.others.flush_settled()
        rows = np.flatnonzero(self.table.changed)
        candidate_of = self.table.columns["candidate_of"][rows]
        self._write_heads(rows[~self._untested(rows) & (candidate_of == 0)])

    def trim(self) -> None:
        """Empties the cache if it is full. Accounts loaded before this must be loaded again."""
        if self.table.bytes_used > self._cache_bytes:
            self.release_all()

    def release_all(self) -> None:
        """Writes the changed accounts, and empties the cache."""
        if self.table.names:
            self._write_heads(np.flatnonzero(self.table.changed))
            self.table = AccountTable(self._cache_bytes)

    def release(self, names: Sequence[str]) -> None:
        """Does the same for some accounts."""
        rows = np.unique(self.table.rows(names))
        rows = rows[rows >= 0]
        self._write_heads(rows[self.table.changed[rows]])
        self.table.drop(rows)
        if "" in names:
            self.tombstones = Tombstones(self._state, self._write)  # it caches the nameless account

    def take_journal(self) -> list[Row]:
        """Returns the rows written since the last call."""
        if self._journal is None:
            return []
        rows, self._journal = list(self._journal.values()), {}
        return rows

    def take_written(self) -> dict[str, bool]:
        """Returns the accounts written since the last call, and whether each still exists."""
        written, self._written = self._written or {}, {}
        return written

    def ignore_written(self) -> None:
        """Stops noting which accounts change, until the next `take_written`."""
        self._written = None

    def _find(self, key: str) -> list[str]:
        self.complete_index()
        return self._state.owners(key)

    def _index(self, account: Account) -> Iterator[Row]:
        """Gives a head its ids and handle, and yields the account's pages with their ids."""
        posts = self.kept_posts(account)
        handles = [post.handle for post in posts if post.handle]
        if handles or any(post.indexed for post in posts):
            details = account.details
            for page in details.pages:
                yield _page_row(account.name, page.number, PostPage.of(_cut(posts, 0, page.size)))
            details.latest_indexed = tuple(post.id for post in posts if post.indexed)
            details.handle = plain_key(handles[-1]) if handles else details.handle
            self.touch(account)

    def _row(self, name: str) -> int:
        row = self.table.row_of.get(name)
        return self.load([name]).item() if row is None else row

    def _read_heads(self, table: AccountTable, names: Sequence[str]) -> Indices:
        if self.others:
            self.others.release(names)
        heads = self._state.heads(names)
        rows = table.add(names)
        for name in [name for name, head in heads.items() if format_1.is_format_1(head)]:
            format_1.fill(Account(table, table.row_of[name]), heads.pop(name))
        if heads:
            table.decode(table.rows([*heads]), [*heads.values()])
        return rows

    def _untested(self, rows: Indices) -> Flags:
        return np.asarray(self.table.columns["tested"][rows] != self.table.columns["count"][rows])

    def _write_heads(self, changed: Indices) -> None:
        # In key order, each page of the table's index is visited once.
        rows = np.array(sorted(changed.tolist(), key=self.table.names.__getitem__), np.intp)
        with using(self._executor):
            each(lambda some: self._write(self._head_rows(some)), runs_of(rows, _WRITTEN_AT_ONCE))
        self.table.changed[rows] = False

    def _head_rows(self, rows: Indices) -> list[Row]:
        table, columns = self.table, self.table.columns.take(rows)
        indexed: list[Sequence[str]] = [()] * len(rows)
        for at in np.flatnonzero(table.has_details[rows]).tolist():
            indexed[at] = table.details(rows.item(at)).indexed
        # Retention counts from the oldest post. An account that alerts quote outlasts its posts.
        arrived, empty = table.arrivals(rows, last=False).astype(object), table.kept(rows) == 0
        arrived[empty] = columns["opened"][empty]
        arrived[empty & columns["quotable"]] = None
        judged_by, candidates = np.full(len(rows), None), columns["candidate_of"] != 0
        judged_by[candidates] = columns["candidate_of"][candidates].astype(str)
        judged_by[self._untested(rows)] = ""
        names = map(table.names.__getitem__, rows.tolist())
        found_by = arrived.tolist(), judged_by.tolist()
        return [*map(Row, names, repeat(HEAD), table.encode(rows), indexed, *found_by)]

    def _drop_oldest_page(self, account: Account) -> None:
        pages = account.details.pages
        older = pages[:-_LATEST_PAGES]
        index = min(range(len(older)), key=lambda at: older[at].newest)
        posts = self._read(account, pages.pop(index)).posts(account.name)
        ids = account.drop_keys(sum(one.size for one in older[:index]), posts)
        self.tombstones.add(account, ids, [post.time for post in posts])
        self._unwritten[account.name, older[index].number] = PostPage()

    def _read(self, account: Account, ref: PageRef) -> PostPage:
        if (page := self._unwritten.get((account.name, ref.number))) is not None:
            return page
        data = self._state.read(account.name, ref.number)
        if data is None:
            raise LookupError(f"the state has lost page {ref.number} of an account")
        return _decode_page(data)

    def _write(self, rows: Sequence[Row]) -> None:
        if rows:
            self._state.write(rows)
        if self._journal is not None:
            self._journal.update(((row.account, row.page), row) for row in rows)
        if self._written is not None:
            self._written.update((r.account, r.data is not None) for r in rows if r.page == HEAD)


def _cut(posts: list[Post], start: int, stop: int) -> list[Post]:
    run = slice(max(start, 0), max(stop, 0))
    removed = posts[run]
    del posts[run]
    return removed


def _page_row(name: str, number: int, page: PostPage) -> Row:
    return Row(name, number, encoded(page) if page.size else None, page.indexed)
