import pytest

from samehand.models.class_posts import ClassPosts
from samehand.models.records import Post
from samehand.models.text import language
from samehand.models.text.batch import TextBatch
from samehand.models.text.copies import Originals
from samehand.models.text.normalising import prepare
from tests.invented import Writer

ORIGINAL = (
    "The harbour committee met again on the old pier and nobody could agree whether the lamps "
    "should be painted green before the herring boats come home for the winter"
)
OTHER = "My aunt keeps bees behind the bakery, and swears that they prefer the rye days to the rest"
TEMPLATE = "I have just finished my morning run with the Stridewell app and burned enough for {}"


def batch_of(*groups):
    return TextBatch.of([[Post(str(n), "a", 0, t) for n, t in enumerate(one)] for one in groups])


def texts(read):
    return [post.text for post in read.posts]


def originals(watched, background=()):
    author, other = (
        ClassPosts.of(name, role, [Post(str(n), "account", 0, t) for n, t in enumerate(written)])
        for name, role, written in (("author", "watched", watched), ("b", "background", background))
    )
    return Originals.empty().updated([author], [other])


def test_a_writers_repeats_count_once_and_two_writers_count_apart():
    assert texts(batch_of(["hi"] * 50 + [OTHER], ["hi"]).original()) == ["hi", OTHER, "hi"]


def test_a_template_counts_only_if_used_once():
    filled = [TEMPLATE.format(food) for food in ("a bun", "two eggs", "some soup")]
    assert texts(batch_of(filled[:1]).original()) == filled[:1]
    assert texts(batch_of(filled[:2]).original()) == []
    assert texts(batch_of(filled).original()) == []


@pytest.mark.parametrize("form", ["{} -- sent from my Pocketphone", "{} #SaveTheHarbour"])
def test_what_is_pasted_into_every_post_is_cut_out(form):
    own = [post.text for post in Writer(1).posts("a", 10)]
    cut = batch_of([form.format(text) for text in own], own[:1]).original().texts
    bounds = zip(cut.starts + 1, cut.ends - 1, strict=True)
    assert [cut.text(start, end) for start, end in bounds] == own + own[:1]


@pytest.mark.parametrize(
    "copy",
    [ORIGINAL, ORIGINAL.upper().replace(" ", ", "), f"So true! {ORIGINAL[:140]}", ORIGINAL[20:]],
)
def test_a_copy_names_its_original_and_is_no_evidence(copy):
    known, read = originals(["hello there", ORIGINAL]), batch_of([OTHER, copy])
    assert known.copies(read.shingles) == [(1, "author", "account", "1")]
    assert texts(read.original(known)) == [OTHER]


def test_a_short_phrase_is_nobodys_copy():
    assert (
        originals(["thanks for the help"]).copies(batch_of(["thanks for the help"]).shingles) == []
    )


def test_boilerplate_is_neither_a_copy_nor_evidence():
    known, read = originals([ORIGINAL], [ORIGINAL]), batch_of([ORIGINAL])
    assert known.copies(read.shingles) == []
    assert texts(read.original(known)) == []


def test_scripts_are_told_apart_despite_latin_names():
    batch = ["hello", "привет из Google", "iPhoneを買った", "今天天气不错", "안녕", "مرحبا", "?!"]
    scripts = language.scripts_of(prepare(batch)).tolist()
    assert len(set(scripts)) == len(batch)
    assert scripts[2:4] == [language.JAPANESE, language.CHINESE]


def test_a_writer_is_read_in_their_main_script():
    english, japanese = ["good day", "good night", ":)"], ["おはよう", "了解", "またね"]
    read = batch_of([*english, "добрый день"], [*japanese, "hello"])
    assert texts(read.in_one_script()) == english + japanese
