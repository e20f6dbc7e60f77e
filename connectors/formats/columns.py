"""Which column, or key, holds each field of a post."""

import re
from collections.abc import Iterable, Mapping

from samehand.connectors.formats.common import AMBIGUOUS, Unreadable, quoted

# Best first. Two names joined by "|" are equally good, so a file that has both is ambiguous.
USUAL_NAMES = {
    "account": "account screen_name user_screen_name author_screen_name username author_username"
    " author_handle account_name author|user|sender|from handle author_name sender_name"
    " nick nickname login poster speaker account_id author_id user_id sender_id did name",
    "text": "full_text text tweet_text post_text message_text comment_text raw_content"
    " body|content|message contents msg tweet|post|comment selftext",
    "time": "time created_at created_utc timestamp datetime created_time posted_at published_at"
    " sent_at tweet_time tweet_created_at created_on date_created created_date post_date"
    " date_posted posted_date publish_date published_date date_sent sent_date created published"
    " posted sent ts date",
    "id": "id_str id post_id tweet_id message_id comment_id status_id",
    "thread": "thread thread_id conversation_id",
    "url": "url permalink",
    "handle": "handle",
    "repost": "repost is_repost is_retweet retweet",
    "repost_of": "repost_of referenced_tweets.retweeted.id retweeted_status_id retweeted_id"
    " retweet_id",
    "record": "record",
}
FIELDS = tuple(USUAL_NAMES)

ROUNDED = re.compile(r"\d[.,]\d+[eE]\+\d\d")  # what a spreadsheet makes of a long number

_DRESSED_NUMBER = re.compile(r'="(\d+)"|(\d{3,})\.0')
_NOT_SPELLING = re.compile(r"\(utc\)|[\W_]")


def plain(name: str) -> str:
    """Strip a name of its case, spacing and punctuation, so that "Created At" is created_at."""
    return _NOT_SPELLING.sub("", name.casefold()) or name


def bare_number(cell: str) -> str:
    """Undo what pandas (123.0) or a shield against Excel (="123") does to a numeric id."""
    found = _DRESSED_NUMBER.fullmatch(cell)
    return found[1] or found[2] if found else cell


_RANKS = {
    field: {plain(name): rank for rank, tie in enumerate(names.split()) for name in tie.split("|")}
    for field, names in USUAL_NAMES.items()
}

Path = tuple[str, ...]


def find_columns(names: Iterable[str], chosen: Mapping[str, str]) -> dict[str, Path]:
    """Return the path to each field that `names` has. `chosen` holds the --field options."""
    by_plain: dict[str, list[str]] = {}
    for name in names:
        by_plain.setdefault(plain(name), []).append(name)
    paths = {field: _chosen(wanted, by_plain) for field, wanted in chosen.items()}
    taken = {path[0] for path in paths.values() if len(path) == 1}
    for field in FIELDS:
        if field not in chosen and (usual := _usual(field, by_plain, taken)):
            paths[field] = (usual,)
            taken.add(usual)
    if "time" in paths and "time" not in chosen:  # it may be only the time of day
        twin = plain(paths["time"][0]).replace("time", "date")
        if dates := by_plain.get("date") or by_plain.get(twin):
            paths["date"] = (dates[0],)
    return {field: path for field, path in paths.items() if path}


def _chosen(wanted: str, by_plain: Mapping[str, list[str]]) -> Path:
    for head, *rest in ([wanted], wanted.split(".")):
        if names := by_plain.get(plain(head)):
            return (head if head in names else names[0], *rest)
    return ()


def _usual(field: str, by_plain: Mapping[str, list[str]], taken: set[str]) -> str | None:
    ranks = _RANKS[field]
    found = [(ranks[k], name) for k in ranks if k in by_plain for name in by_plain[k]]
    found = [(rank, name) for rank, name in found if name not in taken]
    best = [name for rank, name in found if rank == found[0][0]]
    if len(best) > 1 and field in ("account", "text"):
        both = f"{quoted(best[0])} or {quoted(best[1])}"
        raise Unreadable(AMBIGUOUS, f"the {field} may be {both}: pass --field {field}=NAME")
    return best[0] if best else None
