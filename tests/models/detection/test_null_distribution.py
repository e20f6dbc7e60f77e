"""A watchlist of many shards is calibrated as a whole."""

from dataclasses import replace

import numpy as np
import pytest

from samehand.models import params
from samehand.models.detection.alpha_spending import DEFAULT_RATE, WINDOW
from samehand.models.detection.detector import Detector, Evidence
from samehand.models.detection.held_out import WINDOW_INDEX
from samehand.models.detection.null_distribution import BestScores, NullDistribution
from samehand.models.detection.packing import pack, unpack
from tests.invented import Writer
from tests.models.fitted import accused, alias, fit, strangers

CLASSES, AUTHOR_ROWS = 160, 200


def sample(rng, live=1000):
    """A shard's authors, and then live strangers."""
    is_live = np.arange(AUTHOR_ROWS + live) >= AUTHOR_ROWS
    scores = rng.gumbel(3, 0.35, len(is_live)).astype(np.float32)
    aliases = rng.normal(8, 1, 20).astype(np.float32)
    return BestScores(WINDOW_INDEX, WINDOW, CLASSES, 0, scores, is_live, ~is_live, 0.3, aliases)


def p_values(shards, scores):
    null = NullDistribution.fit(shards, CLASSES * len(shards))
    found = null.measure(np.array([scores], np.float32), np.ones((1, 1)), np.array([WINDOW]))
    return 10 ** -found.neg_log_p[0].astype(float)


@pytest.mark.parametrize("shards", [1, 8, 64])
def test_the_rate_holds_and_can_be_reached_however_many_shards_there_are(shards):
    rng = np.random.default_rng(shards)
    # The best of many Gumbel variables is one too.
    fresh = rng.gumbel(3 + 0.35 * np.log(shards), 0.35, 200_000)
    found = p_values([sample(rng) for _ in range(shards)], fresh)
    assert 0.005 < (found <= 0.01).mean() < 0.016
    assert 0.0002 < (found <= 0.001).mean() < 0.002


def test_shards_that_have_no_sample_still_count_as_chances_to_match():
    rng = np.random.default_rng(0)
    null = NullDistribution.fit([sample(rng), sample(rng)], CLASSES * 8)
    fresh = rng.gumbel(3 + 0.35 * np.log(8), 0.35, (1, 200_000)).astype(np.float32)
    found = null.measure(fresh, np.ones((1, 1)), np.array([WINDOW]))
    assert 0.005 < (found.neg_log_p >= 2).mean() < 0.016


def test_shards_samples_are_lined_up_by_the_accounts_that_they_share():
    shared = sample(np.random.default_rng(0))
    rows = np.append(np.arange(AUTHOR_ROWS + 1), np.arange(AUTHOR_ROWS, len(shared.scores)))
    columns = {name: getattr(shared, name)[rows] for name in ("scores", "is_live", "is_author")}
    overall = BestScores.overall([shared, shared, replace(shared, **columns)])
    assert np.array_equal(overall.scores, shared.scores[AUTHOR_ROWS:])


def test_people_who_are_watched_twice_do_not_raise_the_threshold():
    rng = np.random.default_rng(0)
    clean = [sample(rng) for _ in range(8)]
    twice = [replace(one, scores=one.scores + 5 * (np.arange(1200) < 20)) for one in clean]
    assert p_values(twice, [7]) == pytest.approx(p_values(clean, [7]))


def test_authors_calibrate_each_other_until_there_are_strangers():
    rng = np.random.default_rng(0)
    weak, strong = p_values([sample(rng, live=0) for _ in range(8)], [3.7, 8])
    assert weak > 0.3
    assert strong < 0.002


def test_matches_that_every_stranger_outdoes_stay_in_order():
    rng = np.random.default_rng(0)
    assert (np.diff(p_values([sample(rng) for _ in range(64)], [0.5, 1, 2, 5])) < 0).all()


def test_a_sharded_watchlist_catches_aliases_at_the_default_rate_and_spares_strangers(monkeypatch):
    monkeypatch.setattr(params, "SHARD_AUTHORS", 60)
    authors = {f"watched-{n}": Writer(n).posts(f"watched-{n}", 40) for n in range(500, 900)}
    others = strangers(700)
    detector = fit(authors, cohort={posts[0].account: posts for posts in others[:500]})
    assert len(detector.shards) == 8
    found = accused(detector, map(alias, range(500, 540)), DEFAULT_RATE)
    assert sum(name == author for name, author in zip(found, authors, strict=False)) >= 10
    matches = detector.verify([Evidence(posts, WINDOW) for posts in others[500:]])
    assert 0.02 < np.mean([best.score > 1 for best, *_ in matches]) < 0.2
    saved = unpack(pack(detector), Detector)
    assert saved.verify([Evidence(posts, WINDOW) for posts in others[500:]]) == matches
