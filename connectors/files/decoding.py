"""From lines of JSON, or objects, to records: the one path for files, Kafka and the API."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, cast

import msgspec

from samehand.connectors.files.options import ReadOptions
from samehand.connectors.files.typed import as_json
from samehand.connectors.formats import jetstream, mastodon
from samehand.connectors.formats.common import (
    FAULTS,
    MAX_CONTAINERS,
    MAX_RECORD_BYTES,
    Chunk,
    Outcome,
    Unreadable,
    gather,
    not_utf8,
    too_long,
)
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.platforms import GLOBAL_NAMES, NAMED
from samehand.connectors.formats.posts import clean_posts
from samehand.connectors.formats.recognising import Recogniser
from samehand.connectors.formats.rows import map_cells
from samehand.models.records import Post, Record

Convert = Callable[[Any], Iterable[Outcome]]
Many = Callable[[list[Any]], Sequence[Outcome | None]]  # None for an item that it leaves
Numbered = tuple[int, Any]  # a line number, and an item or the Unreadable that stands for it

PADDING = b" \t\r\n\0"  # a crash leaves NULs where a file had room reserved
CONTROL_ESCAPE = re.compile(r"\\(?:\\|x([01][0-9A-Fa-f]))")

_REMARKS = (b"#", b"//", b"```")
_SERVER_SENT = (b":", b"event:", b"data:")


class LineDecoder:
    """Decodes JSON records of any format, recognising each unless the options name one."""

    def __init__(self, options: ReadOptions) -> None:
        self.dates = Dates(options.date_order)
        self.recogniser = Recogniser(options.format, options.fields, self.dates)
        self._event_lines = mastodon.EventLines()
        self._may_be_clean = not (options.format in NAMED or options.fields)

    @property
    def platform(self) -> str:
        """The platform whose account names are in use, if they could clash with another's."""
        return "" if self.recogniser.platform in GLOBAL_NAMES else self.recogniser.platform

    def decode(self, lines: Sequence[bytes], where: Callable[[int], str]) -> Chunk:
        """Decode each line. It never raises: a bad `lines[i]` is a Skipped at `where(i)`."""
        if self._may_be_clean and (posts := clean_posts(lines)):
            return Chunk(cast(list[Record], posts))
        is_long = max(map(len, lines), default=0) > MAX_CONTAINERS
        expects_events = self.recogniser.expects_events and not is_long
        if expects_events and (done := jetstream.convert_lines(lines)):
            return self.gather(lines, self._from_line, where, done)
        done, values = ([], []) if is_long else self._convert_many(lines)

        def convert(index: int) -> Iterable[Outcome]:
            if values and type(values[index]) is dict:
                return self.recogniser.convert(values[index])
            return self._from_line(lines[index])

        return self.gather(range(len(lines)), convert, where, done)

    def _convert_many(self, lines: Sequence[bytes]) -> tuple[list[Outcome | None], list[Any]]:
        """The outcomes that could be had by the column, and the values of the lines read whole."""
        if not (done := self.recogniser.skim(lines)):
            values = map_cells(msgspec.json.decode, lines)
            self.recogniser.prepare_to_skim(values)
            return self.recogniser.convert_many(values), values
        values = [None] * len(lines)
        left = [index for index, outcome in enumerate(done) if not outcome]
        whole = map_cells(msgspec.json.decode, [lines[index] for index in left])
        for index, value, outcome in zip(
            left, whole, self.recogniser.convert_many(whole), strict=True
        ):
            done[index], values[index] = outcome, value
        return done, values

    def decode_objects(self, objects: Sequence[Any], where: Callable[[int], str] = str) -> Chunk:
        """Convert dicts or records as `decode` does lines, and leave them unchanged."""
        if all(type(one) is Post for one in objects):
            posts = []
            with suppress(*FAULTS):  # each is then tried on its own
                posts = _typed_copy([*objects], list[Post])
            return gather(objects, self._from_object, where, posts)
        values = map_cells(as_json, objects)
        return self.gather(objects, self._from_object, where, self.recogniser.convert_many(values))

    def _from_object(self, value: Any) -> Iterable[Outcome]:
        if isinstance(value, Record):
            return [_typed_copy(value, type(value))]
        return self.recogniser.convert(as_json(value))

    def gather_numbered(
        self, batch: Sequence[Numbered], name: str, convert: Convert, many: Many | None = None
    ) -> Chunk:
        """Convert items that carry their line numbers in the file `name`: by `many`, if it can."""
        items = [item for _, item in batch]
        done = many(items) if many else ()
        return self.gather(items, convert, lambda index: f"{name}:{batch[index][0]}", done)

    def gather(
        self,
        items: Sequence[Any],
        convert: Convert,
        where: Callable[[int], str],
        done: Sequence[Outcome | None] = (),
    ) -> Chunk:
        """Convert and vet each item that is not `done`, twice if a late date settles the others."""
        order = self.dates.order
        chunk = gather(items, convert, where, done)
        return chunk if self.dates.order == order else gather(items, convert, where, done)

    def _from_line(self, line: bytes) -> Iterable[Outcome]:
        if len(line) > MAX_CONTAINERS and _is_too_long(line):
            raise too_long()
        line = line.removeprefix(codecs.BOM_UTF8).strip(PADDING).removesuffix(b",")
        if line.startswith(_SERVER_SENT):
            return self._event_lines.convert(line)
        if not line or line.startswith(_REMARKS):
            return ()
        return self.recogniser.convert(_parse(line))


def mend_escapes(text: str) -> str:
    r"""Respell as JSON the \x0C with which Telegram Desktop used to write a control character."""
    return CONTROL_ESCAPE.sub(lambda found: rf"\u00{found[1]}" if found[1] else found[0], text)


def _typed_copy(value: object, kind: Any) -> Any:
    """Copy records and check their fields' types, since a wrong one would be stored unreadable."""
    return msgspec.convert(as_json(value), kind, strict=False)


def _is_too_long(line: bytes) -> bool:
    return len(line) > MAX_RECORD_BYTES or line.count(b"{") + line.count(b"[") > MAX_CONTAINERS


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (msgspec.DecodeError, ValueError):
        pass
    try:
        # Python's own reader takes the NaN, raw tabs and lone surrogates that its writers let out.
        return json.loads(mend_escapes(line.decode()), strict=False)
    except UnicodeDecodeError:
        raise not_utf8() from None
    except ValueError as error:
        raise Unreadable("malformed JSON", getattr(error, "msg", "a number is too long")) from None
