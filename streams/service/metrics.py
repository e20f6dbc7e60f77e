"""A worker's Prometheus metrics. A process with no worker does not import them."""

from collections.abc import Mapping, Sequence
from typing import get_args

from prometheus_client import Counter, Gauge, Histogram

from samehand.models.schema.alerts import Alert, Notice, Strength
from samehand.streams.state.dedup import REASONS

_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600)
_SCORES = (2, 2.5, 3, 3.5, 4, 5, 6, 8, 10, 15)
_STAGES = "wait", "featurise", "ingest", "score", "alert", "publish", "commit", "learn", "restore"
_NO_STRENGTH = "none"

POSTS = Counter("samehand_posts", "Posts that reached this worker.")
REVISIONS = Counter("samehand_post_changes", "Edits, deletes and erasures.", ["kind"])
SKIPPED = Counter("samehand_posts_skipped", "Posts that were not evidence.", ["reason"])
NEW_ACCOUNTS = Counter("samehand_new_accounts", "Accounts that gave their first evidence.")
LAST_POST = Gauge("samehand_last_post_timestamp_seconds", "When the latest post arrived.")
LAG = Gauge("samehand_lag_seconds", "How long the oldest waiting post has waited.")
WAITING = Gauge("samehand_lag_batches", "Batches of posts that wait for this worker.")
LOST = Counter("samehand_batches_lost", "Batches that Kafka dropped before they were read.")
STAGE = Histogram("samehand_stage_seconds", "Time in each stage.", ["stage"], buckets=_SECONDS)
LATENCY = Histogram(
    "samehand_batch_latency_seconds", "From a batch's arrival until it is done.", buckets=_SECONDS
)
ALERT_LATENCY = Histogram(
    "samehand_alert_latency_seconds", "From a post's arrival to its alert.", buckets=_SECONDS
)
ALERTS = Counter("samehand_alerts", "New alerts.", ["kind", "strength"])
ALERT_REVISIONS = Counter("samehand_alert_revisions", "Alerts repeated with stronger evidence.")
SCORES = Histogram("samehand_alert_score", "Scores of style alerts.", buckets=_SCORES)
EXPECTED = Counter("samehand_expected_false_alerts", "False alerts that tests have risked.")
RATE = Gauge("samehand_false_alert_rate", "The false-alert rate in force.")
ASKED_RATE = Gauge("samehand_asked_false_alert_rate", "The rate before the daily cap.")
VERDICTS = Gauge("samehand_verdicts", "Verdicts that stand.", ["decision"])
AUTHORS = Gauge("samehand_watched_authors", "Active entries on the watchlist.")
NOT_READY = Gauge("samehand_authors_not_ready", "Watched authors that cannot be looked for.")
EXPIRING = Gauge("samehand_authors_expiring", "Entries that are about to expire.")
EXPIRED = Gauge("samehand_authors_expired", "Entries that have expired but can be renewed.")
NEXT_EXPIRY = Gauge("samehand_next_expiry_timestamp_seconds", "The earliest expiry; or 0.")
DRIFTED = Gauge("samehand_authors_drifted", "Authors who have stopped writing like themselves.")
STRANGERS = Gauge("samehand_sampled_strangers", "Unwatched accounts that the models learn from.")
MODEL_TIME = Gauge("samehand_model_timestamp_seconds", "When the model was last brought in; or 0.")
LEDGER_POSITION = Gauge("samehand_ledger_position", "How far this worker has read the ledger.")
STATE_BYTES = Gauge("samehand_state_bytes", "The size of this worker's evidence on disk.")
PARTITIONS = Gauge("samehand_partitions", "Partitions that this worker is scoring.")
REBALANCES = Counter("samehand_rebalances", "Times that partitions were assigned.")

for _stage in _STAGES:
    STAGE.labels(_stage)
for _kind in ("edits", "deletes", "erasures"):
    REVISIONS.labels(_kind)
for _reason in filter(None, REASONS):
    SKIPPED.labels(_reason)
for _strength in get_args(Strength):
    ALERTS.labels("style", _strength)
    ALERTS.labels("copy", _strength)


def count_records(counts: Mapping[str, int], skipped: Mapping[str, int]) -> None:
    """Counts records by kind, and skipped posts by reason."""
    for kind, count in counts.items():
        if kind == "posts":
            POSTS.inc(count)
        elif kind == "new accounts":
            NEW_ACCOUNTS.inc(count)
        else:
            REVISIONS.labels(kind).inc(count)
    for reason, count in skipped.items():
        SKIPPED.labels(reason).inc(count)


def count_alerts(notices: Sequence[Notice]) -> None:
    """Counts the alerts among notices that were published."""
    for alert in notices:
        if not isinstance(alert, Alert):
            continue
        if alert.revision == 1:
            ALERTS.labels(alert.kind, alert.strength or _NO_STRENGTH).inc()
        else:
            ALERT_REVISIONS.inc()
        if alert.score is not None:
            SCORES.observe(alert.score)
