"""One account, as a view of its row in the table. It is for rare work: batches use the columns."""

from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar, cast

import numpy as np

from samehand.models.records import Post
from samehand.streams.state.columns import hash_ids
from samehand.streams.state.details import Details, PostPage
from samehand.streams.state.packed_posts import unpack
from samehand.streams.state.table import (
    DEDUP_KEYS,
    KEY_BYTES,
    LATEST_POSTS,
    STRINGS,
    TOMBSTONES,
    AccountTable,
)

_MAX_QUOTED = 2000
_Value = TypeVar("_Value")


class _Column(Generic[_Value]):
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, account: "Account", owner: type) -> _Value:
        return cast(_Value, account.table.columns[self._name].item(account.row))

    def __set__(self, account: "Account", value: _Value) -> None:
        account.table.columns[self._name][account.row] = value


class _String:
    def __init__(self, which: int) -> None:
        self._which = which

    def __get__(self, account: "Account", owner: type) -> bytes:
        return account.table.strings[account.row * STRINGS + self._which]

    def __set__(self, account: "Account", value: bytes) -> None:
        account.table.strings[account.row * STRINGS + self._which] = value


class Account:
    """One account. Its kept posts are those in its pages, then `latest`, in order of arrival."""

    opened = _Column[int]()  # when its first record arrived
    first_seen = _Column[float]()  # the earliest time on its posts
    count = _Column[int]()  # posts that were evidence, kept or not
    tested = _Column[int]()  # `count` at the last test
    candidate_of = _Column[int]()  # the `model_tag` of the prefilter that passed it then, or 0
    quotable = _Column[bool]()  # alerts may quote it, so they must hear of its deletes
    scored = _Column[bool]()  # a post's score was published, so its readers must hear of deletes
    latest_size = _Column[int]()
    latest_newest = _Column[float]()
    latest_packed = _String(LATEST_POSTS)
    dedup_keys = _String(DEDUP_KEYS)
    tombstones = _String(TOMBSTONES)  # hashes of ids that must not come back

    def __init__(self, table: AccountTable, row: int) -> None:
        self.table, self.row, self.name = table, row, table.names[row]

    @property
    def details(self) -> Details:
        """What has no column. It may be changed in place."""
        return self.table.details(self.row)

    def peek_details(self) -> Details:
        """Returns the details only to be read, and adds none to an account that has none."""
        return self.table.peek_details(self.row)

    @property
    def latest(self) -> PostPage:
        """The page that is still filling."""
        indexed = self.peek_details().latest_indexed
        return PostPage(self.latest_size, self.latest_newest, self.latest_packed, indexed)

    @latest.setter
    def latest(self, page: PostPage) -> None:
        self.latest_size, self.latest_newest = page.size, page.newest
        self.latest_packed, self.details.latest_indexed = page.packed, page.indexed

    @property
    def kept(self) -> int:
        """How many posts are kept."""
        return len(self.dedup_keys) // KEY_BYTES

    @property
    def newest(self) -> float:
        """The time of its newest kept post, or 0."""
        return max([self.latest_newest, *(page.newest for page in self.peek_details().pages)])

    def latest_posts(self) -> list[Post]:
        """Unpacks the page that is still filling."""
        return unpack(self.latest_packed, self.latest_size, self.name)

    def position_of(self, post_id: str) -> int | None:
        """Finds a post among those kept."""
        at = self.dedup_keys.find(hash_ids([post_id]).tobytes())
        return None if at < 0 else at // KEY_BYTES

    def arrived_before(self, cutoff: float) -> int:
        """Counts the kept posts that arrived before a time."""
        return int(np.count_nonzero(np.frombuffer(self.dedup_keys, np.uint64)[2::3] < cutoff))

    def drop_keys(self, start: int, posts: Sequence[Post]) -> bytes:
        """Notes that a run of posts is no longer kept, and returns the hashes of their ids."""
        keys, first, end = self.dedup_keys, start * KEY_BYTES, (start + len(posts)) * KEY_BYTES
        self.dedup_keys = keys[:first] + keys[end:]
        self.note_quotable(post.id for post in posts if post.indexed)
        return np.frombuffer(keys[first:end], np.uint64)[::3].tobytes()

    def note_quotable(self, indexed: Iterable[str]) -> None:
        """Remembers ids of posts that are not kept, so that their deletes still reach alerts."""
        if self.quotable or self.scored:
            self.details.quotable_ids += indexed
            del self.details.quotable_ids[:-_MAX_QUOTED]
