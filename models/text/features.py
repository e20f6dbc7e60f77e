"""Hashed n-grams of characters, words, shapes and punctuation.

Each family reads a post as a run of 32-bit symbols. A symbol is one MurmurHash3 block, so each
n-gram extends the state of the one before, and its hash equals `mmh3.hash(symbols, family)`.

A branch at the end of each word would mostly be mispredicted. So loops that vectorise work out a
step for each character, and others write at every character to a place that moves by those steps.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from samehand.models.compiled import Bytes, Codes, Indices, kernel, step
from samehand.models.text import alphabet as ab
from samehand.models.text.alphabet import DIGIT, EMOJI, HAN, LAST, LOWER, SPACE, UNCASED, UPPER
from samehand.models.text.normalising import Texts

CHARACTERS, WORDS, SHAPES, PUNCTUATION, SKELETON, TOKENS, EDGES, LENGTHS = FAMILIES = range(8)
UNSPACED_LETTERS = 8  # a family that only the prefilter reads, since it skips CHARACTERS
FAMILY_SHIFT = 28  # a key is its family, then the top 28 bits of its hash
COMMON_WIDTH = 1 << 16
NO_COMMON_WORDS = np.zeros(COMMON_WIDTH, np.uint8)
LONGEST_POST = 1200  # characters read of one post, so that no post outweighs a window

_EDGE = 4
_LANES = 16
_U = np.uint32
_Integer = int | np.integer[Any]
_ALL, _UNCHANGED = _U(0xFFFFFFFF), _U(1)  # a mask, and a block that no kind has
_HALF_DOUBLINGS = (2 * np.log2(np.arange(LONGEST_POST + 1).clip(1))).astype(np.uint8)
_SHAPE_OF_KIND, _CAPITALS, _WORD = tuple(b"aAxKhTu"), ord("B"), ord("w")
_BLANK = ab.INVISIBLE + 1  # a kind of its own for " ", which is no token
_KINDS = ab.KINDS.copy()
_KINDS[ord(" ")] = _BLANK

# A post is read in the rows of one array, which begin at these places. Since they are constants,
# the compiler can see that no two rows overlap.
_ROW = LONGEST_POST + _LANES
_ROWS = range(0, 43 * _ROW, _ROW)
# For each symbol, in nine rows each, one for each family. Only spans need all starts and ends.
_SYMBOL, _START, _END = _ROWS[0:27:9]
# For each character. _RECENT has its kind, under the kinds before it, in four bits each.
_CODE = _SYMBOL + CHARACTERS * _ROW
_RECENT, _GOES_ON, _EXACT_BLOCK, _LOWER_BLOCK, _SHAPE_BLOCK, _AS_SIGN, _AS_SHAPE = _ROWS[27:34]
_TOKEN_STEP, _SIGN_STEP, _SHAPE_STEP = _ROWS[34:37]  # how far it moves the place in each run
# For each token. _SLOT is its place in `common`.
_SHAPE, _EXACT, _LOWER, _SIGN, _SLOT = _ROWS[37:42]
_STATE = _ROWS[42]  # of each n-gram's hash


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
    each = sum([most - least + 1 for least, most in chosen.tolist()])
    keys = np.empty(int((ends - texts.starts).sum()) * each + 4 * _EDGE * len(ends) + _LANES, _U)
    places = np.empty((2, len(keys) if spans else 0), _U)
    bounds, words = np.zeros(len(ends) + 1, np.intp), np.empty((len(ends), 2), _U)
    posts, rows = (texts.codes, texts.starts, ends), np.empty(_ROWS.stop, _U)
    _extract(posts, (_KINDS, ab.LOWERED, common), chosen, rows, (keys, bounds, places, words))
    keys.resize(bounds[-1], refcheck=False)
    return Grams(keys, bounds, places[:, : bounds[-1]], words)


def common_slots(words: Codes) -> Codes:
    """Returns where in `common` the words with these TOKENS keys are flagged."""
    return words & _U(COMMON_WIDTH - 1)


@step
def _block(symbol: _Integer) -> np.uint32:
    block = _U(_U(symbol) * _U(0xCC9E2D51))
    return _U(_U(_U(block << _U(15)) | _U(block >> _U(17))) * _U(0x1B873593))


@step
def _mix(state: np.uint32, block: np.uint32) -> np.uint32:
    state = _U(state ^ block)
    return _U(_U(_U(state << _U(13)) | _U(state >> _U(19))) * _U(5) + _U(0xE6546B64))


@step
def _absorb(state: np.uint32, symbol: _Integer) -> np.uint32:
    return _mix(state, _block(symbol))


@step
def _finish(state: np.uint32, length: _Integer) -> np.uint32:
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
def _cell(part: int, family: int, at: _Integer) -> np.uintp:
    return np.uintp(part + family * _ROW + at)


@step
def _emit(
    rows: Codes, family: int, at: int, symbol: _Integer, start: _Integer, end: _Integer
) -> int:
    """Puts a symbol at the end of a run of `at` symbols, and returns the run's new size."""
    rows[_cell(_SYMBOL, family, at)] = symbol
    rows[_cell(_START, family, at)], rows[_cell(_END, family, at)] = start, end
    return at + 1


