"""The latest report of each process, and the status that they add up to."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from samehand.models.corpus import MIN_AUTHOR_POSTS, MIN_BACKGROUND_ACCOUNTS
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.status import (
    AuthorProfile,
    AuthorStatus,
    ModelAuthors,
    Readiness,
    Report,
    SourceStatus,
    Status,
    WarmUp,
    WorkerStatus,
)
from samehand.streams.service.daily_cap import capped_rate, mean_rate
from samehand.streams.service.problems import detection_given, find_problems
from samehand.streams.settings import StreamSettings

REPORT_SECONDS = 1.0
SILENT_SECONDS = 20.0
_GONE_SECONDS = 3_600.0

_Kind = TypeVar("_Kind", bound=Report)


def key_of(report: Report) -> str:
    """Returns the key under which a report replaces its predecessor."""
    name = f"{report.process}/{report.name}" if isinstance(report, SourceStatus) else report.name
    return f"{report.__struct_config__.tag}/{name}"


class StatusRegistry:
    """Holds the latest report under each key."""

    def __init__(self) -> None:
        self.reports: dict[str, Report] = {}
        self.partitions = 1  # how many the workers must hold between them

    def pin(self, key: str, report: Report | None) -> None:
        """Sets a report, or with None withdraws it."""
        if report is None:
            self.reports.pop(key, None)
        else:
            self.reports[key] = report

    def all(self, kind: type[_Kind]) -> list[_Kind]:
        """Returns the reports of one kind."""
        return [report for report in self.reports.values() if isinstance(report, kind)]

    def workers(self) -> list[WorkerStatus]:
        """Returns the live workers: not those silent for long, nor since losing a partition."""
        since = time.time() - SILENT_SECONDS
        live: list[WorkerStatus] = []
        taken: set[int] = set()
        for worker in sorted(self.all(WorkerStatus), key=attrgetter("time"), reverse=True):
            if worker.time > since and taken.isdisjoint(worker.partitions):
                live.append(worker)
                taken.update(worker.partitions)
        return sorted(live, key=attrgetter("name"))

    def outdated(self, ledger: LedgerView) -> Iterator[str]:
        """Yields the keys of reports by processes long gone, and on authors no longer watched."""
        since = time.time() - _GONE_SECONDS
        workers = {one.name for one in self.all(WorkerStatus) if one.time > since}
        for key, report in list(self.reports.items()):
            match report:
                case AuthorProfile(name=name):
                    current = can_be_learned(ledger, name)
                case SourceStatus():
                    current = report.time > since
                case _:
                    current = report.name in workers
            if not current:
                yield key

    def status(self, ledger: LedgerView, settings: StreamSettings) -> Status:
        """Returns the status of the whole service."""
        (sources, stopped), workers = self._sources(), self.workers()
        skipped: Counter[str] = Counter()
        for counts in [one.skipped for one in sources] + [one.skipped for one in workers]:
            skipped.update(counts)
        strangers = sum(sample.role != "watched" for sample in ledger.samples.values())
        warm_up = WarmUp(strangers, MIN_BACKGROUND_ACCOUNTS)
        authors = dict(self._authors(ledger, workers, warm_up))
        own_rates = [
            entry.false_alert_rate
            for name, entry in ledger.active.items()
            if authors[name].readiness in ("ready", "learning")
        ]
        # Partitions that are changing hands count like the rest, or the rate would loosen.
        held = sum(len(worker.partitions) for worker in workers)
        accounts = sum(one.new_accounts_per_day for one in workers)
        accounts *= max(self.partitions / max(held, 1), 1)
        rate = capped_rate(accounts, own_rates, settings)
        mean = mean_rate(rate, own_rates)
        status = Status(
            sources=tuple(sources),
            workers=tuple(workers),
            authors=authors,
            warm_up=warm_up,
            posts_per_second=sum(worker.posts_per_second for worker in workers),
            lag_seconds=max((worker.lag_seconds for worker in workers), default=0.0),
            skipped=dict(skipped.most_common()),
            asked_rate=settings.false_alert_rate,
            false_alert_rate=rate,
            mean_false_alert_rate=mean,
            expected_false_alerts_per_day=mean * accounts,
        )
        problems = find_problems(status, stopped, self.partitions, settings)
        return replace(status, detection=detection_given(problems), problems=tuple(problems))

    def _sources(self) -> tuple[list[SourceStatus], list[SourceStatus]]:
        """Returns the current reports, and the last on each source that has none."""
        since = time.time() - SILENT_SECONDS
        reports = sorted(self.all(SourceStatus), key=attrgetter("time"))
        last = {report.name: report for report in reports}.values()
        current = sorted((report for report in reports if report.time > since), key=key_of)
        return current, [report for report in last if report.time <= since]

    def _authors(
        self, ledger: LedgerView, workers: Sequence[WorkerStatus], warm_up: WarmUp
    ) -> Iterator[tuple[str, AuthorStatus]]:
        names = {worker.name for worker in workers if worker.partitions}  # a spare does not learn
        models = [model for model in self.all(ModelAuthors) if model.name in names]
        in_models = Counter(name for model in models for name in model.authors)
        uncalibrated = {name for model in models for name in model.uncalibrated}
        attractors = dict(one for model in models for one in model.attractors)
        profiles = {profile.name: profile for profile in self.all(AuthorProfile)}
        for name, entry in ledger.entries.items():
            profile = profiles.get(name) or AuthorProfile(name=name)
            posts = len(ledger.posts_of(name))
            readiness: Readiness
            if entry.dormant:
                readiness = "expired"
            elif posts < MIN_AUTHOR_POSTS:
                readiness = "needs posts"
            elif profile.only_templates:
                readiness = "only templates"
            elif name in uncalibrated or not warm_up.done:
                readiness = "needs background"
            else:
                readiness = "ready" if 0 < in_models[name] == len(names) else "learning"
            status = AuthorStatus(
                readiness=readiness,
                posts=posts,
                posts_needed=MIN_AUTHOR_POSTS,
                scoring=readiness == "ready",
                emptied=why_emptied(ledger, name),
                drifted_at=profile.drifted_at,
                habits=profile.habits,
                attraction=attractors.get(name),
            )
            yield name, status


def can_be_learned(ledger: LedgerView, name: str) -> bool:
    """Whether a watched author is active and has enough posts."""
    return name in ledger.active and len(ledger.posts_of(name)) >= MIN_AUTHOR_POSTS


def why_emptied(ledger: LedgerView, name: str) -> str:
    """Returns why a watched author has lost all their posts, or nothing if they have not."""
    samples = [*filter(None, map(ledger.samples.get, ledger.accounts_of[name]))]
    if any(sample.posts for sample in samples):
        return ""
    return next((sample.emptied for sample in samples if sample.emptied), "")
