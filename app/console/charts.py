"""Where charts put things. A score of n means one stranger in 10**n."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from samehand.models.schema.alerts import Alert

_MOST_TICKS = 5
_MOST_BARS = 48
_NAMED = ("all", "1 in 10", "1 in 100", "1 in 1k", "1 in 10k", "1 in 100k", "1 in 1M")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Axis:
    """A linear axis from zero to `most`, drawn from `start` to `end`."""

    most: float
    step: int
    start: float
    end: float

    def at(self, value: float) -> float:
        """Return the coordinate of a value."""
        share = min(max(value / self.most, 0), 1)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> range:
        """The values to label."""
        return range(0, int(self.most) + 1, self.step)


def scores(alert: Alert, start: float, end: float) -> Axis:
    """Return an axis that spans the alert's scores."""
    highest = max(3, alert.score or 0, *(step.score for step in alert.growth))
    step = math.ceil(highest / _MOST_TICKS)
    return Axis(math.ceil(highest / step) * step, step, start, end)


def posts(alert: Alert, start: float, end: float) -> Axis:
    """Return an axis that spans the alert's counts of posts."""
    most = max(step.posts for step in alert.growth)
    return Axis(most, math.ceil(most / _MOST_TICKS), start, end)


def odds(score: int) -> str:
    """Label a score as the share of strangers that reach it."""
    return _NAMED[score] if score < len(_NAMED) else f"1 in 10{str(score).translate(_RAISED)}"


def by_hour(times: Sequence[datetime]) -> dict[str, int]:
    """Count the times in each hour of the day."""
    counts = Counter(time.hour for time in times)
    return {f"{hour:02}:00": counts[hour] for hour in range(24)}


def by_date(times: Sequence[datetime]) -> dict[str, int]:
    """Count the times in each day, or in each run of days, under its first date."""
    days = [time.toordinal() for time in times]
    first, last = min(days), max(days)
    step = math.ceil((last - first + 1) / _MOST_BARS)
    counts = Counter(day - (day - first) % step for day in days)
    return {str(date.fromordinal(day)): counts[day] for day in range(first, last + 1, step)}
