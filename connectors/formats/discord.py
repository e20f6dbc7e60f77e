"""DiscordChatExporter's JSON export of a channel."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from samehand.connectors.formats.common import Outcome, each, unused
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.fields import text_at
from samehand.models.records import Post

_QUOTATION = re.compile(r"^>>> (?s:.*)|^> .*\n?", re.MULTILINE)


class _DiscordMessage(msgspec.Struct, rename="camel"):
    id: str
    type: str
    timestamp: str
    content: str
    author: dict[str, Any]
    forwarded_message: Any = None


def recognises(value: dict[str, Any]) -> bool:
    """Say whether the object is a channel's export."""
    return "guild" in value and "channel" in value and "messages" in value


def convert(value: dict[str, Any]) -> Iterable[Outcome]:
    """Convert each message of a channel's export."""
    guild, channel = text_at(value, "guild.id"), text_at(value, "channel.id")
    link = f"https://discord.com/channels/{'@me' if guild == '0' else guild}/{channel}"
    messages = msgspec.convert(value.get("messages"), list)
    return each(messages, lambda message: [_from_message(message, channel, link)])


def _from_message(value: Any, channel: str, link: str) -> Outcome:
    message = msgspec.convert(value, _DiscordMessage)
    name = text_at(message.author, "name")
    if message.type not in ("Default", "Reply") or message.author.get("isBot"):
        return unused("not a post")
    if message.forwarded_message and not message.content:
        return unused("repost")
    if name == "Deleted User":  # one name for every deleted account
        return unused("deleted account")
    number = text_at(message.author, "discriminator")  # it told equal names apart until 2023
    return Post(
        message.id,
        f"{name}#{number}" if name and number.strip("0") else name,
        Dates().seconds(message.timestamp),
        _QUOTATION.sub("", message.content).strip("\n"),
        thread=channel,
        url=f"{link}/{message.id}",
    )
