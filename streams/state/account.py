"""What is remembered of one account."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import mmh3
import msgspec
import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from samehand.models.records import Post

# For each kept post: a hash of its id, a hash of its normalised text, and its time of arrival.
MARK_BYTES = 3 * 8
_HASH_BYTES = 8
_MAX_QUOTED = 2000

pack_post = msgspec.msgpack.Encoder().encode
unpack_post = msgspec.msgpack.Decoder(Post).decode
_unpack_posts = msgspec.msgpack.Decoder(list[Post]).decode


class PackedPosts(NamedTuple):
    """New posts in the form in which they are kept, each account's in a row."""

    marks: bytes
    packed: bytearray
    bounds: list[int]  # of each post in `packed`
    times: list[float]
    indexed: list[str]  # each post's id if it is indexed; or empty, if none is


class PostPage(Struct, array_like=True, gc=False):
    """Some of an account's posts. They stay packed, since few are ever read again."""

    size: int = 0
    newest: float = 0.0
    packed: bytearray = field(default_factory=bytearray)
    indexed: tuple[str, ...] = ()  # ids of posts that may be deleted without naming the account

    @staticmethod
    def of(posts: Sequence[Post]) -> "PostPage":
        newest = max((post.time for post in posts), default=0.0)
        indexed = tuple(post.id for post in posts if post.indexed)
        return PostPage(len(posts), newest, bytearray().join(map(pack_post, posts)), indexed)

    def posts(self) -> list[Post]:
        return _unpack_posts(b"\xdc" + self.size.to_bytes(2) + self.packed)  # a MessagePack array


class PageRef(Struct, array_like=True, gc=False):
    """Where some of an account's older posts are stored."""

    number: int
    size: int
    newest: float


class TombstonePage(Struct, array_like=True, gc=False):
    """Where some ids that must not come back are stored, and when their posts were written."""

    number: int
    oldest: float
    newest: float


class Raised(Struct, array_like=True, gc=False):
    """The last alert of one kind for one watched author."""

    revision: int
    level: float  # the false-alert rate of a style alert; the number of posts in a copy alert


class Account(Struct, array_like=True, gc=False):
    """Its kept posts are those in `pages`, then those in `latest`, in order of arrival."""

    name: str
    opened: int  # when its first record arrived
    first_seen: float = 0.0  # the earliest time on its posts
    count: int = 0  # posts that were evidence, kept or not
    looked: int = 0  # `count` at the last look
    latest: PostPage = field(default_factory=PostPage)
    pages: list[PageRef] = []
    marks: bytearray = field(default_factory=bytearray)
    dropped: bytearray = field(default_factory=bytearray)  # ids that must not come back
    dropped_span: tuple[float, ...] = ()  # the least and greatest of their posts' times
    filed: list[TombstonePage] = []  # earlier such ids
    ranked: bool = False
    candidate_of: str = ""  # the model whose last look found it promising
    raised: dict[str, Raised] = {}
    copies: dict[str, int] = {}
    quotable: bool = False  # alerts may quote it, so they must hear of its deletes
    quotable_ids: list[str] = []  # indexed posts that are no longer kept

    @property
    def kept(self) -> int:
        return len(self.marks) // MARK_BYTES

    @property
    def judged_by(self) -> str | None:
        """The model that has it as a candidate, if any; "" with posts since its last look."""
        return (self.candidate_of or None) if self.looked == self.count else ""

    @property
    def oldest_arrival(self) -> int | None:
        """What retention counts from. An account that alerts may quote outlasts its posts."""
        if self.marks:
            return int.from_bytes(self.marks[2 * _HASH_BYTES : MARK_BYTES], sys.byteorder)
        return None if self.quotable else self.opened

    def position_of(self, post_id: str) -> int | None:
        at = self.marks.find(hash_ids([post_id]).tobytes())
        return None if at < 0 else at // MARK_BYTES

    def arrived_before(self, cutoff: float) -> int:
        return int(np.count_nonzero(np.frombuffer(bytes(self.marks), np.uint64)[2::3] < cutoff))

    def unmark(self, start: int, size: int, indexed: Iterable[str]) -> None:
        """Notes that a run of posts, of which these were indexed, is no longer kept."""
        del self.marks[start * MARK_BYTES : (start + size) * MARK_BYTES]
        if self.quotable:
            self.quotable_ids += indexed
            del self.quotable_ids[:-_MAX_QUOTED]

    def drop_page(self, index: int, indexed: Iterable[str]) -> bytes:
        """Lets its posts go to make room, and returns the hashes of their ids."""
        start, size = sum(page.size for page in self.pages[:index]), self.pages.pop(index).size
        marks = self.marks[start * MARK_BYTES : (start + size) * MARK_BYTES]
        self.unmark(start, size, indexed)
        return np.frombuffer(marks, np.uint64)[::3].tobytes()


def hash_ids(ids: Iterable[str]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(map(mmh3.hash_bytes, ids)), np.uint64)[::2]
