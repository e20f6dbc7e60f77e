"""How long one partition takes to resolve typed names, and to rewrite its file after an erasure.

python -m benchmarks.names [--accounts 1000000]
"""

import random
import string
import tempfile
import time
from contextlib import closing
from pathlib import Path

import click

from samehand.streams.lookup import resolve_in
from samehand.streams.state.store import HEAD, Row, State

HEAD_BYTES = 400


def invent(count):
    """Names of 5 to 14 characters, half of them with capitals."""
    rng, letters = random.Random(0), string.ascii_lowercase + string.digits + "_"
    names = ("".join(rng.choices(letters, k=rng.randint(5, 14))) for _ in range(count))
    return [name.title() if rng.random() < 0.5 else name for name in names]


def report(what, work, times=1):
    began = time.process_time()
    work()
    click.echo(f"{what:50} {1000 * (time.process_time() - began) / times:10,.2f} CPU ms")


@click.command()
@click.option("--accounts", default=1_000_000)
def main(accounts):
    names = invent(accounts)
    with tempfile.TemporaryDirectory() as folder, closing(State(Path(folder))) as state:
        state.write([Row(name, HEAD, bytes(HEAD_BYTES)) for name in sorted(set(names))])
        state.commit()
        other_case = [name.upper() for name in names[:20_000]]
        mistyped = [f"{name[:2]}-{name[3:]}" for name in names[:100]]
        report("the first name of a process", lambda: resolve_in(state, other_case[:1]))
        report(
            "a name in another case",
            lambda: [resolve_in(state, [n]) for n in other_case[:100]],
            100,
        )
        report(
            "an unseen name, with the nearest",
            lambda: [resolve_in(state, [n]) for n in mistyped],
            100,
        )
        report("20,000 names in another case", lambda: resolve_in(state, other_case))
        state.compact_at_commit()
        report(f"rewriting {state.size() >> 20:,} MiB after an erasure", state.commit)


if __name__ == "__main__":
    main()
