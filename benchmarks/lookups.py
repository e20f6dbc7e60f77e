"""Measures `similar` and `crews` in an embedded service that holds many accounts.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.lookups CORPUS/tweets-en.jsonl.gz --accounts 50000
"""

import asyncio
import tempfile
import time

import click
import numpy as np

from benchmarks.likeness import CORPUS, TWIN_EVERY, Population
from samehand.streams.backends.local import open_embedded
from samehand.streams.likeness.reader import AccountReader
from samehand.streams.lookup import FindCrews, FindSimilar
from samehand.streams.settings import StreamSettings
from samehand.tuning import tune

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


async def measure(population, size, folder):
    steps = timed_steps()
    async with open_embedded(StreamSettings(state=folder)) as backend:

        async def ask(question):
            started = time.process_time()
            while (answer := (await backend.gather(question))[0]).gaps:
                click.echo(" ".join(answer.gaps), err=True)
            return answer, time.process_time() - started

        for start in range(0, size, 2000):
            accounts = population(range(start, min(start + 2000, size)))
            await backend.submit([post for own in accounts for post in own])
        _, seconds = await ask(FindSimilar(to=["0"]))
        print(f"The first lookup, which indexes {size:,} accounts: {seconds:.0f} s", flush=True)
        asked = [await ask(FindSimilar(to=[str(n * TWIN_EVERY)])) for n in range(QUERIES)]
        best = [answer.results[0].matches[0] for answer, _ in asked]
        twins = sum(int(match.account) == int(match.to) + 1 for match in best)
        seconds = np.median([seconds for _, seconds in asked])
        print(f"Later ones: {seconds:.2f} s; the twin is first in {twins} of {QUERIES}", flush=True)
        answer, seconds = await ask(FindCrews(1))
        print(
            f"crews: {seconds:.0f} s, for {len(answer.found.crews)} of {size // TWIN_EVERY} twins"
        )
    median, longest = np.percentile(steps, [50, 100]) * 1000
    print(f"Scoring waits for a step: {median:.1f} ms, and {longest:.0f} ms at most")


@click.command()
@CORPUS
@click.option("--accounts", "size", type=click.IntRange(QUERIES * TWIN_EVERY), required=True)
def main(corpus, size):
    """All times are CPU times."""
    tune()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Population(corpus), size, folder))


if __name__ == "__main__":
    main()
