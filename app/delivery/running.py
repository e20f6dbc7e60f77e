"""Runs an intake and a worker for each sink, and keeps the outbox tidy."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import structlog

from samehand.connectors.sinks.settings import SinkSettings
from samehand.delivery.intake import Intake, log_names
from samehand.delivery.outbox import Outbox
from samehand.delivery.sink_worker import EXPIRED, QUEUED, Console, SinkWorker
from samehand.delivery.status import outbox_path
from samehand.models.errors import UserError
from samehand.settings import Settings
from samehand.streams.backends.base import Backend
from samehand.streams.service.tasks import background
from samehand.streams.settings import DAY

TIDY_SECONDS = 2.0

_log = structlog.get_logger()


@asynccontextmanager
async def delivering(backend: Backend, settings: Settings, console: Console) -> AsyncIterator[None]:
    """Deliver to the sinks in the settings while the block runs."""
    for sink in settings.sinks:
        if sink.scores and settings.score_threshold is None:
            raise UserError(f"the sink {sink.name} asks for scores: set `score_threshold` too")
    outbox = Outbox(outbox_path(settings), backend.ledger)
    with closing(outbox.db):
        others = await outbox.register([sink.name for sink in settings.sinks], log_names(settings))
        async with background(
            _keep_tidy(outbox, settings),
            *(Intake(name, None, backend, settings, outbox).run({}) for name in others),
            *(_serve(sink, backend, settings, outbox, console) for sink in settings.sinks),
        ):
            yield


async def _serve(
    sink: SinkSettings, backend: Backend, settings: Settings, outbox: Outbox, console: Console
) -> None:
    intake = Intake(sink.name, sink, backend, settings, outbox)
    worker = SinkWorker(sink, intake, outbox, console)
    if not settings.kafka.broker:
        return await worker.run({}, lambda: asyncio.sleep(0))  # there is no other console
    from samehand.delivery.lease import Lease  # Kafka's client is slow to import

    return await Lease(sink.name, backend, outbox).run(worker.run, worker.stand_by)


async def _keep_tidy(outbox: Outbox, settings: Settings) -> None:
    while True:
        expired = await outbox.expire(time.time() - settings.retention_days * DAY)
        for name, count in Counter(expired).items():
            EXPIRED.labels(name).inc(count)
            _log.error("messages passed retention undelivered", sink=name, count=count)
        sizes = await outbox.sizes()
        for sink in settings.sinks:
            QUEUED.labels(sink.name).set(sizes.get(sink.name, 0))
        await outbox.compact_after_erasure()
        await asyncio.sleep(TIDY_SECONDS)
