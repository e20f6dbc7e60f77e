"""Mastodon's statuses: bare, in the events of its streaming API, or in an account's archive."""

import re
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from samehand.connectors.formats.common import Outcome, Unreadable, credible, unused
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.declaring import (
    Fields,
    Platform,
    Skip,
    is_set,
    name_in,
    other_than,
)
from samehand.connectors.formats.markup import from_html, web_address
from samehand.models.records import Delete, Edit, Post

_BARE_ID = re.compile(r"\w+")
_STATUS_ID = re.compile(r"/statuses/(\w+)")
_PROFILE = re.compile(r"https?://([^/]+)/(?:@|users/)([^/]+)")
_EVERYONE = "https://www.w3.org/ns/activitystreams#Public"
_DATES = Dates("ymd")
_PUBLIC, _NOT_PUBLIC = ("public", "unlisted"), "not public"


class Server(Struct, frozen=True):
    """The server that statuses come from. Ids are local to it, and its own names lack `domain`."""

    host: str
    domain: str = ""

    def post_id(self, status_id: str | int) -> str:
        """Return an id for the status that no other server's can equal."""
        return f"{self.host}/{status_id}"

    def name_of(self, account: "MastodonAccount") -> str:
        """Return the account's name as user@domain."""
        if "@" in account.acct:
            return account.acct
        domain = self.domain or urlsplit(account.url or "").netloc
        if not (account.acct and domain):
            raise Unreadable("missing field", "no account, or no domain for it")
        return f"{account.acct}@{domain}"


_UNNAMED = Server("mastodon")  # a file does not say which server it came from


class MastodonAccount(Struct):
    """The fields of an account that are read."""

    acct: str
    id: str | int = ""
    url: str | None = None
    suspended: bool | None = None


class MastodonStatus(Struct):
    """The fields of a status that are read."""

    id: str | int
    account: MastodonAccount
    content: str | None
    created_at: Any = None
    edited_at: Any = None
    visibility: str = "public"
    in_reply_to_id: str | int | None = None
    reblog: Any = None
    url: str | None = None
    uri: str | None = None

    @property
    def public(self) -> bool:
        """Whether anyone may read it."""
        return self.visibility in _PUBLIC


def convert_event(value: dict[str, Any]) -> Outcome:
    """Convert an event of the streaming API."""
    return _from_event(value["event"], value.get("payload"))


class EventLines:
    """Reads a capture of server-sent events, a line at a time."""

    def __init__(self) -> None:
        self._event = ""

    def convert(self, line: bytes) -> list[Outcome]:
        """Convert one line. Only a `data:` line gives anything."""
        name, _, payload = map(str.strip, line.decode().partition(":"))
        if name == "event":
            self._event = payload
        if name != "data":
            return []
        event, self._event = self._event, ""
        # Reading may resume between an event's two lines.
        return [_from_event(event or ("update" if payload[:1] == "{" else "delete"), payload)]


def read_status(payload: Any) -> MastodonStatus:
    """Parse a status from an object, or from the JSON string that the streaming API sends."""
    if isinstance(payload, str):
        return msgspec.json.decode(payload, type=MastodonStatus)
    return msgspec.convert(payload, MastodonStatus)


def read_deleted_id(payload: Any) -> str:
    """Return the id in a delete event."""
    if type(payload) not in (str, int) or not _BARE_ID.fullmatch(str(payload)):
        raise Unreadable("malformed record", "a delete has no id")
    return str(payload)


def outcome_of(status: MastodonStatus, server: Server, seen: float | None = None) -> Outcome:
    """Convert a status. One that was ever edited is an Edit, however it arrived."""
    if not status.public:
        return unused(_NOT_PUBLIC)
    if status.reblog:
        return unused("repost")
    written = _DATES.seconds(status.created_at)
    post = Post(
        server.post_id(status.id),
        server.name_of(status.account),
        credible(written, seen) if seen else written,
        from_html(status.content or ""),
        thread=server.post_id(status.in_reply_to_id or status.id),
        url=web_address(status.url or status.uri or ""),
        indexed=True,
    )
    return Edit(post) if status.edited_at else post


def _from_event(event: object, payload: Any) -> Outcome:
    if event == "delete":
        return Delete(_UNNAMED.post_id(read_deleted_id(payload)))
    if event in ("update", "status.update"):
        return outcome_of(read_status(payload), _UNNAMED)
    return unused(_NOT_PUBLIC if event == "conversation" else "not a post")


def _status(post: Post, fields: Fields) -> Outcome:
    if "@" not in post.account:
        profile = name_in(fields, "profile") or post.url
        post.account = _UNNAMED.name_of(MastodonAccount(post.account, url=profile))
    post.id = _UNNAMED.post_id(post.id)
    post.thread = _UNNAMED.post_id(post.thread) if post.thread else post.id
    post.url, post.indexed = post.url and web_address(post.url), True
    return Edit(post) if "edited" in fields and is_set(fields["edited"]) else post


def _activity(post: Post, fields: Fields) -> Outcome:
    if (to := fields.get("to")) is not None and not (
        _is_public(to) or _is_public(fields.get("cc"))
    ):
        return unused(_NOT_PUBLIC)
    if profile := _PROFILE.match(post.url) or _PROFILE.match(post.account):
        post.account = f"{profile[2]}@{profile[1]}"
    post.id, post.thread = _status_id(post.id), post.thread and _status_id(post.thread)
    return _status(post, fields)


def _is_public(audience: Any) -> bool:
    if type(audience) is list and _EVERYONE in audience:  # far quicker than spelling the list
        return True
    return "#Public" in str(audience) or "as:Public" in str(audience)


def _status_id(uri: str) -> str:
    return found[1] if (found := _STATUS_ID.search(uri)) else uri


STATUSES = Platform(
    "mastodon",
    marks=["id content account.acct|acct"],
    fields={
        "account": "account.acct acct",
        "text": "content",
        "thread": "in_reply_to_id",
        "url": "url uri",
        "profile": "account.url",
        "edited": "edited_at",
    },
    skip=[
        Skip(_NOT_PUBLIC, "visibility", other_than(*_PUBLIC)),
        Skip("repost", "reblog reblog.id"),
    ],
    markup=from_html,
    finish=_status,
)
OUTBOX = Platform(
    "mastodon",
    marks=["type actor published object|object.content"],
    fields={
        "account": "actor",
        "text": "object.content",
        "time": "object.published published",
        "id": "object.id id",
        "thread": "object.inReplyTo",
        "url": "object.url",
        "to": "to object.to",
        "cc": "cc object.cc",
    },
    skip=[Skip("repost", "type", lambda kind: kind == "Announce")],
    markup=from_html,
    finish=_activity,
)
