"""Decides whether a partition's folder or its changelog is the better copy, and fills the gaps."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, closing
from enum import Enum, auto
from pathlib import Path

import structlog
from aiokafka import ConsumerRecord
from msgspec.structs import replace

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.envelopes import partition_of
from samehand.connectors.kafka.topics import Extent
from samehand.models.corpus import SAMPLE_SIZES
from samehand.models.errors import UserError
from samehand.models.records import Post
from samehand.models.schema.ledger import Change
from samehand.models.schema.pages import Page
from samehand.streams.backends.kafka import state_records
from samehand.streams.backends.kafka.backend import KafkaBackend
from samehand.streams.backends.kafka.state_records import POSITION, TOKEN_OFFSET, CommitToken
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.stages.featurise import PostsBuilder
from samehand.streams.stages.ingest import Ingester
from samehand.streams.stages.sample import Sampler
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.store import Row, State, has_state

_TAIL_RECORDS = 200  # a commit's token is among its last records

_log = structlog.get_logger()


class Plan(Enum):
    """How a folder and a changelog are made to agree."""

    CATCH_UP = auto()  # apply the changelog's later commits to the folder
    RESTORE = auto()  # replace the folder with the changelog
    REPUBLISH = auto()  # replace the changelog with the folder
    START_EMPTY = auto()  # neither is complete


class Recovery:
    """Compares a partition's folder with its topics, at the extents that it is given."""

    def __init__(self, backend: KafkaBackend, number: int, extents: Mapping[str, Extent]) -> None:
        topics, changelog = backend.topics, extents[backend.topics.state]
        self.backend = backend
        self.number = number
        self.start, self.end = changelog.starts[number], changelog.ends[number]
        self.generation = f"{changelog.id}/{self.start}"
        self.deployment = topics.state, backend.metadata.key_check
        self.posts_base = backend.metadata.bases[topics.posts]
        self.ledger_base = backend.metadata.bases[topics.ledger]
        self.posts_start = extents[topics.posts].starts[number]
        self.ledger_end = extents[topics.ledger].ends[0]
        self._posts_end = extents[topics.posts].ends[number]

    def read(self, offset: int = 0) -> AsyncGenerator[Page[ConsumerRecord], None]:
        """Reads the changelog from an offset to its end."""
        backend = self.backend
        return clients.read(backend.settings.kafka, backend.topics.state, offset, self.number)

    async def last_commit(self) -> CommitToken | None:
        """Returns the changelog's last commit, or None if the changelog is incomplete."""
        for offset in dict.fromkeys((max(self.end - _TAIL_RECORDS, self.start), self.start)):
            pages = self.read(offset)
            if tokens := [t async for page in pages for t in state_records.tokens_in(page.items)]:
                last = tokens[-1]
                if last and last.generation is None:  # format 1
                    return last if self.start == 0 else None
                return last if last and last.generation == self.generation else None
        return None

    async def plan(self, folder: Path) -> tuple[Plan, int]:
        """Returns what to do, and the offset from which to replay. It changes nothing."""
        last = await self.last_commit()
        discard = Plan.RESTORE if last else Plan.START_EMPTY, 0
        try:
            state = State(folder) if has_state(folder) else None
        except UserError as error:
            if last is None:
                raise UserError(
                    f"{folder} may hold this partition's only copy, but cannot be opened:"
                    f" {error.__cause__ or error}."
                    " Repair it, or delete it to rebuild from the ledger and the posts topic."
                ) from error
            _log.warning("a folder cannot be used", partition=self.number, cause=str(error))
            return discard
        if state is None:
            return discard
        with closing(state):
            own, offset = state_records.last_token(state), state.get(TOKEN_OFFSET)
            if own is None or offset is None:
                return discard
            await self.require_ledger(own)
            if last and not self._is_ahead(own, offset, state.get(POSITION, 0), last):
                same_history = own.rebuilt_from == last.rebuilt_from and offset <= self.end
                is_prefix = same_history and await self._first_commit(offset) == own
                return (Plan.CATCH_UP, offset) if is_prefix else discard
            return (Plan.REPUBLISH, 0) if self._belongs_here(own, state) else discard

    async def replay(self, state: State, offset: int) -> bool:
        """Applies the changelog to a state. Returns False if stray records hide some of its own."""
        replay = state_records.Replay(state)
        async for page in self.read(offset):
            replay.apply(page.items)
        replay.finish()
        return not replay.clobbered

    async def require_ledger(self, commit: CommitToken | None) -> None:
        """Stops the process if the ledger is now shorter than this commit saw it."""
        if not commit or commit.deployment != self.deployment:
            return
        if commit.ledger_base == self.ledger_base and commit.ledger_offset > self.ledger_end:
            lost = {self.backend.topics.ledger: "lost its newest records"}
            await self.backend.stop(lost, trust_view=False)

    def has_lost_posts(self, commit: CommitToken | None, position: int) -> bool:
        """Says whether a commit's position is in a posts topic that has since been lost."""
        return bool(commit and commit.posts_base != self.posts_base) or position > self._posts_end

    def position_after_loss(self, commit: CommitToken | None, position: int) -> int:
        """Returns where in the posts topic a republished state resumes."""
        if commit is None:
            is_new = self.backend.topics.state not in self.backend.metadata.ever_lost
            return 0 if is_new else self.posts_start
        if self.has_lost_posts(commit, position):
            return self.posts_start
        # The last commit's samples may not have reached Kafka, so its deletes are read again.
        before = position if commit.last_position is None else commit.last_position
        return min(position, max(before, self.posts_start))

    def _is_ahead(self, own: CommitToken, offset: int, position: int, last: CommitToken) -> bool:
        """Says whether a folder holds more than a complete changelog does."""
        if own.generation == self.generation:
            return offset > self.end and own.time > last.time
        # The changelog was rebuilt from less. What it has gained since must still be in the posts.
        resumes = 0 if self.has_lost_posts(own, position) else position
        return own.time > last.rebuilt_from and resumes >= self.posts_start

    def _belongs_here(self, own: CommitToken, state: State) -> bool:
        topic, key_check = own.deployment or self.deployment
        if topic == self.deployment[0] and key_check != self.deployment[1]:
            raise UserError(
                f"{state.folder} holds the state of topics that have all been lost, with the"
                " watchlist and the erasures. Stop every samehand process, delete the new topics,"
                " run `samehand restore` with the newest backup, and start again. Or, to begin"
                " with nothing, delete the workers' folders."
            )
        count = self.backend.topics.partitions
        names = (name for some in state.accounts() for name in some)
        is_ours = topic == self.deployment[0]
        return is_ours and all(partition_of(name, count) == self.number for name in names)

    async def _first_commit(self, offset: int) -> CommitToken | None:
        """Returns the first commit from an offset. Compaction has dropped no tombstone after it."""
        async with aclosing(self.read(offset)) as pages:
            async for page in pages:
                if tokens := state_records.tokens_in(page.items):
                    return tokens[0]
        return None


