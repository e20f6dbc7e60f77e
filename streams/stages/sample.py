"""The sample stage: chooses which of a partition's posts every worker learns from.

A sample is a function of its account's kept posts, and accounts are offered to the reservoir in
the order of the input. So the ledger ends the same however often the samples are shared, as long
as `reservoir_capacity` stays the same.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter

import mmh3
import msgspec
import numpy as np

from samehand.models.compiled import Flags, Indices
from samehand.models.corpus import (
    MAX_BACKGROUND_ACCOUNTS,
    MAX_BACKGROUND_POSTS,
    MIN_BACKGROUND_POSTS,
    SAMPLE_SIZES,
    reservoir_capacity,
)
from samehand.models.detection.alpha_spending import MAX_EVIDENCE, WINDOW
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.models.reservoir import Reservoir
from samehand.models.schema.ledger import Change, Role, Sample, put, remove
from samehand.models.text.sketches import sketches
from samehand.streams.model_manager import erasure_marks
from samehand.streams.state.account import Account
from samehand.streams.state.accounts import NEWEST_POSTS, Accounts

MAX_SAMPLE_BYTES = 600_000  # a sample is one Kafka record
_SKETCHED_POSTS = SAMPLE_SIZES[0]
_IS_SAMPLE_SIZE = np.isin(range(MAX_EVIDENCE + 2), SAMPLE_SIZES)
_MAX_COHORT_SAMPLE_BYTES = 40_000  # bounds the ledger where posts are long
_LONG_SHARE = 8  # one cohort account in this many is followed past its first window

_encode = msgspec.msgpack.Encoder().encode
_Roles = dict[str, Role | None]  # None removes an account's sample


def are_milestones(counts: Indices) -> Flags:
    """Returns at which counts of posts an account's sample is due."""
    return np.asarray(_IS_SAMPLE_SIZE.take(counts, mode="clip") | (counts % MAX_EVIDENCE == 0))


def _last_milestone(count: int) -> int:
    """Returns the count of posts at which an account's sample was last due.

    A long account's sample is renewed often enough to hold only posts that are still kept.
    """
    if count >= MAX_EVIDENCE:
        return count - count % MAX_EVIDENCE
    return max((size for size in SAMPLE_SIZES if size <= count), default=count)


