"""How long the console's pages and API take with many stored alerts, over HTTP on the real service.

python -m benchmarks.console [--alerts 100000] [--authors 1000]
"""

import gc
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, takewhile
from pathlib import Path

import click

from samehand.models.schema.alerts import Habit, Quote, Span, Verdict
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import put
from samehand.service import _SWITCH_SECONDS, _YOUNG_OBJECTS
from tests import invented
from tests.console.running import NOW, alert, running
from tests.servers.service import entry, until

TARGET_MS = 200
REPEATS = 9
STRENGTHS = ("weak", "moderate", "strong", "very strong")
HABITS = tuple(Habit(f"writes “habit {n}”", 1 - n / 8, 0.4, 0.5, 0.02) for n in range(12))


@contextmanager
def started():
    """A console with the service's interpreter settings. The defaults stall it for collections."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as console:
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        console.http.timeout = None
        yield console


def invent(count, authors):
    """A fifth of the alerts are on one author. Each quotes 12 posts a side, as real ones do."""
    rng = random.Random(0)
    texts = [post.text for post in invented.Writer(0).posts("anyone", 500)]
    spans = tuple(Span(4 * n, 4 * n + 3, n) for n in range(3))

    def quotes(account):
        chosen = rng.sample(range(len(texts)), 12)
        return tuple(Quote(f"post-{n}", account, NOW, texts[n], spans=spans) for n in chosen)

    for number in range(count):
        account = f"invented-{rng.getrandbits(48):012x}"
        watched = f"author-{rng.randrange(authors) if number % 5 else 0}"
        yield alert(
            account,
            watched,
            rng.uniform(3, 8),
            strength=rng.choice(STRENGTHS),
            habits=HABITS,
            posts=quotes(account),
            watched_posts=quotes(watched),
        )


def fill(console, count, authors):
    """One alert in ten has a verdict, and each has an audit event. The log holds them all too."""
    app, alerts = console.app, invent(count, authors)
    changes = [put(entry(f"author-{n}")) for n in range(authors)]
    while batch := [one for _, one in zip(range(1000), alerts, strict=False)]:
        console.service.publish(*batch)
        subjects = [(app.ledger.digest(one.account),) for one in batch]
        views = [AuditEvent(actor="admin", action="view", subjects=one) for one in subjects]
        console.service.call(app.backend.write, [], views)
        changes += [put(dismissal(one)) for one in batch[::10]]
    console.service.write(*changes)
    until(lambda: console.api("GET", "/alerts?state=any")["total"] == count, seconds=3600)
    until(
        lambda: console.api("GET", "/alerts?state=different")["total"] == len(app.ledger.verdicts)
    )


def dismissal(of):
    pair = {"alert_id": of.id, "kind": of.kind, "account": of.account, "watched": of.watched}
    return Verdict(**pair, decision="different", by="admin", time=NOW)


def timed(console, method, path, **request):
    """Milliseconds of wall time, and of CPU time in the server and the client together."""
    wall, cpu = time.perf_counter(), time.process_time()
    answer = console.request(method, path, **request)
    assert not answer.is_error, answer.text
    return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)


def listing(console):
    """As `timed`, but the CPU time is the command's alone."""
    wall, cpu = time.perf_counter(), sum(os.times()[2:4])
    command = [sys.executable, "-m", "samehand", "alerts", "list", "--state", console.folder]
    subprocess.run(command, capture_output=True, check=True)
    return 1000 * (time.perf_counter() - wall), 1000 * (sum(os.times()[2:4]) - cpu)


def while_forgetting(console, account, paths):
    """Forget's own times, and those of the pages that are asked for in turn until it has ended."""
    about = {"account": account, "reason": "a benchmark"}
    with ThreadPoolExecutor(1) as pool:
        forget = pool.submit(timed, console, "POST", "/api/forget", json=about)
        pages = []
        for path in takewhile(lambda _: not forget.done(), cycle(paths)):
            pages.append((timed(console, "GET", path), path))
            time.sleep(0.25)
        return forget.result(), pages


def report(name, times):
    wall, cpu = (statistics.median(column) for column in zip(*times, strict=True))
    click.echo(f"{name:<46}{wall:>9,.0f}{cpu:>9,.0f}")
    return wall


@click.command()
@click.option("--alerts", default=100_000, show_default=True)
@click.option("--authors", default=1000, show_default=True)
def main(alerts, authors):
    with started() as console:
        fill(console, alerts, authors)
        some = console.alerts(limit=REPEATS)
        size = (console.folder / "console" / "alerts.db").stat().st_size
        click.echo(f"{alerts:,} alerts on {authors:,} authors, in {size >> 20:,} MiB")
        click.echo(f"{f'median of {REPEATS}':<46}{'wall ms':>9}{'CPU ms':>9}")
        paths = [
            *("/alerts", "/alerts?state=any", "/alerts?state=different", "/alerts?offset=500"),
            *("/alerts?q=abc", "/alerts?q=nobody&state=any", "/alerts?q=invented&state=any"),
            *("/alerts?strength=strong&assignee=-", "/alerts?watched=author-0&offset=10000"),
            *("/watchlist", "/watchlist/author?name=author-0", "/status", "/audit"),
            *("/audit?subject=nobody", "/audit?actor=nobody", "/admin"),
            *("/api/alerts", "/api/alerts?q=nobody&state=any", "/api/queue", "/api/watchlist"),
            *("/api/status", "/api/audit"),
        ]
        pages = {path: [timed(console, "GET", path) for _ in range(REPEATS)] for path in paths}
        for path in ("/alerts/ID", "/api/alerts/ID", "/api/alerts/ID/report"):
            pages[path] = [timed(console, "GET", path.replace("ID", one["id"])) for one in some]
        verdict = {"decision": "unsure"}
        pages["/alerts/ID/next"] = [
            timed(console, "GET", f"/alerts/{one['id']}/next") for one in some
        ]
        pages["a verdict"] = [
            timed(console, "PUT", f"/api/alerts/{one['id']}/verdict", json=verdict) for one in some
        ]
        slowest = max([report(name, times) for name, times in pages.items()])
        report("samehand alerts list (a process)", [listing(console) for _ in range(REPEATS)])
        report("CSV of all alerts (once)", [timed(console, "GET", "/api/export?state=any")])
        others = [one["id"] for one in console.alerts(watched="author-1")]
        paths = ["/alerts", "/watchlist", "/status", "/audit", "/alerts?q=invented&state=any"]
        paths = [
            path for id in others for path in (f"/alerts/{id}", *paths)
        ]  # each view is audited
        for whom, account in ("an account", some[0]["account"]), ("a fifth of all", "author-0"):
            forget, meanwhile = while_forgetting(console, account, paths)
            report(f"forget {whom} (once)", [forget])
            report(f"  {len(meanwhile)} pages meanwhile", [times for times, _ in meanwhile])
            times, path = max(meanwhile)
            slowest = max(slowest, report(f"  the slowest, {path}", [times]))
            for file in ("console/alerts.db", "logs.sqlite"):
                if account.encode() in (console.folder / file).read_bytes():
                    raise click.ClickException(f"{file} still names {account}")
    if slowest > TARGET_MS:
        raise click.ClickException(f"a page took over {TARGET_MS} ms")


if __name__ == "__main__":
    main()
