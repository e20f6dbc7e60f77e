"""Standard input, a named pipe or a finished file, in any format that the file reader knows."""

import asyncio
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

from typing_extensions import override

from samehand.connectors.files import ReadOptions, read_feed
from samehand.connectors.sources.base import Batch, Source, SourceState
from samehand.connectors.sources.health import SourceHealth


class Pipe(Source):
    """Reads a path, or else standard input, to its end. Its batches have no position."""

    def __init__(
        self, name: str, path: Path | None, options: ReadOptions, warning: str = ""
    ) -> None:
        self._health = SourceHealth(name)
        if warning:
            self._health.warn("input", warning)
        self._batches = self._read(path, options)

    @property
    @override
    def status(self) -> SourceState:
        return self._health.status

    @override
    async def next_batch(self) -> Batch | None:
        answer: Future[Batch | None] = Future()
        answer.set_running_or_notify_cancel()
        # A read may block for ever, and an executor's thread would then keep the process alive.
        threading.Thread(target=self._answer, args=[answer], daemon=True).start()
        return await asyncio.wrap_future(answer)

    @override
    async def close(self) -> None:
        self._health.connected = False
        self._batches = iter(())  # the reader closes its file once no thread is inside it

    def _answer(self, answer: Future[Batch | None]) -> None:
        try:
            answer.set_result(next(self._batches, None))
        except Exception as error:
            answer.set_exception(error)

    def _read(self, path: Path | None, options: ReadOptions) -> Iterator[Batch]:
        if path and path.is_fifo():
            self._health.warn("writer", f"waiting for a program to write to {path}")
        # Unbuffered: Python aborts at exit if a thread is still waiting inside sys.stdin's buffer.
        source = path or open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
        with read_feed(source, options, str(path or "standard input")) as feed:
            self._health.clear("writer")
            self._health.connected = True
            for chunk in feed:
                self._health.heard()
                yield Batch(chunk.records, chunk.skipped)
        self._health.connected = False
