"""The settings of the service's own cluster, and of a topic source."""

from typing import Annotated

from msgspec import Meta
from typing_extensions import override

from samehand.connectors.kafka.cluster import Cluster
from samehand.connectors.sources.base import Position, Source
from samehand.connectors.sources.settings import JsonSettings

_Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}\Z")]


class KafkaSettings(Cluster, frozen=True, kw_only=True):
    """The `[kafka]` table: the cluster that the service runs on, and its topics there."""

    prefix: _Name = "samehand"
    partitions: Annotated[int, Meta(ge=1, le=1_024)] | None = None
    replicas: Annotated[int, Meta(ge=1, le=16)] | None = None


class TopicSettings(JsonSettings, frozen=True, kw_only=True):
    """A `[[sources]]` table for a topic of the user's own, with one post a record."""

    topic: _Name
    cluster: Cluster | None = None  # by default the service's own
    group: str = ""  # by default PREFIX.connect

    @property
    @override
    def name(self) -> str:
        return f"kafka:{self.topic}" + (f":{self.platform}" if self.platform else "")

    @override
    def open(self, position: Position) -> Source:
        from samehand.connectors.kafka.source import TopicSource

        if self.cluster is None or not self.group:
            raise ValueError("a topic source needs its cluster and group")
        return TopicSource(self.name, self.cluster, self.topic, self.group, self.options)
