"""The papers' closed-set studies: which of these known authors wrote this?"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from samehand.models.corpus import Accounts
from samehand.models.errors import UserError
from samehand.models.methods import catalogue, filters
from samehand.models.methods.base import Groups, Scores
from samehand.models.methods.forest import Forest
from samehand.models.methods.writing import Writing, normalised

TEST_POSTS = 20
LEAST_TRAINING = 10
_AUTHORS = (5, 10, 25, 50)
_POOL = 4 * max(_AUTHORS)  # the longest accounts, from which draws then overlap little
_TRAINING = (10, 25, 50, 100, 200)
_SERIES = (1, 2, 5, 10, 20)
_USUAL_AUTHORS, _USUAL_TRAINING, _USUAL_SERIES = 25, 50, 5


class Cell(Struct, frozen=True):
    """One method's result at one setting."""

    method: str
    authors: int
    training_posts: int
    test_posts: int  # in a series
    series: int
    matches: tuple[float, ...]  # how often the author is first, in the first two, ...
    seconds: float  # of CPU to train, and to score every test at this setting


class Study(Struct, frozen=True):
    """The results of varying three sizes in turn, while the others stay at these values."""

    authors: int
    training_posts: int
    test_posts: int
    cells: tuple[Cell, ...]
    importance: dict[str, float]  # of each family of features, to the random forest
    missing: dict[str, str]  # why a method could not run


@dataclass(frozen=True)
class Tests:
    """Series of posts to attribute, each with the number of its true author."""

    series: Groups
    truth: Sequence[int]

    @staticmethod
    def of(authors: Groups, size: int) -> "Tests":
        """Cuts each author's posts into series of this size."""
        cut = [[p[at : at + size] for at in range(0, len(p) - size + 1, size)] for p in authors]
        truth = np.repeat(np.arange(len(cut)), [len(some) for some in cut]).tolist()
        return Tests([series for some in cut for series in some], truth)


def match_curve(scores: Scores, truth: Sequence[int]) -> tuple[float, ...]:
    """Return the cumulative match curve. Authors who tie share their places evenly."""
    own = scores[np.arange(len(scores)), truth][:, None]
    above, level = (scores > own).sum(axis=1), (scores == own).sum(axis=1)
    places = np.arange(1, scores.shape[1] + 1)[:, None]
    return tuple(np.clip((places - above) / level, 0, 1).mean(axis=1).tolist())


def usable(accounts: Accounts, least: int, seed: int, filtered: bool) -> Iterator[list[Writing]]:
    """Yield the posts of each account that has enough, in a seeded order of accounts."""
    names = sorted(name for name, posts in accounts.items() if len(posts) >= least)
    random.Random(seed).shuffle(names)
    sample = normalised([accounts[name][-1] for name in names])
    language = filters.usual_language(sample) if filtered and sample else ""
    for name in names:
        posts = normalised(accounts[name])
        if filtered:
            posts = [post for post in posts if filters.passes(post, language)]
        if len(posts) >= least:
            yield posts


def study(
    accounts: Accounts,
    methods: Sequence[str],
    *,
    seed: int = 0,
    filtered: bool = False,
    progress: Callable[[str], None] = lambda note: None,
) -> Study:
    """Measure the methods on each author's last posts, after training on those just before."""
    longest = sorted(accounts, key=lambda name: (-len(accounts[name]), name))[:_POOL]
    recent = {name: accounts[name][-2 * max(_TRAINING) :] for name in longest}
    pool = list(usable(recent, LEAST_TRAINING + TEST_POSTS, seed, filtered))
    if len(pool) < 2:
        raise UserError(
            f"The closed-set studies need two accounts with {LEAST_TRAINING + TEST_POSTS} "
            f"distinct posts. There are {len(pool)}."
        )
    pool.sort(key=lambda posts: -min(len(posts), max(_TRAINING) + TEST_POSTS))
    authors = min(len(pool), _USUAL_AUTHORS)
    training = min(len(pool[authors - 1]) - TEST_POSTS, _USUAL_TRAINING)
    settings = [(authors, training), *((n, training) for n in _AUTHORS)]
    settings += [(authors, posts) for posts in _TRAINING]
    cells: list[Cell] = []
    importance, missing = {}, {}
    for count, posts in dict.fromkeys(settings):
        if count > len(pool) or len(pool[count - 1]) < posts + TEST_POSTS:
            continue
        usual = (count, posts) == (authors, training)
        known = [own[-TEST_POSTS - posts : -TEST_POSTS] for own in pool[:count]]
        unknown = [own[-TEST_POSTS:] for own in pool[:count]]
        tests = [Tests.of(unknown, size) for size in (_SERIES if usual else [_USUAL_SERIES])]
        for result in catalogue.run(methods, known, [test.series for test in tests]):
            progress(f"{result.method}, {count} authors with {posts} posts")
            cells += cells_of(result, known, tests)
            if result.missing:
                missing[result.method] = result.missing
            elif usual and isinstance(result.model, Forest):
                importance = result.model.importance()
    return Study(authors, training, _USUAL_SERIES, tuple(cells), importance, missing)


def cells_of(result: catalogue.Result, known: Groups, tests: Sequence[Tests]) -> list[Cell]:
    """Mark one method's scores on each set of tests."""
    return [
        Cell(
            result.method,
            len(known),
            len(known[0]),
            len(test.series[0]),
            len(test.series),
            match_curve(scores, test.truth),
            result.seconds,
        )
        for scores, test in zip(result.scores, tests, strict=False)
    ]
