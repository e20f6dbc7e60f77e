"""Checks a deployment, running or not."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing

from samehand.connectors.kafka import clients, topics
from samehand.connectors.sources.base import SourceSettings
from samehand.console.client import connect
from samehand.console.errors import Unavailable
from samehand.display import counted
from samehand.models.errors import UserError
from samehand.models.schema.status import Readiness, Status
from samehand.operations.probes import (
    Finding,
    can_write,
    probe_replication,
    probe_sink,
    probe_source,
)
from samehand.operations.read_only import open_read_only
from samehand.settings import Settings
from samehand.streams.backends.kafka.backend import open_kafka
from samehand.streams.service.problems import detection_given
from samehand.streams.settings import DAY
from samehand.streams.state.store import has_state

LOW_DISK_BYTES = 1 << 30
_NAMED = 5
_NOT_SOUGHT: dict[Readiness, str] = {
    "needs posts": "too few posts by {}, repeats aside: give past ones to `samehand watch history`",
    "needs background": "too few unwatched accounts write the language of {}: let the feed run",
    "only templates": "every post by {} is a template or a repeat: give posts in their own words",
    "expired": "the entry for {} has expired: use `samehand watch renew`, or let it go",
}


async def examine(settings: Settings, flags: tuple[str, ...]) -> AsyncIterator[Finding]:
    """Yields a finding on each part of a deployment. `flags` are sources given with --source."""
    sources: Sequence[SourceSettings] = ()
    try:
        sources = settings.configured_sources(flags)
        yield _check_settings(settings)
    except UserError as error:
        yield Finding("fail", "settings", str(error))
    yield _check_folder(settings)
    findings, status = await (_on_kafka if settings.kafka.broker else _embedded)(settings)
    for finding in findings:
        yield finding
    reading = status.sources if status else ()
    for source in reading:
        if source.connected and not source.ended:
            text = f"being read; {counted(source.records, 'record')} so far"
            yield Finding("ok", f"source {source.name}", text)
    if not (sources or reading):
        yield Finding("warn", "sources", "there are none: give --source, or add [[sources]]")
    names = {source.name for source in reading}
    unread = [source for source in sources if source.name not in names]
    probes = [*map(probe_source, unread), *map(probe_sink, settings.sinks)]
    for finding in await asyncio.gather(*probes):
        yield finding
    if unread and not flags and status and status.workers:
        command = "connect" if settings.kafka.broker else "run"
        text = f"start `samehand {command}` with these settings, or read its log"
        yield Finding("fail", "sources", f"nothing reads {_some([s.name for s in unread])}: {text}")
    if status:
        for finding in (*_check_authors(status), *_check_detection(status, settings)):
            yield finding


def _check_settings(settings: Settings) -> Finding:
    console = settings.console
    is_local = console.host in ("localhost", "::1") or console.host.startswith("127.")
    if not (is_local or console.url.startswith(("https:", "http://localhost"))):
        text = (
            f"the console listens on {console.host} without TLS, so tokens travel in the clear:"
            " put an https proxy in front, and set `console.url` to it"
        )
        return Finding("warn", "settings", text)
    return Finding("ok", "settings", "valid")


def _check_folder(settings: Settings) -> Finding:
    folder = settings.folder
    if not can_write(folder) or folder.is_file():
        return Finding("fail", "disk", f"cannot write in {folder}: mend its owner, or give --state")
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    text = f"{free / 1e9:.1f} GB free for {folder}"
    if free < LOW_DISK_BYTES:
        return Finding("warn", "disk", f"only {text}: make room, or lower `retention_days`")
    return Finding("ok", "disk", text)


async def _embedded(settings: Settings) -> tuple[list[Finding], Status | None]:
    try:
        try:
            status = await asyncio.to_thread(_ask_service, settings)
            return [Finding("ok", "state", "the service is running")], status
        except Unavailable:
            if not has_state(settings.folder):
                text = "there is none yet: `samehand run` makes it, or give --state"
                return [Finding("warn", "state", text)], None
        async with open_read_only(settings) as backend:
            return [Finding("ok", "state", "readable")], backend.status()
    except (UserError, OSError) as error:
        return [Finding("fail", "state", str(error))], None


def _ask_service(settings: Settings) -> Status:
    with closing(connect(settings.folder)) as client:
        return client.ask(Status, "GET", "/status")


async def _on_kafka(settings: Settings) -> tuple[list[Finding], Status | None]:
    kafka, findings, part = settings.kafka, [], "broker"
    try:
        await clients.reach(kafka)
        findings.append(Finding("ok", part, f"{kafka.broker} answers"))
        findings += await asyncio.to_thread(probe_replication, kafka)
        part = "topics"
        found = await asyncio.to_thread(topics.examine, kafka, settings.retention_days)
        findings += _check_topics(found, kafka.prefix)
        if found.missing or found.faults:
            return findings, None
        part = "state"
        async with open_kafka(settings, read_only=True) as backend:
            if lost := backend.metadata.lost_since(time.time() - DAY):
                text = "lost records in the last day: see 'A lost topic' in docs/kafka.md"
                findings.append(Finding("warn", "topics", f"{_some(lost)} {text}"))
            return [*findings, Finding("ok", part, "the ledger is readable")], backend.status()
    except UserError as error:
        return [*findings, Finding("fail", part, str(error))], None


def _check_topics(found: topics.Examined, prefix: str) -> Iterator[Finding]:
    for fault in found.faults:
        yield Finding("fail", "topics", f"{fault}: mend it, or choose another `kafka.prefix`")
    if found.missing and not {found.topics.key, found.topics.ledger} <= set(found.missing):
        remedy = "start the service, which rebuilds what it can and says how to mend the rest"
        yield Finding("fail", "topics", f"{_some(found.missing)} lost: {remedy}")
    elif found.missing:
        remedy = "the first start makes them, or check `kafka.prefix`"
        yield Finding("warn", "topics", f"{_some(found.missing)} not there yet: {remedy}")
    elif not found.faults:
        yield Finding("ok", "topics", f"all of {prefix}.* are there, and fit")


def _check_detection(status: Status, settings: Settings) -> Iterator[Finding]:
    """Reports why it is not detecting. For a stopped embedded service these are only warnings."""
    stopped = not (status.workers or settings.kafka.broker)
    for problem in status.problems:
        if not (stopped and problem.reason == "no_source"):
            text = f"{detection_given([problem])}: {problem.text}"
            yield Finding("fail" if problem.blind and not stopped else "warn", "detection", text)
    if not status.problems:
        parts = counted(len(status.sources), "source"), counted(len(status.workers), "worker")
        yield Finding("ok", "detection", f"detecting, with {' and '.join(parts)}")


def _check_authors(status: Status) -> Iterator[Finding]:
    authors = status.authors
    for readiness, text in _NOT_SOUGHT.items():
        if names := [name for name, author in authors.items() if author.readiness == readiness]:
            yield Finding("warn", "watchlist", text.format(_some(names)))
    if drifted := [name for name, author in authors.items() if author.drifted_at]:
        text = f"the style of {_some(drifted)} has changed: check who is writing now"
        yield Finding("warn", "watchlist", text)
    waiting = [name for name, author in authors.items() if author.readiness == "learning"]
    if waiting and status.workers:
        text = f"not every worker scores {_some(waiting)} yet: read their logs if this lasts"
        yield Finding("warn", "watchlist", text)
    if ready := len(waiting) + sum(author.scoring for author in authors.values()):
        yield Finding("ok", "watchlist", f"enough posts for {counted(ready, 'author')}")


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more:,} more" if more > 0 else "")
