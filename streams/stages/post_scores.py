"""An optional part of the score stage: verifies every post alone, with the full models."""

import numpy as np

from samehand.models.detection.detector import Detector, Evidence
from samehand.models.schema.alerts import when
from samehand.models.schema.scores import PostScore
from samehand.streams.stages.alert import Alerter
from samehand.streams.stages.ingest import Arrivals


def score_posts(
    detector: Detector, arrivals: Arrivals, alerter: Alerter, threshold: float
) -> list[tuple[int, PostScore]]:
    """Returns the row and the score of each post whose best match reaches the threshold."""
    posts = [*map(arrivals.posts.columns.post, arrivals.rows.tolist())]
    found = detector.verify([Evidence([post], 1) for post in posts])
    best = map(alerter.best_match, (post.account for post in posts), found)
    above = {at: match for at, match in enumerate(best) if match and match.score >= threshold}

    places = np.array([*above], np.intp)
    accounts, counts = arrivals.accounts.select(arrivals.owners[places]), arrivals.counts[places]
    accounts.note_scored()
    evidence = [*map(Evidence, accounts.evidence(counts), counts.tolist())]
    cases = zip(above.items(), evidence, detector.verify(evidence), strict=True)
    scores = [
        PostScore(
            id=posts[at].id,
            account=posts[at].account,
            time=when(posts[at].time),
            watched=match.watched,
            score=match.score,
            opinions=dict(match.opinions),
            stranger_rate=10**-match.score,
            account_score=next((one.score for one in pooled if one.watched == match.watched), None),
            account_posts=len(own.posts),
        )
        for (at, match), own, pooled in cases
    ]
    return [*zip(arrivals.rows[places].tolist(), scores, strict=True)]
