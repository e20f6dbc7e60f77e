"""CPU time to read a post in every file format.

Usage: python -m benchmarks.formats CORPUS
The corpus's posts are written in each format, with few fields beyond those that are read.
For a whole scan of each common format, run: python -m benchmarks.speed CORPUS formats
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

from samehand.connectors.files import read_feed
from samehand.models.records import Post
from samehand.tuning import tune
from tests.exports import WRITERS, zstd

AUTHORS = 50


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


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--posts", "count", default=20_000, show_default=True, help="To read.")
@click.option("--format", "names", multiple=True, type=click.Choice([*WRITERS]))
def main(corpus: Path, count: int, names: tuple[str, ...]) -> None:
    tune()
    posts = load(corpus, None)
    random.Random(0).shuffle(posts)
    gc.freeze()  # as `samehand scan` does
    click.echo("| Format | Bytes a post | Read, µs a post |\n|---|---|---|")
    for name in names or WRITERS:
        contents = {name: (content := WRITERS[name](posts[:count]))}
        if name == "JSON lines":
            contents |= {f"{name}, gzip": gzip.compress(content)}
            contents |= {f"{name}, zstd": zstd.compress(content)}
        for label, content in contents.items():
            seconds, read = min(measure(content) for _ in range(5))
            click.echo(f"| {label} | {len(content) // read} | {seconds / read * 1e6:.1f} |")


if __name__ == "__main__":
    main()
