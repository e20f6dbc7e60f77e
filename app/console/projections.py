"""Keeps the console's stores in step with the logs, the ledger and the clock."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from samehand.console.context import AppContext
from samehand.models.schema.alerts import Alert, Verdict
from samehand.streams.settings import DAY

_LEDGER_SECONDS = 0.5
_RETENTION_SECONDS = 600


def jobs(app: AppContext) -> list[Coroutine[Any, Any, None]]:
    unnamed: asyncio.Queue[set[str]] = asyncio.Queue()
    return [
        follow_notices(app, unnamed),
        find_handles(app, unnamed),
        follow_audit(app),
        follow_ledger(app),
        apply_retention(app),
        app.fetcher.run(),
    ]


async def follow_notices(app: AppContext, unnamed: asyncio.Queue[set[str]]) -> None:
    async for page in app.backend.notices(await app.store.position()):
        await app.store.apply(page.items, page.position, time.time())
        alerts = [item for item in page.items if isinstance(item, Alert)]
        if accounts := {alert.account for alert in alerts if not alert.handle}:
            unnamed.put_nowait(accounts)


async def find_handles(app: AppContext, unnamed: asyncio.Queue[set[str]]) -> None:
    """Apart from the notices, so that a slow platform delays no alert."""
    while True:
        if handles := await app.directory.handles(await unnamed.get()):
            await app.store.name_handles(handles)


async def follow_audit(app: AppContext) -> None:
    async for page in app.backend.audit(await app.audit.position()):
        await app.audit.apply(page.items, page.position)


async def follow_ledger(app: AppContext) -> None:
    """Picks up what other consoles did, even while this one was down for longer than retention."""
    verdicts: dict[str, Verdict] = {}
    erasures: set[str] = set()
    names: set[str] = set()
    revision = -1
    await app.store.sync_verdicts(await app.store.judged())
    while True:
        ledger = app.ledger
        if ledger.revision != revision:
            revision = ledger.revision
            if new := ledger.erasures.keys() - erasures:
                erasures |= new
                async with app.ledger_lock:  # a `forget` in progress counts what it removes
                    erased = await app.store.erase(new)
                if any(erased):
                    await app.store.compact()
            if ledger.verdicts != verdicts:
                old, verdicts = verdicts, dict(ledger.verdicts)
                await app.store.sync_verdicts(
                    [a for a in old | verdicts if old.get(a) is not verdicts.get(a)]
                )
            if (listed := {*ledger.entries, *ledger.author_of, *ledger.exemptions}) != names:
                await app.audit.apply((), None, listed - names)
                names = listed
        await asyncio.sleep(_LEDGER_SECONDS)


async def apply_retention(app: AppContext) -> None:
    while True:
        now = time.time()
        if not await app.store.expire(now - app.settings.retention_days * DAY, now):
            await asyncio.sleep(_RETENTION_SECONDS)
