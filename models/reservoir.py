"""A reservoir sample of live accounts, stratified by the hour in which they joined.

Each hour keeps the accounts whose names hash lowest, and room is made in the fullest hour. So a
wave of accounts, however large, gets no more places than any other hours of the same length.
"""

import heapq
import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Mapping

import mmh3

CAPACITY = 3000  # at most: twice as many as a cohort can have
_HOUR, _DAY = 3600, 86_400
_HALF_LIFE = 14 * 24  # hours in which an hour's places halve: about half the default retention
_FEWEST_HOURS = 12  # that show what a usual hour is
_FEWEST_RANKED = 100  # a sample this small needs even the accounts of a busy hour


class Reservoir:
    """Holds the names of up to `capacity` accounts, each with the time at which it joined."""

    def __init__(self, joined: Mapping[str, float]) -> None:
        self.capacity = CAPACITY
        self.joined: dict[str, float] = {}
        self._hours: dict[int, list[tuple[int, str]]] = defaultdict(list)
        self._places: list[tuple[float, int, int]] = []  # a heap of priority, hour and rank
        self._latest = 0.0
        self.reset(joined)

    def reset(self, joined: Mapping[str, float]) -> None:
        """Makes these the members. It is quick if most of them already are."""
        sizes = [*map(len, self._hours.values())]
        for name, time in self.joined.items() - joined.items():
            members = self._hours[int(time // _HOUR)]
            del members[bisect_left(members, (mmh3.hash(name), name))], self.joined[name]
        for name, time in joined.items() - self.joined.items():
            self._add(name, time)
        self._latest = max([0.0, *joined.values()])
        if sizes != [*map(len, self._hours.values())]:
            hours = self._hours.items()
            self._places = [_place(hour, rank) for hour, own in hours for rank in range(len(own))]
            heapq.heapify(self._places)

    def offer(self, name: str, time: float, now: float = math.inf) -> None:
        """Adds an account that reached a milestone at `time`. It may be evicted at once.

        On a live feed, a date that is missing or far from the time of arrival, `now`, is replaced
        by it. Otherwise a wave with forged dates could claim places in every hour.
        """
        backdated = time < now - _DAY < self._latest
        if now < math.inf and (backdated or not 0 < time < now + _HOUR):
            time = now - now % _HOUR
        if name not in self.joined:
            hour = self._add(name, time)
            heapq.heappush(self._places, _place(hour, len(self._hours[hour]) - 1))
        while len(self._places) > self.capacity:
            _, hour, _ = heapq.heappop(self._places)
            del self.joined[self._hours[hour].pop()[1]]

    def ranked(self) -> list[str]:
        """Returns the members, so ordered that any number of the first are a fair sample.

        An hour gives at most about twice the upper quartile of all hours, which bounds a wave
        even while the reservoir has room for it.
        """
        sizes = sorted(len(members) for members in self._hours.values() if members)
        most = 2 * sizes[len(sizes) * 3 // 4] + 2 if len(sizes) >= _FEWEST_HOURS else CAPACITY
        places = sorted(self._places, reverse=True)
        places.sort(key=lambda place: place[2] >= most)
        del places[max(sum(min(size, most) for size in sizes), _FEWEST_RANKED) :]
        return [self._hours[hour][rank][1] for _, hour, rank in places]

    def _add(self, name: str, time: float) -> int:
        self.joined[name], hour = time, int(time // _HOUR)
        self._latest = max(self._latest, time)
        insort(self._hours[hour], (mmh3.hash(name), name))
        return hour


def _place(hour: int, rank: int) -> tuple[float, int, int]:
    return hour / _HALF_LIFE - math.log2(rank + 1), hour, rank
