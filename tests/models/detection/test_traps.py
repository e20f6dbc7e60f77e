"""Ways to look like an author without being one, and to hide while being one."""

import random

import pytest
from msgspec.structs import replace

from samehand.models.text.batch import TextBatch
from samehand.models.text.normalising import prepare
from tests.invented import Writer
from tests.models.fitted import (
    AUTHORS,
    LATER,
    accused,
    alias,
    fit,
    matches,
    reworded,
    strangers,
    usual,
)

LETTERS = "abcdefghijklmnopqrstuvwxyz"
CYRILLIC = "абцдефгхижклмнопщрстувшчыз"
KANA = "あば川でえふ学は日じかる山んおぱ行らすとうゔわ本やず"
LANGUAGES = {
    "Russian": str.maketrans(LETTERS + LETTERS.upper(), CYRILLIC + CYRILLIC.upper()),
    "Japanese": str.maketrans(LETTERS + LETTERS.upper(), KANA * 2, " "),
    "another in Latin letters": str.maketrans(LETTERS, "ukzrovtnapdsbmilqgjfewhxyc"),
}
TOPIC = "regatta spinnaker mooring keel halyard jib tiller capsize dinghy starboard".split()  # noqa: SIM905
TEMPLATES = [
    "I just finished a {} km run with Stridewell! Can you beat my time? https://example.org/r/{}",
    "[Automatic notice] Your {} new followers this week were counted by FollowMeter >> {}",
    "Now playing on Wavelet Radio, track {} of the evening mix ~ tune in at {}",
    "Daily puzzle {} solved in {} moves *** play along with me at PuzzleNest ***",
]


def on_topic(posts):
    rng = random.Random(posts[0].account)

    def change(text):
        words = text.split(" ")
        words.insert(rng.randint(1, len(words) - 1), " ".join(rng.sample(TOPIC, 2)))
        return " ".join(words)

    return reworded(posts, change)


def with_templates(posts):
    rng = random.Random(posts[0].account)
    return [
        replace(post, text=rng.choice(TEMPLATES).format(rng.choice(TOPIC), n)) if n % 2 else post
        for n, post in enumerate(posts)
    ]


def tagged(posts):
    return reworded(posts, "{} #SaveTheHarbour".format)


def signed(posts):
    return reworded(posts, "{} -- sent from my Pocketphone, via QuillPost".format)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("speakers", [0, 60])
def test_the_only_author_in_a_language_does_not_match_all_who_write_it(language, speakers):
    def translated(posts):
        return reworded(posts, lambda text: text.translate(LANGUAGES[language]))

    cohort = [translated(Writer(7000 + n).posts(f"live-{n}", 20)) for n in range(speakers)]
    own = {"watched-0": translated(AUTHORS["watched-0"])}
    detector = fit(own, cohort={posts[0].account: posts for posts in cohort})
    assert sum(map(bool, accused(detector, map(translated, strangers(100)), 0.01))) <= 3
    if speakers:
        assert matches(detector, translated(alias()))[0].watched == "watched-0"


@pytest.mark.parametrize("share", [on_topic, tagged, with_templates, signed])
def test_what_is_shared_without_sharing_an_author(share):
    detector = fit({"watched-0": share(AUTHORS["watched-0"])})
    assert accused(detector, map(share, strangers(60))).count("watched-0") <= 1
    assert accused(detector, [share(alias())]) == ["watched-0"]


def test_a_template_that_the_author_used_twice_teaches_nothing():
    def jogging(posts, *places):
        text = "I just finished a 5 km run with Stridewell near {}! Can you beat my time?".format
        return [*posts, *(replace(posts[-1], id=place, text=text(place)) for place in places)]

    own = AUTHORS["watched-0"][:20]
    batch = TextBatch.of([jogging(own, "Oslo", "the old park")]).original()
    assert [post.id for post in batch.posts] == [post.id for post in own]


def test_a_post_repeated_fifty_times_counts_once():
    post = alias(1)[0]
    repeats = [replace(post, id=str(n), text=f"{post.text} {n}") for n in range(50)]
    once = matches(usual(), repeats[:1])[0]
    assert matches(usual(), repeats)[0].score == once.score


def test_copied_text_is_no_evidence_of_style():
    copies = [replace(post, account="copier", time=LATER) for post in AUTHORS["watched-0"][:20]]
    assert matches(usual(), copies) == ()
    short = [replace(post, text=post.text[-12:]) for post in copies]
    assert matches(usual(), short[:10] + copies[10:]) == ()
    own = strangers(1)[0]
    scores = [[m.score for m in matches(usual(), posts)] for posts in (own, own + copies)]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    "disguise", [lambda text: text.translate(str.maketrans("aeopcx", "аеорсх")), "\u200b".join]
)
def test_look_alike_letters_and_invisible_characters_hide_nobody(disguise):
    disguised = reworded(alias(), disguise)
    assert prepare([disguised[0].text]).fingerprints == prepare([alias()[0].text]).fingerprints
    assert matches(usual(), disguised) == matches(usual(), alias())
    assert accused(usual(), [disguised]) == ["watched-0"]


def test_one_account_cannot_flood_the_background():
    flood = Writer(0).posts("flooder", 5000)
    detector = fit(background={"flooder": flood})
    assert detector.version == fit(background={"flooder": flood[-200:]}).version
    assert accused(detector, [alias(0), alias(1)]) == ["watched-0", "watched-1"]
