"""Who writes like this? Each partition of the accounts is searched, and the results are merged."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from samehand.models.corpus import Accounts
from samehand.models.errors import UserError
from samehand.models.likeness.chance import NEAREST
from samehand.models.likeness.coincidences import coincidence_grounds
from samehand.models.likeness.scoring import (
    LEAST_OWN_POSTS,
    Read,
    score_pairs,
    style_grounds,
)
from samehand.models.likeness.sketches import Sketcher, Sketches, estimates, judged
from samehand.models.likeness.space import LEAST_POSTS, Groups, StyleSpace, own_words
from samehand.models.records import Post
from samehand.models.schema.alerts import when
from samehand.models.schema.likeness import NO_SCORE, Lookalike, Similar
from samehand.models.schema.lookups import PASTED

STANDS_OUT = 0.1  # unrelated accounts expected to rank as high

Queries = Mapping[str, Sequence[Post]]  # by the name to answer with, each in time order
Progress = Callable[[str], None]


class Hit(Struct, frozen=True):
    """An account with its exact score."""

    account: str
    score: float
    copied_posts: int


class Hits(Struct, frozen=True):
    """One partition's best accounts for one query, and how many it searched."""

    searched: int
    best: tuple[Hit, ...]


def find_similar(
    accounts: Accounts,
    queries: Queries,
    *,
    top: int = 10,
    since: float | None = None,
    progress: Progress = lambda note: None,
) -> list[Similar]:
    """Ranks the accounts by likeness to each query: by their posts from `since` on, if given."""
    progress("learning what is usual")
    space = StyleSpace.fit(accounts)
    check_queries(space, queries)
    recent = accounts
    if since is not None:
        recent = {n: [post for post in own if post.time >= since] for n, own in accounts.items()}
    names, groups, sketcher = list(recent), list(recent.values()), Sketcher(space)
    sketches = sketcher.sketches(groups, lambda n: progress(f"{n:,} of {len(names):,} accounts"))
    if not len(judged(sketches)):
        raise UserError(f"No account has {LEAST_POSTS} distinct posts since that date.")
    progress("comparing")
    found = search(sketcher, queries, names, sketches, lambda rows: [groups[n] for n in rows], top)
    results = []
    for to, hits in zip(queries, found, strict=True):
        ranked = merge(space, to, queries[to], [hits], top)
        matches = (
            explained(space, one, recent[one.account], queries[to]) for one in ranked.matches
        )
        dated = (replace(one, first_post=when(accounts[one.account][0].time)) for one in matches)
        results.append(replace(ranked, matches=tuple(dated)))
    return results


def with_pasted(accounts: Mapping[str, list[Post]], pasted: list[Post]) -> dict[str, list[Post]]:
    """Adds any pasted posts to the queries, under a name that no account there has."""
    name = PASTED
    while name in accounts:
        name += " itself"
    return {**accounts, name: pasted} if pasted else {**accounts}


def check_posts(to: str, posts: Sequence[Post]) -> None:
    """Raises `UserError` if a query has too few posts to show a style."""
    if (count := len(own_words([posts]).posts)) < LEAST_OWN_POSTS:
        raise UserError(
            f"To show a style, {to} needs {LEAST_OWN_POSTS} distinct posts with words of their "
            f"own, and has {count}."
        )


def check_queries(space: StyleSpace, queries: Queries) -> None:
    """Raises `UserError` if a query has too few posts, or is in a language that few others use."""
    for to, posts in queries.items():
        if space.profiles([posts]).posts.item() < LEAST_OWN_POSTS:
            check_posts(to, posts)
            raise UserError(f"Too few accounts write the language of {to} to compare it with them.")


def search(
    sketcher: Sketcher,
    queries: Queries,
    names: Sequence[str],
    sketches: Sketches,
    read: Read,
    top: int,
    partitions: int = 1,
) -> list[Hits]:
    """Searches one of so many partitions for each query: by sketch, and then the best exactly.

    A query's own accounts are left out. It gives more than `top`, from which `merge` reads chance.
    """
    # Among a million this finds 98% of the best ten: see `benchmarks/likeness.py lookup`.
    whole = 100 + 4 * top + 0.3 * (len(names) * partitions) ** 0.5
    asked, size = list(queries.values()), int(whole / partitions) + 2 * top
    shortlists, searched = [], []
    for posts, query in zip(asked, sketcher.sketches(asked), strict=True):
        guesses, own = estimates(query, sketches), {post.account for post in posts}
        best = np.argpartition(-guesses, min(size, len(names)) - 1)[:size]
        able = [int(row) for row in best if np.isfinite(guesses[row])]
        shortlists.append(others := [row for row in able if names[row] not in own])
        searched.append(int(np.isfinite(guesses).sum()) - len(able) + len(others))

    def with_queries(rows: Sequence[int]) -> Groups:
        """The rows come in order, and the queries' are negative."""
        return [*(asked[row] for row in rows if row < 0), *read([row for row in rows if row >= 0])]

    pairs = [(at - len(asked), row) for at, rows in enumerate(shortlists) for row in rows]
    scored = score_pairs(sketcher.space, with_queries, np.array(pairs, np.intp).reshape(-1, 2))
    values = zip(scored.scores.tolist(), scored.copied.tolist(), strict=True)
    return [
        Hits(count, _best((Hit(names[row], *next(values)) for row in rows), top + NEAREST))
        for count, rows in zip(searched, shortlists, strict=True)
    ]


def merge(
    space: StyleSpace, to: str, posts: Sequence[Post], partitions: Sequence[Hits], top: int
) -> Similar:
    """Ranks the partitions' hits for one query together. The matches are yet to be `explained`."""
    searched = sum(part.searched for part in partitions)
    hits = [hit for part in partitions for hit in part.best]
    scores = (NO_SCORE if space.is_spare(hit.account) else hit.score for hit in hits)
    best = np.array([sorted(scores, reverse=True)], np.float32)
    slope, offset = space.tail.corrections(best, searched if hits else 0)
    matches = tuple(
        Lookalike(
            to=to,
            account=hit.account,
            rank=rank,
            score=round(hit.score, 3),
            by_chance=float(f"{by_chance:.3g}"),
            stands_out=by_chance <= STANDS_OUT,
            post_count=0,
            copied_posts=hit.copied_posts,
        )
        for rank, hit in enumerate(_best(hits, top), 1)
        for by_chance in [searched * space.tail.share_above(hit.score * slope + offset).item()]
    )
    count = len(own_words([posts]).posts)
    return Similar(to=to, post_count=count, searched=searched, matches=matches)


def explained(
    space: StyleSpace, match: Lookalike, posts: Sequence[Post], query: Sequence[Post]
) -> Lookalike:
    """Adds what the matching account's posts show."""
    copies_only = match.score <= NO_SCORE
    return replace(
        match,
        handle=posts[-1].handle,
        post_count=len(posts),
        first_post=when(posts[0].time),
        evidence=coincidence_grounds("copy", posts, query)
        if copies_only
        else style_grounds(space, posts, query),
    )


def _best(hits: Iterable[Hit], top: int) -> tuple[Hit, ...]:
    """The best by style, where those that show no style but copies take the last places."""
    ranked = sorted(hits, key=lambda hit: (-hit.score, -hit.copied_posts, hit.account))
    copiers = [hit for hit in ranked if hit.score <= NO_SCORE and hit.copied_posts][: top // 2]
    styled = [hit for hit in ranked if hit.score > NO_SCORE]
    return (*styled[: top - len(copiers)], *copiers)
