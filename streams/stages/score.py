"""Stage 3, score: a two-step cascade.

At each of an account's sequential tests, the prefilter scores its current window of posts. The
full models verify the few accounts that pass.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Flags, Indices
from samehand.models.detection.alpha_spending import WINDOW, is_test
from samehand.models.detection.detector import Copy, Detector, Evidence, Match, in_parts
from samehand.models.parallel import runs_of
from samehand.models.records import Post
from samehand.models.scorers.prefilter import Windows, window_sizes
from samehand.models.text.normalising import Texts, prepare
from samehand.streams.stages.ingest import Arrivals
from samehand.streams.state.account_batch import AccountBatch
from samehand.streams.state.windows import WindowCache, hash_names

_IS_TEST = np.array([is_test(count) for count in range(WINDOW + 1)])
_REBUILT_AT_ONCE = 128  # windows, in one thread while the next are read
# With fewer posts, an account that the model in use could not alert on counts as tested. Most are
# that short, and would otherwise be read and written again once they fall silent.
_SHORT_POSTS = 6


class Candidates(NamedTuple):
    """What may alert. A place is that of the post which brought it, and orders the alerts."""

    detector: Detector
    copies: list[tuple[int, Post, Copy]]
    places: list[int]
    names: list[str]
    evidence: list[Evidence]
    matches: Iterator[tuple[Match, ...]]  # each account's best, which waits until it is verified

    @property
    def accounts(self) -> list[str]:
        """Every account that may alert, for its style or for a copy."""
        return [*self.names, *(post.account for _, post, _ in self.copies)]


class Cascade:
    """Scores one partition's accounts. `rate` decides how many the prefilter lets through."""

    def __init__(self, cache_bytes: int, executor: Executor) -> None:
        self._cache_bytes = cache_bytes
        self._executor = executor
        self.clear()

    def clear(self) -> None:
        """Drops all cached windows."""
        self._cache, self._common = WindowCache(0), b""

    def discard(self, names: Iterable[str]) -> None:
        """Drops the cached windows of accounts that changed other than by a scored post."""
        self._cache.discard(names)

    def score(self, detector: Detector, arrivals: Arrivals, rate: float) -> Candidates:
        """Adds new posts to their accounts' windows, and tests those that reach a test."""
        posts, accounts, rows, owners, counts = arrivals
        features, names = posts.features_for(detector), hash_names(posts.columns.names)[owners]
        numbers = self._cache_for(detector).add(names, counts, features.windows[rows])
        sizes = window_sizes(counts)
        is_due = np.where(counts > WINDOW, sizes == WINDOW, _IS_TEST[sizes])
        tests = np.flatnonzero(is_due | (counts < min(detector.least_posts(rate), _SHORT_POSTS)))
        tested = accounts.select(owners[tests])
        passed = self._prefilter(detector, tested, counts[tests], numbers[tests], rate)
        tested.note_tests(counts[tests], passed, detector.revision)

        is_evidence = np.zeros(len(posts.columns.owners), np.bool_)
        is_evidence[rows] = True
        copied = [copy for copy in features.copies if is_evidence[copy.index]]
        copies = [(copy.index, posts.columns.post(copy.index), copy) for copy in copied]
        found = self.verify(detector, tested.select(passed), counts[tests][passed])
        return found._replace(copies=copies, places=rows[tests][passed].tolist())

    def score_now(self, detector: Detector, accounts: AccountBatch, rate: float) -> Candidates:
        """Tests accounts on all that they have written. Earlier candidates are verified again."""
        counts = accounts.counts()
        latest = self._cache_for(detector).latest(hash_names(accounts.names), counts)
        passed = self._prefilter(detector, accounts, counts, latest, rate)
        chosen = passed | accounts.candidates()
        # No model is recorded, or each later one would give a stranger another chance to alert.
        accounts.note_tests(counts, chosen, model="")
        return self.verify(detector, accounts.select(chosen), counts[chosen])

    def search(self, detector: Detector, accounts: AccountBatch, rate: float) -> Candidates:
        """Tests accounts on their latest window of posts, and searches that for copies.

        It counts as a first window: a late test has too small a share of the rate to find much.
        """
        windows = accounts.evidence(accounts.counts(), np.full(len(accounts), WINDOW))
        texts, bounds = _texts_of(windows)
        features, sizes = detector.features(texts), np.diff(bounds).clip(1)
        passed = detector.prefilter(features.windows.pooled(bounds), sizes, rate)
        chosen = accounts.select(passed)
        chosen.note_candidates(detector.revision)
        posts = [post for window in windows for post in window]
        copies = [(-1, posts[copy.index], copy) for copy in features.copies]
        evidence = [*map(Evidence, compress(windows, passed), sizes[passed].tolist())]
        return self._start_verifying(detector, chosen.names, evidence)._replace(copies=copies)

    def verify(self, detector: Detector, accounts: AccountBatch, counts: Indices) -> Candidates:
        """Starts scoring the accounts with the full models, as they were at these counts."""
        evidence = [*map(Evidence, accounts.evidence(counts), counts.tolist())]
        return self._start_verifying(detector, accounts.names, evidence)

    def _start_verifying(
        self, detector: Detector, names: list[str], evidence: list[Evidence]
    ) -> Candidates:
        matches = chain.from_iterable(self._executor.map(detector.verify, in_parts(evidence)))
        return Candidates(detector, [], [*range(len(names))], names, evidence, matches)

    def _cache_for(self, detector: Detector) -> WindowCache:
        if (common := detector.space.lexicon.common.tobytes()) != self._common:
            self._cache, self._common = WindowCache(self._cache_bytes), common
        return self._cache

    def _prefilter(
        self,
        detector: Detector,
        accounts: AccountBatch,
        counts: Indices,
        lasts: Indices,
        rate: float,
    ) -> Flags:
        """Returns which accounts pass, on the windows that end with these of the cache's posts.

        Windows that the cache has lost are read from kept posts.
        """
        passed, sizes = np.zeros(len(counts), np.bool_), window_sizes(counts)
        if not len(rows := np.flatnonzero(counts >= detector.least_posts(rate))):
            return passed
        windows, lost = self._cache.windows(lasts[rows], sizes[rows])
        passed[rows[~lost]] = detector.prefilter(windows[~lost], counts[rows[~lost]], rate)

        def rebuilt(some: Indices, posts: list[list[Post]]) -> Flags:
            texts, bounds = _texts_of(posts)
            windows = Windows.of(texts, detector.space.lexicon).pooled(bounds)
            return detector.prefilter(windows, counts[some], rate)

        parts = runs_of(rows[lost], _REBUILT_AT_ONCE)
        posts = (accounts.select(some).evidence(counts[some], sizes[some]) for some in parts)
        for some, found in zip(parts, self._executor.map(rebuilt, parts, posts), strict=True):
            passed[some] = found
        return passed


def _texts_of(windows: Sequence[Sequence[Post]]) -> tuple[Texts, Indices]:
    """The windows' normalised posts in a row, and the bounds of each window among them."""
    texts = prepare([post.text for window in windows for post in window], origins=False)
    return texts, np.cumsum([0, *map(len, windows)])
