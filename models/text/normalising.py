"""Normalising: what is not style becomes a mark, and what is not the writer's own is removed.

Links, mentions, hashtags, numbers, dates and times become marks. Quoted lines, reposted text and
invisible characters go, and look-alike letters return to their word's script. Case, punctuation,
spelling, spacing and emoji stay.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import Bytes, Codes, Flags, Indices, kernel, step
from samehand.models.text import alphabet as ab
from samehand.models.text.alphabet import DIGIT, EMOJI, LAST, MARK, SPACE, UNCASED

_signed: Callable[[np.uint32 | np.uintp], int] = cast(
    Any, np.intp
)  # in a kernel, `int` keeps it unsigned
# A call of `ord` in a kernel is slow to compile.
_AT, _HASH, _SLASH, _DOT, _COLON, _DASH, _UNDERSCORE, _QUOTE, _NEWLINE, _BLANK = b"@#/.:-_>\n "
_A, _Z, _W, _R, _T, _ZERO, _WIDE_ZERO, _JOINER = map(ord, "azwRT0０\u200d")
_LONGEST_HOST = 64
_OPENS = ab.KINDS == DIGIT  # which codes may open a mark, or end the text
_OPENS[[ab.END, _AT, _HASH, _SLASH, _DOT, _QUOTE]] = True


@dataclass(frozen=True)
class Texts:
    """Normalised posts. Post `i` is `codes[starts[i] : ends[i]]`, framed by START and END."""

    codes: Codes
    origins: Codes  # where each code stood in its post's original text
    starts: Indices
    ends: Indices
    fingerprints: NDArray[np.uint64]  # zero for a post with no words of its own

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, indices: Sequence[int] | Indices) -> "Texts":
        """Returns the chosen posts, which share these ones' codes."""
        at = np.asarray(indices, np.intp)
        return Texts(
            self.codes, self.origins, self.starts[at], self.ends[at], self.fingerprints[at]
        )

    def text(self, start: int, end: int) -> str:
        """Returns a run of the codes as a string."""
        return self.codes[start:end].tobytes().decode("utf-32-le")


def prepare(texts: Sequence[str], *, origins: bool = True) -> Texts:
    """Normalises a batch, in time linear in its length. It is quicker without `origins`."""
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    sizes = np.fromiter(map(len, encoded), np.intp, len(encoded))
    data, ends = np.frombuffer(bytearray().join(encoded), np.uint8), sizes.cumsum()
    return prepare_utf8(data, ends - sizes, ends, origins=origins)


def prepare_utf8(data: Bytes, starts: Indices, ends: Indices, *, origins: bool = False) -> Texts:
    """Normalises the posts `data[starts[i] : ends[i]]`, each of which must be valid UTF-8."""
    sizes = ends - starts + 2
    codes = np.empty(sizes.sum(), np.uint32)
    places = np.empty(len(codes) if origins else sizes.max(initial=0), np.uint32)
    bounds, prints = np.zeros(len(sizes) + 1, np.intp), np.empty(len(sizes), np.uint64)
    tables = ab.KINDS, _OPENS, ab.PLAIN, ab.SIDES, ab.TWINS
    _normalise((data, starts, ends), tables, (codes, places, bounds, prints))
    codes.resize(bounds[-1], refcheck=False)
    places.resize(len(codes) if origins else 0, refcheck=False)
    return Texts(codes, places, bounds[:-1], bounds[1:], prints)


@kernel
def _normalise(
    posts: tuple[Bytes, Indices, Indices],
    tables: tuple[Bytes, Flags, Codes, Bytes, Codes],
    out: tuple[Codes, Codes, Indices, NDArray[np.uint64]],
) -> None:
    """Decodes each post, and then rewrites it in place: no step makes a text longer."""
    (data, starts, ends), (codes, origins, bounds, prints) = posts, out
    kinds, opens, plain, sides, twins = tables
    for post in range(len(starts)):
        text = codes[bounds[post] :]
        origin = origins[bounds[post] if len(origins) == len(codes) else 0 :]
        size, seen = _reveal(data[starts[post] : ends[post]], text, origin, kinds, plain, sides)
        if seen & (1 << ab.FOREIGN_TWIN | 1 << ab.CYRILLIC):
            _fold_twins(text[:size], sides, twins)
        size = _mark(text[:size], origin, kinds, opens)
        bounds[post + 1] = bounds[post] + size
        prints[post] = _fingerprint(text[:size], kinds)


@step
def _at(table: Bytes | Codes | Flags, code: int) -> int:
    return table[np.uint32(code if code < LAST else LAST)]  # type: ignore[no-any-return]


