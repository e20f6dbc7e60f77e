import re
import struct

import mmh3
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samehand.models.features import Vocabulary
from samehand.models.scorers.vectors import Vectors
from samehand.models.text import features as ft
from samehand.models.text.alphabet import LAST
from samehand.models.text.normalising import prepare

batches = st.lists(st.text(max_size=80), min_size=1, max_size=5)


def murmur(symbols, seed=0):
    return mmh3.hash(struct.pack(f"<{len(symbols)}I", *symbols), seed, signed=False)


def expected_keys(symbols, family, least, most):
    return sorted(
        family << ft.FAMILY_SHIFT | murmur(symbols[at : at + n], family) >> 32 - ft.FAMILY_SHIFT
        for n in range(least, most + 1)
        for at in range(len(symbols) - n + 1)
    )


def keys_by_post(batch, chosen=ft.ALL_ORDERS):
    grams = ft.extract(prepare(batch), ft.NO_COMMON_WORDS, chosen)
    return [sorted(keys.tolist()) for keys in np.split(grams.keys, grams.bounds[1:-1])]


def keys(text, family, order):
    return keys_by_post([text], ft.orders({family: (order, order)}))[0]


@given(batches)
def test_character_grams_equal_mmh3(batch):
    texts = prepare(batch)
    runs = [texts.codes[a:b].tolist() for a, b in zip(texts.starts, texts.ends, strict=True)]
    expected = [expected_keys(run, ft.CHARACTERS, 1, 4) for run in runs]
    assert keys_by_post(batch, ft.orders({ft.CHARACTERS: (1, 4)})) == expected


@given(st.lists(st.text("abcXYZéñжщ!,'🙂語", min_size=1, max_size=9), min_size=1, max_size=12))
def test_word_grams_equal_mmh3(some):
    texts = prepare([" ".join(some)])
    normalised = texts.text(texts.starts[0] + 1, texts.ends[0] - 1).split()
    symbols = [mmh3.hash(word.encode("utf-32-le"), signed=False) for word in normalised]
    expected = expected_keys(symbols, ft.WORDS, 1, 2)
    assert keys_by_post([" ".join(some)], ft.orders({ft.WORDS: (1, 2)})) == [expected]


@given(st.text("bdfBDFéñÉ", min_size=1, max_size=20))
def test_a_token_is_the_mmh3_of_its_lower_case(word):
    symbol = mmh3.hash(word.lower().encode("utf-32-le"), signed=False)
    assert expected_keys([symbol], ft.TOKENS, 1, 1)[0] in keys(word, ft.TOKENS, 1)


@pytest.mark.parametrize(
    ("family", "pieces"),
    [
        (ft.SHAPES, {"[a-z]+": "a", "[A-Z]{2,}": "B", "[A-Z]": "A", "語+": "K", "🙂": chr(LAST)}),
        (ft.PUNCTUATION, {r"\w+(?: \w+)*": "w"}),
        (ft.LENGTHS, {"[a-zA-Z]+|語+": len, "[^ ]": "\0", " ": ""}),
    ],
)
@given(text=st.text("abAB語🙂!  \n", max_size=40))
def test_a_family_has_a_symbol_and_a_span_for_each_piece(family, pieces, text):
    texts, expected = prepare([text]), []
    pattern = "|".join(f"({one})" for one in [*pieces, "(?s:.)"])
    for found in re.finditer(pattern, texts.text(0, texts.ends[0])):
        if symbol := [*pieces.values(), found[0]][found.lastindex - 1]:
            code = min(len(found[0]), 12) if symbol is len else ord(symbol)
            expected.append((*expected_keys([code], family, 1, 1), *found.span()))
    grams = ft.extract(texts, ft.NO_COMMON_WORDS, ft.orders({family: (1, 1)}), spans=True)
    assert [*zip(grams.keys, *grams.spans, strict=True)] == expected


@given(batches)
def test_a_post_has_the_same_keys_in_any_batch(batch):
    assert keys_by_post(batch) == [keys_by_post([text])[0] for text in batch]


@given(batches)
def test_spans_lie_within_their_posts(batch):
    texts = prepare(batch)
    grams = ft.extract(texts, ft.NO_COMMON_WORDS, spans=True)
    sizes = (texts.ends - texts.starts).repeat(np.diff(grams.bounds))
    assert (grams.spans[0] <= grams.spans[1]).all()
    assert (grams.spans[1] <= sizes).all()


@pytest.mark.parametrize(
    ("family", "one", "alike", "unlike"),
    [
        (ft.SHAPES, "Red door!", "Wide gates!", "RED door!"),
        (ft.PUNCTUATION, "red door, no?", "a very wide gate, yes?", "red door , no?"),
        (ft.SKELETON, "Red door, no", "Wide gate, yes", "red door, no"),
        (ft.TOKENS, "Red door", "red DOOR", "red gate"),
    ],
)
def test_what_a_family_overlooks(family, one, alike, unlike):
    assert keys(one, family, 2) == keys(alike, family, 2) != keys(unlike, family, 2)


def test_text_without_spaces_is_cut_where_its_script_changes():
    assert set(keys("カメラ", ft.TOKENS, 1)) <= set(keys("新型カメラがほしい", ft.TOKENS, 1))


def test_only_the_start_of_a_long_post_is_read():
    long = "so it goes on, " * 1000
    assert keys_by_post([long]) == keys_by_post([long + "and on"])


def test_a_nearly_empty_family_is_not_blown_up_to_its_full_share():
    keys = np.append(np.arange(1000), ft.WORDS << ft.FAMILY_SHIFT).astype(np.uint32)
    counts = Vectors(
        np.ones(1001, np.float32), np.arange(1001, dtype=np.uint32), np.array([0, 1001])
    )
    squares = Vocabulary(keys, np.ones(1001, np.float32)).weigh(counts).values ** 2
    assert squares.sum() == pytest.approx(1, abs=1e-3)
    assert squares[-1] < 0.02


def test_a_rare_key_is_found_in_posts_however_far_apart():
    keys, showing = np.ones(70_000, np.uint32), [0, 0xFFFF]
    keys[showing] = 2
    grams = ft.Grams(keys, np.arange(len(keys) + 1), keys[:0], keys[:0])
    present = Vocabulary(np.array([1, 2], np.uint32), np.ones(2, np.float32)).present(grams)
    assert np.flatnonzero(present.columns).tolist() == showing


def test_a_vector_is_weighed_to_the_same_bits_wherever_it_lies_in_a_batch():
    rng, size = np.random.default_rng(0), 1001
    vocabulary = Vocabulary(rng.integers(1 << 31, size=size, dtype="u4"), rng.random(size, "f"))
    row = Vectors(rng.random(size, "f"), np.arange(size, dtype="u4"), np.array([0, size]))
    weighed = vocabulary.weigh(Vectors.joined([row] * 8)).values.reshape(8, size)
    assert (weighed == weighed[0]).all()


def test_only_scripts_without_spaces_give_pairs_of_letters():
    texts, chosen = prepare(["ok 今天好", "all Latin"]), ft.orders({ft.UNSPACED_LETTERS: (2, 2)})
    grams = ft.extract(texts, ft.NO_COMMON_WORDS, chosen)
    hashes = [murmur([*map(ord, pair)], ft.UNSPACED_LETTERS) for pair in ("今天", "天好")]
    assert (grams.keys << 32 - ft.FAMILY_SHIFT).tolist() == [one >> 4 << 4 for one in hashes]
    assert grams.bounds.tolist() == [0, 2, 2]
