"""CPU time of each call of the library, on a small and a large input, given in each way.

Usage: python -m benchmarks.library CORPUS
"""

import tempfile
from functools import partial
from pathlib import Path

import click
import pandas as pd
import polars as pl
from msgspec.structs import replace

import samehand
from benchmarks.formats import busiest, cpu, load
from samehand.models.evaluation.trial import by_account
from tests.exports import flat, lines

SINGLE_POSTS = 1000
LEAST_POSTS = 80  # of an account, so that `evaluate` can split it


def seconds(call, runs=1) -> float:
    def once():
        start = cpu()
        call()
        return cpu() - start

    return min(once() for _ in range(runs))


def calls(posts, path):
    """Yield each call's name, the number of posts that it takes, and its seconds."""
    count, rows = len(posts), [*map(flat, posts)]
    path.write_bytes(lines(rows))
    frame = pd.DataFrame(rows).assign(time=lambda frame: pd.to_datetime(frame["time"]))
    ways = {"file": path, "dicts": rows, "pandas": frame, "Polars": pl.from_pandas(frame)}
    for way, given in ways.items():
        yield f"read, {way}", count, seconds(partial(samehand.read, given), 3)
    watchlist = busiest(posts)
    few = posts[:: max(count // 10_000, 1)]
    samehand.scan(few, watchlist=busiest(few))  # loads the kernels
    for way in "file", "pandas":
        scan = partial(samehand.scan, ways[way], watchlist=watchlist)
        yield f"scan, {way}", count, seconds(scan)
    with samehand.Monitor(history=frame, watchlist=watchlist) as monitor:
        strangers = [post for post in posts if post.account not in watchlist]
        new = [
            flat(replace(post, account=f"new {post.account}")) for post in strangers[:SINGLE_POSTS]
        ]
        yield "Monitor.feed, one by one", len(new), seconds(lambda: [*map(monitor.feed, new)])
    yield "similar", count, seconds(partial(samehand.similar, frame, watchlist[0]))
    yield "crews", count, seconds(partial(samehand.crews, frame))
    yield "compare", count, seconds(partial(samehand.compare, *watchlist[:2], background=frame))
    yield "evaluate", count, seconds(partial(samehand.evaluate, frame, authors=20))


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--posts", "sizes", multiple=True, default=[10_000, 100_000], show_default=True)
def main(corpus: Path, sizes: tuple[int, ...]) -> None:
    click.echo("| Call | Posts | Seconds | µs a post |\n|---|---|---|---|")
    accounts = by_account(load(corpus, None)).values()
    with tempfile.TemporaryDirectory() as folder:
        for size in sizes:
            each = max(size // len(accounts), LEAST_POSTS)
            posts = [post for own in accounts for post in own[:each]][:size]
            for name, count, spent in calls(posts, Path(folder, "posts.jsonl")):
                click.echo(f"| {name} | {count:,} | {spent:.3f} | {spent / count * 1e6:,.1f} |")


if __name__ == "__main__":
    main()
