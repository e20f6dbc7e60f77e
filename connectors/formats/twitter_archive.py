"""The archive that X gives an account's owner. Its tweets name no author, and long ones are cut."""

import re
from collections.abc import Iterable
from typing import Any

from samehand.connectors.formats import twitter
from samehand.connectors.formats.common import Outcome, Unreadable
from samehand.connectors.formats.fields import text_at

_LEADING_MENTIONS = re.compile(r"^(@\w+ )*")
_OPENING_CHARS = 12


class TwitterArchive:
    """Completes tweets from the entries of account.js and note-tweet.js."""

    def __init__(self, accounts: Iterable[Any], notes: Iterable[Any]) -> None:
        self._user = {"username": text_at(next(iter(accounts), None), "account.username")}
        self._notes: dict[int, list[str]] = {}
        for note in notes:
            second = int(twitter.seconds(text_at(note, "noteTweet.createdAt")))
            self._notes.setdefault(second, []).append(text_at(note, "noteTweet.core.text"))

    def convert(self, entry: Any) -> Iterable[Outcome]:
        """Convert one entry of tweets.js."""
        if not (created_at := text_at(entry, "tweet.created_at created_at")):
            raise Unreadable("missing field", "no created_at")
        tweet = entry.get("tweet") or entry
        text = self._whole_text(text_at(tweet, "full_text"), created_at)
        return twitter.convert({**tweet, "text": text, "full_text": text, "user": self._user})

    def _whole_text(self, text: str, created_at: str) -> str:
        """A note does not name its tweet: they share their time, within a second, and opening."""
        if "…" not in text:
            return text
        start = len(text) - len(_LEADING_MENTIONS.sub("", text))
        opening = text[start : start + _OPENING_CHARS].partition("&")[0]
        second = int(twitter.seconds(created_at))
        for near in (second, second - 1, second + 1):
            for note in self._notes.get(near, ()):
                if opening in note[: start + _OPENING_CHARS]:
                    return text[:start] + note[note.index(opening) :]
        return text
