"""Opens a deployment to look at it: nothing is created, upgraded, scored, learned or expired."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from samehand.models.errors import UserError
from samehand.settings import Settings
from samehand.streams.backends.base import Backend
from samehand.streams.backends.event_log import EventLog
from samehand.streams.backends.kafka.backend import open_kafka
from samehand.streams.backends.local import LocalBackend
from samehand.streams.state.store import State, has_state


@asynccontextmanager
async def open_read_only(settings: Settings) -> AsyncIterator[Backend]:
    """Opens the backend on Kafka, or on the state folder of a service that is not running."""
    if settings.kafka.broker:
        async with open_kafka(settings, read_only=True) as backend:
            yield backend
        return
    if not has_state(settings.folder):
        raise UserError(f"there is no state in {settings.folder}: give --state, or --broker")
    with closing(State(settings.folder)) as state, closing(EventLog(settings.folder)) as event_log:
        yield LocalBackend(settings, state, event_log)
