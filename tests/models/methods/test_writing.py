import pytest

from samehand.models.methods import filters
from samehand.models.methods.grams import FAMILIES, PostCounts, character_grams, token_grams
from samehand.models.methods.writing import PLACEHOLDERS, excerpts, normalised
from samehand.models.records import Post
from tests.writings import one, some


def test_marks_follow_rochas_example():
    words = one("Do not forget my bday is on 03/27/2016 #iwantgifts @maria https://a.example").words
    assert [PLACEHOLDERS.get(word, word) for word in words[-5:]] == [
        "on",
        "DAT",
        "TAG",
        "REF",
        "URL",
    ]


def test_repeats_reposts_and_blanks_are_dropped():
    texts = ["one 1", "RT @x: theirs", "one 2", " ", "> quoted\nmine"]
    posts = [Post(str(n), "a", n, text) for n, text in enumerate(texts)]
    assert [kept.text for kept in normalised(posts)] == ["one 0", "mine"]
    assert normalised([]) == []


def test_an_excerpt_keeps_how_a_long_post_opens_and_closes():
    long, short = excerpts(some("Dear Ann, " + "and so on " * 99 + "Yours, Bob", "hello"))
    assert (long.text[:9], long.text[-10:], len(long.text)) == ("Dear Ann,", "Yours, Bob", 301)
    assert short.text == "hello"


def test_grams_follow_rochas_examples():
    assert FAMILIES["character 4-grams"](one("misspeling"))[1:-1] == [
        *("miss", "issp", "sspe", "spel", "peli", "elin", "ling")
    ]
    assert character_grams("abc", 4) == []
    grams = token_grams(one("To be, or not").words, 3)
    assert grams == ["\x01 To be", "To be or", "be or not", "or not \x02"]


def test_a_gram_needs_two_uses_by_one_author():
    counts = PostCounts([some("pear pear plum"), some("plum fig")], ["word 1-grams"])
    assert counts(some("pear pear", "plum fig")).sum(axis=1).tolist() == [2, 0]


def test_english_tags_with_marks_for_social_text():
    tags = one("The dog walked quickly @ann #pets :)").tags
    assert tags == ["DT", "NN", "VBD", "RB", "REF", "TAG", "EMO"]


def test_japanese_morphemes_and_ishikawas_features():
    post = one("すもももももももものうち。はい！")
    assert post.morphemes[0] == ["すもも", "も", "もも", "も", "もも", "の", "うち", "。"]
    assert post.tags[:2] == ["名詞-一般", "助詞-係助詞"]
    assert FAMILIES["numbered morphemes"](post)[-2:] == ["1 はい", "1 ！"]
    assert FAMILIES["numbered trigrams"](post)[-2:] == ["0 うち。", "1 はい！"]
    assert FAMILIES["heads"](post)[9:] == ["すもももももももものう"[:10], "は", "はい", "はい！"]
    assert FAMILIES["tails"](post)[-3:] == ["！", "！い", "！いは"]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("The train was late again this morning", True),
        ("thanks so much @ann @bob", False),
        ("El tren llegó tarde otra vez esta mañana", False),
    ],
)
def test_filters(text, kept):
    assert filters.passes(one(text), "en") == kept


def test_the_usual_language_is_the_commonest():
    texts = "Сегодня очень хорошая погода", "Это было вчера вечером дома", "What a fine day it is"
    assert filters.usual_language(some(*texts)) == "ru"