@step
def _reveal(
    data: Bytes, text: Codes, origin: Codes, kinds: Bytes, plain: Codes, sides: Bytes
) -> tuple[int, int]:
    """Decodes and frames a post, less what cannot be seen. Returns its size and the sides used."""
    size, seen, read, at = 1, 0, 0, 0
    text[0], origin[0] = ab.START, 0
    while at < len(data):
        code, at = _signed(data[np.uintp(at)]), at + 1
        if not 32 <= code < 127:  # printable ASCII stays as it is
            code, at = _decode(data, code, at)
            if code < LAST:
                if code != _JOINER or _at(kinds, text[size - 1]) != EMOJI:
                    code = _signed(plain[np.uintp(code)])
                seen |= 1 << sides[np.uintp(code)]
            elif code >> 16 == 0xE:  # tags and variation selectors
                code = 0
            if not code:
                read += 1
                continue
        text[np.uintp(size)], origin[np.uintp(size)] = code, read
        size, read = size + 1, read + 1
    text[size], origin[size] = ab.END, read
    return size + 1, seen


@step
def _decode(data: Bytes, lead: int, at: int) -> tuple[int, int]:
    """The character whose first byte, `lead`, stood before `at`, and where the next begins."""
    if lead < 0x80:
        return lead, at
    code = lead << 6 | _signed(data[np.uintp(at)]) & 0x3F
    if lead < 0xE0:
        return code & 0x7FF, at + 1
    code = code << 6 | _signed(data[np.uintp(at + 1)]) & 0x3F
    if lead < 0xF0:
        return code & 0xFFFF, at + 2
    return (code << 6 | _signed(data[np.uintp(at + 2)]) & 0x3F) & 0x1FFFFF, at + 3


@step
def _fold_twins(text: Codes, sides: Bytes, twins: Codes) -> None:
    """Gives each look-alike letter the script of its word or, failing that, of its post."""
    lean = cyrillic = 0
    for code in text:
        side = _at(sides, code)
        lean += (side == ab.LATIN) - (side == ab.CYRILLIC or side == ab.FOREIGN)
        cyrillic += (side == ab.CYRILLIC) - (side == ab.FOREIGN)
    usual = 1 << (ab.LATIN if lean >= 0 else ab.CYRILLIC if cyrillic > 0 else ab.FOREIGN)
    start = seen = 0
    for end in range(len(text)):
        side = _at(sides, text[end])
        if side != ab.NEITHER:
            seen |= (side < ab.LATIN_TWIN) << side
            continue
        script = seen if seen else usual
        for at in range(start, end):
            side = _at(sides, text[at])
            if (script == 1 << ab.LATIN and side == ab.FOREIGN_TWIN) or (
                script == 1 << ab.CYRILLIC and side == ab.LATIN_TWIN
            ):
                text[at] = twins[text[at]]
        start, seen = end + 1, 0


@step
def _mark(text: Codes, origin: Codes, kinds: Bytes, opens: Flags) -> int:
    """Replaces what is not style by marks, and returns the new size."""
    last = len(text) - 1
    size = at = 1
    cut = False
    while at < last:
        size, at = _copy_plain(text, origin, opens, np.uintp(size), np.uintp(at))
        if at == last:
            break
        code, first, after = _signed(text[np.uintp(at)]), at, at + 1
        if _at(kinds, code) == DIGIT:
            code, after = _number(text, at, kinds)
        elif code in (_AT, _HASH):
            after = _name_end(text, at, _at(kinds, text[size - 1]), kinds)
            if after > at + 1:
                if code == _AT and _ends_in_repost_sign(text, size, kinds):
                    size, cut = size - 3, True
                    break
                code = ab.MENTION if code == _AT else ab.HASHTAG
        elif code in (_SLASH, _DOT):
            start = _link_start(text, size, at)
            if start < size:
                code, first, size, after = ab.LINK, start, start, _link_end(text, at, kinds)
        elif code == _QUOTE and _opens_quote(text[size - 1], _at(kinds, text[after]), text[after]):
            while at < last and text[at] != _NEWLINE:
                at += 1
            at += 1
            while at < last and text[at] == _NEWLINE:
                at += 1
            cut = at >= last
            continue
        text[np.uintp(size)], origin[np.uintp(size)] = code, origin[np.uintp(first)]
        size, at = size + 1, after
    while cut and _at(kinds, text[size - 1]) == SPACE:
        size -= 1
    origin[size] = origin[size - 1] + 1 if cut else origin[last]
    text[size] = ab.END
    return size + 1


@step
def _copy_plain(
    text: Codes, origin: Codes, opens: Flags, size: np.uintp, at: np.uintp
) -> tuple[int, int]:
    """Copies to the output up to a code that may open a mark. Returns both places."""
    while not _at(opens, text[at]):
        text[size], origin[size] = text[at], origin[at]
        size, at = size + np.uintp(1), at + np.uintp(1)
    return _signed(size), _signed(at)


