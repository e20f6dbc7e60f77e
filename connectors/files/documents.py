"""JSON that is not one record a line: arrays, indented objects and exports of any size."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from samehand.connectors.files.decoding import CONTROL_ESCAPE, Numbered, mend_escapes
from samehand.connectors.files.opening import BLOCK_BYTES, DamagedFile, batched
from samehand.connectors.formats.columns import ENVELOPE
from samehand.connectors.formats.common import (
    MAX_CONTAINERS,
    MAX_RECORD_BYTES,
    Unreadable,
    too_long,
)

# Once the keys that say whose they are have been read, messages can be read one at a time.
_EXPORT_KEYS = ({"type", "id"}, {"guild", "channel"}, {"room_name"})
_CHAT_LISTS = frozenset({"chats", "left_chats"})
_TOP, _CHAT_LIST, _CHAT = range(3)  # the levels of a whole Telegram account's export
_MAX_KEYS = 1000
_MAX_INDENT = 64
# The UTF-8 of a byte order mark, and of each space beyond ASCII.
_WIDE_SPACE = (
    r"\xef\xbb\xbf|\xc2[\x85\xa0]|\xe1\x9a\x80|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]|\xe2\x81\x9f"
    r"|\xe3\x80\x80"
)
_GAP = re.compile(rf"(?:[\s\x1c-\x1f,;\0]+|{_WIDE_SPACE}|(?://|#|```).*\n|```$)*+", re.ASCII)
_ASSIGNMENT = re.compile(r"window\.YTD[\w.]+ *=")
_decode = json.JSONDecoder(strict=False).raw_decode


class _Scanner:
    """A place in the text, of which only the part being read is held.

    Each byte is held as one character, which spares decoding the text and encoding it again.
    """

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._pieces = (block.decode("latin-1") for block in blocks if block)
        self.text = ""
        self.at = 0
        self.fills = 0
        self.held = 0  # the length of all values returned
        self._line = 1
        self._counted = 0
        self._slow_fill = -1

    @property
    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def fill(self) -> bool:
        """Read on, by enough that a long value is not parsed over and over."""
        self._drop_read()
        pieces = [self.text]
        wanted = len(pieces[0]) if len(pieces[0]) > BLOCK_BYTES else 1
        while wanted > 0 and (piece := next(self._pieces, "")):
            pieces.append(piece)
            wanted -= len(piece)
        self.text = "".join(pieces)
        self.fills += 1
        return len(pieces) > 1

    def _drop_read(self) -> None:
        self._line, kept = self.line, min(self.at, _MAX_INDENT)
        self.text, self.at, self._counted = self.text[self.at - kept :], kept, kept

    def drained(self) -> bool:
        gap = len(self.text) - self.at < 1000 and _GAP.match(self.text, self.at)
        return bool(gap and gap.end() == len(self.text))

    def peek(self) -> str:
        """The next character that matters, or nothing at the end."""
        while True:
            if gap := _GAP.match(self.text, self.at):
                self.at = gap.end()
            ahead = self.text[self.at : self.at + 3]  # a gap's character may have come in part
            if len(ahead) == 3 or "" < ahead < "\x80" or not self.fill():
                return self.text[self.at : self.at + 1]

    def value(self) -> Any:
        while True:
            try:
                value, end = _decode(self.text, self.at)
            except json.JSONDecodeError as error:
                if CONTROL_ESCAPE.match(self.text, error.pos) and "escape" in error.msg:
                    self.text = self.text[: error.pos] + mend_escapes(self.text[error.pos :])
                    continue
                is_cut = error.pos > len(self.text) - 16 or error.msg.startswith("Unterminated")
                if is_cut and self._holds_too_much():
                    raise too_long() from None
                if not is_cut or not self.fill():
                    raise Unreadable("malformed JSON", error.msg.removesuffix(" at")) from None
            except ValueError:
                raise Unreadable("malformed JSON", "a number is too long") from None
            except RecursionError:
                raise Unreadable("nested too deeply") from None
            else:
                length = end - self.at
                may_go_on = type(value) in (int, float) and end > len(self.text) - 3
                if not (may_go_on and length < 100 and self.fill()):
                    source, self.at = self.text[self.at : self.at + length], self.at + length
                    self.held += length
                    return value if source.isascii() else _from_utf8(source)

    def whole_objects(self) -> list[Numbered]:
        """Decode at once the list's objects that have arrived, but for the last. The fast path."""
        text, at, indent = self.text, self.at, self.indent()
        if self._slow_fill == self.fills or not text.startswith("{", at):
            return []
        start = text[at - 2 : at + 5] if indent is None else f"\n{indent}{{"
        end = text.rfind(start, at + 1, at + 2 * BLOCK_BYTES) + start.find("{")
        self._slow_fill = self.fills  # if the cut proves not to lie between two of them
        try:
            span = text[at : max(at, end)].encode("latin-1")
            values = msgspec.json.decode(b"[%b]" % span.rstrip().removesuffix(b","))
        except (msgspec.DecodeError, ValueError, RecursionError):
            return []
        codes = np.frombuffer(span, np.uint8)
        breaks = np.flatnonzero(codes == ord("\n"))
        # How many lines below the first each object starts.
        below = [0] * len(values)
        if indent is not None:
            opens = codes.take(breaks + 1 + len(indent), mode="clip") == ord("{")
            below[1:] = (np.flatnonzero(opens) + 1).tolist()
        if not values or len(below) != len(values) or (indent is None and len(breaks)):
            return []
        first, self._slow_fill = self.line, -1
        self._line, self.at, self._counted = first + len(breaks), end, end
        self._drop_read()  # or the error at the last, unfinished object would count all its lines
        return [(first + lines, value) for lines, value in zip(below, values, strict=True)]

    def _holds_too_much(self) -> bool:
        containers = self.text.count("{", self.at) + self.text.count("[", self.at)
        return len(self.text) - self.at > MAX_RECORD_BYTES or containers > MAX_CONTAINERS

    def indent(self) -> str | None:
        """The spaces that start this line, unless something else stands before the scanner."""
        _, newline, before = self.text[max(0, self.at - _MAX_INDENT) : self.at].rpartition("\n")
        return before if newline and not before.strip() else None

    def skip_to(self, indent: str, bad_line: int) -> None:
        """Move to the next line that starts an object at this depth, or ends their list."""
        end = rf"|[ \t]{{0,{len(indent) - 1}}}\]" if indent else ""
        mark = re.compile(rf"\n(?:{indent}\{{{end})")
        while not (found := mark.search(self.text, self.at)):
            self.at = max(self.at, len(self.text) - len(indent) - 2)
            if not self.fill():
                raise DamagedFile(f"nothing after line {bad_line} could be read")
        self.at = found.start() + 1


