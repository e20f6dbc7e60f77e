"""Twitter/X: tweets from its APIs, web app and archive, and the events of its streams."""

import re
from collections.abc import Iterable
from typing import Any

from samehand.connectors.formats.common import Outcome, Unreadable, unused
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.declaring import Fields, Platform, Skip, is_set, name_in
from samehand.connectors.formats.fields import structure, text_at, value_at
from samehand.connectors.formats.markup import unescape
from samehand.models.records import Delete, Edit, Erase, Post

# The keys of what a stream sends beside tweets.
_EVENT = re.compile(
    "delete|limit|scrub_geo|(status_|user_)?withheld|warning|disconnect|(un)?drop|tweet_edit"
    "|user_(un)?(delete|protect|suspend)|user_profile_modification|errors|meta|__twarc"
)
_PAGE_KEYS = frozenset({"includes", "matching_rules", "__twarc"})
_V2_KEYS = frozenset(
    {"edit_history_tweet_ids", "referenced_tweets", "reply_settings", "public_metrics"}
)
_OWNERS_REASONS = ("deleted", "deactivated", "protected")  # the others are the platform's doing
_CUT = re.compile(r"(…|\.\.\.) https?://t\.co/\w+$")
_LEADING_MENTIONS = re.compile(r"^(@\w+ )*")
_OPENING_CHARS = 12
_WEB_USER = "core.user_results.result"


def _tweet(post: Post, fields: Fields) -> Outcome:
    if post.text.startswith("RT @"):
        return unused("repost")
    if "truncated" in fields and is_set(fields["truncated"]) and not is_set(fields.get("whole")):
        post.text = _CUT.sub("", post.text)
    key = post.id
    later: list[str] = []
    # Each edit of a tweet gets a new id. The first stands for them all, and a delete may name any.
    if (
        "versions" in fields
        and type(versions := structure(fields["versions"])) is list
        and versions
    ):
        post.id, *later = map(str, versions)
    elif "first" in fields:
        post.id = name_in(fields, "first") or key
    if post.id != key and key not in later:
        later.append(key)
    post.thread = post.thread or post.id
    post.url = f"https://x.com/{'i' if post.account.isdigit() else post.account}/status/{key}"
    post.url, post.indexed = key and post.url, True  # a delete names the author by number at most
    return Edit(post, tuple(later)) if later else post


def _names_retweet(references: Any) -> bool:
    listed = structure(references)
    return type(listed) is list and any(value_at(one, "type") == "retweeted" for one in listed)


_AUTHOR = "user.screen_name|user.username|author.username|screen_name|username|author_id|user.id"
TWEETS = Platform(
    "twitter",
    marks=[
        f"text|full_text {_AUTHOR} id_str|{'|'.join(_V2_KEYS)}|public_metrics.like_count"
        "|sourcetweet_type|retweet_status_id"
    ],
    fields={
        "account": _AUTHOR,
        "text": "note_tweet.text extended_tweet.full_text full_text text",
        "thread": "conversation_id in_reply_to_status_id_str",
        "truncated": "truncated",
        "whole": "extended_tweet.full_text full_text",
        "versions": "edit_history_tweet_ids",
        "first": "edit_history.initial_tweet_id edit_info.edit.initialTweetId",
    },
    skip=[
        Skip("repost", "retweeted_status retweeted_status.id retweeted_status.id_str is_retweet"),
        Skip("repost", "retweet_status_id"),
        Skip("repost", "referenced_tweets", _names_retweet),
        Skip("repost", "sourcetweet_type", lambda kind: kind == "retweeted"),
    ],
    markup=unescape,
    finish=_tweet,
)
TWARC_CSV = TWEETS._replace(
    marks=["text author_id|author.username referenced_tweets.retweeted.id"],
    skip=[Skip("repost", "referenced_tweets.retweeted.id retweeted_user_id")],
    markup=lambda text: unescape(text.replace("\\n", "\n")),
)
WEB_TWEETS = TWEETS._replace(  # as x.com sends them to a browser, where Zeeschuimer collects them
    marks=["legacy.full_text"],
    fields={
        "account": f"{_WEB_USER}.core.screen_name {_WEB_USER}.legacy.screen_name user.screen_name"
        " legacy.user_id_str",
        "text": "note_tweet.note_tweet_results.result.text legacy.full_text",
        "time": "legacy.created_at",
        "id": "rest_id legacy.id_str",
        "thread": "legacy.conversation_id_str",
        "first": "edit_control.initial_tweet_id",
    },
    skip=[Skip("repost", "legacy.retweeted_status_result legacy.retweeted_status_id_str")],
)


