"""Detectors fitted to invented writers, and short ways to question them."""

from functools import cache

from msgspec.structs import replace

from samehand.models.corpus import DEFAULT_HALF_LIFE, Corpus
from samehand.models.detection.alpha_spending import DEFAULT_RATE
from samehand.models.detection.detector import Evidence
from samehand.models.training.trainer import Trainer
from tests.invented import DAY, START, Writer

LATER = START + 30 * DAY
AUTHORS = {f"watched-{n}": Writer(n).posts(f"watched-{n}", 60) for n in range(5)}
BACKGROUND = {f"other-{n}": Writer(1000 + n).posts(f"other-{n}", 40) for n in range(80)}


def fit(authors=None, background=None, cohort=None, half_life=DEFAULT_HALF_LIFE):
    """The usual writers, and any given beside or in place of them."""
    corpus = Corpus(AUTHORS | (authors or {}), BACKGROUND | (background or {}), cohort or {})
    return Trainer(half_life).fit(corpus)


usual = cache(fit)


def alias(number=0, count=20, start=LATER):
    return Writer(number).posts(f"alias-{number}", count, start)


def strangers(count, posts=20):
    return [Writer(5000 + n).posts(f"stranger-{n}", posts, LATER) for n in range(count)]


def reworded(posts, change):
    return [replace(post, text=change(post.text)) for post in posts]


def matches(detector, posts):
    return detector.verify([Evidence(posts, len(posts))])[0]


def accused(detector, accounts, rate=DEFAULT_RATE):
    """For each account, the watched author whom it would alert for, or None."""
    verified = detector.verify([Evidence(posts, len(posts)) for posts in accounts])
    return [one[0].watched if one and one[0].false_alert_rate <= rate else None for one in verified]
