import numpy as np
import pytest

from samehand.models.corpus import Corpus
from samehand.models.detection.alpha_spending import WINDOW, is_test, share_of_rate, share_spent
from samehand.models.detection.contamination import stranger_probabilities
from samehand.models.detection.detector import Evidence
from samehand.models.detection.null_distribution import NullDistribution
from samehand.models.training.trainer import Trainer
from tests.invented import DAY, Writer
from tests.models.fitted import (
    AUTHORS,
    BACKGROUND,
    LATER,
    accused,
    alias,
    fit,
    matches,
    reworded,
    strangers,
    usual,
)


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


@pytest.mark.parametrize("live", [10, 300])
def test_aliases_in_the_cohort_hardly_raise_thresholds(live):
    clean = {posts[0].account: posts for posts in strangers(live)}
    aliases = {f"a{n}": Writer(n % 5).posts(f"a{n}", 20, LATER) for n in range(3 + live // 20)}
    fresh = [alias(n) for n in range(5)]
    before, after = (best(fit(cohort=one), fresh) for one in (clean, clean | aliases))
    assert np.mean([one.score for one in after]) > 0.8 * np.mean([one.score for one in before])


def test_the_mixture_finds_the_share_of_aliases_and_spares_strangers():
    rng = np.random.default_rng(0)
    null, known, aliases = (
        rng.gumbel(2, 0.35, 2000),
        rng.gumbel(2, 0.35, 200),
        rng.normal(5, 1, 250),
    )
    assert stranger_probabilities(null, known, 1, aliases[:50]).mean() > 0.99
    mixed = stranger_probabilities(np.append(null, aliases[50:]), known, 1, aliases[:50])
    assert (1 - mixed).sum() == pytest.approx(200, rel=0.2)


def test_with_no_history_aliases_score_nearly_as_high_as_with_it():
    cohort = {posts[0].account: posts for posts in strangers(300)}
    fresh = [alias(n) for n in range(5)]
    detectors = fit(cohort=cohort), Trainer().fit(Corpus(AUTHORS, {}, cohort))
    warm, cold = (np.mean([match.score for match in best(one, fresh)]) for one in detectors)
    assert cold > 0.85 * warm


def test_an_account_tested_at_every_count_alerts_at_about_the_rate():
    accounts, rate = strangers(300), 0.1
    alerted = np.zeros(len(accounts), bool)
    for count in range(1, WINDOW + 1):
        found = best(usual(), [posts[:count] for posts in accounts])
        alerted |= [match.false_alert_rate <= rate for match in found]
        assert alerted.mean() <= rate * share_spent(count) + 0.02


def test_the_likelihood_ratio_rises_with_the_score():
    found = sorted(best(usual(), [alias(), *strangers(100)]), key=lambda match: match.score)
    ratios = [match.likelihood_ratio for match in found if match.flattened == "case"]
    assert ratios == sorted(ratios)
    assert np.median(ratios) < 1
    assert (found[0].strength, found[-1].strength) == ("weak", "strong")


def test_a_rate_beyond_the_sample_is_marked():
    assert matches(usual(), alias())[0].extrapolated
    assert not matches(usual(), strangers(1)[0])[0].extrapolated


def test_one_author_does_not_make_the_sample_of_strangers_seem_fifty_times_larger():
    shard, sizes = usual().shards[0], np.array([WINDOW])
    sample = shard.calibrations[shard.languages[0]].best_scores
    nulls = (NullDistribution.fit(sample, authors) for authors in (1, 50))
    one, fifty = (null.neg_log_p(20, np.ones(1), sizes)[0] for null in nulls)
    assert 0 < one - fifty < np.log10(50) - 0.3


def test_an_account_that_never_stops_spends_a_bounded_share_of_the_rate():
    assert sum(share_of_rate(n) for n in range(WINDOW + 1, 100_000) if is_test(n)) < 0.7


def cohort_of(accounts):
    return {posts[0].account: posts for posts in accounts}


def test_a_crew_does_not_silence_its_author_on_a_long_watchlist():
    authors = {f"watched-{n}": Writer(n).posts(f"watched-{n}", 40) for n in range(5, 25)}
    crew = [Writer(3).posts(f"crew-{n}", 20, LATER) for n in range(20)]
    detector = fit(authors, cohort=cohort_of(strangers(200) + crew))
    assert accused(detector, [alias(3), *crew]) == ["watched-3"] * 21
    assert "watched-3" not in detector.attractors


def test_two_authors_who_share_a_quirk_stay_in_both_samples():
    def quirky(posts):
        return reworded(posts, lambda text: text.replace(" ", " \N{MIDDLE DOT} "))

    detector = fit({name: quirky(AUTHORS[name]) for name in ("watched-3", "watched-4")})
    shard = detector.shards[0]
    assert shard.borrowed.writer_count == 2
    assert shard.aliases.writer_count == len(AUTHORS)


def test_an_author_who_attracts_strangers_is_named_and_tightened():
    def echo(n):
        """A stranger who now and then writes as the author does."""
        own = Writer(6000 + n).posts(f"echo-{n}", 13, LATER)
        return own + Writer(3).posts(f"echo-{n}", 7, LATER + DAY)

    detector = fit(cohort=cohort_of([*strangers(400), *map(echo, range(80))]))
    assert [*detector.attractors] == ["watched-3"]
    assert not fit(cohort=cohort_of(strangers(400))).attractors
    assert accused(detector, map(echo, range(80, 180))).count("watched-3") <= 1
    assert accused(detector, [alias(3)], 0.01) == ["watched-3"]
