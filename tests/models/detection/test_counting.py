"""An alert's counts, marks and words agree, as raised and after any redaction."""

import random
import re
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from msgspec.structs import asdict, replace

from samehand.display import describe
from samehand.models.detection import explain, habits
from samehand.models.detection.context import hours
from samehand.models.detection.detector import Evidence
from samehand.models.redaction import names_in, redact
from samehand.models.schema.alerts import Alert, Explanation, Hours, Quote, Redaction
from samehand.models.text.batch import TextBatch
from tests.messages import alert
from tests.models.fitted import AUTHORS, alias, fit, matches, usual

OWN = AUTHORS["watched-0"]
OPENINGS = ("", "", "@Bob ", "@so\u200bme 12 ", "> quoted\n", "ええと、", "😂 ", "lol ")
CLOSINGS = ("", "", ".", " !", "...", " ですね。", " #Lamps", " https://www.example.org/a", " 👍🏽")
WHAT_A_READER_FINDS = {
    "starts in lower case": r"^(> quoted\n)?[a-z]",
    "ends with a full stop": r"\.$",
    "puts a space before an exclamation mark": r"[^\W\d] !",
    "uses a hashtag": "#",
    "uses a link": "https:",
    "uses a comma “、”": "、",
    "uses the word “lol”": r"(?i)\blol\b",
    "uses two or more dots in a row": r"\.\.",
}


def as_alert(why):
    return alert(linear=3.0, naive_bayes=3.0, **asdict(why))


def explained(posts, own=OWN):
    return as_alert(usual().explain(Evidence(posts, len(posts)), matches(usual(), alias())[0], own))


def decorated(posts, rng, openings=OPENINGS, closings=CLOSINGS):
    return [
        replace(
            post,
            text=rng.choice(openings) + post.text + rng.choice(closings),
            thread=rng.choice(("", "at://starter/1", f"t{rng.randrange(40)}")),
        )
        for post in posts
    ]


def assert_counts_are_marks(found):
    for side, quotes in (("account", found.posts), ("author", found.watched_posts)):
        for at, habit in enumerate(found.habits):
            count = sum(any(span.habit == at for span in quote.spans) for quote in quotes)
            assert getattr(habit, f"{side}_count") == count
            assert getattr(habit, f"{side}_rate") == round(count / len(quotes), 4)
        for at, overlap in enumerate(found.overlaps):
            marks = [q.text[s.start : s.end] for q in quotes for s in q.overlaps if s.overlap == at]
            assert getattr(overlap, f"{side}_count") == len(marks) > 0
            assert len({mark.lower() for mark in marks}) == 1
            assert overlap.text in marks[0].lower()
        assert {quote.thread for quote in quotes} - {""} == {*found.shared_threads}
        for quote in quotes:
            for span in quote.spans:
                assert 0 <= span.start < span.end <= len(quote.text)
                assert span.habit in range(len(found.habits))
    for habit in found.habits:
        assert (min if habit.weight > 0 else max)(habit.account_count, habit.author_count) >= 2


@pytest.fixture(scope="module")
def space():
    rng = random.Random(0)
    return fit({name: decorated(posts, rng) for name, posts in AUTHORS.items()}).space


def with_any_weights(space, seed):
    rng, weights = random.Random(seed), np.random.default_rng(seed)
    style = rng.sample(OPENINGS, 3), rng.sample(CLOSINGS, 3)
    posts = decorated(alias(seed % 5)[: rng.randint(4, 20)], rng, *style)
    why = explain.by_weights(
        space,
        lambda columns, language: weights.normal(0.5, 1, len(columns)),
        TextBatch.of([posts]),
        decorated(OWN, rng, *style),
    )
    return as_alert(why)


@pytest.mark.parametrize("seed", range(25))
def test_counts_are_the_marked_posts_whatever_is_deleted(space, seed):
    found = with_any_weights(space, seed)
    quotes = [*found.posts, *found.watched_posts]
    for quote in random.Random(seed).sample(quotes, len(quotes)):
        assert_counts_are_marks(found)
        found = redact(found, Redaction(quote.account, quote.id))
    assert (found.habits, found.overlaps, found.shared_threads, found.hours) == ((), (), (), None)


def test_the_marked_posts_are_those_in_which_a_reader_finds_the_habit(space):
    seen = set()
    for found in (with_any_weights(space, seed) for seed in range(150)):
        for at, habit in enumerate(found.habits):
            if pattern := WHAT_A_READER_FINDS.get(habit.text):
                seen.add(habit.text)
                for quote in found.posts + found.watched_posts:
                    is_marked = any(span.habit == at for span in quote.spans)
                    assert is_marked == bool(re.search(pattern, quote.text)), (habit, quote.text)
    assert len(seen) >= 5


