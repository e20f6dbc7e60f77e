"""The interface of a sink, and the messages that it is sent."""

import hashlib
from datetime import datetime
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from samehand.models.schema.alerts import LATER_FIELDS, Alert, Kind, Redaction, Verdict
from samehand.models.schema.lookups import CrewLead
from samehand.models.schema.scores import PostScore

Format = Literal["json", "ecs", "ocsf"]


class Retraction(Struct, frozen=True, kw_only=True, tag="retraction"):
    """Tells a sink to drop an alert or, unless `whole`, its quotes of a post or account."""

    alert_id: str
    kind: Kind
    watched: str
    whole: bool
    account: str
    post_id: str | None = None


class CrewRetraction(Struct, frozen=True, tag="crew_retraction"):
    """Tells a sink to take an erased account, and its links, out of a crew lead."""

    crew_id: str
    account: str


class Held(Struct, frozen=True):
    """One alert that went over a sink's hourly limit."""

    alert_id: str
    watched: str


class HeldBack(Struct, frozen=True, tag="held_back"):
    """A summary of the alerts that went over a sink's hourly limit."""

    alerts: tuple[Held, ...]


class Reminder(Struct, frozen=True, kw_only=True, tag="reminder"):
    """Tells a watch entry's owner that it needs attention."""

    watched: str
    owner: str
    cause: str
    expires: datetime | None


AboutCrew = CrewLead | CrewRetraction
Content = Alert | Verdict | Retraction | HeldBack | Reminder | PostScore | Redaction | AboutCrew


def alert_id_of(content: Alert | Verdict | Retraction) -> str:
    """Return the id of the alert that the content is about."""
    return content.id if isinstance(content, Alert) else content.alert_id


def crew_id_of(content: AboutCrew) -> str:
    """Return the id of the crew lead that the content is about."""
    return content.id if isinstance(content, CrewLead) else content.crew_id


class Message(Struct, frozen=True, kw_only=True):
    """Some content, with the words and the link that a person is shown."""

    content: Content
    time: datetime  # when it was queued
    title: str
    summary: str
    link: str  # to the console
    handle: str = ""  # of an alert's or verdict's account, if that is an id

    @property
    def id(self) -> str:
        """An id that is the same on every attempt, so that a receiver can drop repeats."""
        content = msgspec.to_builtins(self.content)
        if isinstance(self.content, Alert):
            content = _without_later_fields(content)
        return hashlib.sha256(msgspec.json.encode((content, self.time))).hexdigest()[:32]

    @property
    def type(self) -> str:
        """The name of the content's type, such as `alert`."""
        return str(self.content.__struct_config__.tag)


def _without_later_fields(value: object) -> object:
    """A message that waits through an upgrade must keep its id, though alerts gain fields."""
    if isinstance(value, dict):
        return {k: _without_later_fields(v) for k, v in value.items() if k not in LATER_FIELDS}
    return [*map(_without_later_fields, value)] if isinstance(value, list | tuple) else value


class Undelivered(Exception):
    """A failure that may pass. Its text holds no secret, and nothing that a server wrote."""

    def __init__(self, cause: str, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.wait = wait  # seconds that the receiver asked for


class Rejected(Undelivered):
    """The receiver refused this message, and may take others."""


class Sink(Protocol):
    """A destination for messages."""

    async def send(self, message: Message) -> None:
        """Return once the receiver has the message, or raise Undelivered."""

    async def aclose(self) -> None:
        """Release the sink's connections, if it has any."""
        return
