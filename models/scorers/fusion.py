"""The scorers that every shard learns. To add one, write a `Scorer` and name it in `FUSED`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from samehand.models import params
from samehand.models.scorers.base import Scorer
from samehand.models.scorers.naive_bayes import BackgroundBayes
from samehand.models.scorers.ridge import ReplayRidge

_ALL = 1 << 30


class Member(NamedTuple):
    """How to make one scorer, and how much it reads."""

    make: Callable[..., Scorer]
    weight: float = 0.0  # in the fusion
    features: int = _ALL  # it reads only this many of the commonest
    background: int = _ALL  # it learns only this many background accounts
    references: int = _ALL  # and scores only this many of those, to normalise over


# The first has every class, and also finds the aliases among the strangers.
FUSED = {
    "linear": Member(partial(ReplayRidge, penalty=params.RIDGE_PENALTY), params.RIDGE_WEIGHT),
    "naive_bayes": Member(
        BackgroundBayes,
        params.BAYES_WEIGHT,
        features=params.BAYES_VOCABULARY,
        references=params.BAYES_REFERENCES,
    ),
}
# The linear model again, on a few n-grams that are quick to hash and to sum.
PREFILTER = Member(
    ReplayRidge, background=params.PREFILTER_CLASSES, references=params.PREFILTER_CLASSES
)
