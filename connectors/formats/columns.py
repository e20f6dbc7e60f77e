"""Which column, or key, holds each field of a post."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from samehand.connectors.formats.common import AMBIGUOUS, Unreadable, quoted

ENVELOPE = "^envelope"  # the key under which a record is given the object that held it

# Several people may have the same one, so an id is preferred.
DISPLAY_NAMES = (
    "author_name sender_name from_name user.name author.name sender.name from.name display_name"
    " author_display_name user_display_name nickname name"
)
# Best first. Two names joined by "|" are equally good, so a file that has both is ambiguous.
USUAL_NAMES = {
    "account": "account screen_name user_screen_name author_screen_name user_username"
    " author_username sender_username from_username author_handle user_handle user_login"
    " author_login author_unique_id handle username account_name author|user|sender|from nick login"
    " poster speaker account_id author_id user_id sender_id from_id poster_id member_id did uid"
    f" author_channel_id {DISPLAY_NAMES}",
    "text": "full_text text tweet_text post_text message_text comment_text raw_content"
    " body|content|message contents msg tweet|post|comment selftext",
    "time": "time created_at created_utc timestamp datetime created_time create_time create_at"
    " post_time posted_at"
    " published_at sent_at tweet_time tweet_created_at created_on date_created created_date"
    " creation_date post_date comment_date date_posted posted_date publish_date published_date"
    " date_sent sent_date timestamp_utc timestamp_ms created published posted sent ts date",
    "id": "id_str id post_id tweet_id message_id comment_id status_id",
    "thread": "thread thread_id conversation_id",
    "url": "url permalink",
    "handle": f"handle {DISPLAY_NAMES}",
    "repost": "",  # these two are found by pattern
    "repost_of": "",
    "record": "record",
}
FIELDS = tuple(USUAL_NAMES)

ROUNDED = re.compile(r"\d[.,]\d+[eE]\+\d\d")  # what a spreadsheet makes of a long number

_DRESSED_NUMBER = re.compile(r'="(\d+)"|(\d{3,})\.0')
_NOT_SPELLING = re.compile(r"\(utc\)|[\W_]")
_NESTED_NAME = re.compile(r"(?<=user)\.(?=name$)")  # user.name is not a username

Path = tuple[str, ...]  # a column or key, and then the steps inside its value


def plain(name: str) -> str:
    """Strip a name of its case, spacing and punctuation, so that "Created At" is created_at."""
    return _NOT_SPELLING.sub("", _NESTED_NAME.sub("display", name[:200].casefold())) or name


def bare_number(cell: str) -> str:
    """Undo what pandas (123.0) or a shield against Excel (="123") does to a numeric id."""
    found = _DRESSED_NUMBER.fullmatch(cell)
    return found[1] or found[2] if found else cell


_RANKS = {
    field: {plain(name): rank for rank, tie in enumerate(names.split()) for name in tie.split("|")}
    for field, names in USUAL_NAMES.items()
}


@lru_cache(maxsize=1024)
def _splits(path: str) -> list[tuple[str, str, list[str]]]:
    """Each way to split a path into a column and steps inside it, the longest column first."""
    steps = path.split("/" if "/" in path else ".")
    heads = [".".join(steps[:cut]) for cut in range(1, len(steps) + 1)]
    return [(head, plain(head), steps[cut:]) for cut, head in enumerate(heads, 1)][::-1]


class Columns:
    """The names of a table's columns or an object's keys. `chosen` holds the --field options."""

    def __init__(self, names: Iterable[str], chosen: Mapping[str, str]) -> None:
        self.by_plain: dict[str, list[str]] = {}
        for name in sorted(names):
            self.by_plain.setdefault(plain(name), []).append(name)
        self.chosen = {field: self.locate(wanted) for field, wanted in chosen.items()}

    def locate(self, wanted: str) -> list[Path]:
        """Return where user.id would be, if anywhere: in a column so named, or inside `user`."""
        for head, plain_head, rest in _splits(wanted):
            if names := self.by_plain.get(plain_head):
                return [(head if head in names else names[0], *rest)]
        return []

    def find(self, paths: str) -> list[Path]:
        """Locate each of several paths, which spaces or bars separate."""
        return [found for path in paths.replace("|", " ").split() for found in self.locate(path)]

    def usual(self, fields: Iterable[str] = FIELDS) -> dict[str, list[Path]]:
        """Return the column of each field that is chosen or has a usual name."""
        paths = {field: found for field, found in self.chosen.items() if found}
        taken = {path[0] for (path,) in paths.values() if len(path) == 1}
        for field in fields:
            if field not in self.chosen and (name := self._best(field, taken)):
                paths[field] = [(name,)]
                taken.add(name)
        if "time" in paths and "time" not in self.chosen:  # it may be only the time of day
            twin = plain(paths["time"][0][0]).replace("time", "date")
            paths["date"] = [path for path in self.find(f"date {twin}") if path != paths["time"][0]]
        return paths

    def _best(self, field: str, taken: set[str]) -> str | None:
        ranks = _RANKS[field]
        found = [(ranks[k], name) for k in ranks for name in self.by_plain.get(k, ())]
        found = [(rank, name) for rank, name in found if name not in taken]
        best = [name for rank, name in found if rank == found[0][0]]
        if len(best) > 1 and field in ("account", "text"):
            both = f"{quoted(best[0])} or {quoted(best[1])}"
            raise Unreadable(AMBIGUOUS, f"the {field} may be {both}: pass --field {field}=NAME")
        return best[0] if best else None
