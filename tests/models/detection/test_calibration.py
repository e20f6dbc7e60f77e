import numpy as np
import pytest

from samehand.models.corpus import Corpus
from samehand.models.detection.alpha_spending import WINDOW, is_test, share_of_rate
from samehand.models.detection.detector import Evidence
from samehand.models.training.trainer import Trainer
from tests.models.fitted import AUTHORS, BACKGROUND, alias, matches, strangers, usual


def best(detector, accounts):
    return [found[0] for found in detector.verify([Evidence(one, len(one)) for one in accounts])]


@pytest.mark.parametrize("posts", [4, 20, 40])
def test_about_one_stranger_in_ten_scores_over_one(posts):
    scores = np.array([match.score for match in best(usual(), strangers(300, posts))])
    assert 0.03 < (scores > 1).mean() < 0.2
    assert (scores > 2).mean() <= 0.02


def test_evidence_longer_than_the_samples_is_not_overrated():
    short = {name: posts[:10] for name, posts in BACKGROUND.items()}
    detector = Trainer().fit(Corpus(AUTHORS, short))
    assert np.mean([match.score > 1 for match in best(detector, strangers(300, 40))]) < 0.2


def test_the_likelihood_ratio_rises_with_the_score():
    found = sorted(best(usual(), [alias(), *strangers(100)]), key=lambda match: match.score)
    ratios = [match.likelihood_ratio for match in found]
    assert ratios == sorted(ratios)
    assert np.median(ratios) < 1
    assert (found[0].strength, found[-1].strength) == ("weak", "very strong")


def test_a_rate_beyond_the_sample_is_marked():
    assert matches(usual(), alias())[0].extrapolated
    assert not matches(usual(), strangers(1)[0])[0].extrapolated


def test_an_account_that_never_stops_spends_a_bounded_share_of_the_rate():
    assert sum(share_of_rate(n) for n in range(WINDOW + 1, 100_000) if is_test(n)) < 1.1
