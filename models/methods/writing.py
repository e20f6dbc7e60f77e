"""A normalised post, which is analysed at most once however many methods read it."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samehand.models.methods.extra import optional
from samehand.models.records import Post
from samehand.models.text import alphabet as ab
from samehand.models.text.normalising import prepare

LONGEST_POST = 6000  # characters read of one post
PLACEHOLDERS = {
    chr(ab.LINK): "URL",
    chr(ab.MENTION): "REF",
    chr(ab.HASHTAG): "TAG",
    chr(ab.DATE): "DAT",
    chr(ab.TIME): "TIM",
}

_OPENING, _CLOSING = 200, 100
_PLACEHOLDER = f"[{''.join(PLACEHOLDERS)}]"
_HAN, _HIRAGANA, _KATAKANA = "\u3005\u3400-\u9fff", "\u3041-\u309f", "\u30a1-\u30fa\u30fc"
_LETTERS = rf"[^\W{_HAN}{_HIRAGANA}{_KATAKANA}]+"
_WORD = rf"[{_HAN}]+|[{_HIRAGANA}]+|[{_KATAKANA}]+|{_LETTERS}(?:['’]{_LETTERS})?"
_FACE = r"[:;=][-']?[()DPp|/](?!\w)|<0"  # the normaliser makes "<0" of "<3"
_EMOJI = "[\u2600-\u27bf\U0001f000-\U0001faff]"
_WORDS = re.compile(f"{_WORD}|{_PLACEHOLDER}")
_TOKENS = re.compile(rf"{_FACE}|{_WORD}|\S")
_EMOTICON = re.compile(f"{_FACE}|{_EMOJI}")
_KANA = re.compile(f"[{_HIRAGANA}{_KATAKANA}]")
_SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|(?<=[。！？])(?![。！？])|\n+")


@dataclass(eq=False)
class Writing:
    """A post with its normalised text. Each analysis is made when first asked for."""

    post: Post
    text: str
    keys: dict[str, NDArray[np.uint64]] = field(default_factory=dict)  # n-grams, by family

    @functools.cached_property
    def words(self) -> list[str]:
        """Words and placeholders. In Japanese a run of one script is a word."""
        return _WORDS.findall(self.text)

    @functools.cached_property
    def sentences(self) -> list[str]:
        """The text, cut at the ends of sentences and lines."""
        return [part for part in map(str.strip, _SENTENCE_END.split(self.text)) if part]

    @functools.cached_property
    def morphemes(self) -> list[list[str]]:
        """For each sentence: MeCab's morphemes in Japanese, and otherwise words and signs."""
        if _KANA.search(self.text):
            return [[one.surface for one in _mecab()(part)] for part in self.sentences]
        return [_TOKENS.findall(part) for part in self.sentences]

    @functools.cached_property
    def tags(self) -> list[str]:
        """Parts of speech, with tags of their own for placeholders and emoticons."""
        if _KANA.search(self.text):
            tagged = [(one.surface, "-".join(one.feature[:2])) for one in _mecab()(self.text)]
        else:
            tagged = optional("textblob.en").parser.find_tags(_TOKENS.findall(self.text))
        return [
            PLACEHOLDERS.get(token[0]) or ("EMO" if _EMOTICON.match(token) else tag)
            for token, tag in tagged
        ]


def normalised(posts: Sequence[Post]) -> list[Writing]:
    """Normalise one account's posts, dropping repeats and those with no words of their own."""
    texts = prepare([post.text[:LONGEST_POST] for post in posts])
    prints, firsts = np.unique(texts.fingerprints, return_index=True)
    return [
        Writing(posts[at], texts.text(texts.starts[at] + 1, texts.ends[at] - 1).strip())
        for at in sorted(firsts[prints != 0].tolist())
    ]


def excerpts(posts: Sequence[Writing]) -> list[Writing]:
    """Cut long posts to how they open and close, for commands that must answer in seconds."""
    return [
        Writing(one.post, f"{one.text[:_OPENING]}\n{one.text[-_CLOSING:]}")
        if len(one.text) > _OPENING + _CLOSING
        else one
        for one in posts
    ]


@functools.cache
def _mecab() -> Any:
    return optional("fugashi").GenericTagger(optional("ipadic").MECAB_ARGS)
