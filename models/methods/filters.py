"""Rocha et al.'s filters: a post needs four words, and must be in the usual language."""

from collections import Counter
from collections.abc import Sequence

from samehand.models.methods.extra import optional
from samehand.models.methods.writing import PLACEHOLDERS, Writing

LEAST_WORDS = 4
_SAMPLE = 300


def usual_language(posts: Sequence[Writing]) -> str:
    """Return the commonest language in a sample of the posts."""
    sample = posts[:: len(posts) // _SAMPLE + 1]
    return Counter(map(_language, sample)).most_common(1)[0][0]


def passes(post: Writing, language: str) -> bool:
    """Say whether a post is long enough, and in the language."""
    words = sum(word not in PLACEHOLDERS for word in post.words)
    return words >= LEAST_WORDS and _language(post) == language


def _language(post: Writing) -> str:
    return str(optional("py3langid").classify(post.text)[0])
