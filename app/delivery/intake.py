"""Follows the service's logs into the outbox, and runs a courier for each sink."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from typing import TypeVar, get_args

import structlog
from msgspec.structs import replace

from samehand.connectors.sinks.base import Reminder
from samehand.connectors.sinks.settings import SinkSettings
from samehand.delivery.courier import EXPIRED, QUEUED, Console, Courier
from samehand.delivery.outbox import Addressed, Outbox
from samehand.delivery.told import outbox_path
from samehand.delivery.wording import REMINDERS
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Alert, Notice, Redaction, Strength, Verdict
from samehand.models.schema.audit import SERVICE, AuditEvent
from samehand.models.schema.pages import Page
from samehand.settings import Settings
from samehand.streams.backends.base import Backend
from samehand.streams.settings import DAY

TEND_SECONDS = 5.0
_STRENGTHS = get_args(Strength)
_Item = TypeVar("_Item")

_log = structlog.get_logger()


@asynccontextmanager
async def delivering(backend: Backend, settings: Settings, console: Console) -> AsyncIterator[None]:
    """Runs with no sinks too, so that one added later starts from then."""
    path = outbox_path(settings)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make {path.parent}: {error.strerror}") from None
    outbox = Outbox(path, backend.ledger.digest)
    with closing(outbox.db):
        async with asyncio.TaskGroup() as tasks:
            delivery = tasks.create_task(_Delivery(backend, settings, outbox, console).run())
            yield
            delivery.cancel()


class _Delivery:
    def __init__(
        self, backend: Backend, settings: Settings, outbox: Outbox, console: Console
    ) -> None:
        self._backend = backend
        self._settings = settings
        self._outbox = outbox
        self._caught_up = asyncio.Event()
        self._couriers = [
            Courier(sink, outbox, backend.ledger.is_erased, console) for sink in settings.sinks
        ]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow("notices", self._backend.notices, self._of_notices))
            tasks.create_task(self._follow("audit", self._backend.audit, self._of_audit))
            tasks.create_task(self._tend())
            # Further down the log there may be redactions of what is waiting.
            await self._caught_up.wait()
            for courier in self._couriers:
                tasks.create_task(courier.run())

    async def _follow(
        self,
        log: str,
        follow: Callable[[int], AsyncIterator[Page[_Item]]],
        address: Callable[[Sequence[_Item]], Iterator[Addressed | Redaction]],
    ) -> None:
        # A position means nothing in another log, as after a move to Kafka.
        kafka = self._settings.kafka
        key = f"{kafka.prefix}.{log}" if kafka.broker else log
        async for page in follow(await self._outbox.position(key)):
            if page.items:
                items = list(address(page.items))
                await self._outbox.take_in(items, key, page.position, time.time())
                for courier in self._couriers:
                    courier.news.set()
            if page.caught_up and log == "notices":
                self._caught_up.set()

    def _of_notices(self, notices: Sequence[Notice]) -> Iterator[Addressed | Redaction]:
        for notice in notices:
            if isinstance(notice, Redaction):
                yield notice
                continue
            for sink in self._settings.sinks:
                if (shown := _as_shown(notice, sink)) is not None:
                    yield sink.name, shown

    def _of_audit(self, events: Sequence[AuditEvent]) -> Iterator[Addressed]:
        stale = time.time() - self._settings.expiry_warning_days * DAY
        due = [
            event
            for event in events
            if event.actor == SERVICE and event.action in REMINDERS
            if event.time.timestamp() > stale
        ]
        ledger = self._backend.ledger
        entries = {ledger.digest(name): one for name, one in ledger.entries.items()} if due else {}
        for event in due:
            for entry in filter(None, map(entries.get, event.subjects)):
                reminder = Reminder(
                    watched=entry.name, owner=entry.owner, cause=event.action, expires=entry.expires
                )
                yield from ((sink.name, reminder) for sink in self._settings.sinks)

    async def _tend(self) -> None:
        while True:
            expired = await self._outbox.expire(time.time() - self._settings.retention_days * DAY)
            for name, count in Counter(expired).items():
                EXPIRED.labels(name).inc(count)
                _log.error("messages passed retention undelivered", sink=name, count=count)
            sizes = await self._outbox.sizes()
            for sink in self._settings.sinks:
                QUEUED.labels(sink.name).set(sizes.get(sink.name, 0))
            await asyncio.sleep(TEND_SECONDS)


def _as_shown(notice: Alert | Verdict, sink: SinkSettings) -> Alert | Verdict | None:
    if isinstance(notice, Verdict):
        return notice if sink.quotes else replace(notice, note="")  # a note may quote a post
    if notice.strength and _STRENGTHS.index(notice.strength) < _STRENGTHS.index(sink.min_strength):
        return None
    if sink.quotes:
        return notice
    return replace(notice, posts=(), watched_posts=(), habits=(), shared_threads=(), runners_up=())
