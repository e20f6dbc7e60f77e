import asyncio
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from samehand.connectors.sources.base import Batch, SourceSettings, Status
from samehand.connectors.sources.websocket import MAX_BATCH
from samehand.models.records import Delete
from samehand.streams.service.connector import Connector
from tests.reading import POST

PAUSE = 0.5


def last_report(*records):
    """Runs a source that gives one batch after a pause, and ends."""
    batches, reports = [None, Batch(records)], []

    class Slow:
        status = Status(connected=True)

        async def next_batch(self):
            await asyncio.sleep(PAUSE if batches[-1] else 0)
            return batches.pop()

        async def close(self):
            pass

    class Settings(SourceSettings, frozen=True):
        name = "slow"

        def open(self, position):
            return Slow()

    async def accept(source, batch, when_safe):
        when_safe()

    async def position_of(source):
        return None

    backend = SimpleNamespace(
        host="here", record=None, accept=accept, position_of=position_of, report=reports.append
    )
    asyncio.run(Connector(Settings(), backend).run())
    return reports[-1]


@pytest.mark.parametrize(("record", "is_idle"), [(POST, False), (Delete("1"), True)])
def test_a_source_that_sends_only_deletes_counts_as_idle(record, is_idle):
    report = last_report(record)
    assert (report.records, report.ended) == (1, True)
    assert (report.idle_seconds >= PAUSE) == is_idle


@pytest.mark.parametrize(("size", "is_behind"), [(MAX_BATCH - 1, False), (MAX_BATCH, True)])
def test_a_full_batch_of_live_posts_shows_that_its_source_is_behind(size, is_behind):
    report = last_report(*[replace(POST, time=time.time())] * size)
    assert (report.backlog_seconds > 0) == is_behind
