"""The options of every command that reads files of posts."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import click
from msgspec.structs import asdict

from samehand.connectors.files.options import FORMATS, ReadOptions

if TYPE_CHECKING:
    from samehand.library.calls import Options

_OPTIONS = [
    click.option(
        "--format",
        type=click.Choice(FORMATS, case_sensitive=False),
        help="The files' format. By default it is recognised from the content.",
    ),
    click.option(
        "--field",
        "fields",
        multiple=True,
        metavar="FIELD=NAME",
        callback=lambda context, option, pairs: dict(pair.partition("=")[::2] for pair in pairs),
        help="The column or JSON path that holds a field, such as text=body.message.",
    ),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="How to read a date such as 03/04/2024.",
    ),
    click.option("--encoding", metavar="NAME", help="The files' encoding, if not Unicode."),
]


def read_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass them to the command as `reading: ReadOptions`."""

    @functools.wraps(command)
    def with_reading(*args: Any, **kwargs: Any) -> Any:
        try:
            reading = ReadOptions(*map(kwargs.pop, ReadOptions.__struct_fields__))
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        return command(*args, reading=reading, **kwargs)

    for option in reversed(_OPTIONS):
        with_reading = option(with_reading)
    return with_reading


def aloud(reading: ReadOptions) -> "Options":
    """Return the library's options for a command, which shows its progress and notices."""
    return cast("Options", {**asdict(reading), "verbose": True})
