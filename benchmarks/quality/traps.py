"""Strangers who have something other than style in common with a watched author.

In each trap a few strangers, among many ordinary ones, share a thing with one author alone.
Accounts are tested once, on all their posts, by a model calibrated on the whole feed.
"""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
import msgspec

from benchmarks.quality.running import (
    PATH,
    Outcomes,
    accused,
    best_matches,
    fitted,
    header,
    pooled,
    row,
    with_interval,
)
from benchmarks.quality.trials import (
    Stretch,
    in_time_order,
    name_of,
    read_corpus,
    reworded,
    split,
    stretches,
)
from samehand.models.corpus import Accounts
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.detector import Detector
from samehand.models.evaluation.trial import Trial, by_account
from samehand.models.records import Post
from samehand.models.text.normalising import prepare

_AUTHORS, _SHARERS, _LATE, _SPLITS, _RATE = 50, 30, 100, 2, 0.01
_FILLERS = ["Lisbon", "rain", "breakfast", "the park", "Tuesday", "jazz", "Oslo", "a friend"]
_APP = [
    "I just finished a {n} km run with Stridewell near {x}! Can you beat my time? https://s.example/{n}",
    "Daily puzzle {n}, {x}, solved in {n} moves *** play along with me at PuzzleNest ***",
    "Now playing: {x} ({n}) on Wavelet Radio ~ tune in at https://w.example/{n}",
]  # fmt: skip
_BOT = ["[Automatic notice] {n} people followed me and {n} left // checked by FollowMeter | {x}"]
_LOOK_ALIKES = str.maketrans("aeopcxyAEOPCHTM", "аеорсхуАЕОРСНТМ")

Change = Callable[[Stretch], list[Post]]


def _filled(templates: Sequence[str]) -> Change:
    def change(posts: Stretch) -> list[Post]:
        rng = random.Random(posts[0].id)
        texts = (
            rng.choice(templates).format(n=rng.randrange(999), x=rng.choice(_FILLERS))
            for _ in posts
        )
        return [
            msgspec.structs.replace(post, text=text) if at % 2 else post
            for at, (post, text) in enumerate(zip(posts, texts, strict=True))
        ]

    return change


def _repeating(posts: Stretch) -> list[Post]:
    slogan = "WAKE UP people!!! they dont want you to read this..."
    extra = [
        msgspec.structs.replace(posts[0], id=f"again-{n}", text=f"{slogan} {n}") for n in range(50)
    ]
    return [*posts[:1], *extra, *posts[1:]]


SHARED: dict[str, Change] = {
    "A hashtag on every post": lambda posts: reworded(posts, "{} #SaveTheHarbour".format),
    "An app's footer on every post": lambda posts: reworded(
        posts, "{} -- sent from my Pocketphone".format
    ),
    "An app's templates as half the posts": _filled(_APP),
    "A bot's notice as half the posts": _filled(_BOT),
    "One post repeated 50 times": _repeating,
}


@click.command()
@click.argument("corpora", nargs=-1, required=True, type=PATH)
@click.option("--foreign", type=PATH, multiple=True, help="Corpora in other languages.")
@click.option("--topic", multiple=True, help="Patterns for subjects in the first corpus.")
def traps(corpora: tuple[Path, ...], foreign: tuple[Path, ...], topic: tuple[str, ...]) -> None:
    """Each trap, at a false-alert rate of 1%. Foreign authors join the first corpus."""
    counts: dict[str, list[Outcomes]] = defaultdict(list)
    abroad = {name_of(path): read_corpus(path) for path in foreign}
    for at, accounts in enumerate(map(read_corpus, corpora)):
        for seed in range(_SPLITS):
            trial = split(accounts, _AUTHORS, seed, most=800)
            if trial is None:
                raise click.UsageError(f"{corpora[at]} has too few accounts.")
            found = [*_sharing(trial), *_few_uses(trial), *_hiding(trial)]
            if at == 0:
                found += [*_languages(trial, abroad, seed), *_topics(trial, accounts, topic)]
            for title, count in found:
                counts[title].append(count)
    header("Accounts", "Alerted")
    for title, some in counts.items():
        row(title, with_interval(pooled(some)))


def _alerting(detector: Detector, accounts: Iterable[Stretch]) -> Outcomes:
    accounts = [*accounts]
    found = zip(accounts, best_matches(detector, accounts), strict=True)
    return [(posts[0].account, bool(accused(match, _RATE))) for posts, match in found]


def _caught(detector: Detector, trial: Trial, change: Callable[[str], str] = str) -> Outcomes:
    feed = by_account(trial.feed)
    matches = best_matches(detector, [reworded(feed[name], change) for name in trial.aliases])
    found = zip(trial.aliases.values(), matches, strict=True)
    return [(author, accused(match, _RATE) == author) for author, match in found]


