"""The speed and memory of `scan`, as Markdown tables.

Usage: python -m benchmarks.speed CORPUS [PART]...
CORPUS is a file of posts by some hundreds of accounts. With no PART, all are run.
"""

import tempfile
import time
from collections import defaultdict
from contextlib import closing
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path

import click
from msgspec.structs import replace

from benchmarks.formats import load
from benchmarks.speed.peers import PEERS
from benchmarks.speed.running import (
    FEW,
    ROUNDS,
    SAMEHAND,
    Enrolled,
    feed,
    median_costs,
    medians,
    run,
)
from benchmarks.speed.stages import OTHER, STAGES
from benchmarks.workload import Workload
from samehand.models.records import Post
from samehand.scanning import Scan
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.store import State
from tests.invented import write_posts

POSTS = 200_000
_SLOW_POSTS, _SLOW_SECONDS = 540_000, 8  # 50 days, so the models are fitted afresh on the way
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
    path = enrolled.write(posts)

    def peer(name):
        cost, printed = enrolled.run_module("peers", name, enrolled.folder, path)
        return cost._replace(cpu=float(printed))

    costs = median_costs([enrolled.per_post(posts), *(partial(peer, name) for name in PEERS)])
    heading("Program", "CPU µs a post", "Times samehand's", "Peak MB")
    for name, cost in zip(["samehand", *PEERS], costs, strict=True):
        row(name, cost.cpu, cost.cpu / costs[0].cpu, cost.megabytes)


def stages(bench):
    """Where the time goes, in the usual feed, in two platforms' formats, and in a long feed."""
    enrolled, posts = bench.enrolled, feed(bench.workload, POSTS)
    forms = "JSON lines", "Jetstream", "Mastodon"
    columns = medians([enrolled.stages(posts, form) for form in forms])
    columns += medians([enrolled.stages(feed(bench.workload, 10 * POSTS))], rounds=1)
    report_stages([*forms, f"{10 * POSTS:,} posts"], columns)


def report_stages(titles, columns):
    heading("CPU µs a post, on one core", *titles)
    for stage, *cells in zip([*STAGES, OTHER], *columns, strict=True):
        row(stage, *(f"{cell:.2f}" for cell in cells))
    row("All", *map(sum, columns))


def start(bench):
    enrolled = bench.enrolled
    few = enrolled.write(feed(bench.workload, FEW))
    jobs = partial(run, [SAMEHAND, "--help"], bench.folder), partial(enrolled.scan, few)
    helping, scanning = median_costs(jobs)
    heading("Command", "Seconds", "Peak MB")
    row("`--help`", *helping[1:3])
    row(f"A scan of {FEW:,} posts on saved state", *scanning[1:3])
    authors, posts = len(bench.workload.watchlist), len(bench.workload.history)
    row(f"Enrolling {authors} authors, from {posts:,} posts", *enrolled.cost[1:3])


def formats(bench):
    posts = feed(bench.workload, POSTS)
    costs = median_costs([bench.enrolled.per_post(posts, form) for form in COMMON_FORMATS])
    heading("Format", "CPU µs a post", "Times our own")
    for form, cost in zip(COMMON_FORMATS, costs, strict=True):
        row(form, cost.cpu, cost.cpu / costs[0].cpu)


def volume(bench):
    """Start-up, which is the time for a few posts, is left out of the rates."""
    enrolled = bench.enrolled
    few = enrolled.write(feed(bench.workload, FEW))
    titles = "A second, one core", "Two cores", "Times", "With start-up", "Cores busy", "More CPU"
    heading("Posts", "From", *titles, "All MB")
    for size, rounds in (POSTS, ROUNDS), (10 * POSTS, 1):
        path = enrolled.write(feed(bench.workload, size))
        for source, pipe in ("a file", False), ("a pipe", True):
            jobs = [
                partial(enrolled.scan, posts, cores=cores, pipe=pipe)
                for cores in (1, 2)
                for posts in (few, path)
            ]
            start_one, one, start_two, two = median_costs(jobs, rounds)
            walls = one.wall - start_one.wall, two.wall - start_two.wall
            cpus = one.cpu - start_one.cpu, two.cpu - start_two.cpu
            rates = [(size - FEW) / wall for wall in walls]
            gains = walls[0] / walls[1], one.wall / two.wall
            causes = cpus[1] / walls[1], f"{cpus[1] / cpus[0] - 1:.0%}"
            row(size, source, *rates, *gains, *causes, two.all_megabytes)


