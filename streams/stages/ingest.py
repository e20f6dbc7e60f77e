"""Stage 2, ingest: keeps a batch's new posts, and applies its edits, deletes and erasures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from samehand.models.compiled import Indices
from samehand.models.detection.alpha_spending import WINDOW, share_spent
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Delete, Edit, Erase, Post
from samehand.models.schema.alerts import Notice, Redaction
from samehand.streams.stages.batching import Amendment, MicroBatch
from samehand.streams.stages.featurise import KEPT_CHARS, PostBatch, PostsBuilder
from samehand.streams.stages.sample import are_milestones
from samehand.streams.state import dedup
from samehand.streams.state.account import Account
from samehand.streams.state.account_batch import AccountBatch
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.columns import hash_ids
from samehand.streams.state.tombstones import ANY_TIME

_MOST_ALIASES = 1000  # of one account
# What the post at each count adds to its account's risk of a false alert.
_RISK = np.diff([share_spent(count) for count in range(WINDOW + 2)], prepend=0)


class Arrivals(NamedTuple):
    """The new posts that are evidence against their accounts, in the order of the input."""

    posts: PostBatch
    accounts: AccountBatch
    rows: Indices  # among the posts
    owners: Indices  # among the accounts
    counts: Indices  # each owner's, once it had the post


class Milestone(NamedTuple):
    """An account has written its post number `posts`, so its sample is due."""

    row: int  # of that post in its batch
    account: str
    posts: int
    time: float


class Loss(NamedTuple):
    """An account has lost a post or, with no id, all of them."""

    account: str
    reason: str
    post_id: str | None


@dataclass
class Ingested:
    """What a batch changed."""

    arrivals: Arrivals | None = None
    notices: list[Notice] = field(default_factory=list)
    removed_scores: list[Redaction] = field(default_factory=list)
    changed: set[str] = field(default_factory=set)  # accounts, other than by arrivals
    # The accounts that gained history, and how many posts each now keeps.
    imported: dict[str, int] = field(default_factory=dict)
    milestones: list[Milestone] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)  # whether or not anything was kept of them
    counts: Counter[str] = field(default_factory=Counter)  # records by kind, and new accounts
    skipped: Counter[str] = field(default_factory=Counter)  # posts, by reason
    risk: float = 0.0  # the false alerts risked, as a multiple of the rate

    def sort_redactions(self) -> None:
        """Puts them in order of account, which does not depend on how accounts are partitioned."""
        for redactions in (self.notices, self.removed_scores):
            redactions.sort(key=attrgetter("account"))


class Ingester:
    """Applies batches to one partition's accounts. A record taken before changes nothing."""

    def __init__(self, accounts: Accounts, ledger: LedgerView) -> None:
        self._accounts = accounts
        self._ledger = ledger

    def ingest(self, batch: MicroBatch, now: int) -> Ingested:
        """Applies a batch that arrived at `now`."""
        result, posts = Ingested(), batch.posts
        if posts:
            result.counts["posts"] = len(posts.columns.owners)
        elif edited := self._amend(batch.amendments, now, result):
            posts = PostsBuilder(edited).build()
        if posts:
            self._admit(posts, now, result)
        return result

    def _admit(self, posts: PostBatch, now: int, result: Ingested) -> None:
        columns = posts.columns
        accounts = AccountBatch.open(self._accounts, columns.names)
        rows = self._new_rows(posts, accounts, result)
        counts = np.zeros(len(columns.owners), np.intp)
        counts[rows] = accounts.append(columns, rows, now)

        if columns.history.any():
            imported = accounts.select(np.unique(columns.owners[rows[columns.history[rows]]]))
            result.imported.update(zip(imported.names, imported.kept().tolist(), strict=True))
            counts[columns.history] = 0
        # Watched and exempt accounts never alert, so their posts count as tested.
        listed = self._ledger.author_of, self._ledger.exemptions
        if spared := {name for names in listed if names for name in names.keys() & columns.names}:
            is_spared = np.array([name in spared for name in columns.names])[columns.owners]
            posted = accounts.select(np.unique(columns.owners[is_spared & (counts > 0)]))
            posted.note_tests(posted.counts(), np.zeros(len(posted), np.bool_), "")
            result.changed.update(posted.names)
            counts[is_spared] = 0

        if len(rows := counts.nonzero()[0]):
            result.arrivals = Arrivals(posts, accounts, rows, columns.owners[rows], counts[rows])
            self._note_arrivals(result.arrivals, result)

    def _new_rows(self, posts: PostBatch, accounts: AccountBatch, result: Ingested) -> Indices:
        columns = posts.columns
        reasons = np.where(columns.fingerprints, np.uint8(dedup.NEW), np.uint8(dedup.NO_WORDS))
        if self._ledger.erasures:
            erased = accounts.kept() == 0
            erased[erased] = [*map(self._ledger.is_erased, accounts.select(erased).names)]
            reasons[erased[columns.owners]] = dedup.FORGOTTEN
        rows = accounts.find_new(columns, reasons)
        if len(rows) < len(reasons):
            counts = zip(dedup.REASONS, np.bincount(reasons).tolist(), strict=False)
            result.skipped.update({reason: count for reason, count in counts if reason and count})
        return rows

    def _note_arrivals(self, arrivals: Arrivals, result: Ingested) -> None:
        posts, _, rows, owners, counts = arrivals
        columns = posts.columns
        result.counts["new accounts"] = int(np.count_nonzero(counts == 1))
        result.risk = float(_RISK.take(counts, mode="clip").sum())
        due = are_milestones(counts).nonzero()[0]
        names = [columns.names[owner] for owner in owners[due].tolist()]
        reached = counts[due].tolist(), columns.times[rows[due]].tolist()
        result.milestones += map(Milestone, rows[due].tolist(), names, *reached)

    def _amend(self, amendments: Sequence[Amendment], now: int, result: Ingested) -> list[Post]:
        """Returns the new texts of edited posts, which are then admitted like any post."""
        self._accounts.load([one.account for one in amendments])
        edited: list[Post] = []
        unaddressed = next((one for one in amendments if not one.account), None)
        for amendment in amendments:
            if amendment is unaddressed:  # these come last, and look for their posts in the state
                self._accounts.flush()
            match amendment:
                case Edit(post):
                    result.counts["edits"] += 1
                    edited += self._edit(post, result)
                    self._note_aliases(amendment, now)
                case Delete():
                    result.counts["deletes"] += 1
                    self._delete(amendment, now, result)
                case Erase(name):
                    result.counts["erasures"] += 1
                    self._erase(name, result)
        result.sort_redactions()
        return edited

    def _edit(self, post: Post, result: Ingested) -> list[Post]:
        account = self._accounts.get(post.account)
        if account is None or (at := account.position_of(post.id)) is None:
            if self._edits_a_profile(post):  # the ledger may have the only copy of the old text
                self._note_edit(post, result)
            return [post]
        old = self._accounts.kept_posts(account)[at]
        if old.text == post.text[:KEPT_CHARS]:
            return []
        self._accounts.remove_posts(account, at, at + 1)
        self._note_edit(post, result)
        if account.scored:
            result.removed_scores.append(Redaction(account.name, post.id))
        return [replace(post, history=old.history)]

    def _edits_a_profile(self, post: Post) -> bool:
        """Whether a watched account's sample has another text for the post."""
        sample, text = self._ledger.samples.get(post.account), post.text[:KEPT_CHARS]
        held = sample.posts if sample and sample.role == "watched" else ()
        return any(old.id == post.id and old.text != text for old in held)

    def _note_edit(self, post: Post, result: Ingested) -> None:
        result.losses.append(Loss(post.account, "its posts were edited away", post.id))
        result.changed.add(post.account)

    def _note_aliases(self, edit: Edit, now: int) -> None:
        if edit.aliases and (account := self._open(edit.account, now)):
            aliases = account.details.aliases | dict.fromkeys(edit.aliases, edit.post.id)
            account.details.aliases = dict([*aliases.items()][-_MOST_ALIASES:])
            self._accounts.touch(account)

    def _delete(self, delete: Delete, now: int, result: Ingested) -> None:
        accounts, name = self._accounts, delete.account
        # An account is opened even for this, since a delete may overtake its post.
        if not (owners := [self._open(name, now)] if name else accounts.owners(delete.id)):
            accounts.tombstones.add_unclaimed(nameless := accounts.nameless(), delete.id)
            accounts.touch(nameless)
        for account in filter(None, owners):
            post_id, times = account.details.aliases.get(delete.id, delete.id), list(ANY_TIME)
            if (at := account.position_of(post_id)) is not None:
                times = [post.time for post in accounts.remove_posts(account, at, at + 1)]
            accounts.tombstones.add(account, hash_ids([post_id]).tobytes(), times)
            accounts.touch(account)
            self._note_loss(account, "its posts were deleted", post_id, result)

    def _open(self, name: str, now: int) -> Account | None:
        return None if self._ledger.is_erased(name) else self._accounts.open(name, now)

    def _erase(self, name: str, result: Ingested) -> None:
        result.erased.append(name)
        # The ledger may have the only copy of its posts.
        if self._accounts.get(name) or name in self._ledger.samples:
            account = self._accounts.open(name, 0)
            self._note_loss(account, "its owner deleted the account", None, result)
            self._accounts.remove(account)

    def _note_loss(self, account: Account, why: str, post_id: str | None, result: Ingested) -> None:
        result.losses.append(Loss(account.name, why, post_id))
        result.changed.add(account.name)
        watched = account.name in self._ledger.author_of
        if account.quotable or watched:
            result.notices.append(Redaction(account.name, post_id))
        if account.scored or (watched and post_id is None):
            result.removed_scores.append(Redaction(account.name, post_id))
