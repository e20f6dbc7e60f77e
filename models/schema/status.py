"""How the service is doing, as its console and metrics tell it."""

from msgspec import Struct

from samehand.models.schema.alerts import Habit


class SourceStatus(Struct, frozen=True, kw_only=True, tag="source"):
    """One source, as one process reads it. Counts run from that process's start."""

    name: str
    process: str
    time: float  # of this report; every time here is in seconds since 1970
    connected: bool
    last_event: float | None
    warning: str
    records: int
    records_per_second: float
    skipped: dict[str, int]


class WorkerStatus(Struct, frozen=True, kw_only=True, tag="worker"):
    """One worker. Counts run from its start."""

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
    last_post: float | None
    new_accounts: int  # in its partitions, over the last day
    new_accounts_per_day: float  # the same, scaled up while less than a day has been counted


class Scoring(Struct, frozen=True, tag="scoring"):
    """The watched authors in one worker's model."""

    name: str  # of the worker
    authors: tuple[str, ...]


class Insight(Struct, frozen=True, kw_only=True, tag="insight"):
    """What the model has learned of one watched author."""

    name: str
    habits: tuple[Habit, ...]
    drifted_at: float | None


Report = SourceStatus | WorkerStatus | Scoring | Insight


class AuthorStatus(Struct, frozen=True, kw_only=True):
    posts: int
    posts_needed: int
    scoring: bool  # on every worker
    emptied: str  # why the author has lost their posts, if they have
    drifted_at: float | None  # when they stopped writing like themselves, if they did
    habits: tuple[Habit, ...]


class WarmUp(Struct, frozen=True):
    """No threshold can be set until enough unwatched accounts have been seen."""

    strangers: int
    needed: int

    @property
    def done(self) -> bool:
        return self.strangers >= self.needed


class Status(Struct, frozen=True, kw_only=True):
    """The whole service. Processes that have stopped reporting are left out."""

    sources: tuple[SourceStatus, ...]
    workers: tuple[WorkerStatus, ...]
    authors: dict[str, AuthorStatus]
    warm_up: WarmUp
    posts_per_second: float
    lag_seconds: float
    skipped: dict[str, int]  # by reason, over sources and workers
    asked_rate: float
    false_alert_rate: float  # in force: the daily cap may have tightened it
    expected_false_alerts_per_day: float