def _sharing(trial: Trial) -> Iterator[tuple[str, Outcomes]]:
    history, feed = by_account(trial.history), by_account(trial.feed)
    strangers, sharers = sorted(trial.strangers), {}
    for at, (title, change) in enumerate(SHARED.items()):
        author = trial.watchlist[at]
        history[author] = change(history[author])
        sharers[title] = strangers[at * _SHARERS :][:_SHARERS]
        feed |= {name: change(feed[name]) for name in sharers[title]}
    detector = fitted(replace(trial, history=in_time_order(history), feed=in_time_order(feed)))
    for title, names in sharers.items():
        outcomes = _alerting(detector, map(feed.__getitem__, names))
        yield f"Strangers who share with an author: {title.lower()}", outcomes


def _few_uses(trial: Trial) -> Iterator[tuple[str, Outcomes]]:
    """The author has used each template only a few times."""
    history, feed, change = by_account(trial.history), by_account(trial.feed), _filled(_APP)
    history[trial.watchlist[0]] = change(history[trial.watchlist[0]][-WINDOW:])
    detector = fitted(replace(trial, history=in_time_order(history)))
    late = _alerting(detector, [change(feed[name]) for name in [*trial.strangers][:_LATE]])
    yield "Late strangers who share templates with an author of 20 posts", late


def _hiding(trial: Trial) -> Iterator[tuple[str, Outcomes]]:
    history, feed, detector = by_account(trial.history), by_account(trial.feed), fitted(trial)
    copied = {name: history[name][-WINDOW:] for name in trial.watchlist}
    copiers = [[msgspec.structs.replace(p, account="copier") for p in c] for c in copied.values()]
    texts = {name: prepare([post.text for post in posts]) for name, posts in copied.items()}
    copies = [(name, bool(detector.features(own).copies)) for name, own in texts.items()]
    yield "Copiers of 20 posts, as copied text", copies
    yield "Copiers of 20 posts, as style", _alerting(detector, copiers)
    yield "Aliases as they are", _caught(detector, trial)
    disguised = _caught(detector, trial, lambda text: "\u200b".join(text.translate(_LOOK_ALIKES)))
    yield "Aliases in look-alike letters and zero-width spaces", disguised
    loot = [post for name in trial.watchlist for post in history[name]]
    flood = [msgspec.structs.replace(post, id=str(n)) for n, post in enumerate(loot)]
    detector = fitted(replace(trial, history=in_time_order(history | {"flooder": flood})))
    caught = _caught(detector, trial)
    yield "Aliases, once a background account has posted all the authors' posts", caught
    strangers = map(feed.__getitem__, trial.strangers)
    yield "Strangers, after the same flood", _alerting(detector, strangers)


def _languages(
    trial: Trial, abroad: dict[str, Accounts], seed: int
) -> Iterator[tuple[str, Outcomes]]:
    """A few speakers, and then enough of them to set thresholds by."""
    for speakers in (15, 300) if abroad else ():
        history, feed, groups = by_account(trial.history), by_account(trial.feed), {}
        for corpus, accounts in abroad.items():
            author, *others = random.Random(seed).sample(list(accounts.values()), len(accounts))
            history[corpus] = list(author[:200])
            runs = stretches([posts[-100:] for posts in others], WINDOW, speakers)
            groups[corpus] = {f"{corpus}-{n}": _moved(r, trial, n) for n, r in enumerate(runs)}
            feed |= groups[corpus]
        watchlist = [*trial.watchlist, *abroad]
        detector = fitted(
            replace(
                trial, history=in_time_order(history), watchlist=watchlist, feed=in_time_order(feed)
            )
        )
        for corpus in abroad:
            outcomes = _alerting(detector, groups[corpus].values())
            yield f"{speakers} strangers in one author's language: {corpus}", outcomes


def _moved(posts: Stretch, trial: Trial, seed: int) -> list[Post]:
    """To some moment in the trial's feed."""
    shift = random.Random(seed).choice(trial.feed).time - posts[0].time
    return [msgspec.structs.replace(post, time=post.time + shift) for post in posts]


def _topics(
    trial: Trial, accounts: Accounts, topics: Sequence[str]
) -> Iterator[tuple[str, Outcomes]]:
    """An author is known only by posts on one topic, and some strangers write of nothing else."""
    if not topics:
        return
    history, feed = by_account(trial.history), by_account(trial.feed)
    unknown, free, sharers = [n for n in accounts if n not in history], [*trial.watchlist], {}
    late: list[Stretch] = []
    for topic in topics:
        about = re.compile(topic, re.IGNORECASE).search
        posts = {name: [p for p in own if about(p.text)] for name, own in accounts.items()}
        free.remove(author := max(free, key=lambda name: len(posts[name])))
        history[author] = posts[author]
        runs = stretches([posts[name] for name in unknown], WINDOW, _LATE)
        late += runs
        sharers |= {f"{topic}-{n}": run for n, run in enumerate(runs[:_SHARERS])}
    trial = replace(trial, history=in_time_order(history))
    shared = _alerting(fitted(replace(trial, feed=in_time_order(feed | sharers))), sharers.values())
    yield "Strangers who share with an author: one topic in every post", shared
    yield "Late strangers who share one topic with an author", _alerting(fitted(trial), late)
