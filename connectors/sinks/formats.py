"""A message as our JSON, as an Elastic Common Schema event, or as an OCSF event."""

from importlib.metadata import version
from typing import Any

import msgspec

from samehand.connectors.sinks.base import (
    AboutCrew,
    Format,
    Message,
    Retraction,
    alert_id_of,
    crew_id_of,
)
from samehand.models.schema.alerts import Alert, Verdict
from samehand.models.schema.lookups import CrewLead

ECS_VERSION = "9.4.0"
OCSF_VERSION = "1.2.0"

_Json = dict[str, Any]

_VERSION = version("samehand")
_RULES = {
    "style": "Writes like a watched author",
    "copy": "Copies a watched author's text",
    "crew": "Accounts seem to act together",
}
# On OCSF's scale: informational, low, medium, high. A lead is never critical.
_SEVERITY = {"weak": 1, "moderate": 2, "strong": 3, "very strong": 4, None: 2}
_CONFIDENCE = {"weak": 1, "moderate": 2, "strong": 3, "very strong": 3, None: 0}
_CREATE, _UPDATE, _CLOSE, _OTHER = 1, 2, 3, 99
_NEW, _IN_PROGRESS, _SUPPRESSED, _RESOLVED = 1, 2, 3, 4
_VERDICTS = {
    "same": (_CLOSE, _RESOLVED),
    "different": (_CLOSE, _SUPPRESSED),
    "unsure": (_UPDATE, _IN_PROGRESS),
    "undone": (_UPDATE, _NEW),
}


def encode(message: Message, format_: Format) -> bytes:
    """Return the message as one line of JSON in that format."""
    return msgspec.json.encode({"json": _ours, "ecs": _ecs, "ocsf": _ocsf}[format_](message))


def _ours(message: Message) -> _Json:
    return _fields(message) | {"message_id": message.id, "link": message.link}


def _fields(message: Message) -> _Json:
    fields: _Json = msgspec.to_builtins(message.content)
    if isinstance(message.content, Alert | Verdict):
        fields["handle"] = message.handle
    return fields


def _ecs(message: Message) -> _Json:
    content = message.content
    event: _Json = {
        "id": message.id,
        "kind": "event",
        "category": ["intrusion_detection"],
        "type": ["info"],
        "action": message.type,
        "module": "samehand",
        "dataset": f"samehand.{message.type}",
        "reason": message.summary,
        "url": message.link,
    }
    document: _Json = {
        "@timestamp": message.time,
        "ecs": {"version": ECS_VERSION},
        "message": message.title,
        "event": event,
        "observer": {"product": "samehand", "version": _VERSION},
        "samehand": _fields(message),
    }
    if isinstance(content, Alert | Verdict | Retraction):
        document["labels"] = {"alert_id": alert_id_of(content)}
        document["rule"] = {"id": content.kind, "name": _RULES[content.kind], "ruleset": "samehand"}
    if isinstance(content, Alert):
        event |= {"kind": "alert", "severity": _SEVERITY[content.strength]}
        if content.score is not None:
            event["risk_score"] = content.score
        document["user"] = {"id": content.account, "name": message.handle or content.account}
        document["related"] = {"user": [content.account, content.watched]}
    if isinstance(content, AboutCrew):
        document["labels"] = {"crew_id": crew_id_of(content)}
    if isinstance(content, CrewLead):
        event["kind"], document["related"] = "alert", {"user": content.accounts}
    return document


def _ocsf(message: Message) -> _Json:
    content = message.content
    if isinstance(content, Alert | Verdict | Retraction):
        event = _finding(message, alert_id_of(content), content.kind) | _progress(message, content)
    elif isinstance(content, AboutCrew):
        is_new = isinstance(content, CrewLead) and content.revision == 1
        event = _finding(message, crew_id_of(content), "crew")
        event |= {"activity_id": _CREATE, "status_id": _NEW} if is_new else {"activity_id": _UPDATE}
    else:
        event = {"category_uid": 0, "class_uid": 0, "activity_id": _OTHER}
        event["activity_name"] = message.type
    return {
        "type_uid": event["class_uid"] * 100 + event["activity_id"],
        "time": round(message.time.timestamp() * 1000),
        "severity_id": _SEVERITY[content.strength] if isinstance(content, Alert) else 1,
        "message": message.title,
        "metadata": {
            "uid": message.id,
            "version": OCSF_VERSION,
            "product": {"name": "samehand", "vendor_name": "samehand", "version": _VERSION},
        },
        **event,
        "unmapped": _fields(message),
    }


def _finding(message: Message, uid: str, kind: str) -> _Json:
    return {
        "category_uid": 2,
        "class_uid": 2004,
        "finding_info": {
            "uid": uid,
            "title": _RULES[kind],
            "desc": message.summary,
            "src_url": message.link,
            # The analytic's type is "rule" or "statistical".
            "analytic": {"name": kind, "type_id": 1 if kind == "copy" else 3},
        },
    }


def _progress(message: Message, content: Alert | Verdict | Retraction) -> _Json:
    match content:
        case Verdict():
            activity, status = _VERDICTS[content.decision]
            return {"activity_id": activity, "status_id": status, "comment": content.note}
        case Retraction(whole=True):
            return {"activity_id": _CLOSE, "status_id": _SUPPRESSED}
        case Retraction():
            return {"activity_id": _UPDATE}
    new = {"activity_id": _CREATE, "status_id": _NEW}
    return {
        **(new if content.revision == 1 else {"activity_id": _UPDATE}),
        "confidence_id": _CONFIDENCE[content.strength],
        "resources": [{"uid": content.account, "name": message.handle or content.account}],
    }