async def wait_for_republishing(backend: KafkaBackend, number: int) -> None:
    """Gives other workers time to republish a lost changelog, for as long as it grows."""
    end = None
    while backend.topics.state in backend.metadata.ever_lost:
        recovery = Recovery(backend, number, await backend.measure())
        if recovery.end == end or await recovery.last_commit():
            return
        end = recovery.end
        await asyncio.sleep(backend.settings.kafka.session_seconds)


async def ingest_samples(recovery: Recovery, state: State) -> list[Row]:
    """Gives a state the sampled posts that it lacks, and returns the rows written.

    Otherwise an author's next post would replace their profile, and deletes would miss the samples.
    """
    if not _missing_posts(recovery, state):
        return []
    await recovery.backend.catch_up(recovery.ledger_end)  # the last owner may have removed them
    if not (posts := _missing_posts(recovery, state)):
        return []
    _log.warning("taking posts back from the ledger", partition=recovery.number, posts=len(posts))
    ledger, accounts = recovery.backend.ledger, Accounts(state, journal=True)
    ingester = Ingester(accounts, ledger)
    ingester.ingest(MicroBatch(PostsBuilder(posts).build()), int(time.time()))
    accounts.flush()
    return accounts.take_journal()


def resample(recovery: Recovery, state: State) -> tuple[list[Change], list[Row]]:
    """Offers every account to the samples again, for a ledger that was lost.

    It also renews samples that came from a backup, which may hold posts deleted since.
    """
    ledger, accounts = recovery.backend.ledger, Accounts(state, journal=True)
    sampler = Sampler(accounts, ledger)
    for names in accounts.names():
        accounts.trim()
        for account in accounts.get_all(names):
            if account.name in ledger.samples:
                sampler.note_change(account.name)
            if account.kept > account.count:
                sampler.note_history(account.name, account.kept)
            if account.count >= SAMPLE_SIZES[0]:
                sampler.note_milestone(account.name, account.count, account.first_seen)
    changes = sampler.share()
    accounts.flush()
    return changes, accounts.take_journal()


def _missing_posts(recovery: Recovery, state: State) -> list[Post]:
    accounts = Accounts(state, journal=False, cache_bytes=0)
    ledger, count = recovery.backend.ledger, recovery.backend.topics.partitions
    posts: list[Post] = []
    for name, sample in ledger.samples.items():
        if partition_of(name, count) != recovery.number or ledger.is_erased(name):
            continue
        account = accounts.get(name)
        if sample.role == "watched":
            lacking = (p for p in sample.posts if not account or account.position_of(p.id) is None)
            posts += [replace(post, history=True) for post in lacking]
        elif account is None:
            posts += sample.posts
    return posts
