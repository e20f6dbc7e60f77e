"""From evidence to alerts: judges the promising accounts, and decides what to raise."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from msgspec.structs import asdict

from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.detector import Copy, Detector, Evidence, Match, PostFeatures
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.models.schema.alerts import Alert, Explanation, Kind, alert_id, when
from samehand.models.spreading import Start
from samehand.streams.stages.score import Arrivals, PrefilterState
from samehand.streams.state.account import Account, Raised
from samehand.streams.state.accounts import Accounts

STRONGER_BY = 100  # a pair alerts again when its false-alert rate falls this many times
MORE_COPIES_BY = 5

Findings = Sequence[Sequence[Match]]


class Candidates(NamedTuple):
    """What a batch of posts left to decide, each by its post's place in the batch."""

    copies: dict[int, tuple[Account, Post, Copy]]
    promising: dict[int, Account]
    evidence: list[Evidence]  # of the promising


class Judge:
    """Applies one model to one partition."""

    def __init__(
        self, detector: Detector, accounts: Accounts, ledger: LedgerView, start: Start
    ) -> None:
        self.prefilter = PrefilterState(detector, accounts, start)
        self._accounts = accounts
        self._ledger = ledger

    @property
    def detector(self) -> Detector:
        return self.prefilter.detector

    def follow(
        self,
        post_at: Callable[[int], Post],
        features: PostFeatures,
        arrivals: Arrivals,
        rate: float,
    ) -> Candidates:
        """Screens every post, and finds the accounts that reach a look with promise."""
        accounts, places, owners, counts = arrivals
        candidates = Candidates({}, {}, [])
        for copy in features.copies:
            at = int(places.searchsorted(copy.index))
            if copy.index in places[at : at + 1]:
                candidates.copies[at] = accounts[owners[at]], post_at(copy.index), copy
        looks, promising = self.prefilter.follow(features, arrivals, rate)
        columns = (one.tolist() for one in (looks, owners[looks], counts[looks], promising))
        for at, owner, count, passed in zip(*columns, strict=True):
            self._note_look(accounts[owner], count, passed)
            if passed:
                candidates.promising[at] = accounts[owner]
                candidates.evidence.append(self._evidence(accounts[owner], count))
        return candidates

    def decide(self, candidates: Candidates, findings: Findings, rate: float) -> list[Alert]:
        """`findings` are what the detector made of the docket's evidence."""
        found = [(at, self._copy_alert(*case)) for at, case in candidates.copies.items()]
        cases = zip(candidates.promising.items(), candidates.evidence, findings, strict=True)
        for (at, account), evidence, matches in cases:
            found.append(
                (at, self._style_alert(account, evidence, self._best(account, matches), rate))
            )
        return [alert for _, alert in sorted(found, key=lambda pair: pair[0]) if alert]

    def settle(self, accounts: Sequence[Account], rate: float) -> Candidates:
        """Looks at accounts between two looks. Candidates are judged on all their evidence."""
        candidates, promising = (
            Candidates({}, {}, []),
            self.prefilter.look_now(accounts, rate).tolist(),
        )
        for at, (account, passed) in enumerate(zip(accounts, promising, strict=True)):
            if passed or account.candidate_of:
                candidates.promising[at] = account
                candidates.evidence.append(self._evidence(account, account.count))
            self._note_look(account, account.count, passed)
            self._accounts.touch(account)
        return candidates

    def seek(
        self, accounts: Sequence[Account], authors: frozenset[str], rate: float
    ) -> list[Alert]:
        """Searches each account's latest posts for copies, and for these authors' styles."""
        windows = [self._accounts.evidence(one, one.count, WINDOW) for one in accounts]
        passed, features = self.prefilter.look_afresh(windows, rate)
        posts = [(one, post) for one, own in zip(accounts, windows, strict=True) for post in own]
        alerts = [
            self._copy_alert(*posts[copy.index], copy)
            for copy in features.copies
            if copy.watched not in posts[copy.index][0].copies
        ]
        promising = [*compress(accounts, passed)]
        for account in promising:
            self._note_look(account, account.looked, True)
            self._accounts.touch(account)
        for account, evidence, match in self._judge(promising):
            if match and match.watched in authors:
                alerts.append(self._style_alert(account, evidence, match, rate))
        return [*filter(None, alerts)]

    def best_matches(self, accounts: Sequence[Account]) -> list[Match | None]:
        return [match for _, _, match in self._judge(accounts)]

    def _note_look(self, account: Account, count: int, promising: bool) -> None:
        account.looked = count
        account.candidate_of = self.detector.version if promising else ""
        account.ranked |= promising

    def _evidence(self, account: Account, count: int) -> Evidence:
        return Evidence(self._accounts.evidence(account, count), count)

    def _judge(
        self, accounts: Sequence[Account]
    ) -> Iterable[tuple[Account, Evidence, Match | None]]:
        evidence = [self._evidence(account, account.count) for account in accounts]
        best = map(self._best, accounts, self.detector.judge(evidence))
        return zip(accounts, evidence, best, strict=True)

    def _best(self, account: Account, matches: Sequence[Match]) -> Match | None:
        return next((match for match in matches if self._may_link(account, match.watched)), None)

    def _may_link(self, account: Account, watched: str) -> bool:
        entry = self._ledger.entries.get(watched)
        if entry is None or (account.name, watched) in self._ledger.cleared:
            return False
        return not (entry.only_since_ban and self._seen_before_ban(account, watched))

    def _seen_before_ban(self, account: Account, watched: str) -> bool | None:
        banned = self._ledger.entries[watched].banned
        return account.first_seen < banned.timestamp() if banned and account.first_seen else None

    def _style_alert(
        self, account: Account, evidence: Evidence, match: Match | None, rate: float
    ) -> Alert | None:
        if match is None:
            return None
        limit = self._ledger.entries[match.watched].false_alert_rate or rate
        last = account.raised.get(alert_id("style", account.name, match.watched))
        if match.false_alert_rate > limit or (
            last and match.false_alert_rate * STRONGER_BY >= last.level
        ):
            return None
        why = self.detector.explain(evidence, match, self._ledger.posts_of(match.watched))
        return self._raise(
            "style",
            account,
            match.watched,
            match.false_alert_rate,
            evidence.posts,
            why,
            post_count=why.growth[-1].posts,
            score=match.score,
            false_alert_rate=match.false_alert_rate,
            extrapolated=match.extrapolated,
            likelihood_ratio=match.likelihood_ratio,
            strength=match.strength,
            naive_bayes=match.naive_bayes,
            linear=match.linear,
        )

    def _copy_alert(self, account: Account, post: Post, copy: Copy) -> Alert | None:
        source = (copy.account, copy.post_id)
        posts = self._ledger.posts_of(copy.watched)
        original = next((one for one in posts if (one.account, one.id) == source), None)
        if original is None or 0 < post.time < original.time:  # then the author is the copier
            return None
        if not self._may_link(account, copy.watched):
            return None
        copies = account.copies[copy.watched] = account.copies.get(copy.watched, 0) + 1
        last = account.raised.get(alert_id("copy", account.name, copy.watched))
        if last and copies < last.level * MORE_COPIES_BY:
            return None
        why = self.detector.explain_copy(post, original)
        return self._raise("copy", account, copy.watched, copies, [post], why, post_count=copies)

    def _raise(
        self,
        kind: Kind,
        account: Account,
        watched: str,
        level: float,
        posts: Sequence[Post],
        why: Explanation,
        **measures: Any,
    ) -> Alert:
        id_ = alert_id(kind, account.name, watched)
        revision = account.raised[id_].revision + 1 if id_ in account.raised else 1
        account.raised[id_] = Raised(revision, level)
        account.quotable = True
        self._accounts.touch(account)
        return Alert(
            id=id_,
            revision=revision,
            kind=kind,
            account=account.name,
            watched=watched,
            handle=posts[-1].handle,
            time=when(max(post.time for post in posts)),
            first_seen=when(account.first_seen),
            seen_before_ban=self._seen_before_ban(account, watched),
            model=self.detector.version,
            **measures,
            **asdict(why),
        )