class Sampler:
    """Notes what happens to a partition's accounts, and turns it into changes to the ledger.

    Where the feed is `live`, posts' dates are checked against their times of arrival.
    """

    def __init__(self, accounts: Accounts, ledger: LedgerView, *, live: bool = True) -> None:
        self._live = live
        self._accounts = accounts
        self._ledger = ledger
        self._reconciled = -1
        self._reservoir = Reservoir({})  # kept, since making it took most of a checkpoint
        self._changed: set[str] = set()
        self._with_history: dict[str, int] = {}
        self._offers: list[tuple[str, float, float]] = []
        self._losses: dict[str, str] = {}
        self._removed: set[tuple[str, str | None]] = set()
        self._erased = Counter[str]()

    def note_history(self, name: str, kept: int) -> None:
        """Notes that an account has gained imported posts, and now keeps so many."""
        self._with_history[name] = kept
        self.note_change(name)

    def note_milestone(self, name: str, count: int, time: float = 0, now: float = math.inf) -> None:
        """Notes that an account wrote its post number `count` at `time`, which arrived `now`."""
        self._offers.append((name, time, now if self._live else math.inf))
        if count != 2 * WINDOW or _is_followed(name) or name in self._ledger.negatives:
            self.note_change(name)

    def note_change(self, name: str) -> None:
        """Notes that an account's posts have changed."""
        self._changed.add(name)

    def note_loss(self, name: str, reason: str, post_id: str | None = None) -> None:
        """Notes that one post is gone, or with no id, all that the account no longer keeps."""
        self._losses[name] = reason
        self._removed.add((name, post_id))
        self.note_change(name)

    def note_erasure(self, name: str) -> None:
        """Notes that an account's owner has deleted it, whether or not any of it is kept here."""
        self._erased[name] += 1

    def share(self) -> list[Change]:
        """Returns the changes that bring the ledger's samples up to date with these accounts."""
        ledger = self._ledger
        roles: _Roles = {}
        if reconciling := self._reconciled != ledger.roles_revision:
            self._reconciled = ledger.roles_revision
            roles.update(self._reconcile())
        for name in sorted(self._changed):
            if role := ledger.assigned_role(name):
                roles[name] = role
            elif name in ledger.samples:
                roles.setdefault(name, ledger.samples[name].role)
        if self._with_history or reconciling:
            roles.update(self._choose_background(roles))
        roles.update(self._release_background(roles))
        joined = self._choose_cohort(roles) if self._offers else {}
        self._accounts.load([name for name, role in roles.items() if role])
        samples = {name: self._sample(name, role, joined.get(name)) for name, role in roles.items()}
        marks, self._erased = [*erasure_marks(ledger, self._erased)], Counter()
        for notes in (self._changed, self._with_history, self._offers, self._losses, self._removed):
            notes.clear()
        changed = {name: one for name, one in samples.items() if one != ledger.samples.get(name)}
        gone = [remove(Sample, name) for name, one in changed.items() if one is None]
        # The marks go last, so that the epoch which they start lacks the erased posts.
        return [*gone, *map(put, _sketched([*filter(None, changed.values())])), *marks]

    def _reconcile(self) -> Iterator[tuple[str, Role | None]]:
        """Yields the accounts whose role the watchlist, a verdict or an erasure has changed."""
        ledger = self._ledger
        for name, sample in ledger.samples.items():
            if ledger.is_erased(name):
                yield name, None
            elif ledger.has_wrong_role(sample):
                yield name, ledger.assigned_role(name)
        for name in (*ledger.author_of, *ledger.negatives):
            if name not in ledger.samples:
                yield name, ledger.assigned_role(name)

    def _choose_background(self, roles: _Roles) -> _Roles:
        """Returns who joins or leaves. A whole window of history ranks first, then a low hash."""
        members = {
            name: len(one.posts)
            for name, one in self._ledger.samples.items()
            if one.role == "background" == roles.get(name, "background")
        }
        sizes = members | {
            name: kept
            for name, kept in self._with_history.items()
            if kept >= MIN_BACKGROUND_POSTS and not self._ledger.assigned_role(name)
        }
        ranked = sorted(sizes, key=lambda name: (-min(sizes[name], WINDOW), mmh3.hash(name), name))
        chosen, rest = ranked[:MAX_BACKGROUND_ACCOUNTS], ranked[MAX_BACKGROUND_ACCOUNTS:]
        leaving: _Roles = {name: None for name in rest if name in members}
        return leaving | {name: "background" for name in chosen if name not in members}

    def _release_background(self, roles: _Roles) -> Iterator[tuple[str, None]]:
        """Offers the cohort those background accounts that have only live posts left."""
        for name in sorted(self._changed):
            if roles.get(name) == "background" and (account := self._accounts.get(name)):
                posts = self._accounts.kept_posts(account)
                if posts and not any(post.history for post in posts):
                    self._offers.append((name, posts[len(posts) // 2].time, math.inf))
                    yield name, None

    def _choose_cohort(self, roles: _Roles) -> dict[str, float]:
        """Updates `roles`, and returns when each member joined."""
        before = dict(self._ledger.cohort)
        for name in [name for name, role in roles.items() if role != "cohort"]:
            before.pop(name, None)
        reservoir, samples = self._reservoir, self._ledger.samples
        reservoir.capacity = reservoir_capacity(map(self._ledger.posts_of, self._ledger.active))
        reservoir.reset(before)
        for name, time, now in self._offers:
            if roles.get(name, samples[name].role if name in samples else None) in (None, "cohort"):
                reservoir.offer(name, time, now)
        after = reservoir.joined
        roles |= dict.fromkeys(sorted(before.keys() - after.keys()))
        offered = (name for name, _, _ in self._offers if name in after)
        roles |= {name: "cohort" for name in offered if after[name] != before.get(name)}
        return after

    def _sample(self, name: str, role: Role | None, joined: float | None) -> Sample | None:
        """Returns the sample that the ledger should have for an account."""
        old = self._ledger.samples.get(name)
        if role is None:
            return None
        account = self._accounts.get(name)
        if account is None and name not in self._losses:
            return old  # another partition holds it, or none does
        posts = self._posts(account, role) if account else []
        if role == "watched" and old and (name, None) not in self._removed:
            # If the partition's state was lost, the ledger has the only copy of these.
            held = self._removed | {(name, post.id) for post in posts}
            posts[:0] = [post for post in old.posts if (name, post.id) not in held]
        if role != "watched" and len(posts) < MIN_BACKGROUND_POSTS:
            return None
        if role == "watched" and account and not account.quotable:
            account.quotable = True
            self._accounts.touch(account)
        kept = _newest_that_fit(posts, role)
        if joined is None:
            joined = old.joined if old and role == "cohort" else 0.0
        emptied = "" if kept else self._losses.get(name, old.emptied if old else "")
        same = old and old.role == role and old.posts[:_SKETCHED_POSTS] == kept[:_SKETCHED_POSTS]
        sketch = old.sketch if old and same else b""
        return Sample(
            account=name, role=role, posts=kept, joined=joined, emptied=emptied, sketch=sketch
        )

    def _posts(self, account: Account, role: Role) -> list[Post]:
        """Returns the kept posts that a sample may hold. Only a watched one gets each at once."""
        count = _last_milestone(account.count)
        if role == "cohort":
            most = MAX_EVIDENCE if _is_followed(account.name) else WINDOW
            last = count if count >= MAX_EVIDENCE else min(count, most)
            return self._accounts.evidence(account, last, most)
        posts = self._accounts.kept_posts(account)
        recent = account.count % MAX_EVIDENCE if role == "background" else account.count - count
        if recent and role != "watched":
            left_out = {post.id for post in [post for post in posts if not post.history][-recent:]}
            return [post for post in posts if post.id not in left_out]
        return posts


def _is_followed(name: str) -> bool:
    """Whether a cohort account's sample grows past its first window."""
    return mmh3.hash(name, seed=1) % _LONG_SHARE == 0


def _newest_that_fit(posts: list[Post], role: Role) -> tuple[Post, ...]:
    """Returns the newest of `posts`, which are in order of arrival, in time order.

    A watched account's latest live posts always stay, so that no missing or forged date can
    stop its profile from learning.
    """
    if len(posts) > (kept := NEWEST_POSTS if role == "watched" else MAX_BACKGROUND_POSTS):
        live = posts[-MAX_EVIDENCE:] if role == "watched" else ()
        latest = {post.id for post in live if not post.history}
        posts = sorted(posts, key=lambda post: (post.id in latest, post.time))[-kept:]
    posts = sorted(posts, key=attrgetter("time"))
    most = _MAX_COHORT_SAMPLE_BYTES if role == "cohort" else MAX_SAMPLE_BYTES
    while len(posts) > MIN_BACKGROUND_POSTS and len(_encode(posts)) > most:
        del posts[: len(posts) // 10 + 1]
    return tuple(posts)


def _sketched(samples: Sequence[Sample]) -> list[Sample]:
    """Gives a sketch of its first posts to each stranger's sample that lacks one."""
    wanted = [one for one in samples if one.role in ("background", "cohort") and not one.sketch]
    made = zip(wanted, sketches([one.posts[:_SKETCHED_POSTS] for one in wanted]), strict=True)
    done = {one.account: msgspec.structs.replace(one, sketch=sketch) for one, sketch in made}
    return [done.get(one.account, one) for one in samples]
