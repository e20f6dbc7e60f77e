"""The `[console]` table of the settings file."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct


class ConsoleSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where the console listens, and how browsers reach it."""

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8470  # 0 takes any free port
    url: str = ""  # the address that browsers use, if a proxy or a host name stands in front

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        is_origin = parts.scheme in ("http", "https") and parts.hostname and not parts.username
        if self.url and not (is_origin and parts.path in ("", "/") and not parts.query):
            raise ValueError("url must look like https://samehand.example.org, with no path")
