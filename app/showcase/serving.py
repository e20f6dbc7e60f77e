"""The embedded service and its console, on the demo's feed."""

import asyncio
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from samehand import logs
from samehand.connectors.sources.base import Batch, Position, Source, SourceSettings, Status
from samehand.display import tell
from samehand.models.records import Post
from samehand.scanning import Scan
from samehand.service import serve
from samehand.settings import Settings, load
from samehand.showcase.chat import DemoFeed

POSTS_A_SECOND = 100
_BATCHES_A_SECOND = 4
_NO_DAILY_CAP = 1e9  # the feed is played far faster than it was written


class _Replay:
    def __init__(self, feed: list[Post]) -> None:
        self.status = Status(connected=True)
        self._posts = _rounds(feed)

    async def next_batch(self) -> Batch:
        await asyncio.sleep(1 / _BATCHES_A_SECOND)
        self.status.last_event = time.time()
        return Batch(list(islice(self._posts, POSTS_A_SECOND // _BATCHES_A_SECOND)))

    async def close(self) -> None:
        self.status.connected = False


class _ReplaySettings(SourceSettings, frozen=True, kw_only=True):
    feed: list[Post]

    @property
    def name(self) -> str:
        return "demo"

    def open(self, position: Position) -> Source:
        return _Replay(self.feed)


def serve_demo(case: DemoFeed, rate: float, port: int | None) -> None:
    """Run the service on the demo's feed. Of the user's settings, it takes only the ports."""
    logs.configure()
    given = load(None, {"console.port": port})
    with TemporaryDirectory(prefix="samehand-demo-") as folder:
        with Scan(lambda alert: None, folder=Path(folder)) as scan:
            scan.teach(case.history)
            scan.watch(case.watchlist)
            scan.finish()
        settings = Settings(
            state=folder,
            false_alert_rate=rate,
            false_alerts_per_day=_NO_DAILY_CAP,
            console=given.console,
            metrics=given.metrics,
        )
        tell(f"Other commands reach this demo with --state {folder}")
        serve(settings, sources=[_ReplaySettings(feed=case.feed)], worker=True, console=True)


def _rounds(feed: list[Post]) -> Iterator[Post]:
    """When the feed ends, everyone comes back under yet another name."""
    yield from feed
    for number in count(2):
        for post in feed:
            yield replace(post, account=f"{post.account}.{number}")
