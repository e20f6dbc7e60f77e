"""The settings of the built-in sources. A source's client is imported only when it is opened."""

import os
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field
from typing_extensions import override
from yarl import URL

from samehand.connectors.files.options import ReadOptions
from samehand.connectors.formats.dates import DateOrder
from samehand.connectors.sources.addresses import address, is_private
from samehand.connectors.sources.base import Position, Secret, Source, SourceSettings

_Seconds = Annotated[float, Meta(gt=0, le=3_600)]

_SHORTEST_SECRET = 12  # Discourse and Mastodon demand as much
_JETSTREAM_HOSTS = """
    jetstream.us-east.bsky.network jetstream.us-west.bsky.network
    jetstream1.us-east.bsky.network/subscribe jetstream1.us-west.bsky.network/subscribe
    jetstream2.us-east.bsky.network/subscribe jetstream2.us-west.bsky.network/subscribe
"""


def _default_hosts() -> tuple[str, ...]:
    hosts = os.environ.get("SAMEHAND_BLUESKY_HOSTS") or _JETSTREAM_HOSTS
    return tuple(hosts.replace(",", " ").split())


def _default_appview() -> str:
    return os.environ.get("SAMEHAND_BLUESKY_APPVIEW") or "public.api.bsky.app"


class BlueskySettings(SourceSettings, frozen=True, kw_only=True):
    """Every public post on Bluesky."""

    hosts: Annotated[tuple[str, ...], Meta(min_length=1)] = field(default_factory=_default_hosts)
    appview: str = field(default_factory=_default_appview)  # answers for handles and history
    stall_seconds: _Seconds = 30.0

    def __post_init__(self) -> None:
        for host in self.hosts:
            _checked("hosts", host)
        _checked("appview", self.appview)

    @property
    @override
    def name(self) -> str:
        return f"bluesky:{self.platform}" if self.platform else "bluesky"

    @override
    def open(self, position: Position) -> Source:
        from samehand.connectors.sources.bluesky import BlueskySource

        return BlueskySource(self.name, self.hosts, self.stall_seconds, position)


class MastodonSettings(SourceSettings, frozen=True, kw_only=True):
    """One Mastodon server's public timeline."""

    server: str = ""
    token: Secret = Secret("")
    timeline: Literal["federated", "local"] = "federated"
    stall_seconds: _Seconds = 30.0

    def __post_init__(self) -> None:
        token = self.token.reveal()
        if not (self.server and token):
            raise ValueError(
                "it needs a server and a user's token: give `server` and `token` in its"
                " [[sources]] table or, with no table, SAMEHAND_MASTODON_SERVER and"
                " SAMEHAND_MASTODON_TOKEN"
            )
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise ValueError("`token` holds a space or a character that no token has")
        if not is_private(_checked("server", self.server)):
            raise ValueError("`server` must be https, or the token would travel in the clear")

    @property
    def url(self) -> URL:
        """The server's origin."""
        return address(self.server).origin()

    @property
    @override
    def name(self) -> str:
        suffix = "/local" if self.timeline == "local" else ""
        return f"mastodon:{self.url.host_port_subcomponent}{suffix}"

    @override
    def open(self, position: Position) -> Source:
        from samehand.connectors.sources.mastodon import MastodonSource
        from samehand.connectors.sources.mastodon_api import MastodonApi

        api = MastodonApi(self.url, self.token, self.stall_seconds)
        return MastodonSource(self.name, api, self.timeline == "local", position)


class JsonSettings(SourceSettings, frozen=True, kw_only=True):
    """The keys of a source that takes JSON records of any format."""

    format: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    date_order: DateOrder | None = None

    def __post_init__(self) -> None:
        _ = self.options  # checks them

    @property
    def options(self) -> ReadOptions:
        """How its records are read."""
        return ReadOptions(self.format, self.fields, self.date_order)


class _ReadSettings(JsonSettings, frozen=True, kw_only=True):
    encoding: str | None = None

    @property
    @override
    def options(self) -> ReadOptions:
        return ReadOptions(self.format, self.fields, self.date_order, self.encoding)


class FileSettings(_ReadSettings, frozen=True, kw_only=True):
    """A file to follow, or a named pipe."""

    path: Annotated[str, Meta(min_length=1)]

    @property
    def file(self) -> Path:
        """The file's absolute path."""
        return Path(os.path.normpath(Path(self.path).expanduser().absolute()))

    @property
    @override
    def name(self) -> str:
        return f"file:{self.file}"

    @override
    def open(self, position: Position) -> Source:
        from samehand.connectors.sources.followed import open_file

        return open_file(self.name, self.file, self.options, position)


class StdinSettings(_ReadSettings, frozen=True, kw_only=True):
    """Standard input."""

    @property
    @override
    def name(self) -> str:
        return "stdin"

    @override
    def open(self, position: Position) -> Source:
        from samehand.connectors.sources.piped import Pipe

        return Pipe(self.name, None, self.options)


class HttpSettings(JsonSettings, frozen=True, kw_only=True):
    """What programs send to `POST /api/posts`."""

    @property
    @override
    def name(self) -> str:
        return "http"


class SiteSettings(SourceSettings, frozen=True, kw_only=True):
    """A site that sends signed events to `POST /api/webhooks/HOST`."""

    server: str
    secret: Secret

    def __post_init__(self) -> None:
        _checked("server", self.server)
        if len(self.secret.reveal()) < _SHORTEST_SECRET:
            raise ValueError(f"`secret` must have at least {_SHORTEST_SECRET} characters")

    @property
    def host(self) -> str:
        """The site's host, with its port if that is not the usual one."""
        return address(self.server).host_port_subcomponent or ""

    @property
    @override
    def name(self) -> str:
        return f"webhook:{self.host}"


class DiscourseSettings(SiteSettings, frozen=True, kw_only=True):
    """A Discourse forum's webhook."""


class MastodonWebhookSettings(SiteSettings, frozen=True, kw_only=True):
    """A Mastodon server's webhook."""

    domain: str = ""  # of its accounts' names, where that is not the server's host


Pushed = HttpSettings | SiteSettings  # the console serves these, and nothing opens them


def _checked(key: str, text: str) -> URL:
    try:
        return address(text)
    except ValueError as error:
        raise ValueError(f"`{key}`: {error}") from None
