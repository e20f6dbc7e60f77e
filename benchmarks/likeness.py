"""Measures `similar` and `crews`: their cost on many accounts, and the chances that they state.

python -m benchmarks.likeness crews CORPUS/tweets-en.jsonl.gz --accounts 25000 --accounts 100000
python -m benchmarks.likeness lookup CORPUS/chat-ja.jsonl.gz --accounts 1000000
python -m benchmarks.likeness chance CORPUS/chat-ja.jsonl.gz
python -m benchmarks.likeness planted CORPUS/tweets-en.jsonl.gz CORPUS/irc-threads.jsonl.gz
python -m benchmarks.likeness coincidence CORPUS/chat-ja.jsonl.gz
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import click
import joblib
import msgspec
import numpy as np

from samehand.commands._posts import read_accounts
from samehand.connectors.files import ReadOptions
from samehand.models.likeness.coincidences import coincidences
from samehand.models.likeness.crews import find_crews
from samehand.models.likeness.events import events_of
from samehand.models.likeness.similar import explained, merge, search
from samehand.models.likeness.sketches import Sketcher, in_parts
from samehand.models.likeness.space import StyleSpace, standardised
from samehand.models.records import Post
from samehand.models.scorers.vectors import Weights

POSTS, TOP, QUERIES, DEALS = 20, 10, 32, 5
TWIN_EVERY, LEVELS = 100, (1, 10, 100)
CORPUS = click.argument("corpus", type=click.Path(exists=True, dir_okay=False))


class Population:
    """Any number of accounts. Each splices its posts from three real authors' phrases.

    It also has a few pet phrases. Every hundredth account has the writer of the one before it.
    """

    def __init__(self, corpus):
        authors = [p for p in read_accounts([corpus], ReadOptions()).values() if len(p) >= 100]
        self._phrases = [[one for post in own for one in _phrases(post.text)] for own in authors]
        self._length = round(sum(map(len, self._phrases)) / sum(map(len, authors)))

    def __call__(self, numbers):
        return [self.account(number) for number in numbers]

    def account(self, number):
        writer, rng = random.Random(number - (number % TWIN_EVERY == 1)), random.Random(~number)
        pools = writer.sample(self._phrases, 3)
        pets = [writer.choice(writer.choice(self._phrases))[-6:] for _ in range(8)]
        size = POSTS * self._length
        phrases = [one for pool in pools for one in rng.choices(pool, k=size // 3)]
        phrases += rng.choices(pets, k=2 * POSTS)
        rng.shuffle(phrases)
        times = sorted(1.7e9 + rng.random() * 3e7 for _ in range(POSTS))
        return [
            Post(str(at), str(number), times[at], "".join(phrases[at::POSTS]))
            for at in range(POSTS)
        ]


def are_twins(*names):
    low, high = sorted(map(int, names))
    return low % TWIN_EVERY == 0 and high == low + 1


def _phrases(text):
    if len(words := text.split(" ")) > 3:
        return [" ".join(words[at : at + 2]) + " " for at in range(0, len(words), 2)]
    return [text[at : at + 5] for at in range(0, len(text), 5)]


@click.group()
def main():
    pass


@main.command()
@CORPUS
@click.option("--accounts", "sizes", type=int, multiple=True, required=True)
def crews(corpus, sizes):
    """The whole command, from reading its file."""
    population, encode = Population(corpus), msgspec.json.Encoder().encode_lines
    print("| Accounts | Seconds | CPU seconds | GB | Twin is best link | Linked | Other links |")
    print("|---" * 7 + "|")
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "posts.jsonl")).open("wb") as file:
                for posts in map(population.account, range(size)):
                    fields = ("id", "account", "time", "text")
                    file.write(encode({name: getattr(p, name) for name in fields} for p in posts))
            ranking, started = Path(folder, "ranking.jsonl"), time.perf_counter()
            command = [sys.executable, "-m", "samehand", "crews", path, "--ranking", ranking]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
                found = [json.loads(line) for line in child.stdout]
                used, seconds = os.wait4(child.pid, 0)[2], time.perf_counter() - started
            best = [json.loads(line) for line in ranking.read_text().splitlines()]
        first = sum(are_twins(one["account"], one["other"]) for one in best) / 2
        pairs = {tuple(sorted(one["accounts"])) for crew in found for one in crew["links"]}
        twins, planted = sum(are_twins(*pair) for pair in pairs), size / TWIN_EVERY
        print(
            f"| {size:,} | {seconds:.0f} | {used.ru_utime + used.ru_stime:.0f} | "
            f"{used.ru_maxrss / 1e6:.1f} | {first / planted:.0%} | {twins / planted:.0%} | "
            f"{len(pairs) - twins} |",
            flush=True,
        )


@main.command()
@CORPUS
@click.option("--accounts", "size", type=int, required=True)
def lookup(corpus, size):
    """One search of sketches that are in memory, as the service's are, against an exact one."""
    population, names = Population(corpus), [str(number) for number in range(size)]
    space = StyleSpace.fit({posts[0].account: posts for posts in population(range(2000))})
    sketcher, asked = Sketcher(space), population(range(size, size + 2 * QUERIES, 2))
    queries = space.profiles(asked)
    table = np.zeros((len(space.features.vocabulary), QUERIES), np.float32)
    table[queries.vectors.columns, queries.vectors.row_numbers] = queries.vectors.values
    weights = Weights.exact(table)

    def both(numbers):
        part = space.profiles(population(numbers))
        products = part.vectors @ weights - part.projections @ queries.projections.T
        scores = standardised(products, part.norms[:, None], queries.norms)
        return sketcher.of_profiles(part), scores

    with joblib.parallel_config("threading", n_jobs=-1):
        sketches, exact = map(np.concatenate, zip(*in_parts(both, range(size)), strict=True))
    seconds, found = [], []
    for at, posts in enumerate(asked):
        started = time.thread_time()
        (hits,) = search(sketcher, {"query": posts}, names, sketches, population, TOP)
        matches = merge(space, "query", posts, [hits], TOP).matches
        for match in matches:
            explained(space, match, population.account(int(match.account)), posts)
        seconds.append(time.thread_time() - started)
        best = np.argpartition(-exact[:, at], TOP)[:TOP]
        found.append(np.isin(best, [int(match.account) for match in matches]).mean())
    print(
        f"{size:,} accounts in {sketches.nbytes / 1e9:.1f} GB: a lookup with evidence takes "
        f"{np.median(seconds):.2f} s on one core, and finds {np.mean(found):.1%} of the exact {TOP}"
    )


