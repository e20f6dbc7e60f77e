"""Times as programs, spreadsheets and people write them."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, cast

import msgspec
import numpy as np

from samehand.connectors.formats.common import AMBIGUOUS, UNDATED, Unreadable, quoted
from samehand.connectors.formats.rows import map_cells

DateOrder = Literal["dmy", "mdy", "ymd"]

_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", re.ASCII)
_COMPACT = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?", re.ASCII)
_NUMERIC_DATE = re.compile(r"(?<![\d:])(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?!\d)\.?,?")
_EASTERN_DATE = re.compile(r"(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]")
_TWITTER_DATE = re.compile(r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d [-+]\d{4} \d{4}")
_MONTHS = {"JanFebMarAprMayJunJulAugSepOctNovDec"[3 * n :][:3]: f"{n + 1:02}" for n in range(12)}
_1970 = datetime.fromtimestamp(0, UTC).replace(tzinfo=None)
_PACKED_TIME = np.dtype([("kind", "u2"), ("seconds", ">u4")])  # MessagePack's "timestamp 32"
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[-+]\d)")
_NO_DATE = frozenset({"", "-", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "\\n"})
_SPREADSHEET_1970 = 25_569  # spreadsheets count days from the end of 1899
_MAX_CHARS = 80
_ZERO = 1e-9  # the first instant of 1970 is an absurd date, not the lack of one
# Only abbreviations that name one zone: not IST or CST.
_ZONE_HOURS = {
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9},
    **{"AEST": 10, "AEDT": 11},
}
_ZONES = {name: hours * 3600 for name, hours in _ZONE_HOURS.items()}


class Dates:
    """Reads the times of one input. A date such as 13/04/2024 settles the order of the rest."""

    def __init__(self, order: DateOrder | None = None) -> None:
        self.order = order
        self._stated = order is not None

    def seconds(self, value: object) -> float:
        """Return seconds since 1970, or UNDATED for an empty value."""
        try:
            if isinstance(value, str) and len(value) <= _MAX_CHARS:
                return self._from_text(value.strip())
            if isinstance(value, int | float) and not isinstance(value, bool):
                return _from_number(value)
            if value is None:
                return UNDATED
        except (ValueError, ArithmeticError):
            pass
        raise Unreadable("unreadable date", quoted(value))

    def column(self, values: list[Any], faulty: set[int]) -> list[float]:
        """Return `seconds` of each value. The indices of unreadable ones join `faulty`."""
        with suppress(ValueError, TypeError, OverflowError, IndexError):
            if seconds := _all_alike(values):
                return seconds
        return map_cells(self.seconds, values, faulty=faulty)

    def _from_text(self, text: str) -> float:
        if text[4:5] != "-":  # the commonest spelling skips these
            if _NUMBER.fullmatch(text):
                return _from_number(float(text.replace(",", ".")))
            if _TWITTER_DATE.fullmatch(text):  # the general parser is slow
                text = _from_twitter(text)
            elif text.lower() in _NO_DATE:
                return UNDATED
        try:
            return timestamp(datetime.fromisoformat(text))
        except ValueError:
            text = _NUMERIC_DATE.sub(self._iso_date, _EASTERN_DATE.sub(r"\1-\2-\3 ", text), 1)
        try:
            return timestamp(datetime.fromisoformat(text.removesuffix(" UTC")))
        except ValueError:
            return timestamp(_spelled_out(text))

    def _iso_date(self, found: re.Match[str]) -> str:
        first, separator, second, third = found.groups()
        order = (
            "ymd" if len(first) == 4 else self._order_of(found[0], first, separator, second, third)
        )
        year, month, day = (int((first, second, third)[order.index(part)]) for part in "ymd")
        if year < 100:
            year += 1900 if year > 70 else 2000
        return f"{year:04}-{month:02}-{day:02}"

    def _order_of(self, text: str, first: str, separator: str, second: str, third: str) -> str:
        if self.order and self._stated:
            return self.order
        if separator == ".":
            if int(first) <= 12 < int(second):  # then its neighbours are not day first either
                raise Unreadable(AMBIGUOUS, f"{quoted(text)} is month first: pass --date-order mdy")
            return "dmy"
        if separator == "-" and len(third) < 4:
            raise Unreadable(AMBIGUOUS, _either(text, "year", "dmy, mdy or ymd"))
        if int(first) == int(second):
            return "dmy"
        if (int(first) > 12) != (int(second) > 12):
            shown: DateOrder = "dmy" if int(first) > 12 else "mdy"
            if self.order not in (None, shown):
                detail = f"{quoted(text)} has day and month in another order than earlier dates"
                raise Unreadable(AMBIGUOUS, f"{detail}: pass --date-order dmy or mdy")
            self.order = shown
        if self.order is None and int(first) <= 12:
            raise Unreadable(AMBIGUOUS, _either(text, "month", "dmy or mdy"))
        return self.order or "dmy"


def _all_alike(values: list[Any]) -> list[float]:
    """Read values that are all ISO 8601, Twitter's dates, or one unit since 1970. Else none."""
    first = values[0]
    if type(first) is not str or _NUMBER.fullmatch(first):
        numbers = [*map(float, values)]
        low, high, total = min(numbers), max(numbers), sum(numbers)
        for unit in (1, 1e3, 1e6):  # 20240304101500 is below the least count of microseconds
            if 1e8 * unit < low and high < 1e10 * unit and total == total:
                return numbers if unit == 1 else [number / unit for number in numbers]
        return []
    if set(map(type, values)) != {str}:
        return []
    if _TWITTER_DATE.fullmatch(first):
        values = [*map(_from_twitter, values)]
    if [value for value in values if value[4] != "-" or len(value) > _MAX_CHARS]:
        return []
    moments = [*map(datetime.fromisoformat, values)]
    return whole_seconds(moments) or [
        (m.timestamp() if m.tzinfo else (m - _1970).total_seconds()) or _ZERO for m in moments
    ]


