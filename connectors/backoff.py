"""Exponential backoff with jitter, for every loop that retries.

Retry libraries wrap one call. These loops outlive many calls, and reset on progress.
"""

import asyncio
import random


class Backoff:
    """Delays that double from `first` to `longest` seconds, until `reset`."""

    def __init__(self, first: float, longest: float) -> None:
        self.failures = 0  # in a row
        self._first = self._delay = first
        self._longest = longest

    def next_delay(self) -> float:
        """Count a failure, and return the seconds to wait after it."""
        delay, self._delay = self._delay, min(2 * self._delay, self._longest)
        self.failures += 1
        return delay * random.uniform(0.75, 1)  # so that clients cut off together come back apart

    async def wait(self, at_least: float = 0.0) -> None:
        """Count a failure and sleep. `at_least` is a delay that the server asked for."""
        await asyncio.sleep(max(self.next_delay(), at_least))

    def reset(self) -> None:
        """Note a success, so that the next delay is the first again."""
        self.failures, self._delay = 0, self._first
