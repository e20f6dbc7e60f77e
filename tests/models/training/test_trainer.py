import io

import numpy as np
from msgspec.structs import replace

from samehand.models.corpus import MIN_AUTHOR_POSTS, Corpus
from samehand.models.detection.detector import Detector, Evidence
from samehand.models.detection.packing import pack, unpack
from samehand.models.training.trainer import Trainer
from tests.invented import DAY, START, Writer
from tests.models.fitted import AUTHORS, BACKGROUND, accused, alias, fit, matches, strangers, usual


def test_a_detector_is_a_function_of_its_corpus():
    shuffled = Corpus(dict(reversed(AUTHORS.items())), dict(reversed(BACKGROUND.items())))
    again = Trainer().fit(shuffled)
    assert again.version == usual().version
    assert matches(again, alias()) == matches(usual(), alias())


def test_an_account_is_ranked_against_as_many_authors_as_asked():
    ranked = usual().rank(Evidence(alias(), 20), 5)
    assert sorted(match.watched for match in ranked) == list(AUTHORS)
    assert ranked[:4] == list(matches(usual(), alias()))


def test_a_watchlist_of_one_works():
    detector = Trainer().fit(Corpus({"watched-0": AUTHORS["watched-0"]}, BACKGROUND))
    assert accused(detector, [alias(), *strangers(30)]) == ["watched-0"] + [None] * 30


def test_an_author_with_too_few_posts_is_still_learning():
    few = {"new": Writer(9).posts("new", MIN_AUTHOR_POSTS - 1)}
    assert not Corpus(few, BACKGROUND).ready
    assert fit(few).authors == tuple(AUTHORS)


def test_live_accounts_stand_in_for_a_missing_background():
    cohort = {posts[0].account: posts for posts in [*strangers(60), alias()]}
    assert not Corpus(AUTHORS, {}).ready
    detector = Trainer().fit(Corpus(AUTHORS, {}, cohort))
    *others, found = accused(detector, cohort.values(), 0.01)
    assert found == "watched-0"
    assert sum(map(bool, others)) <= 3


def test_an_alias_in_the_background_does_not_hide_its_author():
    detector = fit(background={"unknown-alias": Writer(3).posts("unknown-alias", 40)})
    assert accused(detector, [alias(3)]) == ["watched-3"]


def test_a_hard_negative_counts_against_its_like():
    cleared = {"cleared": Writer(0).posts("cleared", 40)}
    corpus = Corpus(AUTHORS, BACKGROUND | cleared, hard_negatives=frozenset(cleared))

    def linear(detector):
        return next(
            m.opinions["linear"] for m in matches(detector, alias()) if m.watched == "watched-0"
        )

    assert linear(Trainer().fit(corpus)) < linear(usual())


def test_a_changed_style_is_followed():
    old, new = Writer(20).posts("changed", 90, START - 730 * DAY), Writer(21).posts("changed", 30)

    def lead_of_new_style(detector):
        return (
            matches(detector, alias(21))[0].opinions["linear"]
            - matches(detector, alias(20))[0].opinions["linear"]
        )

    decayed = fit({"changed": old + new})
    assert accused(decayed, [alias(21)]) == ["changed"]
    undecayed = fit({"changed": old + new}, half_life=float("inf"))
    assert lead_of_new_style(decayed) > max(lead_of_new_style(undecayed), 0)


def test_a_silent_author_is_recognised_a_year_later():
    year = 365 * DAY
    silent = [replace(post, time=post.time - year) for post in AUTHORS["watched-0"]]
    detector = fit({"watched-0": silent}, half_life=30 * DAY)
    assert accused(detector, [alias()]) == ["watched-0"]
    assert (
        matches(detector, alias())[0].opinions["linear"]
        > 0.95 * matches(usual(), alias())[0].opinions["linear"]
    )


def test_a_saved_detector_holds_no_pickle_or_text_and_scores_alike():
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **pack(usual()))
    file.seek(0)
    restored = unpack(dict(np.load(file, allow_pickle=False)), Detector)
    evidence = [Evidence(posts, len(posts)) for posts in [alias(), alias(1, 5), *strangers(5)]]
    assert restored.version == usual().version
    assert restored.verify(evidence) == usual().verify(evidence)
    why = evidence[0], matches(restored, alias())[0], AUTHORS["watched-0"]
    assert restored.explain(*why) == usual().explain(*why)
    text = AUTHORS["watched-0"][0].text
    assert all(text.encode(code) not in file.getvalue() for code in ("utf-8", "utf-32-le"))
