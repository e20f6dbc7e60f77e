"""How much alerted accounts have written by now, which only their workers know."""

import asyncio
from collections.abc import Iterable

from samehand.streams.backends.base import Backend
from samehand.streams.lookup import Activity, Query

_MOST_KEPT = 20_000


class ActivityCache:
    """Asks the workers, and falls back on their last answer so that a busy one delays no page."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._known: dict[str, Activity] = {}
        self._asking: dict[frozenset[str], asyncio.Task[None]] = {}

    async def of(self, accounts: Iterable[str], wait: float) -> dict[str, Activity]:
        """Return what is known of the accounts once the workers answer, or `wait` seconds pass."""
        if wanted := frozenset(accounts):
            if wanted not in self._asking:
                self._asking[wanted] = asyncio.create_task(self._ask(wanted))
            await asyncio.wait([self._asking[wanted]], timeout=wait)
        return {account: self._known[account] for account in wanted & self._known.keys()}

    async def _ask(self, accounts: frozenset[str]) -> None:
        try:
            answers = await self._backend.ask(Query(activity_of=sorted(accounts)))
        finally:
            del self._asking[accounts]
        if len(self._known) > _MOST_KEPT:
            self._known.clear()
        for part in answers.parts:
            self._known |= part.activity
