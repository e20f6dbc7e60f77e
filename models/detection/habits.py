"""Puts n-grams into a moderator's words. One that a reader could not check gets none."""

import re

import mmh3

from samehand.models.text import alphabet as ab
from samehand.models.text import features as ft

FAMILIES = ft.CHARACTERS, ft.WORDS, ft.TOKENS  # whose n-grams may be quoted as they stand
ORDERS = ft.orders(  # all that any habit is made of
    {one: tuple(ft.ALL_ORDERS[one]) for one in (ft.CHARACTERS, ft.SHAPES, ft.TOKENS)}
    | {ft.WORDS: (1, 1), ft.PUNCTUATION: (2, 3)}
)

_START, _END, _LINK, _MENTION, _TAG = map(chr, (ab.START, ab.END, ab.LINK, ab.MENTION, ab.HASHTAG))
_EMOJI = chr(ab.LAST)  # among shapes
_SIGNS = {
    ".": "a full stop",
    ",": "a comma",
    "!": "an exclamation mark",
    "?": "a question mark",
    ":": "a colon",
    ";": "a semicolon",
}
_NAMES = _SIGNS | {
    "'": "a straight apostrophe",
    "’": "a curly apostrophe",
    '"': "straight quotation marks",
    "“": "curly quotation marks",
    "(": "an opening bracket",
    ")": "a closing bracket",
    "-": "a hyphen",
    " - ": "a hyphen as a dash",
    "..": "two or more dots in a row",
    "...": "three or more dots in a row",
    "…": "the one-character ellipsis “…”",
    "!!": "two or more exclamation marks",
    "??": "two or more question marks",
    "。": "a full stop “。”",
    "、": "a comma “、”",
    "！": "a full-width “！”",
    "？": "a full-width “？”",
    "０": "full-width digits",
    "0": "a number in digits",
    "  ": "two spaces in a row",
    "\n": "a line break",
    "\n\n": "a blank line",
    "\u3000": "a full-width space",
    _LINK: "a link",
    _MENTION: "a mention",
    _TAG: "a hashtag",
}
_STAND_INS = {_LINK: "[link]", _MENTION: "[mention]", _TAG: "[hashtag]", "0": "[number]"}
_VERBS = {(1, 1): "posts only", (1, 0): "starts with", (0, 1): "ends with", (0, 0): "uses"}
_QUOTABLE = re.compile(r"\S(?:.*\S)?")
_CONTRACTION = re.compile(r"[^\W\d_]+['’][^\W\d_]+")


def _keys(family: int, wordings: dict[str, str]) -> dict[int, str]:
    """Hashes runs of a family's symbols, as `features.extract` does."""
    hashes = (mmh3.hash(run.encode("utf-32-le"), family, signed=False) for run in wordings)
    keys = (one >> 32 - ft.FAMILY_SHIFT | family << ft.FAMILY_SHIFT for one in hashes)
    return dict(zip(keys, wordings.values(), strict=True))


# Among shapes, "a" is a run of small letters, "A" one capital and "B" several.
_SHAPES = {
    f"{_START}a": "starts in lower case",
    f"{_START}A": "starts with a capital",
    f"{_START}B": "starts with several capitals",
    " B ": "puts a word in capitals mid-sentence",
    "a Aa": "capitalises a word mid-sentence",
    f"{_MENTION} a": "goes on in lower case after a mention",
    f"{_MENTION} A": "goes on with a capital after a mention",
    f"{_EMOJI}{_END}": "ends with an emoji",
    f" {_EMOJI}": "puts a space before an emoji",
    f"a{_EMOJI}": "leaves no space before an emoji",
    **{f"{sign} a": f"goes on in lower case after {_SIGNS[sign]}" for sign in ".!?:"},
    **{f"{sign} A": f"goes on with a capital after {_SIGNS[sign]}" for sign in ".,!?:"},
}
# Among punctuation, "w" is a run of words.
_PUNCTUATION = {
    f"w{_END}": "ends on a word, with no punctuation",
    **{f"w{sign}w": f"leaves no space after {name}" for sign, name in _SIGNS.items()},
    **{f"w {sign}": f"puts a space before {_SIGNS[sign]}" for sign in ".,!?"},
}
_CHARACTERS = {
    f"{_START * opens}{sign}{_END * closes}": f"{verb} {name}"
    for sign, name in _NAMES.items()
    for (opens, closes), verb in _VERBS.items()
    if not (opens and closes)
} | {".  ": "puts two spaces after a full stop"}

PATTERNS = _keys(ft.SHAPES, _SHAPES) | _keys(ft.PUNCTUATION, _PUNCTUATION)
PATTERNS |= _keys(ft.CHARACTERS, _CHARACTERS)
STOPS = _keys(ft.CHARACTERS, {f"{stop}{_END}": stop for stop in ".。"})
NO_STOP = "never ends with a full stop"


def describe(family: int, text: str, before: str = "", after: str = "") -> str:
    """Words the n-gram that a normalised `text` shows, or returns "" if it is no visible habit.

    `before` and `after` are the characters around it. Those in `PATTERNS` have their words there.
    """
    if family == ft.CHARACTERS and text.lower() != text.upper():
        return ""  # a piece of a word, as most are
    verb = _VERBS[text[:1] == _START, text[-1:] == _END]
    text = text.strip(_START + _END)
    kinds = {ab.KINDS.item(min(ord(letter), ab.LAST)) for letter in text}
    if not _QUOTABLE.fullmatch(text) or text[0] == "\ufe0f" or text in _NAMES:
        return ""
    spaced, unspaced = min(kinds) <= ab.UNCASED, any(ab.HAN <= one < ab.DIGIT for one in kinds)
    if family == ft.WORDS:  # other families split a contraction, and fold the case of "i"
        if text == "i":
            return "writes “i” in lower case"
        return f"writes “{text}”" if _CONTRACTION.fullmatch(text) else ""
    if family == ft.TOKENS:
        is_piece = {before, after} & {*"'’0&"} or (len(text) == 1 and "." in (before, after))
        if not spaced or unspaced or is_piece or not _are_words(text):
            return ""  # as of "don't", "4th" or "U.S."
        return f"{verb} {'the words' if ' ' in text else 'the word'} “{text.lower()}”"
    if spaced or (unspaced and verb == "uses" and len(text) < 3):
        return ""  # a piece of a word
    if (ab.MARK in kinds or ab.DIGIT in kinds) and (unspaced or not {*text} - {*_STAND_INS, " "}):
        return ""
    shown = "".join(_STAND_INS.get(one, one) for one in text)
    return f"{verb} “{shown}”" if shown.isprintable() else ""


def _are_words(text: str) -> bool:
    return all(ab.KINDS.item(min(ord(one), ab.LAST)) <= ab.UNCASED or one == " " for one in text)
