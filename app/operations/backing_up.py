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
    """Names the local user for the audit log, since direct access needs no token."""
    return f"local user {os.environ.get('SUDO_USER') or os.environ.get('USER') or os.getuid()}"


def back_up(settings: Settings) -> Iterator[bytes]:
    """Yields a backup's bytes. A running embedded service locks its state, so its API is asked."""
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
    from samehand.operations.read_only import open_read_only

    async with open_read_only(settings) as backend:
        await backend.write([], [AuditEvent(actor=actor(), action="backup")])
        return await archive.take(backend, settings)
