"""Decides whether the service is detecting, and if not, why.

The log, `doctor`, the status, /readyz and the metrics all repeat what `find_problems` says.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from samehand.models.schema.status import Detection, Problem, SourceStatus, Status
from samehand.streams.settings import StreamSettings

_BACKLOG_SECONDS = 60.0
_MOST = 0.5
_THIN_SAMPLE = 100  # fewer strangers cannot show what even one in a hundred scores
_FAR_TIGHTER = 10
_CAP_SLACK = 1.1


def find_problems(
    status: Status, stopped: Sequence[SourceStatus], partitions: int, settings: StreamSettings
) -> list[Problem]:
    """Returns every reason why the service detects less than was asked, the blinding ones first.

    `stopped` are the last reports of the sources that no process reads any more.
    """
    problems = [
        *_of_workers(status, partitions),
        *_of_sources(status.sources, stopped, settings.silence_minutes),
        *_of_watchlist(status),
        *_of_background(status),
        *_of_cap(status, settings.false_alerts_per_day),
    ]
    return sorted(problems, key=lambda problem: not problem.blind)


def detection_given(problems: Sequence[Problem]) -> Detection:
    """Sums problems up in a word or two."""
    if any(problem.blind for problem in problems):
        return "not detecting"
    return "degraded" if problems else "detecting"


def _of_workers(status: Status, partitions: int) -> Iterator[Problem]:
    held = sum(len(worker.partitions) for worker in status.workers)
    if not status.workers:
        text = "no worker is running: start `samehand run`, or on Kafka `samehand worker`"
        yield Problem("no_worker", True, text)
    elif held < partitions:
        text = (
            f"only {held} of {partitions} partitions are being scored: wait if a worker has just"
            " started or stopped, or else read the workers' logs"
        )
        yield Problem("partitions_unowned", not held, text)
    if status.lag_seconds > _BACKLOG_SECONDS:
        text = f"posts wait {status.lag_seconds:,.0f} seconds: add workers, or give them more CPU"
        yield Problem("worker_backlog", False, text)
    for fault in {worker.crew_search_fault for worker in status.workers} - {""}:
        text = f"the last search for crews fell short, and is tried again at its interval. {fault}"
        yield Problem("crew_search_failed", False, text)
    shares = [worker.skipped_share for worker in status.workers if worker.partitions]
    if max(shares, default=0) > _MOST:
        text = (
            f"a worker skips {max(shares):.0%} of posts as repeats or as having no words. Unless"
            " a source was read before, check its `fields`, and that each post has its own id"
        )
        yield Problem("posts_skipped", min(shares) == 1, text)


def _of_sources(
    sources: Sequence[SourceStatus], stopped: Sequence[SourceStatus], silence_minutes: float
) -> Iterator[Problem]:
    """A source's fault blinds the service only if no other source works."""
    found = [_of_source(source, silence_minutes) for source in sources if not source.ended]
    for source in stopped:
        if not source.ended:
            text = f"nothing reads {source.name} any more: start its connector, or read its log"
            found.append(Problem("source_gone", True, text))
    blind = all(problem and problem.blind for problem in found)
    yield from (Problem(one.reason, blind, one.text) for one in found if one)
    if blind and (ended := sorted({one.name for one in (*sources, *stopped) if one.ended})):
        text = f"{', '.join(ended)} has ended: restart with a source that goes on"
        yield Problem("source_ended", True, text)
    elif not found:
        text = (
            "no source is being read: give `--source` to `samehand run` or `samehand connect`,"
            " or make an `ingest` token and send posts"
        )
        yield Problem("no_source", True, text)


def _of_source(source: SourceStatus, silence_minutes: float) -> Problem | None:
    name, unreadable = source.name, source.unreadable_share
    cause = f" ({source.warning})" if source.warning else ""
    if not source.connected:
        text = f"{name} is not connected{cause}: read the log of {source.process}"
        return Problem("source_disconnected", True, text)
    if unreadable > _MOST:
        text = f"{unreadable:.0%} of {name} is unreadable: mend it, or set `format` and `fields`"
        return Problem("source_unreadable", unreadable == 1, text)
    silent = source.idle_seconds > 60 * silence_minutes
    if source.backlog_seconds > _BACKLOG_SECONDS:
        text = (
            f"the service has been behind {name} for {source.backlog_seconds:,.0f} seconds: wait"
            " if it is catching up, or else give it more CPU"
        )
        return Problem("source_backlog", silent, text)
    if silent:
        text = (
            f"{name} has given no post for {source.idle_seconds / 60:,.0f} minutes{cause}: check"
            " its feed, or raise `silence_minutes` if it is only quiet"
        )
        return Problem("source_silent", True, text)
    return Problem("source_warning", False, f"{name}: {source.warning}") if cause else None


def _of_watchlist(status: Status) -> Iterator[Problem]:
    states = Counter(author.readiness for author in status.authors.values())
    expired, ready = states.pop("expired", 0), states.pop("ready", 0)
    if not any(worker.partitions for worker in status.workers):  # which is why none is learned
        ready += states.pop("learning", 0)
    if not (ready or states):
        text = "nobody is watched: use `samehand watch add`"
        if expired:
            text = "every watch entry has expired: use `samehand watch renew`"
        yield Problem("nobody_watched", True, text)
    elif states.total() >= ready:
        why = ", ".join(f"{state}: {count:,}" for state, count in states.most_common())
        text = (
            f"{ready:,} of {ready + states.total():,} watched authors are ready ({why}):"
            " see `samehand watch list`"
        )
        yield Problem("authors_not_ready", not ready, text)


def _of_background(status: Status) -> Iterator[Problem]:
    strangers, needed = status.warm_up.strangers, status.warm_up.needed
    cure = "let the feed run, or give other people's posts to `samehand watch history`"
    if not status.warm_up.done:
        text = f"nothing can alert until {needed} unwatched accounts are sampled, and {strangers}"
        yield Problem("too_little_background", True, f"{text} are: {cure}")
    elif strangers < _THIN_SAMPLE:
        text = f"thresholds rest on only {strangers} unwatched accounts, and need {_THIN_SAMPLE}"
        yield Problem("thin_calibration", False, f"{text} to be reliable: {cure}")


def _of_cap(status: Status, cap: float) -> Iterator[Problem]:
    if status.false_alert_rate * _FAR_TIGHTER <= status.asked_rate:
        text = (
            f"the daily cap has tightened the false-alert rate from {status.asked_rate:g} to"
            f" {status.false_alert_rate:.2g}, so fewer aliases are caught: raise"
            " `false_alerts_per_day`, or accept that by lowering `false_alert_rate`"
        )
        yield Problem("rate_capped", False, text)
    if (expected := status.expected_false_alerts_per_day) > _CAP_SLACK * cap:
        text = (
            f"entries' own rates risk {expected:.3g} false alerts a day, over the cap of {cap:g}:"
            " lower them, or raise `false_alerts_per_day`"
        )
        yield Problem("cap_exceeded", False, text)
