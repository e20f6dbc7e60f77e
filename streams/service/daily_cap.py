"""The second cap: as more new accounts come, a smaller share of them may alert falsely."""

from collections.abc import Sequence

from msgspec import Struct, field

from samehand.models.schema.status import WorkerStatus
from samehand.streams.settings import DAY, StreamSettings

_HOUR = 3_600


class NewAccounts(Struct):
    """One partition's new accounts over the last day. It is committed with the evidence."""

    since: float = 0.0
    by_hour: dict[int, int] = field(default_factory=dict)

    def add(self, count: int, now: float) -> None:
        hour = int(now // _HOUR)
        if hour not in self.by_hour:
            self.by_hour = self._recent(now)
            self.since = self.since if self.by_hour else now
        self.by_hour[hour] = self.by_hour.get(hour, 0) + count

    def count(self, now: float) -> int:
        return sum(self._recent(now).values())

    def per_day(self, now: float) -> float:
        """A burst in the first hour is spread over that hour."""
        counted_from = max(self.since, (now // _HOUR + 1) * _HOUR - DAY)
        return self.count(now) * DAY / max(now - counted_from, _HOUR)

    def _recent(self, now: float) -> dict[int, int]:
        return {hour: count for hour, count in self.by_hour.items() if hour * _HOUR > now - DAY}


def accounts_per_day(workers: Sequence[WorkerStatus], settings: StreamSettings) -> float:
    """A young count is scaled up to a day only once it has spent half of a day's false alerts.

    Otherwise a small file, read in a second, would be taken for a flood.
    """
    counted = sum(worker.new_accounts for worker in workers)
    if counted * settings.false_alert_rate <= settings.false_alerts_per_day / 2:
        return counted
    return sum(worker.new_accounts_per_day for worker in workers)


def capped_rate(workers: Sequence[WorkerStatus], settings: StreamSettings) -> float:
    allowed = settings.false_alerts_per_day / max(accounts_per_day(workers, settings), 1)
    return min(settings.false_alert_rate, allowed)
