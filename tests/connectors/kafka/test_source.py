import asyncio
from contextlib import closing

import pytest
from kafka import KafkaConsumer, KafkaProducer
from kafka.admin import KafkaAdminClient

from samehand.connectors.kafka.cluster import Cluster
from samehand.connectors.kafka.settings import TopicSettings
from samehand.connectors.sources.registry import open_source
from samehand.models.errors import UserError
from tests.invented import Writer, as_line
from tests.servers.service import until


@pytest.fixture
def settings(broker, kafka):
    name = kafka["prefix"]
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        admin.create_topics({name: {"num_partitions": 2}}, wait_for_metadata=True)
    return TopicSettings(topic=name, group=name, cluster=Cluster(broker=broker.address))


def produce(settings, values, compression=None):
    options = settings.cluster.client_options()
    with closing(KafkaProducer(**options, compression_type=compression)) as producer:
        for value in values:
            producer.send(settings.topic, value, key=b"all in order")


def lines(posts):
    return [as_line(post).encode() for post in posts]


def read(settings, count, confirm=True):
    async def batches():
        source, found = open_source(settings, None), []
        try:
            while sum(len(batch.records) + len(batch.skipped) for batch in found) < count:
                found.append(await source.next_batch())
                if confirm:
                    found[-1].confirm()
            assert source.status.connected
        finally:
            await source.close()
        return found

    return asyncio.run(asyncio.wait_for(batches(), 120))


def ids(batches):
    return [post.id for batch in batches for post in batch.records]


def test_only_confirmed_posts_are_left_behind(settings):
    posts = Writer(1).posts("someone", 30)
    produce(settings, lines(posts[:20]))
    assert ids(read(settings, 20, confirm=False)) == [post.id for post in posts[:20]]
    assert ids(read(settings, 20)) == [post.id for post in posts[:20]]
    produce(settings, lines(posts[20:]))
    assert ids(read(settings, 10)) == [post.id for post in posts[20:]]


def test_the_last_batch_before_a_silence_is_committed_while_the_source_runs(settings):
    async def read_and_wait(admin):
        source = open_source(settings, None)
        try:
            for post in lines(Writer(1).posts("someone", 3)):
                await asyncio.to_thread(produce, settings, [post])
                (await source.next_batch()).confirm()
            waiting = asyncio.create_task(source.next_batch())
            await asyncio.to_thread(until, lambda: committed(admin) == 3, "the commit")
            waiting.cancel()
        finally:
            await source.close()

    def committed(admin):
        offsets = admin.list_group_offsets(settings.group)[settings.group]
        return sum(one.offset for one in offsets.values())

    with closing(KafkaAdminClient(bootstrap_servers=settings.cluster.broker)) as admin:
        asyncio.run(read_and_wait(admin))


def test_batches_in_quick_succession_share_a_commit(settings, monkeypatch):
    commits = []
    monkeypatch.setattr("samehand.connectors.kafka.source._BATCH_RECORDS", 1)
    monkeypatch.setattr("samehand.connectors.kafka.source._COMMIT_SECONDS", 600)
    monkeypatch.setattr(KafkaConsumer, "commit_async", lambda _, offsets: commits.append(offsets))
    produce(settings, lines(Writer(1).posts("someone", 5)))
    assert (len(read(settings, 5)), len(commits)) == (5, 1)


def test_every_kind_of_compression_is_read(settings):
    posts = Writer(1).posts("someone", 40)
    for at, compression in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        produce(settings, lines(posts[at * 10 : at * 10 + 10]), compression)
    assert ids(read(settings, 40)) == [post.id for post in posts]


def test_an_unreadable_record_is_kept_whole_with_its_reason(settings):
    produce(settings, [None, b"\xff not JSON", *lines(Writer(1).posts("someone", 1))])
    batches = read(settings, 2)
    (skipped,) = [one for batch in batches for one in batch.skipped]
    originals = {where: raw for batch in batches for where, raw in batch.unreadable.items()}
    assert originals == {skipped.where: b"\xff not JSON"}
    assert skipped.where.endswith(":1")
    assert len(ids(batches)) == 1


def test_a_topic_that_is_deleted_does_not_show_as_connected(broker, settings):
    async def lose():
        source = open_source(settings, None)
        await source.next_batch()
        broker.delete(settings.topic)
        reading = asyncio.create_task(source.next_batch())
        while source.status.connected:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        reading.cancel()
        await source.close()
        return source.status.warning

    produce(settings, lines(Writer(1).posts("someone", 1)))
    assert "is gone" in asyncio.run(asyncio.wait_for(lose(), 60))


def test_a_missing_topic_is_named(broker):
    settings = TopicSettings(topic="absent", group="g", cluster=Cluster(broker=broker.address))
    with pytest.raises(UserError, match="has no topic absent"):
        read(settings, 1)
