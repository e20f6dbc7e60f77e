"""Keeps the console's stores in step with the logs, the ledger and the clock."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from samehand.console.desk import Desk
from samehand.models.schema.alerts import Alert, Verdict
from samehand.streams.settings import DAY

_LEDGER_SECONDS = 0.5
_RETENTION_SECONDS = 600


def jobs(desk: Desk) -> list[Coroutine[Any, Any, None]]:
    unnamed: asyncio.Queue[set[str]] = asyncio.Queue()
    return [
        follow_notices(desk, unnamed),
        find_handles(desk, unnamed),
        follow_audit(desk),
        follow_ledger(desk),
        apply_retention(desk),
        desk.fetcher.run(),
    ]


async def follow_notices(desk: Desk, unnamed: asyncio.Queue[set[str]]) -> None:
    async for page in desk.backend.notices(await desk.store.position()):
        await desk.store.take(page.items, page.position, time.time())
        alerts = [item for item in page.items if isinstance(item, Alert)]
        if accounts := {alert.account for alert in alerts if not alert.handle}:
            unnamed.put_nowait(accounts)


async def find_handles(desk: Desk, unnamed: asyncio.Queue[set[str]]) -> None:
    """Apart from the notices, so that a slow platform delays no alert."""
    while True:
        if handles := await desk.directory.handles(await unnamed.get()):
            await desk.store.name_handles(handles)


async def follow_audit(desk: Desk) -> None:
    async for page in desk.backend.audit(await desk.audit.position()):
        await desk.audit.take(page.items, page.position)


async def follow_ledger(desk: Desk) -> None:
    """Picks up what other consoles did, even while this one was down for longer than retention."""
    verdicts: dict[str, Verdict] = {}
    erasures: set[str] = set()
    names: set[str] = set()
    revision = -1
    await desk.store.settle(await desk.store.judged())
    while True:
        ledger = desk.ledger
        if ledger.revision != revision:
            revision = ledger.revision
            if new := ledger.erasures.keys() - erasures:
                erasures |= new
                async with desk.changing:  # a `forget` in progress counts what it removes
                    erased = await desk.store.erase(new)
                if any(erased):
                    await desk.store.compact()
            if ledger.verdicts != verdicts:
                old, verdicts = verdicts, dict(ledger.verdicts)
                await desk.store.settle(
                    [a for a in old | verdicts if old.get(a) is not verdicts.get(a)]
                )
            if (listed := {*ledger.entries, *ledger.author_of, *ledger.exemptions}) != names:
                await desk.audit.take((), None, listed - names)
                names = listed
        await asyncio.sleep(_LEDGER_SECONDS)


async def apply_retention(desk: Desk) -> None:
    while True:
        now = time.time()
        if not await desk.store.expire(now - desk.settings.retention_days * DAY, now):
            await asyncio.sleep(_RETENTION_SECONDS)
