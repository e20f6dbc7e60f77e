"""Seeks crews as the feed runs, and announces those that are new as leads."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import structlog
from msgspec.structs import replace

from samehand.models.errors import UserError
from samehand.models.schema.alerts import Redaction
from samehand.models.schema.likeness import Crew, Grounds, Link
from samehand.models.schema.lookups import CrewLead
from samehand.streams.backends.base import Backend
from samehand.streams.likeness.coordinator import Coordinator
from samehand.streams.likeness.standing import StandingCrews
from samehand.streams.lookup import COORDINATOR, MarkNamed
from samehand.streams.service.partition import Partition
from samehand.streams.settings import DAY

_SOUGHT_AT, _FAULT = "crews sought at", "crew search fault"
_LINKS = 200  # of a lead, besides those that its accounts need to have one each

_log = structlog.get_logger()


async def keep_seeking(
    backend: Backend, coordinator: Coordinator, partition: Partition, seconds: float
) -> None:
    """Seeks crews at this interval for ever. The day's false links are shared among its rounds."""
    false_links = backend.settings.false_crew_links_per_day * seconds / DAY
    if partition.get(_SOUGHT_AT) is None:
        partition.set(_SOUGHT_AT, time.time())
    while True:
        await asyncio.sleep(min(partition.get(_SOUGHT_AT) + seconds - time.time(), seconds))
        try:
            answer = await coordinator.find_crews(false_links)
            await _announce(backend, answer.found.crews)
            fault = " ".join(filter(None, [answer.found.no_style, *answer.gaps]))
        except UserError as error:
            fault = str(error)
        except Exception as error:  # scoring must go on
            _log.exception("the search for crews failed")
            fault = f"It raised {type(error).__name__}: read the worker's log."
        partition.set(_FAULT, fault)
        partition.set(_SOUGHT_AT, time.time())


def last_fault(backend: Backend, partitions: Mapping[int, Partition]) -> str:
    """Returns why the last search failed or was incomplete, if this worker is the one to seek."""
    partition = partitions.get(COORDINATOR)
    return partition.get(_FAULT, "") if partition and backend.settings.crew_search_minutes else ""


def revised(crews: Iterable[Crew], standing: Sequence[CrewLead]) -> Iterator[CrewLead]:
    """Yields a lead for each new crew, and a revision of each lead that has gained an account."""
    leads, now = {lead.id: lead for lead in standing}, datetime.now(UTC)
    lead_ids = {name: lead.id for lead in standing for name in lead.accounts}
    for crew in crews:
        accounts = set(crew.accounts)
        sharing = [leads[id_] for id_ in sorted({*filter(None, map(lead_ids.get, accounts))})]
        old = max(sharing, key=lambda one: len(accounts & {*one.accounts}), default=None)
        # The id is random, since one made of the names would confirm a guess at an erased one.
        old = old or CrewLead(id=secrets.token_hex(10), revision=0, time=now, accounts=(), links=())
        if accounts <= {*old.accounts}:
            continue
        links = {(frozenset(one.accounts), one.kind): one for one in (*old.links, *crew.links)}
        kept, linked = list[Link](), set[str]()
        for link in sorted(links.values(), key=attrgetter("by_chance")):
            if len(kept) < _LINKS or not linked.issuperset(link.accounts):
                kept.append(replace(link, evidence=Grounds()))
                linked.update(link.accounts)
        leads[old.id] = replace(
            old, revision=old.revision + 1, time=now, accounts=(*sorted(linked),), links=(*kept,)
        )
        yield leads[old.id]


async def _announce(backend: Backend, crews: Sequence[Crew]) -> None:
    authors = backend.ledger.author_of
    crews = [one for one in crews if len({authors.get(n, (n,)) for n in one.accounts}) > 1]
    if not (crews and (leads := [*revised(crews, await _standing(backend))])):
        return
    marking = MarkNamed(sorted({name for lead in leads for name in lead.accounts}))
    held, _ = await _held(backend, marking)
    await backend.announce_crews([lead for lead in leads if held.issuperset(lead.accounts)])
    # An account that was deleted just now may have its redaction ahead of the lead.
    still_held, is_complete = await _held(backend, marking)
    if is_complete:
        await backend.announce([Redaction(name) for name in held - still_held])


async def _held(backend: Backend, marking: MarkNamed) -> tuple[set[str], bool]:
    answers = await backend.gather(marking)
    return set[str]().union(*answers.values()), len(answers) == backend.partitions


async def _standing(backend: Backend) -> list[CrewLead]:
    standing = StandingCrews(backend.ledger, backend.settings.retention_days)
    follow: Callable[[int], Any] = backend.crews
    async with aclosing(follow(0)) as pages:
        async for page in pages:
            standing.apply(page.items)
            if page.caught_up:
                break
    return standing.leads()
