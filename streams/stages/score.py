"""Stage 3, score: a two-step cascade.

The prefilter scores every post. The full models verify the few accounts that pass it at one of
their sequential tests.
"""

from collections.abc import Iterable
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Indices
from samehand.models.detection.alpha_spending import WINDOW, is_test
from samehand.models.detection.detector import Copy, Detector, Evidence, Match
from samehand.models.records import Post
from samehand.models.scorers.prefilter import Runs
from samehand.streams.stages.ingest import Arrivals
from samehand.streams.state.account_batch import AccountBatch
from samehand.streams.state.accumulators import (
    AccumulatorCache,
    texts_of,
    whole_windows,
    window_sizes,
)

_IS_TEST = np.array([is_test(count) for count in range(WINDOW + 1)])


class Candidates(NamedTuple):
    """What may alert. A place is that of the post which brought it, and orders the alerts."""

    detector: Detector
    copies: list[tuple[int, Post, Copy]]
    places: list[int]
    names: list[str]
    evidence: list[Evidence]
    matches: Future[list[tuple[Match, ...]]]  # each account's best, once they are verified


class Cascade:
    """Scores one partition's accounts. `rate` decides how many the prefilter lets through."""

    def __init__(self, cache_bytes: int, executor: Executor) -> None:
        self._cache_bytes = cache_bytes
        self._executor = executor
        self._cache: AccumulatorCache | None = None

    def discard(self, names: Iterable[str]) -> None:
        """Drops the running scores of accounts that changed other than by a scored post."""
        if self._cache:
            for name in names:
                self._cache.discard(name)

    def score(self, detector: Detector, arrivals: Arrivals, rate: float) -> Candidates:
        """Adds new posts to their accounts' scores, and tests those that reach a test."""
        posts, accounts, rows, owners, counts = arrivals
        cache, features = self._cache_for(detector), posts.features_for(detector)
        slots, sizes = cache.slots(posts.columns.names), window_sizes(counts)
        tests = np.where(counts > WINDOW, sizes == WINDOW, _IS_TEST[sizes])

        # A lost accumulator is rebuilt only at a test, since nothing is decided before.
        before = np.full(len(accounts), counts.max())
        np.minimum.at(before, owners, counts - 1)
        needed = np.unique(owners[tests])
        needed = needed[before[needed] % WINDOW > 0]
        cache.restore(accounts.select(needed), slots[needed], before[needed])

        added, bounds = cache.advance(slots[owners], counts), features.grams.bounds
        starts, ends = bounds[rows[added]], bounds[rows[added] + 1]
        runs = Runs(starts, ends, slots[owners[added]], sizes[added] == 1, tests[added])
        passed = detector.prefilter(features.grams, runs, counts[tests], cache.tables, rate)
        tested = accounts.select(owners[tests])
        tested.note_tests(counts[tests], passed, detector.revision)

        is_evidence = np.zeros(len(posts.columns.owners), np.bool_)
        is_evidence[rows] = True
        copied = [copy for copy in features.copies if is_evidence[copy.index]]
        copies = [(copy.index, posts.columns.post(copy.index), copy) for copy in copied]
        found = self.verify(detector, tested.select(passed), counts[tests][passed])
        return found._replace(copies=copies, places=rows[tests][passed].tolist())

    def score_now(self, detector: Detector, accounts: AccountBatch, rate: float) -> Candidates:
        """Tests accounts on all that they have written. Earlier candidates are verified again."""
        cache, counts = self._cache_for(detector), accounts.counts()
        cache.restore(accounts, slots := cache.slots(accounts.names), counts)
        nothing, every = np.zeros_like(slots), np.ones(len(slots), np.bool_)
        runs = Runs(nothing, nothing, slots, ~every, every)
        no_grams = detector.prefilter_grams(texts_of([]))
        passed = detector.prefilter(no_grams, runs, counts, cache.tables, rate)
        chosen = passed | accounts.candidates()
        # No model is recorded, or each later one would give a stranger another chance to alert.
        accounts.note_tests(counts, chosen, model="")
        return self.verify(detector, accounts.select(chosen), counts[chosen])

    def search(self, detector: Detector, accounts: AccountBatch, rate: float) -> Candidates:
        """Tests accounts on their latest window of posts, and searches that for copies."""
        windows = accounts.evidence(accounts.counts(), np.full(len(accounts), WINDOW))
        features = detector.features(texts_of(windows))
        runs, tables = whole_windows(features.grams, windows), detector.accumulators(len(windows))
        sizes = np.fromiter(map(len, windows), np.intp).clip(1)
        chosen = accounts.select(detector.prefilter(features.grams, runs, sizes, tables, rate))
        chosen.note_candidates(detector.revision)
        posts = [post for window in windows for post in window]
        copies = [(-1, posts[copy.index], copy) for copy in features.copies]
        return self.verify(detector, chosen, chosen.counts())._replace(copies=copies)

    def verify(self, detector: Detector, accounts: AccountBatch, counts: Indices) -> Candidates:
        """Starts scoring the accounts with the full models, as they were at these counts."""
        evidence = [*map(Evidence, accounts.evidence(counts), counts.tolist())]
        matches = self._executor.submit(detector.verify, evidence)
        return Candidates(detector, [], [*range(len(accounts))], accounts.names, evidence, matches)

    def _cache_for(self, detector: Detector) -> AccumulatorCache:
        if self._cache is None or self._cache.detector.version != detector.version:
            self._cache = AccumulatorCache(detector, self._cache_bytes, self._executor)
        return self._cache
