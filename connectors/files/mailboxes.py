"""An mbox file, a message at a time. The standard library's reader cannot read a stream."""

import re
from collections.abc import Iterable, Iterator

from samehand.connectors.files.opening import split_lines
from samehand.connectors.formats.common import MAX_RECORD_BYTES

_MAX_MESSAGE_LINES = 50_000
_SEPARATOR = re.compile(rb"From \S.{0,300} \d\d?:\d\d.{0,30}\d{4}")
_ESCAPED = re.compile(rb">+From ")


def read_messages(blocks: Iterable[bytes]) -> Iterator[list[tuple[int, bytes]]]:
    """Yield messages with their line numbers. A huge one is cut: attachments follow its text."""
    number, start, content = 0, 1, bytearray()
    for lines in split_lines(blocks):
        ended = []
        for line in lines:
            number += 1
            if _SEPARATOR.match(line):
                ended.append((start, bytes(content)))
                start, content = number, bytearray()
            elif len(content) < MAX_RECORD_BYTES and number - start < _MAX_MESSAGE_LINES:
                content += line[1:] if _ESCAPED.match(line) else line
        yield ended
    yield [(start, bytes(content))]
