"""Runs `similar` and `crews` over all partitions, wherever they are."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field
from itertools import starmap
from typing import TypeVar

import mmh3
import msgspec
import numpy as np
from msgspec.structs import replace

from samehand.models.errors import UserError
from samehand.models.likeness import crews, similar
from samehand.models.likeness.events import EVENT
from samehand.models.likeness.sketches import stacked
from samehand.models.likeness.space import Groups, StyleSpace
from samehand.models.likeness.watched import rank_watched
from samehand.models.records import Post
from samehand.models.schema.alerts import when
from samehand.models.schema.likeness import Crew, Crews, Lookalike, Similar
from samehand.models.schema.lookups import CrewsAnswer, SimilarAnswer
from samehand.streams import lookup
from samehand.streams.backends.base import Backend
from samehand.streams.engine import Engine
from samehand.streams.likeness.indexer import Basis, Indexer
from samehand.streams.lookup import AnswerT, PostsByAccount, Question
from samehand.streams.service.tasks import EngineThread

WAIT_SECONDS = 30.0  # for the indexes to catch up, before a search goes ahead without
_CREW_WAITS = 8  # of those, between which other lookups take their turns
_SAMPLE = 1024
_SMALL_SAMPLE = 512  # with fewer accounts, indexing is so quick that each lookup draws anew
_MOST_WATCHED = 20  # scoring waits while they are explained

_Result = TypeVar("_Result")


@dataclass
class _Lookup:
    """One lookup's questions. A partition that fails to answer is not waited for again."""

    backend: Backend
    answering: set[int] = field(init=False)
    behind: int = 0
    is_over: bool = False

    def __post_init__(self) -> None:
        self.answering = set(range(self.backend.partitions))

    async def ask(self, question: Question[AnswerT]) -> list[AnswerT]:
        answers = await self.backend.gather(question, self.answering)
        self.answering = set(answers)
        return [answers[number] for number in sorted(answers)]

    async def ask_index(self, question: Question[AnswerT | None]) -> list[AnswerT]:
        answers = await self.backend.gather(question, self.answering)
        found = {number: one for number, one in sorted(answers.items()) if one is not None}
        self.answering = set(found)
        return [*found.values()]

    async def posts(self, accounts: Iterable[str]) -> PostsByAccount:
        names = [*dict.fromkeys(accounts)]
        return _joined(await self.ask(lookup.ReadPosts(names))) if names else {}

    def gaps(self) -> list[str]:
        gaps, count = [], self.backend.partitions
        if silent := count - len(self.answering):
            gaps.append(f"{silent} of {count} partitions did not answer, and were not searched.")
        if self.behind:
            gaps.append(f"Indexing has yet to reach {self.behind:,} accounts. Ask again later.")
        return gaps

    async def in_thread(
        self, work: Callable[[Callable[[Sequence[str]], Groups]], _Result]
    ) -> _Result:
        """Does long work off the event loop, and gives it a function that reads accounts."""
        loop = asyncio.get_running_loop()

        def read(names: Sequence[str]) -> Groups:
            reading = asyncio.run_coroutine_threadsafe(self.posts(names), loop)
            while not wait([reading], 1).done:
                self.check()
            return [reading.result().get(name, []) for name in names]

        try:
            return await asyncio.to_thread(work, read)
        finally:
            self.is_over = True

    def check(self, note: str = "") -> None:
        """Ends the thread's work if nobody waits for it."""
        if self.is_over:
            raise UserError("The lookup was abandoned.")


