"""Stage 4, alert: decides which verified candidates alert, and builds the alerts to publish."""

from collections.abc import Container, Sequence
from operator import itemgetter
from typing import Any

from msgspec.structs import asdict

from samehand.models.corpus import MIN_AUTHOR_POSTS
from samehand.models.detection.detector import Copy, Detector, Evidence, Match
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.models.schema.alerts import Alert, Explanation, Kind, Strength, alert_id, when
from samehand.streams.stages.score import Candidates
from samehand.streams.state.alert_state import AlertState

_STRONGER_BY = 100  # a pair alerts again when its false-alert rate falls this many times
_MORE_COPIES_BY = 5  # or when it has copied this many times as many posts


class Alerter:
    """Turns one partition's candidates into alerts."""

    def __init__(self, state: AlertState, ledger: LedgerView) -> None:
        self._state = state
        self._ledger = ledger

    def alerts(
        self, found: Candidates, rate: float, backfill: Container[str] | None = None
    ) -> list[Alert]:
        """Returns the alerts that meet the rate, in the order of the posts that brought them.

        In a backfill, only the styles of its authors alert, and no copy is counted twice.
        """
        return [alert for _, alert in self.placed_alerts(found, rate, backfill)]

    def placed_alerts(
        self, found: Candidates, rate: float, backfill: Container[str] | None = None
    ) -> list[tuple[int, Alert]]:
        """Returns the same alerts, each with the place of the post that brought it."""
        alerts = [
            (place, self._copy_alert(found.detector, post, copy))
            for place, post, copy in found.copies
            if backfill is None or not self._state.has_copied(post.account, copy.watched)
        ]
        cases = found.places, found.names, found.evidence, found.matches
        for place, name, evidence, matches in zip(*cases, strict=True):
            match = self.best_match(name, matches)
            if match and (backfill is None or match.watched in backfill):
                alerts.append(
                    (place, self._style_alert(found.detector, name, evidence, match, rate))
                )
        return [(place, alert) for place, alert in sorted(alerts, key=itemgetter(0)) if alert]

    def best_match(self, name: str, matches: Sequence[Match]) -> Match | None:
        """Returns the first match that the watchlist and the verdicts allow."""
        return next((match for match in matches if self._may_link(name, match.watched)), None)

    def _may_link(self, name: str, watched: str) -> bool:
        entry = self._ledger.active.get(watched)
        if entry is None or (name, watched) in self._ledger.cleared or self._ledger.is_erased(name):
            return False
        return not (entry.only_since_ban and self._seen_before_ban(name, watched))

    def _seen_before_ban(self, name: str, watched: str) -> bool | None:
        banned, first_seen = self._ledger.entries[watched].banned, self._state.first_seen(name)
        return first_seen < banned.timestamp() if banned and first_seen else None

    def _style_alert(
        self, detector: Detector, name: str, evidence: Evidence, match: Match, rate: float
    ) -> Alert | None:
        limit = self._ledger.entries[match.watched].false_alert_rate or rate
        last = self._state.last(name, alert_id("style", name, match.watched))
        if match.false_alert_rate > limit or (
            last and match.false_alert_rate * _STRONGER_BY >= last.measure
        ):
            return None
        if len(originals := self._ledger.posts_of(match.watched)) < MIN_AUTHOR_POSTS:
            return None  # deletes have taken the rest, and the next update drops the author
        why = detector.explain(evidence, match, originals)
        return self._alert(
            "style",
            match.watched,
            match.false_alert_rate,
            evidence.posts,
            why,
            model=detector.version,
            post_count=why.growth[-1].posts,
            score=match.score,
            false_alert_rate=match.false_alert_rate,
            extrapolated=match.extrapolated,
            likelihood_ratio=match.likelihood_ratio,
            strength=match.strength,
            **match.opinions_for(Alert),
        )

    def _copy_alert(self, detector: Detector, post: Post, copy: Copy) -> Alert | None:
        source, posts = (copy.account, copy.post_id), self._ledger.posts_of(copy.watched)
        original = next((one for one in posts if (one.account, one.id) == source), None)
        if original is None or 0 < post.time < original.time:  # then the author is the copier
            return None
        if not self._may_link(post.account, copy.watched):
            return None
        copies = self._state.count_copy(post.account, copy.watched)
        last = self._state.last(post.account, alert_id("copy", post.account, copy.watched))
        if last and copies < last.measure * _MORE_COPIES_BY:
            return None
        why = detector.explain_copy(post, original)
        fields = {"model": detector.version, "post_count": copies, "strength": _strength(copies)}
        return self._alert("copy", copy.watched, float(copies), [post], why, **fields)

    def _alert(
        self,
        kind: Kind,
        watched: str,
        measure: float,
        posts: Sequence[Post],
        why: Explanation,
        **fields: Any,
    ) -> Alert:
        name = posts[-1].account
        id_ = alert_id(kind, name, watched)
        return Alert(
            id=id_,
            revision=self._state.revise(name, id_, measure),
            kind=kind,
            account=name,
            watched=watched,
            handle=posts[-1].handle,
            time=when(max(post.time for post in posts)),
            first_seen=when(self._state.first_seen(name)),
            seen_before_ban=self._seen_before_ban(name, watched),
            **fields,
            **asdict(why),
        )


def _strength(copies: int) -> Strength:
    """Strangers repeat a slogan or a quotation now and then. Each step brings a new revision."""
    if copies < _MORE_COPIES_BY:
        return "weak"
    return "moderate" if copies < _MORE_COPIES_BY**2 else "strong"
