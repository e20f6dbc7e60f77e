"""How fast `POST /api/posts` takes batches, and how soon it answers one post with its score.

Usage: python -m benchmarks.sending CORPUS [--kafka]
The service is `samehand run` or, with --kafka, a console and a worker in processes of their own.
"""

import json
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import click
import numpy as np

from benchmarks.workload import Workload, lines
from samehand.console.local import read_local
from tests.console.running import samehand
from tests.invented import write_posts
from tests.servers.kafka import Broker
from tests.servers.service import Process, settings_file, until

RARELY = 10_000  # posts for each one by an alias
WARM_POSTS = 20_000


class Service(ExitStack):
    """Its last process is the one that scores."""

    def open(self, work, kafka):
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        table = {"broker": self.enter_context(Broker(folder)).address} if kafka else {}
        settings, state = settings_file(folder, table), ("--state", folder / "state")
        self.processes = [
            self.enter_context(Process(folder, command, "--settings", settings, *state)).ready()
            for command in (("console", "worker") if kafka else ("run",))
        ]
        (watchlist := folder / "watchlist").write_text("\n".join(work.watchlist), "utf-8")
        history = ("--history", write_posts(folder / "history.jsonl", work.history))
        samehand("watch", "import", watchlist, "--reason", "a benchmark", *history, *state)
        self._token = samehand("token", "create", "site", "--role", "ingest", *state).stdout.strip()
        address = read_local(folder / "state").url.removeprefix("http://")
        self._link = self.enter_context(closing(HTTPConnection(address)))
        self.refusals = 0
        return self

    def send(self, posts, scores=False):
        body, path = b"[" + b",".join(posts) + b"]", f"/api/posts?scores={scores}"
        while True:
            self._link.request("POST", path, body, {"Authorization": f"Bearer {self._token}"})
            response = self._link.getresponse()
            answer = json.load(response)
            if response.status != 429:
                assert response.status == 200, answer
                return answer
            self.refusals += 1

    def flood(self, posts, batch):
        """Seconds until all are answered, and until all are scored; and the CPU time."""
        wanted, before, began = self._scored() + len(posts), self.cpu(), time.monotonic()
        for start in range(0, len(posts), batch):
            self.send(posts[start : start + batch])
        answered = time.monotonic() - began
        until(lambda: self._scored() >= wanted)
        self._link.close()  # the server drops an idle connection
        return answered, time.monotonic() - began, self.cpu() - before

    def cpu(self):
        return sum(one.metric("process_cpu_seconds_total") for one in self.processes)

    def _scored(self):
        return self.processes[-1].metric("samehand_posts_total")


def report_single(name, service, posts):
    delays, before = [], service.cpu()
    for post in posts:
        began = time.perf_counter()
        service.send([post], scores=True)
        delays.append(1000 * (time.perf_counter() - began))
    median, p99 = np.percentile(delays, (50, 99))
    cpu = 1000 * (service.cpu() - before) / len(posts)
    print(f"{name}: median {median:.1f} ms, p99 {p99:.1f} ms; {cpu:.1f} ms of CPU a post")


@click.command()
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--kafka", is_flag=True)
@click.option("--posts", "size", default=300_000, help="How many posts the batches hold in all.")
@click.option("--batch", default=1_000)
@click.option("--singles", default=1_000, help="How many posts are timed alone, in each run.")
def main(corpus, kafka, size, batch, singles):
    work = Workload(corpus, newcomers=0)
    feed, now = work.posts("sent", RARELY), time.time()
    with Service() as service:
        service.open(work, kafka)
        until(lambda: service.send(lines(feed, 1, now), True)["scores"][0]["watched"], "a model")
        service.flood(lines(feed, WARM_POSTS, now), batch)
        print(f"{len(work.watchlist)} watched authors")
        report_single("one post with its score", service, lines(feed, singles, now))
        learned = (
            (account if n % 20 else work.watchlist[n // 20 % len(work.watchlist)], *rest)
            for n, (account, *rest) in enumerate(feed)
        )
        report_single("the same, while 1 in 20 is learned", service, lines(learned, singles, now))
        answered, scored, cpu = service.flood(lines(feed, size, now), batch)
        print(
            f"batches of {batch:,}: {size / answered:,.0f} posts/s answered, {size / scored:,.0f}"
            f" scored; {cpu / size * 1e6:.1f} µs of CPU a post; {service.refusals} times 429"
        )


if __name__ == "__main__":
    main()
