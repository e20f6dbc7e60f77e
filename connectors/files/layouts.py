"""Recognises how a file is laid out, from its first lines."""

import re
from pathlib import Path
from typing import Literal

from samehand.connectors.files.opening import (
    BLOCK_BYTES,
    Damaged,
    InputFile,
    as_utf8,
    is_compressed,
)
from samehand.connectors.files.options import ReadOptions
from samehand.models.errors import UserError

Layout = Literal["lines", "document", "archive", "table", "mbox"]

_REMARKS = re.compile(rb"\A(?:(?://|#|```).*\n\s*)++(?=[\[{])")
_ARRAY = re.compile(rb"\[\s*([\[\]{]|$)")
_OPEN_OBJECT = re.compile(rb"\{\s*$|.*[\[{]$")
_SERVER_SENT = re.compile(rb":|event: ?[\w.]+$")
_JSON_LINE = re.compile(rb'\{ ?"[^"]+" ?:.*\},?$')
_MBOX = re.compile(rb"From \S.* \d\d?:\d\d")
_FOREIGN = {
    b"PAR1": "a Parquet file: export it as CSV or JSON lines",
    b"SQLite format": "a database: export it as CSV or JSON lines",
    b"\xd0\xcf\x11\xe0": "a workbook or document: save it as CSV (UTF-8)",
    b"<": "HTML or XML: export it as JSON or CSV",
}


def is_plain_lines(path: Path, options: ReadOptions) -> bool:
    """Say whether a LineDecoder can read the file's own bytes, so that it can be followed."""
    with InputFile(path) as source:
        raw = source.read()
    try:
        head = b"".join(as_utf8(iter([raw]), options.encoding))
    except Damaged:
        return False
    if is_compressed(raw) or not raw.endswith(head):
        return False
    return recognise(head.lstrip(), source.name, options.format) == "lines"


def recognise(head: bytes, name: str, stated: str | None) -> Layout:
    """Return the layout of a file that starts with `head`, given any stated format."""
    if not head:
        return "lines"
    if stated in ("csv", "tsv"):
        return "table"
    if stated == "mbox" or (not stated and _MBOX.match(head[:400])):
        return "mbox"
    if head.startswith(b"window.YTD"):
        return "archive"
    head = _REMARKS.sub(b"", head) or head
    first, *below = (line.rstrip() for line in head.splitlines()[:3])
    if _ARRAY.match(head):
        return "document"
    if first.startswith(b"{"):
        return "document" if _spans_lines(first, below) else "lines"
    if stated or _SERVER_SENT.match(first) or any(map(_JSON_LINE.match, below)):
        return "lines"
    for magic, what in _FOREIGN.items():
        if head.startswith(magic):
            raise UserError(f"{name} is {what}.")
    return "table"


def _spans_lines(first: bytes, below: list[bytes]) -> bool:
    if len(first) >= BLOCK_BYTES // 2 or _OPEN_OBJECT.match(first):
        return True
    is_whole = first.removesuffix(b",").endswith(b"}") and first.count(b"{") <= first.count(b"}")
    return not is_whole and bool(below) and below[0][:1] not in (b"{", b"")
