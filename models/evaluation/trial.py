"""Turns any posts into a blind trial: some authors come back later under new names."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from samehand.models.corpus import (
    MAX_BACKGROUND_ACCOUNTS,
    MAX_BACKGROUND_POSTS,
    MIN_BACKGROUND_ACCOUNTS,
    MIN_BACKGROUND_POSTS,
    Accounts,
)
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.errors import UserError
from samehand.models.records import Post

LEAST_HISTORY = 20  # posts of a watched author
LEAST_STRANGERS = 10
_MOST_HISTORY = 200
_MOST_STRANGERS = 3000
_ALIASES_OF_AUTHOR = 4
_STRANGERS_TO_ALIAS = 10  # the models assume that nearly everyone is a stranger
_LEAST_SPANNING = 5

_Halves = Mapping[str, tuple[Sequence[Post], Sequence[Post]]]


@dataclass(frozen=True)
class Trial:
    """The inputs of a scan, and who really wrote each account in its feed."""

    history: list[Post]
    watchlist: list[str]
    feed: list[Post]
    aliases: dict[str, str]  # each alias's watched author
    strangers: dict[str, str]  # the real account that each was cut from
    cut: float | None  # when history ends; None if each account was split at its own time


def by_account(posts: Iterable[Post]) -> dict[str, list[Post]]:
    """Group posts by account, each in time order."""
    accounts = defaultdict(list)
    for post in sorted(posts, key=attrgetter("time")):
        accounts[post.account].append(post)
    return dict(accounts)


def make_trial(
    accounts: Accounts, *, authors: int = 50, seed: int = 0, watchlist: Collection[str] = ()
) -> Trial:
    """Make a history of earlier posts, and cut later ones into new accounts of a window each.

    A `watchlist` is watched whole, in place of `authors` drawn at random, and those on it who have
    enough posts come back. No stranger is in the history.
    Raises `UserError` if the posts are too few.
    """
    rng = random.Random(seed)
    usable = {n: p for n, p in sorted(accounts.items()) if len(p) >= MIN_BACKGROUND_POSTS}
    spare = len(usable) - MIN_BACKGROUND_ACCOUNTS - LEAST_STRANGERS
    if spare < 1 or not any(len(p) >= LEAST_HISTORY + WINDOW for p in usable.values()):
        raise UserError(
            f"A trial needs {len(usable) - spare + 1} accounts with {MIN_BACKGROUND_POSTS} posts "
            f"or more, one of them with {LEAST_HISTORY + WINDOW}. There are {len(usable)}, and the "
            f"longest has {max(map(len, accounts.values()), default=0)}."
        )
    if watchlist:
        _check_watchlist(usable, watchlist)
    cut, halves = _split(usable, watchlist)
    names = rng.sample(list(usable), len(usable))
    returning = [name for name in names if _spans(halves[name])]
    if watchlist:
        watched = [name for name in names if name in watchlist]
        returning = [name for name in returning if name in watchlist]
    else:
        watched = returning = returning[: min(authors, max(spare // 3, 1))]
    background, others = _share_out([n for n in names if n not in watched], halves)
    strangers = _stretches(others, halves, MIN_BACKGROUND_POSTS, _MOST_STRANGERS)
    room = min(len(strangers) // _STRANGERS_TO_ALIAS, _ALIASES_OF_AUTHOR * len(returning))
    aliases = _stretches(returning, halves, WINDOW, max(room, len(returning)))
    # An author who does not come back still draws false alerts, and so must be learned.
    known = (halves[name][0] if name in returning else usable[name] for name in watched)
    history = [post for posts in known for post in posts[-_MOST_HISTORY:]]
    history += [post for name in background for post in halves[name][0][-MAX_BACKGROUND_POSTS:]]
    return _renamed(history, watched, aliases, strangers, cut, rng)


def _check_watchlist(accounts: Accounts, watchlist: Collection[str]) -> None:
    longest = max(len(accounts.get(name, ())) for name in watchlist)
    if longest < LEAST_HISTORY + WINDOW:
        raise UserError(
            f"A trial needs an account on the watchlist with {LEAST_HISTORY + WINDOW} posts, "
            f"and the longest has {longest}."
        )
    others, needed = len(accounts.keys() - watchlist), MIN_BACKGROUND_ACCOUNTS + LEAST_STRANGERS
    if others < needed:
        raise UserError(
            f"A trial needs {needed} accounts with {MIN_BACKGROUND_POSTS} posts or more that are "
            f"not on the watchlist. There are {others}."
        )


def _spans(halves: tuple[Sequence[Post], Sequence[Post]]) -> bool:
    return len(halves[0]) >= LEAST_HISTORY and len(halves[1]) >= WINDOW


def _split(accounts: Accounts, watchlist: Collection[str]) -> tuple[float | None, _Halves]:
    """At the moment that most accounts span or, if too few span any, at each account's middle."""
    times = {name: [post.time for post in posts] for name, posts in accounts.items()}
    cuts = np.quantile(np.concatenate(list(times.values())), [0.5, 0.4, 0.6, 0.3, 0.7]).tolist()
    splits = {
        cut: {n: _halves(p, int(np.searchsorted(times[n], cut))) for n, p in accounts.items()}
        for cut in cuts
    }
    wanted = [name for name in accounts if name in watchlist or not watchlist]
    able = sum(len(accounts[name]) >= LEAST_HISTORY + WINDOW for name in wanted)
    spanning = {
        cut: sum(_spans(halves[name]) for name in wanted)
        for cut, halves in splits.items()
        if _serves(halves, watchlist)
    }
    best = max(spanning, key=lambda cut: spanning[cut], default=None)
    if best is not None and spanning[best] >= (able / 2 if watchlist else _LEAST_SPANNING):
        return best, splits[best]
    return None, {name: _own_halves(posts) for name, posts in accounts.items()}


