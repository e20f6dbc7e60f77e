"""One worker's ownership of one partition: from restoring its state to giving it up."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

import structlog
from aiokafka.errors import KafkaError

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.envelopes import partition_of
from samehand.models.errors import UserError
from samehand.streams.backends.kafka.backend import KafkaBackend
from samehand.streams.backends.kafka.changelog import take_over
from samehand.streams.backends.kafka.recovery import wait_for_republishing
from samehand.streams.backends.kafka.sequencer import Sequencer
from samehand.streams.service import metrics
from samehand.streams.service.worker import Worker
from samehand.streams.state.accounts import CACHE_BYTES

_RETAKE_SECONDS = 2.0  # time to hear if the partition now has another owner
_RESTORE_WAIT_SECONDS = 10.0

_log = structlog.get_logger()


class PartitionOwnership:
    """Holds a partition for as long as it runs, taking it over again after a failed commit."""

    def __init__(self, number: int, backend: KafkaBackend, worker: Worker, folder: Path) -> None:
        self.sequencer: Sequencer | None = None
        self.confirmed = asyncio.Event()  # cleared while the group decides who owns it
        self._number, self._folder = number, folder
        self._backend, self._worker = backend, worker
        self._restored = asyncio.Event()

    async def restored(self) -> Sequencer | None:
        """Waits for the sequencer. Returns None after a long restore, so that others go on."""
        await self._restored.wait()
        return self.sequencer

    async def run(self) -> None:
        """Runs until it is cancelled. All that was not committed is dropped, and read again."""
        asyncio.get_running_loop().call_later(_RESTORE_WAIT_SECONDS, self._restored.set)
        while True:
            await self.confirmed.wait()
            try:
                await self._hold()
            except (KafkaError, TimeoutError) as error:
                if not clients.is_transient(error):
                    raise UserError(f"Kafka refused this worker's state: {error!r}") from error
                _log.warning("lost a partition", partition=self._number, cause=repr(error))
            await asyncio.sleep(_RETAKE_SECONDS)

    async def _hold(self) -> None:
        number, partitions = self._number, self._backend.topics.partitions
        async with AsyncExitStack() as stack:
            with metrics.STAGE.labels("restore").time():
                await wait_for_republishing(self._backend, number)
                taking = take_over(self._backend, number, self._folder)
                changelog = await stack.enter_async_context(taking)
            holding = self._worker.holding(
                number,
                changelog.state,
                changelog,
                lambda account: partition_of(account, partitions) == number,
                journal=True,
                cache_bytes=2 * CACHE_BYTES // partitions,
            )
            partition = await stack.enter_async_context(holding)
            self.sequencer = Sequencer(partition, self._worker, self._backend)
            self._restored.set()
            try:
                await self.sequencer.keep_recovering()
            finally:
                self.sequencer = None
