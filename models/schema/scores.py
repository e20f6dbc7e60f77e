"""What the scores topic carries: single posts' scores, and word of removed posts and accounts."""

from datetime import datetime

from msgspec import Struct

from samehand.models.schema.alerts import Redaction


class PostScore(Struct, frozen=True, kw_only=True, tag="score"):
    """How well one post, taken alone, matches its best watched author. It holds no text."""

    id: str  # of the post
    account: str
    time: datetime | None  # null if the post is undated
    watched: str
    score: float  # n: one stranger's post in 10**n scores this high
    opinions: dict[str, float]  # by scorer's name, in standard deviations
    stranger_rate: float  # the share of strangers' single posts that score this high
    account_score: float | None  # of the account's pooled evidence, as in an alert
    account_posts: int  # in that evidence


ScoreNotice = PostScore | Redaction
