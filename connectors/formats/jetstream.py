"""Bluesky's Jetstream events, v1 and v2, and the post records inside them."""

import re
from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any

import mmh3
import msgspec
from msgspec import Struct, field

from samehand.connectors.formats.common import FAULTS, Outcome, Unreadable, credible, unused
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.declaring import Fields, Platform, Skip, name_in
from samehand.connectors.formats.fields import structure, text_at
from samehand.connectors.formats.rows import map_cells
from samehand.connectors.formats.skimming import hides_faults
from samehand.models.records import Delete, Edit, Erase, Post

POSTS = "app.bsky.feed.post"
RESYNCED = unused("resynced history")

_V2 = "network.bsky.jetstream.subscribeEvents#"
_NOT_IN_HANDLE = re.compile(r"[^\w.-]")
_NOT_IN_TAG = re.compile(r"[\s!-/:-@\[-^`{-~]")  # not \W, which takes in many scripts' vowel signs
_START = attrgetter("index.byte_start")
_MAX_FACETS = 300  # a post has at most that many characters
_MAX_LINK_CHARS = 300
_RESYNCS_KEPT = 32  # a resync's records follow its #sync at once
_DATES = Dates("ymd")


class _AccountState(Struct, gc=False):
    active: bool
    status: str | None = None
    time: str = ""


class _Commit(Struct, kw_only=True, gc=False):
    collection: str = ""
    operation: str = ""
    rkey: str = ""
    rev: str = ""
    cid: str = ""
    record: Any = None


class Event(_Commit):
    """An event of either version, as v2 spells it."""

    did: str
    time: datetime | float
    seq: int | None = None
    account: _AccountState | None = None
    sync: dict[str, Any] | None = None

    @property
    def seen(self) -> float:
        """When Jetstream saw the event, in seconds since 1970."""
        return self.time.timestamp() if isinstance(self.time, datetime) else self.time

    @property
    def subject(self) -> str:
        """The URI of the record or account that changed."""
        return f"at://{self.did}/{self.collection}/{self.rkey}"

    @property
    def version(self) -> str:
        """A key that orders the changes to one subject, and is the same from every host."""
        return self.account.time if self.account else self.rev


class _Version1(Struct, gc=False):
    did: str
    time_us: int
    cursor: int | None = None  # the seq, where a v2 server speaks v1
    commit: _Commit | None = None
    account: _AccountState | None = None


class _Range(Struct, rename="camel", gc=False):
    byte_start: int
    byte_end: int


class _Feature(Struct, gc=False):
    type: str = field(name="$type", default="")
    uri: str | None = None  # Parquet gives every feature the keys of all


class _Facet(Struct, gc=False):
    index: _Range
    features: list[_Feature]


class _PostRecord(Struct, rename="camel", gc=False):
    text: str
    created_at: Any = None
    facets: list[_Facet] | None = None
    reply: dict[str, Any] | None = None


class _LineRecord(_PostRecord):
    """A record of any collection, such as a like, with only the fields that a post is read for."""

    text: str | None = None  # type: ignore[assignment]


class _LineCommit(_Commit):
    record: _LineRecord | None = None


class _Line(_Version1, kw_only=True):
    kind: str
    commit: _LineCommit | None = None


_decode_line = msgspec.json.Decoder(_Line).decode
_NO_COMMIT = _Commit()


def recognises(value: dict[str, Any]) -> bool:
    """Say whether the object is a Jetstream frame."""
    if "time_us" in value:
        return "did" in value and "kind" in value and "commit.rkey" not in value
    kind = value.get("$type")
    return kind in ("message", "error") or (isinstance(kind, str) and kind.startswith(_V2))


