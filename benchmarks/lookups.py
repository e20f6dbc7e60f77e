"""Measures `similar` and `crews` in a service that holds many accounts.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.lookups CORPUS/tweets-en.jsonl.gz --accounts 50000
With --kafka it runs one worker on a broker of its own, whose CPU time is not counted.
"""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

from benchmarks.likeness import CORPUS, POSTS, TWIN_EVERY, Population, are_twins
from samehand.settings import load
from samehand.streams.likeness.reader import AccountReader
from samehand.streams.lookup import COORDINATOR, FindCrews, FindSimilar
from samehand.tuning import tune
from tests.servers.kafka import Broker
from tests.servers.service import client, settings_file

QUERIES = 11


def timed_steps():
    """Returns a list that gains the CPU time of each step for which scoring has to wait."""
    seconds, on_engine = [], AccountReader.on_engine

    def timed(reader, work):
        def step():
            started = time.thread_time()
            result = work()
            seconds.append(time.thread_time() - started)
            return result

        return on_engine(reader, step)

    AccountReader.on_engine = timed
    return seconds


def measure(population, size, service):
    def ask(question):
        """The answer, and its wall and CPU seconds."""
        gather, started = service.backend.gather, np.array([time.time(), time.process_time()])
        while (answer := service.call(gather, question, [COORDINATOR])[COORDINATOR]).gaps:
            click.echo(" ".join(answer.gaps), err=True)
        return answer, [time.time(), time.process_time()] - started

    def show(what, seconds):
        print(f"{what}: {seconds[0]:.2f} s, and {seconds[1]:.2f} s of CPU", flush=True)

    steps = timed_steps()
    for start in range(0, size, 2000):
        accounts = population(range(start, min(start + 2000, size)))
        service.submit([post for own in accounts for post in own])
    service.settle(size * POSTS)
    show(f"The first lookup, which indexes {size:,} accounts", ask(FindSimilar(to=["0"]))[1])
    asked = [ask(FindSimilar(to=[str(n * TWIN_EVERY)])) for n in range(QUERIES)]
    best = [answer.results[0].matches[0] for answer, _ in asked]
    twins = sum(are_twins(match.account, match.to) for match in best)
    median = np.median([seconds for _, seconds in asked], axis=0)
    show(f"Later ones, with the twin first in {twins} of {QUERIES}", median)
    answer, seconds = ask(FindCrews(1))
    show(f"crews, with {len(answer.found.crews)} for {size // TWIN_EVERY} twins", seconds)
    median, longest = np.percentile(steps, [50, 100]) * 1000
    print(f"Scoring waits for a step: {median:.1f} ms of CPU, and {longest:.0f} ms at most")


@click.command()
@CORPUS
@click.option("--accounts", "size", type=click.IntRange(QUERIES * TWIN_EVERY), required=True)
@click.option("--kafka", "on_kafka", is_flag=True)
def main(corpus, size, on_kafka):
    tune()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = {"broker": stack.enter_context(Broker(folder)).address} if on_kafka else {}
        settings = load(settings_file(folder, kafka, state=str(folder / "state")))
        measure(Population(corpus), size, stack.enter_context(client(settings, workers=1)))


if __name__ == "__main__":
    main()
