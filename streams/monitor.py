"""All that happens to one partition's records. It is synchronous, and an agent drives it."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count, pairwise

import mmh3
import numpy as np
from msgspec.structs import replace

from samehand.models.corpus import MIN_BACKGROUND_POSTS
from samehand.models.detection.detector import Detector, Match
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Delete, Edit, Erase, Post, Record
from samehand.models.schema.alerts import Notice, Redaction
from samehand.models.schema.ledger import Change
from samehand.models.spreading import WHEN_NEEDED, Start
from samehand.streams.stages.alert import Candidates, Judge
from samehand.streams.stages.featurise import KEPT_CHARS, Amendment, Batch, Posts, SubBatch
from samehand.streams.stages.ingest import admit
from samehand.streams.stages.sample import COHORT_STEP, Sampler, last_milestone
from samehand.streams.stages.score import Arrivals
from samehand.streams.state.account import Account, hash_ids
from samehand.streams.state.accounts import CACHE_BYTES, Accounts
from samehand.streams.state.store import Row, State
from samehand.streams.state.tombstones import ANY_TIME

Finish = Callable[[], list[Notice]]

_SETTLED = 4096  # accounts at a time: one step is judged while the next is looked at


class Monitor:
    """To lose nothing, callers commit in this order: notices, samples and state, input position."""

    def __init__(
        self,
        state: State,
        ledger: LedgerView,
        rate: float,
        *,
        journal: bool = False,
        cache_bytes: int = CACHE_BYTES,
        start: Start = WHEN_NEEDED,
    ) -> None:
        self.rate = rate
        self.counts: Counter[str] = Counter()  # posts, edits, deletes, erasures, new accounts
        self.skipped: Counter[str] = Counter()  # posts, by reason
        self.accounts = Accounts(state, journal=journal, cache_bytes=cache_bytes, start=start)
        self._start = start
        self._state = state
        self._ledger = ledger
        self._sampler = Sampler(self.accounts, ledger)
        self._judge: Judge | None = None
        self._erasures_done: set[str] = set()

    @property
    def detector(self) -> Detector | None:
        return self._judge.detector if self._judge else None

    def use(self, detector: Detector | None) -> None:
        """Swaps in a model. With none, evidence is held until `seek` can judge it."""
        if detector and self._judge and self._judge.detector.version == detector.version:
            self._judge.prefilter.detector = detector
        else:
            parts = self.accounts, self._ledger, self._start
            self._judge = Judge(detector, *parts) if detector else None

    def observe(self, records: Sequence[Record], now: float) -> list[Notice]:
        """Takes records in. One that was taken before changes nothing."""
        return self.begin(Batch(self.detector).add(records), now)()

    def begin(self, batch: Batch, now: float) -> Finish:
        """Observes as far as the judging, which it starts. The finish must come next."""
        self._remove_forgotten()
        self.counts["posts"] += sum(one.size for one in batch.sub_batches)
        finish_first = self._take(batch.sub_batches[0], int(now))

        def finish() -> list[Notice]:
            notices = finish_first()
            for later in batch.sub_batches[1:]:
                notices += self._take(later, int(now))()
            notices += self._amend(batch.unaddressed, int(now))
            self.accounts.trim()
            return notices

        return finish

    def share(self) -> list[Change]:
        """The samples that this partition must publish in the ledger."""
        self._remove_forgotten()
        changes = self._sampler.share()
        self.accounts.trim()
        return changes

    def flush(self) -> list[Row]:
        """Writes to the state. With a journal, returns the rows written since the last call."""
        self.accounts.flush()
        return self.accounts.take_journal()

    def seek(self) -> Iterator[list[Notice]]:
        """Searches the accounts already seen for authors that are new, or twice as well known."""
        if self._judge is None:
            return
        sought: dict[str, int] = self._state.get("sought", {})
        authors = set(self._judge.detector.authors).difference(self._judge.detector.sketched)
        known = {name: len(self._ledger.posts_of(name)) for name in sorted(authors)}
        new = frozenset(name for name, size in known.items() if size >= 2 * sought.get(name, 0))
        if new:
            for accounts in self._suspects(self._stored(State.accounts)):
                if self._judge is None:
                    return
                yield list(self._judge.seek(accounts, new, self.rate))
        done = {name: size if name in new else sought[name] for name, size in known.items()}
        if done != sought:
            self._state.set("sought", done)

    def settle(self) -> Iterator[list[Notice]]:
        """At the end of input, judges posts since the last look, and older models' candidates."""
        if judge := self._judge:
            for accounts in self._suspects(self.accounts.unsettled_by(judge.detector.version)):
                steps = [accounts[at : at + _SETTLED] for at in range(0, len(accounts), _SETTLED)]
                pending = [self._verifier(judge, judge.settle(one, self.rate)) for one in steps]
                yield from (finish() for finish in pending)

    def ranking(self) -> Iterator[tuple[str, Match]]:
        """The best match of each account that has had a candidate, on all its evidence."""
        if judge := self._judge:
            for accounts in self._suspects(self._stored(State.accounts_ranked)):
                for account, match in zip(accounts, judge.best_matches(accounts), strict=True):
                    if match:
                        yield account.name, match

    def widen_cohort(self) -> None:
        """Lets accounts with few posts into the cohort, for when no more posts will come."""
        for accounts in self._suspects(self._stored(State.accounts)):
            for account in accounts:
                if account.count >= MIN_BACKGROUND_POSTS:
                    self._sampler.note_milestone(account.name, account.count)

    def expire(self, cutoff: float) -> Iterator[None]:
        """Removes the posts of unwatched accounts that arrived before `cutoff`, in steps."""
        for accounts in self._steps(self._stored(State.accounts_arrived_before, cutoff)):
            for account in accounts:
                if account.name in self._ledger.author_of:
                    continue
                self.accounts.remove_posts(account, 0, account.arrived_before(cutoff))
                self._note_loss(account.name, "its posts expired")
                if not account.kept:
                    account.count = account.looked = 0
                    if not account.quotable:
                        self.accounts.remove(account)
            yield

    def _take(self, sub_batch: SubBatch, now: int) -> Finish:
        decide: Finish = list
        if sub_batch.size:
            posts = sub_batch.posts(self.detector)
            decide = self._prefilter(posts, self._admit(posts, now))
            self.accounts.write_pages()
        return lambda: decide() + self._amend(sub_batch.amendments, now)

    def _admit(self, posts: Posts, now: int) -> Arrivals:
        """Keeps the new posts, and returns those that are evidence."""
        ledger, known = self._ledger, self.accounts.load(posts.names)
        accounts = [known.get(name) or Account(name, now) for name in posts.names]
        names = enumerate(posts.names if ledger.erasures else ())
        forgotten = [at for at, name in names if name not in known and ledger.is_erased(name)]
        places, bounds, earliest_times, packed_posts, skipped = admit(
            posts, accounts, forgotten, self.accounts, now
        )
        self.skipped += skipped
        live = ~posts.columns.history[places]
        totals = np.append(0, live.cumsum())
        before = np.array([account.count for account in accounts]) - totals[bounds[:-1]]
        suspects = np.ones(len(accounts), np.bool_)
        runs = pairwise(bounds.tolist()), np.diff(totals[bounds]).tolist(), earliest_times
        for at, account, (start, stop), written, earliest in zip(count(), accounts, *runs):
            if start == stop:
                continue
            if (name := account.name) not in known:
                self.accounts.add(account)
            self.accounts.keep(account, packed_posts, start, stop)
            account.count += written
            if earliest < (account.first_seen or math.inf):
                account.first_seen = earliest
            if written < stop - start:
                self._sampler.note_history(account)
            if written and (name in ledger.author_of or name in ledger.exemptions):
                account.looked, suspects[at] = account.count, False
                self._note_change(name)
        owners = posts.columns.owners
        counts = np.zeros(len(owners), np.intp)
        counts[places] = (before[owners[places]] + totals[1:]) * (live & suspects[owners[places]])
        evidence = np.flatnonzero(counts)
        return Arrivals(accounts, evidence, owners[evidence], counts[evidence])

    def _prefilter(self, posts: Posts, arrivals: Arrivals) -> Finish:
        accounts, _, owners, counts = arrivals
        self.counts["new accounts"] += int(np.count_nonzero(counts == 1))
        due = counts % COHORT_STEP == 0
        for owner, written in zip(owners[due].tolist(), counts[due].tolist(), strict=True):
            if written == last_milestone(written):
                self._sampler.note_milestone(accounts[owner].name, written)
        judge = self._judge
        if not len(counts):
            return list
        if judge is None or posts.features is None:
            self._state.set("sought", {})  # so the next model searches them for every author
            return list
        return self._verifier(judge, judge.follow(posts.post, posts.features, arrivals, self.rate))

    def _verifier(self, judge: Judge, candidates: Candidates) -> Finish:
        findings, rate = self._start(judge.detector.judge, candidates.evidence), self.rate
        return lambda: [*judge.decide(candidates, findings(), rate)]

    def _amend(self, amendments: Sequence[Amendment], now: int) -> list[Notice]:
        self.accounts.load([one.account for one in amendments])
        notices: list[Notice] = []
        for amendment in amendments:
            match amendment:
                case Edit():
                    notices += self._edit(amendment.post, now)
                case Delete():
                    notices += self._delete(amendment, now)
                case Erase():
                    notices += self._erase(amendment.account)
        return notices

    def _open(self, name: str, now: int) -> Account | None:
        account = self.accounts.get(name)
        if account is None and not self._ledger.is_erased(name):
            self.accounts.add(account := Account(name, now))
        return account

    def _edit(self, post: Post, now: int) -> list[Notice]:
        self.counts["edits"] += 1
        account = self.accounts.get(post.account)
        if account and (at := account.position_of(post.id)) is not None:
            old = self.accounts.kept_posts(account)[at]
            if old.text == post.text[:KEPT_CHARS]:
                return []
            self.accounts.remove_posts(account, at, at + 1)
            self._note_change(account.name)
            post = replace(post, history=old.history)
        return self._take(Batch(self.detector).add([post]).sub_batches[0], now)()

    def _delete(self, delete: Delete, now: int) -> list[Notice]:
        self.counts["deletes"] += 1
        notices: list[Notice] = []
        # An account is opened even for this, since a delete may overtake its post.
        name, tombstones = delete.account, self.accounts.tombstones
        owners = [self._open(name, now)] if name else self.accounts.owners(delete.id)
        if not owners:
            tombstones.add_unclaimed(nobody := self.accounts.nobody(), delete.id)
            self.accounts.touch(nobody)
        for account in filter(None, owners):
            times: Sequence[float] = ANY_TIME
            if (at := account.position_of(delete.id)) is not None:
                times = [post.time for post in self.accounts.remove_posts(account, at, at + 1)]
            tombstones.add(account, hash_ids([delete.id]).tobytes(), times)
            self.accounts.touch(account)
            self._note_loss(account.name, "its posts were deleted")
            if self._is_quotable(account):
                notices.append(Redaction(account.name, delete.id))
        return notices

    def _erase(self, name: str) -> list[Notice]:
        self.counts["erasures"] += 1
        account = self.accounts.get(name)
        if account is None:
            return []
        self.accounts.remove(account)
        self._note_loss(name, "its owner deleted the account")
        return [Redaction(name)] if self._is_quotable(account) else []

    def _remove_forgotten(self) -> None:
        """The ledger names a forgotten account only by a keyed hash, so all must be hashed."""
        if self._erasures_done >= self._ledger.erasures.keys():
            return
        self._erasures_done = set(self._ledger.erasures)
        digest = mmh3.hash_bytes("".join(sorted(self._erasures_done))).hex()
        if self._state.get("erasures_done") == digest:
            return
        self._state.set("erasures_done", digest)
        for names in self._stored(State.accounts):
            for account in self.accounts.get_all(list(filter(self._ledger.is_erased, names))):
                self.accounts.remove(account)

    def _is_quotable(self, account: Account) -> bool:
        return account.quotable or account.name in self._ledger.author_of

    def _note_change(self, name: str) -> None:
        self._sampler.note_change(name)
        if self._judge:
            self._judge.prefilter.forget(name)

    def _note_loss(self, name: str, reason: str) -> None:
        self._sampler.note_loss(name, reason)
        self._note_change(name)

    def _stored(
        self, query: Callable[..., Iterator[list[str]]], *given: float
    ) -> Iterator[list[str]]:
        self.accounts.flush()
        return query(self._state, *given)

    def _steps(self, names: Iterator[list[str]]) -> Iterator[list[Account]]:
        for some in names:
            self.accounts.trim()
            yield self.accounts.get_all(some)

    def _suspects(self, names: Iterator[list[str]]) -> Iterator[list[Account]]:
        """Those of the accounts that have evidence and may alert."""
        ledger = self._ledger
        for accounts in self._steps(names):
            watched, exempt = ledger.author_of, ledger.exemptions
            yield [
                a for a in accounts if a.count and a.name not in watched and a.name not in exempt
            ]