def watched(bench):
    """Watched authors write some of the feed, so each update point changes the models."""
    posts, names = feed(bench.workload, POSTS), cycle(bench.workload.watchlist)
    jobs = [bench.enrolled.per_post(posts)]
    posts[::10] = [replace(post, account=next(names)) for post in posts[::10]]
    none, tenth = median_costs([*jobs, bench.enrolled.per_post(posts)], rounds=3)
    heading("Posts by watched authors", "CPU µs a post")
    row("None", none.cpu)
    row("A tenth", tenth.cpu)


def accounts(bench):
    """Each account writes twice, a million posts apart, so that no cache holds it.

    On one core the scan is one process, so the peak is all of its memory.
    """
    size, texts = 1_000_000, cycle(feed(bench.workload, POSTS + 1))
    posts = [
        Post(str(n), f"account-{n * 7919 % size}", post.time, post.text)
        for n, post in enumerate(islice(texts, 2 * size))
    ]
    cost = bench.enrolled.scan(bench.enrolled.write(posts), cores=1)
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
    sizes, lists = (100, 1_000, 10_000), []
    for size in sizes:
        each, step = min(len(pool) // size, 200), len(pool) // size
        authors = [
            [replace(post, account=f"author-{n}") for post in pool[n * step : n * step + each]]
            for n in range(size)
        ]
        history = [post for own in authors for post in own] + background
        watchlist = [own[0].account for own in authors]
        lists.append((each, Enrolled(bench.folder / str(size), history, watchlist)))
    costs = median_costs([enrolled.per_post(posts) for _, enrolled in lists])
    slow = feed(workload, _SLOW_POSTS, _SLOW_SECONDS)
    titles = "Posts each", "Seconds to enrol", "CPU µs a post", "Peak MB"
    heading("Authors", *titles, "In 50 days: CPU µs", "Peak MB")
    for size, (each, enrolled), cost in zip(sizes, lists, costs, strict=True):
        peak = max(cost.megabytes, enrolled.cost.megabytes)
        whole = enrolled.scan(enrolled.write(slow))
        later = whole.cpu / len(slow) * 1e6, max(whole.megabytes, whole.all_megabytes)
        row(size, each, enrolled.cost.wall, cost.cpu, peak, *later)
    columns = medians([enrolled.stages(posts) for _, enrolled in lists], rounds=1)
    report_stages([f"{size:,} authors" for size in sizes], columns)


def search(bench):
    """A new author is learned, and sought among the accounts of an earlier scan."""
    enrolled, workload = bench.enrolled, Workload(bench.corpus, 1)
    ((_, newcomer),) = workload.newcomers.items()
    newcomer = [replace(post, account="newcomer") for post in newcomer]
    heading("Accounts seen", "Seconds to add one author and search them")
    for size in (FEW, 5 * POSTS):
        enrolled.scan(enrolled.write(posts := feed(bench.workload, size)))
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


def indexing(bench):
    """A scan leaves posts out of the index of ids, and the service adds them as it starts."""
    enrolled = bench.enrolled
    enrolled.scan(enrolled.write(feed(bench.workload, POSTS), "Mastodon"))
    with closing(State(enrolled.folder / "state")) as state:
        began = time.perf_counter()
        Accounts(state).complete_index()
        seconds = time.perf_counter() - began
    heading("Posts", "µs to index each")
    row(POSTS, seconds / POSTS * 1e6)


PARTS = {
    one.__name__: one
    for one in (
        peers,
        stages,
        start,
        formats,
        volume,
        watched,
        accounts,
        watchlists,
        search,
        indexing,
    )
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