class Coordinator:
    """Keeps all workers in one style space, asks them, and puts their answers together."""

    def __init__(
        self, backend: Backend, indexer: Indexer, engine: Engine, thread: EngineThread
    ) -> None:
        self._backend, self._indexer = backend, indexer
        self._engine, self._thread = engine, thread
        self._space_lock = asyncio.Lock()  # held while the workers' space must not change
        self._crews_lock = asyncio.Lock()  # each search holds every account's sketch

    async def answer(self, question: lookup.ForCoordinator) -> SimilarAnswer | CrewsAnswer:
        """Answers a question, or raises `UserError`."""
        match question:
            case lookup.FindSimilar():
                return await self._find_similar(question)
            case lookup.FindCrews(false_links):
                return await self.find_crews(false_links)
            case lookup.ExplainCrew(crew):
                return await self._explain(crew)

    async def find_crews(self, false_links: float) -> CrewsAnswer:
        """Finds the crews among all accounts."""
        asked = _Lookup(self._backend)
        async with self._crews_lock:
            for waits_left in reversed(range(_CREW_WAITS)):
                async with self._space_lock:
                    basis = await self._prepare(asked, WAIT_SECONDS)
                    if not (asked.behind and waits_left):
                        parts = await asked.ask_index(lookup.Export(basis.version))
                        break
            found = await asked.in_thread(
                lambda read: _link(parts, basis, read, false_links, asked.check)
            )
        if basis.problem and not found.crews:
            raise UserError(" ".join([basis.problem, *asked.gaps()]))
        return await self._with_handles(asked, replace(found, no_style=basis.problem))

    async def _explain(self, crew: Crew) -> CrewsAnswer:
        asked, space = _Lookup(self._backend), None
        if any(link.kind == "style" for link in crew.links):
            async with self._space_lock:
                basis = await self._prepare(asked, 0)
            space = basis.sketcher.space if basis.sketcher else None
            asked.behind = 0  # evidence comes from the posts, and not from the index
        explained = await asked.in_thread(lambda read: crews.explained([crew], space, read))
        size, kinds = len(crew.accounts), tuple({link.kind: None for link in crew.links})
        found = Crews(
            accounts=size,
            judged=size,
            kinds=kinds,
            false_links=sum(link.by_chance for link in crew.links),
            crews=tuple(explained),
            ranking=(),
        )
        return await self._with_handles(asked, found)

    async def _with_handles(self, asked: _Lookup, found: Crews) -> CrewsAnswer:
        held = await asked.posts(name for crew in found.crews for name in crew.accounts)
        handles = {name: own[-1].handle for name, own in held.items() if own[-1].handle}
        return CrewsAnswer(found, handles, asked.gaps())

    async def _find_similar(self, question: lookup.FindSimilar) -> SimilarAnswer:
        asked, top = _Lookup(self._backend), question.top
        held = await asked.posts(question.to)
        if absent := [name for name in question.to if name not in held]:
            raise UserError(" ".join([f"No posts by {absent[0]} were found.", *asked.gaps()]))
        pasted = [Post(str(n), "", 0, one) for n, one in enumerate(question.texts, 1)]
        queries = similar.with_pasted({name: held[name] for name in question.to}, pasted)
        if question.watched:
            ranking = (self._thread.call(self._rank_watched, *one, top) for one in queries.items())
            return SimilarAnswer([await result for result in ranking], [])
        async with self._space_lock:
            basis = await self._prepare(asked, WAIT_SECONDS)
            if not basis.sketcher:
                raise UserError(" ".join([basis.problem, *asked.gaps()]))
            space = basis.sketcher.space
            await asyncio.to_thread(similar.check_queries, space, queries)
            parts = await asked.ask_index(
                lookup.Search(basis.version, queries, top, question.since)
            )
        results = await asked.in_thread(lambda read: _ranked(space, queries, parts, question, read))
        return SimilarAnswer(results, asked.gaps())

    def _rank_watched(self, to: str, posts: Sequence[Post], top: int) -> Similar:
        ledger, detector, top = self._engine.ledger, self._engine.detector, min(top, _MOST_WATCHED)
        if posts[0].account in ledger.author_of:
            raise UserError(f"{to} is watched, so a model has its posts. Search all accounts.")
        if detector is None:
            raise UserError("No watched author has been learned yet: see `samehand watch list`.")
        authors = {name: ledger.posts_of(name) for name in detector.authors}
        if not all(posts and name in ledger.active for name, posts in authors.items()):
            raise UserError("The watchlist has just changed. Ask again in a moment.")
        return rank_watched(detector, authors, to, posts, top)

    async def _prepare(self, asked: _Lookup, seconds: float) -> Basis:
        """Has every partition index its accounts in this worker's space, for so long at most."""
        states = await asked.ask(lookup.Refresh(0))
        basis = self._indexer.basis
        if not (basis and basis.sketcher and len(basis.sample) >= _SMALL_SAMPLE) or any(
            state is None or state.version != basis.version for state in states
        ):
            size = -(-_SAMPLE // max(len(asked.answering), 1))
            sample = _joined(await asked.ask(lookup.DrawSample(size)))
            await asked.ask(
                lookup.UseSample(mmh3.hash64(msgspec.msgpack.encode(sample))[0], sample)
            )
        elif not any(state and state.behind for state in states):
            asked.behind = 0
            return basis
        asked.behind = sum(one.behind for one in await asked.ask_index(lookup.Refresh(seconds)))
        if not (basis := self._indexer.basis):
            raise UserError("An account was erased while the index was built. Ask again.")
        return basis


def _joined(parts: Iterable[Mapping[str, _Result]]) -> dict[str, _Result]:
    return {name: value for part in parts for name, value in part.items()}


def _renumbered(matches: Iterable[Lookalike]) -> tuple[Lookalike, ...]:
    return tuple(replace(match, rank=rank) for rank, match in enumerate(matches, 1))


def _ranked(
    space: StyleSpace,
    queries: PostsByAccount,
    parts: Sequence[Sequence[lookup.Shortlist]],
    question: lookup.FindSimilar,
    read: Callable[[Sequence[str]], Groups],
) -> list[Similar]:
    """Merges the partitions' shortlists, and explains the matches that are still held."""
    results, since = [], question.since
    for at, (to, posts) in enumerate(queries.items()):
        hits = [similar.Hits(p[at].searched, (*starmap(similar.Hit, p[at].best),)) for p in parts]
        results.append(similar.merge(space, to, posts, hits, question.top))
    names = [match.account for result in results for match in result.matches]
    held = dict(zip(names, read(names), strict=True))

    def explained(result: Similar) -> Iterator[Lookalike]:
        for match in result.matches:
            own = held[match.account]
            if recent := [post for post in own if since is None or post.time >= since]:
                full = similar.explained(space, match, recent, queries[result.to])
                yield replace(full, first_post=when(own[0].time))

    return [replace(result, matches=_renumbered(explained(result))) for result in results]


def _link(
    parts: list[lookup.IndexRows],
    basis: Basis,
    read: Callable[[Sequence[str]], Groups],
    false_links: float,
    progress: similar.Progress,
) -> Crews:
    """Links the partitions' accounts. Those with sketches come first, so the rest need no row."""
    events = _joined(part.events for part in parts)
    names = [*dict.fromkeys([*(name for part in parts for name in part.sketched), *events])]
    sketches = stacked([part.sketches for part in parts])
    parts.clear()  # so that the sketches are not held twice
    return crews.link_accounts(
        names,
        crews.Styles(basis.sketcher.space, sketches) if basis.sketcher and len(sketches) else None,
        [np.frombuffer(events[name], EVENT) for name in names],
        lambda rows: read([names[row] for row in rows]),
        false_links,
        progress,
    )
