"""Work on the accounts that are already stored: backfill, finalising, retention and erasure.

Each long job is a generator of short steps, so that new posts can be scored between them.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import mmh3
import numpy as np

from samehand.models.corpus import MIN_BACKGROUND_POSTS
from samehand.models.detection.detector import Match
from samehand.models.parallel import runs_of
from samehand.models.schema.alerts import Alert
from samehand.streams.engine import Engine
from samehand.streams.stages.alert import Alerter
from samehand.streams.stages.sample import Sampler
from samehand.streams.stages.score import Cascade
from samehand.streams.state.account_batch import AccountBatch
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.store import State

Steps = Iterator[list[Alert]]

_FINALISED_AT_ONCE = 8192  # accounts, at the end of the input
_FINALISED_BETWEEN_BATCHES = 128  # live posts wait for a step, which takes about 20 ms
_PREFILTERED_AT_ONCE = 1024
_BETTER_KNOWN = 2  # an author is backfilled again with this many times the posts
_LOOSER = 1.2  # or at this many times the lowest rate that was in force since the last backfill
_RATE_STEP = math.log(1.05)  # a capped rate creeps, so smaller changes are not recorded


class Maintenance:
    """Runs the jobs for one partition. `rate` is the false-alert rate in force."""

    def __init__(
        self,
        state: State,
        accounts: Accounts,
        engine: Engine,
        stages: tuple[Sampler, Cascade, Alerter],
        rate: float,
    ) -> None:
        self.rate = rate
        self._state, self._accounts, self._engine = state, accounts, engine
        self._ledger = engine.ledger
        self._sampler, self._cascade, self._alerter = stages
        # By the keyed hash of each author's name: their posts then, and the lowest rate since.
        self._backfilled: dict[str, list[float]] = state.get("backfilled", {})
        self._backfill: Steps = iter(())
        self._is_searching = False
        self._checked: object = None
        self._erasures_done: set[str] = set()
        if state.get("sought"):  # format 1 kept the authors' names here
            state.set("sought", {})

    def backfill(self) -> Steps:
        """Searches the stored accounts for authors who are new or twice as well known.

        A looser rate counts too. A search that was left unfinished goes on first.
        """
        if self._is_searching:
            self._accounts.flush()  # or which new accounts it lists would depend on the caches
        yield from chain(self._backfill)  # unwrapped, it would close along with this generator
        self._is_searching = False
        inputs = self._engine.generation, round(math.log(self.rate) / _RATE_STEP)
        if inputs != self._checked:
            self._checked, self._backfill = inputs, self._search()
            yield from self.backfill()

    def note_unscored(self) -> None:
        """Notes that posts came with no model, so that the next one searches for every author."""
        self._record_backfilled({})

    def finalise(self, silent_since: float = math.inf) -> Steps:
        """Tests the accounts that fell silent between two tests, and older models' candidates."""
        version = self._engine.detector.revision if self._engine.detector else None
        step = _FINALISED_AT_ONCE if silent_since == math.inf else _FINALISED_BETWEEN_BATCHES
        names = self._accounts.to_finalise(version, step) if version else ()
        for accounts in self._may_alert(names):
            silent = accounts.select(accounts.last_arrivals() < silent_since)
            if detector := self._engine.detector:
                rate = self._engine.prefilter_rate(self.rate)
                # Threads verify one part while the next is prefiltered.
                parts = map(silent.select, runs_of(np.arange(len(silent)), _PREFILTERED_AT_ONCE))
                found = [self._cascade.score_now(detector, part, rate) for part in parts]
                yield [alert for one in found for alert in self._alerter.alerts(one, self.rate)]

    def widen_cohort(self) -> Steps:
        """Lets accounts with few posts into the cohort, for when no model can be made without."""
        for accounts in self._may_alert(self._accounts.names()):
            for name, count in zip(accounts.names, accounts.counts().tolist(), strict=True):
                if count >= MIN_BACKGROUND_POSTS:
                    self._sampler.note_milestone(name, count)
            yield []

    def ranking(self) -> Iterator[tuple[str, Match]]:
        """Yields the best match of every account that has evidence, on all of that."""
        if detector := self._engine.detector:
            for accounts in self._may_alert(self._accounts.names()):
                found = self._cascade.verify(detector, accounts, accounts.counts())
                best = map(self._alerter.best_match, found.names, found.matches)
                yield from ((n, match) for n, match in zip(found.names, best, strict=True) if match)

    def expire(self, cutoff: float) -> Steps:
        """Removes the posts of unwatched accounts that arrived before `cutoff`."""
        self._accounts.flush()
        for names in self._state.accounts_arrived_before(cutoff):
            self._accounts.trim()
            unwatched = [name for name in names if name not in self._ledger.author_of]
            self._cascade.discard(unwatched)
            for account in self._accounts.get_all(unwatched):
                self._accounts.remove_posts(account, 0, account.arrived_before(cutoff))
                self._sampler.note_loss(account.name, "its posts expired")
                if not account.kept:
                    account.count = account.tested = 0
                    if not account.quotable:
                        self._accounts.remove(account)
            yield []

    def remove_forgotten(self) -> None:
        """Removes the accounts that the ledger has erased since the last call."""
        if self._erasures_done >= self._ledger.erasures.keys():
            return
        self._erasures_done = set(self._ledger.erasures)
        digest = mmh3.hash_bytes("".join(sorted(self._erasures_done))).hex()
        if self._state.get("erasures_done") != digest:
            self._state.set("erasures_done", digest)
            # The ledger names them only by a keyed hash, so every name must be hashed.
            erased = filter(self._ledger.is_erased, chain.from_iterable(self._accounts.names()))
            for account in self._accounts.get_all(list(erased)):
                self._accounts.remove(account)
                self._state.compact_at_commit()

    def _search(self) -> Steps:
        due, done = set(), {}
        for digest, (name, size, own_rate) in self._engine.authors.items():
            rate = own_rate or self.rate
            known, lowest = self._backfilled.get(digest, (0, 0))
            if size >= _BETTER_KNOWN * known or rate >= _LOOSER * lowest:
                due.add(name)
                done[digest] = [size, rate]
            else:
                done[digest] = [known, min(lowest, rate)]
        self._is_searching = bool(due)
        for accounts in self._may_alert(self._accounts.names() if due else ()):
            if (detector := self._engine.detector) is None:
                return
            found = self._cascade.search(detector, accounts, self._engine.prefilter_rate(self.rate))
            yield self._alerter.alerts(found, self.rate, backfill=due)
        self._record_backfilled(done)

    def _record_backfilled(self, done: dict[str, list[float]]) -> None:
        if done != self._backfilled:
            self._backfilled = done
            self._state.set("backfilled", done)

    def _may_alert(self, names: Iterable[list[str]]) -> Iterator[AccountBatch]:
        """Yields those of the accounts that have evidence and may alert."""
        for some in names:
            self._accounts.trim()
            watched, exempt = self._ledger.author_of, self._ledger.exemptions
            free = [name for name in some if name not in watched and name not in exempt]
            accounts = AccountBatch.open(self._accounts, free)
            yield accounts.select(np.flatnonzero(accounts.counts()))
