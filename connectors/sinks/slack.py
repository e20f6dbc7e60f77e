"""Slack's incoming webhooks."""

import asyncio
import html
import re
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from typing_extensions import override

from samehand.connectors.sinks.base import Message
from samehand.connectors.sinks.posting import HttpSink
from samehand.models.schema.alerts import Alert

SECONDS_APART = 1.0
_SECTION_CHARS = 3_000
_QUOTE_CHARS = 600
_QUOTES_SHOWN = 2


class Slack(HttpSink):
    """Posts messages as plain text, no faster than Slack allows."""

    _not_before = 0.0

    @override
    async def send(self, message: Message) -> None:
        await asyncio.sleep(self._not_before - time.monotonic())
        try:
            await self._post(msgspec.json.encode(_payload(message)))
        finally:
            self._not_before = time.monotonic() + SECONDS_APART


def _payload(message: Message) -> dict[str, Any]:
    blocks = [_plain(message.title), _plain(message.summary)]
    if isinstance(message.content, Alert):
        blocks += (_plain(line, _QUOTE_CHARS) for line in _quotes(message.content))
    link = {"type": "mrkdwn", "text": f"<{_escaped(message.link)}|Open in samehand>"}
    return {
        "text": _escaped(message.title),  # what a notification shows
        "mrkdwn": False,
        "parse": "none",
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": [*blocks, {"type": "context", "elements": [link]}],
    }


def _quotes(alert: Alert) -> Iterator[str]:
    for side, quotes in (("Account", alert.posts), ("Watched author", alert.watched_posts)):
        for quote in sorted(quotes, key=lambda quote: -len(quote.spans))[:_QUOTES_SHOWN]:
            yield f"{side}: {' '.join(quote.text.split())}"


def _plain(text: str, room: int = _SECTION_CHARS) -> dict[str, Any]:
    text = _escaped(text, room)
    return {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}


def _escaped(text: str, room: int = _SECTION_CHARS) -> str:
    """Cut to fit in UTF-16 units, the stricter count, and never inside an entity."""
    text = html.escape(text, quote=False)
    units = text.encode("utf-16-le")
    if len(units) <= 2 * room:
        return text
    return re.sub(r"&\w*\Z", "", units[: 2 * (room - 1)].decode("utf-16-le", "ignore")) + "…"