@step
def _kind(rows: Codes, at: _Integer, back: int = 0) -> np.uint32:
    """The kind of a character, or of the one so far `back` from it."""
    return _U(rows[np.uintp(_RECENT + at)] >> _U(4 * back) & _U(15))


@kernel
def _extract(
    texts: tuple[Codes, Indices, Indices],
    tables: tuple[Bytes, Codes, Bytes],
    chosen: Indices,
    rows: Codes,
    grams: tuple[Codes, Indices, Codes, Codes],
) -> None:
    (codes, starts, ends), (keys, bounds, spans, words) = texts, grams
    (kinds, lowered, common), size = tables, 0
    for post in range(len(starts)):
        text = codes[starts[post] : ends[post]]
        unspaced = _read_characters(text, kinds, lowered, rows)
        tokens, signs = _split(rows, len(text))
        words[post, 0], words[post, 1] = _read_tokens(rows, tokens, common)
        for family in range(len(chosen)):
            least, most = chosen[family, 0], chosen[family, 1]
            if not most or (family == UNSPACED_LETTERS and not unspaced):
                continue
            count = _read(rows, family, len(text), tokens, signs)
            placed = _locate(rows, family, len(text)) if spans.size else family
            for order in range(1, min(most, count) + 1):
                _extend(rows, family, order, count - order + 1, keys[size:])
                if order >= least:
                    for at in range(count - order + 1 if spans.size else 0):
                        spans[0, np.uintp(size + at)] = rows[_cell(_START, placed, at)]
                        spans[1, np.uintp(size + at)] = rows[_cell(_END, placed, at + order - 1)]
                    size += count - order + 1
        bounds[post + 1] = size


@step
def _read(rows: Codes, family: int, length: int, tokens: int, signs: int) -> Any:
    """Fills a family's run, unless reading the tokens did. Returns its size."""
    if family == WORDS:
        return _read_words(rows, tokens, length)
    if family == SHAPES:
        return _read_shapes(rows, length)
    if family == EDGES:
        return _read_edges(rows, length)
    if family == UNSPACED_LETTERS:
        return _read_unspaced(rows, length)
    return length if family == CHARACTERS else signs if family == PUNCTUATION else tokens


@step
def _locate(rows: Codes, family: int, length: int) -> int:
    """Returns the family whose rows say where this one's symbols start and end, and fills them."""
    if family in (CHARACTERS, SHAPES, PUNCTUATION):
        place, steps = _ALL, _SHAPE_STEP if family == SHAPES else _SIGN_STEP
        rows[_cell(_START, family, 0)] = 0
        for at in range(length):
            place = _U(at if family == CHARACTERS else place + rows[steps + at])
            rows[_cell(_END, family, place)] = rows[_cell(_START, family, place + 1)] = at + 1
    return TOKENS if family in (SKELETON, LENGTHS) else family


