"""Prometheus Alertmanager's API, version 2."""

from datetime import UTC, datetime, timedelta

import msgspec

from samehand.connectors.sinks.base import (
    Content,
    HeldBack,
    Message,
    Reminder,
    Retraction,
    alert_id_of,
)
from samehand.connectors.sinks.posting import Poster
from samehand.connectors.sinks.settings import AlertmanagerSettings
from samehand.models.schema.alerts import Alert, Verdict

_PATH = "/api/v2/alerts"


class Alertmanager(Poster):
    def __init__(self, settings: AlertmanagerSettings) -> None:
        url = settings.address
        path = url.path.rstrip("/").removesuffix(_PATH) + _PATH
        super().__init__(url.with_path(path, keep_query=True), settings.authorization)
        self._open_for = timedelta(hours=settings.open_hours)

    async def send(self, message: Message) -> None:
        now = datetime.now(UTC)
        alert = {
            "labels": _labels(message),
            "annotations": _annotations(message),
            # Without an end, Alertmanager would resolve it in five minutes.
            "endsAt": now if _resolves(message.content) else now + self._open_for,
            "generatorURL": message.link,
        }
        await self.post(msgspec.json.encode([alert]))


def _labels(message: Message) -> dict[str, str]:
    """These are the alert's identity, so they hold nothing that a revision changes."""
    match content := message.content:
        case HeldBack():
            return {"alertname": "SamehandHeldBack", "message_id": message.id}
        case Reminder():
            return {
                "alertname": "SamehandEntry",
                "watched": content.watched,
                "cause": content.cause,
            }
    return {
        "alertname": "SamehandLead",
        "alert_id": alert_id_of(content),
        "kind": content.kind,
        "watched": content.watched,
    }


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
    return isinstance(content, Retraction)
