"""Looks after the watchlist: expiry, warnings to owners, and what is learned of each author.

One worker does this, the one that holds partition 0.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Protocol

import structlog
from msgspec.structs import replace

from samehand.models.detection.detector import Detector
from samehand.models.records import Post
from samehand.models.schema.audit import SERVICE, AuditEvent
from samehand.models.schema.ledger import Change, WatchEntry, put, remove
from samehand.models.schema.status import Insight
from samehand.streams.backends.base import Backend
from samehand.streams.service.partition import Partition
from samehand.streams.service.status import why_emptied
from samehand.streams.settings import StreamSettings

_ROUND_SECONDS = 2.0
_REST = 9

_log = structlog.get_logger()


def is_expiring(entry: WatchEntry, now: datetime, settings: StreamSettings) -> bool:
    """Whether an active entry is in its last `expiry_warning_days`."""
    soon = now + timedelta(settings.expiry_warning_days)
    return bool(not entry.dormant and entry.expires and entry.expires < soon)


class _HasDetector(Protocol):
    @property
    def detector(self) -> Detector | None: ...


class WatchlistJobs:
    def __init__(self, backend: Backend, partition: Partition, model: _HasDetector) -> None:
        self._backend = backend
        self._ledger = backend.ledger
        self._state = partition
        self._model = model

    async def keep_reviewing(self) -> None:
        while True:
            now = datetime.now(UTC)
            if due := list(self._due(now)):
                await self._backend.record(
                    [change for change, _ in due], [event for _, event in due]
                )
            await self._warn_owners(now)
            for key in self._backend.registry.outdated(self._ledger):
                self._backend.pin(key, None)
            await asyncio.sleep(_ROUND_SECONDS)

    async def keep_studying(self) -> None:
        studied: dict[str, Sequence[Post]] = {}
        while True:
            detector = self._model.detector
            studied = {name: studied.get(name, ()) for name in detector.authors} if detector else {}
            for name in studied:
                posts = self._ledger.posts_of(name)
                if detector and posts and posts != studied[name]:
                    studied[name] = posts
                    insight, spent = await asyncio.to_thread(_study, detector, name, posts)
                    self._backend.report(insight)
                    await asyncio.sleep(_REST * spent)
            await asyncio.sleep(_ROUND_SECONDS)

    def _due(self, now: datetime) -> Iterator[tuple[Change, AuditEvent]]:
        retention = timedelta(self._backend.settings.retention_days)
        for entry in self._ledger.entries.values():
            if entry.expires is None:
                expires = now + timedelta(self._backend.settings.entry_days)
                event = self._event("adopt", entry, f"it now expires on {expires:%Y-%m-%d}")
                yield put(replace(entry, expires=expires)), event
            elif entry.expires <= now and not entry.dormant:
                reason = f"its time ran out; it can be renewed until {now + retention:%Y-%m-%d}"
                yield put(replace(entry, dormant_since=now)), self._event("expire", entry, reason)
            elif entry.dormant and (entry.dormant_since or now) + retention <= now:
                event = self._event("unwatch", entry, "it expired, and was not renewed")
                yield remove(WatchEntry, entry.name), event

    async def _warn_owners(self, now: datetime) -> None:
        """Each warning is given once, and again only if its cause has ended and come back."""
        told = set(self._state.get("told", ()))
        insights = {insight.name: insight for insight in self._backend.registry.all(Insight)}
        standing, events = set(), []
        for name, entry in self._ledger.active.items():
            subject = self._ledger.digest(name)
            if name not in insights:  # not studied since the start, so nothing has ended
                standing |= told & {f"drifted/{subject}"}
            for action, reason in self._troubles(entry, insights.get(name), now):
                standing.add(key := f"{action}/{subject}")
                if key not in told:
                    events.append(self._event(action, entry, reason))
        if standing != told:
            await self._backend.record([], events)
            self._state.set("told", sorted(standing))

    def _troubles(
        self, entry: WatchEntry, insight: Insight | None, now: datetime
    ) -> Iterator[tuple[str, str]]:
        if is_expiring(entry, now, self._backend.settings):
            yield "expiring", f"it expires on {entry.expires:%Y-%m-%d} unless it is renewed"
        if reason := why_emptied(self._ledger, entry.name):
            yield "emptied", f"nothing is left to learn from: {reason}"
        if insight and insight.drifted_at is not None:
            yield "drifted", "the author has stopped writing like themselves"

    def _event(self, action: str, entry: WatchEntry, reason: str) -> AuditEvent:
        subject = self._ledger.digest(entry.name)
        if action != "adopt":
            _log.warning(
                "watch entry", action=action, reason=reason, owner=entry.owner, entry=subject
            )
        return AuditEvent(
            actor=SERVICE,
            action=action,
            subjects=(subject,),
            reason=reason,
            detail=f"owner: {entry.owner}",
        )


def _study(detector: Detector, name: str, posts: Sequence[Post]) -> tuple[Insight, float]:
    from samehand.models.detection.drift import drifted_at  # river is slow to import

    began = time.thread_time()
    habits = detector.typical_habits(name, posts)
    insight = Insight(name=name, habits=habits, drifted_at=drifted_at(detector, name, posts))
    return insight, time.thread_time() - began
