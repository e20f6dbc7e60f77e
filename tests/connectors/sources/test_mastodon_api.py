import asyncio

import pytest

from samehand.connectors.sources.base import HostError
from samehand.connectors.sources.mastodon_api import MastodonApi
from samehand.connectors.sources.registry import configure


async def describe(server):
    """Asks the server alone: no connection is made to the host that it names."""
    [settings] = configure([server.table()])
    api = MastodonApi(settings.url, settings.token, settings.stall_seconds)
    try:
        await api.describe()
        return api
    finally:
        await api.close()


def test_the_streaming_address_is_on_the_named_host(mastodon):
    mastodon.streaming_url = "wss://stream.invalid/"
    url = asyncio.run(describe(mastodon)).streaming
    assert str(url) == "https://stream.invalid/api/v1/streaming"


@pytest.mark.parametrize(
    ("named", "cause"),
    [("ws://stream.invalid", "without TLS"), ("file:///x", "bad streaming host")],
)
def test_an_unsafe_streaming_host_is_refused(mastodon, named, cause):
    mastodon.streaming_url = named
    with pytest.raises(HostError, match=cause):
        asyncio.run(describe(mastodon))
