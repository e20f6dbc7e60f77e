"""The signed events that Discourse and Mastodon send. Posts follow the rules of their files."""

import hmac
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from samehand.connectors.formats.common import Outcome, Unreadable, unused
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.mastodon import MastodonAccount, Server, outcome_of, read_status
from samehand.connectors.formats.posts import vet_ban
from samehand.connectors.formats.recognising import Recogniser
from samehand.models.records import Ban, Delete, Edit, Erase, Post, Skipped

DISCOURSE_SIGNATURE, MASTODON_SIGNATURE = "X-Discourse-Event-Signature", "X-Hub-Signature"

_DATES = Dates("ymd")


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    """Say whether the signature is the body's HMAC, which both platforms spell alike."""
    expected = f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
    return hmac.compare_digest(expected.encode(), signature.encode())


class _DiscourseUser(Struct):
    username: str
    suspend_reason: str | None = None
    suspended_till: str | None = None


class _DiscourseEvent(Struct):
    post: dict[str, Any] | None = None
    user: _DiscourseUser | None = None


def from_discourse(body: bytes, headers: Mapping[str, str], site: str) -> Iterator[Outcome]:
    """Convert an event of the forum whose address is `site`."""
    name = headers.get("X-Discourse-Event", "")
    event = msgspec.json.decode(body, type=_DiscourseEvent)
    if event.post and name.startswith("post_"):
        yield from _discourse_post(name, event.post, site)
    elif event.user and name in ("user_suspended", "user_unsuspended"):
        user, lifted = event.user, name == "user_unsuspended"
        until = 0.0 if lifted else _DATES.seconds(user.suspended_till)
        grounds = "" if lifted else user.suspend_reason or ""
        yield vet_ban(Ban(account=user.username, lifted=lifted, grounds=grounds, until=until))
    elif event.user and name == "user_destroyed":
        yield from _deleted(event.user.username, 0.0)
    else:
        yield unused("not a post")


def _discourse_post(event: str, post: dict[str, Any], site: str) -> Iterator[Outcome]:
    author, post_id = post.get("username"), post.get("id")
    delete = Delete(str(post_id), str(author)) if author and post_id else unused("deleted account")
    # A post whose topic is deleted has an empty archetype, so it may be a private message.
    if event == "post_destroyed" or post.get("deleted_at") or post.get("topic_archetype") == "":
        yield delete
        return
    if "topic_archetype" not in post:
        raise Unreadable("missing field", "no topic_archetype, so it may be a private message")
    is_edit = event == "post_edited"
    for outcome in Recogniser("discourse", {}, _DATES).convert(post):
        if isinstance(outcome, Post):
            outcome.url = f"{site}/p/{outcome.id}"
            yield Edit(outcome) if is_edit else outcome
        elif is_edit and isinstance(outcome, Skipped) and not outcome.faulty:
            yield delete  # it may have been public until this edit
        else:
            yield outcome


class _MastodonEvent(Struct):
    event: str
    object: dict[str, Any]
    created_at: str | None = None


class _AdminAccount(Struct):
    account: MastodonAccount
    suspended: bool
    domain: str | None = None
    email: str | None = ""
    confirmed: bool | None = True


def from_mastodon(body: bytes, server: Server, now: float) -> Iterator[Outcome]:
    """Convert an event of a Mastodon server, which tells only of its own accounts."""
    event = msgspec.json.decode(body, type=_MastodonEvent)
    if event.event in ("status.created", "status.updated"):
        status = read_status(event.object)
        status.edited_at = status.edited_at or event.event == "status.updated"  # not a repeat
        is_public = "visibility" in event.object and status.public  # a template may omit it
        yield outcome_of(status, server, seen=now) if is_public else unused("not public")
    elif event.event == "account.updated":
        admin = msgspec.convert(event.object, _AdminAccount)
        name, time = server.name_of(admin.account), _DATES.seconds(event.created_at)
        # Deleting one's own account suspends it too. Only that also removes its user's record.
        if admin.suspended and (admin.domain, admin.email, admin.confirmed) == (None, None, None):
            yield from _deleted(name, time)
        else:
            yield vet_ban(Ban(account=name, lifted=not admin.suspended, time=time, restated=True))
    else:
        yield unused("not a post")


def _deleted(account: str, time: float) -> Iterator[Outcome]:
    yield vet_ban(Ban(account=account, lifted=True, time=time, restated=True))
    yield Erase(account)
