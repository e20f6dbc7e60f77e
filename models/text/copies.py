"""Finds text that was not written afresh: copies, templates and boilerplate.

A shingle is a hash of some twenty letters in a row, whatever their case and punctuation. One in
eight is kept, chosen by its value, so two texts keep the same ones for the passages they share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samehand.models.class_posts import ClassPosts
from samehand.models.compiled import Bytes, Codes, Flags, Indices, kernel, prefetch, step
from samehand.models.text.alphabet import DIGIT, HAN, KINDS, LAST, LOWERED
from samehand.models.text.normalising import Texts, prepare

Hashes = NDArray[np.uint64]
Sources = NDArray[np.int32]
_Entries = tuple[Hashes, Sources]

_LEAST_LETTERS = 14  # a shorter post may be the same as another by chance
_LETTERS_TO_ACCUSE = 45
_SHINGLES_TO_ACCUSE = 5
_BOILERPLATE, _ABSENT = -1, -2
_DIRECTORY_BITS = 17
_POSTS_AT_ONCE = 4096
_MIX = np.uint64(0x9E3779B97F4A7C15)

# A letter of a script without spaces says about as much as two of ours.
_LETTERS = np.where(KINDS >= DIGIT, 0, np.where(KINDS >= HAN, 2, 1)).astype(np.uint8)
# A rolling hash moves left by three bits for each letter, and adds its value.
_SHIFTS = 3 * _LETTERS
_VALUES = LOWERED * _LETTERS * np.uint64(int(_MIX) ** 2 % (1 << 64))
_WHOLE_FACTOR = np.uint64(pow(3 * int(_MIX) ** 2, -1, 1 << 64))


@dataclass(frozen=True)
class Shingles:
    """Each post's shingles, and then a hash of all its letters if it has enough."""

    hashes: Hashes
    counts: Indices  # of each post's hashes
    letters: Indices

    @staticmethod
    def of(texts: Texts) -> "Shingles":
        """Hashes normalised posts."""
        hashes = np.empty((texts.ends - texts.starts).sum(), np.uint64)
        counts, letters = np.zeros((2, len(texts)), np.intp)
        _shingle((texts.codes, texts.starts, texts.ends), _SHIFTS, _VALUES, hashes, counts, letters)
        hashes.resize(counts.sum(), refcheck=False)
        return Shingles(hashes, counts, letters)

    @cached_property
    def posts(self) -> Indices:
        """The post of each hash."""
        return np.arange(len(self.counts)).repeat(self.counts)

    def repeated(self, owners: Indices) -> Flags:
        """Returns which posts are mostly made of what their owner's earlier posts said."""
        places = np.uint64((1 << len(self.hashes).bit_length()) - 1)
        own = self.hashes + owners[self.posts].astype(np.uint64) * _MIX
        ordered = np.sort(own & ~places | np.arange(len(own), dtype=np.uint64))
        pairs = np.flatnonzero(ordered[1:] ^ ordered[:-1] <= places)
        earlier, later = ((ordered[at] & places).astype(np.intp) for at in (pairs, pairs + 1))
        return self.mostly(later[self.posts[later] > self.posts[earlier]])

    def mostly(self, chosen: Indices) -> Flags:
        """Returns which posts have at least half of their hashes among those chosen."""
        hits = np.bincount(self.posts[chosen], minlength=len(self.counts))
        return (2 * hits >= self.counts) & (hits >= 1 + (self.counts > 1))


class Copy(NamedTuple):
    """Post `index` of a batch copies a watched author's post, whole or in large part."""

    index: int  # type: ignore[assignment]
    watched: str
    account: str
    post_id: str


class Indexed(NamedTuple):
    """One known writer's posts. A background account has no name, and no ids."""

    digest: int
    posts: int
    watched: str = ""
    ids: tuple[tuple[str, str], ...] = ()  # the account and id of each post


