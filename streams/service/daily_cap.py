"""The daily cap: the more new accounts are tested, the smaller the share that may alert falsely."""

from collections.abc import Sequence
from statistics import fmean, median

from msgspec import Struct, field

from samehand.streams.settings import DAY, StreamSettings

_HOUR = 3_600
_BUCKET = 300  # seconds
_BUCKETS = 5  # a burst no longer than one bucket touches two, which leaves their median alone
_DAILY_PEAK = 2  # a feed's busiest hour, over its mean; anything faster is a rise in volume
_LEAST_SHARE = 0.1  # of the capped rate, which entries' own rates must leave to the others


class NewAccounts(Struct):
    """One partition's new accounts, each counted as the share of the rate that it has risked.

    It is committed with the evidence.
    """

    since: float = 0.0
    by_hour: dict[int, float] = field(default_factory=dict)
    by_bucket: dict[int, float] = field(default_factory=dict)
    total: float = 0.0

    def add(self, units: float, now: float) -> None:
        """Counts risk that was taken at `now`. An account that has had every test is one unit."""
        if not self.count(now):
            self.since = now
        self.by_hour = _added(self.by_hour, int(now // _HOUR), units, int(DAY // _HOUR))
        self.by_bucket = _added(self.by_bucket, int(now // _BUCKET), units, _BUCKETS)
        self.total += units

    def count(self, now: float) -> float:
        """Returns the units of the last day."""
        return sum(units for hour, units in self.by_hour.items() if hour * _HOUR > now - DAY)

    def per_day(self, now: float) -> float:
        """Estimates a day's units. Only a sustained speed is extrapolated, and never a burst."""
        last = int(now // _BUCKET)
        speed = median(self.by_bucket.get(one, 0) for one in range(last - _BUCKETS, last)) / _BUCKET
        counted_from = max(self.since, (now // _HOUR + 1) * _HOUR - DAY)
        filled = self.count(now) + speed * (DAY - (now - counted_from))
        return max(filled, speed * DAY / _DAILY_PEAK)


def capped_rate(
    accounts_per_day: float, own_rates: Sequence[float | None], settings: StreamSettings
) -> float:
    """Returns the rate in force for entries with none of their own.

    `own_rates` has an item for each author in the model. A rate is the chance of matching any
    of them, so each author risks an equal share of theirs.
    """
    allowed = settings.false_alerts_per_day / max(accounts_per_day, 1)
    if others := own_rates.count(None):
        left = (allowed * len(own_rates) - sum(filter(None, own_rates))) / others
        allowed = max(left, _LEAST_SHARE * allowed)
    return min(settings.false_alert_rate, allowed)


def mean_rate(rate: float, own_rates: Sequence[float | None]) -> float:
    """Returns the chance that a fully tested stranger matches any watched author."""
    return fmean(own or rate for own in own_rates) if own_rates else rate


def _added(counts: dict[int, float], key: int, units: float, kept: int) -> dict[int, float]:
    recent = {one: count for one, count in counts.items() if one >= key - kept}
    return recent | {key: recent.get(key, 0) + units}
