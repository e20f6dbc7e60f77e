"""Puts the parts of the service together in one process, and stops them on a signal."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

import structlog

from samehand.connectors.sources.base import SourceSettings
from samehand.connectors.sources.settings import Pushed
from samehand.models.errors import UserError
from samehand.settings import Settings
from samehand.streams.backends.base import Backend
from samehand.streams.service.connector import Connector
from samehand.streams.service.health import serving_health
from samehand.streams.service.tasks import background

if TYPE_CHECKING:
    from samehand.streams.backends.kafka.backend import KafkaBackend
    from samehand.streams.backends.local import LocalBackend

_STOP_SECONDS, _EXIT_SECONDS = 20.0, 24.0  # within the 30 that container engines commonly allow
_SWITCH_SECONDS = 0.0002
_YOUNG_OBJECTS = 50_000

_log = structlog.get_logger()


def open_backend(settings: Settings) -> AbstractAsyncContextManager["LocalBackend | KafkaBackend"]:
    """Opens a client of the service on Kafka or, with no broker, runs the service itself."""
    if settings.kafka.broker:
        from samehand.streams.backends.kafka.backend import open_kafka

        return open_kafka(settings)
    from samehand.streams.backends.local import open_embedded

    return open_embedded(settings)


def serve(
    settings: Settings,
    *,
    sources: Sequence[SourceSettings] = (),
    worker: bool = False,
    console: bool = False,
) -> None:
    """Runs until SIGINT or SIGTERM; with only sources, also until they have all ended."""
    # The engine's thread gives up the interpreter at every SQLite and Numba call. The default
    # would make it wait 5 ms each time to get it back from the event loop.
    sys.setswitchinterval(_SWITCH_SECONDS)
    with suppress(asyncio.CancelledError):
        asyncio.run(_Process(settings, sources, worker=worker, console=console).run())


def require_broker(settings: Settings, command: str) -> None:
    """Refuses a command that works only on Kafka, if there is no broker."""
    if not settings.kafka.broker:
        raise UserError(
            f"`samehand {command}` is a part of the service on Kafka: give --broker."
            " With no broker, use `samehand run`."
        )


class _Process:
    def __init__(
        self, settings: Settings, sources: Sequence[SourceSettings], *, worker: bool, console: bool
    ) -> None:
        self._settings = settings
        self._sources = sources
        self._worker = worker
        self._console = console
        self._stopping = asyncio.Event()
        self._started = False
        self._needs: dict[str, Callable[[], bool]] = {
            "starting": lambda: self._started,
            "stopping": lambda: not self._stopping.is_set(),
        }

    async def run(self) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._stop, task)
        async with AsyncExitStack() as stack:
            serving = serving_health(self._settings.metrics, self._why_not_ready)
            health = await stack.enter_async_context(serving)
            backend = await self._open_backend(stack)
            if self._console:
                await stack.enter_async_context(self._serving_console(backend))
            read = (source for source in self._sources if not isinstance(source, Pushed))
            connectors = [Connector(source, backend) for source in read]
            checks = health.watch(backend.status, whole=self._worker or self._console)
            await stack.enter_async_context(background(self._read(connectors), checks))
            # A full collection stops all scoring, so it is made rare and spared the libraries.
            gc.freeze()
            gc.set_threshold(_YOUNG_OBJECTS)
            self._started = True
            _log.info("started")
            await self._stopping.wait()
        _log.info("stopped")

    async def _open_backend(self, stack: AsyncExitStack) -> Backend:
        if not self._settings.kafka.broker:
            return await stack.enter_async_context(open_backend(self._settings))
        from samehand.streams.backends.kafka.backend import open_kafka

        replica = self._worker or self._console or any(source.bans for source in self._sources)
        backend = await stack.enter_async_context(open_kafka(self._settings, replica=replica))
        self._needs["Kafka does not answer"] = lambda: backend.connected
        if self._worker:
            from samehand.streams.backends.kafka.rebalance import working

            worker = await stack.enter_async_context(working(backend))
            self._needs["taking over partitions"] = lambda: worker.ready
        return backend

    @asynccontextmanager
    async def _serving_console(self, backend: Backend) -> AsyncIterator[None]:
        from samehand.console.server import serving
        from samehand.delivery import delivering

        sources = self._sources or self._settings.configured_sources()
        async with (
            serving(backend, self._settings, sources) as context,
            delivering(backend, self._settings, context),
        ):
            yield

    async def _read(self, connectors: Sequence[Connector]) -> None:
        async with asyncio.TaskGroup() as group:
            for connector in connectors:
                group.create_task(connector.run())
        if not (self._worker or self._console):
            self._stopping.set()

    def _why_not_ready(self) -> str:
        return next((reason for reason, is_met in self._needs.items() if not is_met()), "")

    def _stop(self, task: asyncio.Task[None]) -> None:
        """Asks the process to stop, and forces it if it is slow, which loses no post."""
        grace = _STOP_SECONDS if self._started and not self._stopping.is_set() else 0
        asyncio.get_running_loop().call_later(grace, task.cancel)
        self._stopping.set()
        deadline = threading.Timer(_EXIT_SECONDS, _exit_now)
        deadline.daemon = True
        deadline.start()


def _exit_now() -> None:
    """Ends the process: neither a fit nor Faust's wait for an absent broker can be cancelled."""
    _log.warning("stopped before all had ended; the last posts will be read again")
    os._exit(0)
