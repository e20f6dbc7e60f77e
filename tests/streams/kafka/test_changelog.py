import asyncio
from contextlib import closing

import pytest
from aiokafka.errors import KafkaError
from kafka.admin import ConfigResource, KafkaAdminClient

from samehand.connectors.kafka import clients
from samehand.models.schema.ledger import Sample, put
from samehand.settings import load
from samehand.streams.backends.kafka.backend import open_kafka
from samehand.streams.backends.kafka.changelog import take_over
from samehand.streams.state.store import HEAD, Row


@pytest.fixture
def run(kafka):
    settings = load(None, {"kafka": kafka})

    async def with_backend(test):
        async with asyncio.timeout(180), open_kafka(settings) as backend:
            await test(backend)

    return lambda test: asyncio.run(with_backend(test))


async def commit(changelog, step, samples=(), **accounts):
    rows = [Row(name, HEAD, data) for name, data in accounts.items()]
    changelog.state.write(rows)
    changelog.state.set("step", step)
    await changelog.commit(samples, rows)


def held(changelog):
    state = changelog.state
    accounts = {name: state.read(name, HEAD) for names in state.accounts() for name in names}
    return state.get("step"), accounts


def test_a_worker_that_lost_its_partition_can_change_nothing(run, tmp_path):
    async def test(backend):
        async with take_over(backend, 1, tmp_path / "old") as old:
            await commit(old, 1, ann=b"1")
            async with take_over(backend, 1, tmp_path / "new") as new:
                assert held(new) == (1, {"ann": b"1"})
                stale = put(Sample(account="ann", role="cohort", posts=(), joined=0))
                with pytest.raises(KafkaError) as failure:
                    await commit(old, 9, [stale], ann=b"stale", bob=b"stale")
                assert clients.is_transient(failure.value)
                fresh = put(Sample(account="cat", role="cohort", posts=(), joined=0))
                await commit(new, 2, [fresh], cat=b"2")
        assert list(backend.ledger.samples) == ["cat"]
        for folder in ("old", "new", "empty"):
            async with take_over(backend, 1, tmp_path / folder) as again:
                assert held(again) == (2, {"ann": b"1", "cat": b"2"})

    run(test)


def test_a_disk_that_is_behind_is_built_upon_and_a_damaged_one_replaced(run, tmp_path):
    async def test(backend):
        async with take_over(backend, 0, tmp_path / "a") as first:
            await commit(first, 1, ann=b"1", bob=b"1")
        (tmp_path / "a" / "witness").touch()
        async with take_over(backend, 0, tmp_path / "b") as second:
            await commit(second, 2, ann=None, bob=b"2")
        (tmp_path / "b" / "state.sqlite").write_bytes(b"damaged" * 100)
        for folder in "aab":
            async with take_over(backend, 0, tmp_path / folder) as again:
                assert held(again) == (2, {"bob": b"2"})
        assert (tmp_path / "a" / "witness").exists()

    run(test)


def test_compaction_leaves_only_the_state_that_is_kept(run, broker, tmp_path):
    async def test(backend):
        hasty = {"segment.ms": "100", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0"}
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            admin.alter_configs([ConfigResource("topic", backend.topics.state, hasty)])
        async with take_over(backend, 0, tmp_path / "stale") as first:
            await commit(first, 0, erased=b"private words")
        async with take_over(backend, 0, tmp_path / "busy") as busy:
            await commit(busy, 0, erased=None)
            for step in range(1, 50):
                await commit(busy, step, ann=b"%d" % step)
            records = await clients.read_all(backend.settings.kafka, backend.topics.state)
            while len(records) > 30 or any(b"erased" in record.key for record in records):
                await commit(busy, step := step + 1, ann=b"last")
                await asyncio.sleep(0.3)
                records = await clients.read_all(backend.settings.kafka, backend.topics.state)
            expected = held(busy)
        for folder in ("stale", "empty"):  # the stale disk can no longer hear of the removal
            async with take_over(backend, 0, tmp_path / folder) as again:
                assert held(again) == expected

    run(test)
