"""Everything fitted, in the form that scores posts. It holds no post's text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as replace_fields

from samehand.models.compiled import Flags, Indices
from samehand.models.detection import explain
from samehand.models.detection.alpha_spending import MAX_EVIDENCE, WINDOW
from samehand.models.detection.matches import Evidence, Match
from samehand.models.detection.shard import Shard
from samehand.models.detection.verifier import Verifier, best_first
from samehand.models.features import FeatureSpace
from samehand.models.records import Post
from samehand.models.schema.alerts import Explanation, Habit, RunnerUp, Step
from samehand.models.scorers.prefilter import Windows, window_sizes
from samehand.models.text.batch import TextBatch
from samehand.models.text.copies import Copy, Originals, Shingles
from samehand.models.text.normalising import Texts

__all__ = ["Copy", "Detector", "Evidence", "Match", "PostFeatures"]

_CHARS_AT_ONCE = 250_000
_SHARDS_VERIFIED = 2
_GROWTH = (*range(1, WINDOW + 1), 30, 40, 60)  # the counts of posts that an explanation scores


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
    """Scores posts against the watchlist. It never changes: an update makes another.

    `version` is a digest of the epoch and of the posts learned. Post features are valid within
    one version.
    """

    version: str
    space: FeatureSpace
    originals: Originals
    shards: tuple[Shard, ...]

    @cached_property
    def revision(self) -> str:
        """A digest of the models and their calibration, which `version` leaves out."""
        return f"{self.version}-{hash(tuple(one.cohort_keys or () for one in self.shards)):x}"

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

    def features(self, texts: Texts) -> PostFeatures:
        """Returns the posts' prefilter n-grams, and the copies among them."""
        windows = Windows.of(texts, self.space.lexicon)
        return PostFeatures(windows, self.originals.copies(Shingles.of(texts)))

    def prefilter(self, windows: Windows, counts: Indices, rate: float) -> Flags:
        """Returns which latest windows, of accounts of `counts` posts, are worth verifying."""
        promising, sizes = np.zeros(len(counts), np.bool_), window_sizes(counts)
        for shard in self.shards:
            thresholds = shard.prefilter.thresholds_for(rate / len(self.shards), counts)
            promising |= shard.prefilter.normalised(windows, sizes) >= thresholds
        return promising

    def verify(self, evidence: Sequence[Evidence]) -> list[tuple[Match, ...]]:
        """Returns each account's best few matches, best first.

        There are none if it wrote nothing of its own, or if too few strangers write its language
        to say how unusual a match is.
        """
        parts = _in_parts(evidence, _CHARS_AT_ONCE)
        return [one for found in map(self._verify, parts) for one in found]

    def rank(self, evidence: Evidence, top: int) -> list[Match]:
        """Returns one account's best `top` matches in the whole watchlist, best first."""
        verifier, account = self._verifier([evidence]), np.zeros(1, np.intp)
        sizes, counts = np.diff(verifier.batch.bounds), [evidence.count]
        found = (verifier.matches(one, account, sizes, counts, most=top)[0] for one in self.shards)
        return [*best_first([*chain.from_iterable(found)], top)]

    def for_features(self) -> "Detector":
        """Returns a small copy that can only compute `features`, to send to another process."""
        return replace(self, shards=())

    def explain(
        self, evidence: Evidence, match: Match, watched_posts: Sequence[Post]
    ) -> Explanation:
        """Explains a match. The last step of its growth says how many posts the score rests on."""
        verifier, shard = self._verifier([evidence]), self.shard_of[match.watched]
        size = len(verifier.batch.posts)
        sizes = [*(early for early in _GROWTH if early < size), size]
        account = np.zeros(len(sizes), np.intp)
        steps = verifier.matches(shard, account, np.array(sizes), sizes, match.watched)
        others = best_first([one for one in steps[-1] if one.watched != match.watched])
        return replace_fields(
            explain.style(self.space, shard, match.watched, verifier.batch, watched_posts),
            runners_up=tuple(RunnerUp(one.watched, round(one.score, 3)) for one in others[:3]),
            growth=tuple(
                Step(posts, one.score)
                for posts, step in zip(sizes, steps, strict=True)
                for one in step
                if one.watched == match.watched
            ),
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

    def _verifier(self, evidence: Sequence[Evidence]) -> Verifier:
        batch = TextBatch.of([one.posts[-MAX_EVIDENCE:] for one in evidence])
        own = batch.original(self.originals).in_one_script()
        return Verifier(own, self.space, len(self.shard_of))

    def _verify(self, evidence: Sequence[Evidence]) -> list[tuple[Match, ...]]:
        verifier = self._verifier(evidence)
        sizes = np.diff(verifier.batch.bounds)
        found: list[list[Match]] = [[] for _ in evidence]
        for shard, likely in zip(self.shards, self._likely_shards(verifier.batch).T, strict=True):
            if len(accounts := np.flatnonzero(likely)):
                counts = [evidence[account].count for account in accounts.tolist()]
                matches = verifier.of(accounts).matches(shard, accounts, sizes[accounts], counts)
                for account, more in zip(accounts, matches, strict=True):
                    found[account] += more
        return [*map(best_first, found)]

    def _likely_shards(self, batch: TextBatch) -> Flags:
        """Writers by shards: of many, only those that the prefilter ranks first are verified."""
        if len(self.shards) <= _SHARDS_VERIFIED or not batch.posts:
            return np.ones((batch.writers, len(self.shards)), np.bool_)
        windows = Windows.of(batch.texts, self.space.lexicon).pooled(batch.bounds)
        sizes = np.diff(batch.bounds).clip(1, WINDOW)
        normalised = np.stack([one.prefilter.normalised(windows, sizes) for one in self.shards], 1)
        return np.asarray(normalised >= np.sort(normalised)[:, [-_SHARDS_VERIFIED]])

    @cached_property
    def shard_of(self) -> dict[str, Shard]:
        """Each watched author's shard."""
        return {author: shard for shard in self.shards for author in shard.authors}


def _in_parts(evidence: Sequence[Evidence], chars: int) -> Iterator[Sequence[Evidence]]:
    start = size = 0
    for end, one in enumerate(evidence, 1):
        size += sum([len(post.text) for post in one.posts[-MAX_EVIDENCE:]])
        if size >= chars or end == len(evidence):
            yield evidence[start:end]
            start, size = end, 0
