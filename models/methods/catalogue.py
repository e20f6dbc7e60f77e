"""Every method by name, and the one way in which several are run."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from samehand.models.methods import fusion
from samehand.models.methods.base import Groups, Method, Model, Scores
from samehand.models.methods.extra import MissingExtraError
from samehand.models.methods.forest import Forest
from samehand.models.methods.grams import CHARACTERS, TAGS, WORDS
from samehand.models.methods.maxent import MaxEnt
from samehand.models.methods.power_mean import PowerMeanSvm
from samehand.models.methods.ppm import Ppm
from samehand.models.methods.product import Product
from samehand.models.methods.profiles import RankProfiles
from samehand.models.methods.scap import PERIODS, Scap
from samehand.models.methods.tag_svm import TagSvm
from samehand.models.methods.topics import Topics
from samehand.models.methods.verification import CLASSIFIERS, PairVerifier
from samehand.models.methods.word_bayes import WordBayes, WordFilter

FUSION = "fusion"
FOREST = "random-forest"
METHODS: dict[str, Method] = {
    "samehand": Product,
    "word-bayes": WordBayes,
    "word-bayes-filtered": partial(WordBayes, words=WordFilter(shortest=3, commonest=30)),
    "ngram-profiles": RankProfiles,
    "lda-topics": Topics,
    "power-mean-svm": PowerMeanSvm,
    "power-mean-svm-characters": partial(PowerMeanSvm, families=CHARACTERS),
    "power-mean-svm-words": partial(PowerMeanSvm, families=WORDS),
    "power-mean-svm-tags": partial(PowerMeanSvm, families=TAGS),
    FOREST: Forest,
    "scap": Scap,
    "scap-time-aware": partial(Scap, periods=PERIODS),
    "ppm": Ppm,
    **{f"pair-{name}": partial(PairVerifier, classifier=name) for name in CLASSIFIERS},
    "max-entropy": MaxEnt,
    "tag-svm": TagSvm,
}


@dataclass(frozen=True)
class Result:
    """One method's scores and CPU time, or why it could not run."""

    method: str
    scores: Sequence[Scores] = ()  # for each set of series
    seconds: float = 0.0  # of CPU
    model: Model | None = None
    missing: str = ""  # why the method could not run


def run(names: Sequence[str], authors: Groups, tests: Sequence[Groups]) -> Iterator[Result]:
    """Trains each method once, and scores each set of series with it.

    Fusion combines those of its members that were named before it and could run.
    """
    members: list[Result] = []
    for name in names:
        if name == FUSION:
            yield _fused(members)
            continue
        result = _tried(name, authors, tests)
        if name in fusion.MEMBERS and not result.missing:
            members.append(replace(result, model=None))
        yield result


def _tried(name: str, authors: Groups, tests: Sequence[Groups]) -> Result:
    started = time.thread_time()
    try:
        model = METHODS[name](authors)
        together = model.scores([posts for series in tests for posts in series])
    except MissingExtraError as error:
        return Result(name, missing=str(error))
    scores = np.split(together, np.cumsum([len(series) for series in tests])[:-1])
    return Result(name, scores, time.thread_time() - started, model)


def _fused(members: Sequence[Result]) -> Result:
    if len(members) < 2:
        return Result(FUSION, missing=f"it needs two of {', '.join(fusion.MEMBERS)}")
    opinions = zip(*(one.scores for one in members), strict=True)
    return Result(FUSION, [*map(fusion.fuse, opinions)], sum(one.seconds for one in members))