class Resyncs(Struct):
    """Spots the old posts that v2 sends again, as creates, after an account's `#sync` event."""

    # The time and rev that they share with it, by a hash of the DID, since this is saved.
    latest: dict[str, tuple[float, str]] = {}

    def covers(self, event: Event) -> bool:
        """Say whether the event is such a post. It must be shown every event, in order."""
        if not (event.sync or self.latest):
            return False
        key = str(mmh3.hash(event.did))
        if event.sync:
            others = [item for item in self.latest.items() if item[0] != key][-_RESYNCS_KEPT:]
            self.latest = dict([*others, (key, (event.seen, text_at(event.sync, "rev")))])
        if event.operation != "create" or key not in self.latest:
            return False
        return event.seen == self.latest[key][0] or event.rev == self.latest[key][1]

    def convert(self, value: dict[str, Any]) -> Outcome:
        """Convert one frame of a recorded stream."""
        if (event := read_event(value)) is None:
            return unused("not a post")
        return RESYNCED if self.covers(event) else outcome_of(event)


def read_event(frame: dict[str, Any]) -> Event | None:
    """Return the frame's event, or None for an error or a notice about the stream."""
    if "$type" not in frame:
        return _from_version_1(msgspec.convert(frame, _Version1))
    payload = frame.get("payload", frame)
    if isinstance(payload, dict) and payload.get("$type") in ("error", f"{_V2}info"):
        return None
    return msgspec.convert(payload, Event)


def convert_lines(lines: Sequence[bytes]) -> list[Outcome | None]:
    """Convert lines if all are events of v1, and else none. It is quicker than by way of dicts."""
    try:
        events = [*map(_decode_line, lines)]
        seen = [one.time_us / 1e6 for one in events]  # which may overflow
    except FAULTS:
        return []
    if [one for one in events if not (one.commit or one.account or one.kind == "identity")]:
        return []  # they may be flattened
    commits = [one.commit for one in events if one.commit and one.commit.collection == POSTS]
    records = [commit.record for commit in commits if commit.record]
    if hides_faults(lines) or [record for record in records if record.text is None]:
        return []  # decoding them whole says what is wrong
    # Times are three times as quick to read by the column.
    claims = _DATES.column([record.created_at for record in records], faulty=set())
    for record, claimed in zip(records, claims, strict=True):
        record.created_at = claimed
    return map_cells(
        _outcome,
        [one.did for one in events],
        seen,
        [one.account for one in events],
        [one.commit or _NO_COMMIT for one in events],
    )


def _from_version_1(old: _Version1) -> Event:
    event = Event(old.did, old.time_us / 1e6, old.cursor, old.account)
    if commit := old.commit:
        event.collection, event.operation = commit.collection, commit.operation
        event.rkey, event.rev, event.cid = commit.rkey, commit.rev, commit.cid
        event.record = commit.record
    return event


def outcome_of(event: Event) -> Outcome:
    """Convert an event to a record, or say why it gives none."""
    return _outcome(event.did, event.seen, event.account, event)


def _outcome(did: str, seen: float, account: _AccountState | None, commit: _Commit) -> Outcome:
    if not did:
        raise Unreadable("missing field", "no did")
    if account:
        # A takedown or suspension must not erase: a banned account is the one to watch.
        deleted = not account.active and account.status == "deleted"
        return Erase(did) if deleted else unused("not a post")
    if commit.collection != POSTS:
        return unused("repost" if commit.collection == "app.bsky.feed.repost" else "not a post")
    if not commit.rkey:
        raise Unreadable("missing field", "no rkey")
    if commit.operation == "delete":
        return Delete(f"at://{did}/{POSTS}/{commit.rkey}", did)
    read = _post if type(commit.record) is _LineRecord else read_post
    post = read(did, commit.rkey, commit.cid, commit.record, seen)
    return Edit(post) if commit.operation == "update" else post


def read_post(did: str, rkey: str, cid: str, record: Any, seen: float) -> Post:
    """Convert an `app.bsky.feed.post` record that was first seen at `seen`."""
    content = msgspec.convert(record, _PostRecord)
    try:
        content.created_at = _DATES.seconds(content.created_at)
    except Unreadable:
        content.created_at = None
    return _post(did, rkey, cid, content, seen)


