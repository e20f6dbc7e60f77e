"""What the stream carries: posts, and the three records that change or remove them."""

from msgspec import Struct

MAX_TEXT_CHARS = 100_000
MAX_NAME_CHARS = 1_000


class _Record(Struct, array_like=True, omit_defaults=True, gc=False):
    pass


class Post(_Record, tag=0):
    """One piece of an account's own writing, identified by its account and id."""

    id: str
    account: str
    time: float  # when it was written, in seconds since 1970
    text: str
    thread: str = ""
    history: bool = False  # history teaches and is never evidence
    url: str = ""
    handle: str = ""  # the name to show, where `account` is an opaque id
    cid: str = ""  # the platform's hash of the content, to check it against the original
    indexed: bool = False  # its platform may delete it without naming the account


class Edit(_Record, tag=1):
    """Replaces the post that has the same account and id."""

    post: Post
    aliases: tuple[str, ...] = ()  # new ids that edits gave the post, which a delete may name

    @property
    def account(self) -> str:
        """The edited post's account."""
        return self.post.account


class Delete(_Record, tag=2):
    """Removes one post. With no account it goes to every partition."""

    id: str
    account: str = ""


class Erase(_Record, tag=3):
    """Removes all that is kept of an account, because its owner deleted it."""

    account: str


Record = Post | Edit | Delete | Erase


class Skipped(Struct, gc=False):
    """Input that gave no record."""

    reason: str  # one of a few fixed phrases, fit to count by: "malformed JSON", "repost"
    where: str = ""  # "feed.jsonl:12"
    detail: str = ""
    faulty: bool = True  # false for input that is in order but of no use, such as a repost


class Ban(Skipped, kw_only=True):
    """A site's ban of an account, or its lifting. It changes the watchlist, and no post.

    Every reader counts it as skipped. Only the service applies it, for a source that allows bans.
    """

    reason: str = "ban or unban, which needs a live source with bans = true"
    faulty: bool = False
    account: str
    lifted: bool = False
    grounds: str = ""  # the site's reason
    time: float = 0.0  # 0 if the site gave none, as for `until`
    until: float = 0.0  # when a temporary ban ends
    restated: bool = False  # the site sends the account's state, whether or not that has changed
