"""Puts an n-gram into words."""

import re

from samehand.models.text import alphabet as ab
from samehand.models.text import features as ft

_SHOWN = {
    ab.START: "",
    ab.END: "",
    ab.LINK: "[link]",
    ab.MENTION: "[mention]",
    ab.HASHTAG: "[hashtag]",
    ab.DATE: "[date]",
    ab.TIME: "[time]",
    ord("0"): "[number]",
    ord("０"): "[full-width number]",
    ord("\n"): "↵",
    ord("\t"): "⇥",
    0xA0: "[no-break space]",
    0xFE0F: "[emoji-style mark]",
    0x3000: "[full-width space]",
}
_SHAPES = {ab.LOWER: "a", ab.UPPER: "A", ab.UNCASED: "[letters]", ab.UNSPACED: "[letters]"}
_SHAPES |= {ab.HAN: "[kanji]", ab.HIRAGANA: "[hiragana]", ab.KATAKANA: "[katakana]"}
_SHAPES |= {ab.EMOJI: "[emoji]"}
_ANY_WORDS = "[words]"
_WORDS = re.compile(r"[^\W\d_]+(?: ?[^\W\d_]+)*")


def describe(family: int, text: str) -> str:
    """Words the n-gram that a normalised `text` shows, or returns "" if it would mean nothing."""
    opens, closes = text[:1] == chr(ab.START), text[-1:] == chr(ab.END)
    kinds = [int(ab.KINDS[min(ord(letter), ab.LAST)]) for letter in text]
    if family == ft.LENGTHS or not text or (family == ft.SKELETON and min(kinds) < ab.DIGIT):
        return ""
    if family in (ft.CHARACTERS, ft.EDGES) and min(kinds) <= ab.UNCASED:
        return ""  # a piece of a word
    verb = ""
    if family == ft.SHAPES and min(kinds) < ab.DIGIT:
        shapes = "".join(_SHAPES.get(kind, one) for kind, one in zip(kinds, text, strict=True))
        text, verb = re.sub(r"(a|AA|\[\w+\])(?:\1|(?<=AA)A)+", r"\1", shapes), "the shape "
        if min(kinds) == ab.LOWER and set(text) <= {"a", " "}:
            return ""
    elif family == ft.PUNCTUATION:
        text = _WORDS.sub(_ANY_WORDS, text)
    shown = text.translate(_SHOWN).replace("  ", " ␣")
    if not shown.replace(_ANY_WORDS, "").strip():
        return "ends with no punctuation" if closes and shown == _ANY_WORDS and not opens else ""
    place = {(1, 1): "posts only", (1, 0): "opens with", (0, 1): "ends with", (0, 0): "writes"}
    return f"{place[opens, closes]} {verb}“{shown}”{_condition(family, kinds)}"


def _condition(family: int, kinds: list[int]) -> str:
    """Where a family counts more or fewer places than a search for the text would find."""
    if family == ft.WORDS:
        return " set off by spaces"
    if family != ft.TOKENS or min(kinds) >= ab.DIGIT:
        return ""
    if any(ab.HAN <= kind < ab.DIGIT for kind in (kinds[0], kinds[-1])):
        return " with no more of its script attached"
    return ", capitals aside" if {ab.LOWER, ab.UPPER} & {*kinds} else ""
