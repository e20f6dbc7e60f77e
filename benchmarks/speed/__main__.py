"""The speed and memory of `scan`, as Markdown tables.

Usage: python -m benchmarks.speed CORPUS [PART]...
CORPUS is a file of posts by some hundreds of accounts. With no PART, all are run.
"""

import sys
import tempfile
import time
from collections import defaultdict
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import click
from msgspec.structs import replace

from benchmarks.formats import load
from benchmarks.speed.peers import PEERS
from benchmarks.speed.running import FEW, SAMEHAND, Enrolled, feed, least, run
from benchmarks.workload import Workload
from samehand.models.records import Post
from samehand.scanning import Scan
from tests.invented import write_posts

POSTS = 200_000
COMMON_FORMATS = "JSON lines", "CSV", "Jetstream", "Mastodon", "Twitter v2", "Reddit", "Telegram"


class Bench:
    def __init__(self, corpus, folder):
        self.corpus, self.folder = corpus, folder

    @cached_property
    def workload(self):
        return Workload(self.corpus, 0)

    @cached_property
    def enrolled(self):
        return Enrolled(self.folder / "usual", self.workload.history, self.workload.watchlist)


def heading(*titles):
    click.echo()
    row(*titles)
    click.echo("|---" * len(titles) + "|")


def row(*cells):
    def shown(cell):
        if isinstance(cell, str):
            return cell
        return f"{cell:,.0f}" if cell >= 100 or isinstance(cell, int) else f"{cell:.3g}"

    click.echo(f"| {' | '.join(map(shown, cells))} |")


def peers(bench):
    enrolled, posts = bench.enrolled, feed(bench.workload, POSTS)
    ours = enrolled.per_post(posts)
    heading("Program", "CPU µs a post", "Times samehand's", "Peak MB")
    row("samehand", ours.cpu, 1, ours.megabytes)
    for name in PEERS:
        command = [sys.executable, "-m", "benchmarks.speed.peers", name, enrolled.folder]
        cost = run(["env", "-C", Path.cwd(), *command, enrolled.write(posts)], enrolled.folder)
        theirs = float((enrolled.folder / "out").read_text())
        row(name, theirs, theirs / ours.cpu, cost.megabytes)


def start(bench):
    enrolled = bench.enrolled
    heading("Command", "Seconds", "Peak MB")
    row("`--help`", *least([run([SAMEHAND, "--help"], bench.folder) for _ in range(5)])[1:3])
    few = enrolled.write(feed(bench.workload, FEW))
    row(f"A scan of {FEW:,} posts on saved state", *enrolled.scan(few, repeats=3)[1:3])
    authors, posts = len(bench.workload.watchlist), len(bench.workload.history)
    row(f"Enrolling {authors} authors, from {posts:,} posts", *enrolled.cost[1:3])


def formats(bench):
    posts = feed(bench.workload, POSTS)
    costs = {form: bench.enrolled.per_post(posts, form).cpu for form in COMMON_FORMATS}
    heading("Format", "CPU µs a post", "Times our own")
    for form, cost in costs.items():
        row(form, cost, cost / costs["JSON lines"])


def volume(bench):
    """Start-up, which is the time for a few posts, is left out of the rates."""
    enrolled = bench.enrolled
    few = enrolled.write(feed(bench.workload, FEW))
    start = {cores: enrolled.scan(few, cores=cores).wall for cores in (1, 2)}
    heading("Posts", "From", "A second, one core", "Two cores", "Times", "With start-up", "All MB")
    for size in (POSTS, 10 * POSTS):
        path = enrolled.write(feed(bench.workload, size))
        for pipe in (False, True):
            how = {"pipe": pipe, "repeats": 2 if size == POSTS else 1}
            one, two = (enrolled.scan(path, cores=cores, **how) for cores in (1, 2))
            rates = (size - FEW) / (one.wall - start[1]), (size - FEW) / (two.wall - start[2])
            source, gain = "a pipe" if pipe else "a file", rates[1] / rates[0]
            row(size, source, *rates, gain, one.wall / two.wall, two.all_megabytes)


