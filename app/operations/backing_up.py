"""Takes a backup from wherever the deployment can be read."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import closing

from samehand.console.client import connect
from samehand.console.errors import Unavailable
from samehand.models.schema.audit import AuditEvent
from samehand.operations import archive
from samehand.settings import Settings


def actor() -> str:
    """Someone who reaches the state itself has no token to be known by."""
    return f"local user {os.environ.get('SUDO_USER') or os.environ.get('USER') or os.getuid()}"


def back_up(settings: Settings) -> Iterator[bytes]:
    """A running embedded service has its state locked, so it is asked through its API."""
    remote = os.environ.get("SAMEHAND_URL", "").strip()
    if remote or not settings.kafka.broker:
        began = False
        try:
            with closing(connect(settings.folder)) as api, api.stream("POST", "/backup") as answer:
                began = True
                yield from answer.iter_bytes()
            return
        except Unavailable:
            if remote or began:
                raise
    yield from archive.pack(asyncio.run(_take(settings)))


async def _take(settings: Settings) -> archive.Backup:
    from samehand.operations.resting import open_to_read

    async with open_to_read(settings) as backend:
        await backend.write([], [AuditEvent(actor=actor(), action="backup")])
        return await archive.take(backend, settings)
