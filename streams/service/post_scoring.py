"""Scores posts one by one for their sender. That needs only the model, so it waits in no queue."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from samehand.models.detection.detector import Detector, Evidence
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.streams.lookup import Question


class BestMatch(NamedTuple):
    """The watched author whom a post matches best, and its score; or why there is none."""

    watched: str | None = None
    score: float | None = None
    reason: str = ""


Matches = list[BestMatch] | None  # for each post; or None if there is no model


class ScorePosts(Question[Matches], frozen=True):
    """Asks one worker for each post's best match."""

    posts: Sequence[Post]


async def best_matches(
    detector: Detector, ledger: LedgerView, posts: Sequence[Post]
) -> list[BestMatch]:
    """Returns each post's best match among those that the watchlist and the verdicts allow."""
    found = await asyncio.to_thread(detector.verify, [Evidence([post], 1) for post in posts])
    best = []
    for post, matches in zip(posts, found, strict=True):
        allowed = (
            BestMatch(one.watched, one.score)
            for one in matches
            if one.watched in ledger.active and (post.account, one.watched) not in ledger.cleared
        )
        if ledger.is_erased(post.account):
            best.append(BestMatch(reason="forgotten account"))
        elif post.account in ledger.exemptions:
            best.append(BestMatch(reason="exempt account"))
        elif matches:
            best.append(next(allowed, BestMatch(reason="its matches were dismissed or unwatched")))
        else:
            best.append(BestMatch(reason="no words of its own, or too few write its language"))
    return best
