"""Scores a few posts for nothing, so that Numba compiles its kernels off the event loop.

On the first start that takes many seconds, during which Kafka's requests would time out.
"""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from samehand.models.detection.alpha_spending import MAX_EVIDENCE
from samehand.models.detection.detector import Detector
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post
from samehand.models.schema.ledger import put
from samehand.streams.monitor import Monitor
from samehand.streams.state.store import State

_LAX_RATE = 0.5  # so that the posts get as far as an alert


def jit_warm_up(live: LedgerView, detector: Detector | None) -> Callable[[], None]:
    """A job for another thread. It shares nothing with the live roster, which may change."""
    ledger, texts = LedgerView(b""), ["Some words."]
    if detector and (names := live.entries.keys() & detector.authors):
        name = min(names)
        samples = filter(None, map(live.samples.get, live.accounts_of[name]))
        ledger.apply([put(live.entries[name]), *map(put, samples)])
        own = [post.text for post in ledger.posts_of(name)[-MAX_EVIDENCE:]]
        texts += [" ".join(reversed(text.split())) for text in own] + own  # alike, then copied
    posts = [Post(str(number), "rehearsal", 0, text) for number, text in enumerate(texts)]
    return partial(_score, ledger, detector, posts)


def _score(ledger: LedgerView, detector: Detector | None, posts: list[Post]) -> None:
    with closing(State(None)) as state:
        monitor = Monitor(state, ledger, _LAX_RATE)
        monitor.use(detector)
        monitor.observe(posts, 0)
        monitor.flush()
        for _ in monitor.seek():
            pass