@step
def _number(text: Codes, start: int, kinds: Bytes) -> tuple[int, int]:
    """The mark for the number, time or date that begins at `start`, and where it ends."""
    end = start
    while _at(kinds, text[end]) == DIGIT:
        end += 1
    sign, at, lengths = text[end], end, end - start  # each part's length is a decimal digit
    while lengths < 100 and text[at] == sign and _at(kinds, text[at + (sign != ab.END)]) == DIGIT:
        part = at = at + 1
        while _at(kinds, text[at]) == DIGIT:
            at += 1
        lengths = lengths * 10 + (at - part if at - part < 9 else 9)
    if end - start <= 4:
        if sign == _COLON and lengths in (12, 22, 122, 222):
            return ab.TIME, at
        if sign in (_DASH, _DOT, _SLASH) and lengths in (422, 224, 124, 214, 114):
            return ab.DATE, at
        if sign == _SLASH and lengths in (222, 122, 212, 112):
            return ab.DATE, at
    return _WIDE_ZERO if text[start] >> 8 == 0xFF else _ZERO, end


@step
def _name_end(text: Codes, sign: int, kind_before: int, kinds: Bytes) -> int:
    """Where the mention or hashtag that opens at `sign` ends: just after it, if there is none."""
    at, mention = sign + 1, text[sign] == _AT
    if kind_before <= UNCASED or kind_before == DIGIT:
        return at
    if not mention and _at(kinds, text[at]) == DIGIT and _at(kinds, text[at + 1]) >= DIGIT:
        return at  # "#1" is a number
    ascii_only = mention and text[at] < 128
    while True:
        code = text[at]
        joins = mention and at > sign + 1 and code in (_DASH, _DOT, _AT)  # inside a handle
        if joins:
            code = text[at + 1]
        kind = _at(kinds, code)
        if not (code == _UNDERSCORE or kind <= DIGIT) or (ascii_only and UNCASED < kind < DIGIT):
            return at
        at += 1


@step
def _ends_in_repost_sign(text: Codes, size: int, kinds: Bytes) -> bool:
    return bool(
        size > 3
        and text[size - 3] == _R
        and text[size - 2] == _T
        and text[size - 1] == _BLANK
        and _at(kinds, text[size - 4]) > DIGIT
    )


@step
def _opens_quote(before: int, kind_after: int, after: int) -> bool:
    """A line that opens with ">", unless it is a face such as ">_<"."""
    opens_line = before == ab.START or before == _NEWLINE
    return opens_line and (kind_after <= SPACE or after in (34, 62, 64, 0x201C))  # " > @ “


@step
def _link_start(text: Codes, size: int, at: int) -> int:
    """Where in the output, `text[:size]`, a link began, if the sign at `at` shows one."""
    slash, start = text[at] == _SLASH, size
    if not slash:
        www = size > 3 and text[size - 1] == text[size - 2] == text[size - 3] == _W
        return size - 3 if www and _is_letter(text[at + 1]) else size
    if text[size - 1] == _COLON and text[at + 1] == _SLASH:
        start -= 1
        while _is_letter(text[start - 1]) and size - start < _LONGEST_HOST:
            start -= 1
        return start
    dot = size
    while size - start < _LONGEST_HOST:
        code = text[start - 1]
        if not (_is_letter(code) or code in (_DASH, _DOT, _ZERO)):
            break
        start -= 1
        if code == _DOT and dot == size:
            dot = start
    named = start < dot < size - 2 and _is_letter(text[size - 1]) and text[dot - 1] != _DOT
    return start if named else size


@step
def _is_letter(code: int) -> bool:
    return _A <= code | 32 <= _Z


@step
def _link_end(text: Codes, at: int, kinds: Bytes) -> int:
    end = at
    while end < len(text) - 1 and text[end] < 0x2E80 and kinds[text[end]] != SPACE:
        end += 1
    while end > at + 1 and text[end - 1] in (33, 34, 41, 44, 63):  # ! " ) , ? close the sentence
        end -= 1
    return end


@step
def _fingerprint(text: Codes, kinds: Bytes) -> np.uint64:
    """A hash of the text, or zero if there is nothing but spaces and marks."""
    for code in text:
        if _at(kinds, code) != SPACE and _at(kinds, code) != MARK:
            break
    else:
        return np.uint64(0)
    total = np.uint64(0)
    for at in range(len(text)):  # a sum, and not a chain, so that it vectorises
        mixed = np.uint64(at << 21 | text[at]) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        total += mixed ^ mixed >> np.uint64(32)
    return total | np.uint64(1)
