"""Gives a watched or exempt account the spelling of its posts, once the first of them arrives."""

import asyncio
from collections.abc import Sequence

import structlog
from msgspec.structs import replace

from samehand.models.ledger_view import LedgerView
from samehand.models.names import NameIndex, search
from samehand.models.schema.audit import SERVICE, AuditEvent
from samehand.models.schema.ledger import Change, Exemption, WatchEntry, put, remove
from samehand.streams.backends.base import Backend
from samehand.streams.lookup import NAMES_PER_QUERY, Query
from samehand.streams.service.worker import Worker

_ROUND_SECONDS = 1.0
_REST_SECONDS = 0.25  # after each query, which keeps a long watchlist's share of the CPU small

_log = structlog.get_logger()


async def keep_respelling(backend: Backend, worker: Worker) -> None:
    """Look among this worker's accounts for listed names that have no posts under that spelling."""
    ledger, checked = backend.ledger, set[str]()
    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        listed = (ledger.author_of.keys() | ledger.exemptions.keys()) - ledger.samples.keys()
        checked &= listed
        waiting = sorted(listed - checked)
        for start in range(0, len(waiting), NAMES_PER_QUERY):
            checked |= await _check(backend, worker, waiting[start : start + NAMES_PER_QUERY])
            await asyncio.sleep(_REST_SECONDS)


async def _check(backend: Backend, worker: Worker, names: Sequence[str]) -> set[str]:
    """Respells what it can, and returns the names that need no further look."""
    found = await worker.query(lambda one: search(one.state.first_account_from, names, False))
    here = set[str]().union(*found.values())
    checked, index = here.intersection(names), NameIndex(here)
    if not (alike := [name for name in names if name not in here and index.resolve(name).matches]):
        return checked
    answers = await backend.ask(Query(names=alike))  # another worker may hold the exact spelling
    for one in map(NameIndex(answers.accounts).resolve, alike if answers.is_complete else ()):
        subjects = backend.ledger.digest(one.typed), backend.ledger.digest(one.account)
        if one.is_held and (changes := _respelled(backend.ledger, one.typed, one.account)):
            event = AuditEvent(actor=SERVICE, action="respell", subjects=subjects)
            await backend.record(changes, [event])
            continue
        checked.add(one.typed)
        if not one.is_held:
            _log.warning("a listed name matches several accounts: give one", name=subjects[0])
    return checked


def _respelled(ledger: LedgerView, old: str, new: str) -> list[Change]:
    changes: list[Change] = []
    if old == new or ledger.is_erased(new):
        return changes
    if exemption := ledger.exemptions.get(old):
        changes += [put(replace(exemption, account=new)), remove(Exemption, old)]
    entry = ledger.entries.get(ledger.author_of.get(old, ""))
    if entry and old in entry.accounts and new not in ledger.author_of:
        entry = replace(entry, accounts=tuple(new if one == old else one for one in entry.accounts))
        # A group keeps its name, which its alerts and verdicts already bear.
        if ledger.accounts_of[entry.name] == [entry.name] and new not in ledger.entries:
            return [*changes, put(replace(entry, name=new)), remove(WatchEntry, old)]
        changes.append(put(entry))
    return changes
