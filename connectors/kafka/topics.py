"""The service's topics: creates those that are missing, checks them, and watches their extents."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager
from typing import Any, NamedTuple

import structlog
from kafka import TopicPartition
from kafka.admin import ConfigResource, KafkaAdminClient, OffsetSpec
from kafka.errors import (
    KafkaError,
    NoError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)

from samehand.connectors.kafka.clients import MAX_RECORD_BYTES, Retry
from samehand.connectors.kafka.cluster import Cluster
from samehand.connectors.kafka.settings import KafkaSettings
from samehand.models.errors import UserError

DEFAULT_PARTITIONS = 8
_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_FOR_EVER = -1
_IN_TRANSIT_DAYS = 7  # how long workers may be down before unread posts are lost
_USUAL_RECORD_BYTES = 1_000_000

# Only a closed segment is cleaned, so short ones bound both a restore and erased text's stay.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": _HOUR_MS,
    "segment.bytes": 128 * 2**20,
    "min.cleanable.dirty.ratio": 0.3,
    "min.compaction.lag.ms": 0,
    "max.compaction.lag.ms": _DAY_MS,
    "delete.retention.ms": _DAY_MS,
}

_log = structlog.get_logger()


class TopicNames(NamedTuple):
    """The topics' names, and how many partitions the first two have. The rest have one."""

    posts: str
    state: str
    ledger: str
    alerts: str
    audit: str
    dead_letters: str
    status: str
    positions: str
    key: str
    queries: str
    scores: str  # made only on demand
    crews: str  # likewise
    partitions: int

    @classmethod
    def named(cls, prefix: str, partitions: int) -> "TopicNames":
        """Names the topics under a prefix."""
        names: list[Any] = [f"{prefix}.{name.replace('_', '-')}" for name in cls._fields[:-1]]
        return cls._make([*names, partitions])

    @property
    def names(self) -> tuple[str, ...]:
        """Every topic's name."""
        return self[:-1]

    @property
    def required(self) -> set[str]:
        """The topics that every deployment has had since its first start."""
        return set(self.names) - {self.scores, self.crews, self.queries}


class Extent(NamedTuple):
    """A topic's id, and the offsets at which each of its partitions starts and ends."""

    id: str
    starts: tuple[int, ...]
    ends: tuple[int, ...]


class Examined(NamedTuple):
    """The topics, those that are missing, and the faults of those that are there."""

    topics: TopicNames
    missing: list[str]
    faults: list[str]


class _TopicSpec(NamedTuple):
    partitions: int
    configs: Mapping[str, Any]
    record_bytes: int = _USUAL_RECORD_BYTES


class _AdminClient(KafkaAdminClient):  # type: ignore[misc]
    """kafka-python 3.0 leaves its I/O thread running if it cannot reach a broker at the start."""

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except KafkaError:
            self._closed = False
            self.close()
            raise


def examine(settings: KafkaSettings, retention_days: float) -> Examined:
    """Checks the topics, and changes nothing. It blocks."""
    with admin_client(settings) as admin:
        topics = _topics(admin, settings)
        specs = _specs(topics, retention_days)
        missing = topics.required - _describe(admin, specs).keys()
        return Examined(topics, sorted(missing), list(_config_faults(admin, specs)))


def prepare(
    settings: KafkaSettings, retention_days: float, scores: bool = False, crews: bool = False
) -> TopicNames:
    """Creates the missing topics, and refuses any that does not fit. It blocks."""
    with admin_client(settings) as admin:
        topics = _topics(admin, settings)
        specs = _specs(topics, retention_days)
        is_wanted = {topics.scores: scores, topics.crews: crews}
        needed = {name: one for name, one in specs.items() if is_wanted.get(name, True)}
        _create_missing(admin, needed, settings.replicas)
        if faults := list(_config_faults(admin, specs)):
            raise UserError(
                f"{'; '.join(faults)}. Fix that, or choose another `kafka.prefix`. If the broker"
                " made the topic by itself after it was deleted, stop every samehand process,"
                " delete it, and start again."
            )
    return topics


async def measure(settings: KafkaSettings, names: Iterable[str]) -> dict[str, Extent]:
    """Returns the extents of those of the topics that exist, once Kafka answers."""
    async with aclosing(watch(settings, names)) as answers:
        return await anext(answers)


async def watch(
    settings: KafkaSettings, names: Iterable[str]
) -> AsyncGenerator[dict[str, Extent], None]:
    """Measures the topics once a second, for as long as Kafka answers and again after."""
    retry = Retry("to describe the topics")
    options = settings.client_options() | {"bootstrap_timeout_ms": 3_000}  # it delays a stop
    while True:
        try:
            with closing(await asyncio.to_thread(_AdminClient, **options)) as admin:
                while True:
                    yield await asyncio.to_thread(_extents, admin, names)
                    retry.reset()
                    await asyncio.sleep(1)
        except KafkaError as error:
            await retry.after(OSError(error))  # this client's errors are not aiokafka's


@contextmanager
def admin_client(settings: Cluster) -> Iterator[KafkaAdminClient]:
    """Opens a blocking admin client, and turns its errors into `UserError`."""
    try:
        with closing(_AdminClient(**settings.client_options())) as admin:
            yield admin
    except KafkaError as error:
        raise UserError(f"cannot use the topics at {settings.broker}: {error}") from error


def _topics(admin: KafkaAdminClient, settings: KafkaSettings) -> TopicNames:
    topics = TopicNames.named(settings.prefix, DEFAULT_PARTITIONS)
    found = _describe(admin, [topics.posts, topics.state]).values()
    existing = max((len(topic["partitions"]) for topic in found), default=topics.partitions)
    return topics._replace(partitions=settings.partitions or existing)


