"""Our own JSON lines, and any flat record whose fields have usual or stated names."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from samehand.connectors.formats.columns import ROUNDED, bare_number, find_columns
from samehand.connectors.formats.common import (
    EARLIEST,
    Outcome,
    Unreadable,
    latest_time,
    quoted,
    unused,
)
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.fields import value_at
from samehand.models.records import MAX_NAME_CHARS, MAX_TEXT_CHARS, Delete, Edit, Erase, Post

_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")
_YES = frozenset({"true", "1", "1.0", "yes", "y", "t"})
_NO_ID = frozenset({"NULL", "null", "None", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "\\N"})
_NO_REPOST = _NO_ID | {"", "0", "0.0", "-1", "false", "False", "FALSE"}
_NOBODY = "[deleted]"  # Reddit's one name for every deleted account
_NO_TEXT = ("[deleted]", "[removed]")
_NAME_KEYS = ("screen_name", "username", "handle", "acct", "login", "name", "id")

_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARS)]


class _Clean(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: _Name
    account: _Name
    time: Annotated[datetime, msgspec.Meta(tz=True)] | float
    text: Annotated[str, msgspec.Meta(max_length=MAX_TEXT_CHARS)]
    thread: _Name = ""


_decode_clean = msgspec.json.Decoder(_Clean).decode


def clean_posts(lines: Sequence[bytes]) -> list[Post | None]:
    """Return a post for each line that is just as we write it, and else None. The fast path."""
    latest = latest_time()
    posts: list[Post | None] = []
    for line in lines:
        try:
            clean = _decode_clean(line)
        except (msgspec.DecodeError, ValueError):
            posts.append(None)
            continue
        when = clean.time if isinstance(clean.time, float) else clean.time.timestamp()
        key, account, text = clean.id.strip(), clean.account.strip(), clean.text
        sound = key and account and text and not text.isspace() and EARLIEST <= when <= latest
        if sound and "\0" not in text and "\0" not in (names := key + account + clean.thread):
            is_odd = "+" in names or key in _NO_ID or account == _NOBODY or text in _NO_TEXT
            posts.append(None if is_odd else Post(key, account, when, text, clean.thread.strip()))
        else:
            posts.append(None)
    return posts


class FlatRecords:
    """Converts the flat records of one input."""

    def __init__(self, chosen: Mapping[str, str], dates: Dates) -> None:
        self._chosen = chosen
        self._dates = dates
        self._paths = lru_cache(maxsize=32)(lambda names: find_columns(names, chosen))

    def has_text(self, value: Mapping[str, Any]) -> bool:
        """Say whether one of the object's keys names a post's text."""
        return "text" in self._paths(tuple(value))

    def convert_row(self, row: dict[str, str]) -> Outcome:
        """Convert a table's row, whose numeric ids a spreadsheet may have dressed up."""
        paths = self._paths(tuple(row))
        for field in ("id", "account", "thread"):
            if field in paths and (cell := row[paths[field][0]]).endswith((".0", '"')):
                row[paths[field][0]] = bare_number(cell.strip())
        return self.convert(row)

    def convert(self, value: Mapping[str, Any]) -> Outcome:
        """Convert an object that has a post's fields under usual or chosen names."""
        fields = {
            field: value[path[0]] if len(path) == 1 else value_at(value, *path)
            for field, path in self._paths(tuple(value)).items()
        }
        if "repost" in fields and str(fields["repost"]).strip().lower() in _YES:
            return unused("repost")
        if fields.get("repost_of") and str(fields["repost_of"]).strip() not in _NO_REPOST:
            return unused("repost")
        if not (account := _account(fields.get("account"))):
            raise _missing("account", fields, value)
        if account == _NOBODY:
            return unused("deleted account")
        kind = str(fields["record"]).strip().lower() if "record" in fields else ""
        if kind == "erase":
            return Erase(account)
        key = _id(fields.get("id"))
        if not key and (
            kind in ("edit", "delete") or ("id" in self._chosen and "id" not in fields)
        ):
            raise _missing("id", fields, value)
        if kind == "delete":
            return Delete(key, account)
        post = Post(key, account, self._time(fields, value), _text(fields, value))
        if "thread" in fields or "url" in fields or "handle" in fields:
            post.thread, post.url, post.handle = (
                _id(fields.get(f)) for f in ("thread", "url", "handle")
            )
        return Edit(post) if kind == "edit" else post

    def _time(self, fields: Mapping[str, Any], value: Mapping[str, Any]) -> float:
        if "time" in self._chosen and "time" not in fields:
            raise _missing("time", fields, value)
        when = fields.get("time")
        if when == "":
            when = fields.get("date")
        elif "date" in fields and isinstance(when, str) and _TIME_OF_DAY.match(when):
            when = f"{fields['date']} {when.strip()}"
        return self._dates.seconds(when)


def _missing(field: str, fields: Mapping[str, Any], value: Mapping[str, Any]) -> Unreadable:
    if field in fields:
        return Unreadable("missing field", f"no {field}")
    names = ", ".join(quoted(name) for name in list(value)[:12]) or "no keys"
    return Unreadable("missing field", f"no {field} among {names}: pass --field {field}=NAME")


def _text(fields: Mapping[str, Any], value: Mapping[str, Any]) -> str:
    text = fields.get("text")
    if isinstance(text, str):
        return "" if text in _NO_TEXT else text
    if text is None:
        raise _missing("text", fields, value)
    if type(text) in (int, float) and text == text:
        return str(text)
    raise Unreadable("malformed record", "the text is not a string: pass --field text=PATH")


def _account(value: Any) -> str:
    if isinstance(value, dict):
        value = next((value[key] for key in _NAME_KEYS if value.get(key)), None)
    name = _name(value)
    if "+" in name and ROUNDED.fullmatch(name):
        detail = f"the account {name} has lost digits: save that column as text"
        raise Unreadable("rounded number", detail)
    return name


def _id(value: Any) -> str:
    """Nothing for NULL or a rounded number, which would make different posts one."""
    name = _name(value)
    return "" if name in _NO_ID or ("+" in name and ROUNDED.fullmatch(name)) else name


def _name(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:.15e}" if abs(value) > 2**53 else str(value).removesuffix(".0")
    if type(value) is int:
        return str(value)
    detail = "an id or a name is neither a string nor a number: pass --field id=PATH, or the like"
    raise Unreadable("malformed record", detail)
