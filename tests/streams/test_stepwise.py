import asyncio
import time
from contextlib import closing

from samehand.streams import stepwise
from samehand.streams.sqlite import Database, Schema


def test_readers_and_other_writers_come_between_steps(tmp_path):
    def work(*steps):
        for step in steps:
            order.append(step)
            time.sleep(stepwise._STEP_SECONDS * 1.5)
            yield

    async def together():
        await asyncio.gather(
            stepwise.run_steps(db, work("1", "2")),
            stepwise.call(db, lambda: order.append("r"), on_loop=False),
            stepwise.run_steps(db, work("w")),
        )

    order = []
    with closing(Database(tmp_path / "file", Schema(["CREATE TABLE t (n)"], ""))) as db:
        asyncio.run(together())
    assert "".join(order) == "1rw2"
