"""`samehand doctor`."""

import asyncio
from typing import TYPE_CHECKING

import click

from samehand.commands._settings import settings_options, source_option
from samehand.display import printable

if TYPE_CHECKING:
    from samehand.settings import Settings

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command()
@source_option
@settings_options("kafka.broker")
def doctor(settings: "Settings", sources: tuple[str, ...]) -> None:
    """Check the settings, broker, topics, state, sources, sinks, and whether it is detecting.

    Each fault comes with how to mend it. The service may be running or not. The exit status is 1
    if a check fails.
    """
    if not asyncio.run(_report(settings, sources)):
        raise SystemExit(1)


async def _report(settings: "Settings", sources: tuple[str, ...]) -> bool:
    from samehand.operations.diagnostics import examine

    passed = True
    async for level, part, text in examine(settings, sources):
        mark = click.style(f"{level:4}", fg=_COLOURS[level], bold=True)
        click.echo(f"{mark}  {printable(part)}: {printable(text)}")
        passed &= level != "fail"
    return passed