@dataclass(frozen=True)
class Originals:
    """An index of the shingles of known posts, which finds copies of watched authors' posts.

    What two writers wrote, or one wrote three times, is boilerplate and nobody's own.
    """

    writers: tuple[Indexed, ...]  # the watched authors first
    hashes: Hashes  # sorted
    sources: Sources  # the post that each is from
    sizes: Indices  # how many hashes each post has

    @staticmethod
    def empty() -> "Originals":
        """Returns an index of no posts."""
        return Originals((), np.empty(0, np.uint64), np.empty(0, np.int32), np.empty(0, np.intp))

    def updated(self, authors: Sequence[ClassPosts], others: Sequence[ClassPosts]) -> "Originals":
        """Returns the index of these writers, reading only the posts that this one lacks."""
        wanted = [*authors, *others]
        known = {one.digest: (at, one) for at, one in enumerate(self.writers)}
        if [one.digest for one in wanted] == [*known]:
            return self
        places = np.array([known.get(one.digest, (-1,))[0] for one in wanted], np.intp)
        counts = np.array([len(one.posts) for one in wanted], np.intp)
        is_new = (places < 0).repeat(counts)
        before = np.arange(len(is_new)) + (self._starts[places] - counts.cumsum() + counts).repeat(
            counts
        )
        numbers = np.full(len(self.sizes), -1, np.int32)
        numbers[before[~is_new]] = np.flatnonzero(~is_new)
        new = _shingles(
            [post.text for one in wanted if one.digest not in known for post in one.posts]
        )
        sizes = np.empty(len(is_new), np.intp)
        sizes[is_new], sizes[~is_new] = new.counts, self.sizes[before[~is_new]]
        order = new.hashes.argsort()
        added = new.hashes[order], np.flatnonzero(is_new).astype(np.int32)[new.posts[order]]
        merged = np.empty(sizes.sum(), np.uint64), np.empty(sizes.sum(), np.int32)
        _merge((self.hashes, self.sources), numbers, added, merged)
        writers = (known[one.digest][1] if one.digest in known else _indexed(one) for one in wanted)
        return Originals(tuple(writers), *merged, sizes)

    def borrowed(self, shingles: Shingles) -> Flags:
        """Returns which posts are mostly text that a watched author has posted, or hold a copy."""
        chosen, sources = self._find(shingles)
        borrowed = shingles.mostly(chosen)
        borrowed[[copy.index for copy in self._copies(shingles, chosen, sources)]] = True
        return borrowed

    def copies(self, shingles: Shingles) -> list[Copy]:
        """Returns the posts that copy a watched author's."""
        return self._copies(shingles, *self._find(shingles, _SHINGLES_TO_ACCUSE))

    def _find(self, shingles: Shingles, least: int = 1) -> tuple[Indices, Sources]:
        """Searches the posts of which `least` hashes, or all, may be watched authors'."""
        sources = np.empty(len(shingles.hashes), np.int32)
        index = self._filter, self._directory, self.hashes, self.sources, self._owners
        _search(shingles.hashes, shingles.counts, least, index, self._watched, sources)
        (chosen,) = (sources != _ABSENT).nonzero()
        return chosen, sources[chosen]

    def _copies(self, shingles: Shingles, chosen: Indices, sources: Sources) -> list[Copy]:
        if not len(chosen):
            return []
        chosen, sources = chosen[sources != _BOILERPLATE], sources[sources != _BOILERPLATE]
        posts = shingles.counts.cumsum().searchsorted(chosen, "right")
        pairs, hits = np.unique(posts << 32 | sources, return_counts=True)
        posts, originals = pairs >> 32, pairs & 0xFFFFFFFF
        counts, sizes = shingles.counts[posts], self.sizes[originals]
        whole = (hits == counts) & (shingles.letters[posts] >= _LETTERS_TO_ACCUSE)
        most = (hits >= _SHINGLES_TO_ACCUSE) & (2 * hits >= np.minimum(counts, sizes))
        found = sorted(np.flatnonzero(whole | most), key=hits.__getitem__)
        best = dict(zip(posts[found].tolist(), originals[found].tolist(), strict=True))
        return [self._copy(post, best[post]) for post in sorted(best)]

    def _copy(self, index: int, source: int) -> Copy:
        writer = self.writers[owner := self._owners[source]]
        return Copy(index, writer.watched, *writer.ids[source - self._starts[owner]])

    @cached_property
    def _starts(self) -> Indices:
        """The number of each writer's first post."""
        return np.cumsum([0, *(one.posts for one in self.writers)])

    @cached_property
    def _owners(self) -> Indices:
        return np.arange(len(self.writers)).repeat(np.diff(self._starts))

    @cached_property
    def _watched(self) -> int:
        """The number of watched authors' posts."""
        return sum(len(one.ids) for one in self.writers)

    @cached_property
    def _filter(self) -> Hashes:
        """A Bloom filter of watched authors' hashes, which spares nearly every search."""
        words = np.zeros(1 << int(self.sizes[: self._watched].sum() // 4).bit_length(), np.uint64)
        _set_bits(self.hashes, self.sources, self._watched, words)
        return words

    @cached_property
    def _directory(self) -> Indices:
        """Where the hashes begin that have each value in their top bits."""
        tops = np.arange(1 << _DIRECTORY_BITS, dtype=np.uint64) << np.uint64(64 - _DIRECTORY_BITS)
        return np.append(self.hashes.searchsorted(tops), len(self.hashes))


def _indexed(writer: ClassPosts) -> Indexed:
    if writer.role != "watched":
        return Indexed(writer.digest, len(writer.posts))
    ids = tuple((post.account, post.id) for post in writer.posts)
    return Indexed(writer.digest, len(ids), writer.name, ids)


def _shingles(texts: Sequence[str]) -> Shingles:
    """In parts, to bound memory."""
    starts = range(0, len(texts) + 1, _POSTS_AT_ONCE)
    parts = [Shingles.of(prepare(texts[at:][:_POSTS_AT_ONCE], origins=False)) for at in starts]
    columns = zip(*((part.hashes, part.counts, part.letters) for part in parts), strict=True)
    return Shingles(*map(np.concatenate, columns))


@step
def _bits(hash_: np.uint64, words: Hashes) -> tuple[np.uint64, np.uint64]:
    mixed, one, low = (hash_ ^ hash_ >> np.uint64(29)) * _MIX, np.uint64(1), np.uint64(63)
    bits = one << (mixed >> np.uint64(58)) | one << (mixed >> np.uint64(52) & low)
    bits |= one << (mixed >> np.uint64(46) & low)
    return mixed >> np.uint64(20) & np.uint64(len(words) - 1), bits


@step
def _passes(hash_: np.uint64, words: Hashes) -> bool:
    word, bits = _bits(hash_, words)
    return bool(words[word] & bits == bits)


@kernel
def _set_bits(hashes: Hashes, sources: Sources, watched: int, words: Hashes) -> None:
    for at in range(len(hashes)):
        word, bits = _bits(hashes[at], words)
        words[word] |= bits * np.uint64(sources[at] < watched)


@kernel
def _search(
    hashes: Hashes,
    counts: Indices,
    least: int,
    index: tuple[Hashes, Indices, Hashes, Sources, Indices],
    watched: int,
    found: Sources,
) -> None:
    words, directory, known, sources, owners = index
    for hash_ in hashes:  # other work has pushed the filter out of the cache
        prefetch(words, int(_bits(hash_, words)[0]))
    end = 0
    for count in counts:
        start, end, hits = end, end + count, 0
        # A copy has several shingles in a row, so a few tell whether the rest are worth a look.
        for at in range(start, end, max(least - 1, 1)):
            hits += _passes(hashes[at], words)
        for at in range(start, end):
            found[at] = _ABSENT
        if not hits:
            continue
        hits = 0
        for at in range(start, end):
            hits += _passes(hashes[at], words)
        for at in range(start, end if hits >= min(least, count) else start):
            if _passes(hashes[at], words):
                top = np.intp(hashes[at] >> np.uint64(64 - _DIRECTORY_BITS))
                near = slice(directory[top], directory[top + 1])
                found[at] = _source(hashes[at], known[near], sources[near], owners, watched)


@step
def _source(
    hash_: np.uint64, known: Hashes, sources: Sources, owners: Indices, watched: int
) -> int:
    """The earliest post that has the hash, if that is among the first `watched`."""
    least, most, shared = len(owners), -1, False
    for place in range(len(known)):
        if known[place] == hash_:
            source = sources[place]
            shared |= least < most and source != least and source != most  # a third post
            least, most = min(least, source), max(most, source)
            if shared and least < watched:
                break
    if least >= watched:
        return _ABSENT
    return _BOILERPLATE if shared or owners[least] != owners[most] else least


@kernel
def _merge(old: _Entries, numbers: Sources, new: _Entries, out: _Entries) -> None:
    """Merges sorted entries. Old posts take their new `numbers`, or go if that is negative."""
    size = taken = 0
    for at in range(len(old[0]) + 1):
        while taken < len(new[0]) and (at == len(old[0]) or new[0][taken] < old[0][at]):
            out[0][size], out[1][size] = new[0][taken], new[1][taken]
            size, taken = size + 1, taken + 1
        if at < len(old[0]) and numbers[old[1][at]] >= 0:
            out[0][size], out[1][size] = old[0][at], numbers[old[1][at]]
            size += 1


@kernel
def _shingle(
    texts: tuple[Codes, Indices, Indices],
    shifts: Bytes,
    values: Hashes,
    hashes: Hashes,
    counts: Indices,
    letters: Indices,
) -> None:
    codes, starts, ends = texts
    size = np.uintp(0)
    for post in range(len(starts)):
        first = size
        recent = squares = bits = np.uint64(0)
        for code in codes[starts[post] : ends[post]]:
            code = code if code < LAST else np.uint32(LAST)
            shift = np.uint64(shifts[code])
            recent = hashes[size] = (recent << shift) + values[code]
            squares += recent * recent * shift
            bits += shift
            if bits >= 64:
                size += np.uintp((recent >> np.uint64(61) == 0) & (shift > 0))
        for at in range(first, size):
            hashes[at] <<= np.uint64(3)
        letters[post] = bits // 3
        if letters[post] >= _LEAST_LETTERS:
            hashes[size] = squares * _WHOLE_FACTOR
            size += np.uintp(1)
        counts[post] = size - first
