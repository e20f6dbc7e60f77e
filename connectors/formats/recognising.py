"""Finds the posts in any decoded object or row, and the declaration that reads each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from samehand.connectors.formats import jetstream, mastodon, twitter
from samehand.connectors.formats.columns import ENVELOPE, Columns, Path
from samehand.connectors.formats.common import FAULTS, Outcome, Unreadable, each
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.declaring import Reader
from samehand.connectors.formats.fields import value_at
from samehand.connectors.formats.platforms import NAMED, PLATFORMS
from samehand.connectors.formats.posts import AS_TYPED, UNKNOWN_SITE, UsualReader
from samehand.connectors.formats.rows import Rows, map_cells, where
from samehand.connectors.formats.skimming import Skimmer, hides_faults
from samehand.models.records import Post, Skipped

_MAX_DEPTH = 5  # of posts inside an envelope
_MAX_CACHED_CHARS = 1 << 19
_FEW = 8  # records: fewer are quicker read one by one
_SAMPLE = 16  # records, which show whether most lines have the same keys
_MAX_SKIMMED_KEYS = 300
_FRAMES = ("data", "time_us", "$type", "event")  # keys by which `_from_frame` knows its own
_LISTS = ("messages", "posts", "orderedItems")


class _Shape(NamedTuple):
    """The readers for records that have one set of keys."""

    declared: list[tuple[Reader, list[list[Path]]]]  # each with its marks that lie inside values
    usual: Reader | Unreadable


class Recogniser:
    """Converts the objects or rows of one input. `stated` and `chosen` are --format and --field."""

    def __init__(self, stated: str | None, chosen: Mapping[str, str], dates: Dates) -> None:
        self.platform = ""  # these two describe the first record that was not skipped
        self.columns: dict[str, str] = {}
        self._stated, self._chosen, self._dates = stated, chosen, dates
        self._is_plain = stated in ("json", "plain")
        self._resyncs = jetstream.Resyncs()
        self._shapes: dict[tuple[frozenset[str], str | None, bool], _Shape] = {}
        self._cached_chars = 0
        self._skimming: tuple[Skimmer, frozenset[str], _Shape] | None = None

    @property
    def expects_events(self) -> bool:
        """Whether the input is Jetstream's, and each event can be converted on its own."""
        is_special = self._is_plain or self._chosen or self._resyncs.latest
        return self.platform == "jetstream" and not is_special

    def convert(self, value: Any, stated: str | None = None) -> Iterable[Outcome]:
        """Convert an object of any platform, an envelope around some, or a list of them."""
        if type(value) is not dict:
            if type(value) is list and all(type(one) is dict for one in value):
                return self._convert_all(value)
            raise Unreadable("malformed record", "not a JSON object, or a list of them")
        may_wrap = not self._is_plain and type(value.get("account")) is not str
        if may_wrap and (outcomes := self._from_frame(value)) is not None:
            return outcomes
        shape = self._shape(frozenset(value), stated or self._stated, False)
        if not (reader := _declared(shape, value)) and not _has_text(shape.usual, value):
            if may_wrap and twitter.is_event(value):
                return [self._noted("twitter", twitter.convert_event(value))]
            if (inner := self._inside(value)) is not None:
                return self._convert_all(inner)
        outcome = self._read(reader or shape.usual, value)
        if "replies" in value and self._holds_posts(value["replies"]):
            return [outcome, *self.convert(value["replies"])]
        return [outcome]

    def convert_row(self, row: dict[str, Any], headings: frozenset[str]) -> Outcome:
        """Convert a table's row, whose numeric ids a spreadsheet may have dressed up."""
        shape = self._shape(headings, self._stated, True)
        return self._read(_declared(shape, row) or shape.usual, row)

    def convert_many(
        self, values: Sequence[Any], stated: str | None = None
    ) -> list[Outcome | None]:
        """Convert, by the column, the objects that are each one post. Give None for the others."""
        done: list[Outcome | None] = [None] * len(values)
        if len(values) < _FEW:
            return done
        if {*map(type, values)} == {dict}:
            keys = frozenset[str]().union(*values)
            if sum(map(len, values)) == len(keys) * len(values):  # each has them all
                return self._convert_group(values, keys, stated)
        groups = defaultdict(list)
        for index, value in enumerate(values):
            groups[tuple(value) if type(value) is dict else ()].append(index)
        for names, places in groups.items():
            if len(places) >= _FEW:
                group = [values[index] for index in places]
                found = self._convert_group(group, frozenset(names), stated)
                for index, outcome in zip(places, found, strict=True):
                    done[index] = outcome
        return done

    def prepare_to_skim(self, values: Sequence[Any]) -> None:
        """Prepare `skim` for lines like these, if most are a platform's and have the same keys."""
        if self._skimming or len(values) < _SAMPLE:
            return
        sample = values[:: len(values) // _SAMPLE]
        key_sets = [frozenset(one if type(one) is dict else ()) for one in sample]
        ((keys, count),) = Counter(key_sets).most_common(1)
        is_plain_object = 0 < len(keys) <= _MAX_SKIMMED_KEYS and keys.isdisjoint(_FRAMES)
        if count < 0.75 * len(sample) or not is_plain_object:
            return
        shape, example = self._shape(keys, self._stated, False), sample[key_sets.index(keys)]
        if not _declared(shape, example):
            return
        paths: list[Path] = [("replies",)]
        for reader, marks in shape.declared:
            paths += chain(reader.reads, *marks)
        with suppress(ValueError):  # msgspec refuses a key that has a quotation mark, say
            # The usual reader needs other paths, so the lines that are for it are left.
            self._skimming = Skimmer(example, paths), keys, shape._replace(usual=Unreadable(""))

    def skim(self, lines: Sequence[bytes]) -> list[Outcome | None]:
        """Convert lines as `convert_many` would their objects. Give none unless prepared."""
        if not self._skimming or len(lines) < _FEW or hides_faults(lines):
            return []
        skimmer, keys, shape = self._skimming
        rows, others = skimmer.rows(lines)
        if len(others) > rows.size:  # the input has changed
            self._skimming = None
        done = self._read_objects(shape, rows, keys)
        for index in others:
            done.insert(index, None)
        return done

    def convert_rows(self, rows: Rows, headings: frozenset[str]) -> list[Outcome | None]:
        """Convert a table's rows by the column. Give None for those that need `convert_row`."""
        return self._read_rows(self._shape(headings, self._stated, True), rows)

    def _convert_all(self, values: Sequence[Any], stated: str | None = None) -> Iterable[Outcome]:
        return each(
            values, lambda one: self.convert(one, stated), self.convert_many(values, stated)
        )

    def _convert_group(
        self, values: Sequence[Any], keys: frozenset[str], stated: str | None
    ) -> list[Outcome | None]:
        if {"data", "includes"} <= keys and "account" not in keys and not self._is_plain:
            return self.convert_many(map_cells(twitter.only_tweet, values), "twitter")
        is_event = {"time_us", "did", "kind", "commit"} <= keys and "account" not in keys
        if is_event and self.expects_events:
            return map_cells(self._resyncs.convert, values)
        if not keys or not keys.isdisjoint(_FRAMES):
            return [None] * len(values)
        shape = self._shape(keys, stated or self._stated, False)
        return self._read_objects(shape, Rows.of(values), keys)

    def _read_objects(
        self, shape: _Shape, rows: Rows, keys: frozenset[str]
    ) -> list[Outcome | None]:
        done = self._read_rows(shape, rows)
        if "replies" in keys:
            for index in where(self._holds_posts, rows.column("replies")):
                done[index] = None
        return done

    def _read_rows(self, shape: _Shape, rows: Rows) -> list[Outcome | None]:
        """The first reader that fits any row reads those that it fits."""
        reader, unfit = shape.usual, set[int]()
        if rows.size < _FEW:
            return [None] * rows.size
        for declared, marks in shape.declared:
            if len(lacking := _lacking(marks, rows)) < rows.size:
                reader, unfit = declared, lacking
                break
        else:
            for path in () if isinstance(reader, Unreadable) else reader.paths.get("text", ()):
                unfit.update(where(lambda kind: kind is not str, [*map(type, rows.at(*path))]))
        if isinstance(reader, Unreadable) or not reader.paths.get("account"):
            return [None] * rows.size
        try:
            done = reader.convert_rows(rows)
        except FAULTS:
            return [None] * rows.size
        for index in unfit:
            done[index] = None
        if first := next(((at, one) for at, one in enumerate(done) if type(one) is Post), None):
            self.columns = self.columns or reader.columns_of(lambda *p: rows.at(*p)[first[0]])
            self._noted(reader.platform.name, first[1])
        return done

    def missing(self, headings: list[str]) -> list[str]:
        """Return the fields for which a table with these headings lacks a column."""
        columns = Columns(headings, self._chosen)
        absent = [field for field, found in columns.chosen.items() if not found]
        if any(self._candidates(columns, self._stated, True)):
            return absent
        return [field for field in ("account", "text") if field not in columns.usual()] + absent

    def _read(self, reader: Reader | Unreadable, record: dict[str, Any]) -> Outcome:
        if isinstance(reader, Unreadable):
            raise Unreadable(reader.reason, reader.detail)
        outcome = reader.convert(record)
        if not self.columns and type(outcome) is not Skipped:
            self.columns = reader.columns_of(partial(value_at, record))
        return outcome if self.platform else self._noted(reader.platform.name, outcome)

    def _shape(self, keys: frozenset[str], stated: str | None, is_table: bool) -> _Shape:
        if shape := self._shapes.get((keys, stated, is_table)):
            return shape
        self._cached_chars += 500 + sum(map(len, keys))
        if self._cached_chars > _MAX_CACHED_CHARS:
            self._shapes, self._cached_chars = {}, 0
        columns = Columns(keys, self._chosen)
        usual: Reader | Unreadable
        try:
            is_own = self._stated == "plain" or {"account", "text"} <= columns.by_plain.keys()
            usual = UsualReader(
                AS_TYPED if is_own else UNKNOWN_SITE, columns, self._dates, is_table
            )
            if stated in NAMED and "text" in usual.paths:
                usual = Reader(NAMED[stated], columns, self._dates, is_table)
        except Unreadable as error:
            usual = error
        shape = _Shape(list(self._candidates(columns, stated, is_table)), usual)
        return self._shapes.setdefault((keys, stated, is_table), shape)

    def _candidates(
        self, columns: Columns, stated: str | None, is_table: bool
    ) -> Iterator[tuple[Reader, list[list[Path]]]]:
        if self._is_plain or {"account", "text"} <= columns.by_plain.keys():
            return
        for platform in (p for p in PLATFORMS if stated not in NAMED or p.name == stated):
            for marks in platform.marks:
                if all(map(columns.find, marks.split())):
                    found = map(columns.find, marks.split())
                    inside = [paths for paths in found if min(map(len, paths)) > 1]
                    yield Reader(platform, columns, self._dates, is_table), inside

    def _from_frame(self, value: dict[str, Any]) -> Iterable[Outcome] | None:
        """Convert what a stream or a paged API wraps around its posts."""
        if "data" in value and twitter.is_page(value):
            return self._convert_all(twitter.unpack(value), "twitter")
        if ("time_us" in value or "$type" in value) and jetstream.recognises(value):
            platform, convert = "jetstream", self._resyncs.convert
        elif "event" in value and ("payload" in value or "stream" in value):
            platform, convert = "mastodon", mastodon.convert_event
        else:
            return None
        return None if self._chosen else [self._noted(platform, convert(value))]

    def _noted(self, platform: str, outcome: Outcome) -> Outcome:
        if not self.platform and type(outcome) is not Skipped:
            self.platform = platform
        return outcome

    def _inside(self, envelope: dict[str, Any]) -> list[Any] | None:
        """The objects in an envelope that are posts or hold some, each with the envelope's keys."""
        parts = [part for key, part in envelope.items() if key != ENVELOPE]
        if rows := _table_in(envelope):
            return rows
        lists = [part for part in parts if type(part) is list and part and type(part[0]) is dict]
        # A lone list that holds no known posts is still the best place to look for the fault.
        parts = [part for part in parts if self._holds_posts(part)] or lists[: len(lists) == 1]
        if not parts:
            return [] if any(envelope.get(key) == [] for key in _LISTS) else None
        outer = envelope.get(ENVELOPE)
        around = {ENVELOPE: outer | envelope if type(outer) is dict else envelope}
        inner = (one for part in parts for one in (part if type(part) is list else [part]))
        return [one | around if type(one) is dict else one for one in inner]

    def _holds_posts(self, value: Any, depth: int = _MAX_DEPTH) -> bool:
        if type(value) is list:
            return any(type(one) is dict and self._holds_posts(one, depth) for one in value)
        if type(value) is not dict or not depth:
            return False
        usual = (shape := self._shape(frozenset(value), self._stated, False)).usual
        names_account = isinstance(usual, Unreadable) or "account" in usual.paths
        if _declared(shape, value) or (names_account and _has_text(usual, value)):
            return True
        return any(self._holds_posts(part, depth - 1) for part in value.values())


def _table_in(value: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of a table as pandas writes it, by columns or split; so does Data Explorer."""
    names, rows = value.get("columns"), value.get("rows") or value.get("data")
    if all(type(column) is dict for column in value.values()):
        names, keys = [*value], next(iter(value.values()), ())
        rows = [[column.get(key) for column in value.values()] for key in keys if key.isdigit()]
    if type(names) is not list or type(rows) is not list or {*map(type, rows)} != {list}:
        return []
    return [dict(zip(map(str, names), row, strict=False)) for row in rows] if names[1:] else []


def _declared(shape: _Shape, record: dict[str, Any]) -> Reader | None:
    for reader, marks in shape.declared:
        for paths in marks:
            for path in paths:
                if value_at(record, *path) is not None:
                    break
            else:
                break  # this mark is absent
        else:
            return reader
    return None


def _lacking(marks: list[list[Path]], rows: Rows) -> set[int]:
    """The rows that have no value at any path of some mark."""
    lacking: set[int] = set()
    for paths in marks:
        columns = [rows.at(*path) for path in paths]
        if all(None in column for column in columns):
            cells = enumerate(zip(*columns, strict=True))
            lacking.update(index for index, values in cells if values.count(None) == len(paths))
    return lacking


def _has_text(usual: Reader | Unreadable, record: dict[str, Any]) -> bool:
    if isinstance(usual, Unreadable):
        return True
    paths = usual.paths.get("text")
    return bool(paths and type(value_at(record, *paths[0])) not in (dict, list))
