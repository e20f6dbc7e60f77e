"""`samehand read`: shows what the other commands would read from files."""

import sys

import click
import msgspec

from samehand.commands._reading import read_options
from samehand.connectors.files import Chunk, ReadOptions, preview, read_feed
from samehand.connectors.formats.posts import own_format
from samehand.display import printable, tell
from samehand.models.records import Record

_SHOWN_CHARS = 300


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--rows",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="How many records of each file the table shows.",
)
@click.option("--json", "as_json", is_flag=True, help="Write JSON lines on a terminal too.")
@read_options
def read(files: tuple[str, ...], rows: int, as_json: bool, reading: ReadOptions) -> None:
    """Show the posts in files, the columns chosen and what was skipped.

    On a terminal the first records are a table. Otherwise all are written as samehand's own JSON
    lines, so this also converts files. FILE may be - for standard input.
    """
    as_table = sys.stdout.isatty() and not as_json
    for file in files:
        with read_feed(file, reading) as feed:
            found = preview(feed, rows, None if as_table else _write)
        if as_table and found.records:
            _show(found.records)
        for line in (*found.summary(), *found.remarks()):
            tell(line)


def _write(chunk: Chunk) -> None:
    lines = msgspec.json.Encoder().encode_lines(map(own_format, chunk.records))
    if sys.stdout.isatty():  # JSON leaves some characters that a terminal acts on
        lines = "\n".join(map(printable, lines.decode().split("\n"))).encode()
    click.echo(lines, nl=False)


def _show(records: list[Record]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    rows = list(map(own_format, records))
    for row in rows:
        if "time" in row:
            row["time"] = f"{row['time']:%Y-%m-%d %H:%M}" if row["time"] else "undated"
    fields = ("record", "id", "account", "handle", "time", "text")
    shown = [field for field in fields if any(field in row for row in rows)]
    columns = (
        Column(field, ratio=1, overflow="fold")
        if field == "text"
        else Column(field, no_wrap=True, max_width=10 if field == "id" else 24)
        for field in shown
    )
    table = Table(*columns, box=None, expand=True, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(row.get(field, "")[:_SHOWN_CHARS])) for field in shown))
    Console().print(table)
