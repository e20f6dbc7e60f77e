"""How a platform is declared, and the one reader that applies a declaration to any container."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import not_
from typing import Any, NamedTuple

from samehand.connectors.formats.columns import (
    ENVELOPE,
    FIELDS,
    ROUNDED,
    Columns,
    Path,
    bare_number,
)
from samehand.connectors.formats.common import Outcome, Unreadable, quoted, unused
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.fields import value_at
from samehand.connectors.formats.markup import from_spans
from samehand.connectors.formats.rows import Rows, map_cells, where
from samehand.models.records import Post

Fields = Mapping[str, Any]
Test = Callable[[Any], object]

NO_ID = frozenset({"NULL", "null", "None", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "\\N"})
_UNSET = frozenset(
    {"", "0", "0.0", "-1", "false", "f", "no", "n", "[]", "{}", *map(str.lower, NO_ID)}
)
_BASIC = ("account", "text", "time", "id")
_NUMBERED = frozenset({"id", "account", "thread"})
_MIDNIGHT = re.compile(r"[T ]00:00:00(\.0+)?$")
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")
_NAME_KEYS = (
    "screen_name",
    "screenName",
    "username",
    "userName",
    "handle",
    "acct",
    "login",
    "id",
    "name",
)


def is_set(value: Any) -> bool:
    """Say whether a value is true or names something, however its container spells "no"."""
    return bool(value) and (type(value) in (dict, list) or str(value).strip().lower() not in _UNSET)


def matching(pattern: str) -> Test:
    """Return a test that a value, as text, fits the pattern."""
    fits = re.compile(pattern, re.DOTALL).fullmatch
    return lambda value: fits(str(value))


def other_than(*allowed: str) -> Test:
    """Return a test that a value is given, and is none of these."""
    known = {one.lower() for one in ("", *NO_ID, *allowed, *(f"{one}.0" for one in allowed))}
    return lambda value: str(value).strip().lower() not in known


class Skip(NamedTuple):
    """A record is skipped for `reason` if the value at any of `paths` passes the test."""

    reason: str
    paths: str
    test: Test = is_set


class Platform(NamedTuple):
    """How a platform's records are recognised and read.

    A path such as `user.id` finds a nested key, a column named `user.id` or `user_id`, or JSON in
    a cell. Where keys have dots, "/" separates the steps. `envelope` is the object around a list.
    """

    name: str
    marks: Sequence[str]  # a record has every path of one of these; "a|b" is either path
    fields: Mapping[str, str]  # paths, best first; else a basic field has its usual names
    skip: Sequence[Skip] = ()
    markup: Callable[[str], str] = str
    finish: Callable[[Post, Fields], Outcome] | None = None  # sees the fields of its own naming


class Reader:
    """Applies a platform's declaration to the records that have one set of columns or keys."""

    def __init__(self, platform: Platform, columns: Columns, dates: Dates, is_table: bool) -> None:
        self.platform = platform
        self._dates, self._is_table = dates, is_table
        self._required = [field for field in ("time", "id") if columns.chosen.get(field) == []]
        self.paths = self._find_paths(columns)
        self._worst_first = [
            (field, path[0], path[1:])
            for field, paths in self.paths.items()
            for path in paths[::-1]
        ]
        self._skips = [(skip, path[0], path[1:]) for skip, path in self._find_skips(columns)]

    def _find_paths(self, columns: Columns) -> dict[str, list[Path]]:
        declared = {field: columns.find(paths) for field, paths in self.platform.fields.items()}
        usual = columns.usual(field for field in _BASIC if not declared.get(field))
        return declared | usual | columns.chosen

    def _find_skips(self, columns: Columns) -> Iterator[tuple[Skip, Path]]:
        for skip in self.platform.skip:
            yield from ((skip, path) for path in columns.find(skip.paths))
        for field in ("repost", "repost_of"):
            yield from ((Skip("repost", ""), path) for path in columns.chosen.get(field, ()))

    @property
    def reads(self) -> list[Path]:
        """Every path that is read, for a field or to decide on a skip."""
        return [(key, *rest) for _, key, rest in (*self._worst_first, *self._skips)]

    def columns_of(self, at: Callable[..., Any]) -> dict[str, str]:
        """Return the column or path that gives each field of the record whose values `at` gives."""
        return {
            field: ".".join((key, *rest)).removeprefix("^")
            for field, key, rest in self._worst_first
            if field in FIELDS and at(key, *rest) not in (None, "", "NA")
        }

    def convert_rows(self, rows: Rows) -> list[Outcome | None]:
        """Convert records by the column. None stands for one that is for `convert` to judge."""
        if self._required:
            return [None] * rows.size
        skipped = {
            index: skip.reason
            for skip, key, rest in reversed(self._skips)
            for index in where(skip.test, rows.at(key, *rest))
        }
        if not skipped:
            return self._posts(rows)
        kept = [index for index in range(rows.size) if index not in skipped]
        posts = iter(self._posts(rows.select(kept)) if kept else ())
        return [unused(skipped[at]) if at in skipped else next(posts) for at in range(rows.size)]

    def _posts(self, rows: Rows) -> list[Outcome | None]:
        fields: dict[str, list[Any]] = {}
        for field, key, rest in reversed(self._worst_first):
            if (better := fields.get(field)) and all(better) and "NA" not in better:
                continue
            if any(column := rows.at(key, *rest)) or column.count(None) < rows.size:
                fields[field] = [*map(_better, better, column)] if better else column
        odd: set[int] = set()
        blank = [""] * rows.size
        ids, accounts, threads, urls, handles = (
            self._names(field, fields[field], odd) if field in fields else blank
            for field in ("id", "account", "thread", "url", "handle")
        )
        odd.update(where(not_, accounts) if "" in accounts else ())
        times = fields.get("time", blank)
        if "date" in fields:
            times = [*map(_dated, fields["date"], times)]
        texts = fields.get("text", blank)
        if set(map(type, texts)) != {str}:
            texts = map_cells(_text, texts, faulty=odd)
        if self.platform.markup is not str:
            texts = [text or "" for text in texts] if odd else texts
            texts = map_cells(self.platform.markup, texts, faulty=odd)
        columns = ids, accounts, self._dates.column(times, odd), texts, threads, repeat(False)
        posts: list[Any] = [*map(Post, *columns, urls, handles)]
        odd.update(self._unusual(fields, posts))
        finish = self.platform.finish
        for index in odd:
            posts[index] = None
        if finish:
            own = _by_row({field: cells for field, cells in fields.items() if field not in FIELDS})
            sound = (lambda post, own: post and finish(post, own)) if odd else finish
            posts = map_cells(sound, posts, own)
        return posts

    def _names(self, field: str, cells: list[Any], odd: set[int]) -> list[str]:
        may_be_dressed = self._is_table and field in _NUMBERED
        if (types := set(map(type, cells))) == {int}:
            is_shared = cells[0] == cells[-1] and cells.count(cells[0]) == len(cells)  # a chat's id
            return [str(cells[0])] * len(cells) if is_shared else [f"{cell}" for cell in cells]
        if types == {str}:
            names = [*map(str.strip, cells)]
            joined = "\n".join(names) + "\n"
            is_dressed = may_be_dressed and (".0\n" in joined or '"\n' in joined)
            if NO_ID.isdisjoint(names) and "+" not in joined and not is_dressed:
                return names
        if may_be_dressed:
            cells = [*map(_undressed, cells)]
        return map_cells(_account_name if field == "account" else as_name, cells, faulty=odd)

    def _unusual(self, fields: Mapping[str, list[Any]], posts: list[Post]) -> Iterable[int]:
        """The rows, of a reader that overrides `_outcome`, that are more than a plain post."""
        return ()

    def convert(self, record: Fields) -> Outcome:
        """Convert one record."""
        for skip, key, rest in self._skips:
            if skip.test(value_at(record[key], *rest) if rest else record[key]):
                return unused(skip.reason)
        fields: dict[str, Any] = {}
        for field, key, rest in self._worst_first:
            value = value_at(record[key], *rest) if rest else record[key]
            if value is not None:
                fields[field] = _better(value, fields.get(field))
        if self._is_table:
            fields |= {field: _undressed(fields[field]) for field in _NUMBERED & fields.keys()}
        if self._required:
            raise self._missing(self._required[0], record)
        return self._outcome(fields, record)

    def _outcome(self, fields: Fields, record: Fields) -> Outcome:
        post = self._post(fields, record)
        return self.platform.finish(post, fields) if self.platform.finish else post

    def _post(self, fields: Fields, record: Fields) -> Post:
        when = fields.get("time")
        post = Post(
            name_in(fields, "id"),
            self._account(fields, record),
            self._dates.seconds(_dated(fields["date"], when) if "date" in fields else when),
            self.platform.markup(_text(fields.get("text", ""))),
        )
        if "thread" in fields:
            post.thread = name_in(fields, "thread")
        if "url" in fields or "handle" in fields:
            post.url, post.handle = name_in(fields, "url"), name_in(fields, "handle")
        return post

    def _account(self, fields: Fields, record: Fields) -> str:
        if not (name := _account_name(fields.get("account"))):
            raise self._missing("account", record)
        return name

    def _missing(self, field: str, record: Fields) -> Unreadable:
        if self.paths.get(field):
            return Unreadable("missing field", f"no {field}")
        return Unreadable("missing field", no_column(field, list(_leaves(record))))