def test_an_ending_is_marked_on_the_last_word():
    found = explained(decorated(alias(), random.Random(0), [""], [" or so"]))
    at = [habit.text for habit in found.habits].index("ends on a word, with no punctuation")
    marks = [q.text[s.start : s.end] for q in found.posts for s in q.spans if s.habit == at]
    assert marks == ["so"] * 20


def test_never_is_said_only_if_no_post_does(space):
    def said(posts, own):
        rates = np.full_like(space.usual_rates, 0.5)
        why = explain.by_weights(
            type(space)(space.lexicon, space.vocabulary, rates, rates),
            lambda columns, language: -np.ones(len(columns)),
            TextBatch.of([posts]),
            own,
        )
        return [habit.account_count for habit in why.habits if habit.text == habits.NO_STOP]

    posts, own = (decorated(side, random.Random(0), [""], ["!"]) for side in (alias(), OWN))
    assert said(posts, own) == [20]
    assert not said([*posts[1:], replace(posts[0], text="All done. ")], own)


@pytest.fixture(scope="module")
def in_common():
    def adding(posts, at, text):
        return [*posts[:at], replace(posts[at], text=text, thread="at://ann/1"), *posts[at + 1 :]]

    return explained(
        adding(
            alias(), 3, "@Bob see http://www.Example.org/a https://t.co/a #Lamps @cy a@dee @here"
        ),
        adding(OWN, 1, "#lamps, says @bob: https://example.org/b https://t.co/b @cyril @dee @here"),
    )


def test_context_is_found_in_any_of_the_authors_posts_and_names_no_third_person(in_common):
    assert [(one.kind, one.text) for one in in_common.overlaps] == [
        ("host", "example.org"),
        ("tag", "lamps"),
        ("addressee", ""),
    ]
    assert in_common.shared_threads == ("at://ann/1",)
    assert "links to example.org: 1 of 20 posts" in describe(in_common)
    assert_counts_are_marks(in_common)


def test_context_goes_with_the_post_that_showed_it(in_common):
    left = redact(in_common, Redaction(OWN[1].account, OWN[1].id))
    assert (left.overlaps, left.shared_threads) == ((), ())
    assert b"at://ann" not in msgspec.json.encode(left)


def test_context_loses_an_erased_accounts_name(in_common):
    assert {"ann", "example.org"} <= names_in(in_common)
    left = redact(redact(in_common, Redaction("ann")), Redaction("example.org"))
    assert [one.kind for one in left.overlaps] == ["tag", "addressee"]
    assert b"at://ann" not in msgspec.json.encode(left)
    assert_counts_are_marks(left)


def test_hours_wrap_round_midnight_and_need_times_of_day():
    def at(*minutes):
        return [Quote("", "", datetime.fromtimestamp(86_400 + 60 * m, UTC), "") for m in minutes]

    author = at(-50, -40, -30, -20, -10)
    assert hours(at(5, 49, 51, 600, 1340), author) == Hours(3, 5, round(160 / 1440, 2))
    assert hours(at(*range(0, 14_400, 1440)), author) is None


def test_the_longest_evidence_makes_an_alert_that_fits_in_a_message():
    rng = random.Random(0)

    def long(post, n):
        letters = "".join(rng.choices("\x01\x0e\x0f\x10、あいう!", k=4000))
        return replace(post, id=str(n), text=letters)

    posts, own = ([long(side[0], n) for n in range(80)] for side in (alias(), OWN))
    why = explain.by_weights(
        usual().space, lambda columns, _: np.ones(len(columns)), TextBatch.of([posts]), own
    )
    assert len(msgspec.json.encode(as_alert(why))) < 600_000


def test_an_older_alert_shows_its_shares_and_keeps_them_after_a_delete():
    stored = msgspec.to_builtins(as_alert(Explanation()))
    rates = {"account_rate": 0.69, "author_rate": 0.5, "background_rate": 0.1}
    stored["habits"] = [{"text": "writes “,,”", "weight": 1, **rates}]
    spans = [{"start": 0, "end": 2, "habit": 0}]
    stored["posts"] = [
        {"id": id_, "account": "a", "time": None, "text": ",,", "spans": spans} for id_ in "12"
    ]
    del stored["overlaps"], stored["hours"]
    left = redact(msgspec.convert(stored, Alert), Redaction("a", "1"))
    assert "69% of posts; the author 50%, others 10%" in describe(left)
