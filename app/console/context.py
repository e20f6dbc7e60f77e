"""The app context, which all requests share, and the context of one request."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from samehand.connectors.sources.directory import Directory
from samehand.console.activity import ActivityCache
from samehand.console.alert_reader import AlertReader
from samehand.console.audit import AuditStore
from samehand.console.errors import Conflict, Unavailable
from samehand.console.fetching import Fetcher
from samehand.console.races import OVERTAKEN, LogListener
from samehand.console.responses import Token
from samehand.console.store import AlertStore
from samehand.console.tokens import Tokens
from samehand.models.erasing import with_erased_hashed
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.names import NameIndex
from samehand.models.redaction import words_in
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change
from samehand.settings import Settings
from samehand.streams.backends.base import Backend
from samehand.streams.likeness.standing import StandingCrews
from samehand.streams.service.connector import Receiver
from samehand.streams.sqlite import Database

SAME_LOOKUP_SECONDS = 300  # a live page repeats its lookup, which is audited once in this time
MOST_AUDITED = 200  # accounts that one event names
_MOST_LOOKUPS = 10_000
_PAGE_WAIT_SECONDS = 0.15


class AppContext:
    """The backend, the settings and the console's stores, which all requests share."""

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
        self.crews = StandingCrews(backend.ledger, settings.retention_days)
        self.fetcher = Fetcher(directory, backend)
        self.ledger_lock = backend.ledger_lock
        self.cleaning = asyncio.Lock()  # so that one erasure rewrites each file only once
        self.unstored_names: set[str] = set()  # audited while the alerts' file was rewritten
        self.activity = ActivityCache(backend)
        self.on_audit: list[Callable[[Sequence[AuditEvent]], None]] = []  # told in the log's order
        self.receivers: dict[str, Receiver] = {}  # the sources that send to the console, by name
        self.lookups: dict[object, float] = {}
        self.url = ""  # where browsers find the console, once it listens
        self.local_url = ""  # and where commands on its own machine do

    @property
    def ledger(self) -> LedgerView:
        """The live replica of the ledger."""
        return self.backend.ledger

    async def handles(
        self, accounts: Iterable[str], wait: float | None = _PAGE_WAIT_SECONDS
    ) -> dict[str, str]:
        """Return accounts' handles: from the platform or, if it has none, from what was kept."""
        wanted = set(accounts)
        handles = {account: handle for handle, account in sampled_handles(self.ledger, wanted)}
        handles |= await self.reader.handles(wanted)
        with suppress(TimeoutError):  # a late answer is there for the next page
            handles |= await asyncio.wait_for(asyncio.shield(self.directory.handles(wanted)), wait)
        return handles

    async def masked(self, text: str, names: Sequence[str]) -> tuple[str, list[str]]:
        """Return the text with hashes for these names, their handles and other known accounts.

        Also return the accounts that the hashes stand for.
        """
        ledger, words = self.ledger, words_in(text)
        known = NameIndex([*ledger.entries, *ledger.author_of, *ledger.exemptions, *ledger.samples])
        accounts = {one: one for word in words for one in known.resolve(word).matches}
        accounts |= dict(await self.store.accounts_called(words))
        accounts |= {name: name for name in names}
        accounts |= {handle: name for name, handle in (await self.handles(names)).items()}
        return with_erased_hashed(text, ledger, accounts), list(accounts.values())


@dataclass(frozen=True)
class Action:
    """An audit event whose reason is yet to be masked, with the names behind its hashes."""

    event: AuditEvent
    names: Sequence[str]


@dataclass(frozen=True)
class RequestContext:
    """One request by the holder of a token."""

    app: AppContext
    token: Token
    in_browser: bool = False

    def action(
        self, action: str, *names: str, alert: str = "", reason: str | None = "", detail: str = ""
    ) -> Action:
        """Describe what the token's holder does, for `record`."""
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

    async def record(self, *actions: Action, changes: Sequence[Change] = ()) -> None:
        """Audit the actions, then make the changes. Nothing is done unaudited."""
        names = [name for action in actions for name in action.names]
        masked = {"": ""}
        for reason in {action.event.reason for action in actions} - {""}:
            masked[reason], named = await self.app.masked(reason, names)
            names += named
        events = [replace(action.event, reason=masked[action.event.reason]) for action in actions]
        with outage():
            await self.app.backend.write(changes, events)
        # No page waits for that, since the log's reader stores the events too. An assignment must,
        # or the next person would take the alert unasked.
        if self.app.store.is_compacting and all(event.action != "assign" for event in events):
            self.app.unstored_names.update(names)
        else:
            await self.app.audit.apply(events, None, set(names))

    async def change(self, action: Action, change: Change) -> None:
        """Record a change just decided from the ledger, unless another gets there first."""
        with LogListener(self.app.backend.on_change) as ledger:
            await self.record(action, changes=[change])
            rivals = [other for other in await ledger.before(change) if other.key == change.key]
        if rivals:
            first = min(rivals, key=lambda rival: rival.entry is not None)  # an erasure must stand
            detail = f"the {action.event.action} before this, since another came first"
            await self.record(
                self.action("withdraw", *action.names, detail=detail), changes=[first]
            )
            raise Conflict(OVERTAKEN)

    async def record_lookup(self, action: Action) -> None:
        """Audit a lookup, unless the same one was audited lately."""
        event, lookups, now = action.event, self.app.lookups, time.monotonic()
        key = (event.actor, event.action, event.subjects, event.alert, event.reason)
        if lookups.get(key, now) <= now:
            await self.record(action)
            if len(lookups) > _MOST_LOOKUPS:
                lookups.clear()
            lookups[key] = now + SAME_LOOKUP_SECONDS


def sampled_handles(ledger: LedgerView, accounts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield (handle, account) from the first and last post of each account's sample."""
    samples = filter(None, map(ledger.samples.get, accounts))
    ends = (post for one in samples for post in (*one.posts[:1], *one.posts[-1:]))
    return ((post.handle, post.account) for post in ends if post.handle)


@contextmanager
def outage() -> Iterator[None]:
    """Turn a backend's refusal into a 503, since it refuses only when it cannot be reached."""
    try:
        yield
    except UserError as error:
        raise Unavailable(str(error)) from error
