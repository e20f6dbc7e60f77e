"""Flattening: takes case or punctuation out of normalised posts, and sees where there is none."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Bytes, Codes, Indices, kernel, step
from samehand.models.text import alphabet as ab
from samehand.models.text.alphabet import DIGIT, EMOJI, LAST, LOWER, SIGN, SPACE, UPPER
from samehand.models.text.normalising import Texts

_SMALL, _CAPITAL, _SIGN, _CASED = (1 << 8 * place for place in range(4))
_ALL_SEEN = 1 << LOWER | 1 << UPPER | 1 << SIGN
_EMOJI_SELECTOR = 0xFE0F  # it cannot be seen, and outlasts a tool that strips emoji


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
    _find_traits(texts.codes, texts.starts, texts.ends, ab.KINDS, found)
    return found


def flattened(texts: Texts, *, signs: bool) -> Texts:
    """Returns the posts in lower case, and without punctuation or emoji unless `signs` stay."""
    places = np.append(0, (texts.ends - texts.starts).cumsum())
    codes, starts, ends = np.empty(places[-1], np.uint32), places[:-1], places[1:].copy()
    tables = ab.KINDS, ab.LOWERED
    _flatten((texts.codes, texts.starts, texts.ends), tables, signs, (codes, starts, ends))
    return replace(texts, codes=codes, origins=codes[:0], starts=starts, ends=ends)


@step
def _kind(kinds: Bytes, code: int) -> int:
    return kinds[np.uint32(code if code < LAST else LAST)]  # type: ignore[no-any-return]


@kernel
def _find_traits(codes: Codes, starts: Indices, ends: Indices, kinds: Bytes, found: Codes) -> None:
    for post in range(len(starts)):
        text, seen, first = codes[starts[post] : ends[post]], 0, DIGIT  # seen: a bit for each kind
        for code in text:
            first = _kind(kinds, code)
            if first < DIGIT:
                break
        for code in text:
            seen |= (code != _EMOJI_SELECTOR) << _kind(kinds, code)
            if seen & _ALL_SEEN == _ALL_SEEN:
                break
        letters = _SMALL * (seen >> LOWER & 1) | _CAPITAL * (seen >> UPPER & 1)
        signs = _SIGN * ((seen >> SIGN | seen >> EMOJI) & 1)
        found[post] = letters | signs | _CASED * (first <= UPPER)


@kernel
def _flatten(
    texts: tuple[Codes, Indices, Indices],
    tables: tuple[Bytes, Codes],
    signs: bool,
    out: tuple[Codes, Indices, Indices],
) -> None:
    (codes, starts, ends), (kinds, lowered), (flat, firsts, lasts) = texts, tables, out
    for post in range(len(starts)):
        size, spaced = firsts[post], False
        for code in codes[starts[post] : ends[post]]:
            kind = _kind(kinds, code)
            if not signs and SPACE <= kind <= EMOJI:
                spaced |= kind == SPACE  # spaces between words become one, and others go
                continue
            if spaced and flat[size - 1] != ab.START and code != ab.END:
                flat[size], size = ord(" "), size + 1
            flat[size], size, spaced = lowered[code] if kind == UPPER else code, size + 1, False
        lasts[post] = size