@step
def _extend(rows: Codes, family: int, order: int, count: int, keys: Codes) -> None:
    """Hashes a family's n-grams of one order, from the states that the order before left."""
    for at in range(_padded(count)):
        state = rows[_STATE + at] if order > 1 else _U(family)
        state = rows[_STATE + at] = _absorb(state, rows[_cell(_SYMBOL, family, at + order - 1)])
        keys[at] = _key(state, order, family)


@step
def _read_characters(text: Codes, kinds: Bytes, lowered: Codes, rows: Codes) -> bool:
    """Fills the rows for characters. Returns whether a script without spaces may be among them."""
    recent, unspaced = _U(ab.MARK << 4 | ab.MARK), False
    for at in range(len(text)):
        code = rows[_CODE + at] = text[at]
        code = code if code < LAST else _U(LAST)
        recent = rows[_RECENT + at] = _U(recent << _U(4) | kinds[code])
        rows[_LOWER_BLOCK + at] = lowered[code]
    for at in range(_padded(len(text))):
        kind, last, earlier = _kind(rows, at), _kind(rows, at, 1), _kind(rows, at, 2)
        code, letter = rows[_CODE + at], kind < DIGIT
        rows[_EXACT_BLOCK + at] = _block(code)
        rows[_LOWER_BLOCK + at] = _block(rows[_LOWER_BLOCK + at] if kind == UPPER else code)
        # A token is letters of one script, or any other single character.
        same = letter & (kind == last)
        goes_on = same | (kind <= UNCASED) & (last <= UNCASED)
        rows[_GOES_ON + at] = _ALL * goes_on
        rows[_TOKEN_STEP + at] = (not goes_on) & (last != _BLANK)
        # Its shape has the kind of each run in it, and LOWER for a run's second capital.
        changes = (not same) | (kind == UPPER) & (earlier != UPPER)
        rows[_SHAPE_BLOCK + at] = _block(_U(LOWER) if same else kind) if changes else _UNCHANGED
        rows[_SHAPE_STEP + at] = not same
        # Among signs, a run of words is one symbol: after one blank, a word steps back to it.
        rows[_AS_SIGN + at] = _U(_WORD) if letter else code
        joins = letter & (last == _BLANK) & (earlier < DIGIT)
        rows[_SIGN_STEP + at] = _ALL if joins else _U((not letter) | (last >= DIGIT))
        unspaced |= bool(letter & (kind >= HAN))
    return unspaced


@step
def _split(rows: Codes, length: int) -> tuple[Any, Any]:
    """Hashes each token, its lower case and its shape, and fills the run of punctuation.

    Returns how many tokens and signs there are. A blank's place is taken by the next token.
    """
    exact = lower = shape = size = _U(0)
    token = sign = _ALL  # one before the first
    for at in range(length):
        token, sign = _U(token + rows[_TOKEN_STEP + at]), _U(sign + rows[_SIGN_STEP + at])
        goes_on, block = rows[_GOES_ON + at], rows[_SHAPE_BLOCK + at]
        exact = rows[_EXACT + token] = _mix(_U(exact & goes_on), rows[_EXACT_BLOCK + at])
        lower = rows[_LOWER + token] = _mix(_U(lower & goes_on), rows[_LOWER_BLOCK + at])
        changed = _mix(_U(shape & goes_on), block)
        shape = rows[_SHAPE + token] = shape if block == _UNCHANGED else changed
        size = rows[_cell(_SYMBOL, LENGTHS, token)] = _U((size & goes_on) + _U(1))
        rows[_cell(_END, TOKENS, token)] = at + 1
        rows[_SIGN + token] = rows[_cell(_SYMBOL, PUNCTUATION, sign)] = rows[_AS_SIGN + at]
    return token + (_kind(rows, length - 1) != _BLANK), sign + 1


