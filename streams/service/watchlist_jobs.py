"""The watchlist's periodic jobs: expiry, warnings to owners, and a profile of each author.

One worker runs them, the one that holds partition 0.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import structlog
from msgspec.structs import replace

from samehand.models.detection.detector import Detector
from samehand.models.records import Post
from samehand.models.schema.audit import SERVICE, AuditEvent
from samehand.models.schema.ledger import Change, WatchEntry, put, remove
from samehand.models.schema.status import AuthorProfile
from samehand.models.text.batch import TextBatch
from samehand.streams.backends.base import Backend
from samehand.streams.service.status import can_be_learned, why_emptied
from samehand.streams.settings import StreamSettings

if TYPE_CHECKING:  # the console imports this module, and must not get a worker's metrics
    from samehand.streams.service.partition import Partition

_INTERVAL_SECONDS = 2.0
_REST = 9  # times as long as a profile took, so that profiling uses a tenth of a core
_WARNED = "told"  # the stored key of the warnings that stand

_log = structlog.get_logger()


def is_expiring(entry: WatchEntry, now: datetime, settings: StreamSettings) -> bool:
    """Whether an active entry is in its last `expiry_warning_days`."""
    soon = now + timedelta(settings.expiry_warning_days)
    return bool(not entry.dormant and entry.expires and entry.expires < soon)


class WatchlistJobs:
    """Runs the jobs. Which warnings have been given is kept with `partition`'s state."""

    def __init__(self, backend: Backend, partition: "Partition") -> None:
        self._backend = backend
        self._ledger = backend.ledger
        self._partition = partition

    async def keep_reviewing(self) -> None:
        """Expires entries, warns their owners and withdraws outdated reports, for ever."""
        while True:
            now = datetime.now(UTC)
            if due := list(self._due(now)):
                changes, events = zip(*due, strict=True)
                await self._backend.record(changes, events)
            await self._warn_owners(now)
            for key in self._backend.registry.outdated(self._ledger):
                self._backend.pin(key, None)
            await asyncio.sleep(_INTERVAL_SECONDS)

    async def keep_profiling(self) -> None:
        """Reports a new profile of each author whose posts have changed, for ever."""
        profiled: dict[str, tuple[bool, Sequence[Post]]] = {}
        while True:
            names = [name for name in self._ledger.active if can_be_learned(self._ledger, name)]
            profiled = {name: profiled[name] for name in names if name in profiled}
            for name in names:
                detector = self._partition.runner.engine.detector
                posts = self._ledger.posts_of(name)
                learned = detector if detector and name in detector.authors else None
                if posts and profiled.get(name) != (basis := (learned is not None, posts)):
                    profiled[name] = basis
                    profile, spent = await asyncio.to_thread(_profile, learned, name, posts)
                    self._backend.report(profile)
                    await asyncio.sleep(_REST * spent)
            await asyncio.sleep(_INTERVAL_SECONDS)

    def _due(self, now: datetime) -> Iterator[tuple[Change, AuditEvent]]:
        retention = timedelta(self._backend.settings.retention_days)
        for entry in self._ledger.entries.values():
            if entry.expires is None:
                expires = now + timedelta(self._backend.settings.entry_days)
                event = self._event("adopt", entry, f"it now expires on {expires:%F}")
                yield put(replace(entry, expires=expires)), event
            elif entry.expires <= now and not entry.dormant:
                reason = f"its time ran out; it can be renewed until {now + retention:%F}"
                yield put(replace(entry, dormant_since=now)), self._event("expire", entry, reason)
            elif entry.dormant and (entry.dormant_since or now) + retention <= now:
                event = self._event("unwatch", entry, "it expired, and was not renewed")
                yield remove(WatchEntry, entry.name), event

    async def _warn_owners(self, now: datetime) -> None:
        """Each warning is given once, and again only if its cause has ended and come back."""
        warned = set(self._partition.get(_WARNED, ()))
        profiles = {one.name: one for one in self._backend.registry.all(AuthorProfile)}
        standing, events = set(), []
        for name, entry in self._ledger.active.items():
            subject, profile = self._ledger.digest(name), profiles.get(name)
            if not (profile and profile.habits):  # drift is not yet measured, so it has not ended
                standing |= warned & {f"drifted/{subject}"}
            for action, reason in self._warnings(entry, profile, now):
                standing.add(key := f"{action}/{subject}")
                if key not in warned:
                    events.append(self._event(action, entry, reason))
        if standing != warned:
            await self._backend.record([], events)
            self._partition.set(_WARNED, sorted(standing))

    def _warnings(
        self, entry: WatchEntry, profile: AuthorProfile | None, now: datetime
    ) -> Iterator[tuple[str, str]]:
        if is_expiring(entry, now, self._backend.settings):
            yield "expiring", f"it expires on {entry.expires:%F} unless it is renewed"
        if reason := why_emptied(self._ledger, entry.name):
            yield "emptied", f"nothing is left to learn from: {reason}"
        if profile and profile.drifted_at is not None:
            yield "drifted", "the author has stopped writing like themselves"

    def _event(self, action: str, entry: WatchEntry, reason: str) -> AuditEvent:
        subject, owner = self._ledger.digest(entry.name), entry.owner
        if action != "adopt":
            _log.warning("watch entry", action=action, reason=reason, owner=owner, entry=subject)
        return AuditEvent(
            actor=SERVICE,
            action=action,
            subjects=(subject,),
            reason=reason,
            detail=f"owner: {owner}",
        )


def _profile(
    detector: Detector | None, name: str, posts: Sequence[Post]
) -> tuple[AuthorProfile, float]:
    """Returns a profile and the CPU time spent. `detector` is None unless it has the author."""
    from samehand.models.detection.drift import drifted_at  # river is slow to import

    began = time.thread_time()
    if detector:
        habits, drifted = detector.typical_habits(name, posts), drifted_at(detector, name, posts)
        profile = AuthorProfile(name=name, habits=habits, drifted_at=drifted)
    else:
        own_words = TextBatch.of([posts]).original().posts
        profile = AuthorProfile(name=name, only_templates=not own_words)
    return profile, time.thread_time() - began
