"""The `[[sinks]]` tables. A sink's client is imported only when it is opened."""

import base64
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, ClassVar

from msgspec import Meta, Struct
from yarl import URL

from samehand.connectors.sinks.base import Format, Sink
from samehand.connectors.sources.addresses import is_private
from samehand.connectors.sources.base import Secret
from samehand.models.schema.alerts import Strength

_Name = Annotated[str, Meta(pattern=r"^[\w.-]{1,64}\Z")]
_Limit = Annotated[int, Meta(gt=0)] | None
_MIN_SECRET_BYTES = 16


class _Common(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="type"):
    name: _Name  # its queue is kept under this
    min_strength: Strength = "weak"
    max_per_hour: _Limit = None
    crews: bool = False


class _Http(_Common, frozen=True, kw_only=True):
    url: Secret
    authorization: Secret = Secret("")

    def __post_init__(self) -> None:
        url, header = self.address, self.authorization.reveal()
        if not (header.isascii() and header.isprintable()):
            raise ValueError("`authorization` holds a character that a header cannot")
        has_login = url.user is not None or url.password is not None
        if header and has_login:
            raise ValueError("give a password in `url` or give `authorization`, not both")
        if (header or has_login or url.query_string) and not is_private(url):
            raise ValueError("`url` must be https, or its credentials would travel in the clear")

    @property
    def address(self) -> URL:
        try:
            url = URL(self.url.reveal())
        except ValueError:
            url = URL()  # the library's message may quote the secret
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("`url` must be an address that starts with https:// or http://")
        return url


class WebhookSettings(_Http, frozen=True, kw_only=True, tag="webhook"):
    """A signed webhook."""

    name: _Name = "webhook"
    secret: Secret
    format: Format = "json"
    quotes: bool = True
    scores: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self._key) < _MIN_SECRET_BYTES:
            raise ValueError(f"`secret` must hold at least {_MIN_SECRET_BYTES} bytes")

    @property
    def _key(self) -> bytes:
        secret = self.secret.reveal()
        if not secret.startswith("whsec_"):
            return secret.encode()
        try:
            return base64.b64decode(secret.removeprefix("whsec_") + "==")
        except ValueError:
            raise ValueError("a `secret` that starts with whsec_ must go on in base64") from None

    def open(self) -> Sink:
        """Build the sink."""
        from samehand.connectors.sinks.webhook import Webhook

        return Webhook(self.address, self.authorization, self._key, self.format)


class SlackSettings(_Http, frozen=True, kw_only=True, tag="slack"):
    """A Slack incoming webhook."""

    name: _Name = "slack"
    max_per_hour: _Limit = 30
    quotes: bool = False  # a webhook cannot take a message back when its post is deleted
    scores: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_private(self.address):
            raise ValueError("`url` must be https, or its token would travel in the clear")

    def open(self) -> Sink:
        """Build the sink."""
        from samehand.connectors.sinks.slack import Slack

        return Slack(self.address, self.authorization)


class AlertmanagerSettings(_Http, frozen=True, kw_only=True, tag="alertmanager"):
    """A Prometheus Alertmanager."""

    name: _Name = "alertmanager"
    open_hours: Annotated[float, Meta(gt=0, le=8_760)] = 24.0
    quotes: ClassVar[bool] = False
    scores: ClassVar[bool] = False

    def open(self) -> Sink:
        """Build the sink."""
        from samehand.connectors.sinks.alertmanager import Alertmanager

        return Alertmanager(self.address, self.authorization, self.open_hours)


class FileSinkSettings(_Common, frozen=True, kw_only=True, tag="file"):
    """A file of JSON lines."""

    name: _Name = "file"
    path: Annotated[str, Meta(pattern=r"^[^\x00]+\Z")]
    format: Format = "json"
    quotes: bool = True
    scores: bool = False

    @property
    def file(self) -> Path:
        """The file's absolute path."""
        return Path(self.path).expanduser().absolute()

    def open(self) -> Sink:
        """Build the sink."""
        from samehand.connectors.sinks.file import FileSink

        return FileSink(self.file, self.format)


SinkSettings = WebhookSettings | SlackSettings | AlertmanagerSettings | FileSinkSettings


def check_names(sinks: Iterable[SinkSettings]) -> None:
    """Raise ValueError if two sinks have the same name."""
    for name, count in Counter(sink.name for sink in sinks).items():
        if count > 1:
            raise ValueError(f"{count} sinks are called {name}: give each a `name` of its own")
