import re
from string import ascii_letters

import numpy as np
import pytest
from msgspec.structs import replace

from samehand.models.comparing import second_opinions
from samehand.models.comparing.comparison import compare
from samehand.models.errors import UserError
from samehand.models.evaluation.trial import by_account
from tests.invented import DAY, START, Writer, history

BACKGROUND = by_account(history(authors=0, background=50))
KNOWN = Writer(1).posts("heron", 60)
LATER = START + 30 * DAY


@pytest.fixture(autouse=True)
def quick_methods(monkeypatch):
    monkeypatch.setattr(second_opinions, "METHODS", ("word-bayes", "scap", "ppm", "fusion"))


def test_an_alias_ranks_first_and_its_habits_are_shown():
    found = compare(KNOWN, Writer(1).posts("stoat", 45, LATER), BACKGROUND)
    assert found.finding.stance == "same"
    assert found.finding.stranger_share == 1 / len(BACKGROUND)
    assert {(one.stance, one.rank, one.of) for one in found.opinions} == {("same", 1, 40)}
    assert found.habits
    assert not found.disagreement


def test_every_method_reads_a_disguised_alias_in_its_view():
    def bare(posts):
        return [replace(one, text=re.sub(r"[^\w\s]", "", one.text).lower()) for one in posts]

    found = compare(
        Writer(3).posts("heron", 60), bare(Writer(3).posts("stoat", 45, LATER)), BACKGROUND
    )
    assert found.finding.stance == "same"
    assert "Compared without case, punctuation and emoji." in found.summary
    assert not found.disagreement
    # Nor does an account stand out merely by being the only one that writes as the author does.
    found = compare(bare(KNOWN), bare(Writer(2).posts("stoat", 45, LATER)), BACKGROUND)
    assert "same" not in {found.finding.stance, *(one.stance for one in found.opinions)}


def test_no_more_posts_are_judged_than_strangers_wrote():
    longer = {name: Writer(100 + n).posts(name, 35) for n, name in enumerate(BACKGROUND)}
    found = compare(KNOWN, Writer(2).posts("stoat", 90, LATER), longer)
    assert 30 < found.finding.posts <= 35


def test_a_stranger_is_not_the_author():
    found = compare(KNOWN, Writer(2).posts("stoat", 45, LATER), BACKGROUND)
    assert "same" not in {found.finding.stance, *(one.stance for one in found.opinions)}
    assert found.finding.likelihood_ratio < 10


def test_nobody_judges_a_language_that_the_background_does_not_write():
    cyrillic = str.maketrans(ascii_letters, "абвгдежзийклмнопрстуфхцчшщ" * 2)
    posts = Writer(2).posts("stoat", 20, LATER)
    found = compare(KNOWN, [replace(p, text=p.text.translate(cyrillic)) for p in posts], BACKGROUND)
    assert (found.finding, found.opinions) == (None, ())
    assert "language" in found.summary


def test_neither_account_is_its_own_background():
    alias = Writer(1).posts("stoat", 1, LATER)
    found = compare(KNOWN, alias, BACKGROUND | {"heron": KNOWN, "stoat": alias * 9})
    assert found == compare(KNOWN, alias, BACKGROUND)


def test_copied_posts_are_no_evidence_of_style():
    longest = sorted(KNOWN, key=lambda post: -len(post.text))[:15]
    copies = [replace(post, account="stoat", time=LATER + DAY) for post in longest]
    found = compare(KNOWN, Writer(2).posts("stoat", 10, LATER) + copies, BACKGROUND)
    assert found.copied_posts == 15
    assert "same" not in {found.finding.stance, *(one.stance for one in found.opinions)}


def test_short_copies_are_no_evidence_either():
    short = [replace(post, text=post.text[-16:]) for post in KNOWN]
    with pytest.raises(UserError, match="all copy"):
        compare(short, [replace(post, account="stoat") for post in short], BACKGROUND)


def test_disagreement_is_reported(monkeypatch):
    class Contrary(second_opinions.catalogue.Scap):
        def scores(self, series):
            signs = [[-1 if posts[0].post.account == "stoat" else 1] for posts in series]
            return super().scores(series) * np.array(signs)

    monkeypatch.setitem(second_opinions.catalogue.METHODS, "word-bayes", Contrary)
    found = compare(KNOWN, Writer(1).posts("stoat", 20, LATER), BACKGROUND)
    assert found.disagreement
    assert "same: 3, different: 1" in found.summary


def test_a_method_that_misses_the_authors_own_posts_cannot_say_different():
    changed = KNOWN + Writer(3).posts("heron", 20, START + 10 * DAY)
    found = compare(changed, Writer(2).posts("stoat", 20, LATER), BACKGROUND)
    assert {one.stance for one in found.opinions if one.control_rank > 2} == {"unsure"}


@pytest.mark.parametrize(
    ("known", "questioned", "background", "message"),
    [
        (KNOWN[:9], KNOWN, BACKGROUND, "needs 10 distinct posts to learn from, and has 9"),
        (KNOWN[:1] * 30, KNOWN, BACKGROUND, "and has 1"),
        (KNOWN, [], BACKGROUND, "no posts with words of its own"),
        (KNOWN, KNOWN, dict(list(BACKGROUND.items())[:39]), "It has 39"),
    ],
)
def test_too_little_is_refused(known, questioned, background, message):
    with pytest.raises(UserError, match=message):
        compare(known, questioned, background)