def _from_utf8(source: str) -> Any:
    """Parse again a value that has bytes beyond ASCII."""
    content = source.encode("latin-1")
    try:
        return msgspec.json.decode(content)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return _decode(content.decode(errors="surrogateescape"))[0]


def read_values(blocks: Iterable[bytes]) -> Iterator[list[Numbered]]:
    """Yield batches of values. An export comes as its messages, each with its envelope."""
    scanner = _Scanner(blocks)
    return batched(_top_level(scanner), lambda: scanner.fills, scanner.drained)


def _top_level(scanner: _Scanner) -> Iterator[list[Numbered]]:
    if scanner.peek() and (assignment := _ASSIGNMENT.match(scanner.text, scanner.at)):
        scanner.at = assignment.end()
    while opening := scanner.peek():
        try:
            if opening not in "[{":
                raise Unreadable("malformed JSON", "Expecting an object or a list")
            yield from _elements(scanner) if opening == "[" else _members(scanner)
        except Unreadable as error:
            yield [(line := scanner.line, error)]
            scanner.skip_to("", line)


def _elements(scanner: _Scanner, chats: bool = False) -> Iterator[list[Numbered]]:
    scanner.at += 1
    is_long = False
    while (opening := scanner.peek()) != "]":
        if chats and opening == "{":
            yield from _members(scanner, _CHAT)
            continue
        line = scanner.line
        try:
            run = scanner.whole_objects() if is_long else []
            yield run or [(line, scanner.value())]
            is_long = True
        except Unreadable as error:
            if (indent := scanner.indent()) is None:
                raise
            yield [(line, error)]
            scanner.skip_to(indent, line)
    scanner.at += 1


def _members(scanner: _Scanner, level: int = _TOP) -> Iterator[list[Numbered]]:
    """The object itself or, if it holds a list of posts, each of them."""
    line, was_split = scanner.line, False
    members: dict[str, Any] = {}
    size = 0
    scanner.at += 1
    while scanner.peek() != "}":
        if size > 2 * MAX_RECORD_BYTES or len(members) > _MAX_KEYS:
            raise too_long()
        before = scanner.held
        key = _key(scanner)
        if key in _CHAT_LISTS and scanner.peek() == "{" and level == _TOP:
            yield from _members(scanner, _CHAT_LIST)
        elif key == "list" and scanner.peek() == "[" and level == _CHAT_LIST:
            yield from _elements(scanner, chats=True)
        elif _keep(scanner, key, members):
            size += scanner.held - before
            continue
        elif scanner.peek() == "{":
            yield from _members(scanner, _CHAT)
        else:
            for run in _elements(scanner):
                for _, one in run:
                    if type(one) is dict:
                        one[ENVELOPE] = members
                yield run
        was_split = True
    scanner.at += 1
    if not was_split and level == _TOP:
        yield [(line, members)]


def _key(scanner: _Scanner) -> str:
    key = scanner.value()
    if not isinstance(key, str) or scanner.peek() != ":":
        raise Unreadable("malformed JSON", "Expecting a key and ':'")
    scanner.at += 1
    return key


def _keep(scanner: _Scanner, key: str, members: dict[str, Any]) -> bool:
    """Add the value to `members`, unless it is to be read a part at a time."""
    is_list = scanner.peek() == "["
    is_export = key == "messages" and any(keys <= members.keys() for keys in _EXPORT_KEYS)
    if is_list and (is_export or key in ("posts", "orderedItems")):
        return False
    try:
        members[key] = scanner.value()
    except Unreadable:
        if is_list or (key == "post_stream" and scanner.peek() == "{"):  # a huge Discourse topic
            return False
        raise
    return True
