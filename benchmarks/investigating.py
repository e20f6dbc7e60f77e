"""How long the pages for investigating take, while the engine is idle, learns, and forgets.

python -m benchmarks.investigating [--accounts 1000000] [--alerts 100000]
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import click

from benchmarks.console import TARGET_MS, fill, started, timed
from samehand.models.records import Post
from tests import invented
from tests.crowd import CREW, crowd
from tests.servers.service import as_history, until

REPEATS = 9
AT_ONCE = 50_000
AUTHORS = 1000
LEARNED = 40
PARTS = (
    *("/parts/accounts?q=HÉRON", "/parts/accounts?q=MEMBER-12345", "/parts/accounts?q=member-123x"),
    "/parts/posts?account=heron&reason=a+benchmark",
)


def add_accounts(console, count):
    """Each has one post, so they fill the state but not the index of styles."""
    texts = [post.text for post in invented.Writer(0).posts("anyone", 500)]
    for start in range(0, count, AT_ONCE):
        numbers = range(start, min(start + AT_ONCE, count))
        posts = [Post(str(n), f"member-{n}", invented.START, texts[n % 500]) for n in numbers]
        console.service.submit(posts)


def learn(console):
    names = invented.watchlist(LEARNED)
    console.service.submit(as_history(invented.history(LEARNED, background=200)))
    console.service.watch(*names)
    until(lambda: console.service.is_scoring(*names), "the authors", seconds=1200)


def during(work, console, paths):
    """Returns each page's times, from requests that go on until the work ends."""
    times = {path: [] for path in paths}
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        while not (working.done() and times[paths[0]]):
            for path in paths:
                times[path].append(timed(console, "GET", path)[0])
                time.sleep(0.05)
        working.result()
    return times


@click.command()
@click.option("--accounts", default=1_000_000, show_default=True)
@click.option("--alerts", default=100_000, show_default=True)
def main(accounts, alerts):
    with started() as console:
        console.service.submit([post for own in crowd().values() for post in own])
        console.request("POST", "/parts/crews", data={"reason": "a benchmark"}).raise_for_status()
        crew = next(one["id"] for one in console.api("GET", "/crews") if CREW[0] in one["accounts"])
        add_accounts(console, accounts)
        fill(console, alerts, AUTHORS)
        first, second = console.alerts(limit=2)
        pages = [
            *("/alerts", f"/alerts/{first['id']}"),
            *(f"/account?name={name}" for name in (first["account"], "author-0", CREW[0])),
            *("/accounts?q=heron", "/similar", "/crews", f"/crews/{crew}", "/status"),
            *(f"/alerts/{first['id']}/comparison", "/comparison?known=heron&questioned=vole"),
        ]
        idle = {
            path: [timed(console, "GET", path) for _ in range(REPEATS)]
            for path in (*pages, *PARTS, "/parts/crews", f"/parts/crews/{crew}")
        }
        about = {"account": second["account"], "reason": "a benchmark"}
        busy = [
            during(lambda: learn(console), console, pages),
            during(lambda: console.api("POST", "/forget", json=about), console, pages),
        ]
    click.echo(f"{accounts:,} accounts and {alerts:,} alerts. Idle: medians. Busy: the slowest.")
    click.echo(f"{'ms':<48}{'idle':>9}{'idle CPU':>9}{'learning':>9}{'forget':>9}")
    slowest = 0
    for path, times in idle.items():
        wall, cpu = map(statistics.median, zip(*times, strict=True))
        worst = [max(one[path]) for one in busy if path in one]
        click.echo(f"{path:<48}" + "".join(f"{ms:>9,.0f}" for ms in (wall, cpu, *worst)))
        slowest = max(slowest, wall, *worst) if path in pages else slowest
    if slowest > TARGET_MS:
        raise click.ClickException(f"a page took over {TARGET_MS} ms")


if __name__ == "__main__":
    main()
