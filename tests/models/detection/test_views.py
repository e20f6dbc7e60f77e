"""An alias who hides case or punctuation is still caught, and flat strangers are not."""

import re

import numpy as np
import pytest

from samehand.models.class_posts import Snapshot
from samehand.models.corpus import Corpus
from samehand.models.detection.alpha_spending import DEFAULT_RATE
from samehand.models.detection.detector import Detector, Evidence
from samehand.models.detection.packing import pack, unpack
from samehand.models.detection.views import VIEWS
from samehand.models.scorers.prefilter import Windows
from samehand.models.text.batch import TextBatch
from samehand.models.training.trainer import Trainer
from samehand.scanning import Scan
from tests import invented
from tests.models.fitted import (
    AUTHORS,
    BACKGROUND,
    accused,
    alias,
    fit,
    matches,
    reworded,
    strangers,
    usual,
)

BARE = "case, punctuation and emoji"


def bare(text):
    return " ".join(re.sub(r"[^\w\s]", "", text).lower().split())


DISGUISES = [(str.lower, "case"), (str.upper, "case"), (bare, BARE)]


def test_a_scan_alerts_on_disguised_aliases_and_says_in_which_view():
    disguised = reworded(alias(3), str.lower), reworded(alias(4), bare)
    feed = invented.in_time_order([invented.feed(0), alias(5), *disguised])
    with Scan((alerts := []).append) as scan:
        scan.teach(invented.history(6, 100))
        scan.watch(invented.watchlist(6))
        scan.feed(feed)
        scan.finish()
    assert {(one.account, one.watched, one.flattened) for one in alerts} == {
        ("alias-3", "watched-3", "case"),
        ("alias-4", "watched-4", BARE),
        ("alias-5", "watched-5", ""),
    }


@pytest.mark.parametrize(("disguise", "view"), DISGUISES)
def test_a_disguised_alias_is_matched_in_its_view(disguise, view):
    for number in (3, 4):
        best = matches(usual(), reworded(alias(number), disguise))[0]
        assert (best.watched, best.flattened) == (f"watched-{number}", view)
        assert best.false_alert_rate < 0.01


@pytest.mark.parametrize("disguise", [str.lower, bare])
def test_flat_strangers_match_and_pass_the_prefilter_at_the_stated_rates(disguise):
    accounts = [reworded(posts, disguise) for posts in strangers(300)]
    assert 5 <= sum(map(bool, accused(usual(), accounts, 0.1))) <= 45  # 24 are expected
    batch = TextBatch.of(accounts)
    windows = Windows.of(batch.texts, usual().space.lexicon).pooled(batch.bounds)
    assert 0.01 < usual().prefilter(windows, np.full(300, 20), DEFAULT_RATE).mean() < 0.2


def test_a_view_needs_several_posts_and_survives_one_slip():
    flat = reworded(alias(3), bare)
    assert matches(usual(), flat[:7])[0].flattened == ""
    assert matches(usual(), [*flat[:19], alias(3)[19]])[0].flattened == BARE
    assert matches(usual(), [*flat[:15], *alias(3)[15:]])[0].flattened == ""


def test_a_script_without_case_is_not_taken_for_lower_case():
    hebrew = str.maketrans("abcdefghijklmnopqrstuvwxyz", "אבגדהוזחטיךכלםמןנסעףפץצקרש")

    def foreign(posts, opening=""):
        return reworded(posts, lambda text: opening + text.lower().translate(hebrew))

    others = {posts[0].account: foreign(posts) for posts in strangers(30)}
    detector = fit({"watched-3": foreign(AUTHORS["watched-3"])}, others)
    for opening in ("", "x "):  # the second asks for a view that this language lacks
        best = matches(detector, foreign(alias(3), opening))[0]
        assert (best.watched, best.flattened) == ("watched-3", "")


@pytest.mark.parametrize(("disguise", "view"), DISGUISES)
def test_no_habit_is_one_that_the_view_leaves_out(disguise, view):
    for number, author in enumerate(AUTHORS.values()):
        posts = reworded(alias(number), disguise)
        why = usual().explain(Evidence(posts, 20), matches(usual(), posts)[0], author)
        assert why.flattened == view
        assert any(habit.weight > 0 for habit in why.habits)
        pattern = r".* the words? “.*”" if view == BARE else r"(?!.*(capital|lower case)).*"
        assert all(re.fullmatch(pattern, habit.text) for habit in why.habits)
        assert why.growth[-1].score == pytest.approx(matches(usual(), posts)[0].score, abs=1e-4)


def test_another_view_needs_only_a_name_in_the_list(monkeypatch):
    monkeypatch.setitem(VIEWS, "signs", VIEWS[BARE]._replace(vocabulary=0))
    best = matches(fit(), reworded(alias(3), bare))[0]
    assert (best.watched, best.flattened) == ("watched-3", "signs")


def test_a_view_that_is_calibrated_on_first_use_gives_the_same_matches():
    cohort = {posts[0].account: posts for posts in strangers(60)}
    corpus = Corpus(AUTHORS, BACKGROUND, cohort)
    snapshot, trainer = Snapshot().updated(corpus), Trainer(live=False)
    epoch = trainer.start_epoch(snapshot, 0)
    lazy, eager = trainer.update(snapshot, epoch, None), fit(cohort=cohort)
    assert matches(lazy, alias(3)) == matches(eager, alias(3))
    assert (lazy.calibrated_views, eager.calibrated_views) == ({""}, set(VIEWS))
    saved = unpack(pack(lazy), Detector)
    resumed = Trainer(live=False).update(snapshot, epoch, saved)
    served = Trainer().update(snapshot, epoch, unpack(pack(lazy), Detector))
    assert served.calibrated_views == set(VIEWS)
    for detector in (lazy, resumed, served):
        for disguise, _ in DISGUISES:
            posts = reworded(alias(3), disguise)
            assert matches(detector, posts) == matches(eager, posts)
