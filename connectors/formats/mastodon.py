"""Mastodon's statuses, bare or in the events of its streaming API."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from samehand.connectors.formats.common import Outcome, Unreadable, credible, unused
from samehand.connectors.formats.dates import Dates
from samehand.models.records import MAX_TEXT_CHARS, Delete, Edit, Post

MAX_TAGS = 5_000  # parsing takes time in the square of the depth

_BARE_ID = re.compile(r"\w+")
# HTML reopens these in each later paragraph if left open, which takes memory in the square.
_EMPHASIS = re.compile(r"(</?)(?:[bisu]|big|code|em|font|nobr|small|strike|strong|tt)\b", re.I)
_QUOTED = "blockquote, .quote-inline, script, style"
_BLOCKS = "p, pre, ul, ol, div, h1, h2, h3, h4, h5, h6"
_PARAGRAPH_END = re.compile("\0[\0\n]*")  # the parser leaves no NUL of the content's own
_DATES = Dates("ymd")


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
        return self.visibility in ("public", "unlisted")


def recognises(value: dict[str, Any]) -> bool:
    """Say whether the object is a status or a streaming event."""
    if "event" in value:
        return "payload" in value or "stream" in value
    account = value.get("account")
    return "content" in value and isinstance(account, dict) and "acct" in account


def convert(value: dict[str, Any]) -> Iterable[Outcome]:
    """Convert a status or a streaming event."""
    if "event" in value:
        return [_from_event(value["event"], value.get("payload"))]
    return [outcome_of(read_status(value), _UNNAMED)]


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
    if status.reblog:
        return unused("repost")
    written = _DATES.seconds(status.created_at)
    post = Post(
        server.post_id(status.id),
        server.name_of(status.account),
        credible(written, seen) if seen else written,
        _text_of(status.content or ""),
        thread=server.post_id(status.in_reply_to_id or status.id),
        url=_web_address(status.url or status.uri or ""),
        indexed=True,
    )
    return Edit(post) if status.edited_at else post


def _from_event(event: object, payload: Any) -> Outcome:
    if event == "delete":
        return Delete(_UNNAMED.post_id(read_deleted_id(payload)))
    if event in ("update", "status.update"):
        return outcome_of(read_status(payload), _UNNAMED)
    if event == "conversation":
        conversation = msgspec.json.decode(payload) if isinstance(payload, str) else payload
        if status := msgspec.convert(conversation, dict).get("last_status"):
            return outcome_of(read_status(status), _UNNAMED)
    return unused("not a post")


def _web_address(url: str) -> str:
    return url if url.startswith(("https://", "http://")) else ""


def _text_of(content: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    if len(content) > 10 * MAX_TEXT_CHARS or content.count("<") > MAX_TAGS:
        raise Unreadable("text too long", f"the limit is {MAX_TAGS:,} HTML tags")
    page = LexborHTMLParser(_EMPHASIS.sub(r"\1span", content))
    for quote in reversed(page.css(_QUOTED)):
        quote.decompose()
    for link in page.css("a[href]"):
        # A mention or hashtag is a link too. Of any other, the text may be cut short.
        address = _web_address(link.attributes["href"] or "")
        if address and not link.text().startswith(("@", "#")):
            link.insert_before(address)
            link.decompose()
    for line in page.css("br, li"):
        line.insert_before("\n")
    for block in page.css(_BLOCKS):
        block.insert_before("\0")
        block.insert_after("\0")
    return _PARAGRAPH_END.sub("\n\n", page.text()).strip()
