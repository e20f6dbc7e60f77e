"""Running totals, and how much they have lately grown."""

import time
from collections import deque

_SPEED_SECONDS = 10.0
_SHARE_SECONDS = 600.0
_LEAST_COUNT = 20  # a share of fewer says nothing


class Meter:
    """Counts things, and gives their growth over a sliding window. Read it regularly."""

    def __init__(self, window: float = _SPEED_SECONDS) -> None:
        self.total = 0
        self._window = window
        self._readings = deque([(time.monotonic(), 0)])

    def add(self, count: int) -> None:
        """Adds to the total."""
        self.total += count

    def recent(self) -> int:
        """Returns how many were added within the window."""
        now = time.monotonic()
        self._readings.append((now, self.total))
        while self._readings[1][0] < now - self._window:
            self._readings.popleft()
        return self.total - self._readings[0][1]

    def per_second(self) -> float:
        """Returns the mean speed within the window."""
        return self.recent() / max(time.monotonic() - self._readings[0][0], 1)


class ShareMeter:
    """Measures what share of the last ten minutes' input was of some kind."""

    def __init__(self) -> None:
        self._part, self._whole = Meter(_SHARE_SECONDS), Meter(_SHARE_SECONDS)

    def add(self, part: int, whole: int) -> None:
        """Counts `whole` items, of which `part` were of the kind."""
        self._part.add(part)
        self._whole.add(whole)

    def share(self) -> float:
        """Returns the share, or 0 if there were too few items to tell."""
        part, whole = self._part.recent(), self._whole.recent()
        return min(part / whole, 1.0) if whole >= _LEAST_COUNT else 0.0
