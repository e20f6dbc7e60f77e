"""Tries the broker, the sources and the sinks. No position moves, and no message is sent."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from kafka.admin import ConfigResource

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.cluster import Cluster
from samehand.connectors.kafka.settings import TopicSettings
from samehand.connectors.kafka.topics import admin_client
from samehand.connectors.sinks.posting import cause_of
from samehand.connectors.sinks.settings import FileSinkSettings, SinkSettings
from samehand.connectors.sources.base import Batch, Source, SourceSettings
from samehand.connectors.sources.client import proxy_for
from samehand.connectors.sources.settings import FileSettings, StdinSettings
from samehand.display import counted
from samehand.models.errors import UserError

PROBE_SECONDS = 10.0
# Kafka makes its own topics only with this many brokers. Until then no worker gets a partition.
_BROKERS_NEEDED = (
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
    "transaction.state.log.min.isr",
)


class Finding(NamedTuple):
    """One line of `doctor`'s report."""

    level: Literal["ok", "warn", "fail"]
    part: str
    text: str  # unless all is well, it ends with the remedy


def can_write(path: Path) -> bool:
    """Whether it can be written or, if it is not there, made."""
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    return (nearest == path or nearest.is_dir()) and os.access(nearest, os.W_OK)


def probe_replication(cluster: Cluster) -> list[Finding]:
    """Checks the number of brokers, if this user may read their settings. It blocks."""
    with suppress(UserError), admin_client(cluster) as admin:
        brokers = admin.describe_cluster()["brokers"]
        first = ConfigResource("broker", str(brokers[0]["broker_id"]))
        (configs,) = admin.describe_configs([first], config_filter="all")["broker"].values()
        return judge_replication(len(brokers), {k: one["value"] for k, one in configs.items()})
    return []


def judge_replication(brokers: int, configs: Mapping[str, str]) -> list[Finding]:
    """Warns if a broker's settings need more brokers than there are."""
    high = [f"{k}={configs[k]}" for k in _BROKERS_NEEDED if int(configs.get(k, 0)) > brokers]
    text = (
        f"the cluster has {counted(brokers, 'broker')}, too few for {', '.join(high)}, so workers"
        " may never start: start the other brokers, or lower these in the broker's settings"
    )
    return [Finding("warn", "broker", text)] if high else []


async def probe_source(settings: SourceSettings) -> Finding:
    """Reads from a source for a few seconds, without keeping its position."""
    part = f"source {settings.name}"
    try:
        match settings:
            case TopicSettings(cluster=Cluster() as cluster):
                await clients.reach(cluster)
                return await asyncio.to_thread(_find_topic, part, cluster, settings.topic)
            case StdinSettings() | FileSettings() if _is_pipe(settings):
                return Finding("ok", part, "not tried, since reading a pipe would take its posts")
        source = settings.open(None)
        try:
            return _source_finding(part, source, await _first_input(source))
        finally:
            await source.close()
    except UserError as error:
        return Finding("fail", part, str(error))


async def probe_sink(settings: SinkSettings) -> Finding:
    """Checks that a sink takes a connection, or that its file can be written."""
    part = f"sink {settings.name}"
    if isinstance(settings, FileSinkSettings):
        if can_write(settings.file) and not settings.file.is_dir():
            return Finding("ok", part, f"{settings.file} can be written")
        return Finding("fail", part, f"cannot write to {settings.file}: mend `path` or its owner")
    url = settings.address
    if proxy_for(url):
        return Finding("ok", part, "not tried, since it is behind a proxy")
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            secure = url.scheme == "https"
            _, writer = await asyncio.open_connection(url.raw_host, url.port, ssl=secure)
    except (OSError, ValueError) as error:
        return Finding("fail", part, f"{cause_of(error)}: check `url`, and that it is running")
    writer.transport.abort()
    return Finding("ok", part, "it takes connections; no message was sent")


def _is_pipe(settings: StdinSettings | FileSettings) -> bool:
    return isinstance(settings, StdinSettings) or settings.file.is_fifo()


def _find_topic(part: str, cluster: Cluster, topic: str) -> Finding:
    """Looks for a topic. Joining its group would take partitions from a running connector."""
    with admin_client(cluster) as admin:
        if topic in admin.list_topics():
            return Finding("ok", part, "its topic is there")
    return Finding("fail", part, f"there is no topic {topic}: check `topic`, and the right to it")


async def _first_input(source: Source) -> Batch | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(PROBE_SECONDS):
            while (batch := await source.next_batch()) is not None:
                if batch.records or any(skipped.faulty for skipped in batch.skipped):
                    return batch
    return None


def _source_finding(part: str, source: Source, batch: Batch | None) -> Finding:
    if batch is None:
        status = source.status
        if status.connected:
            text = status.warning or f"it gave no post in {PROBE_SECONDS:.0f} seconds"
            return Finding("warn", part, f"{text}: check that its feed is on")
        cause = status.warning or "it does not answer"
        return Finding("fail", part, f"{cause}: check its address or path")
    read = f"read {counted(len(batch.records), 'record')}"
    if faults := [skipped for skipped in batch.skipped if skipped.faulty]:
        first = f"{len(faults):,} unreadable, first {faults[0].where} ({faults[0].reason})"
        remedy = "mend the input, or set `format` and `fields`"
        return Finding("warn" if batch.records else "fail", part, f"{read}; {first}: {remedy}")
    return Finding("ok", part, read)
