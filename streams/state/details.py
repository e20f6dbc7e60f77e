"""The parts of an account that are stored as MessagePack. The order of their fields is fixed."""

from collections.abc import Sequence

from msgspec import Struct

from samehand.models.records import Post
from samehand.streams.state.packed_posts import pack, unpack

HANDLE = "\0"  # starts a handle in the index of ids, since no id has it


class PostPage(Struct, array_like=True, gc=False):
    """Some of an account's posts. They stay packed, since few are ever read again."""

    size: int = 0
    newest: float = 0.0
    packed: bytes = b""
    indexed: tuple[str, ...] = ()  # ids of posts that may be deleted without naming the account

    @staticmethod
    def of(posts: Sequence[Post]) -> "PostPage":
        """Packs posts into a page."""
        newest = max((post.time for post in posts), default=0.0)
        indexed = tuple(post.id for post in posts if post.indexed)
        return PostPage(len(posts), newest, pack(posts), indexed)

    def posts(self, account: str) -> list[Post]:
        """Unpacks the page, which is this account's."""
        return unpack(self.packed, self.size, account)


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


class Details(Struct, array_like=True, omit_defaults=True, gc=False):
    """What few accounts have, and so has no column."""

    pages: list[PageRef] = []
    latest_indexed: tuple[str, ...] = ()  # the latest page's `indexed`
    tombstone_times: tuple[float, ...] = ()  # the least and greatest of their posts' times
    tombstone_pages: list[TombstonePage] = []
    raised: dict[str, LastAlert] = {}
    copies: dict[str, int] = {}
    quotable_ids: list[str] = []  # indexed posts that are no longer kept
    aliases: dict[str, str] = {}  # from the ids that edits gave a post to its own
    handle: str = ""  # the `plain_key` of its latest

    @property
    def indexed(self) -> tuple[str, ...]:
        """The ids by which a delete that names no account finds the head, and its handle."""
        handle = [HANDLE + self.handle] if self.handle else ()
        return *self.latest_indexed, *self.quotable_ids, *self.aliases, *handle