def is_page(value: dict[str, Any]) -> bool:
    """Say whether an object that has `data` is a page or a streamed message of API v2."""
    if not _PAGE_KEYS.isdisjoint(value):
        return True
    first = value_at(data, "0") if type(data := value["data"]) is list else data
    return type(first) is dict and (not _V2_KEYS.isdisjoint(first) or is_event(first))


def unpack(page: dict[str, Any]) -> list[Any]:
    """Return a page's tweets, each with its author, or its events."""
    users = value_at(page, "includes", "users")
    by_id = {str(u.get("id")): u for u in users if type(u) is dict} if type(users) is list else {}
    items = []
    for one in data if type(data := page["data"]) is list else [data]:
        author = type(one) is dict and by_id.get(str(one.get("author_id")))
        items.append({"author": author, **one} if author else one)
    return items


def only_tweet(page: dict[str, Any]) -> Any:
    """Return the tweet, with its author, of a streamed message. Any other page gives None."""
    if type(tweet := page["data"]) is not dict:
        return None
    try:  # the author is nearly always the first user
        if (user := page["includes"]["users"][0])["id"] == tweet["author_id"]:
            tweet.setdefault("author", user)
            return tweet
    except (LookupError, TypeError):
        pass
    return unpack(page)[0]


def is_event(value: dict[str, Any]) -> bool:
    """Say whether the object is what a stream or a compliance job sends beside tweets."""
    if value.get("action") == "delete":
        return "reason" in value and "id" in value
    return bool(value) and all(map(_EVENT.fullmatch, value))


def convert_event(event: dict[str, Any]) -> Outcome:
    """Convert such an event."""
    if event.get("action") == "delete" and event.get("reason") in _OWNERS_REASONS:
        return Delete(text_at(event, "id"))
    if key := text_at(event, "delete.status.id_str delete.status.id delete.tweet.id"):
        return Delete(key)
    user = text_at(event, "user_delete.user.id delete.user.id")
    return Erase(user) if user else unused("not a post")


class Archive:
    """An account's own archive, whose tweets name no author, and are cut if long."""

    def __init__(self, accounts: Iterable[Any], notes: Iterable[Any]) -> None:
        self._user = {"username": text_at(next(iter(accounts), None), "account.username")}
        self._notes: dict[int, list[str]] = {}
        for note in notes:
            second = int(Dates().seconds(text_at(note, "noteTweet.createdAt")))
            self._notes.setdefault(second, []).append(text_at(note, "noteTweet.core.text"))

    def complete(self, entry: Any) -> dict[str, Any]:
        """Return an entry of tweets.js as the API would give it."""
        if not (created_at := text_at(entry, "tweet.created_at created_at")):
            raise Unreadable("missing field", "no created_at")
        tweet = entry.get("tweet") or entry
        text = self._whole_text(text_at(tweet, "full_text"), created_at)
        return {**tweet, "full_text": text, "user": self._user}

    def _whole_text(self, text: str, created_at: str) -> str:
        """A note does not name its tweet: they share their time, within a second, and opening."""
        if "…" not in text:
            return text
        start = len(text) - len(_LEADING_MENTIONS.sub("", text))
        opening = text[start : start + _OPENING_CHARS].partition("&")[0]
        second = int(Dates().seconds(created_at))
        for near in (second, second - 1, second + 1):
            for note in self._notes.get(near, ()):
                if opening in note[: start + _OPENING_CHARS]:
                    return text[:start] + note[note.index(opening) :]
        return text
