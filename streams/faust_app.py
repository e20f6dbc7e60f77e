"""Faust, set up so that it loses nothing: an error stops the app, and stages keep their queues."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import faust
import mode
from faust.app import base
from faust.types import ChannelT
from mode.utils.queues import FlowControlEvent, ThrowableQueue
from typing_extensions import override

from samehand.streams.service.tasks import background

_STOP_SECONDS = 10.0

_Handler = Callable[[Any], Awaitable[None]]


class _StageChannel(faust.Channel[Any]):
    """An in-memory channel whose clones share one queue, so nothing sent early is dropped."""

    @override
    async def put(self, value: Any) -> None:
        await self.queue.put(value)

    @override
    def _clone_args(self) -> Mapping[str, Any]:
        return {**super()._clone_args(), "queue": self.queue}


class FaustApp(faust.App):
    """Has no web server, and takes no setting from variables as common as BROKER_URL."""

    class BootStrategy(base.BootStrategy):
        """Consumes, if there is a broker. The backend does all the producing."""

        enable_kafka_producer = False

    def __init__(self, name: str, **settings: Any) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(name, web_enabled=False, env_prefix="FAUST_", loop=loop, **settings)
        self.boot_strategy.enable_kafka = "broker" in settings
        self._failure: asyncio.Future[None] = loop.create_future()

    @override
    async def on_first_start(self) -> None:
        """Does nothing: Faust would make a folder in the working directory, for its tables."""

    def stage(self, handle: _Handler) -> _StageChannel:
        """Adds an agent that handles each item put on the channel that is returned."""
        # Faust empties its own queues at a rebalance, so this one is outside its flow control.
        always_open = FlowControlEvent(initially_suspended=False)
        queue: ThrowableQueue[Any] = ThrowableQueue(flow_control=always_open)
        channel = _StageChannel(self, queue=queue)
        self.add_agent(channel, handle, lambda stream: stream)
        return channel

    def add_agent(
        self, channel: ChannelT[Any], handle: _Handler, items: Callable[[Any], Any]
    ) -> None:
        """Adds an agent. By default Faust drops an item that raises; this stops the app instead."""

        @self.agent(channel, name=handle.__name__, supervisor_strategy=mode.CrashingSupervisor)
        async def agent(stream: Any) -> None:
            async for item in items(stream):
                try:
                    if not self._failure.done():
                        await handle(item)
                except asyncio.CancelledError:
                    # Unasked, it would end the consumer and leave the worker holding partitions.
                    if not cast(asyncio.Task[None], asyncio.current_task()).cancelling():
                        self._fail(RuntimeError(f"the agent {handle.__name__} was cancelled"))
                    raise
                except Exception as error:
                    self._fail(error)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs the app beside the block. Whatever stops an agent or the app is raised in it."""
        try:
            async with background(self._run(), asyncio.wait_for(self._failure, None)):
                yield
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stop(), _STOP_SECONDS)

    def _fail(self, error: Exception) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)

    async def _run(self) -> None:
        await self.start()
        await self.wait_until_stopped()
        raise self.crash_reason or RuntimeError("the Faust app has stopped")
