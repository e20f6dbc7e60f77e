import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka.admin import ConfigResource, KafkaAdminClient

from samehand.connectors.kafka.settings import KafkaSettings
from samehand.connectors.kafka.topics import measure, prepare
from samehand.models.errors import UserError
from tests.servers.kafka import free_ports

DAY_MS = 86_400_000


@pytest.fixture
def admin(broker):
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as client:
        yield client


def test_processes_that_start_together_create_the_topics_in_shape(kafka, admin):
    with ThreadPoolExecutor() as pool:
        (topics,) = set(pool.map(prepare, [KafkaSettings(**kafka)] * 3, [30] * 3))

    def shape(name, key):
        (topic,) = admin.describe_topics([name])
        configs = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
        return (
            len(topic["partitions"]),
            configs["cleanup.policy"]["value"],
            int(configs[key]["value"]),
        )

    assert shape(topics.posts, "retention.ms") == (4, "delete", 7 * DAY_MS)
    assert shape(topics.state, "max.compaction.lag.ms") == (4, "compact", DAY_MS)
    assert shape(topics.ledger, "max.compaction.lag.ms") == (1, "compact", DAY_MS)
    assert shape(topics.alerts, "retention.ms") == (1, "delete", 30 * DAY_MS)
    assert shape(topics.audit, "retention.ms") == (1, "delete", -1)
    assert prepare(KafkaSettings(**kafka | {"partitions": None}), 30).partitions == 4


def test_every_topic_that_does_not_fit_is_named(kafka, admin):
    prefix = kafka["prefix"]
    made = {f"{prefix}.{name}": {"num_partitions": 1} for name in ("posts", "ledger", "audit")}
    admin.create_topics(made, wait_for_metadata=True)
    with pytest.raises(UserError) as refusal:
        prepare(KafkaSettings(**kafka), 30)
    assert f"{prefix}.posts has 1 partitions and needs 4" in str(refusal.value)
    assert f"{prefix}.ledger has cleanup.policy=delete and needs compact" in str(refusal.value)
    assert f"{prefix}.audit has retention.ms=604800000 and needs -1" in str(refusal.value)


def test_the_lost_one_of_two_partitioned_topics_is_remade_like_the_other(kafka, broker):
    broker.delete(prepare(KafkaSettings(**kafka), 30).posts)
    assert prepare(KafkaSettings(**kafka | {"partitions": None}), 30).partitions == 4


def test_waiting_for_an_absent_broker_leaves_no_thread_behind():
    before = set(threading.enumerate())
    waiting = measure(KafkaSettings(broker=f"127.0.0.1:{free_ports(1)[0]}"), ["a topic"])
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(waiting, 0.5))
    assert set(threading.enumerate()) <= before


def test_a_topic_that_cannot_be_created_says_why(kafka):
    with pytest.raises(UserError, match=r"cannot create the topic .*replication factor"):
        prepare(KafkaSettings(**kafka, replicas=3), 30)
