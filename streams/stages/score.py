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
from samehand.models.records import Post
from samehand.models.scorers.prefilter import Windows, window_sizes
from samehand.models.text.normalising import Texts, prepare
from samehand.streams.stages.ingest import Arrivals
from samehand.streams.state.account_batch import AccountBatch
from samehand.streams.state.windows import WindowCache, hash_names

_IS_TEST = np.array([is_test(count) for count in range(WINDOW + 1)])
_REBUILT_AT_ONCE = 1024  # windows, to bound memory


class Candidates(NamedTuple):
    """What may alert. A place is that of the post which brought it, and orders the alerts."""

    detector: Detector
    copies: list[tuple[int, Post, Copy]]
    places: list[int]
    names: list[str]
    evidence: list[Evidence]
    matches: Iterator[tuple[Match, ...]]  # each account's best, which waits until it is verified


class Cascade:
    """Scores one partition's accounts. `rate` decides how many the prefilter lets through."""

    def __init__(self, cache_bytes: int, executor: Executor) -> None:
        self._cache_bytes = cache_bytes
        self._executor = executor
        self._cache, self._common = WindowCache(0), b""

    def discard(self, names: Iterable[str]) -> None:
        """Drops the cached windows of accounts that changed other than by a scored post."""
        self._cache.discard(names)

    def score(self, detector: Detector, arrivals: Arrivals, rate: float) -> Candidates:
        """Adds new posts to their accounts' windows, and tests those that reach a test."""
        posts, accounts, rows, owners, counts = arrivals
        features, names = posts.features_for(detector), hash_names(posts.columns.names)[owners]
        windows, lost = self._cache_for(detector).add(names, counts, features.windows[rows])
        sizes = window_sizes(counts)
        tests = np.flatnonzero(np.where(counts > WINDOW, sizes == WINDOW, _IS_TEST[sizes]))
        tested = accounts.select(owners[tests])
        passed = _prefilter(detector, tested, counts[tests], (windows[tests], lost[tests]), rate)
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
        cached = self._cache_for(detector).get(hash_names(accounts.names), counts)
        passed = _prefilter(detector, accounts, counts, cached, rate)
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
    detector: Detector,
    accounts: AccountBatch,
    counts: Indices,
    cached: tuple[Windows, Flags],
    rate: float,
) -> Flags:
    """Returns which accounts pass. Windows that the cache has lost are read from kept posts."""
    (windows, lost), passed = cached, np.zeros(len(counts), np.bool_)
    passed[~lost] = detector.prefilter(windows[~lost], counts[~lost], rate)
    for first in range(0, lost.sum(), _REBUILT_AT_ONCE):
        rows = np.flatnonzero(lost)[first : first + _REBUILT_AT_ONCE]
        posts = accounts.select(rows).evidence(counts[rows], window_sizes(counts[rows]))
        texts, bounds = _texts_of(posts)
        windows = Windows.of(texts, detector.space.lexicon).pooled(bounds)
        passed[rows] = detector.prefilter(windows, counts[rows], rate)
    return passed


def _texts_of(windows: Sequence[Sequence[Post]]) -> tuple[Texts, Indices]:
    """The windows' normalised posts in a row, and the bounds of each window among them."""
    texts = prepare([post.text for window in windows for post in window], origins=False)
    return texts, np.cumsum([0, *map(len, windows)])
