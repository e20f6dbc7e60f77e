"""Parses and checks the hosts that settings name."""

import ipaddress
from contextlib import suppress

from yarl import URL


def address(text: str) -> URL:
    """Parse a host or URL. ValueError says what is wrong with it."""
    text = text.strip()
    url = URL(text if "://" in text else f"https://{text}")
    if url.scheme not in ("http", "https", "ws", "wss") or not url.host:
        raise ValueError("expected a host name or an http, https, ws or wss address")
    if url.user or url.password or url.query_string:
        raise ValueError("an address takes no user, password or query")
    # aiohttp takes either scheme for a WebSocket.
    return url.with_scheme(url.scheme.replace("ws", "http"))


def is_private(url: URL) -> bool:
    """Say whether what is sent there is safe from eavesdroppers: by TLS, or on loopback."""
    with suppress(ValueError):
        if ipaddress.ip_address(url.host or "").is_loopback:
            return True
    return url.scheme == "https" or url.host == "localhost"
