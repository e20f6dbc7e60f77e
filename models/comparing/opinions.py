"""The result of comparing two accounts."""

from typing import Literal

from msgspec import Struct

from samehand.models.schema.alerts import Explanation, Strength

Stance = Literal["same", "unsure", "different"]

MODERATE = 10  # the likelihood ratio from which the product says "same"
SUREST = 1000  # a few hundred other accounts cannot back longer odds


class StyleFinding(Struct, frozen=True, kw_only=True):
    """What the product's own model makes of the pair."""

    stance: Stance
    posts: int  # the latest so many of the questioned account's
    stranger_share: float  # who would match this well; at least one of the background
    likelihood_ratio: float  # of one author against two
    strength: Strength
    naive_bayes: float  # each model's opinion, in standard deviations, as in an alert
    linear: float


class Opinion(Struct, frozen=True, kw_only=True):
    """Where one method puts the questioned account among strangers, by likeness to the author."""

    method: str
    stance: Stance
    rank: int  # 1 is more like the author than every stranger
    of: int
    control_rank: int | None  # of the author's own latest posts, which the method did not see


class Comparison(Explanation, frozen=True, kw_only=True):
    """The product's finding, its evidence, and the published methods' opinions."""

    summary: str
    known_posts: int
    questioned_posts: int
    copied_posts: int  # of the questioned account's; they are no evidence of style
    background_accounts: int
    finding: StyleFinding | None  # null if too few of the background write the account's language
    opinions: tuple[Opinion, ...]
    disagreement: bool  # some say same, and some different
    missing: dict[str, str]  # why a method could not run
    searched: int | None = None  # how many accounts the questioned one was picked from
    alert: str | None = None  # the alert that picked it, whose measures the finding then repeats