def no_column(field: str, names: Sequence[str]) -> str:
    """Say that none of the names is a field's, and how to choose one where that could help."""
    listed = ", ".join(map(quoted, names[:12])) or "no keys"
    advice = f": if one of them holds it, pass --field {field}=NAME" if len(names) > 1 else ""
    return f"no {field} among {listed}{advice}"


def _leaves(record: Fields, prefix: str = "") -> Iterator[str]:
    for key, value in record.items():
        if type(value) is dict and key != ENVELOPE:
            yield from _leaves(value, f"{prefix}{key}.")
        elif key != ENVELOPE:
            yield prefix + key


def _better(value: Any, worse: Any) -> Any:
    return worse if value is None or (worse is not None and value in ("", "NA")) else value


def _by_row(columns: Mapping[str, list[Any]]) -> Iterable[Fields]:
    """Each row's values by name. Rows share them where all are alike, as a chat's id is."""
    if all(column.count(column[0]) == len(column) for column in columns.values()):
        return repeat({name: column[0] for name, column in columns.items()})
    return map(dict, map(zip, repeat(tuple(columns)), zip(*columns.values(), strict=True)))


def _dated(day: Any, time: Any) -> Any:
    """Join a date to a time of day."""
    if day is None or type(time) is not str or (time and not _TIME_OF_DAY.match(time)):
        return time
    return f"{_MIDNIGHT.sub('', str(day))} {time.strip()}"


