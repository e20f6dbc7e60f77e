"""Events that each live source reads in a second of its own CPU time, over a loopback socket.

Usage: python -m benchmarks.sources CORPUS
Every event is a post from the corpus. On Bluesky each is a reply, with a facet for each link,
mention and hashtag. The server runs in another thread, whose time is not counted.
"""

import asyncio
import json
import re
import time
from pathlib import Path

import click

from benchmarks.formats import load
from samehand.connectors.files import LineDecoder, ReadOptions
from samehand.connectors.sources.registry import configure, open_source
from samehand.connectors.sources.websocket import MAX_BATCH
from tests.servers import bluesky, mastodon

_MARKED = re.compile(rb"(?P<link>https?://\S+)|(?P<mention>@\w+)|(?P<tag>#\w+)")


def bluesky_event(post):
    facets = [
        {
            "index": {"byteStart": found.start(), "byteEnd": found.end()},
            "features": [
                {
                    "$type": f"app.bsky.richtext.facet#{found.lastgroup}",
                    "uri": "https://a.example/b",
                }
            ],
        }
        for found in _MARKED.finditer(post.text.encode())
    ]
    root = {"uri": f"at://did:plc:{'a' * 24}/{bluesky.POSTS}/3mmojbrjwbs26", "cid": "b" * 59}
    more = {"facets": facets} if facets else {}
    return bluesky.post(
        f"did:plc:{'b' * 24}", post.text, langs=["en"], reply={"root": root, "parent": root}, **more
    )


def decoding_rate(posts, version):
    events = map(bluesky_event, posts)
    lines = [json.dumps(bluesky.as_v2(e, 1) if version == 2 else e).encode() for e in events]
    decoder, start = LineDecoder(ReadOptions()), time.thread_time()
    for first in range(0, len(lines), MAX_BATCH):
        decoder.decode(lines[first : first + MAX_BATCH], str)
    return len(lines) / (time.thread_time() - start)


async def read(table, count):
    source = open_source(configure([table])[0], None)
    try:
        start, left = time.thread_time(), count
        while left > 0:
            batch = await source.next_batch()
            left -= len(batch.records) + len(batch.skipped)
        return count / (time.thread_time() - start)
    finally:
        await source.close()


def bluesky_rate(posts, version):
    with bluesky.Bluesky(version) as server:
        server.publish(*map(bluesky_event, posts))
        return asyncio.run(read(server.table(), len(posts)))


async def mastodon_rate(posts):
    def publish():
        server.wait_for_client()
        for post in posts:
            server.emit("update", mastodon.status("wren", post.text))

    with mastodon.Mastodon() as server:
        rate, _ = await asyncio.gather(read(server.table(), len(posts)), asyncio.to_thread(publish))
    return rate


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--posts", "count", default=20_000, show_default=True)
def main(corpus, count):
    posts = load(corpus, count)
    click.echo("| Source | Events a second |\n|---|---|")
    for version in (2, 1):
        for name, measure in [("decoding", decoding_rate), ("from the socket", bluesky_rate)]:
            rate = max(measure(posts, version) for _ in range(3))
            click.echo(f"| Jetstream v{version}, {name} | {rate:,.0f} |")
    click.echo(f"| Mastodon, from the socket | {asyncio.run(mastodon_rate(posts)):,.0f} |")


if __name__ == "__main__":
    main()
