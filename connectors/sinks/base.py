"""What a sink is, and what it is told."""

import hashlib
from datetime import datetime
from typing import Protocol

import msgspec
from msgspec import Struct

from samehand.models.schema.alerts import Alert, Kind, Verdict


class Retraction(Struct, frozen=True, kw_only=True, tag="retraction"):
    """Drop the alert or, if not `whole`, what it shows of this post or account."""

    alert_id: str
    kind: Kind
    watched: str
    whole: bool
    account: str
    post_id: str | None = None


class Held(Struct, frozen=True):
    alert_id: str
    watched: str


class HeldBack(Struct, frozen=True, tag="held_back"):
    """Stands for the alerts that went over a sink's hourly limit."""

    alerts: tuple[Held, ...]


class Reminder(Struct, frozen=True, kw_only=True, tag="reminder"):
    """A watch entry needs its owner's attention."""

    watched: str
    owner: str
    cause: str
    expires: datetime | None


Content = Alert | Verdict | Retraction | HeldBack | Reminder


def alert_id_of(content: Alert | Verdict | Retraction) -> str:
    return content.id if isinstance(content, Alert) else content.alert_id


class Message(Struct, frozen=True, kw_only=True):
    content: Content
    time: datetime  # when it was queued
    title: str
    summary: str
    link: str  # to the console
    handle: str = ""  # of an alert's or verdict's account, if that is an id

    @property
    def id(self) -> str:
        """The same on every attempt, so that a receiver can drop repeats."""
        return hashlib.sha256(msgspec.json.encode((self.content, self.time))).hexdigest()[:32]

    @property
    def type(self) -> str:
        return str(self.content.__struct_config__.tag)


class Undelivered(Exception):
    """The sink may work later. The text holds no secret, and nothing that a server wrote."""

    def __init__(self, cause: str, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.wait = wait  # seconds that the receiver asked for


class Rejected(Undelivered):
    """The receiver refused this message, and may take others."""


class Sink(Protocol):
    async def send(self, message: Message) -> None:
        """Returns once the receiver has the message, or raises Undelivered."""

    async def aclose(self) -> None: ...
