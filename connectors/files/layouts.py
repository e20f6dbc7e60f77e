"""Recognises how a file is laid out, from its first lines."""

import re
from pathlib import Path
from typing import Literal

from samehand.connectors.files.opening import (
    BLOCK_BYTES,
    DamagedFile,
    InputFile,
    as_utf8,
    is_compressed,
)
from samehand.connectors.files.options import ReadOptions
from samehand.connectors.files.typed import PARQUET_MAGIC
from samehand.connectors.formats.irc import is_log
from samehand.connectors.formats.platforms import PRIVATE
from samehand.models.errors import UserError

Layout = Literal["lines", "document", "archive", "table", "mbox", "irc"]

_REMARKS = re.compile(rb"\A(?:(?://|#|```).*\n\s*)++(?=[\[{])")
_ARRAY = re.compile(rb"\[\s*([\[\]{]|$)")
_OPEN_OBJECT = re.compile(rb"\{\s*$|.*[\[{]$")
_SERVER_SENT = re.compile(rb":|event: ?[\w.]+$")
_JSON_LINE = re.compile(rb'\{ ?"[^"]+" ?:.*\},?$')
_MBOX = re.compile(rb"From \S.* \d\d?:\d\d")
_FOREIGN = {
    rb"PAR1|PK\x03\x04": "packed twice: unpack it first",
    rb"(?s).{257}ustar": "a tar archive: unpack it and name its posts, such as outbox.json",
    rb"SQLite format": "a database: export it as CSV or JSON lines",
    rb"\xd0\xcf\x11\xe0": "an old workbook or document: save it as xlsx or CSV (UTF-8)",
    rb"%PDF|\x89PNG|\xff\xd8\xff": "a PDF or a picture: export the posts as JSON or CSV",
    rb"<": "HTML or XML: export it as JSON or CSV",
    rb"(\xe2\x80\x8e)?\[?\d+[-/.]\d+[-/.]\d+,? \d+[:.]\d\d[^\],;\t<]{0,14}(\] [^<>:]+:| - )": (
        f"from WhatsApp, {PRIVATE}"
    ),
    rb"\[LINE\] ": f"from LINE, {PRIVATE}",
}


def is_plain_lines(path: Path, options: ReadOptions) -> bool:
    """Say whether a LineDecoder can read the file's own bytes, so that it can be followed."""
    with InputFile(path) as source:
        raw = source.read()
    try:
        head = b"".join(as_utf8(iter([raw]), options.encoding))
    except DamagedFile:
        return False
    if is_compressed(raw) or raw.startswith(PARQUET_MAGIC) or not raw.endswith(head):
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
    if stated == "irc" or is_log(head[:2000].splitlines()[:3]):
        return "irc"
    if head.startswith(b"window.YTD.direct_message"):
        raise UserError(f"{name} holds direct messages, {PRIVATE}.")
    if head.startswith(b"window.YTD"):
        return "archive"
    head = _REMARKS.sub(b"", head) or head
    first, *below = (line.rstrip() for line in head.splitlines()[:3])
    if _ARRAY.match(head):
        return "document"
    if first.startswith(b"{"):
        return "document" if _spans_lines(first, below) else "lines"
    is_json = stated in ("json", "jetstream") or any(map(_JSON_LINE.match, below))
    if is_json or _SERVER_SENT.match(first):
        return "lines"
    for start, what in _FOREIGN.items():
        if re.match(start, head[:400]):
            raise UserError(f"{name} is {what}.")
    return "table"


def _spans_lines(first: bytes, below: list[bytes]) -> bool:
    if len(first) >= BLOCK_BYTES // 2 or _OPEN_OBJECT.match(first):
        return True
    is_whole = first.removesuffix(b",").endswith(b"}") and first.count(b"{") <= first.count(b"}")
    return not is_whole and bool(below) and below[0][:1] not in (b"{", b"")
