"""Decides when a worker learns. The learning itself runs in a thread, off the scoring path."""

import asyncio
import ctypes
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import structlog

from samehand.models.corpus import Accounts, Corpus
from samehand.models.detection.detector import Detector
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.streams.model_manager import ModelManager
from samehand.streams.service import metrics
from samehand.streams.service.tasks import background, nap
from samehand.streams.service.warmup import jit_warm_up

_REST = 9  # after learning that was not urgent, rest this many times as long
_QUIET_SECONDS = 3.0  # with the ledger still for this long, every worker makes the same fit
_EXACT_SECONDS = 600.0
_TAKEBACK_SECONDS = 60.0  # strangers delete all the time, so their deletes are unlearned together
_SAVE_SECONDS = 60.0
_GATHER_SECONDS = 0.1
_MOST_SKETCHED = 20  # authors: a sketch of more saves little time

# glibc keeps what a thread has freed, which after a few fits is most of the process's memory.
_return_memory = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)

_log = structlog.get_logger()


class Teacher:
    def __init__(
        self,
        ledger: LedgerView,
        half_life: float,
        path: Path,
        on_model: Callable[[Detector | None], None],
        enrolling: asyncio.Lock,
    ) -> None:
        self.wake = asyncio.Event()
        self.detector: Detector | None = None
        self.learned_at: float | None = None
        self._ledger = ledger
        self._models = ModelManager(half_life, path)
        self._fitted: Detector | None = None
        self._sketch: dict[frozenset[str], Detector] = {}
        self._on_model = on_model
        self._enrolling = enrolling
        self._corpus = ledger.corpus()
        self._learned: set[str] = set()  # with those authors that proved to have no usable post
        self._revision = ledger.revision
        self._erasures = len(ledger.erasures)
        self._unlearned = self._inexact = False
        self._changed_at = self._exact_at = self._saved_at = self._rest_until = 0.0
        self._unlearn_by = math.inf

    async def start(self) -> None:
        """Posts wait for this first model, since those taken without one would not be screened."""
        await asyncio.to_thread(jit_warm_up(self._ledger, None))
        await self._learn(exact=True, urgent=True)

    async def run(self) -> None:
        while True:
            await nap(self.wake, 1.0)
            await asyncio.sleep(_GATHER_SECONDS)
            now = time.monotonic()
            if self._revision != self._ledger.revision and self._look(now):
                async with self._enrolling if self._has_new_author() else nullcontext():
                    await self._learn(exact=True, urgent=True)
            elif now >= min(self._rest_until, self._unlearn_by):
                quiet = now - self._changed_at > _QUIET_SECONDS
                exact = self._inexact and (quiet or now - self._exact_at > _EXACT_SECONDS)
                exact |= self._unlearn_by < math.inf
                if exact or self._unlearned:
                    await self._learn(exact=exact, urgent=False)

    def _look(self, now: float) -> bool:
        """Takes in the ledger's changes, and says whether they must be learned at once."""
        before, erasures = self._corpus, self._erasures
        self._corpus, self._erasures = self._ledger.corpus(), len(self._ledger.erasures)
        self._revision, self._changed_at = self._ledger.revision, now
        self._unlearned = self._inexact = True
        if strangers_took_back(before, self._corpus):
            self._unlearn_by = min(self._unlearn_by, now + _TAKEBACK_SECONDS)
        return erasures != self._erasures or is_urgent(before, self._corpus)

    def _has_new_author(self) -> bool:
        return self._corpus.ready and not self._corpus.ready_authors.keys() <= self._learned

    async def _learn(self, *, exact: bool, urgent: bool) -> None:
        self._swap(await self._with_newcomers())
        began = time.monotonic()
        async with background(self._keep_sketching()):
            detector = await asyncio.to_thread(self._models.learn, self._corpus, exact)
        ended = time.monotonic()
        self._unlearned = False
        self._learned = set(self._corpus.ready_authors if detector else ())
        if exact:
            self._inexact, self._exact_at, self._unlearn_by = False, ended, math.inf
        if not urgent:
            self._rest_until = ended + _REST * (ended - began)
        if detector and not self.detector:
            await asyncio.to_thread(jit_warm_up(self._ledger, detector))
        if detector is not self._fitted:
            metrics.STAGE.labels("learn").observe(ended - began)
            self._fitted, self._sketch = detector, {}
        self._swap(await self._with_newcomers())
        if exact or ended - self._saved_at > _SAVE_SECONDS:
            self._saved_at = ended
            await asyncio.to_thread(self._models.save)
        await asyncio.to_thread(_return_memory, 0)

    async def _keep_sketching(self) -> None:
        revision = self._revision
        while True:
            await asyncio.sleep(_GATHER_SECONDS)
            if revision != (revision := self._ledger.revision):
                self._swap(await self._with_newcomers())

    async def _with_newcomers(self) -> Detector | None:
        """The last fit, and a quick sketch of any authors who have come since."""
        corpus = self._ledger.corpus()
        new = frozenset(corpus.ready_authors.keys() - self._learned)
        if not (self._fitted and corpus.ready and 0 < len(new) <= _MOST_SKETCHED):
            return self._fitted
        if new not in self._sketch:
            sketch = await asyncio.to_thread(self._models.sketch, corpus, self._fitted)
            self._sketch = {new: sketch}
        return self._sketch[new]

    def _swap(self, detector: Detector | None) -> None:
        if detector is self.detector:
            return
        authors = detector.authors if detector else ()
        if authors != (self.detector.authors if self.detector else ()):
            _log.info("scoring", authors=len(authors))
        self.detector, self.learned_at = detector, time.time() if detector else None
        self._on_model(detector)


def is_urgent(before: Corpus, after: Corpus) -> bool:
    """Whether who is sought has changed, or a verdict has, or an author took posts back."""
    if before.ready != after.ready or before.hard_negatives != after.hard_negatives:
        return True
    if before.ready_authors.keys() != after.ready_authors.keys():
        return True
    for name, posts in before.ready_authors.items():
        now = after.authors[name]
        if posts != now and (len(now) >= 2 * len(posts) or _accounts(posts) != _accounts(now)):
            return True
    return _any_lost(before.ready_authors, after.authors)


def strangers_took_back(before: Corpus, after: Corpus) -> bool:
    return _any_lost(before.background, after.background) or _any_lost(before.cohort, after.cohort)


def _any_lost(before: Accounts, after: Accounts) -> bool:
    return any(
        _has_lost(posts, after[name])
        for name, posts in before.items()
        if name in after and posts != after[name]
    )


def _accounts(posts: Sequence[Post]) -> set[str]:
    return {post.account for post in posts}


def _has_lost(before: Sequence[Post], after: Sequence[Post]) -> bool:
    """Posts that merely made room for newer ones do not count."""
    kept = {(post.id, post.text) for post in after}
    gone = [post for post in before if (post.id, post.text) not in kept]
    return len(after) < len(before) or any(post.time > after[0].time for post in gone)
