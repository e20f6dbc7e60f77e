"""A rough label for the language of a text, so that like is compared with like.

The label is the script. Text in Latin letters that lacks the background's common words is
UNFAMILIAR: some other language than the background's.
"""

import numpy as np

from samehand.models.compiled import Bytes, Codes, Flags, Indices, kernel
from samehand.models.text.alphabet import DIGIT, HAN, HIRAGANA, KATAKANA, KINDS, LAST
from samehand.models.text.normalising import Texts

NO_SCRIPT, LATIN, UNFAMILIAR, JAPANESE, CHINESE = range(5)

# Where Greek, Cyrillic, Armenian, Hebrew and Arabic begin; then the scripts of India, Thai, Lao,
# Tibetan, Myanmar, Georgian, Hangul's parts, Ethiopic, and all the rest.
_BLOCKS = [0x370, 0x400, 0x530, 0x590, 0x600, *range(0x900, 0xF01, 0x80), 0x1000, 0x10A0, 0x1100]
_BLOCKS += [0x1200, 0x13A0]
_COUNT = CHINESE + 1 + len(_BLOCKS)
_LEAST_FAMILIAR = 0.35  # of the background's own share of common words; its source is not on record


def _scripts() -> Bytes:
    scripts = (CHINESE + np.searchsorted(_BLOCKS, np.arange(LAST + 1), "right")).astype(np.uint8)
    scripts[: _BLOCKS[0]] = scripts[0x1E00:0x1F00] = scripts[0xFF21:0xFF5B] = LATIN
    scripts[0x3130:0x3190] = scripts[0xAC00:0xD7B0] = scripts[0x1100]
    scripts[KINDS == HAN] = CHINESE
    scripts[(KINDS == HIRAGANA) | (KINDS == KATAKANA)] = JAPANESE
    scripts[KINDS >= DIGIT] = NO_SCRIPT
    return scripts


_SCRIPTS = _scripts()
_LETTER_WEIGHTS = np.full(_COUNT, 2)
_LETTER_WEIGHTS[[NO_SCRIPT, LATIN]] = 0, 1  # Latin names turn up in every language


def scripts_of(texts: Texts) -> Indices:
    """Returns the main script of each post."""
    letters = np.zeros((len(texts), _COUNT), np.uint32)
    _count_letters(texts.codes, texts.starts, texts.ends, _SCRIPTS, letters)
    letters[:, JAPANESE] += letters[:, CHINESE] * (letters[:, JAPANESE] > 0)
    return np.asarray((letters * _LETTER_WEIGHTS).argmax(1))


def main_scripts(scripts: Indices, owners: Indices, count: int) -> Indices:
    """Returns the script of most posts, for each of `count` owners."""
    posts = np.bincount(owners * _COUNT + scripts, minlength=count * _COUNT).reshape(count, _COUNT)
    posts[:, NO_SCRIPT] = 0
    return np.asarray(posts.argmax(1))


def agrees(scripts: Indices, main: Indices) -> Flags:
    """Returns whether posts could be in their owner's language. Short Japanese may have no kana."""
    kanji = (scripts == CHINESE) & (main == JAPANESE)
    return np.asarray((scripts == main) | (scripts == NO_SCRIPT) | kanji)


def languages(scripts: Indices, words: Codes, usual_share: float) -> Indices:
    """Refines scripts by `words`: how many words each text has, and how many are common."""
    strange = words[:, 1] < _LEAST_FAMILIAR * usual_share * words[:, 0]
    return np.where((scripts == LATIN) & strange, UNFAMILIAR, scripts)


@kernel
def _count_letters(
    codes: Codes, starts: Indices, ends: Indices, scripts: Bytes, out: Codes
) -> None:
    for post in range(len(starts)):
        for code in codes[starts[post] : ends[post]]:
            out[post, scripts[min(code, LAST)]] += 1
