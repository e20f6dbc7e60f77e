"""Chooses which of a partition's posts every worker learns from."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

import mmh3
import msgspec

from samehand.models.corpus import (
    MAX_BACKGROUND_ACCOUNTS,
    MAX_BACKGROUND_POSTS,
    MAX_COHORT_ACCOUNTS,
    MIN_BACKGROUND_ACCOUNTS,
    MIN_BACKGROUND_POSTS,
)
from samehand.models.detection.alpha_spending import MAX_EVIDENCE, WINDOW
from samehand.models.detection.cohort import COHORT_CHARS
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.models.schema.ledger import Change, Role, Sample, put, remove
from samehand.streams.state.account import Account
from samehand.streams.state.accounts import NEWEST_POSTS, Accounts

MAX_SAMPLE_BYTES = 600_000  # a sample is one Kafka record
COHORT_STEP = 10
_COHORT_TURNOVER = 64  # once the cohort is full, one new account in this many replaces its oldest
_LONG_SHARE = 8  # one cohort account in this many is followed past its first window
_GAUGED = 50  # accounts
_SPARE = 1.4
_RENEWAL = 2 * MAX_EVIDENCE  # often enough that a sample holds only posts that are still kept


def last_milestone(count: int) -> int:
    """The count of posts at which an account's sample was last due."""
    if count >= _RENEWAL:
        return count - count % _RENEWAL
    return next((n for n in (MAX_EVIDENCE, 2 * WINDOW, WINDOW, COHORT_STEP) if n <= count), count)


