"""What the commands that talk to a running service share."""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click
import msgspec

from samehand.commands._settings import settings_options
from samehand.console.client import connect
from samehand.display import printable

if TYPE_CHECKING:
    from samehand.settings import Settings

_Command = Callable[..., Any]

json_option = click.option(
    "--json/--table",
    "as_json",
    default=lambda: not sys.stdout.isatty(),
    help="Write JSON lines.  [default: unless on a terminal]",
)
force_option = click.option(
    "--force", is_flag=True, help="Go ahead with a change that is questioned."
)


def options(*decorators: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    """Combine decorators into one, as if they were written above each other."""
    return lambda command: functools.reduce(lambda c, add: add(c), reversed(decorators), command)


def with_client(command: _Command) -> _Command:
    """Add --settings and --state, and pass `client: Client`."""

    @settings_options()
    @functools.wraps(command)
    def connected(settings: "Settings", **kwargs: Any) -> Any:
        with closing(connect(settings.folder)) as client:
            return command(client, **kwargs)

    return connected


def write_json(values: Iterable[object]) -> None:
    """Write JSON lines, escaping the controls that a terminal would act on."""
    for value in values:
        line = msgspec.json.encode(value).decode()
        click.echo("".join(map(_escaped, line)) if printable(line) != line else line)


def write_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table with aligned columns."""
    from rich.cells import cell_len

    lines = [headings, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (n - cell_len(cell)) for cell, n in zip(line, widths, strict=True))
        click.secho("  ".join(cells).rstrip(), bold=line is headings or None)


def _escaped(character: str) -> str:
    return character if printable(character) == character else f"\\u{ord(character):04x}"
