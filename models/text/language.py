"""A rough label for the language of a text, so that like is compared with like.

The label is the script. Text in Latin letters that lacks the background's common words is
UNFAMILIAR: some other language than the background's.
"""

import numpy as np

from samehand.models.compiled import Bytes, Codes, Flags, Indices, kernel, step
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


def scripts_of(texts: Texts) -> Indices:
    """Returns the main script of each post."""
    letters, found = np.empty(_COUNT, np.intp), np.empty(len(texts), np.intp)
    _find_scripts((texts.codes, texts.starts, texts.ends), _SCRIPTS, letters, found)
    return found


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
def _find_scripts(
    texts: tuple[Codes, Indices, Indices], scripts: Bytes, letters: Indices, found: Indices
) -> None:
    codes, starts, ends = texts
    for post in range(len(starts)):
        text, seen = codes[starts[post] : ends[post]], 0
        for code in text:
            seen |= 1 << _script(scripts, code)
        seen &= ~(1 << NO_SCRIPT)
        if seen & 1 << JAPANESE:
            seen &= ~(1 << CHINESE)
        if seen & (seen - 1):  # only several scripts need counting
            found[post] = _commonest(text, scripts, letters)
        else:
            found[post] = NO_SCRIPT
            while seen >> found[post] > 1:
                found[post] += 1


@step
def _script(scripts: Bytes, code: int) -> int:
    return scripts[np.uint32(code if code < LAST else LAST)]  # type: ignore[no-any-return]


@step
def _commonest(text: Codes, scripts: Bytes, letters: Indices) -> int:
    for script in range(_COUNT):
        letters[script] = 0
    for code in text:
        letters[_script(scripts, code)] += 2
    letters[LATIN] //= 2  # Latin names turn up in every language
    letters[JAPANESE] += letters[CHINESE] * (letters[JAPANESE] > 0)
    best = LATIN
    for script in range(LATIN, _COUNT):
        best = script if letters[script] > letters[best] else best
    return best
