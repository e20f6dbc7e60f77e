import asyncio
from contextlib import aclosing, closing

import pytest
from aiokafka.errors import KafkaTimeoutError
from kafka.admin import KafkaAdminClient

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.clients import Producer, ProducerRecord
from samehand.connectors.kafka.cluster import Cluster
from samehand.connectors.sources.base import Secret
from samehand.models.errors import UserError
from tests.servers.kafka import PASSWORD, USER, free_ports


def create(broker, topic, **configs):
    wanted = {topic: {"configs": {key.replace("_", "."): value for key, value in configs.items()}}}
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        admin.create_topics(wanted, wait_for_metadata=True)


def signing_in(broker, sasl="PLAIN", password=PASSWORD):
    return Cluster(
        broker=broker.sasl_address,
        ca_file=str(broker.certificate),
        sasl=sasl,
        username=USER,
        password=Secret(password),
    )


@pytest.mark.parametrize("sasl", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_named_and_not_shown(broker, sasl):
    asyncio.run(clients.reach(signing_in(broker, sasl)))
    with pytest.raises(UserError, match="refused the sign-in") as refusal:
        asyncio.run(clients.reach(signing_in(broker, sasl, "a-wrong-one")))
    assert "a-wrong-one" not in str(refusal.value)


def test_an_unknown_authority_is_refused(broker):
    with pytest.raises(UserError, match="not trusted"):
        asyncio.run(clients.reach(Cluster(broker=broker.mutual_address, tls=True)))


def test_a_certificate_for_another_name_is_refused(broker):
    address = broker.mutual_address.replace("127.0.0.1", "localhost")
    with pytest.raises(UserError, match=r"not trusted \(Hostname mismatch"):
        asyncio.run(clients.reach(Cluster(broker=address, ca_file=str(broker.certificate))))


def test_an_absent_broker_is_named(monkeypatch):
    monkeypatch.setattr(clients, "REACH_SECONDS", 0)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(UserError, match=f"cannot reach Kafka at {address}"):
        asyncio.run(clients.reach(Cluster(broker=address)))


def test_a_broker_that_wants_a_sign_in_is_not_taken_for_ready(broker, monkeypatch):
    monkeypatch.setattr(clients, "REACH_SECONDS", 0)
    cluster = Cluster(broker=broker.sasl_address, ca_file=str(broker.certificate))
    with pytest.raises(UserError, match="TLS and SASL settings"):
        asyncio.run(clients.reach(cluster))


def test_a_record_that_can_never_be_written_is_not_retried(broker, kafka):
    create(broker, topic := kafka["prefix"], max_message_bytes="200")

    async def write():
        async with aclosing(Producer(Cluster(broker=broker.address))) as writer:
            await writer.send([ProducerRecord(topic, bytes(1_000))])

    with pytest.raises(UserError, match="Kafka refused a write"):
        asyncio.run(write())


def test_a_failed_write_is_repeated_and_strands_no_other(broker, kafka, monkeypatch):
    cluster, topic = Cluster(broker=broker.address), kafka["prefix"]
    create(broker, topic)
    values = [bytes([number]) * 200_000 for number in range(20)]
    faults, deliver = [KafkaTimeoutError()], clients.deliver

    async def failing_once(producer, messages):
        if messages[0].value == values[10] and faults:
            raise faults.pop()
        return await deliver(producer, messages)

    async def write():
        async with aclosing(Producer(cluster)) as writer:
            groups = [
                [ProducerRecord(topic, one) for one in values[at : at + 5]] for at in (0, 5, 10, 15)
            ]
            ends = await asyncio.gather(*map(writer.send, groups))
        return ends, [record.value for record in await clients.read_all(cluster, topic)]

    monkeypatch.setattr(clients, "deliver", failing_once)
    assert asyncio.run(asyncio.wait_for(write(), 120)) == ([5, 10, 15, 20], values)


def test_transactions_stay_readable_once_compaction_has_emptied_their_markers(broker, kafka):
    cluster, topic = Cluster(broker=broker.address), kafka["prefix"]
    hasty = {"segment_ms": "1", "delete_retention_ms": "1", "min_cleanable_dirty_ratio": "0"}
    create(broker, topic, cleanup_policy="compact", **hasty)

    async def fence_then_write():
        producer = await clients.start_producer(cluster, transactional_id=topic)
        await producer.begin_transaction()
        await clients.deliver(producer, [ProducerRecord(topic, b"aborted", b"key")])
        heir = await clients.start_producer(cluster, transactional_id=topic)
        await asyncio.gather(producer.stop(), heir.stop())
        async with aclosing(Producer(cluster)) as writer:
            # The cleaner drops a marker two passes after its data, and passes need new segments.
            for _ in range(12):
                await writer.send([ProducerRecord(topic, b"kept", b"key")])
                await asyncio.sleep(0.3)
        return await asyncio.wait_for(clients.read_all(cluster, topic), 30)

    assert {record.value for record in asyncio.run(fence_then_write())} == {b"kept"}
