"""What the alerts topic carries: alerts, verdicts on them, and word of removed text."""

from datetime import UTC, datetime
from typing import Literal

import mmh3
from msgspec import Struct

Kind = Literal["style", "copy"]
Strength = Literal["weak", "moderate", "strong", "very strong"]
Decision = Literal["same", "different", "unsure", "undone"]
OverlapKind = Literal["host", "tag", "addressee"]

# What alerts and their parts have gained since the first release. A message's id leaves them out.
LATER_FIELDS = frozenset(
    {"account_count", "author_count", "flattened", "hours", "overlaps", "thread"}
)


class Span(Struct, frozen=True):
    """Where a habit shows in a post's text, in code points; `end` is exclusive."""

    start: int
    end: int
    habit: int | None = None  # index into the alert's habits; null for copied text


class OverlapSpan(Struct, frozen=True):
    """Where an overlap shows in a post's text, in code points; `end` is exclusive."""

    start: int
    end: int
    overlap: int  # index into the alert's overlaps


class Quote(Struct, frozen=True):
    """A post as an alert shows it."""

    id: str
    account: str
    time: datetime | None
    text: str
    url: str = ""
    cid: str = ""
    spans: tuple[Span, ...] = ()  # those of different habits may overlap
    overlaps: tuple[OverlapSpan, ...] = ()
    thread: str = ""  # only if both sides wrote in it


class Habit(Struct, frozen=True):
    """A way of writing, with the share and number of each side's quotes that are marked for it."""

    text: str
    weight: float  # its part of the score: positive for the match, negative against
    account_rate: float
    author_rate: float
    background_rate: float
    account_count: int | None = None  # null in older alerts, whose rates cover more posts
    author_count: int | None = None


class Overlap(Struct, frozen=True):
    """A link host, tag or person addressed that both sides have, and in how many quotes."""

    kind: OverlapKind
    text: str  # empty for a person, whom only the quotes name
    account_count: int = 0
    author_count: int = 0


class Hours(Struct, frozen=True):
    """How many of the account's dated quotes lie within an hour of the author's, by time of day."""

    near: int
    of: int
    share_of_day: float  # that lies so


class RunnerUp(Struct, frozen=True):
    """Another watched author, with the same measure as the alert's score."""

    watched: str
    score: float


class Step(Struct, frozen=True):
    """The score after the account's first `posts` posts of evidence."""

    posts: int
    score: float


class Explanation(Struct, frozen=True, kw_only=True):
    """Why an account matched."""

    habits: tuple[Habit, ...] = ()
    posts: tuple[Quote, ...] = ()
    watched_posts: tuple[Quote, ...] = ()
    runners_up: tuple[RunnerUp, ...] = ()
    shared_threads: tuple[str, ...] = ()
    growth: tuple[Step, ...] = ()
    overlaps: tuple[Overlap, ...] = ()  # like the threads and hours, they are not in the score
    hours: Hours | None = None
    flattened: str = ""  # what was left out of everyone's posts, since the account's lack it


class Alert(Explanation, frozen=True, kw_only=True, tag="alert"):
    """A lead: `account` writes like the watched author, or copies their text.

    The measures of style are null when `kind` is `copy`, and `strength` says how much it copied.
    """

    id: str
    revision: int
    kind: Kind
    account: str
    watched: str
    handle: str = ""
    time: datetime | None  # of the newest post in the evidence; null if posts are undated
    post_count: int
    score: float | None = None  # n: one stranger in 10**n scores this high at one test
    false_alert_rate: float | None = None  # share of strangers that ever match this well
    extrapolated: bool = False  # the rate lies beyond the sample of strangers
    likelihood_ratio: float | None = None
    strength: Strength | None = None
    naive_bayes: float | None = None  # each model's opinion, in standard deviations
    linear: float | None = None
    first_seen: datetime | None
    seen_before_ban: bool | None = None  # null when the author has no ban date
    model: str = ""


class Verdict(Struct, frozen=True, kw_only=True, tag="verdict"):
    """An analyst's decision on an alert. A later one replaces it."""

    alert_id: str
    kind: Kind
    account: str
    watched: str
    decision: Decision
    by: str
    time: datetime
    note: str = ""


class Redaction(Struct, frozen=True, tag="redaction"):
    """Stored alerts must drop this post's text or, with no post, all of the account."""

    account: str
    post_id: str | None = None


Notice = Alert | Verdict | Redaction


def alert_id(kind: Kind, account: str, watched: str) -> str:
    """Return an alert's id, which is the same on every worker and after every restart."""
    return mmh3.mmh3_x64_128_digest("\0".join((kind, account, watched)).encode())[:10].hex()


def when(seconds: float) -> datetime | None:
    """Return a post's time as alerts give it. Zero stands for a post with no date."""
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
