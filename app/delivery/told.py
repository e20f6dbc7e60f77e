"""What the console reads of the outbox: which sinks have heard of an account, and their health."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from samehand.console.shapes import SinkState
from samehand.models.schema.alerts import when
from samehand.settings import Settings

_STATE = """
SELECT (SELECT count(*) FROM queue WHERE sink = ?1), max(delivered), max(failure)
FROM health WHERE sink = ?1
"""


def outbox_path(settings: Settings) -> Path:
    return settings.folder / "sinks" / "outbox.sqlite"


async def sinks_told(settings: Settings, digest: str) -> list[str]:
    """Those that were sent the name or a post of the account, or may have been, by its digest."""
    query = "SELECT DISTINCT sink FROM told WHERE subject = ? ORDER BY sink"
    return [sink for (sink,) in await asyncio.to_thread(_read, settings, query, digest)]


async def sink_states(settings: Settings) -> list[SinkState]:
    return [
        SinkState(
            name=sink.name,
            type=str(sink.__struct_config__.tag),
            queued=queued,
            delivered=when(delivered),
            failure=failure or "",
        )
        for sink in settings.sinks
        for queued, delivered, failure in await asyncio.to_thread(
            _read, settings, _STATE, sink.name
        )
    ]


def _read(settings: Settings, query: str, parameter: str) -> list[Any]:
    if not outbox_path(settings).exists():
        return []
    with closing(sqlite3.connect(outbox_path(settings), timeout=30)) as sql:
        return sql.execute(query, (parameter,)).fetchall()