class Sampler:
    def __init__(self, accounts: Accounts, ledger: LedgerView) -> None:
        self._accounts = accounts
        self._ledger = ledger
        self._reconciled = -1
        self._renewed: set[str] = set()
        self._with_history: dict[str, int] = {}
        self._newcomers: dict[str, None] = {}
        self._lost: dict[str, str] = {}
        self._thin_background = True

    def note_history(self, account: Account) -> None:
        self._with_history[account.name] = account.kept
        self.note_change(account.name)

    def note_milestone(self, name: str, count: int) -> None:
        self._newcomers[name] = None
        if count <= WINDOW or count >= _RENEWAL or self._is_followed(name):
            self.note_change(name)

    def note_change(self, name: str) -> None:
        self._renewed.add(name)

    def note_loss(self, name: str, reason: str) -> None:
        self._lost[name] = reason
        self.note_change(name)

    def share(self) -> list[Change]:
        """The changes that bring the ledger's samples up to date with these accounts."""
        ledger = self._ledger
        roles: dict[str, Role | None] = {}
        if reconciling := self._reconciled != ledger.revision:
            self._reconciled = ledger.revision
            roles.update(self._reconcile())
        for name in sorted(self._renewed):
            if role := ledger.assigned_role(name):
                roles[name] = role
            elif name in ledger.samples:
                roles.setdefault(name, ledger.samples[name].role)
        if self._with_history or reconciling:
            roles.update(self._choose_background(roles))
        if self._newcomers:
            roles.update(self._choose_cohort(roles))
        changes = [change for name, role in roles.items() if (change := self._change(name, role))]
        for notes in (self._renewed, self._with_history, self._newcomers, self._lost):
            notes.clear()
        return changes

    def _reconcile(self) -> Iterator[tuple[str, Role | None]]:
        ledger = self._ledger
        for name, sample in ledger.samples.items():
            if ledger.is_erased(name):
                yield name, None
            elif ledger.has_wrong_role(sample):
                yield name, ledger.assigned_role(name)
        for name in (*ledger.author_of, *ledger.negatives):
            if name not in ledger.samples:
                yield name, ledger.assigned_role(name)

    def _members(self, role: Role, roles: dict[str, Role | None]) -> list[Sample]:
        samples = self._ledger.samples.values()
        return [one for one in samples if one.role == role == roles.get(one.account, role)]

    def _choose_background(self, roles: dict[str, Role | None]) -> dict[str, Role | None]:
        """Accounts with a whole window come first; among those the choice is by hash."""
        members = {one.account: len(one.posts) for one in self._members("background", roles)}
        sizes = members | {
            name: kept
            for name, kept in self._with_history.items()
            if kept >= MIN_BACKGROUND_POSTS and not self._ledger.assigned_role(name)
        }
        ranked = list(sizes)
        if len(ranked) > MAX_BACKGROUND_ACCOUNTS:
            ranked.sort(key=lambda name: (-min(sizes[name], WINDOW), mmh3.hash(name), name))
        chosen = ranked[:MAX_BACKGROUND_ACCOUNTS]
        self._thin_background = len(chosen) < MIN_BACKGROUND_ACCOUNTS
        return _turnover("background", members, chosen)

    def _choose_cohort(self, roles: dict[str, Role | None]) -> dict[str, Role | None]:
        samples = sorted(self._members("cohort", roles), key=attrgetter("joined", "account"))
        members = [sample.account for sample in samples]
        chosen = members.copy()
        room = min(max(_cohort_room(samples), len(members)), MAX_COHORT_ACCOUNTS)
        for name in self._newcomers:
            if name in roles or name in self._ledger.samples:
                continue
            if len(chosen) < room or mmh3.hash(name) % _COHORT_TURNOVER == 0:
                chosen.append(name)
        return _turnover("cohort", members, chosen[-room:])

    def _change(self, name: str, role: Role | None) -> Change | None:
        old = self._ledger.samples.get(name)
        account = self._accounts.get(name)
        if role is not None and account is None and name not in self._lost:
            return None  # another partition holds it, or none does
        posts = self._posts(account, role) if role and account else ()
        if old and posts and (old.role, old.posts) == (role, posts):
            return None
        if role is None or (role != "watched" and len(posts) < MIN_BACKGROUND_POSTS):
            return remove(Sample, name) if old else None
        if role == "watched" and account and not account.quotable:
            account.quotable = True
            self._accounts.touch(account)
        joined = old.joined if old else posts[-1].time if posts else 0.0
        emptied = "" if posts else self._lost.get(name, old.emptied if old else "")
        new = Sample(account=name, role=role, posts=posts, joined=joined, emptied=emptied)
        return None if new == old else put(new)

    def _posts(self, account: Account, role: Role) -> tuple[Post, ...]:
        if role == "cohort":
            posts = self._cohort_posts(account)
        else:
            posts = self._accounts.kept_posts(account)
        posts.sort(key=attrgetter("time"))
        most = NEWEST_POSTS if role in ("watched", "cohort") else MAX_BACKGROUND_POSTS
        return _newest_that_fit(posts[-most:])

    def _is_followed(self, name: str) -> bool:
        return self._thin_background or mmh3.hash(name, seed=1) % _LONG_SHARE == 0

    def _cohort_posts(self, account: Account) -> list[Post]:
        most = MAX_EVIDENCE if self._is_followed(account.name) else WINDOW
        count = last_milestone(account.count)
        return self._accounts.evidence(
            account, count if count >= _RENEWAL else min(count, most), most
        )


def _cohort_room(members: list[Sample]) -> int:
    """Where posts are long, little more is kept than a detector has time to score."""
    sizes = [len(post.text) for sample in members[:_GAUGED] for post in sample.posts] or [1]
    room = int(_SPARE * COHORT_CHARS * len(sizes) / (WINDOW * sum(sizes)))
    return max(room, MAX_BACKGROUND_ACCOUNTS)


def _turnover(role: Role, members: Iterable[str], chosen: list[str]) -> dict[str, Role | None]:
    before, after = set(members), set(chosen)
    leaving: dict[str, Role | None] = dict.fromkeys(sorted(before - after))
    return leaving | {name: role for name in chosen if name not in before}


def _newest_that_fit(posts: list[Post]) -> tuple[Post, ...]:
    while len(posts) > 1 and len(msgspec.msgpack.encode(posts)) > MAX_SAMPLE_BYTES:
        del posts[: len(posts) // 10 + 1]
    return tuple(posts)
