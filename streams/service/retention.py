"""The service's retention sweep: removes a partition's old posts, and their traces on disk."""

import asyncio
import time

from samehand.streams.service.partition import Partition
from samehand.streams.settings import DAY

_SWEEP_SECONDS = 3_600.0
_WAIT_PER_BYTE = 4e-6  # seconds: a thousand times what rewriting it takes, while scoring waits
_COMPACTED = "compacted at"


async def keep_sweeping(partition: Partition, retention_days: float) -> None:
    """Sweeps a partition every hour, for ever."""
    retention = retention_days * DAY
    while True:
        await partition.run(partition.runner.maintenance.expire(time.time() - retention))
        await _compact_if_due(partition, time.time())
        await asyncio.sleep(min(_SWEEP_SECONDS, retention / 10))
        await partition.recover(lambda account: False)  # so that a restart has little to read


async def _compact_if_due(partition: Partition, now: float) -> None:
    """Rewrites the state's file, in which SQLite may leave scraps of rows that it has moved."""
    if (last := partition.get(_COMPACTED)) is None:
        partition.set(_COMPACTED, now)
    elif abs(now - last) > max(DAY, partition.state_bytes * _WAIT_PER_BYTE):  # clocks go back too
        await partition.thread.call(partition.runner.state.compact_at_commit)
        partition.set(_COMPACTED, now)
