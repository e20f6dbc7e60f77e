"""Cuts out what a writer pastes into post after post: footers, templates and campaign hashtags.

Whoever uses the same app or joins the same campaign has the same text, so it is not style.
"""

import numpy as np
from numpy.typing import NDArray

from samehand.models.compiled import Codes, Flags, Indices, kernel, step
from samehand.models.text.alphabet import END, HASHTAG
from samehand.models.text.normalising import Texts

# These cut the footers and templates of `benchmarks.quality traps`. The other values
# that were tried are not on record.
_PASSAGE = 20  # characters
_LEAST_POSTS = 3
_TEMPLATE = 40  # characters of a post that one other has too
_PASSAGE_SHARE, _HASHTAG_SHARE = 0.08, 0.5  # of the writer's posts
_LONGEST_HASHTAG = 63
_BASE = np.uint32(0x9E3779B1)
_OLDEST = np.uint32(pow(int(_BASE), _PASSAGE, 1 << 32))  # the factor of the code that drops out
_HASH, _POSTS, _LAST_POST = range(3)
_BLANK = ord(" ")

_Texts = tuple[Codes, Codes, Indices, Indices]


def without_boilerplate(texts: Texts, bounds: Indices) -> Texts:
    """Cuts out each writer's boilerplate. Writer `i`'s posts begin at `bounds[i]`.

    A post that was mostly boilerplate loses its fingerprint, as one with no words has none.
    """
    assert len(texts.origins) == len(texts.codes), "the kernel reads origins unchecked"
    sizes = texts.ends - texts.starts
    places = np.append(0, sizes.cumsum())
    longest = int(np.diff(places[bounds]).max(initial=0))
    codes, origins = np.empty((2, places[-1]), np.uint32)
    cut = Texts(codes, origins, places[:-1], places[1:].copy(), texts.fingerprints.copy())
    table = np.empty((2 << longest.bit_length(), 3), np.uint32)
    tags = np.empty((_LONGEST_HASHTAG + 1, 3), np.uint32)
    pasted = np.empty(sizes.max(initial=0), np.bool_)
    _cut_all(_arrays(texts), bounds, (table, tags, pasted), _arrays(cut), cut.fingerprints)
    return cut


def _arrays(texts: Texts) -> _Texts:
    return texts.codes, texts.origins, texts.starts, texts.ends


@kernel
def _cut_all(
    texts: _Texts,
    bounds: Indices,
    scratch: tuple[Codes, Codes, Flags],
    out: _Texts,
    prints: NDArray[np.uint64],
) -> None:
    (codes, origins, starts, ends), (table, tags, pasted) = texts, scratch
    for writer in range(len(bounds) - 1):
        first, end = bounds[writer], bounds[writer + 1]
        room = 2
        while first < end and room < 1.5 * (out[3][end - 1] - out[2][first]):
            room *= 2
        room = min(room, len(table))
        for slot in range(room):
            table[slot, _POSTS] = table[slot, _LAST_POST] = 0
        for slot in range(len(tags)):
            tags[slot, _POSTS] = tags[slot, _LAST_POST] = 0
        for post in range(first, end):
            text, origin = codes[starts[post] : ends[post]], origins[starts[post] : ends[post]]
            _count(text, origin, post + 1, table[:room], tags, out[0][out[2][post] :])
        often = max(_LEAST_POSTS, int(_PASSAGE_SHARE * (end - first)))
        mostly = max(2 * _LEAST_POSTS, int(_HASHTAG_SHARE * (end - first)))
        for post in range(first, end):
            text, origin = codes[starts[post] : ends[post]], origins[starts[post] : ends[post]]
            slots = out[0][out[2][post] :]  # each is read before the cut text takes its place
            twice = _mark_passages(slots[: len(text)], table, often, pasted)
            for at in range(1, len(text)):
                if text[at] == HASHTAG and tags[_tag(origin, at), _POSTS] >= mostly:
                    pasted[at] = pasted[at - (text[at - 1] == _BLANK)] = True
            size = _keep(text, origin, pasted, slots, out[1][out[2][post] :])
            out[3][post] = out[2][post] + size
            if 2 * size < len(text) or twice >= max(_TEMPLATE, len(text) // 2):
                prints[post] = 0


@step
def _tag(origin: Codes, at: int) -> np.uint32:
    """Normalising keeps only a hashtag's length, which tells a writer's few apart well enough."""
    length: np.uint32 = np.uint32(origin[at + 1] - origin[at])
    return length if length < _LONGEST_HASHTAG else np.uint32(_LONGEST_HASHTAG)


@step
def _count(text: Codes, origin: Codes, post: int, table: Codes, tags: Codes, slots: Codes) -> None:
    """Counts the post for each passage, and notes the slot of the one that ends at each code."""
    state, mask = np.uint32(0), np.uint32(len(table) - 1)
    for at in range(len(text)):
        state = np.uint32(state * _BASE + text[at])
        if at >= _PASSAGE:
            state = np.uint32(state - text[at - _PASSAGE] * _OLDEST)
        if text[at] == HASHTAG:
            _note(tags, _tag(origin, at), post)
        if at >= _PASSAGE - 1:
            slot = np.uint32(np.uint32(state * _BASE) >> np.uint32(9)) & mask
            while table[slot, _POSTS] and table[slot, _HASH] != state:
                slot = np.uint32(slot + 1) & mask
            table[slot, _HASH] = state
            slots[at] = slot
            _note(table, slot, post)


@step
def _note(table: Codes, slot: np.uint32, post: int) -> None:
    table[slot, _POSTS] += table[slot, _LAST_POST] != post
    table[slot, _LAST_POST] = post


@step
def _mark_passages(slots: Codes, table: Codes, often: int, pasted: Flags) -> int:
    """Returns how many characters lie in passages that any other post has.

    A passage far rarer than the post's commonest is that one, run on into the writer's own.
    """
    most = 0
    for slot in slots[_PASSAGE - 1 :]:
        most = max(most, int(table[slot, _POSTS]))
    if most < 2:
        for at in range(len(slots)):
            pasted[at] = False
        return 0
    often, start, shared, twice = max(often, int(0.9 * most)), len(slots), len(slots), 0
    for at in range(len(slots) - 1, -1, -1):
        posts = table[slots[at], _POSTS] if at >= _PASSAGE - 1 else 0
        if posts >= 2:
            shared = at - _PASSAGE + 1
        if posts >= often:
            start = shared
        pasted[at] = at >= start
        twice += at >= shared
    return twice


@step
def _keep(text: Codes, origin: Codes, pasted: Flags, out: Codes, places: Codes) -> int:
    """Copies the frame and what was not pasted. Returns its size."""
    out[0], places[0] = text[0], origin[0]
    size, last = 1, len(text) - 1
    for at in range(1, last):
        if not pasted[at]:
            out[size], places[size] = text[at], origin[at]
            size += 1
    out[size], places[size] = END, places[size - 1] + 1 if pasted[last - 1] else origin[last]
    return size + 1
