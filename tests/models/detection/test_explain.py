import pytest
from msgspec.structs import replace

from samehand.models.detection.detector import Evidence
from samehand.models.detection.habits import describe
from samehand.models.records import Post
from samehand.models.text import features as ft
from tests.models.fitted import AUTHORS, alias, fit, matches, reworded, usual


def with_habit(posts):
    """Every other post gains a habit that nobody else has, after text that is normalised away."""
    return [
        replace(post, text=f"@some\u200bone 1234 {post.text} ¡¡") if n % 2 else post
        for n, post in enumerate(posts)
    ]


def explained(detector, posts, watched_posts=AUTHORS["watched-0"]):
    return detector.explain(Evidence(posts, len(posts)), matches(detector, posts)[0], watched_posts)


def marked(quotes, habit):
    return [q.text[s.start : s.end] for q in quotes for s in q.spans if s.habit == habit]


@pytest.fixture(scope="module")
def planted():
    own = with_habit(AUTHORS["watched-0"])
    return explained(fit({"watched-0": own}), with_habit(alias()), own)


def place_of_planted(why):
    return next(at for at, habit in enumerate(why.habits) if "¡" in habit.text)


def test_a_shared_habit_is_named_with_its_rates(planted):
    habit = planted.habits[place_of_planted(planted)]
    assert habit.weight > 0
    assert (habit.account_rate, habit.account_count, habit.background_rate) == (0.5, 10, 0)
    assert habit.author_count == sum("¡" in quote.text for quote in planted.watched_posts)


def test_spans_mark_the_habit_in_both_sides_original_text(planted):
    for quotes in (planted.posts, planted.watched_posts):
        found = marked(quotes, place_of_planted(planted))
        assert found
        assert all("¡" in text and len(text) <= 4 for text in found)


def test_habits_come_from_the_model_that_scored():
    why = explained(usual(), with_habit(alias()), with_habit(AUTHORS["watched-0"]))
    assert why.habits
    assert not any("¡" in habit.text for habit in why.habits)


def test_a_habit_that_the_author_lacks_counts_against():
    why = explained(usual(), reworded(alias(), "haha {}".format))
    habit = next(habit for habit in why.habits if "haha" in habit.text)
    assert habit.weight < 0
    assert (habit.account_rate, habit.author_rate) == (1, 0)


@pytest.mark.parametrize("number", range(5))
def test_a_habit_against_differs_between_the_sides(number):
    for habit in explained(usual(), alias(number), AUTHORS[f"watched-{number}"]).habits:
        fewer, more = sorted([habit.account_rate, habit.author_rate])
        assert habit.weight > 0 or more >= 1.99 * fewer


def test_what_the_author_did_once_is_no_habit():
    own = [*AUTHORS["watched-0"][:-1], replace(AUTHORS["watched-0"][-1], text="¡¡")]
    why = explained(fit({"watched-0": with_habit(AUTHORS["watched-0"])}), with_habit(alias()), own)
    assert not any("¡" in habit.text and habit.weight > 0 for habit in why.habits)


def test_runners_up_and_growth_agree_with_the_judge():
    best, *others = matches(usual(), alias())
    why = explained(usual(), alias())
    assert [one.watched for one in why.runners_up] == [one.watched for one in others]
    scores = [one.score for one in others]
    assert [one.score for one in why.runners_up] == pytest.approx(scores, abs=2e-3)
    assert why.growth[-1].posts == 20
    assert why.growth[0].score < why.growth[-1].score == pytest.approx(best.score, abs=1e-3)


def test_shared_threads_are_listed():
    def in_threads(posts, *threads):
        return [replace(post, thread=threads[n % len(threads)]) for n, post in enumerate(posts)]

    own = in_threads(AUTHORS["watched-0"], "b", "c", "")
    assert explained(usual(), in_threads(alias(), "a", "b", ""), own).shared_threads == ("b",)


def test_a_copy_marks_the_shared_passage():
    passage = "the lamps should be painted green"
    post, original = Post("1", "a", 0, f"Look: {passage}!"), Post("2", "b", 0, f"{passage} or red")
    why = usual().explain_copy(post, original)
    assert marked(why.posts, None) == marked(why.watched_posts, None) == [passage]


@pytest.mark.parametrize(
    ("family", "text", "before", "words"),
    [
        (ft.TOKENS, "\x01Tbh", "", "starts with the word “tbh”"),
        (ft.TOKENS, "of course", " ", "uses the words “of course”"),
        (ft.TOKENS, "t", "'", ""),
        (ft.TOKENS, "th", "0", ""),
        (ft.WORDS, "don't", " ", "writes “don't”"),
        (ft.WORDS, "i", " ", "writes “i” in lower case"),
        (ft.CHARACTERS, "ですね\x02", "", "ends with “ですね”"),
        (ft.CHARACTERS, "で", "", ""),
        (ft.CHARACTERS, "\ufe0f", "", ""),
        (ft.CHARACTERS, ":)\x02", " ", "ends with “:)”"),
        (ft.CHARACTERS, "\x04:", "", "uses “[mention]:”"),
        (ft.CHARACTERS, "ing", "", ""),
    ],
)
def test_habits_are_put_into_words(family, text, before, words):
    assert describe(family, text, before) == words
