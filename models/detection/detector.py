"""Everything fitted, in the form that scores posts. What is saved of it holds no text."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from threading import Lock
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as replace_fields

from samehand.models import parallel, params
from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.detection import explain
from samehand.models.detection.alpha_spending import MAX_EVIDENCE, WINDOW, share_of_rate
from samehand.models.detection.matches import Evidence, Match
from samehand.models.detection.null_distribution import BestScores, NullDistribution
from samehand.models.detection.shard import Shard
from samehand.models.detection.verifier import MATCHES, Verifier, best_first
from samehand.models.detection.views import PLAIN, VIEWS, views_by_traits, views_of
from samehand.models.features import FeatureSpace
from samehand.models.records import Post
from samehand.models.schema.alerts import Explanation, Habit, RunnerUp, Step
from samehand.models.scorers.prefilter import Windows, window_sizes
from samehand.models.text.batch import TextBatch
from samehand.models.text.copies import Copy, Originals, Shingles
from samehand.models.text.normalising import Texts

__all__ = ["Copy", "Detector", "Evidence", "Match", "PostFeatures", "in_parts"]

_CHARS_AT_ONCE = 250_000
_SHARDS_VERIFIED = 2
_GROWTH = (1, 2, 3, 4, 6, 8, 12, 16, 20, 30, 40, 60)  # counts of posts that an explanation scores
_CALIBRATING = Lock()

_Views = dict[str, tuple[Shard, ...]]


class PostFeatures(NamedTuple):
    """What a detector sees in posts, whoever wrote them."""

    windows: Windows  # one for each post
    copies: list[Copy]

    @staticmethod
    def joined(parts: Sequence["PostFeatures"]) -> "PostFeatures":
        """Returns the features of the parts' posts, end to end."""
        firsts = accumulate((len(part.windows) for part in parts), initial=0)
        copies = [
            copy._replace(index=first + copy.index)
            for first, part in zip(firsts, parts, strict=False)
            for copy in part.copies
        ]
        return PostFeatures(Windows.joined([part.windows for part in parts]), copies)


