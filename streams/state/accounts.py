"""Account storage for one partition: pages on disk, behind a cache of bounded size."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import msgspec

from samehand.models.detection.alpha_spending import MAX_EVIDENCE
from samehand.models.records import Post
from samehand.streams.executor import INLINE
from samehand.streams.state.account import KEY_BYTES, Account, PageRef, PostPage
from samehand.streams.state.store import HEAD, Row, State
from samehand.streams.state.tombstones import Tombstones

# A full page is written once, so a commit costs the same however much an account has posted.
PAGE_POSTS = 20
NEWEST_POSTS = 200  # kept by event time, to learn from if the account comes to be watched
_LATEST_PAGES = MAX_EVIDENCE // PAGE_POSTS  # kept by arrival, as evidence
_MAX_PAGES = NEWEST_POSTS // PAGE_POSTS + _LATEST_PAGES

CACHE_BYTES = 200_000_000
_ACCOUNT_BYTES = 1000
_WRITTEN_AT_ONCE = 4096  # while the next are packed

_encode = msgspec.msgpack.Encoder().encode
_decode_account = msgspec.msgpack.Decoder(Account).decode
_decode_page = msgspec.msgpack.Decoder(PostPage).decode


class PackedPosts(NamedTuple):
    """New posts in their stored form, each account's in a row."""

    dedup_keys: bytes
    packed: bytearray
    bounds: list[int]  # of each post in `packed`
    times: list[float]
    indexed: list[str]  # each post's id if it is indexed; or empty, if none is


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
        self._cache: dict[str, Account] = {}
        self._changed: dict[str, Account] = {}
        self._with_new_pages: dict[str, Account] = {}
        self._unwritten: dict[tuple[str, int], PostPage] = {}
        self._bytes_used = 0
        self._journal: dict[tuple[str, int], Row] | None = {} if journal else None
        self._written: dict[str, bool] | None = None

    def get(self, name: str) -> Account | None:
        """Returns an account, if it exists."""
        return self._cache.get(name) or self.load([name]).get(name)

    def get_all(self, names: Sequence[str]) -> list[Account]:
        """Returns those of the accounts that exist."""
        return [*filter(None, map(self.load(names).get, names))]

    def load(self, names: Iterable[str]) -> Mapping[str, Account]:
        """Brings those of the accounts that exist into the cache, and returns the cache."""
        for data in self._state.heads(set(names).difference(self._cache)):
            account = _decode_account(data)
            self._cache[account.name] = account
            self._bytes_used += _ACCOUNT_BYTES + len(data)
        return self._cache

    def add(self, account: Account) -> Account:
        """Puts a new account in the cache. It is stored once it is touched."""
        self._cache[account.name] = account
        self._bytes_used += _ACCOUNT_BYTES
        return account

    def nameless(self) -> Account:
        """Returns the account that keeps the deletes that name none. No listing includes it."""
        return self.get("") or self.add(Account("", 0))

    def touch(self, account: Account) -> None:
        """Marks an account as changed."""
        self._changed[account.name] = account

    def keep(self, account: Account, posts: PackedPosts, start: int, stop: int) -> None:
        """Appends a run of new posts. `write_pages` must follow before any other change."""
        keys, packed, bounds, times, indexed = posts
        if account.name not in self._cache:
            self.add(account)
        self._changed[account.name] = account
        self._bytes_used += bounds[stop] - bounds[start] + KEY_BYTES * (stop - start)
        account.dedup_keys += keys[start * KEY_BYTES : stop * KEY_BYTES]
        while start < stop:
            page = account.latest
            if (end := start + PAGE_POSTS - page.size) > stop:  # faster than `min`
                end = stop
            page.size += end - start
            page.packed += packed[bounds[start] : bounds[end]]
            for time in times[start:end]:
                if time > page.newest:
                    page.newest = time
            if indexed:
                page.indexed += tuple(filter(None, indexed[start:end]))
            if page.size == PAGE_POSTS:
                self._start_page(account)
            start = end

    def write_pages(self) -> None:
        """Writes the pages that have filled, and drops each account's oldest beyond the limit."""
        for account in self._with_new_pages.values():
            while len(account.pages) > _MAX_PAGES:
                self._drop_oldest_page(account)
        self._write([_page_row(*key, page) for key, page in sorted(self._unwritten.items())])
        self._with_new_pages.clear()
        self._unwritten.clear()

    def kept_posts(self, account: Account) -> list[Post]:
        """Returns all of an account's kept posts, in order of arrival."""
        paged = [post for page in account.pages for post in self._read(account, page).posts()]
        return paged + account.latest.posts()

    def peek_posts(self, names: Sequence[str]) -> dict[str, list[Post]]:
        """Returns the kept posts of those of the accounts that exist, and caches nothing."""
        stored = map(_decode_account, self._state.heads(set(names).difference(self._cache)))
        found = {one.name: one for one in (*filter(None, map(self._cache.get, names)), *stored)}
        return {name: self.kept_posts(found[name]) for name in names if name in found}

    def evidence(self, account: Account, count: int, most: int = MAX_EVIDENCE) -> list[Post]:
        """Returns the latest posts that were evidence when the account had written `count`."""
        later = account.count - count
        wanted = min(most, count) + later
        posts = [post for post in account.latest.posts() if not post.history]
        for page in reversed(account.pages):
            if len(posts) >= wanted:
                break
            posts[:0] = [post for post in self._read(account, page).posts() if not post.history]
        return posts[max(len(posts) - wanted, 0) : max(len(posts) - later, 0)]

    def remove_posts(self, account: Account, start: int, stop: int) -> list[Post]:
        """Removes a run of kept posts, given by their positions, and returns them."""
        removed: list[Post] = []
        at = 0
        for page in account.pages:
            size = page.size
            if start < at + size and stop > at:
                posts = self._read(account, page).posts()
                removed += _cut(posts, start - at, stop - at)
                page.size = len(posts)
                self._write([_page_row(account.name, page.number, PostPage.of(posts))])
            at += size
        if stop > at:
            posts = account.latest.posts()
            removed += _cut(posts, start - at, stop - at)
            account.latest = PostPage.of(posts)
        account.pages = [page for page in account.pages if page.size]
        account.drop_keys(start, len(removed), [post.id for post in removed if post.indexed])
        evidence = sum(not post.history for post in removed)
        account.count = max(account.count - evidence, 0)
        account.tested = max(account.tested - evidence, 0)
        self.touch(account)
        return removed

    def remove(self, account: Account) -> None:
        """Removes an account with all its pages."""
        self._cache.pop(account.name, None)
        self._changed.pop(account.name, None)
        numbers = [page.number for page in account.pages]
        numbers += [page.number for page in account.tombstone_pages]
        self._write([Row(account.name, number) for number in (HEAD, *numbers)])

    def owners(self, post_id: str) -> list[Account]:
        """Finds the accounts that have an indexed post with this id."""
        self.flush()
        return self.get_all(self._state.owners(post_id))

    def names(self) -> Iterator[list[str]]:
        """Lists every account, a few at a time. Accounts may change between steps."""
        self.flush()
        return self._state.accounts()

    def to_finalise(self, model: str, step: int) -> Iterator[list[str]]:
        """Lists the accounts with untested posts, and the candidates of other models."""
        # Those that are yet to be written come first, so that they are written only once.
        changed = self._changed.items()
        names = sorted(name for name, one in changed if one.judged_by not in (None, model))
        for start in range(0, len(names), step):
            yield names[start : start + step]
        self.flush()
        yield from self._state.accounts_to_finalise(model, step)

    def flush(self) -> None:
        """Writes the changed accounts to the state."""
        # In key order, each page of the table's index is visited once.
        names, writing = sorted(self._changed), INLINE.submit(self._write, ())
        for first in range(0, len(names), _WRITTEN_AT_ONCE):
            some = names[first : first + _WRITTEN_AT_ONCE]
            rows = [_head_row(self._changed[name]) for name in some]
            writing.result()
            writing = self._executor.submit(self._write, rows)
        writing.result()
        self._changed.clear()

    def trim(self) -> None:
        """Empties the cache if it is full. Accounts loaded before this must be loaded again."""
        if self._bytes_used > self._cache_bytes:
            self.flush()
            self._cache.clear()
            self._bytes_used = 0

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

    def _start_page(self, account: Account) -> None:
        page, account.latest = account.latest, PostPage()
        number = account.pages[-1].number + 1 if account.pages else 0
        account.pages.append(PageRef(number, page.size, page.newest))
        self._with_new_pages[account.name] = account
        self._unwritten[account.name, number] = page
        self._bytes_used -= len(page.packed)

    def _drop_oldest_page(self, account: Account) -> None:
        older = account.pages[:-_LATEST_PAGES]
        index = min(range(len(older)), key=lambda at: older[at].newest)
        page = self._read(account, account.pages.pop(index))
        ids = account.drop_keys(sum(one.size for one in older[:index]), page.size, page.indexed)
        self.tombstones.add(account, ids, [post.time for post in page.posts()])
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
    return Row(name, number, _encode(page) if page.size else None, page.indexed)


def _head_row(account: Account) -> Row:
    indexed = (*account.latest.indexed, *account.quotable_ids, *account.aliases)
    found_by = account.oldest_arrival, account.ranked, account.judged_by
    return Row(account.name, HEAD, _encode(account), indexed, *found_by)
