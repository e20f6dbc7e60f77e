"""Ranks the watched authors by likeness to some posts, by their full models."""

import math
from collections.abc import Sequence
from heapq import nsmallest

from samehand.models.corpus import (
    MAX_BACKGROUND_ACCOUNTS,
    MIN_AUTHOR_POSTS,
    MIN_BACKGROUND_ACCOUNTS,
    MIN_BACKGROUND_POSTS,
    Accounts,
    Corpus,
)
from samehand.models.detection.alpha_spending import MAX_EVIDENCE
from samehand.models.detection.detector import Detector, Evidence
from samehand.models.detection.held_out import writer_id
from samehand.models.errors import UserError
from samehand.models.likeness.scoring import as_grounds
from samehand.models.likeness.similar import STANDS_OUT, Queries, check_posts
from samehand.models.records import Post
from samehand.models.schema.alerts import when
from samehand.models.schema.likeness import Lookalike, Similar
from samehand.models.training.trainer import Trainer


def find_watched(
    accounts: Accounts, watchlist: Sequence[str], queries: Queries, *, top: int = 10
) -> list[Similar]:
    """Learns the watched authors among the accounts, less the queries' own, and ranks them."""
    asked = {post.account for posts in queries.values() for post in posts}
    authors = {name: accounts[name] for name in watchlist if name in accounts and name not in asked}
    able = (name for name, posts in accounts.items() if len(posts) >= MIN_BACKGROUND_POSTS)
    others = nsmallest(MAX_BACKGROUND_ACCOUNTS, {*able} - {*authors, *asked}, key=writer_id)
    corpus = Corpus(authors, {name: accounts[name] for name in others})
    if not corpus.ready:
        raise UserError(
            f"There must be a watched author with {MIN_AUTHOR_POSTS} posts, and "
            f"{MIN_BACKGROUND_ACCOUNTS} other accounts with {MIN_BACKGROUND_POSTS} each. "
            f"There are {len(corpus.ready_authors)} and {len(others)}."
        )
    detector = Trainer().fit(corpus)
    return [rank_watched(detector, authors, to, posts, top) for to, posts in queries.items()]


def rank_watched(
    detector: Detector, authors: Accounts, to: str, posts: Sequence[Post], top: int
) -> Similar:
    """Ranks a detector's authors. `authors` has their posts, to quote."""
    check_posts(to, posts)
    evidence = Evidence(posts[-MAX_EVIDENCE:], len(posts))
    if not (found := detector.rank(evidence, top)):
        raise UserError(
            f"The posts of {to} copy a watched author's, or too few accounts write their language."
        )
    matches = []
    for rank, match in enumerate(found, 1):
        theirs = authors[match.watched]
        # The score gives the chance of any such author, and this is how many that implies.
        chance = 10**-match.score
        by_chance = min(-math.log1p(-chance) if chance < 1 else math.inf, len(detector.authors))
        why = as_grounds(detector.explain(evidence, match, theirs))
        matches.append(
            Lookalike(
                to=to,
                account=match.watched,
                handle=theirs[-1].handle,
                rank=rank,
                score=round(match.score, 3),
                by_chance=float(f"{by_chance:.3g}"),
                stands_out=by_chance <= STANDS_OUT,
                post_count=len(theirs),
                first_post=when(theirs[0].time),
                evidence=why.swapped(),
            )
        )
    count, searched = len(evidence.posts), len(detector.authors)
    return Similar(to=to, post_count=count, searched=searched, matches=tuple(matches))
