"""Trials, read from a case's folder or cut from a corpus."""

import json
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import msgspec

from samehand.commands._posts import read_accounts
from samehand.connectors.files import ReadOptions, read_feed
from samehand.models.corpus import MIN_BACKGROUND_POSTS, Accounts
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.evaluation.trial import LEAST_HISTORY, Trial
from samehand.models.records import Post

Stretch = Sequence[Post]


def read_case(folder: Path) -> Trial:
    """`truth.json` gives each live account's watched author, or null for a stranger."""
    truth = json.loads((folder / "truth.json").read_text())
    return Trial(
        history=_posts(folder / "history.jsonl.gz"),
        watchlist=(folder / "watchlist.txt").read_text().split(),
        feed=_posts(folder / "live.jsonl.gz"),
        aliases={name: author for name, author in truth.items() if author},
        strangers={name: name for name, author in truth.items() if not author},
        cut=None,
    )


def _posts(path: Path) -> list[Post]:
    with read_feed(str(path), ReadOptions()) as feed:
        return [record for chunk in feed for record in chunk.records if isinstance(record, Post)]


def read_corpus(path: Path) -> Accounts:
    """Reads a file's posts by account."""
    return read_accounts([str(path)], ReadOptions())


def name_of(path: Path) -> str:
    """A file's name without its suffixes."""
    return path.name.partition(".")[0]


def split(
    accounts: Accounts, authors: int, seed: int, *, posts: int = WINDOW, most: int = 1500
) -> Trial | None:
    """Deals the accounts out as authors, background and strangers, if there are enough.

    The earlier half of an account's posts is history. A stranger's later half, or all of it if
    `posts` calls for that, is cut into new accounts. One new account in twenty is an alias.
    """
    names = sorted(name for name, own in accounts.items() if len(own) >= MIN_BACKGROUND_POSTS)
    random.Random(f"{seed} {authors} {posts}").shuffle(names)
    watched = [name for name in names if len(accounts[name]) >= LEAST_HISTORY][:authors]
    others = [name for name in names if name not in watched]
    size = min(max(len(others) // 3, 45), 150)
    background = sorted(others, key=lambda name: len(accounts[name]) < WINDOW)[:size]
    halves = {name: len(accounts[name]) // 2 for name in names}
    sources = [
        accounts[name][halves[name] if halves[name] >= posts else 0 :]
        for name in others
        if name not in background
    ]
    strangers = stretches(sources, posts, most)
    if len(watched) < authors or len(strangers) < 40:
        return None
    halves |= {n: len(accounts[n]) for n in watched + background if halves[n] < LEAST_HISTORY}
    later = [accounts[name][halves[name] :] for name in watched]
    history = {name: accounts[name][: halves[name]] for name in watched + background}
    aliases = stretches(later, WINDOW, min(len(strangers) // 20, 4 * authors))
    return assemble(history, watched, aliases, strangers)


def stretches(sources: Sequence[Stretch], size: int, most: int) -> list[Stretch]:
    """Everyone's first run of `size` posts, then everyone's second, and so on."""
    starts = range(0, max(map(len, sources), default=0), size)
    runs = [posts[at : at + size] for at in starts for posts in sources if len(posts) >= at + size]
    return runs[:most]


def assemble(
    history: Accounts, watched: list[str], aliases: Sequence[Stretch], strangers: Sequence[Stretch]
) -> Trial:
    """Each stretch becomes a new account."""
    named = {f"alias-{n}": posts for n, posts in enumerate(aliases)}
    others = {f"stranger-{n}": posts for n, posts in enumerate(strangers)}
    return Trial(
        history=in_time_order(history),
        watchlist=watched,
        feed=in_time_order(named | others),
        aliases={name: posts[0].account for name, posts in named.items()},
        strangers={name: posts[0].account for name, posts in others.items()},
        cut=None,
    )


def in_time_order(accounts: Mapping[str, Stretch]) -> list[Post]:
    """Fresh posts, each under its key's name."""
    posts = [msgspec.structs.replace(p, account=name) for name in accounts for p in accounts[name]]
    return sorted(posts, key=attrgetter("time"))


def reworded(posts: Iterable[Post], change: Callable[[str], str]) -> list[Post]:
    """The posts with their text changed."""
    return [msgspec.structs.replace(post, text=change(post.text)) for post in posts]


def with_aliases_reworded(trial: Trial, change: Callable[[str], str]) -> Trial:
    """The trial with only the aliases' text changed."""
    feed = [reworded([p], change)[0] if p.account in trial.aliases else p for p in trial.feed]
    return replace(trial, feed=feed)


def without_background(trial: Trial) -> Trial:
    """The trial with no history but the watched authors'."""
    return replace(trial, history=[p for p in trial.history if p.account in trial.watchlist])