def _post(did: str, rkey: str, cid: str, record: _PostRecord, seen: float) -> Post:
    """Convert a record whose `created_at` has been read as seconds, or None if it could not be."""
    uri = f"at://{did}/{POSTS}/{rkey}"
    written = credible(record.created_at or seen, seen)
    text = _spell_out(record.text, record.facets) if record.facets else record.text
    thread = text_at(record.reply, "root.uri") if record.reply else uri
    return Post(uri, did, written, text, thread, url=f"{profile_url(did)}/post/{rkey}", cid=cid)


def profile_url(did: str) -> str:
    """Return the address of an account's page."""
    return f"https://bsky.app/profile/{did}"


def _spell_out(text: str, facets: list[_Facet]) -> str:
    """The text with each link, mention and tag written so that the normaliser masks it whole."""
    raw = text.encode()
    parts: list[str] = []
    done = 0
    for facet in sorted(facets[:_MAX_FACETS], key=_START):
        start, end = facet.index.byte_start, facet.index.byte_end
        if not done <= start < end <= len(raw):
            continue
        try:
            before, plain = raw[done:start].decode(), _plain(raw[start:end].decode(), facet)
        except UnicodeDecodeError:  # the range cuts a character in two
            continue
        if plain:
            # A space keeps it from running into a word, or into the facet before it.
            touches = before[-1].isalnum() if before else done
            parts += (before, " " if touches else "", plain)
            if raw[end : end + 1].isalnum():
                parts.append(" ")
            done = end
    parts.append(raw[done:].decode())
    return "".join(parts)


def _plain(shown: str, facet: _Facet) -> str:
    for feature in facet.features:
        if feature.type == "app.bsky.richtext.facet#link":
            return "%20".join((feature.uri or "")[:_MAX_LINK_CHARS].split())
        if feature.type == "app.bsky.richtext.facet#mention":
            return "@" + _NOT_IN_HANDLE.sub("_", shown.removeprefix("@"))
        if feature.type == "app.bsky.richtext.facet#tag":
            return "#" + _NOT_IN_TAG.sub("_", shown.lstrip("#＃$"))
    return ""


def _row(post: Post, fields: Fields) -> Outcome:
    record = {key: structure(fields.get(key)) or None for key in ("createdAt", "facets")}
    reply = {"root": {"uri": post.thread}} if post.thread else None
    commit = {key: name_in(fields, key) for key in ("collection", "operation", "cid")}
    event = Event(post.account, post.time, None, None, None, rkey=post.id, **commit)
    event.record = {**record, "text": post.text, "reply": reply}
    if fields.get("status") == "deleted":
        event.account = _AccountState(False, "deleted")
    return outcome_of(event)


FLATTENED = Platform(
    "jetstream",
    marks=["did time_us commit.rkey"],
    fields={
        "account": "did",
        "text": "commit.record.text",
        "time": "time_us",
        "id": "commit.rkey",
        "thread": "commit.record.reply.root.uri",
        "status": "account.status",
        **{key: f"commit.{key}" for key in ("collection", "operation", "cid")},
        **{key: f"commit.record.{key}" for key in ("createdAt", "facets")},
    },
    finish=_row,
)


def _view(post: Post, fields: Fields) -> Outcome:
    record, rkey = structure(fields.get("content")), post.id.rpartition("/")[2]
    found = read_post(post.account, rkey, name_in(fields, "cid"), record, post.time)
    found.handle = post.handle
    return found


_VIEW = {"account": "author.did", "handle": "author.handle", "id": "uri", "time": "indexedAt"}
_VIEW |= {"text": "record.text", "content": "record", "cid": "cid"}
VIEWS = Platform("jetstream", ["uri author.did record.text"], _VIEW, finish=_view)  # of the API
FEED = VIEWS._replace(
    marks=["post.uri post.author.did post.record.text"],
    fields={field: f"post.{path}" for field, path in _VIEW.items()},
    skip=[Skip("repost", "reason.by")],
)
