"""Applies a site's bans and unbans to the watchlist. They never undo what an operator did."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from samehand.models.erasing import with_erased_hashed, without_erased
from samehand.models.ledger_view import LedgerView
from samehand.models.names import NameIndex
from samehand.models.records import Ban, Skipped
from samehand.models.redaction import words_in
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import SOURCE_OWNER, Change, LastBan, WatchEntry, put, remove
from samehand.streams.backends.base import Backend

_REPEATED = "repeated or outdated"

Write = Callable[[Sequence[Change], Sequence[AuditEvent]], Awaitable[None]]


class _Effect(NamedTuple):
    detail: str  # for the audit log and, if nothing changes, for the sender
    change: Change | None = None


async def apply_bans(
    backend: Backend, write: Write, bans: Sequence[Ban], source: str, actor: str
) -> list[Skipped]:
    """Audits and applies the bans in order. Returns those that changed nothing, with why."""
    skipped = []
    async with backend.ledger_lock:
        for run in _runs(bans):
            plan = _Plan(backend, SOURCE_OWNER + source, actor)
            for ban in run:
                if why := plan.add(ban):
                    reason = f"{'unban' if ban.lifted else 'ban'} not applied"
                    skipped.append(Skipped(reason, ban.where, why, faulty=False))
            await write(plan.changes, plan.events)
    return skipped


def _runs(bans: Sequence[Ban]) -> Iterator[list[Ban]]:
    """Cuts the bans wherever an account comes again, since it must then see the earlier effect."""
    run: dict[str, Ban] = {}
    for ban in bans:
        if ban.account in run:
            yield [*run.values()]
            run = {}
        run[ban.account] = ban
    yield [*run.values()]


class _Plan:
    """The changes and audit events that bans of different accounts call for."""

    def __init__(self, backend: Backend, owner: str, actor: str) -> None:
        self.changes: list[Change] = []
        self.events: list[AuditEvent] = []
        self._ledger = ledger = backend.ledger
        self._owner, self._actor, self._now = owner, actor, datetime.now(UTC)
        self._expires = self._now + timedelta(backend.settings.entry_days)
        self._watched = NameIndex(ledger.author_of)
        self._known = NameIndex([*ledger.entries, *ledger.author_of, *ledger.samples])
        self._known.update(ledger.exemptions)

    def add(self, ban: Ban) -> str:
        """Plans one ban or unban. Returns why it leaves the watchlist as it is, if it does."""
        ledger, account = self._ledger, ban.account
        if ledger.erased_as(account):
            return "forgotten account"
        digest = ledger.digest(account)
        last = ledger.bans.get(digest) or LastBan(digest, lifted=True, time=0.0, until=0.0)
        if ban.time and (ban.time, ban.lifted) <= (last.time, last.lifted):
            return _REPEATED
        if (new := LastBan(digest, ban.lifted, max(ban.time, last.time), ban.until)) != last:
            self.changes.append(put(new))
        if (ban.restated or not ban.time) and (new.lifted, new.until) == (last.lifted, last.until):
            return _REPEATED if digest in ledger.bans else "it was not banned"
        if not last.lifted and (listed := self._watched.resolve(account)).is_held:
            account = listed.account  # the entry may since have taken the spelling of its posts
        entry = ledger.entries.get(ledger.author_of.get(account, account))
        effect = _release(ledger, entry) if ban.lifted else self._watch(ban, account, entry)
        self.events.append(self._event(ban, account, effect.detail))
        if effect.change is None:
            return effect.detail
        # Before the ban is noted, so that it is not taken for a repeat if only a part is written.
        self.changes.insert(0, effect.change)
        return ""

    def _watch(self, ban: Ban, account: str, old: WatchEntry | None) -> _Effect:
        if account in self._ledger.exemptions:
            return _Effect("the account is exempt")
        if 0 < ban.until <= self._now.timestamp():
            return _Effect("the ban has already ended")
        if old and account not in self._ledger.author_of:
            return _Effect("another watched author has this name")
        if old and not old.dormant and not old.owner.startswith(SOURCE_OWNER):
            return _Effect("an operator already watches the account")
        until = min(self._expires.timestamp(), ban.until or float("inf"))
        expires = datetime.fromtimestamp(until, UTC)
        now = self._now
        old = old or WatchEntry(name=account, accounts=(account,), owner="", reason="", added=now)
        entry = replace(
            old,
            owner=self._owner,
            reason=without_erased(ban.grounds, self._ledger) or "Banned by the site",
            expires=max(expires, old.expires or expires),
            banned=old.banned or datetime.fromtimestamp(ban.time or now.timestamp(), UTC),
            dormant_since=None,
        )
        return _Effect(f"watched until {entry.expires:%F}", put(entry))

    def _event(self, ban: Ban, account: str, detail: str) -> AuditEvent:
        """The audit log holds no account's name, so the reason has hashes for those known."""
        named = (self._known.resolve(word).matches for word in words_in(ban.grounds))
        names = {name: name for name in {account}.union(*named)}
        return AuditEvent(
            actor=self._actor,
            action="unban" if ban.lifted else "ban",
            subjects=(self._ledger.digest(account),),
            reason=with_erased_hashed(ban.grounds, self._ledger, names),
            detail=detail,
        )


def _release(ledger: LedgerView, entry: WatchEntry | None) -> _Effect:
    if entry is None:
        return _Effect("the account is not watched")
    if not entry.owner.startswith(SOURCE_OWNER):
        return _Effect("an operator owns its entry, which stays")
    if len(ledger.accounts_of[entry.name]) > 1:
        return _Effect("its entry has other accounts, and stays")
    return _Effect("no longer watched", remove(WatchEntry, entry.name))
