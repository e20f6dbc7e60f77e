"""aiokafka can raise a CancelledError that nobody asked for. It must leave no worker half alive."""

import asyncio

import pytest

from samehand.connectors.kafka.clients import dismiss
from samehand.streams.faust_app import FaustApp


async def cancelled(*_):
    raise asyncio.CancelledError


def test_stopping_a_client_does_not_cancel_its_caller():
    class Client:
        stop = cancelled

    async def stop():
        await dismiss(Client())
        return "went on"

    assert asyncio.run(stop()) == "went on"


def test_an_agent_that_is_cancelled_unasked_stops_the_app():
    async def run():
        app = FaustApp("test")
        channel = app.stage(cancelled)
        async with app.running():
            await channel.put(1)
            await asyncio.sleep(20)

    with pytest.raises(RuntimeError, match="the agent cancelled was cancelled"):
        asyncio.run(run())
