"""From lines of JSON to records: the one path for files, followed files and Kafka."""

import codecs
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

import msgspec

from samehand.connectors.files.options import ReadOptions
from samehand.connectors.formats import discord, jetstream, mastodon, reddit, telegram, twitter
from samehand.connectors.formats.common import (
    MAX_CONTAINERS,
    MAX_RECORD_BYTES,
    Chunk,
    Outcome,
    Unreadable,
    each,
    gather,
    not_utf8,
    too_long,
)
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.posts import FlatRecords, clean_posts
from samehand.models.records import Record, Skipped

Convert = Callable[[Any], Iterable[Outcome]]
Numbered = tuple[int, Any]  # a line number, and an item or the Unreadable that stands for it

_REMARKS = (b"#", b"//", b"```")
_SERVER_SENT = (b":", b"event:", b"data:")
_GLOBAL_NAMES = ("jetstream", "mastodon")  # a DID or user@domain cannot clash with another name


class LineDecoder:
    """Decodes JSON records of any format, recognising each unless the options name one."""

    def __init__(self, options: ReadOptions) -> None:
        self.platform = ""  # known once a platform's record has been decoded
        self._dates = Dates(options.date_order)
        self.flat = FlatRecords(options.fields, self._dates)
        self._event_lines = mastodon.EventLines()
        self._formats: dict[str, tuple[Callable[[Any], bool], Convert]] = {
            "jetstream": (jetstream.recognises, jetstream.Resyncs().convert),
            "mastodon": (mastodon.recognises, mastodon.convert),
            "twitter": (twitter.recognises, twitter.convert),
            "reddit": (reddit.recognises, reddit.convert),
            "telegram": (telegram.recognises, telegram.convert),
            "discord": (discord.recognises, discord.convert),
        }
        self._stated = options.format if options.format in self._formats else None
        self._may_recognise = not (options.format or options.fields)
        self._may_be_clean = not (self._stated or options.fields)

    def decode(self, lines: Sequence[bytes], where: Callable[[int], str]) -> Chunk:
        """Decode each line. It never raises: a bad `lines[i]` is a Skipped at `where(i)`."""
        posts = clean_posts(lines) if self._may_be_clean else []
        if posts and all(posts):
            return Chunk(cast(list[Record], posts))
        return self._gather(lines, self._from_line, where, posts)

    def gather_numbered(self, items: Sequence[Numbered], convert: Convert, name: str) -> Chunk:
        """Convert items that carry their line numbers in the file `name`."""
        return self._gather([item for _, item in items], convert, lambda i: f"{name}:{items[i][0]}")

    def from_value(self, value: Any) -> Iterable[Outcome]:
        """Convert a JSON object of any format, or a list of them."""
        if isinstance(value, list) and all(isinstance(one, dict) for one in value):
            return each(value, self.from_value)
        if not isinstance(value, dict):
            raise Unreadable("malformed record", "not a JSON object, or a list of them")
        if name := self._stated or self._recognise(value):
            outcomes = self._formats[name][1](value)
            return outcomes if self.platform or name in _GLOBAL_NAMES else self._on(name, outcomes)
        if not self.flat.has_text(value):  # perhaps an envelope: {"count": 2, "posts": [...]}
            lists = [v for v in value.values() if v and isinstance(v, list) and type(v[0]) is dict]
            if len(lists) == 1:
                return self.from_value(lists[0])
        return [self.flat.convert(value)]

    def _gather(
        self,
        items: Sequence[Any],
        convert: Convert,
        where: Callable[[int], str],
        done: Sequence[Record | None] = (),
    ) -> Chunk:
        order = self._dates.order
        chunk = gather(items, convert, where, done)
        # A later date may have settled how to read the earlier ones.
        return chunk if self._dates.order == order else gather(items, convert, where, done)

    def _from_line(self, line: bytes) -> Iterable[Outcome]:
        if len(line) > MAX_CONTAINERS and _is_too_long(line):
            raise too_long()
        line = line.removeprefix(codecs.BOM_UTF8).strip().removesuffix(b",")
        if line.startswith(_SERVER_SENT):
            return self._event_lines.convert(line)
        return self.from_value(_parse(line)) if line and not line.startswith(_REMARKS) else ()

    def _recognise(self, value: dict[str, Any]) -> str | None:
        if self._may_recognise and not isinstance(value.get("account"), str):
            for name, (recognises, _) in self._formats.items():
                if recognises(value):
                    return name
        return None

    def _on(self, platform: str, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        for outcome in outcomes:
            if not isinstance(outcome, Skipped):
                self.platform = platform
            yield outcome


def _is_too_long(line: bytes) -> bool:
    return len(line) > MAX_RECORD_BYTES or line.count(b"{") + line.count(b"[") > MAX_CONTAINERS


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (msgspec.DecodeError, ValueError):
        pass
    try:
        # Python's own reader takes the NaN, raw tabs and lone surrogates that its writers let out.
        return json.loads(line.decode(), strict=False)
    except UnicodeDecodeError:
        raise not_utf8() from None
    except ValueError as error:
        raise Unreadable("malformed JSON", getattr(error, "msg", "a number is too long")) from None