def _undressed(cell: Any) -> Any:
    return bare_number(cell.strip()) if type(cell) is str and cell.endswith((".0", '"')) else cell


def _account_name(value: Any) -> str:
    if type(value) is dict:
        value = next((value[key] for key in _NAME_KEYS if value.get(key)), None)
    name = value.strip() if type(value) is str else _number(value)
    if "+" in name and ROUNDED.fullmatch(name):
        detail = f"the account {name} has lost digits: save that column as text"
        raise Unreadable("rounded number", detail)
    return name


def name_in(fields: Fields, field: str) -> str:
    """Return a field as an id or name."""
    return as_name(fields[field]) if field in fields else ""


def as_name(value: Any) -> str:
    """Return an id or name. NULL or a rounded number is none, lest different posts become one."""
    name = value.strip() if type(value) is str else _number(value)
    return "" if name in NO_ID or ("+" in name and ROUNDED.fullmatch(name)) else name


def _number(value: Any) -> str:
    if type(value) is int:
        return str(value)
    if value is None or value != value:
        return ""
    if type(value) is float:
        return f"{value:.15e}" if abs(value) > 2**53 else str(value).removesuffix(".0")
    detail = "an id or a name is neither a string nor a number: pass --field id=PATH, or the like"
    raise Unreadable("malformed record", detail)


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is list:
        return from_spans(value)
    if type(value) in (int, float):
        return str(value) if value == value else ""
    raise Unreadable("malformed record", "the text is not a string: pass --field text=PATH")
