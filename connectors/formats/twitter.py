"""Twitter/X: API v1.1 and v2, as the API and twarc write them, and their compliance events."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from samehand.connectors.formats.common import Outcome, Unreadable, each, unescape, unused
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.fields import text_at
from samehand.models.records import Delete, Edit, Erase, Post

# The keys of what a stream sends beside tweets.
_EVENT = re.compile(
    "delete|limit|scrub_geo|(status_|user_)?withheld|warning|disconnect|(un)?drop|tweet_edit"
    "|user_(un)?(delete|protect|suspend)|user_profile_modification|errors|meta"
)
_PAGE_KEYS = frozenset({"includes", "matching_rules", "__twarc"})
_TWEET_KEYS = frozenset(
    {"id_str", "edit_history_tweet_ids", "referenced_tweets", "reply_settings", "public_metrics"}
)
_OWNERS_REASONS = ("deleted", "deactivated", "protected")  # the others are the platform's doing
_CUT = re.compile(r"(…|\.\.\.) https?://t\.co/\w+$")
_V1_DATE = re.compile(r"\w{3} (\w{3}) (\d\d) (\d\d:\d\d:\d\d) ([-+]\d{4}) (\d{4})")
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"


class _Lists(msgspec.Struct):
    users: list[Any] = []  # of a page's `includes`
    referenced_tweets: list[Any] = []
    edit_history_tweet_ids: list[str] = []


def recognises(value: dict[str, Any]) -> bool:
    """Say whether the object is a tweet, a page of them, or an event of their stream."""
    if "data" in value:
        data = value["data"]
        first = data[0] if isinstance(data, list) and data else data
        return not _PAGE_KEYS.isdisjoint(value) or (isinstance(first, dict) and recognises(first))
    if "text" in value or "full_text" in value:
        has_author = isinstance(value.get("user"), dict) or "author_id" in value
        return has_author and not _TWEET_KEYS.isdisjoint(value)
    if value.get("action") == "delete":
        return "reason" in value and "id" in value
    return bool(value) and all(key == "__twarc" or _EVENT.fullmatch(key) for key in value)


def convert(value: dict[str, Any]) -> Iterable[Outcome]:
    """Convert a tweet, a page of them, or an event."""
    users = msgspec.convert(value["includes"], _Lists).users if "includes" in value else ()
    names = {text_at(user, "id"): text_at(user, "username") for user in users}
    data = value.get("data", value)
    if isinstance(data, list):
        return each(data, lambda one: [_outcome(one, names)])
    return [_outcome(data, names)]


def _outcome(value: Any, names: Mapping[str, str]) -> Outcome:
    if not (key := text_at(value, "id_str id")):
        if key := text_at(value, "delete.status.id_str delete.status.id delete.tweet.id"):
            return Delete(key)
        if user := text_at(value, "user_delete.user.id delete.user.id"):
            return Erase(user)
        if any(map(_EVENT.fullmatch, value)):
            return unused("not a post")
    elif value.get("action") == "delete":
        return Delete(key) if value.get("reason") in _OWNERS_REASONS else unused("not a post")
    return _from_tweet(value, key, names)


def _from_tweet(tweet: dict[str, Any], key: str, names: Mapping[str, str]) -> Outcome:
    text, lists = unescape(_whole_text(tweet)), msgspec.convert(tweet, _Lists)
    references = [text_at(other, "type") for other in lists.referenced_tweets]
    if "retweeted" in references or tweet.get("retweeted_status") or text.startswith("RT @"):
        return unused("repost")
    user_id = text_at(tweet, "user.id author.id author_id")
    name = text_at(tweet, "user.screen_name user.username author.username") or names.get(user_id)
    # Each edit of a tweet gets a new id. The first stands for them all, and a delete may name any.
    first, *later = lists.edit_history_tweet_ids or [
        text_at(tweet, "edit_history.initial_tweet_id edit_info.edit.initialTweetId") or key
    ]
    post = Post(
        first,
        name or user_id,
        seconds(text_at(tweet, "created_at")),
        text,
        thread=text_at(tweet, "conversation_id in_reply_to_status_id_str") or first,
        url=f"https://x.com/{name or 'i'}/status/{key}" if key else "",
        indexed=True,  # a delete names the author by number at most
    )
    if first != key and key not in later:
        later.append(key)
    return Edit(post, tuple(later)) if later else post


def _whole_text(tweet: dict[str, Any]) -> str:
    if whole := text_at(tweet, "note_tweet.text extended_tweet.full_text full_text"):
        return whole
    if tweet.get("text") is None:
        raise Unreadable("missing field", "no text")
    text = text_at(tweet, "text")
    return _CUT.sub("", text) if tweet.get("truncated") else text


def seconds(created_at: str) -> float:
    """Parse a tweet's time. v1.1's spelling is done here, since the general parser is slow."""
    if found := _V1_DATE.fullmatch(created_at):
        month, day, clock, zone, year = found.groups()
        iso = f"{year}-{_MONTHS.index(month) // 3 + 1:02}-{day}T{clock}{zone}"
        return datetime.fromisoformat(iso).timestamp()
    return Dates().seconds(created_at)
