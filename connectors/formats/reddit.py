"""Reddit comments and submissions, as the Pushshift and Arctic Shift dumps hold them."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from samehand.connectors.formats.common import Outcome, unescape, unused
from samehand.connectors.formats.dates import Dates
from samehand.models.records import Delete, Post

# A quotation runs to the end of its paragraph. ">!" starts a spoiler.
_QUOTATION = re.compile(r"^ {0,3}>(?!!).*(\n.+)*\n*", re.MULTILINE)


class _Thing(msgspec.Struct):
    id: str
    author: str | None
    created_utc: float | str
    body: str | None = None
    link_id: str = ""
    title: str = ""
    selftext: str | None = None
    crosspost_parent: str | None = None


def recognises(value: dict[str, Any]) -> bool:
    """Say whether the object is a comment or a submission."""
    is_thing = ("link_id" in value and "body" in value) or "selftext" in value
    return is_thing and "created_utc" in value


def convert(value: dict[str, Any]) -> Iterator[Outcome]:
    """Convert a comment or a submission."""
    thing = msgspec.convert(value, _Thing)
    is_comment = thing.body is not None
    key = f"t1_{thing.id}" if is_comment else f"t3_{thing.id}"
    body = thing.body or thing.selftext or ""
    if not thing.author or thing.author == "[deleted]":  # one name for every deleted account
        yield unused("deleted account")
    elif body == "[deleted]":
        yield Delete(key, thing.author)
    elif thing.crosspost_parent:
        yield unused("repost")
    else:
        thread = thing.link_id or key
        url = f"https://www.reddit.com/comments/{thread.removeprefix('t3_')}/"
        text = "\n\n".join(filter(None, (unescape(thing.title), _own_words(body))))
        when = Dates().seconds(thing.created_utc)
        yield Post(
            key, thing.author, when, text, thread, url=f"{url}_/{thing.id}/" if is_comment else url
        )


def _own_words(body: str) -> str:
    if body in ("[removed]", "[ Removed by Reddit ]"):
        return ""
    text = unescape(body).replace("\r\n", "\n").replace("&#x200B;", "")  # the editor's blank line
    return (_QUOTATION.sub("", text) if ">" in text else text).strip("\n")
