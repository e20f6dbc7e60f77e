"""Prometheus Alertmanager's API, version 2."""

from datetime import UTC, datetime, timedelta

import msgspec
from typing_extensions import override
from yarl import URL

from samehand.connectors.sinks.base import (
    AboutCrew,
    Content,
    CrewRetraction,
    Message,
    Reminder,
    Retraction,
    alert_id_of,
    crew_id_of,
)
from samehand.connectors.sinks.posting import HttpSink
from samehand.connectors.sources.base import Secret
from samehand.models.schema.alerts import Alert, Verdict

_PATH = "/api/v2/alerts"


class Alertmanager(HttpSink):
    """Keeps one alert open for each lead, until its verdict or for `open_hours`."""

    def __init__(self, url: URL, authorization: Secret, open_hours: float) -> None:
        path = url.path.rstrip("/").removesuffix(_PATH) + _PATH
        super().__init__(url.with_path(path, keep_query=True), authorization)
        self._open_for = timedelta(hours=open_hours)

    @override
    async def send(self, message: Message) -> None:
        now = datetime.now(UTC)
        alert = {
            "labels": _labels(message),
            "annotations": _annotations(message),
            # Alertmanager takes a missing start to be the end, and a missing end as 5 minutes on.
            "startsAt": min(message.time, now),
            "endsAt": now if _resolves(message.content) else now + self._open_for,
            "generatorURL": message.link,
        }
        await self._post(msgspec.json.encode([alert]))


def _labels(message: Message) -> dict[str, str]:
    """The labels are the alert's identity, so they hold nothing that a revision changes."""
    content = message.content
    if isinstance(content, Alert | Verdict | Retraction):
        lead = {"alert_id": alert_id_of(content), "kind": content.kind, "watched": content.watched}
        return {"alertname": "SamehandLead", **lead}
    if isinstance(content, AboutCrew):
        return {"alertname": "SamehandCrew", "crew_id": crew_id_of(content)}
    if isinstance(content, Reminder):
        return {"alertname": "SamehandEntry", "watched": content.watched, "cause": content.cause}
    return {"alertname": "SamehandHeldBack", "message_id": message.id}


def _annotations(message: Message) -> dict[str, str]:
    annotations = {"summary": message.title, "description": message.summary}
    if isinstance(message.content, Alert):
        for key in ("account", "revision", "strength", "score", "false_alert_rate"):
            if (value := getattr(message.content, key)) is not None:
                annotations[key] = str(value)
    return annotations


def _resolves(content: Content) -> bool:
    if isinstance(content, Verdict):
        return content.decision in ("same", "different")
    return isinstance(content, Retraction | CrewRetraction)
