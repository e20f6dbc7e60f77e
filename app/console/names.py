"""From a name as an operator types it to the account as its posts spell it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import normalize

from samehand.connectors.files import respell
from samehand.connectors.sources.accounts import Profile
from samehand.console.context import AppContext


class Found(NamedTuple):
    profile: Profile
    is_on_platform: bool


class Names:
    def __init__(self, app: AppContext, more: Iterable[str] = ()) -> None:
        ledger = app.ledger
        self._directory = app.directory
        self._known: dict[str, set[str]] = defaultdict(set)
        for account in (*more, *ledger.samples, *ledger.author_of, *ledger.exemptions):
            self._known[_loose(account)].add(account)

    async def find(self, typed: str) -> Found:
        if profile := await self._directory.resolve(typed):
            return Found(profile, True)
        return Found(Profile(self.spell(typed)), False)

    def spell(self, typed: str) -> str:
        alike = self._known.get(_loose(typed), set())
        if typed in alike:
            return typed
        typed = normalize("NFC", typed)  # some editors store an accent apart from its letter
        # In @name:server, the @ is Matrix's own.
        return respell([typed if ":" in typed else typed.removeprefix("@") or typed], alike)[0]


def _loose(name: str) -> str:
    return normalize("NFC", name).removeprefix("@").casefold()
