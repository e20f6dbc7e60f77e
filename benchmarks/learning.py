"""How the service learns: how soon, and how its catches compare with a scan's.

Usage: python -m benchmarks.learning delay CORPUS | agreement CASE...
The services run in this process.
"""

import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from samehand.tuning import tune

tune()  # before NumPy is imported

import click  # noqa: E402
from msgspec.structs import replace  # noqa: E402

from benchmarks.formats import load as load_posts  # noqa: E402
from benchmarks.quality.running import Run  # noqa: E402
from benchmarks.quality.trials import read_case  # noqa: E402
from benchmarks.updates import megabytes, pieces  # noqa: E402
from samehand import logs  # noqa: E402
from samehand.models.schema.alerts import Alert  # noqa: E402
from samehand.settings import load  # noqa: E402
from samehand.streams.service.learning import PAUSE_SECONDS  # noqa: E402
from tests.servers.kafka import Broker  # noqa: E402
from tests.servers.service import as_history, client, until  # noqa: E402

PATH = click.Path(exists=True, path_type=Path)
STRANGERS, REPEATS = 60, 8


@click.group(help=__doc__)
def main():
    logs.configure()


@main.command()
@click.argument("corpus", type=PATH)
@click.option("--authors", default=1000)
def delay(corpus, authors):
    """Times a watched post, and a new author, from the request to the model in use."""
    writers = defaultdict(list)
    for post in load_posts(corpus, None):
        writers[post.account].append(post)
    ours, others = ([p for name in sorted(writers)[at::2] for p in writers[name]] for at in (0, 1))
    watched = list(pieces(ours, "author", authors + REPEATS, 200))
    history = [post for posts in watched[:authors] for post in posts[:-1]]
    known = list(pieces(others, "known", STRANGERS, 50))
    history += [post for posts in known for post in posts]
    with tempfile.TemporaryDirectory() as folder, client(load(None, {"state": folder})) as service:
        worker = service.backend.worker
        service.watch(*(posts[0].account for posts in watched[:authors]))
        service.submit(as_history(history))
        until(lambda: worker.engine.detector and not worker.engine.update_due, seconds=900)

        def measure(title, change, cases):
            times, sizes = [], []
            for posts in cases:
                time.sleep(PAUSE_SECONDS + 1)
                before, began = worker.engine.detector, time.monotonic()
                change(posts)
                while worker.engine.detector is before and time.monotonic() < began + 30:
                    time.sleep(0.005)
                times.append(time.monotonic() - began)
                sizes.append(megabytes())
            took = f"median {median(times):.2f} s, at most {max(times):.2f} s"
            click.echo(f"{title}: {took}; {min(sizes):,} to {max(sizes):,} MB")

        def post_live(posts):
            # A text of its own, since the author's last may be a repost, which teaches nothing.
            text = " ".join(reversed(max((post.text for post in posts), key=len).split()))
            service.submit([replace(posts[-1], time=posts[-1].time + 60, text=text)])

        def watch(posts):
            service.watch(posts[0].account)
            service.submit(as_history(posts))

        measure("A watched post", post_live, watched[:REPEATS])
        measure("A new author", watch, watched[authors:])
        measure("A new author who was in the background", watch, known[:2])


@main.command()
@click.argument("cases", nargs=-1, required=True, type=PATH)
@click.option("--rate", default=0.01)
def agreement(cases, rate):
    """Gives each case's feed, as one backlog, to a scan, the embedded service and two workers."""
    click.echo("| True and false alerts | `scan` | Embedded | Two workers |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch)) as broker:
        for number, trial in enumerate(map(read_case, cases)):
            found = [Run.of(trial, rate).pairs()]
            for kafka in ({}, {"broker": broker.address, "prefix": f"case-{number}"}):
                settings = {"false_alert_rate": rate, "false_alerts_per_day": 1e9, "kafka": kafka}
                settings["state"] = tempfile.mkdtemp(dir=scratch)
                with client(load(None, settings), workers=2) as service:
                    found.append(served(service, trial, workers=2 if kafka else 1))
            true = [sum(trial.aliases.get(a) == w for a, w in pairs) for pairs in found]
            cells = (f"{n}, {len(pairs) - n}" for n, pairs in zip(true, found, strict=True))
            click.echo(f"| {cases[number].name} | {' | '.join(cells)} |")


def served(service, trial, workers):
    until(lambda: sum(bool(one.partitions) for one in service.status().workers) == workers)
    service.watch(*trial.watchlist)
    service.submit(as_history(trial.history))
    until(lambda: service.is_scoring(*trial.watchlist))
    service.submit(trial.feed)
    service.settle(len(trial.history) + len(trial.feed))
    time.sleep(5 * PAUSE_SECONDS)
    alerts = (one for one in service.notices() if isinstance(one, Alert) and one.kind == "style")
    return {(alert.account, alert.watched) for alert in alerts}


if __name__ == "__main__":
    main()
