"""Thresholds hold for new writers, even where a few people made all the sampled accounts."""

import numpy as np
import pytest

from samehand.models.class_posts import Snapshot
from samehand.models.corpus import Corpus
from samehand.models.detection.detector import Evidence
from samehand.models.training.trainer import Trainer
from tests.invented import Writer
from tests.models.fitted import AUTHORS, LATER, accused, alias, strangers, usual


def farms(writers, each, name="sock"):
    """`NAME-W-N` is writer W's Nth account."""
    names = {f"{name}-{w}-{n}": w for n in range(each) for w in range(writers)}
    return {one: Writer(2000 + w).posts(one, 20, LATER) for one, w in names.items()}


def grouping(detector):
    siblings = detector.shards[0].siblings
    return (siblings[:, None] == siblings) & (siblings >= 0)


@pytest.mark.parametrize("imported", [False, True])
def test_new_writers_match_no_more_often_than_their_scores_say(imported):
    background, live = farms(50, 5), farms(50, 6, "later")
    sample = (background, live) if imported else ({}, background | live)
    detector = Trainer(live=False).fit(Corpus(AUTHORS, *sample))
    found = detector.verify([Evidence(one, 20) for one in strangers(300)])
    scores = np.array([best.score for best, *_ in found])
    assert (scores > 1).mean() < 0.2
    assert (scores > 2).mean() <= 0.02
    assert accused(detector, [alias()], 0.01) == ["watched-0"]


def test_different_writers_are_not_siblings():
    assert not grouping(usual()).any()


def test_siblings_are_the_same_whether_an_account_was_deleted_or_never_learned():
    accounts, trainer = farms(20, 4), Trainer(live=False)
    before = Snapshot().updated(Corpus(AUTHORS, accounts))
    epoch = trainer.start_epoch(before, 0)
    earlier = trainer.update(before, epoch, None)
    del accounts["sock-3-0"]
    after = before.updated(Corpus(AUTHORS, accounts))
    in_place = grouping(trainer.update(after, epoch, earlier))
    assert in_place.diagonal().sum() > 60
    assert (in_place == grouping(Trainer(live=False).update(after, epoch, None))).all()


def test_a_sample_by_too_few_writers_is_said_to_be_uncalibrated():
    detector = Trainer(live=False).fit(Corpus(AUTHORS, farms(6, 10)))
    assert detector.uncalibrated == set(AUTHORS)
