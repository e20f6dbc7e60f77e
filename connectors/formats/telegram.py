"""Telegram Desktop's JSON export, of one chat or of a whole account."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct

from samehand.connectors.formats.common import Outcome, Unreadable, each, unused
from samehand.connectors.formats.dates import Dates
from samehand.connectors.formats.fields import text_at, value_at
from samehand.models.records import Post

_CHAT_LISTS = ("chats", "left_chats")


class _TelegramMessage(Struct, rename={"sender": "from"}):
    id: int
    type: str
    date: str | None = None  # in the zone of the exporting computer, which is not given
    date_unixtime: str | int | None = None
    sender: str | None = None
    from_id: str | int | None = None
    text: str | list[str | dict[str, Any]] = ""


class _Chat(Struct):
    id: int | str
    messages: list[Any]
    type: str = ""


def recognises(value: dict[str, Any]) -> bool:
    """Say whether the object is a chat's or an account's export."""
    if "messages" in value:
        first = value["messages"][:1] if isinstance(value["messages"], list) else []
        is_chat = "type" in value and "id" in value and "text" not in value
        return is_chat or any(isinstance(m, dict) and "from_id" in m and "type" in m for m in first)
    return any(value_at(value, key, "list") is not None for key in _CHAT_LISTS)


def convert(value: dict[str, Any]) -> Iterator[Outcome]:
    """Convert each message of a chat, or of all an account's chats."""
    lists = [value_at(value, key, "list") or [] for key in _CHAT_LISTS if key in value]
    for chat in chain(*msgspec.convert(lists or [[value]], list[list[_Chat]])):
        yield from each(chat.messages, partial(_from_message, chat))


def _from_message(chat: _Chat, value: Any) -> list[Outcome]:
    message = msgspec.convert(value, _TelegramMessage)
    if message.type != "message":
        return [unused("not a post")]
    if "forwarded_from" in value or "via_bot" in value:  # the first is null for a hidden sender
        return [unused("repost")]
    if not message.from_id:
        raise Unreadable("missing field", "no from_id")
    has_links = chat.type.endswith(("supergroup", "channel"))
    post = Post(
        f"{chat.id}/{message.id}",
        f"user{message.from_id}" if isinstance(message.from_id, int) else message.from_id,
        Dates().seconds(message.date_unixtime or message.date),
        text
        if isinstance(text := message.text, str)
        else "".join(map(_own_words, text)).strip("\n"),
        thread=str(chat.id),
        url=f"https://t.me/c/{chat.id}/{message.id}" if has_links else "",
        handle=message.sender or "",
    )
    return [post]


def _own_words(span: str | dict[str, Any]) -> str:
    if isinstance(span, str):
        return span
    return "" if span.get("type") == "blockquote" else text_at(span, "text")
