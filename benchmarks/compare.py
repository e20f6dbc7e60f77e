"""How often `samehand compare` says "same", for one author's two halves and for two authors.

    python benchmarks/compare.py CORPUS/chat-ja.jsonl.gz

A is an author's first 200 posts, and B an account's last few. No B is in the background.
"""

import random
import time
from collections import Counter, defaultdict

import click
import numpy as np
from msgspec.structs import replace

from samehand.commands._posts import read_accounts
from samehand.connectors.files import ReadOptions
from samehand.models.comparing.comparison import MOST_POSTS, Examiner
from samehand.models.comparing.opinions import StyleFinding

SIZES = (5, 20, 80)
STRANGERS = 30  # for each author, of whom one also gets second opinions


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def print_findings(findings: dict[tuple[int, bool], list[StyleFinding]]) -> None:
    shares = (0.1, 0.01)
    said = ("One author: same", "different", "Two authors: same", "different")
    print_row("B's posts", *said, *(f"Told 1 in {1 / share:,.0f}" for share in shares))
    print_row(*["---"] * 7)
    for size in SIZES:
        cells = [
            np.mean([finding.stance == stance for finding in findings[size, one]])
            for one in (True, False)
            for stance in ("same", "different")
        ]
        cells += [np.mean([f.stranger_share <= s for f in findings[size, False]]) for s in shares]
        print_row(size, *(f"{cell:.1%}" for cell in cells))


def print_opinions(said: dict[str, Counter[tuple[bool, str]]]) -> None:
    print_row("Method", "One author: same", "different", "Two authors: same", "different")
    print_row(*["---"] * 5)
    for method, counts in said.items():
        print_row(method, *(counts[one, s] for one in (True, False) for s in ("same", "different")))


@click.command()
@click.argument("corpus", type=click.Path(exists=True, dir_okay=False))
@click.option("--authors", default=40, help="Each is compared with itself and with strangers.")
@click.option("--opinions", default=25, help="How many of them get second opinions, on 20 posts.")
def main(corpus: str, authors: int, opinions: int) -> None:
    accounts, rng = read_accounts([corpus], ReadOptions()), random.Random(0)
    long = sorted(name for name, own in accounts.items() if len(own) >= MOST_POSTS + max(SIZES))
    findings, said = defaultdict(list), defaultdict(Counter)
    started = time.process_time()
    for turn, author in enumerate(rng.sample(long, authors)):
        writers = [author, *rng.sample([name for name in long if name != author], STRANGERS)]
        background = {name: own for name, own in accounts.items() if name not in writers}
        examiner = Examiner(accounts[author][:MOST_POSTS], background)
        for writer in writers:
            for size in SIZES:
                later = [replace(post, account="new") for post in accounts[writer][-size:]]
                asked = turn < opinions and size == 20 and writer in writers[:2]
                found = examiner.compare(later, second_opinions=asked)
                findings[size, writer == author] += [found.finding] if found.finding else []
                for one in (*found.opinions, found.finding) if asked and found.finding else ():
                    said[getattr(one, "method", "samehand")][writer == author, one.stance] += 1
    print_findings(findings)
    print(f"\n{len(findings[20, True])} pairs by one author, {len(findings[20, False])} by two.\n")
    print_opinions(said)
    print(f"\nOf {opinions} each. In all, {time.process_time() - started:.0f} s of CPU.")


if __name__ == "__main__":
    main()