@dataclass(frozen=True)
class Detector:
    """Scores posts against the watchlist. Its results never change: an update makes another.

    `version` is a digest of the epoch and of the posts learned. Post features are valid within
    one version.
    """

    version: str
    revision: str  # a digest of the models and their calibration, which `version` leaves out
    spaces: dict[str, FeatureSpace]  # by view
    originals: Originals
    views: _Views  # each has the same authors in the same places

    @property
    def space(self) -> FeatureSpace:
        """The plain view's features."""
        return self.spaces[PLAIN]

    @property
    def shards(self) -> tuple[Shard, ...]:
        """The plain view's shards."""
        return self.views[PLAIN]

    @property
    def calibrated_views(self) -> set[str]:
        """The views whose thresholds have been set."""
        views = self.views.items()
        return {view for view, own in views if all(one.cohort_keys is not None for one in own)}

    @cached_property
    def deferred(self) -> dict[str, Callable[[_Views], _Views]]:
        """What calibrates each of the other views, when `shards_in` first asks for it."""
        return {}

    def shards_in(self, view: str) -> tuple[Shard, ...]:
        """Returns a view's shards, calibrated."""
        if view in self.deferred:
            with _CALIBRATING:
                if calibrated := self.deferred.get(view):
                    self.views.update(calibrated({view: self.views[view]}))
                    del self.deferred[view]
        return self.views[view]

    def nulls_in(self, view: str) -> dict[int, NullDistribution]:
        """Returns how strangers' best matches in all of a view's shards score, by language."""
        if view not in self._nulls:
            best_scores = defaultdict[int, list[BestScores]](list)
            for shard in self.shards_in(view):
                for language, calibration in shard.calibrations.items():
                    best_scores[language] += calibration.best_scores
            self._nulls[view] = {
                language: NullDistribution.fit(own, len(self.authors))
                for language, own in best_scores.items()
            }
        return self._nulls[view]

    @cached_property
    def authors(self) -> tuple[str, ...]:
        """The watched authors who can be matched."""
        return tuple(sorted(self.shard_of))

    @cached_property
    def uncalibrated(self) -> frozenset[str]:
        """The authors whose language too few strangers write for any match in it to alert."""
        return frozenset(
            author
            for shard in self.shards
            for author, language in zip(shard.authors, shard.languages, strict=True)
            if language not in shard.calibrations
        )

    @cached_property
    def attractors(self) -> dict[str, float]:
        """The authors whom strangers match too often, each with how many times their share."""
        return {
            author: factor
            for shard in self.shards
            for at, author in enumerate(shard.authors)
            if (calibration := shard.calibrations.get(shard.languages[at]))
            and (factor := calibration.notable_attraction(at))
        }

    def features(self, texts: Texts) -> PostFeatures:
        """Returns the posts' prefilter n-grams, and the copies among them."""
        windows = Windows.of(texts, self.space.lexicon)
        return PostFeatures(windows, self.originals.copies(Shingles.of(texts)))

    def prefilter(self, windows: Windows, counts: Indices, rate: float) -> Flags:
        """Returns which latest windows, of accounts of `counts` posts, are worth verifying."""
        promising, sizes = np.zeros(len(counts), np.bool_), window_sizes(counts)
        views = views_by_traits(windows.traits, sizes)
        for place, view in reversed([*enumerate(self.views)]):
            if not (chosen := views == place).any():
                continue
            shards = self.shards_in(view)
            if place and not all(one.calibrations for one in shards):
                views[chosen] = 0
            elif len(rows := np.flatnonzero(chosen & (counts > self._too_few(view, rate)))):
                own, share = windows[rows], rate / max(len(shards), 1)
                for shard in shards:
                    thresholds = shard.prefilter.thresholds_for(share, counts[rows])
                    promising[rows] |= shard.prefilter.normalised(own, sizes[rows]) >= thresholds
        return promising

    def least_posts(self, rate: float) -> int:
        """Returns a count of posts below which no account passes the prefilter at a rate."""
        return min(self._too_few(PLAIN, rate) + 1, params.FLAT_POSTS)

    def verify(self, evidence: Sequence[Evidence]) -> list[tuple[Match, ...]]:
        """Returns each account's best few matches, best first.

        There are none if it wrote nothing of its own, or if too few strangers write its language
        to say how unusual a match is.
        """
        parts = in_parts(evidence)
        return [one for part in parts for one in self._verify(part, MATCHES, _SHARDS_VERIFIED)]

    def rank(self, evidence: Evidence, top: int) -> list[Match]:
        """Returns one account's best `top` matches in the whole watchlist, best first."""
        return [*self._verify([evidence], top, len(self.shards))[0]]

    def explain(
        self, evidence: Evidence, match: Match, watched_posts: Sequence[Post]
    ) -> Explanation:
        """Explains a match. The last step of its growth says how many posts the score rests on."""
        view, watched, batch = match.flattened, match.watched, self._own_words([evidence])
        space, shard = self.spaces[view], self.shards_in(view)[self._places[watched]]
        size, least = len(batch.posts), params.FLAT_POSTS if view else 1
        sizes = [*(early for early in _GROWTH if least <= early < size), size]
        every = np.ones(len(sizes), np.bool_)
        verifier = Verifier.read(view, space, batch, np.zeros(len(sizes), np.intp), np.array(sizes))
        found = [*verifier.matches(shard, every, sizes, self.nulls_in(view), watched)]
        others = [one for step, one in found if sizes[step] == size and one.watched != watched]
        return replace_fields(
            explain.style(space, shard, watched, batch, watched_posts, view),
            runners_up=tuple(RunnerUp(m.watched, round(m.score, 3)) for m in best_first(others, 3)),
            growth=tuple(Step(sizes[step], m.score) for step, m in found if m.watched == watched),
            flattened=view,
        )

    def explain_copy(self, post: Post, original: Post) -> Explanation:
        """Returns both posts, with the passages that they share."""
        return explain.copy(post, original)

    def typical_habits(self, watched: str, posts: Sequence[Post]) -> tuple[Habit, ...]:
        """Returns the habits that count most toward a match with this author."""
        if watched not in self.shard_of:
            return ()
        batch = TextBatch.of([posts[-explain.WATCHED_POSTS :]]).original()
        why = explain.style(self.space, self.shard_of[watched], watched, batch, posts)
        return tuple(habit for habit in why.habits if habit.weight > 0)

    def _own_words(self, evidence: Sequence[Evidence]) -> TextBatch:
        batch = TextBatch.of([one.posts[-MAX_EVIDENCE:] for one in evidence])
        return batch.original(self.originals).in_one_script()

    def _verify(
        self, evidence: Sequence[Evidence], most: int, shards: int
    ) -> list[tuple[Match, ...]]:
        """Finds `most` matches in so many `shards`, in the view that each account's posts ask."""
        batch = self._own_words(evidence)
        sizes = np.diff(batch.bounds)
        views = views_of(batch.texts, batch.bounds[:-1], batch.bounds[1:])
        found: list[list[Match]] = [[] for _ in evidence]
        for place, view in reversed([*enumerate(self.views)]):
            if not len(accounts := np.flatnonzero((views == place) & (sizes > 0))):
                continue
            own = batch.only(views[batch.owners] == place) if views.any() else batch
            verifier = Verifier.read(view, self.spaces[view], own, accounts, sizes[accounts])
            counts = [evidence[account].count for account in accounts.tolist()]
            likely = self._likely_shards(view, own, shards)[accounts]
            nulls = self.nulls_in(view)
            for shard, chosen in zip(self.shards_in(view), likely.T, strict=True):
                for row, match in verifier.matches(shard, chosen, counts, nulls, most=most):
                    found[accounts[row]].append(match)
            # The plain view, which comes last, may be calibrated for a language that this is not.
            views[[account for account in accounts.tolist() if not found[account]]] = 0
        return [best_first(matches, most) for matches in found]

    def _likely_shards(self, view: str, batch: TextBatch, most: int) -> Flags:
        """Writers by shards: of many, only those that the prefilter ranks first are verified."""
        shards = self.shards_in(view)
        if len(shards) <= most:
            return np.ones((batch.writers, len(shards)), np.bool_)
        windows = Windows.of(VIEWS[view].flatten(batch.texts), self.space.lexicon)
        windows, sizes = windows.pooled(batch.bounds), np.diff(batch.bounds).clip(1, WINDOW)
        normalised = np.stack([one.prefilter.normalised(windows, sizes) for one in shards], 1)
        return np.asarray(normalised >= np.sort(normalised)[:, [-most]])

    def _too_few(self, view: str, rate: float) -> int:
        """The most posts on which no match in a view, or the plain one, could alert at a rate."""
        if view not in self._least_rates:
            sizes, score = np.arange(1, WINDOW), params.HIGHEST_SCORES[len(self.shards) > 1]
            rarest = [
                self.nulls_in(one)[language].neg_log_p(
                    score, own.corrections_at(sizes).min(1), sizes
                )
                for one in {view, PLAIN}
                for shard in self.shards_in(one)
                for language, own in shard.calibrations.items()
            ]
            rates = 10.0 ** -np.max(rarest or np.inf, 0) / [*map(share_of_rate, range(1, WINDOW))]
            self._least_rates[view] = np.minimum.accumulate(rates)
        return int(np.count_nonzero(self._least_rates[view] > rate))

    @cached_property
    def _nulls(self) -> dict[str, dict[int, NullDistribution]]:
        return {}

    @cached_property
    def _least_rates(self) -> dict[str, Floats]:
        return {}

    @cached_property
    def shard_of(self) -> dict[str, Shard]:
        """Each watched author's shard in the plain view."""
        return {author: self.shards[place] for author, place in self._places.items()}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {author: at for at, shard in enumerate(self.shards) for author in shard.authors}


def in_parts(evidence: Sequence[Evidence]) -> Iterator[Sequence[Evidence]]:
    """Cuts accounts into the runs that are verified together, which bounds memory."""
    return parallel.in_parts(evidence, _characters, _CHARS_AT_ONCE)


def _characters(evidence: Evidence) -> int:
    return sum([len(post.text) for post in evidence.posts[-MAX_EVIDENCE:]])
