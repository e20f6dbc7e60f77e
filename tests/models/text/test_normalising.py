import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samehand.models.text import alphabet as ab
from samehand.models.text.normalising import prepare, prepare_utf8

MARKS = {ab.LINK: "<L>", ab.MENTION: "<M>", ab.HASHTAG: "<H>", ab.DATE: "<D>", ab.TIME: "<T>"}
tricky = st.text(st.sampled_from("ab @#:/.>\n1RTwо\u200b\0\ud800語") | st.characters(), max_size=40)


def normalised(*batch):
    texts = prepare(batch)
    bounds = zip(texts.starts + 1, texts.ends - 1, strict=True)
    return [texts.text(start, end).translate(MARKS) for start, end in bounds]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see https://example.org/a?b=1, ok", "see <L>, ok"),
        ("www.example.org and example.org/page", "<L> and <L>"),
        ("hi @ann and @bob@social.example!", "hi <M> and <M>!"),
        ("#Monday is #1", "<H> is #0"),
        ("12 eggs, 3.50 each", "0 eggs, 0.0 each"),
        ("on 2024-03-01 or 1/3/24 at 9:30", "on <D> or <D> at <T>"),
        ("смотри #новости в 18:00 у @иван", "смотри <H> в <T> у <M>"),
        ("詳細はhttps://example.org/aです", "詳細は<L>です"),
        ("@taroさん、３時に", "<M>さん、０時に"),
        ("عندي ٣ كتب #قراءة", "عندي 0 كتب <H>"),
        ("मेरे पास १२ किताबें हैं", "मेरे पास 0 किताबें हैं"),
    ],
)
def test_what_is_not_style_becomes_a_mark(text, expected):
    assert normalised(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "WELL ,  thats   definately it...!!",
        "and/or >_< :-) 👩\u200d🚀🙂",
        "Ça va très bien, merci !",
        "Ну вот, а он всё равно не пришёл))",
        "Καλημέρα, τι κάνεις;",
        "そうですね〜、カフェに行きたい！笑",
        "今天天气不错，出去走走吧。",
        "오늘 날씨 좋네요ㅋㅋ",
        "วันนี้อากาศดีมาก",
        "مرحبا، كيف حالك؟",
        "שלום, מה נשמע?",
        "வணக்கம் நண்பரே",
    ],
)
def test_style_stays_in_every_script(text):
    assert normalised(text) == [text]
    assert prepare([text]).fingerprints[0]


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("> you said this\n> and this\nI disagree", "I disagree"),
        ("I disagree\n> you said this", "I disagree"),
        ("so true RT @ann: her words", "so true"),
        ("RT @ann: her words", ""),
    ],
)
def test_other_peoples_words_are_removed(text, own):
    assert normalised(text) == [own]


@pytest.mark.parametrize(
    "text", ["", " \n", "@ann #tag https://example.org/", "> quoted", "\u200b"]
)
def test_a_post_with_no_words_of_its_own_has_no_fingerprint(text):
    assert not prepare([text]).fingerprints[0]


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("а gооd рlасе tо sее", "a good place to see"),
        ("Τhe Βοοk is οn it", "The Book is on it"),
        ("xopoший дeнь y мopя", "хороший день у моря"),
        ("g\u200bo\u200co\u2060d\ufeff d\u00ada\u200dy\U000e0041", "good day"),
        ("𝐠𝐨𝐨𝐝 ⓓⓐⓨ", "good day"),
    ],
)
def test_disguises_are_undone(disguised, plain):
    assert normalised(disguised) == [plain]
    assert len(set(prepare([disguised, plain]).fingerprints)) == 1


def test_a_mark_cannot_be_typed():
    assert normalised(f"a{chr(ab.LINK)}b{chr(ab.END)}\0c\ud800") == ["abc"]


@given(st.lists(tricky, min_size=1, max_size=4))
def test_a_post_is_normalised_alike_in_any_batch(batch):
    assert normalised(*batch) == [normalised(text)[0] for text in batch]


@given(tricky)
def test_origins_point_forward_through_the_original(text):
    texts = prepare([text])
    origins = texts.origins[texts.starts[0] : texts.ends[0]].tolist()
    assert origins == sorted(origins)
    assert origins[-1] <= len(text)


def test_utf8_of_every_width_is_read_from_among_other_bytes():
    posts = ["a é 語 🙂 \U0010ffff", "", "\u07ff\u0800\uffff\U00010000"]
    data = np.frombuffer(bytearray(b"\xff".join(one.encode() for one in ["", *posts])), np.uint8)
    gaps = np.flatnonzero(data == 0xFF)
    texts = prepare_utf8(data, gaps + 1, np.append(gaps[1:], len(data)))
    assert [*map(texts.text, texts.starts + 1, texts.ends - 1)] == posts