def watched(bench):
    """Watched authors write some of the feed, so each update point changes the models."""
    posts, names = feed(bench.workload, POSTS), cycle(bench.workload.watchlist)
    heading("Posts by watched authors", "CPU µs a post")
    row("None", bench.enrolled.per_post(posts).cpu)
    posts[::10] = [replace(post, account=next(names)) for post in posts[::10]]
    row("A tenth", bench.enrolled.per_post(posts).cpu)


def accounts(bench):
    """Each account writes twice, a million posts apart, so that no cache holds it.

    On one core the scan is one process, so the peak is all of its memory.
    """
    size, texts = 1_000_000, cycle(feed(bench.workload, POSTS + 1))
    posts = [
        Post(str(n), f"account-{n * 7919 % size}", post.time, post.text)
        for n, post in enumerate(islice(texts, 2 * size))
    ]
    cost = bench.enrolled.scan(bench.enrolled.write(posts), cores=1, repeats=1)
    stored = (bench.enrolled.folder / "state/state.sqlite").stat().st_size
    heading("Accounts", "Posts", "CPU µs a post", "Peak MB", "MB on disk")
    row(size, len(posts), cost.cpu / len(posts) * 1e6, cost.megabytes, stored / 2**20)


def watchlists(bench):
    """Half of the corpus is cut into authors. The other half is the background and the feed."""
    writers = defaultdict(list)
    for post in load(bench.corpus, None):
        writers[post.account].append(post)
    names = sorted(writers)
    pool = [post for name in names[::2] for post in writers[name]]
    rest = [post for name in names[1::2] for post in writers[name]]
    workload = Workload(write_posts(bench.folder / "rest.jsonl", rest), 0)
    background = [post for post in workload.history if post.account not in workload.watchlist]
    posts = feed(workload, POSTS)
    heading(
        "Authors",
        "Posts each",
        "Seconds to enrol",
        "CPU µs a post",
        "Peak MB",
    )
    for size in (100, 1_000, 10_000):
        each, step = min(len(pool) // size, 200), len(pool) // size
        authors = [
            [replace(post, account=f"author-{n}") for post in pool[n * step : n * step + each]]
            for n in range(size)
        ]
        history = [post for own in authors for post in own] + background
        watchlist = [own[0].account for own in authors]
        enrolled = Enrolled(bench.folder / str(size), history, watchlist)
        cost = enrolled.per_post(posts)
        peak = max(cost.megabytes, enrolled.cost.megabytes)
        row(size, each, enrolled.cost.wall, cost.cpu, peak)


def search(bench):
    """A new author is learned, and sought among the accounts of an earlier scan."""
    enrolled, workload = bench.enrolled, Workload(bench.corpus, 1)
    ((_, newcomer),) = workload.newcomers.items()
    newcomer = [replace(post, account="newcomer") for post in newcomer]
    heading("Accounts seen", "Seconds to add one author and search them")
    for size in (FEW, 5 * POSTS):
        enrolled.scan(enrolled.write(posts := feed(bench.workload, size)), repeats=1)
        seconds = _add(enrolled.folder / "state", bench.workload.watchlist, newcomer)
        row(len({post.account for post in posts}), seconds)


def _add(folder, watchlist, posts):
    """Seconds to learn a new author, and to search the stored accounts for them."""
    name = posts[0].account
    with Scan(lambda alert: None, folder=folder) as scan:
        began = time.perf_counter()
        scan.teach(posts)
        scan.watch([*watchlist, name])
        scan.learn()
        if name not in scan.detector.authors:
            raise click.ClickException("the new author was not learned")
        return time.perf_counter() - began


PARTS = {
    one.__name__: one
    for one in (peers, start, formats, volume, watched, accounts, watchlists, search)
}


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(corpus, parts):
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(corpus, Path(folder))
        for part in parts or PARTS:
            PARTS[part](bench)


main()
