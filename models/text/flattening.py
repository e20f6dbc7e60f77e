"""Flattening: takes case or punctuation out of normalised posts, and sees where there is none."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import Bytes, Codes, Indices, kernel, step
from samehand.models.text import alphabet as ab
from samehand.models.text.alphabet import DIGIT, EMOJI, LAST, LOWER, SIGN, SPACE, UPPER
from samehand.models.text.normalising import Texts

_SMALL, _CAPITAL, _SIGN, _CASED = (1 << 8 * place for place in range(4))
_BLANK = ord(" ")
_IS_SIGN = (ab.KINDS == SIGN) | (ab.KINDS == EMOJI)

_BITS = np.uint16(1) << np.where(_IS_SIGN, SIGN, ab.KINDS)  # one for each kind
_BITS[0xFE0F] = 0  # the emoji selector cannot be seen, and outlasts a tool that strips emoji
_LETTERS = (1 << DIGIT) - 1

_WITHOUT_SIGNS = np.where(_IS_SIGN, 0, ab.LOWERED)
_WITHOUT_SIGNS[ab.KINDS == SPACE] = _BLANK


class Traits(NamedTuple):
    """How many of each run's posts have each trait."""

    small_letters: Bytes
    capitals: Bytes
    signs: Bytes  # punctuation, symbols or emoji
    cased: Bytes  # the first letter is of a script that has case

    @staticmethod
    def of(sums: Codes) -> "Traits":
        """Unpacks sums of `traits`, each over fewer than 256 posts."""
        return Traits(*np.ascontiguousarray(sums, "<u4").view(np.uint8).reshape(-1, 4).T)


def traits(texts: Texts) -> Codes:
    """Returns each post's `Traits`, a byte for each, so that one sum counts them all."""
    found = np.empty(len(texts), np.uint32)
    _find_traits(texts.codes, texts.starts, texts.ends, _BITS, found)
    return found


def flattened(texts: Texts, *, signs: bool) -> Texts:
    """Returns the posts in lower case, and without punctuation or emoji unless `signs` stay."""
    sizes = texts.ends - texts.starts
    ends, codes = sizes.cumsum(), np.empty(sizes.sum(), np.uint32)
    starts, table = ends - sizes, ab.LOWERED if signs else _WITHOUT_SIGNS
    _flatten((texts.codes, texts.starts, texts.ends), table, signs, (codes, starts, ends))
    return Texts(codes, codes[:0], starts, ends, texts.fingerprints)


@kernel
def _find_traits(
    codes: Codes, starts: Indices, ends: Indices, bits: NDArray[np.uint16], found: Codes
) -> None:
    for post in range(len(starts)):
        text, first, seen = codes[starts[post] : ends[post]], 0, 0
        for code in text:
            first |= bits[code if code < LAST else np.uint32(LAST)]
            if first & _LETTERS:
                break
        for code in text:  # to stop early would spoil the processor's reading ahead
            seen |= bits[code if code < LAST else np.uint32(LAST)]
        letters = _SMALL * (seen >> LOWER & 1) | _CAPITAL * (seen >> UPPER & 1)
        cased = _CASED * ((first >> LOWER | first >> UPPER) & 1)
        found[post] = letters | _SIGN * (seen >> SIGN & 1) | cased


@kernel
def _flatten(
    texts: tuple[Codes, Indices, Indices],
    table: Codes,
    signs: bool,
    out: tuple[Codes, Indices, Indices],
) -> None:
    (codes, starts, ends), (flat, firsts, lasts) = texts, out
    for post in range(len(starts)):
        text, own = codes[starts[post] : ends[post]], flat[firsts[post] : lasts[post]]
        for at in range(len(text)):
            own[at] = table[text[at]] if text[at] < LAST else text[at]
        if not signs:
            lasts[post] = firsts[post] + _close_up(own)


@step
def _close_up(text: Codes) -> np.uintp:
    """Drops zeros, and every blank but one between words. Returns the new size."""
    size, last = np.uintp(1), np.uint32(_BLANK)
    for code in text[1:-1]:
        text[size] = code
        size += np.uintp((code != 0) & ((code != _BLANK) | (last != _BLANK)))
        last = code if code else last
    size -= np.uintp(text[size - np.uintp(1)] == _BLANK)
    text[size] = ab.END
    return size + 1
