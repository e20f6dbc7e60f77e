"""Copies Kafka topics, with their settings and committed records, to a file and back."""

from contextlib import closing

import msgspec
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, KafkaAdminClient


class Record(msgspec.Struct):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


class Topic(msgspec.Struct):
    configs: dict[str, str]
    partitions: list[list[Record]]


def dump(address):
    with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        names = sorted(name for name in admin.list_topics() if not name.startswith("__"))
        resources = [ConfigResource("topic", name) for name in names]
        configs = admin.describe_configs(resources, config_filter="modified")["topic"]
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    with closing(KafkaConsumer(bootstrap_servers=address, **options)) as consumer:
        return {
            name: Topic(
                {key: entry["value"] for key, entry in configs[name].items()},
                [
                    _records(consumer, TopicPartition(name, number))
                    for number in sorted(consumer.partitions_for_topic(name))
                ],
            )
            for name in names
        }


def load(address, path):
    topics = msgspec.msgpack.decode(path.read_bytes(), type=dict[str, Topic])
    with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        wanted = {
            name: {
                "num_partitions": len(topic.partitions),
                "replication_factor": 1,
                "configs": topic.configs,
            }
            for name, topic in topics.items()
        }
        admin.create_topics(wanted)
        admin.wait_for_topics(list(topics), timeout_ms=60_000)
    with closing(KafkaProducer(bootstrap_servers=address)) as producer:
        receipts = [
            producer.send(name, record.value, record.key, record.headers, number)
            for name, topic in topics.items()
            for number, records in enumerate(topic.partitions)
            for record in records
        ]
        for receipt in receipts:
            receipt.get(60)


def _records(consumer, place):
    consumer.assign([place])
    end, records = consumer.end_offsets([place])[place], []
    while consumer.position(place) < end:
        records += consumer.poll(200).get(place, [])
    return [Record(record.key, record.value, record.headers) for record in records]
