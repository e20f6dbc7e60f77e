"""Opens a deployment to look at it: nothing is created, scored, learned or expired."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from samehand.connectors.kafka import clients, topics
from samehand.models.errors import UserError
from samehand.settings import Settings
from samehand.streams.backends.event_log import EventLog
from samehand.streams.backends.kafka.backend import KafkaBackend, open_kafka
from samehand.streams.backends.local import LocalBackend
from samehand.streams.state.store import State


def has_state(settings: Settings) -> bool:
    return (settings.folder / "state.sqlite").exists()


@asynccontextmanager
async def open_to_read(settings: Settings) -> AsyncIterator[LocalBackend | KafkaBackend]:
    if settings.kafka.broker:
        await clients.reach(settings.kafka)
        found = await asyncio.to_thread(topics.examine, settings.kafka, settings.retention_days)
        if found.missing:
            raise UserError(f"there is no topic {found.missing[0]}: check `kafka.prefix`")
        async with open_kafka(settings) as backend:
            yield backend
        return
    if not has_state(settings):
        raise UserError(f"there is no state in {settings.folder}: give --state, or --broker")
    with closing(State(settings.folder)) as state, closing(EventLog(settings.folder)) as event_log:
        yield LocalBackend(settings, state, event_log)
