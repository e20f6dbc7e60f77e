"""Jobs that keep the console's tables in step with the logs, the ledger and the clock."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from samehand.console.context import AppContext
from samehand.delivery import read_up_to
from samehand.models.schema.alerts import Alert, Redaction, Verdict
from samehand.streams.settings import DAY

_LEDGER_SECONDS = 0.5
_READERS_SECONDS = 0.1
_RETENTION_SECONDS = 600


def jobs(app: AppContext) -> list[Coroutine[Any, Any, None]]:
    """Return the console's background jobs, each of which runs for ever."""
    without_handle: asyncio.Queue[set[str]] = asyncio.Queue()
    return [
        _follow_notices(app, without_handle),
        _find_handles(app, without_handle),
        _follow_crews(app),
        _follow_audit(app),
        _follow_ledger(app),
        _keep_event_log_clean(app),
        _apply_retention(app),
        app.fetcher.run(),
    ]


async def clean_event_log(app: AppContext, wait: float) -> bool:
    """Drop forgotten names from the embedded log, and say whether no scraps are left.

    Its readers must see each redaction first, and get `wait` seconds to do so.
    """
    event_log, end = app.backend.event_log, time.monotonic() + wait
    while event_log and event_log.names_forgotten and time.monotonic() < end:
        await asyncio.sleep(_READERS_SECONDS)
        read = min(await app.store.position(), await read_up_to(app.settings))
        await event_log.drop_forgotten(read)
    return await event_log.compact() if event_log else True


async def _keep_event_log_clean(app: AppContext) -> None:
    if app.backend.event_log and app.ledger.erasures:  # a `forget` may have been cut short
        await app.backend.event_log.forget(app.ledger, {})
    while True:
        async with app.cleaning:
            await clean_event_log(app, _LEDGER_SECONDS)
        await asyncio.sleep(_LEDGER_SECONDS)


async def _follow_notices(app: AppContext, without_handle: asyncio.Queue[set[str]]) -> None:
    async for page in app.backend.notices(await app.store.position()):
        await app.store.apply(page.items, page.position, time.time())
        app.crews.apply(item for item in page.items if isinstance(item, Redaction))
        alerts = [item for item in page.items if isinstance(item, Alert)]
        if accounts := {alert.account for alert in alerts if not alert.handle}:
            without_handle.put_nowait(accounts)


async def _find_handles(app: AppContext, without_handle: asyncio.Queue[set[str]]) -> None:
    """Runs apart from the notices, so that a slow platform delays no alert."""
    while True:
        if handles := await app.directory.handles(await without_handle.get()):
            await app.store.set_handles(handles)


async def _follow_crews(app: AppContext) -> None:
    async for page in app.backend.crews(0):
        app.crews.apply(page.items)


async def _follow_audit(app: AppContext) -> None:
    async for page in app.backend.audit(await app.audit.position()):
        await app.audit.apply(page.items, page.position)
        for listener in app.on_audit:
            listener(page.items)


async def _follow_ledger(app: AppContext) -> None:
    """Picks up what other consoles did, even while this one was down for longer than retention."""
    verdicts: dict[str, Verdict] = {}
    erasures: set[str] = set()
    names: set[str] = set()
    exempt: set[str] | None = None
    ledger, revision = app.ledger, -1
    await app.store.sync_verdicts(await app.store.judged())
    while True:
        if ledger.revision != revision:
            revision = ledger.revision
            if new := ledger.erasures.keys() - erasures:
                erasures |= new
                async with app.ledger_lock:  # a `forget` in progress counts what it removes
                    await app.store.erase(new)
                    await app.audit.hash_erased({})
                async with app.cleaning:
                    await app.store.compact(len(erasures))
            if ledger.verdicts != verdicts:
                old, verdicts = verdicts, dict(ledger.verdicts)
                await app.store.sync_verdicts(
                    [a for a in old | verdicts if old.get(a) is not verdicts.get(a)]
                )
            if ledger.exemptions.keys() != exempt:
                exempt = set(ledger.exemptions)
                await app.store.sync_exemptions()
            if (listed := {*ledger.entries, *ledger.author_of, *ledger.exemptions}) != names:
                await app.audit.apply((), None, listed - names)
                names = listed
        if app.unstored_names:
            unstored, app.unstored_names = app.unstored_names, set()
            await app.audit.apply((), None, unstored)
        await asyncio.sleep(_LEDGER_SECONDS)


async def _apply_retention(app: AppContext) -> None:
    retention = app.settings.retention_days * DAY
    while True:
        now = time.time()
        if not await app.store.expire(now - retention, now):
            await asyncio.sleep(min(_RETENTION_SECONDS, retention / 10))
