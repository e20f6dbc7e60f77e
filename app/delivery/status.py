"""What the console reads of the outbox: each sink's delivery status, and what it may hold."""

import asyncio
from contextlib import closing
from pathlib import Path
from typing import Any

from samehand.console.responses import SinkState
from samehand.delivery.schema import SCHEMA
from samehand.models.schema.alerts import when
from samehand.settings import Settings
from samehand.streams.sqlite import Database

_STATE = """
SELECT (SELECT count(*) FROM queue WHERE sink = ?1), max(delivered), max(failure), max(standby)
FROM health WHERE sink = ?1
"""


def outbox_path(settings: Settings) -> Path:
    """Return where the outbox lies in the state folder."""
    return settings.folder / "sinks" / "outbox.sqlite"


async def sinks_holding(settings: Settings, *digests: str) -> list[str]:
    """List the sinks that may have been sent any of these names or their posts, by keyed hash."""
    places = ", ".join("?" * len(digests))
    query = f"SELECT DISTINCT sink FROM told WHERE subject IN ({places}) ORDER BY sink"
    return [sink for (sink,) in await _read(settings, query, *digests)]


async def read_up_to(settings: Settings) -> int:
    """Return the position in the embedded log of notices that every sink's queue has reached."""
    query = "SELECT min(position) FROM positions WHERE log IN ('notices', 'scores', 'crews')"
    return next((position or 0 for (position,) in await _read(settings, query)), 0)


async def sink_states(settings: Settings) -> list[SinkState]:
    """Report each sink's queue, last delivery and last failure."""
    return [
        SinkState(
            name=sink.name,
            type=str(sink.__struct_config__.tag),
            queued=queued,
            delivered=when(delivered),
            failure=failure or "",
            standby=bool(standby),
        )
        for sink in settings.sinks
        for queued, delivered, failure, standby in await _read(settings, _STATE, sink.name)
    ]


async def _read(settings: Settings, query: str, *parameters: str) -> list[Any]:
    def read() -> list[Any]:
        with closing(Database(outbox_path(settings), SCHEMA)) as db, db.atomically() as sql:
            return sql.execute(query, parameters).fetchall()

    return await asyncio.to_thread(read) if outbox_path(settings).exists() else []
