"""What the verifier is given, and what it finds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from samehand.models.records import Post
from samehand.models.schema.alerts import Strength


class Evidence(NamedTuple):
    """An account's latest posts, and how many it has written in all."""

    posts: Sequence[Post]
    count: int  # type: ignore[assignment]


class Match(NamedTuple):
    """How much an account writes like one watched author."""

    watched: str
    score: float  # n: one stranger in 10**n matches some watched author as well, at one test
    false_alert_rate: float  # the least rate at which this test alerts
    extrapolated: bool
    likelihood_ratio: float  # of the account being a watched author's, against a stranger's
    opinions: Mapping[str, float]  # by scorer, in standard deviations above the other classes
    flattened: str = ""  # the name of the view that it was found in

    def opinions_for(self, kind: type[Struct]) -> dict[str, float]:
        """Returns the opinions that a struct has fields for."""
        return {name: one for name, one in self.opinions.items() if name in kind.__struct_fields__}

    @property
    def strength(self) -> Strength:
        """The likelihood ratio, in a word."""
        return strength_of(self.likelihood_ratio)


def strength_of(ratio: float) -> Strength:
    """Returns the word for a likelihood ratio."""
    if ratio < 100:
        return "weak" if ratio < 10 else "moderate"
    return "strong" if ratio < 1000 else "very strong"
