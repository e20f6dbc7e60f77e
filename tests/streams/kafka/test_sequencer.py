import asyncio
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from samehand.connectors.kafka import clients
from samehand.settings import load
from samehand.streams.backends.kafka.backend import open_kafka
from samehand.streams.backends.kafka.sequencer import Sequencer
from samehand.streams.service import metrics
from tests.invented import Writer

POSTS = Writer(0).posts("ann", 6)


def lost_batches():
    return REGISTRY.get_sample_value(f"{metrics.LOST.describe()[0].name}_total")


@pytest.fixture
def offer(broker, kafka):
    """Offers some of six records, and returns the posts submitted and the count of lost records."""
    settings = load(None, {"kafka": kafka | {"partitions": 1}})

    async def run(offsets, expired=0, closed=False):
        partition = SimpleNamespace(number=0, closed=closed, get=lambda key, default: default)
        posts, before = [], lost_batches()

        async def submit(job):
            posts.extend(job.value)

        async with asyncio.timeout(90), open_kafka(settings) as backend:
            for post in POSTS:
                await backend.submit([post])
            records = await clients.read_all(settings.kafka, backend.topics.posts)
            if expired:
                await asyncio.to_thread(broker.trim, backend.topics.posts, expired)
            sequencer = Sequencer(partition, SimpleNamespace(submit=submit), backend)
            for offset in offsets:
                await sequencer.offer(offset, records[offset].value)
        return posts, lost_batches() - before

    return lambda *arguments, **options: asyncio.run(run(*arguments, **options))


def test_skipped_and_repeated_records_are_each_submitted_once_in_order(offer):
    assert offer([2, 0, 1, 2, 5, 4, 5]) == (POSTS, 0)


@pytest.mark.parametrize(("expired", "offered"), [(1, [1, 5]), (2, [5])])
def test_each_record_that_expired_unread_is_counted(offer, expired, offered):
    assert offer(offered, expired) == (POSTS[expired:], expired)


def test_a_partition_that_was_given_up_reports_no_loss(offer):
    assert offer([5], closed=True) == ([], 0)