def whole_seconds(times: Sequence[datetime | float]) -> list[float]:
    """Return seconds since 1970 if all are datetimes with a zone and no fraction, and else none.

    MessagePack has a form for just these, and encodes it ten times as fast as `timestamp` runs.
    """
    packed = msgspec.msgpack.encode(times)
    header = len(packed) - len(times) * _PACKED_TIME.itemsize
    if header != (1 if len(times) < 16 else 3):  # any other time, or a float, takes more bytes
        return []
    seconds = np.frombuffer(packed, _PACKED_TIME, offset=header)["seconds"]
    return cast(list[float], np.maximum(seconds, _ZERO).tolist())


def _from_twitter(text: str) -> str:
    _, month, day, clock, zone, year = text.split(" ")
    return f"{year}-{_MONTHS.get(month)}-{day}T{clock}{zone}"


def _either(text: str, part: str, orders: str) -> str:
    return (
        f"the date {quoted(text)} may start with the day or the {part}: pass --date-order {orders}"
    )


def timestamp(moment: datetime) -> float:
    """Return seconds since 1970. A time with no zone is in UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() or _ZERO


def _from_number(number: float) -> float:
    if 1e8 < number < 1e10:
        return float(number)
    if number != number:  # NaN, which pandas writes for no value
        return UNDATED
    if _SPREADSHEET_1970 < number < 100_000:
        return float(round((number - _SPREADSHEET_1970) * 86_400))
    if number > 1e7 and _COMPACT.fullmatch(digits := f"{number:.0f}"):
        return timestamp(datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}"))
    for unit in (1, 1e3, 1e6):
        if number < 1e10 * unit:
            return number / unit or _ZERO
    return number / 1e9


def _spelled_out(text: str) -> datetime:
    from dateutil import parser

    text = _NAMED_OFFSET.sub("", text.partition(" (")[0])  # dateutil reads GMT+2 as two hours west
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        try:
            # dateutil fills what is missing from a default, so two defaults show a partial date.
            one, other = (
                parser.parse(text, default=datetime(n, n, n, tzinfo=UTC), tzinfos=_ZONES)
                for n in (1, 3)
            )
        except parser.UnknownTimezoneWarning as warning:
            raise Unreadable("unreadable date", f"unknown time zone in {quoted(text)}") from warning
    if one != other:
        raise ValueError(text)
    return one
