"""Hashed n-grams of characters, words, shapes and punctuation.

Each family reads a post as a run of 32-bit symbols. A symbol is one MurmurHash3 block, so each
n-gram extends the state of the one before, and its hash equals `mmh3.hash(symbols, family)`.
"""

from dataclasses import dataclass

import numpy as np

from samehand.models.compiled import Bytes, Codes, Indices, kernel, step
from samehand.models.text import alphabet as ab
from samehand.models.text.alphabet import DIGIT, EMOJI, LAST, LOWER, SPACE, UNCASED, UPPER
from samehand.models.text.normalising import Texts

CHARACTERS, WORDS, SHAPES, PUNCTUATION, SKELETON, TOKENS, EDGES, LENGTHS = FAMILIES = range(8)
UNSPACED_LETTERS = 8  # a family that only the prefilter reads, since it skips CHARACTERS
FAMILY_SHIFT = 28  # a key is its family, then the top 28 bits of its hash
COMMON_WIDTH = 1 << 16
LONGEST_POST = 1200  # characters read of one post, so that no post outweighs a window

# Each family's run is its symbols, then where each starts, then where each ends.
_SYMBOL, _START, _END, _RUN = range(0, 4 * LONGEST_POST, LONGEST_POST)
_EDGE = 4
_LANES = 16
_SHAPE_OF_KIND = tuple(map(ord, "aAxKhTu"))
_U = np.uint32


def orders(chosen: dict[int, tuple[int, int]]) -> Indices:
    """Makes a choice of n-grams from the least and greatest n of each family."""
    families = range(max(*FAMILIES, *chosen) + 1)
    return np.array([chosen.get(family, (1, 0)) for family in families])


ALL_ORDERS = np.array([(1, 4), (1, 2), (2, 5), (1, 4), (1, 3), (1, 2), (1, 1), (1, 2)])


@dataclass(frozen=True)
class Grams:
    """The keys of post `i` are `keys[bounds[i] : bounds[i + 1]]`."""

    keys: Codes
    bounds: Indices
    spans: Codes  # if asked for: the start and end of each key in its normalised post
    words: Codes  # for each post: how many words it has, and how many of them are common


def extract(
    texts: Texts, common: Bytes, chosen: Indices = ALL_ORDERS, *, spans: bool = False
) -> Grams:
    """Returns every n-gram of every post. `common` flags the words that skeletons keep."""
    ends = np.minimum(texts.ends, texts.starts + LONGEST_POST)
    most = int((ends - texts.starts).sum()) * int((np.diff(chosen) + 1).sum())
    keys = np.empty(most + 4 * _EDGE * len(texts) + _LANES, _U)
    places = np.empty((2, len(keys) if spans else 0), _U)
    bounds, words = np.zeros(len(texts) + 1, np.intp), np.zeros((len(texts), 2), _U)
    sizes = np.empty(UNSPACED_LETTERS + 1, np.intp)
    runs = np.empty((len(sizes) + 1) * _RUN, _U)
    tables = ab.KINDS, ab.LOWERED, common
    _extract(
        (texts.codes, texts.starts, ends),
        tables,
        chosen,
        runs,
        sizes,
        (keys, bounds, places, words),
    )
    keys.resize(bounds[-1], refcheck=False)
    return Grams(keys, bounds, places[:, : bounds[-1]], words)


def common_slots(words: Codes) -> Codes:
    """Returns where in `common` the words with these TOKENS keys are flagged."""
    return words & _U(COMMON_WIDTH - 1)


@step
def _absorb(state: np.uint32, symbol: int) -> np.uint32:
    block = _U(_U(symbol) * _U(0xCC9E2D51))
    block = _U(_U(_U(block << _U(15)) | _U(block >> _U(17))) * _U(0x1B873593))
    state = _U(state ^ block)
    return _U(_U(_U(state << _U(13)) | _U(state >> _U(19))) * _U(5) + _U(0xE6546B64))


@step
def _finish(state: np.uint32, length: int) -> np.uint32:
    state = _U(state ^ _U(4 * length))
    state = _U(_U(state ^ _U(state >> _U(16))) * _U(0x85EBCA6B))
    state = _U(_U(state ^ _U(state >> _U(13))) * _U(0xC2B2AE35))
    return _U(state ^ _U(state >> _U(16)))


@step
def _key(state: np.uint32, length: int, family: int) -> np.uint32:
    return _U(_U(_finish(state, length) >> _U(32 - FAMILY_SHIFT)) | _U(family << FAMILY_SHIFT))


@step
def _padded(count: int) -> int:
    """Whole vectors are quicker than a part of one. What lies past the end is never used."""
    return (count + _LANES - 1) & -_LANES


@step
def _cell(family: int, part: int, at: int) -> np.uintp:
    return np.uintp(family * _RUN + part + at)


@step
def _emit(runs: Codes, family: int, at: int, symbol: int, start: int, end: int) -> int:
    """Puts a symbol at the end of a run of `at` symbols, and returns the run's new size."""
    runs[_cell(family, _SYMBOL, at)] = symbol
    runs[_cell(family, _START, at)], runs[_cell(family, _END, at)] = start, end
    return at + 1


