"""CPU time a post for every file format: to read it, and for a whole scan against our own format.

Usage: python -m benchmarks.formats CORPUS
The corpus's posts are written in each format, with few fields beyond those that are read.
"""

import gc
import gzip
import io
import os
import random
import time
from collections import Counter
from itertools import chain, islice
from pathlib import Path

import click
from msgspec.structs import replace

import samehand
from samehand.connectors.files import read_feed
from samehand.models.records import Post
from samehand.tuning import tune
from tests.exports import WRITERS, zstd

HISTORY, AUTHORS = 10_000, 50
SETTLING, PARTS, PART = 33_000, 3, 30_000  # so the timed posts lie between two update points
SLOW = {"xlsx", "mbox", "Twitter archive"}  # to write; and an archive has one account


def load(corpus: Path, count: int | None) -> list[Post]:
    with read_feed(corpus) as feed:
        records = chain.from_iterable(chunk.records for chunk in feed)
        posts = islice((record for record in records if isinstance(record, Post)), count)
        return [replace(post, id=str(number)) for number, post in enumerate(posts, 1)]


def cpu() -> float:
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def measure(content: bytes) -> tuple[float, int]:
    start = cpu()
    with read_feed(io.BytesIO(content)) as feed:
        count = sum(len(chunk.records) for chunk in feed)
    return cpu() - start, count


def busiest(posts: list[Post]) -> list[str]:
    return [name for name, _ in Counter(post.account for post in posts).most_common(AUTHORS)]


def scan_seconds(write, posts: list[Post]) -> float:
    """Seconds a post once the model has settled: its early refits would hide the reading."""
    earlier = samehand.read(io.BytesIO(write(posts[:HISTORY])))
    watched = set(busiest(posts[:HISTORY]))
    feed = [post for post in posts[HISTORY:] if post.account not in watched]
    with samehand.Monitor(history=earlier, watchlist=busiest(earlier.posts)) as monitor:
        monitor.feed(io.BytesIO(write(feed[:SETTLING])))
        times = []
        for part in range(PARTS):
            stream = io.BytesIO(write(feed[SETTLING + part * PART :][:PART]))
            start = cpu()
            monitor.feed(stream)  # which one process reads, unlike a path
            times.append(cpu() - start)
    return min(times) / PART


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--posts", "count", default=20_000, show_default=True, help="To read.")
@click.option("--scan/--no-scan", "scans", default=True)
@click.option("--format", "names", multiple=True, type=click.Choice([*WRITERS]))
def main(corpus: Path, count: int, scans: bool, names: tuple[str, ...]) -> None:
    tune()
    posts = load(corpus, None)
    if scans and len(posts) < 2 * (SETTLING + PARTS * PART):
        raise click.UsageError("The corpus is too small to scan: pass --no-scan.")
    random.Random(0).shuffle(posts)
    gc.freeze()  # as `samehand scan` does
    click.echo("| Format | Bytes a post | Read, µs a post | Scan, µs a post |\n|---|---|---|---|")
    for name in names or WRITERS:
        write, scan = WRITERS[name], ""
        if scans and name not in SLOW:
            scan = f"{scan_seconds(write, posts) * 1e6:.1f}"
        contents = {name: (content := write(posts[:count]))}
        if name == "JSON lines":
            contents |= {f"{name}, gzip": gzip.compress(content)}
            contents |= {f"{name}, zstd": zstd.compress(content)}
        for label, content in contents.items():
            seconds, read = min(measure(content) for _ in range(5))
            click.echo(
                f"| {label} | {len(content) // read} | {seconds / read * 1e6:.1f} | {scan} |"
            )
            scan = ""


if __name__ == "__main__":
    main()
