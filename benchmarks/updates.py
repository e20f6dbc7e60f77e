"""How long the model takes to learn each kind of change, and the memory that it holds.

Usage: python -m benchmarks.updates CORPUS [--authors N] [--background N] [--background-posts N]
Half of the corpus is cut into authors, and the other half into strangers. Times are of CPU, and
include scoring one post with the result.
"""

import os
import resource
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from samehand.tuning import tune

tune()  # before NumPy is imported

import click  # noqa: E402
from msgspec.structs import replace  # noqa: E402

from benchmarks.formats import load  # noqa: E402
from samehand.models.corpus import DEFAULT_HALF_LIFE  # noqa: E402
from samehand.models.ledger_view import LedgerView  # noqa: E402
from samehand.models.schema.ledger import Sample, WatchEntry, put, remove  # noqa: E402
from samehand.models.text.normalising import prepare  # noqa: E402
from samehand.streams.model_manager import ModelManager  # noqa: E402

NOW = datetime.now(UTC)
COHORT, COHORT_POSTS = 500, 20


def pieces(posts, prefix, number, most):
    """Cuts posts, which are in order of their writers, into accounts."""
    step = len(posts) // number
    for n in range(number):
        own = [
            replace(post, account=f"{prefix}-{n}") for post in posts[n * step :][: min(step, most)]
        ]
        yield tuple(sorted(own, key=lambda post: post.time))


def sample(role, posts):
    return put(Sample(account=posts[0].account, role=role, posts=posts, joined=0))


def watch(posts):
    name = posts[0].account
    entry = WatchEntry(name=name, accounts=(name,), owner="bench", reason="bench", added=NOW)
    return [put(entry), sample("watched", posts)]


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--authors", default=1000)
@click.option("--background", default=60)
@click.option("--background-posts", default=50)
@click.option("--repeats", default=16)
def main(corpus, authors, background, background_posts, repeats):
    writers = defaultdict(list)
    for post in load(corpus, None):
        writers[post.account].append(post)
    names = sorted(writers)
    halves = names[::2], names[1::4], names[3::4]
    ours, known, live = ([post for name in half for post in writers[name]] for half in halves)
    watched = list(pieces(ours, "author", authors + repeats, 200))
    strangers = list(pieces(known, "known", background, background_posts))
    cohort = list(pieces(live, "live", COHORT + repeats, COHORT_POSTS))
    del writers, ours, known, live
    ledger, models = LedgerView(b""), ModelManager(DEFAULT_HALF_LIFE, None)
    click.echo("| Change | Median ms | Most ms | New epochs | MB after, least and most |")
    click.echo("|---|---|---|---|---|")

    def measure(title, steps):
        times, sizes, epochs = [], [], 0
        for changes in steps:
            ledger.apply(changes)
            start = time.process_time()
            ledger.apply(recorded := models.update(ledger))
            models.detector.features(prepare(["one post"]))
            times.append(1000 * (time.process_time() - start))
            sizes.append(megabytes())
            epochs += bool(recorded)
        took = f"{median(times):,.1f} | {max(times):,.1f}"
        click.echo(f"| {title} | {took} | {epochs} | {min(sizes):,}, {max(sizes):,} |")

    first = [change for posts in watched[:authors] for change in watch(posts[:-1])]
    first += [sample("background", posts) for posts in strangers]
    measure("The first fit", [first + [sample("cohort", posts) for posts in cohort[:COHORT]]])
    models.update(ledger)
    some = watched[: min(repeats, authors)]
    measure("Nothing", [[]] * repeats)
    measure("A watched post", ([sample("watched", posts)] for posts in some))
    measure("A deleted post", ([sample("watched", posts[1:])] for posts in some))
    measure("A new author", map(watch, watched[authors:]))
    measure("A removed author", ([remove(WatchEntry, one[0].account)] for one in watched[authors:]))
    measure("A new cohort account", ([sample("cohort", posts)] for posts in cohort[COHORT:]))
    measure("A stranger's deleted post", ([sample("background", one[1:])] for one in strangers[:3]))
    click.echo(f"\nPeak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10:,} MB")


if __name__ == "__main__":
    main()
