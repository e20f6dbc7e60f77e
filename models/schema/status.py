"""The service's status, and the reports of its processes from which it is put together."""

from typing import Literal

from msgspec import Struct

from samehand.models.schema.alerts import Habit

Detection = Literal["detecting", "degraded", "not detecting"]
Readiness = Literal[
    "ready", "learning", "needs posts", "needs background", "only templates", "expired"
]
SourceReason = Literal[
    "no_source",
    "source_ended",
    "source_gone",
    "source_disconnected",
    "source_silent",
    "source_unreadable",
    "source_warning",
    "source_backlog",
]
Reason = Literal[
    SourceReason,
    "no_worker",
    "partitions_unowned",
    "worker_backlog",
    "posts_skipped",
    "nobody_watched",
    "authors_not_ready",
    "too_little_background",
    "thin_calibration",
    "rate_capped",
    "cap_exceeded",
    "crew_search_failed",
]


class SourceStatus(Struct, frozen=True, kw_only=True, tag="source"):
    """One process's report on one source. Counts run from that process's start."""

    name: str
    process: str
    time: float  # of this report; every time here is in seconds since 1970
    connected: bool
    last_event: float | None
    warning: str
    records: int
    records_per_second: float
    skipped: dict[str, int]
    ended: bool = False
    idle_seconds: float = 0.0  # since its last record, or since it was opened
    backlog_seconds: float = 0.0  # since the service last caught up with it
    unreadable_share: float = 0.0  # of its recent input


class WorkerStatus(Struct, frozen=True, kw_only=True, tag="worker"):
    """One worker's report. Counts run from its start."""

    name: str
    time: float
    partitions: tuple[int, ...]
    ready: bool  # it has restored every partition given to it
    model: str  # the version in use, or empty while there is none
    model_time: float | None
    ledger_position: int
    lag_seconds: float  # how long its oldest waiting post has waited
    posts: int
    posts_per_second: float
    skipped: dict[str, int]
    skipped_share: float = 0.0  # of its recent posts
    last_post: float | None
    new_accounts: float  # in the last day, each counted as the share of the rate that it risked
    new_accounts_per_day: float  # the same, or more if a sustained rise will bring more
    crew_search_fault: str = ""  # why its last search for crews failed, or was incomplete


class ModelAuthors(Struct, frozen=True, tag="scoring"):
    """The watched authors in one worker's model."""

    name: str  # of the worker
    authors: tuple[str, ...]
    uncalibrated: tuple[str, ...] = ()  # too few strangers write their language to set a threshold
    attractors: tuple[tuple[str, float], ...] = ()  # as `Detector.attractors`


class AuthorProfile(Struct, frozen=True, kw_only=True, tag="insight"):
    """What one watched author's posts show."""

    name: str
    habits: tuple[Habit, ...] = ()
    drifted_at: float | None = None
    only_templates: bool = False


Report = SourceStatus | WorkerStatus | ModelAuthors | AuthorProfile


class AuthorStatus(Struct, frozen=True, kw_only=True):
    """Whether a watched author is being sought, and what is known of them."""

    readiness: Readiness
    posts: int
    posts_needed: int
    scoring: bool  # on every worker
    emptied: str  # why the author has lost their posts, if they have
    drifted_at: float | None  # when they stopped writing like themselves, if they did
    habits: tuple[Habit, ...]
    attraction: float | None = None  # how many times their share of strangers they draw, if notable


class WarmUp(Struct, frozen=True):
    """How many unwatched accounts have been sampled, and how many a threshold needs."""

    strangers: int
    needed: int

    @property
    def done(self) -> bool:
        """Whether there are enough to set a threshold."""
        return self.strangers >= self.needed


class Problem(Struct, frozen=True):
    """A reason why the service detects less than was asked."""

    reason: Reason
    blind: bool  # nothing at all can alert
    text: str  # the cause and the cure; it names no account, since /readyz needs no token


class Status(Struct, frozen=True, kw_only=True):
    """The whole service's status. Processes that have stopped reporting are left out."""

    detection: Detection = "not detecting"
    problems: tuple[Problem, ...] = ()
    sources: tuple[SourceStatus, ...]
    workers: tuple[WorkerStatus, ...]
    authors: dict[str, AuthorStatus]
    warm_up: WarmUp
    posts_per_second: float
    lag_seconds: float
    skipped: dict[str, int]  # by reason, over sources and workers
    asked_rate: float
    false_alert_rate: float  # in force: the daily cap may have tightened it
    mean_false_alert_rate: float  # over the watchlist, with entries' own rates
    expected_false_alerts_per_day: float