def _specs(topics: TopicNames, retention_days: float) -> dict[str, _TopicSpec]:
    in_transit = _expiring(min(retention_days, _IN_TRANSIT_DAYS))
    kept = {"cleanup.policy": "delete", "retention.ms": _FOR_EVER, "retention.bytes": _FOR_EVER}
    brief = {"cleanup.policy": "delete", "retention.ms": 60_000, "segment.ms": 60_000}
    busy = _COMPACTED | {"segment.ms": _HOUR_MS // 6}
    return {
        topics.posts: _TopicSpec(topics.partitions, in_transit),
        topics.state: _TopicSpec(topics.partitions, _COMPACTED, MAX_RECORD_BYTES),
        topics.ledger: _TopicSpec(1, _COMPACTED),
        topics.alerts: _TopicSpec(1, _expiring(retention_days)),
        topics.scores: _TopicSpec(1, _expiring(retention_days)),
        topics.crews: _TopicSpec(1, _expiring(retention_days)),
        topics.audit: _TopicSpec(1, kept),
        topics.dead_letters: _TopicSpec(1, in_transit),
        topics.status: _TopicSpec(1, busy),
        topics.positions: _TopicSpec(1, busy),
        topics.key: _TopicSpec(1, kept),
        topics.queries: _TopicSpec(1, brief, MAX_RECORD_BYTES),
    }


def _expiring(days: float) -> dict[str, Any]:
    return {
        "cleanup.policy": "delete",
        "retention.ms": max(round(days * _DAY_MS), _HOUR_MS),
        "retention.bytes": _FOR_EVER,
        "segment.ms": 6 * _HOUR_MS,
    }


def _describe(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, dict[str, Any]]:
    found = {}
    for topic in admin.describe_topics(list(names)):
        error = for_code(topic["error_code"])
        if error is NoError:
            found[topic["name"]] = topic
        elif error is not UnknownTopicOrPartitionError:
            raise error(topic["name"])
    return found


def _extents(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, Extent]:
    found = _describe(admin, names)
    places = {
        name: [TopicPartition(name, number) for number in range(len(topic["partitions"]))]
        for name, topic in found.items()
    }
    starts, ends = (
        admin.list_partition_offsets({place: spec for some in places.values() for place in some})
        for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
    )
    return {
        name: Extent(
            str(found[name].get("topic_id")),  # brokers before 2.8 give none
            tuple(starts[place].offset for place in some),
            tuple(ends[place].offset for place in some),
        )
        for name, some in places.items()
    }


def _create_missing(
    admin: KafkaAdminClient, specs: dict[str, _TopicSpec], replicas: int | None
) -> None:
    missing = sorted(specs.keys() - _describe(admin, specs).keys())
    if not missing:
        return
    replicas = replicas or min(len(admin.describe_cluster()["brokers"]), 3)
    common = {"max.message.bytes": MAX_RECORD_BYTES, "min.insync.replicas": replicas // 2 + 1}
    wanted = {
        name: {
            "num_partitions": specs[name].partitions,
            "replication_factor": replicas,
            "configs": {
                key: str(value) for key, value in {**common, **specs[name].configs}.items()
            },
        }
        for name in missing
    }
    for topic in admin.create_topics(wanted, raise_errors=False)["topics"]:
        if for_code(topic["error_code"]) not in (NoError, TopicAlreadyExistsError):
            raise UserError(f"cannot create the topic {topic['name']}: {topic['error_message']}")
    admin.wait_for_topics(missing, timeout_ms=60_000)


def _config_faults(admin: KafkaAdminClient, specs: dict[str, _TopicSpec]) -> Iterator[str]:
    found = _describe(admin, specs)
    resources = [ConfigResource("topic", name) for name in found]
    described = admin.describe_configs(resources, config_filter="all")["topic"] if found else {}
    for name, entries in described.items():
        spec, partitions = specs[name], len(found[name]["partitions"])
        configs = {key: entry["value"] for key, entry in entries.items()}
        if partitions != spec.partitions:
            yield f"the topic {name} has {partitions} partitions and needs {spec.partitions}"
        if not configs:
            yield f"the settings of the topic {name} cannot be read: allow DescribeConfigs"
            continue
        for key in _exact_keys(spec):
            if configs[key] != str(spec.configs[key]):
                yield f"the topic {name} has {key}={configs[key]} and needs {spec.configs[key]}"
        if int(configs["max.message.bytes"]) < spec.record_bytes:
            yield f"the topic {name} needs max.message.bytes of {spec.record_bytes} or more"
        _warn_of_long_retention(name, spec, configs)


def _exact_keys(spec: _TopicSpec) -> list[str]:
    """Returns the settings that must match, or records would be lost or never compacted."""
    kept = spec.configs.get("retention.ms") == _FOR_EVER
    return ["cleanup.policy", *(("retention.ms", "retention.bytes") if kept else ())]


def _warn_of_long_retention(name: str, spec: _TopicSpec, configs: dict[str, str]) -> None:
    for key in ("retention.ms", "max.compaction.lag.ms"):
        most = spec.configs.get(key, _FOR_EVER)
        if most != _FOR_EVER and not 0 <= int(configs.get(key, 0)) <= most:
            _log.warning(
                "removed text stays in this topic for longer than it should",
                topic=name,
                has=f"{key}={configs[key]}",
                wanted=most,
            )
