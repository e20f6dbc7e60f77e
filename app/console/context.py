"""What every operation works with: the service, the console's stores, and who is asking."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from samehand.connectors.sources.directory import Directory
from samehand.console.alert_reader import AlertReader
from samehand.console.audit import AuditStore
from samehand.console.errors import Unavailable
from samehand.console.fetching import Fetcher
from samehand.console.responses import Token
from samehand.console.store import AlertStore
from samehand.console.tokens import Tokens
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.redaction import substitute, words_in
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change
from samehand.settings import Settings
from samehand.streams.backends.base import Backend
from samehand.streams.sqlite import Database

SAME_LOOKUP_SECONDS = 300  # a live page repeats its lookup, which is audited once in this time
_MOST_LOOKUPS = 10_000
_PAGE_WAIT_SECONDS = 0.15


class AppContext:
    def __init__(
        self,
        backend: Backend,
        settings: Settings,
        directory: Directory,
        alerts: Database,
        tokens: Database,
    ) -> None:
        self.backend = backend
        self.settings = settings
        self.directory = directory
        self.tokens = Tokens(tokens)
        # A position means nothing in another log, as after a move from embedded to Kafka.
        logs = settings.kafka.prefix if settings.kafka.broker else ""
        self.store = AlertStore(alerts, backend.ledger, f"{logs}.notices")
        self.audit = AuditStore(alerts, backend.ledger, f"{logs}.audit")
        self.reader = AlertReader(alerts)
        self.fetcher = Fetcher(directory, backend)
        self.ledger_lock = asyncio.Lock()  # held from reading the roster to writing the change
        self.lookups: dict[object, float] = {}
        self.url = ""  # where browsers find the console, once it listens
        self.local_url = ""  # and where commands on its own machine do

    @property
    def ledger(self) -> LedgerView:
        return self.backend.ledger

    async def handles(
        self, accounts: Iterable[str], wait: float | None = _PAGE_WAIT_SECONDS
    ) -> dict[str, str]:
        """The platform's word comes first. A banned account's handle lives on in what was kept."""
        wanted, samples = set(accounts), self.ledger.samples
        kept = (samples[account].posts for account in wanted & samples.keys())
        ends = (post for posts in kept for post in (*posts[:1], *posts[-1:]))
        handles = {post.account: post.handle for post in ends if post.handle}
        handles |= await self.reader.handles(wanted)
        with suppress(TimeoutError):  # a late answer is there for the next page
            handles |= await asyncio.wait_for(asyncio.shield(self.directory.handles(wanted)), wait)
        return handles

    async def masked(self, text: str, names: Sequence[str]) -> tuple[str, list[str]]:
        """The text with hashes for these names, their handles and any other account known here.

        Also gives the accounts that the hashes stand for.
        """
        ledger, words = self.ledger, words_in(text)
        tables = (ledger.entries, ledger.author_of, ledger.exemptions, ledger.samples)
        accounts = {word: word for word in words if any(word in table for table in tables)}
        accounts |= await self.store.accounts_among(words)
        accounts |= {name: name for name in names}
        accounts |= {handle: name for name, handle in (await self.handles(names)).items()}
        text = substitute(text, accounts, lambda word: f"#{ledger.digest(accounts[word])}")
        return text, list(accounts.values())


@dataclass(frozen=True)
class RequestContext:
    """One request by the holder of a token."""

    app: AppContext
    token: Token

    def action(
        self, action: str, *names: str, alert: str = "", reason: str | None = "", detail: str = ""
    ) -> "Action":
        ledger = self.app.ledger
        event = AuditEvent(
            actor=self.token.name,
            action=action,
            subjects=tuple(map(ledger.digest, dict.fromkeys(names))),
            alert=alert and ledger.digest(alert),
            reason=reason or "",
            detail=detail,
        )
        return Action(event, names)

    async def record(self, *acts: "Action", changes: Sequence[Change] = ()) -> None:
        """Audits the acts and makes the changes. If the log cannot be written, nothing is done."""
        names = [name for act in acts for name in act.names]
        masked = {"": ""}
        for reason in {act.event.reason for act in acts} - {""}:
            masked[reason], named = await self.app.masked(reason, names)
            names += named
        events = [replace(act.event, reason=masked[act.event.reason]) for act in acts]
        with outage():
            await self.app.backend.write(changes, events)
        await self.app.audit.apply(events, None, set(names))

    async def record_lookup(self, act: "Action") -> None:
        event, lookups, now = act.event, self.app.lookups, time.monotonic()
        key = (event.actor, event.action, event.subjects, event.alert, event.reason)
        if lookups.get(key, now) <= now:
            await self.record(act)
            if len(lookups) > _MOST_LOOKUPS:
                lookups.clear()
            lookups[key] = now + SAME_LOOKUP_SECONDS


@dataclass(frozen=True)
class Action:
    """An audit event whose reason is yet to be masked, with the names behind its hashes."""

    event: AuditEvent
    names: Sequence[str]


@contextmanager
def outage() -> Iterator[None]:
    """The backend refuses only when it cannot be reached, which is no fault of the request's."""
    try:
        yield
    except UserError as error:
        raise Unavailable(str(error)) from error