@main.command()
@CORPUS
@click.option("--posts", "lengths", type=int, multiple=True, default=[20, 200])
def chance(corpus, lengths):
    """What style gives where no crews are planted, against what is said to be expected."""
    everyone = read_accounts([corpus], ReadOptions())
    asked = random.Random(0).sample(sorted(everyone), min(len(everyone), 200))
    print("| Posts each | Links at 1, 10, 30 | Matches at 0.1, 1 for 5 posts | For 20 | For 200 |")
    print("|---" * 5 + "|")
    for length in lengths:
        accounts = {name: posts[-length:] for name, posts in everyone.items()}
        found = find_crews(accounts, false_links=120)
        links = {one for crew in found.crews for one in (*crew.links, *crew.bridges)}
        cells = [_reached([one.by_chance for one in links if one.kind == "style"], (1, 10, 30))]
        sketcher, groups = Sketcher(StyleSpace.fit(accounts)), [*accounts.values()]
        table, judged = sketcher.sketches(groups), {one.account for one in found.ranking}
        for size in (5, 20, 200):
            queries = {name: everyone[name][-size:] for name in asked if name in judged}
            read = partial(_rows, groups)
            found_hits = search(sketcher, queries, [*accounts], table, read, TOP)
            results = zip(queries, found_hits, strict=True)
            merged = (merge(sketcher.space, to, queries[to], [hits], TOP) for to, hits in results)
            stated = [match.by_chance for result in merged for match in result.matches]
            cells.append(_reached(stated, (0.1, 1), len(queries)))
        print(f"| {length} | {' | '.join(cells)} |", flush=True)


@main.command()
@CORPUS
@click.argument("other", type=click.Path(exists=True, dir_okay=False))
@click.option("--posts", "lengths", type=int, multiple=True, default=[20, 40])
@click.option("--draws", type=int, default=10)
def planted(corpus, other, lengths, draws):
    """Style links among ten accounts put among 130: by one writer, or by ten of another corpus."""
    usual, others = (read_accounts([one], ReadOptions()).values() for one in (corpus, other))
    print("| Posts each | Of one writer's, linked | Of a community's, linked | Other links |")
    print("|---" * 4 + "|")
    for length in lengths:
        linked, stray = [0, 0], 0
        for rng in map(random.Random, range(draws)):
            writer = rng.choice([own for own in usual if len(own) >= 10 * length])
            crowd = [own[-length:] for own in usual if len(own) >= length and own is not writer]
            crew = [writer[at * len(writer) // 10 :][:length] for at in range(10)]
            community = rng.sample([own[-length:] for own in others if len(own) >= length], 10)
            for at, ten in enumerate((crew, community)):
                pairs = _style_links([*ten, *rng.sample(crowd, 130)])
                linked[at] += len({row for pair in pairs if max(pair) < 10 for row in pair})
                stray += sum(max(pair) >= 10 for pair in pairs)
        shares = " | ".join(f"{count / draws / 10:.0%}" for count in linked)
        print(f"| {length} | {shares} | {stray / draws / 2:.1f} |", flush=True)


def _style_links(groups):
    accounts = {
        str(row): [msgspec.structs.replace(post, account=str(row)) for post in posts]
        for row, posts in enumerate(groups)
    }
    links = (link for crew in find_crews(accounts).crews for link in crew.links)
    return [[*map(int, link.accounts)] for link in links if link.kind == "style"]


@main.command()
@CORPUS
def coincidence(corpus):
    """The same for the other kinds: as posted, and with all events dealt out at random."""
    accounts = events_of([*read_accounts([corpus], ReadOptions()).values()])
    ends, dealt = np.cumsum([len(own) for own in accounts]), defaultdict(list)
    for seed in range(DEALS):
        events = np.random.default_rng(seed).permutation(np.concatenate(accounts))
        for found in coincidences(np.split(events, ends[:-1])):
            dealt[found.kind] += [*found.by_chance]
    real = {found.kind: found.by_chance for found in coincidences(accounts)}
    print("| Kind | Links at 1, 10, 100, at random | As posted |\n|---|---|---|")
    for kind, stated in dealt.items():
        cells = _reached(stated, LEVELS, DEALS), _reached(real.get(kind, []), LEVELS)
        print(f"| {kind} | {' | '.join(cells)} |")


def _rows(groups, rows):
    return [groups[row] for row in rows]


def _reached(stated, levels, trials=1):
    return ", ".join(f"{np.sum(np.array(stated) <= level) / trials:.3g}" for level in levels)


if __name__ == "__main__":
    main()
