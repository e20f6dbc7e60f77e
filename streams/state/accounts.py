"""One partition's accounts: on disk in pages, behind a cache of bounded size."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from samehand.models.detection.alpha_spending import MAX_EVIDENCE
from samehand.models.records import Post
from samehand.models.spreading import WHEN_NEEDED, Start
from samehand.streams.state.account import MARK_BYTES, Account, PackedPosts, PageRef, PostPage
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
_SETTLED_AT_ONCE = 16_384

_encode = msgspec.msgpack.Encoder().encode
_decode_account = msgspec.msgpack.Decoder(Account).decode
_decode_page = msgspec.msgpack.Decoder(PostPage).decode


class Accounts:
    """Changes reach the state at `flush`, and last once the state is committed."""

    def __init__(
        self, state: State, *, journal: bool, cache_bytes: int, start: Start = WHEN_NEEDED
    ) -> None:
        self._start = start
        self.changed: dict[str, Account] = {}
        self.tombstones = Tombstones(state, self._write)
        self._state = state
        self._cache: dict[str, Account] = {}
        self._turned: dict[str, Account] = {}
        self._unwritten: dict[tuple[str, int], PostPage] = {}
        self.cache_bytes = cache_bytes
        self._bytes_used = 0
        self._journal: dict[tuple[str, int], Row] | None = {} if journal else None

    def get(self, name: str) -> Account | None:
        return self._cache.get(name) or self.load([name]).get(name)

    def get_all(self, names: Sequence[str]) -> list[Account]:
        return [*filter(None, map(self.load(names).get, names))]

    def load(self, names: Iterable[str]) -> Mapping[str, Account]:
        """Brings those of the accounts that exist into the cache, which it returns."""
        for data in self._state.heads(set(names).difference(self._cache)):
            account = _decode_account(data)
            self._cache[account.name] = account
            self._bytes_used += _ACCOUNT_BYTES + len(data)
        return self._cache

    def add(self, account: Account) -> None:
        self._cache[account.name] = account
        self._bytes_used += _ACCOUNT_BYTES

    def nobody(self) -> Account:
        """Holds the deletes that name no account. No listing of accounts includes it."""
        if (account := self.get("")) is None:
            self.add(account := Account("", 0))
        return account

    def touch(self, account: Account) -> None:
        self.changed[account.name] = account

    def keep(self, account: Account, packed_posts: PackedPosts, start: int, stop: int) -> None:
        """Adds a run of new posts. `write_pages` must follow before any other change."""
        marks, packed, bounds, times, indexed = packed_posts
        self.changed[account.name] = account
        self._bytes_used += bounds[stop] - bounds[start] + MARK_BYTES * (stop - start)
        account.marks += marks[start * MARK_BYTES : stop * MARK_BYTES]
        while start < stop:
            post_page = account.latest
            if (end := start + PAGE_POSTS - post_page.size) > stop:
                end = stop
            post_page.size += end - start
            post_page.packed += packed[bounds[start] : bounds[end]]
            for time in times[start:end]:
                if time > post_page.newest:
                    post_page.newest = time
            if indexed:
                post_page.indexed += tuple(filter(None, indexed[start:end]))
            if post_page.size == PAGE_POSTS:
                self._turn_page(account)
            start = end

    def kept_posts(self, account: Account) -> list[Post]:
        paged = [post for page in account.pages for post in self._read(account, page).posts()]
        return paged + account.latest.posts()

    def evidence(self, account: Account, count: int, most: int = MAX_EVIDENCE) -> list[Post]:
        """The latest posts that were evidence when the account had written `count`."""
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
        account.unmark(start, len(removed), [post.id for post in removed if post.indexed])
        evidence = sum(not post.history for post in removed)
        account.count = max(account.count - evidence, 0)
        account.looked = max(account.looked - evidence, 0)
        self.touch(account)
        return removed

    def remove(self, account: Account) -> None:
        self._cache.pop(account.name, None)
        self.changed.pop(account.name, None)
        numbers = [
            HEAD,
            *(page.number for page in account.pages),
            *(one.number for one in account.filed),
        ]
        self._write([Row(account.name, number) for number in numbers])

    def owners(self, post_id: str) -> list[Account]:
        self.flush()
        return self.get_all(self._state.owners(post_id))

    def write_pages(self) -> None:
        """Writes the pages that were turned, and drops the oldest beyond the limit."""
        for account in self._turned.values():
            while len(account.pages) > _MAX_PAGES:
                older = account.pages[:-_LATEST_PAGES]
                index = min(range(len(older)), key=lambda at: older[at].newest)
                post_page = self._read(account, older[index])
                times = [post.time for post in post_page.posts()]
                self.tombstones.add(account, account.drop_page(index, post_page.indexed), times)
                self._unwritten[account.name, older[index].number] = PostPage()
        self._write(
            [_page_row(*key, post_page) for key, post_page in sorted(self._unwritten.items())]
        )
        self._turned.clear()
        self._unwritten.clear()

    def flush(self) -> None:
        # In key order, each page of the table's index is visited once.
        names, wait = sorted(self.changed), self._start(self._write, ())
        for first in range(0, len(names), _WRITTEN_AT_ONCE):
            rows = [
                _head_row(self.changed[name]) for name in names[first : first + _WRITTEN_AT_ONCE]
            ]
            wait()
            wait = self._start(self._write, rows)
        wait()
        self.changed.clear()

    def unsettled_by(self, model: str) -> Iterator[list[str]]:
        """Those that are yet to be written come first, so that they are written only once."""
        changed = self.changed.items()
        names = sorted(name for name, one in changed if one.judged_by not in (None, model))
        for start in range(0, len(names), _SETTLED_AT_ONCE):
            yield names[start : start + _SETTLED_AT_ONCE]
        self.flush()
        yield from self._state.accounts_unsettled_by(model, _SETTLED_AT_ONCE)

    def trim(self) -> None:
        """Empties the cache if it is full. Accounts got before this must be got again."""
        if self._bytes_used > self.cache_bytes:
            self.flush()
            self._cache.clear()
            self._bytes_used = 0

    def take_journal(self) -> list[Row]:
        """The rows written since the last call."""
        if self._journal is None:
            return []
        rows, self._journal = list(self._journal.values()), {}
        return rows

    def _turn_page(self, account: Account) -> None:
        post_page, account.latest = account.latest, PostPage()
        number = account.pages[-1].number + 1 if account.pages else 0
        account.pages.append(PageRef(number, post_page.size, post_page.newest))
        self._turned[account.name] = account
        self._unwritten[account.name, number] = post_page
        self._bytes_used -= len(post_page.packed)

    def _read(self, account: Account, page: PageRef) -> PostPage:
        if (post_page := self._unwritten.get((account.name, page.number))) is not None:
            return post_page
        data = self._state.read(account.name, page.number)
        if data is None:
            raise LookupError(f"the state has lost page {page.number} of an account")
        return _decode_page(data)

    def _write(self, rows: Sequence[Row]) -> None:
        if rows:
            self._state.write(rows)
        if self._journal is not None:
            self._journal.update(((row.account, row.page), row) for row in rows)


def _cut(posts: list[Post], start: int, stop: int) -> list[Post]:
    run = slice(max(start, 0), max(stop, 0))
    removed = posts[run]
    del posts[run]
    return removed


def _page_row(name: str, number: int, post_page: PostPage) -> Row:
    return Row(name, number, _encode(post_page) if post_page.size else None, post_page.indexed)


def _head_row(account: Account) -> Row:
    return Row(
        account.name,
        HEAD,
        _encode(account),
        (*account.latest.indexed, *account.quotable_ids),
        account.oldest_arrival,
        account.ranked,
        account.judged_by,
    )
