"""Resolves typed names against everything that the service holds, for every route."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

import msgspec

from samehand.connectors.sources.accounts import Profile
from samehand.console.context import AppContext, sampled_handles
from samehand.console.errors import Conflict, NotFound
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.names import NameIndex, Resolution, as_typed, name_key, plain_key
from samehand.streams.lookup import NAMES_PER_QUERY, Query, ReadPosts

UNCHECKED = "Not every worker answered, so the spelling could not be checked."
_MAX_EXPLAINED = 10
_HANDLES_SECONDS = 2  # ids will do, if the workers are busy for longer


class Found(NamedTuple):
    """The account that a typed name stands for."""

    profile: Profile
    is_on_platform: bool
    is_seen: bool  # the service holds its posts or alerts
    is_erased: bool
    namesakes: set[str]  # other accounts that differ from it only in letter case or the like

    @property
    def account(self) -> str:
        """The account as its posts spell it."""
        return self.profile.account


class Names:
    """What the workers, the console and the platforms know of some typed names."""

    def __init__(self, app: AppContext) -> None:
        self.is_complete = True  # every partition answered
        self._app = app
        self._profiles: dict[str, Profile | UserError | None] = {}
        self._seen = _sampled(app.ledger)
        self._listed = _listed(app.ledger)

    @classmethod
    async def look_up(
        cls, app: AppContext, typed: Sequence[str], uploaded: Iterable[str] = ()
    ) -> Self:
        """Gather what is known of the names. `uploaded` accounts count as seen."""
        self, wanted = cls(app), list(typed)
        for name in typed:
            try:
                self._profiles[name] = profile = await app.directory.resolve(name)
                wanted += [profile.account] if profile else []
            except UserError as error:
                self._profiles[name] = error
        self._seen.update(uploaded)
        for name, account in await app.store.accounts_called(wanted):
            self._seen.add(name, account)
        for start in range(0, len(wanted), NAMES_PER_QUERY):
            await self._ask(Query(names=wanted[start : start + NAMES_PER_QUERY]))
        return self

    def resolve(self, typed: str, former: Iterable[str] = ()) -> Found:
        """Return the account, or raise `UserError` if there may be several.

        Names that are only listed, and then `former` ones, count if no account matches.
        """
        resolution, profile = self._seen.resolve(typed), self._profiles[typed]
        matches = set(resolution.matches)
        if self._app.ledger.is_erased(as_typed(typed)):
            matches.add(as_typed(typed))  # so that a repeated `forget` spares its namesakes
        if isinstance(profile, Profile):
            spelled = self._seen.resolve(profile.account).unambiguous().account
            profile = msgspec.structs.replace(profile, account=spelled)
            matches.add(spelled)
        matches = matches or set(self._listed.resolve(typed).matches)
        if isinstance(profile, UserError) and not matches:
            raise profile
        matches = matches or set(NameIndex(former).resolve(typed).matches)
        account = replace(resolution, matches=matches).unambiguous().account
        seen = set(self._seen.resolve(account).matches)
        ledger, is_seen = self._app.ledger, account in seen
        if isinstance(profile, Profile) and profile.account == account:
            return Found(profile, True, is_seen, ledger.is_erased(account), seen - {account})
        # Another spelling of an erased name is that name, unless it is an account of its own.
        is_erased = ledger.is_erased(account) if is_seen else bool(ledger.erased_as(account))
        return Found(Profile(account), False, is_seen, is_erased, seen - {account})

    async def explain_unseen(self, found: Iterable[Found]) -> list[str]:
        """Return a sentence on each account that was never seen, with the nearest that were."""
        unseen = [one.account for one in found if not (one.is_seen or one.is_erased)]
        if first := unseen[:_MAX_EXPLAINED]:
            await self._ask(Query(names=first, suggest=True))
        if unseen and not self.is_complete:
            return [UNCHECKED]
        lines = [replace(self._seen.resolve(name), matches=set()).problem for name in first]
        more = len(unseen) - len(first)
        return [*lines, f"Nor have {more:,} more of these accounts."] if more else lines

    async def search(self, typed: str) -> set[str]:
        """Return every account with this name or handle, whatever its case or accents."""
        ledger, key = self._app.ledger, plain_key(typed)
        known = {*ledger.samples, *ledger.author_of, *ledger.exemptions}
        called = [*zip(known, known, strict=True), *sampled_handles(ledger, known)]
        found = {account for name, account in called if plain_key(name) == key}
        found |= await self._ask(Query(like=typed))
        found.update(self._listed.resolve(typed).matches)
        if isinstance(profile := self._profiles[typed], Profile):
            found.update(self._seen.resolve(profile.account).matches)
        return found

    async def nearest(self, typed: str) -> list[str]:
        """Return the accounts that are spelled most like a name."""
        await self._ask(Query(names=[typed], suggest=True))
        return self._seen.resolve(typed).nearest

    async def _ask(self, query: Query) -> set[str]:
        if not self.is_complete:
            return set()
        answers = await self._app.backend.ask(query)
        self.is_complete = answers.is_complete
        self._seen.update(answers.accounts)
        return answers.accounts


async def find_account(app: AppContext, typed: str) -> tuple[Found, str]:
    """Resolve one name. Also return a sentence that says so if it was never seen."""
    names = await Names.look_up(app, [typed])
    found = names.resolve(typed)
    return found, "".join(await names.explain_unseen([found]))


async def held_handles(app: AppContext, accounts: Collection[str]) -> dict[str, str]:
    """Return accounts' handles, also those that only their posts give. It waits for workers."""
    handles = await app.handles(accounts)
    if unknown := [account for account in accounts if account not in handles]:
        with suppress(TimeoutError):
            parts = await asyncio.wait_for(app.backend.gather(ReadPosts(unknown)), _HANDLES_SECONDS)
            handles |= {n: own[-1].handle for part in parts.values() for n, own in part.items()}
    return handles


def match_author(ledger: LedgerView, typed: str, former: Iterable[str] = ()) -> Resolution:
    """Resolve a name against the watched authors' own names, dormant ones included."""
    return NameIndex([*ledger.entries, *former]).resolve(typed).unambiguous()


def find_author(ledger: LedgerView, typed: str, former: Iterable[str] = ()) -> str:
    """Return the author with this name, or whose only account it names. Raise if there is none."""
    if typed in ledger.entries:
        return typed
    if (named := match_author(ledger, typed, former)).is_held:
        return named.account
    accounts = NameIndex(ledger.author_of)
    for handle, account in sampled_handles(ledger, ledger.author_of):
        accounts.add(handle, account)
    if not (member := accounts.resolve(typed).unambiguous()).is_held:
        raise NotFound(f"{typed} is not on the watchlist.{named.suggestion or member.suggestion}")
    author = ledger.author_of[member.account]
    if len(ledger.accounts_of[author]) > 1:  # so that no group is removed by mistake
        raise Conflict(f"{typed} is one of several accounts of {author}: give that name.")
    return author


def _sampled(ledger: LedgerView) -> NameIndex:
    accounts = [account for account in ledger.samples if not ledger.is_erased(account)]
    index = NameIndex(accounts)
    for handle, account in sampled_handles(ledger, accounts):
        index.add(handle, account)
    return index


def _listed(ledger: LedgerView) -> NameIndex:
    index = NameIndex([*ledger.author_of, *ledger.exemptions])
    for entry in ledger.entries.values():
        if name_key(entry.name) not in map(name_key, entry.accounts):
            for account in entry.accounts:
                index.add(entry.name, account)
    return index