@kernel
def _extract(
    texts: tuple[Codes, Indices, Indices],
    tables: tuple[Bytes, Codes, Bytes],
    chosen: Indices,
    runs: Codes,
    sizes: Indices,
    grams: tuple[Codes, Indices, Codes, Codes],
) -> None:
    (codes, starts, ends), (keys, bounds, spans, words) = texts, grams
    size, states = 0, runs[len(sizes) * _RUN :]
    for post in range(len(starts)):
        text = codes[starts[post] : ends[post]]
        if chosen[CHARACTERS, 1] or chosen[WORDS, 1]:
            _read_characters(text, tables[0], runs, sizes)
        _read_tokens(text, tables, runs, sizes, words[post])
        sizes[EDGES] = _read_edges(text, runs)
        for family in range(len(chosen)):
            run = runs[family * _RUN :]
            for at in range(_padded(sizes[family]) if chosen[family, 1] else 0):
                states[at] = family
            for order in range(1, chosen[family, 1] + 1):
                count = sizes[family] - order + 1
                symbols, out = run[order - 1 :], keys[size:]
                for at in range(_padded(count)):
                    states[at] = _absorb(states[at], symbols[at])
                    out[at] = _key(states[at], order, family)
                if order >= chosen[family, 0] and count > 0:
                    for at in range(count if spans.size else 0):
                        spans[0, size + at] = run[_START + at]
                        spans[1, size + at] = run[_END + at + order - 1]
                    size += count
        bounds[post + 1] = size


@step
def _read_characters(text: Codes, kinds: Bytes, runs: Codes, sizes: Indices) -> None:
    """Fills the runs of characters, and of words as spaces divide them."""
    for at in range(len(text)):
        _emit(runs, CHARACTERS, at, text[at], at, at + 1)
    state, start, words = _U(0), 1, 0
    for at in range(1, len(text)):
        code = text[np.uintp(at)]
        if code == ab.END or (code < LAST and kinds[code] == SPACE):
            if at > start:
                words = _emit(runs, WORDS, words, int(_finish(state, at - start)), start, at)
            state, start = _U(0), at + 1
        else:
            state = _absorb(state, code)
    sizes[CHARACTERS], sizes[WORDS] = len(text), words


@step
def _read_tokens(
    text: Codes, tables: tuple[Bytes, Codes, Bytes], runs: Codes, sizes: Indices, words: Codes
) -> None:
    """Fills the runs made from tokens: letters of one script, or any other single character."""
    kinds, lowered, common = tables
    start = shapes = signs = tokens = letters = 0
    last_word = -1  # its place among the signs, while no more than one space has followed it
    while start < len(text):
        code = text[np.uintp(start)]
        kind, end = kinds[code if code < LAST else LAST], start + 1
        if kind >= DIGIT:
            shapes = _emit(runs, SHAPES, shapes, LAST if kind == EMOJI else code, start, end)
            signs = _emit(runs, PUNCTUATION, signs, code, start, end)
            if code != ord(" "):
                tokens, last_word = _emit_token(runs, tokens, (code, code, 0), start, end), -1
            start = end
            continue
        end, shapes, shape, exact, folded = _read_word(text, start, kinds, lowered, runs, shapes)
        token = _finish(folded, end - start)
        known = common[_key(_absorb(_U(TOKENS), int(token)), 1, TOKENS) & (COMMON_WIDTH - 1)]
        forms = int(token), int(exact if known else shape), min(end - start, 12)
        tokens = _emit_token(runs, tokens, forms, start, end)
        if last_word >= 0 and signs - last_word <= 2:  # a run of words is one symbol
            runs[_cell(PUNCTUATION, _END, last_word)], signs = end, last_word + 1
        else:
            last_word, signs = signs, _emit(runs, PUNCTUATION, signs, ord("w"), start, end)
        while kind > UNCASED and start < end:
            letters = _emit(runs, UNSPACED_LETTERS, letters, text[start], start, start + 1)
            start += 1
        words[0] += 1
        words[1] += known
        start = end
    sizes[SHAPES], sizes[PUNCTUATION], sizes[UNSPACED_LETTERS] = shapes, signs, letters
    sizes[TOKENS] = sizes[SKELETON] = sizes[LENGTHS] = tokens


@step
def _emit_token(runs: Codes, at: int, forms: tuple[int, int, int], start: int, end: int) -> int:
    _emit(runs, TOKENS, at, forms[0], start, end)
    _emit(runs, SKELETON, at, forms[1], start, end)
    return _emit(runs, LENGTHS, at, forms[2], start, end)


@step
def _read_word(
    text: Codes, start: int, kinds: Bytes, lowered: Codes, runs: Codes, shapes: int
) -> tuple[int, int, np.uint32, np.uint32, np.uint32]:
    """Its end, the new count of shapes, and hashes of its shape, itself and its lower case."""
    shape = exact = folded = _U(0)
    end, code = start, text[np.uintp(start)]
    first = kind = kinds[code if code < LAST else LAST]
    while kind == first or (kind <= UNCASED and first <= UNCASED):
        same, begun = kind, end
        while kind == same:
            exact = _absorb(exact, code)
            folded = _absorb(folded, lowered[code] if same == UPPER else code)
            end += 1
            code = text[np.uintp(end)] if end < len(text) else _U(ab.END)
            kind = kinds[code if code < LAST else LAST]
        shape, symbol = _absorb(shape, same), _SHAPE_OF_KIND[same]
        if same == UPPER and end - begun > 1:
            shape, symbol = _absorb(shape, LOWER), ord("B")
        shapes = _emit(runs, SHAPES, shapes, symbol, begun, end)
    return end, shapes, shape, exact, folded


@step
def _read_edges(text: Codes, runs: Codes) -> int:
    """How a post opens and closes, and its length to within half a doubling."""
    size, edges = len(text), 0
    head, tail = _U(1), _U(2)
    for length in range(1, (size - 2 if size - 2 < _EDGE else _EDGE) + 1):
        head, tail = _absorb(head, text[length]), _absorb(tail, text[size - 1 - length])
        edges = _emit(runs, EDGES, edges, int(head), 0, length + 1)
        edges = _emit(runs, EDGES, edges, int(tail), size - 1 - length, size)
    return _emit(runs, EDGES, edges, int(2 * np.log2(size)), 0, 0)
