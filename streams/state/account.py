"""The stored form of one account. Fields are stored by position, so their order is fixed."""

import sys
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec import Struct, field

from samehand.models.records import Post
from samehand.streams.state.columns import hash_ids, pack_post

# A kept post's dedup key: a hash of its id, a hash of its normalised text, and its arrival time.
KEY_BYTES = 3 * 8
_MAX_QUOTED = 2000

_unpack_posts = msgspec.msgpack.Decoder(list[Post]).decode


class PostPage(Struct, array_like=True, gc=False):
    """Some of an account's posts. They stay packed, since few are ever read again."""

    size: int = 0
    newest: float = 0.0
    packed: bytearray = field(default_factory=bytearray)
    indexed: tuple[str, ...] = ()  # ids of posts that may be deleted without naming the account

    @staticmethod
    def of(posts: Sequence[Post]) -> "PostPage":
        """Packs posts into a page."""
        newest = max((post.time for post in posts), default=0.0)
        indexed = tuple(post.id for post in posts if post.indexed)
        return PostPage(len(posts), newest, bytearray().join(map(pack_post, posts)), indexed)

    def posts(self) -> list[Post]:
        """Unpacks the page."""
        return _unpack_posts(b"\xdc" + self.size.to_bytes(2) + self.packed)  # a MessagePack array


class PageRef(Struct, array_like=True, gc=False):
    """Where a page of older posts is stored."""

    number: int
    size: int
    newest: float


class TombstonePage(Struct, array_like=True, gc=False):
    """Where a page of tombstones is stored, and when their posts were written."""

    number: int
    oldest: float
    newest: float


class LastAlert(Struct, array_like=True, gc=False):
    """The last alert of one kind for one watched author."""

    revision: int
    measure: float  # the false-alert rate of a style alert; the number of posts in a copy alert


class Account(Struct, array_like=True, gc=False):
    """One account. Its kept posts are those in `pages`, then `latest`, in order of arrival."""

    name: str
    opened: int  # when its first record arrived
    first_seen: float = 0.0  # the earliest time on its posts
    count: int = 0  # posts that were evidence, kept or not
    tested: int = 0  # `count` at the last test
    latest: PostPage = field(default_factory=PostPage)
    pages: list[PageRef] = []
    dedup_keys: bytearray = field(default_factory=bytearray)
    tombstones: bytearray = field(default_factory=bytearray)  # ids that must not come back
    tombstone_times: tuple[float, ...] = ()  # the least and greatest of their posts' times
    tombstone_pages: list[TombstonePage] = []
    ranked: bool = False  # unused: it keeps the places of the stored fields after it
    candidate_of: str = ""  # the model whose prefilter passed it at its last test
    raised: dict[str, LastAlert] = {}
    copies: dict[str, int] = {}
    quotable: bool = False  # alerts may quote it, so they must hear of its deletes
    quotable_ids: list[str] = []  # indexed posts that are no longer kept
    aliases: dict[str, str] = {}  # from the ids that edits gave a post to its own
    scored: bool = False  # a post's score was published, so its readers must hear of deletes

    @property
    def kept(self) -> int:
        """How many posts are kept."""
        return len(self.dedup_keys) // KEY_BYTES

    @property
    def judged_by(self) -> str | None:
        """The model that has it as a candidate, if any; "" with posts since its last test."""
        return (self.candidate_of or None) if self.tested == self.count else ""

    @property
    def oldest_arrival(self) -> int | None:
        """The time that retention counts from. An account that alerts quote outlasts its posts."""
        if self.dedup_keys:
            return int.from_bytes(self.dedup_keys[KEY_BYTES - 8 : KEY_BYTES], sys.byteorder)
        return None if self.quotable else self.opened

    @property
    def last_arrival(self) -> int:
        """When its latest kept post arrived, or 0."""
        return int.from_bytes(self.dedup_keys[-8:], sys.byteorder)

    def position_of(self, post_id: str) -> int | None:
        """Finds a post among those kept."""
        at = self.dedup_keys.find(hash_ids([post_id]).tobytes())
        return None if at < 0 else at // KEY_BYTES

    def arrived_before(self, cutoff: float) -> int:
        """Counts the kept posts that arrived before a time."""
        arrivals = np.frombuffer(bytes(self.dedup_keys), np.uint64)[2::3]
        return int(np.count_nonzero(arrivals < cutoff))

    def drop_keys(self, start: int, size: int, indexed: Iterable[str]) -> bytes:
        """Notes that a run of posts is no longer kept, and returns the hashes of their ids."""
        run = slice(start * KEY_BYTES, (start + size) * KEY_BYTES)
        ids = np.frombuffer(self.dedup_keys[run], np.uint64)[::3].tobytes()
        del self.dedup_keys[run]
        self.note_quotable(indexed)
        return ids

    def note_quotable(self, indexed: Iterable[str]) -> None:
        """Remembers ids of posts that are not kept, so that their deletes still reach alerts."""
        if self.quotable or self.scored:
            self.quotable_ids += indexed
            del self.quotable_ids[:-_MAX_QUOTED]
