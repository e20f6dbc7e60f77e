"""The watchlist file: one account a line, however it was typed or saved."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

from samehand.connectors.files import typed
from samehand.connectors.files.archives import open_zip
from samehand.connectors.files.opening import (
    ZIP_MAGIC,
    DamagedFile,
    InputFile,
    Readable,
    as_utf8,
    read_blocks,
)
from samehand.connectors.formats.columns import ROUNDED, USUAL_NAMES, bare_number, plain
from samehand.connectors.formats.common import quoted
from samehand.models.errors import UserError
from samehand.models.records import MAX_NAME_CHARS

MAX_WATCHLIST_BYTES = 8 << 20

_HEADINGS = [
    *map(plain, re.split("[ |]", USUAL_NAMES["account"])),
    *("accounts", "authors", "users", "usernames", "handles", "watchlist", "watched", "id"),
]
# Alone on the first line, these are as likely to be someone's name.
_ALSO_NAMES = frozenset({"nick", "poster", "speaker", "did", "from", "sender", "login"})
# A title, such as "Banned accounts (May)" or "List of users:", which may also head a later section.
_TITLE = re.compile(
    r"(?=\w[^,;\t]* [^,;\t]*$)"
    r"(.*\b(accounts|authors|users|usernames|handles|(watch|block|ban) ?list)\b.*|.*:"
    r"|(banned|blocked|suspended|watched) (account|author|user|username|handle|name)s?)",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"^(#|```|sep=).*|[ \t]#\s.*")
_SPACES = " \xa0\u3000\u200b\u200e\u200f\ufeff\x1a"
_PADDING = _SPACES + "\t"
_CONTROL = re.compile(r"[\0-\x1f\x7f]")
_BULLET = re.compile(r"^[-*•] +")
_TITLE_LINES = 10

_Line = tuple[int, str]


def read_watchlist(source: Readable, encoding: str | None = None, name: str = "") -> list[str]:
    """Return the accounts in the file's order, each once."""
    with InputFile(source, name) as opened:
        lines = _lines(opened, encoding)
    accounts = (_account(cell, f"{opened.name}:{n}") for n, cell in _cells(lines, opened.name))
    return list(dict.fromkeys(filter(None, accounts)))


def _blocks(source: InputFile, encoding: str | None) -> Iterator[bytes]:
    if source.magic() == ZIP_MAGIC:
        if not typed.is_workbook(archive := open_zip(source)):
            raise UserError(f"{source.name} is a zip file: unpack it and name the watchlist.")
        return next((blocks for _, blocks in typed.sheets(archive, source)), iter(()))
    if source.magic() == typed.PARQUET_MAGIC:
        rows = typed.parquet_rows(source)
        first = next(rows, {})
        heading = first if len(first) > 1 else ["account"]
        return typed.as_csv(chain([heading, first.values()], map(dict.values, rows)))
    return as_utf8(read_blocks(source), encoding)


def _lines(source: InputFile, encoding: str | None) -> list[_Line]:
    content = bytearray()
    try:
        for block in _blocks(source, encoding):
            content += block
            if len(content) > MAX_WATCHLIST_BYTES:
                raise UserError(
                    f"{source.name} is over {MAX_WATCHLIST_BYTES >> 20} MiB: is it a watchlist?"
                )
        text = content.decode()
    except UnicodeDecodeError as error:
        where = f"{source.name}:{len(content[: error.start + 1].splitlines())}"
        raise UserError(
            f"{where} is not UTF-8: save it as UTF-8 text, or pass --encoding."
        ) from error
    except DamagedFile as error:
        raise UserError(f"{source.name}: {error}.") from error
    return [(n, line) for n, line in enumerate(re.split("\r\n?|\n", text), 1) if line]


def _cells(lines: list[_Line], name: str) -> list[_Line]:
    """The account column: the one under a usual heading, else the only one."""
    entries = [(n, _COMMENT.sub("", line.strip(_SPACES)).rstrip(_SPACES)) for n, line in lines]
    entries = [(n, line) for n, line in entries if line.strip(_PADDING + ',;"')]
    for at, (number, line) in enumerate(entries[:_TITLE_LINES]):
        delimiter = max(",;\t", key=line.count)
        headings = [plain(cell) for cell in _split(line, delimiter)]
        heading = next((heading for heading in _HEADINGS if heading in headings), None)
        if heading and len(headings) > 1:
            rows = [(n, row) for n, row in lines if n > number and row.strip(_SPACES) != line]
            return _column(rows, delimiter, headings.index(heading), name)
        if heading and _heads_list(line, heading, entries[:at]):
            entries = [(n, entry) for n, entry in entries[at:] if entry != line]
            break
    listed = [(n, line) for n, line in entries if not _TITLE.fullmatch(line.rstrip(",;\t"))]
    return [(n, _only_cell(line, f"{name}:{n}")) for n, line in listed]


def _column(lines: list[_Line], delimiter: str, column: int, name: str) -> list[_Line]:
    """Another column, such as one of notes, may hold line breaks."""
    texts = (line + "\n" for _, line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    cells, done = [], 0
    try:
        for row in reader:
            number, line = lines[done]
            done = reader.line_num
            if column < len(row) and not _COMMENT.match(line):
                cells.append((number, row[column].strip(_PADDING)))
    except csv.Error:
        raise UserError(f"{name}:{lines[done][0]}: a quotation mark is out of place.") from None
    return cells


def _heads_list(line: str, heading: str, above: list[_Line]) -> bool:
    """Whether a lone word such as "user" is a heading: only a title may stand above one."""
    is_word = re.fullmatch(r'"?[A-Za-z]+([ _-][A-Za-z]+)*:?"?', line)
    titled = not above or (all(" " in title for _, title in above) and heading != "name")
    return bool(is_word) and heading not in _ALSO_NAMES and titled


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip(_PADDING) for cell in cells]


def _only_cell(line: str, where: str) -> str:
    if line[0] in "[{" and line[1:2] in ('"', "{", ""):
        raise UserError(f"{where} looks like JSON, but a watchlist has one account a line.")
    bare = re.sub('"[^"]*"', "", line)
    cells = [cell for cell in _split(line, max(",;\t", key=bare.count)) if cell]
    if len(cells) > 1 or re.match(r"@\S+\s.*(?<=\s)@", bare):
        raise UserError(
            f"{where}: {quoted(line)} may be one account or several. Write one a line, put quotes"
            ' round a name with a comma, or add a header that calls one column "account".'
        )
    return cells[0] if cells else ""


def _account(cell: str, where: str) -> str:
    if len(cell) > MAX_NAME_CHARS or _CONTROL.search(cell):
        raise UserError(f"{where}: {quoted(cell)} is not an account's name. Is this a text file?")
    if ROUNDED.fullmatch(cell):
        raise UserError(f"{where}: the account {cell} has lost digits: save that column as text.")
    cell = bare_number(_BULLET.sub("", cell))
    return cell if ":" in cell else cell.removeprefix("@")  # in @name:server, the @ is Matrix's own