def _halves(posts: Sequence[Post], at: int) -> tuple[Sequence[Post], Sequence[Post]]:
    return posts[:at], posts[at:]


def _own_halves(posts: Sequence[Post]) -> tuple[Sequence[Post], Sequence[Post]]:
    """An account too short to be watched is only ever used on one side, and so whole."""
    halves = _halves(posts, len(posts) // 2)
    return halves if _spans(halves) else (posts, posts[-WINDOW + 1 :])


def _serves(halves: _Halves, watchlist: Collection[str]) -> bool:
    """Whether enough accounts write on each side, even once some of them are watched."""
    halves = {name: two for name, two in halves.items() if name not in watchlist}
    before, after = (np.array([[len(half) for half in two] for two in halves.values()])).T
    spare = max(len(halves) - MIN_BACKGROUND_ACCOUNTS - LEAST_STRANGERS, 3) // 3
    watched = 0 if watchlist else min(spare, sum(map(_spans, halves.values())))
    least = MIN_BACKGROUND_ACCOUNTS + LEAST_STRANGERS + watched
    early, late = before >= MIN_BACKGROUND_POSTS, after >= MIN_BACKGROUND_POSTS
    return bool(
        early.sum() >= MIN_BACKGROUND_ACCOUNTS + watched
        and late.sum() >= LEAST_STRANGERS + watched
        and (early | late).sum() >= least
    )


def _share_out(names: Sequence[str], halves: _Halves) -> tuple[list[str], list[str]]:
    """The background and the strangers. Accounts that cannot be strangers go first."""
    late = {name for name in names if len(halves[name][1]) >= MIN_BACKGROUND_POSTS}
    early = [name for name in names if len(halves[name][0]) >= MIN_BACKGROUND_POSTS]
    early.sort(key=late.__contains__)
    only_early = sum(name not in late for name in early)
    size = max(MIN_BACKGROUND_ACCOUNTS, only_early, len(names) // 4)
    background = early[: min(size, MAX_BACKGROUND_ACCOUNTS)]
    late -= set(background)
    return background, [name for name in names if name in late]


def _stretches(
    names: Sequence[str], halves: _Halves, shortest: int, most: int
) -> list[Sequence[Post]]:
    """Everyone's first window of later posts, then everyone's second, and so on."""
    found: list[Sequence[Post]] = []
    start = 0
    while len(found) < most and (
        names := [n for n in names if len(halves[n][1]) >= start + shortest]
    ):
        found += [halves[name][1][start : start + WINDOW] for name in names]
        start += WINDOW
    return found[:most]


def _renamed(
    history: list[Post],
    watched: list[str],
    aliases: list[Sequence[Post]],
    strangers: list[Sequence[Post]],
    cut: float | None,
    rng: random.Random,
) -> Trial:
    stretches = aliases + strangers
    names = [f"new-{rng.getrandbits(64):016x}" for _ in stretches]
    named = list(zip(names, stretches, strict=True))
    writers = [(name, posts[0].account) for name, posts in named]
    rng.shuffle(named)  # else undated posts would bring every alias before the first stranger
    feed = [replace(post, account=name, history=False) for name, posts in named for post in posts]
    return Trial(
        history=sorted(history, key=attrgetter("time")),
        watchlist=watched,
        feed=sorted(feed, key=attrgetter("time")),
        aliases=dict(writers[: len(aliases)]),
        strangers=dict(writers[len(aliases) :]),
        cut=cut,
    )
