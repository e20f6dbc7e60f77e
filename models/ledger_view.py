"""The ledger, applied: who is watched, who is cleared, and what the models learn from."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from samehand.models.corpus import Corpus
from samehand.models.names import name_key
from samehand.models.records import Post
from samehand.models.schema.alerts import Verdict
from samehand.models.schema.ledger import (
    Change,
    Epoch,
    Erasure,
    Exemption,
    LastBan,
    Role,
    Sample,
    WatchEntry,
    put,
)

MAX_AUTHOR_POSTS = 400


class LedgerView:
    """One process's replica of the ledger. Replicas that applied the same changes are equal.

    `entries` is the whole watchlist, and `active` the part that may alert. The rest is dormant:
    expired but renewable, so its accounts stay in `author_of` and keep their posts.
    """

    def __init__(self, erasure_key: bytes) -> None:
        self._erasure_key = hashlib.blake2b(erasure_key).digest()
        self.revision = 0
        self.roles_revision = 0  # rises likewise, but not as strangers join and leave the cohort
        self.entries: dict[str, WatchEntry] = {}
        self.active: dict[str, WatchEntry] = {}
        self.exemptions: dict[str, Exemption] = {}
        self.erasures: dict[str, Erasure] = {}
        self.samples: dict[str, Sample] = {}
        self.cohort: dict[str, float] = {}  # when each account with such a sample joined
        self.verdicts: dict[str, Verdict] = {}
        self.epochs: dict[str, Epoch] = {}
        self.bans: dict[str, LastBan] = {}
        self.author_of: dict[str, str] = {}
        self.accounts_of: dict[str, list[str]] = {}
        self.cleared: set[tuple[str, str]] = set()  # (account, watched author)
        self.negatives: set[str] = set()
        self._erased_spellings: dict[str, str] = {}  # to the digest of the account
        self._tables: dict[Any, dict[str, Any]] = {
            WatchEntry.__struct_config__.tag: self.entries,
            Exemption.__struct_config__.tag: self.exemptions,
            Erasure.__struct_config__.tag: self.erasures,
            Sample.__struct_config__.tag: self.samples,
            Verdict.__struct_config__.tag: self.verdicts,
            Epoch.__struct_config__.tag: self.epochs,
            LastBan.__struct_config__.tag: self.bans,
        }

    def apply(self, changes: Iterable[Change]) -> None:
        """Applies changes in order."""
        regroup = False
        for change in changes:
            kind, _, name = change.key.partition("/")
            table = self._tables[kind]
            if not (table is self.samples and self._note_cohort(name, change.entry)):
                self.roles_revision += 1
            if change.entry is None:
                table.pop(name, None)
            else:
                table[name] = change.entry
            if isinstance(erasure := change.entry, Erasure):
                self._erased_spellings |= dict.fromkeys(erasure.spellings, erasure.digest)
            regroup |= table is self.entries or table is self.verdicts
            self.revision += 1
        if regroup:
            self._regroup()

    def changes(self) -> list[Change]:
        """Returns the changes that would make an empty view equal to this one."""
        return [put(entry) for table in self._tables.values() for entry in table.values()]

    def digest(self, account: str) -> str:
        """Returns the keyed hash that stands for a name in erasures and the audit log."""
        return hashlib.blake2b(account.encode(), key=self._erasure_key, digest_size=16).hexdigest()

    def is_erased(self, account: str) -> bool:
        """Whether the account was erased with `forget`."""
        return bool(self.erasures) and self.digest(account) in self.erasures

    def spelling_digest(self, name: str) -> str:
        """Returns a keyed hash that all spellings of a name share, to find it in free text."""
        return self.digest(f"\0{name_key(name)}")

    def erased_as(self, name: str) -> str | None:
        """Returns the digest of the erased account with this name or handle, in any spelling."""
        if self.is_erased(name):
            return self.digest(name)
        spellings = self._erased_spellings
        return spellings.get(self.spelling_digest(name)) if spellings else None

    def verdict_on(self, alert: str) -> Verdict | None:
        """Returns the verdict in force on the alert with this id, if any."""
        verdict = self.verdicts.get(alert)
        return verdict if verdict and verdict.decision != "undone" else None

    def assigned_role(self, account: str) -> Role | None:
        """Returns the role that the watchlist or a verdict gives an account, if any."""
        if account in self.author_of:
            return "watched"
        return "negative" if account in self.negatives else None

    def posts_of(self, watched: str) -> tuple[Post, ...]:
        """Returns the newest posts of all of a watched author's accounts, oldest first."""
        accounts = self.accounts_of.get(watched, ())
        samples = [self.samples[name] for name in accounts if self._in_force(name)]
        if len(samples) == 1:
            return samples[0].posts
        posts = sorted((post for one in samples for post in one.posts), key=attrgetter("time"))
        return tuple(posts[-MAX_AUTHOR_POSTS:])

    def corpus(self) -> Corpus:
        """Returns what the models learn from: the active authors' posts and the samples."""
        return self.deferred_corpus()()

    def deferred_corpus(self) -> Callable[[], Corpus]:
        """Returns a call that builds the `corpus` of this moment, in any thread."""
        samples = [self.samples[name] for name in sorted(self.samples) if self._in_force(name)]
        return partial(Corpus.of, {name: self.posts_of(name) for name in self.active}, samples)

    def has_wrong_role(self, sample: Sample) -> bool:
        """Whether the watchlist or a verdict has changed the account's role since its sample."""
        assigned = sample.role if sample.role in ("watched", "negative") else None
        return assigned != self.assigned_role(sample.account)

    def _note_cohort(self, name: str, new: object) -> bool:
        """Updates `cohort` for a change of sample, and says whether that is all that it changes."""
        self.cohort.pop(name, None)
        if isinstance(new, Sample) and new.role == "cohort":
            self.cohort[name] = new.joined
        roles = {one.role for one in (self.samples.get(name), new) if isinstance(one, Sample)}
        return roles <= {"cohort"} and not (self.assigned_role(name) or self.is_erased(name))

    def _in_force(self, account: str) -> bool:
        """Whether its sample may be used: its worker may not yet have caught up with the ledger."""
        sample = self.samples.get(account)
        return not (sample is None or self.has_wrong_role(sample) or self.is_erased(account))

    def _regroup(self) -> None:
        author_of: dict[str, str] = {}
        self.active = {name: one for name, one in sorted(self.entries.items()) if not one.dormant}
        for name in (*self.active, *sorted(self.entries.keys() - self.active.keys())):
            for account in self.entries[name].accounts:
                author_of.setdefault(account, name)
        verdicts = [self.verdicts[alert] for alert in sorted(self.verdicts)]
        for verdict in verdicts:
            if verdict.decision == "same" and verdict.watched in self.entries:
                author_of.setdefault(verdict.account, verdict.watched)
        accounts_of: dict[str, list[str]] = {name: [] for name in self.entries}
        for account, name in author_of.items():
            accounts_of[name].append(account)
        different = [verdict for verdict in verdicts if verdict.decision == "different"]
        self.author_of, self.accounts_of = author_of, accounts_of
        self.cleared = {(verdict.account, verdict.watched) for verdict in different}
        # A copier's posts are the author's own words, so they must not count against the author.
        self.negatives = {verdict.account for verdict in different if verdict.kind == "style"}
