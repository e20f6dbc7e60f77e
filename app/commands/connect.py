"""`samehand connect`."""

from typing import TYPE_CHECKING

import click

from samehand.commands._settings import settings_options, source_option
from samehand.models.errors import UserError

if TYPE_CHECKING:
    from samehand.settings import Settings


@click.command()
@source_option
@settings_options("kafka.broker", "metrics.port")
def connect(settings: "Settings", sources: tuple[str, ...]) -> None:
    """Read sources, and feed their posts to the workers on Kafka.

    It keeps its place in Kafka and needs no disk. It exits if all its sources end.
    """
    from samehand.connectors.sources.settings import Pushed
    from samehand.service import require_broker, serve

    require_broker(settings, "connect")
    configured = settings.configured_sources(sources)
    if all(isinstance(source, Pushed) for source in configured):
        raise UserError(
            "there is nothing to read: give --source, or [[sources]] in the settings."
            " Webhooks and HTTP are taken by `samehand console`."
        )
    serve(settings, sources=configured)