@step
def _read_tokens(rows: Codes, tokens: int, common: Bytes) -> tuple[int, int]:
    """Fills the runs of tokens, lengths and skeletons. Counts the words, and the common ones."""
    for at in range(_padded(tokens)):
        sign, size = rows[_SIGN + at], rows[_cell(_SYMBOL, LENGTHS, at)]
        word, is_word = _finish(rows[_LOWER + at], size), sign == _WORD
        rows[_cell(_START, TOKENS, at)] = rows[_cell(_END, TOKENS, at)] - size
        rows[_cell(_SYMBOL, TOKENS, at)] = word if is_word else sign
        rows[_cell(_SYMBOL, LENGTHS, at)] = min(size, _U(12)) if is_word else _U(0)
        rows[_SHAPE + at] = rows[_SHAPE + at] if is_word else sign
        rows[_SLOT + at] = _key(_absorb(_U(TOKENS), word), 1, TOKENS) & _U(COMMON_WIDTH - 1)
    words = familiar = 0
    for at in range(tokens):
        is_word = rows[_SIGN + at] == _WORD
        known = common[rows[_SLOT + at]] & is_word
        rows[_cell(_SYMBOL, SKELETON, at)] = rows[_SHAPE + known * (_EXACT - _SHAPE) + at]
        words, familiar = words + is_word, familiar + known
    return words, familiar


@step
def _read_words(rows: Codes, tokens: int, length: int) -> int:
    """Words as spaces divide them. Each goes on from the hash of its first token."""
    words, end = 0, np.intp(0)
    for token in range(1, tokens):
        start = np.intp(rows[_cell(_START, TOKENS, token)])
        if start < end or _divides(rows, start):
            continue
        state, end = rows[_EXACT + token], np.intp(rows[_cell(_END, TOKENS, token)])
        while end < length and not _divides(rows, end):
            state, end = _mix(state, rows[np.uintp(_EXACT_BLOCK + end)]), end + 1
        if end < length:
            words = _emit(rows, WORDS, words, _finish(state, _U(end - start)), start, end)
    return words


@step
def _divides(rows: Codes, at: _Integer) -> bool:
    kind = _kind(rows, at)
    return bool((kind == SPACE) | (kind == _BLANK) | (rows[np.uintp(_CODE + at)] == ab.END))


@step
def _read_shapes(rows: Codes, length: int) -> _Integer:
    """A symbol for each run of letters of one kind, and for each other character."""
    for at in range(_padded(length)):
        kind, shape = _kind(rows, at), rows[_CODE + at]
        for letter in range(DIGIT):
            shape = _U(_SHAPE_OF_KIND[letter]) if kind == letter else shape
        capitals = (kind == UPPER) & (_kind(rows, at, 1) == UPPER)
        rows[_AS_SHAPE + at] = _U(_CAPITALS) if capitals else _U(LAST) if kind == EMOJI else shape
    place = _ALL
    for at in range(length):
        place = _U(place + rows[_SHAPE_STEP + at])
        rows[_cell(_SYMBOL, SHAPES, place)] = rows[_AS_SHAPE + at]
    return place + 1


@step
def _read_unspaced(rows: Codes, length: int) -> int:
    letters = 0
    for at in range(length):
        _emit(rows, UNSPACED_LETTERS, letters, rows[_CODE + at], at, at + 1)
        letters += bool((_kind(rows, at) >= HAN) & (_kind(rows, at) < DIGIT))
    return letters


@step
def _read_edges(rows: Codes, size: int) -> int:
    """How a post opens and closes, and its length to within half a doubling."""
    head, tail, edges = _U(1), _U(2), 0
    for length in range(1, min(size - 2, _EDGE) + 1):
        head = _mix(head, rows[_EXACT_BLOCK + length])
        tail = _mix(tail, rows[np.uintp(_EXACT_BLOCK + size - 1 - length)])
        edges = _emit(rows, EDGES, edges, head, 0, length + 1)
        edges = _emit(rows, EDGES, edges, tail, size - 1 - length, size)
    return _emit(rows, EDGES, edges, _HALF_DOUBLINGS[size], 0, 0)
