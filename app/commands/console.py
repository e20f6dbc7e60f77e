"""`samehand console`: the console and the API."""

from typing import TYPE_CHECKING

import click

from samehand.commands._settings import settings_options

if TYPE_CHECKING:
    from samehand.settings import Settings


@click.command()
@settings_options("kafka.broker", "console.port", "metrics.port")
def console(settings: "Settings") -> None:
    """Serve the console and the API, and deliver alerts to the sinks.

    With --broker it joins the workers on Kafka. Without, it opens the state folder itself and
    reads no source: after `scan --state DIR`, that scan's alerts are in the queue.
    """
    from samehand.service import serve

    serve(settings, console=True)
