"""Plain IRC logs, as irssi, WeeChat, ZNC, HexChat and mIRC write them."""

import re
from collections import Counter
from datetime import UTC, datetime

from samehand.connectors.formats.common import UNDATED, Outcome, derived_id, not_utf8, unused
from samehand.connectors.formats.dates import Dates
from samehand.models.records import Post

_STAMP = (
    r"\[?(?:(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[ T]|(?P<month_day>[A-Z][a-z]{2} [ \d]\d) )?"
    r"(?P<clock>\d\d?:\d\d(?::\d\d)?(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d| ?[AP]M)?)\]?"
)
_NICK = r"[ ~&@%+]?(?P<{}>[\w\[\]\\`^{{|}}][^\t<>]*)"  # bridges allow digits first, and spaces
_MESSAGE = re.compile(
    rf"(?:{_STAMP})?(?:\s*<{_NICK.format('nick')}>[ \t]?|\t{_NICK.format('column')}\t)(?P<text>.*)"
)
_BANNER = (
    r"(?:--- (?:Log opened|Day changed)|\*{4} BEGIN LOGGING AT|Session (?:Start|Time):) (?P<day>.+)"
)
_NEW_DAY = re.compile(_BANNER)
_START = re.compile(
    rf"{_BANNER}|<[^<>\s!?]+> [^<]+$|=== \S+ (?:is|has|\[)"
    rf"|{_STAMP}(?:\s+(?:<[^<>]+>|(?!- )[-*=<→←⇐]+[-!>\s])|\t\S*\t)"
)
_DAY_IN_NAME = re.compile(r".*((?:19|20)\d\d)[-/_.]?([01]\d)[-/_.]?([0-3]\d)(?!\d)")
_FORMATTING = re.compile(r"\x03(?:\d\d?(?:,\d\d?)?)?|\x1b\[[\d;]*m|[\x02\x0f\x11\x16\x1d-\x1f]")
_SERVICES = ("ChanServ", "NickServ")


def is_log(lines: list[bytes]) -> bool:
    """Say whether a file that starts with these lines is an IRC log. It may have a title."""
    first, *below = (bool(_START.match(line[:400].decode(errors="replace"))) for line in lines)
    return first or (len(below) > 1 and all(below))


class Log:
    """Reads one log, whose day may be in its lines, in its banners or in its file's name."""

    def __init__(self, name: str, dates: Dates) -> None:
        self._dates = dates
        self._day = "-".join(found.groups()) if (found := _DAY_IN_NAME.match(name)) else ""
        self._stamp = ""
        self._said: Counter[tuple[str, str]] = Counter()  # under that stamp

    def convert(self, raw: bytes) -> list[Outcome]:
        """Convert one line."""
        try:
            line = _FORMATTING.sub("", raw.decode()).rstrip()
        except UnicodeDecodeError:
            raise not_utf8() from None
        if banner := _NEW_DAY.match(line):
            self._day = str(datetime.fromtimestamp(self._dates.seconds(banner["day"]), UTC).date())
        if banner or not line.strip():
            return []
        found = _MESSAGE.match(line)
        if not found or (nick := found["nick"] or found["column"]) in _SERVICES:
            return [unused("not a post")]
        day = found["date"] or self._day
        if found["month_day"] and day:  # HexChat gives the year only when logging begins
            is_new_year = found["month_day"][:3] == "Jan" and day[5:7] == "12"
            day = f"{found['month_day']} {int(day[:4]) + is_new_year}"
        if (stamp := f"{day} {found['clock']}") != self._stamp:
            self._stamp, self._said = stamp, Counter()
        self._said[nick, found["text"]] += 1
        key = derived_id(nick, stamp, found["text"], str(self._said[nick, found["text"]]))
        when = self._dates.seconds(stamp) if day and found["clock"] else UNDATED
        return [Post(key, nick, when, found["text"])]
