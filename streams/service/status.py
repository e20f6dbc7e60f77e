"""The latest report of each process, and the status that they add up to."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

from samehand.models.corpus import MIN_AUTHOR_POSTS, MIN_BACKGROUND_ACCOUNTS
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.status import (
    AuthorStatus,
    Insight,
    Report,
    Scoring,
    SourceStatus,
    Status,
    WarmUp,
    WorkerStatus,
)
from samehand.streams.service.daily_cap import accounts_per_day, capped_rate
from samehand.streams.settings import StreamSettings

REPORT_SECONDS = 1.0
SILENT_SECONDS = 20.0
_GONE_SECONDS = 3_600.0

_Kind = TypeVar("_Kind", bound=Report)


def key_of(report: Report) -> str:
    name = f"{report.process}/{report.name}" if isinstance(report, SourceStatus) else report.name
    return f"{report.__struct_config__.tag}/{name}"


class StatusRegistry:
    def __init__(self) -> None:
        self.reports: dict[str, Report] = {}

    def pin(self, key: str, report: Report | None) -> None:
        if report is None:
            self.reports.pop(key, None)
        else:
            self.reports[key] = report

    def all(self, kind: type[_Kind]) -> list[_Kind]:
        return [report for report in self.reports.values() if isinstance(report, kind)]

    def workers(self) -> list[WorkerStatus]:
        """Leaves out a worker that is silent, or has been since another took its partitions."""
        since = time.time() - SILENT_SECONDS
        live: list[WorkerStatus] = []
        taken: set[int] = set()
        for worker in sorted(self.all(WorkerStatus), key=attrgetter("time"), reverse=True):
            if worker.time > since and taken.isdisjoint(worker.partitions):
                live.append(worker)
                taken.update(worker.partitions)
        return sorted(live, key=attrgetter("name"))

    def outdated(self, ledger: LedgerView) -> Iterator[str]:
        """The keys of reports by processes long gone, and about authors no longer watched."""
        since = time.time() - _GONE_SECONDS
        workers = {one.name for one in self.all(WorkerStatus) if one.time > since}
        for key, report in list(self.reports.items()):
            match report:
                case Insight():
                    current = len(ledger.posts_of(report.name)) >= MIN_AUTHOR_POSTS
                case SourceStatus():
                    current = report.time > since
                case _:
                    current = report.name in workers
            if not current:
                yield key

    def status(self, ledger: LedgerView, settings: StreamSettings) -> Status:
        since = time.time() - SILENT_SECONDS
        sources = [source for source in self.all(SourceStatus) if source.time > since]
        workers = self.workers()
        skipped: Counter[str] = Counter()
        for counts in [one.skipped for one in sources] + [one.skipped for one in workers]:
            skipped.update(counts)
        rate = capped_rate(workers, settings)
        return Status(
            sources=tuple(sorted(sources, key=key_of)),
            workers=tuple(workers),
            authors=self._authors(ledger, workers),
            warm_up=warm_up(ledger),
            posts_per_second=sum(worker.posts_per_second for worker in workers),
            lag_seconds=max((worker.lag_seconds for worker in workers), default=0.0),
            skipped=dict(skipped.most_common()),
            asked_rate=settings.false_alert_rate,
            false_alert_rate=rate,
            expected_false_alerts_per_day=rate * accounts_per_day(workers, settings),
        )

    def _authors(
        self, ledger: LedgerView, workers: Sequence[WorkerStatus]
    ) -> dict[str, AuthorStatus]:
        models = {one.name: one.authors for one in self.all(Scoring)}
        in_models = Counter(name for worker in workers for name in models.get(worker.name, ()))
        insights = {insight.name: insight for insight in self.all(Insight)}
        authors = {}
        for name in ledger.entries:
            insight = insights.get(name)
            authors[name] = AuthorStatus(
                posts=len(ledger.posts_of(name)),
                posts_needed=MIN_AUTHOR_POSTS,
                scoring=0 < in_models[name] == len(workers),
                emptied=why_emptied(ledger, name),
                drifted_at=insight.drifted_at if insight else None,
                habits=insight.habits if insight else (),
            )
        return authors


def warm_up(ledger: LedgerView) -> WarmUp:
    strangers = sum(sample.role != "watched" for sample in ledger.samples.values())
    return WarmUp(strangers, MIN_BACKGROUND_ACCOUNTS)


def why_emptied(ledger: LedgerView, name: str) -> str:
    if ledger.posts_of(name):
        return ""
    samples = filter(None, map(ledger.samples.get, ledger.accounts_of[name]))
    return next((sample.emptied for sample in samples if sample.emptied), "")
