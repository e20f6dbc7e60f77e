"""Derives a detector from a corpus."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import mmh3
import msgspec
import numpy as np

from samehand.models.corpus import DEFAULT_HALF_LIFE, Accounts, Corpus
from samehand.models.detection.detector import Detector
from samehand.models.detection.shard import Shard
from samehand.models.records import Post
from samehand.models.schema.ledger import Role
from samehand.models.spreading import Spread
from samehand.models.text import features as ft
from samehand.models.text.batch import TextBatch
from samehand.models.text.copies import Originals, Shingles
from samehand.models.text.lexicon import Lexicon
from samehand.models.text.normalising import prepare
from samehand.models.training.class_samples import ClassSamples
from samehand.models.training.fitting import fit_shard

_POSTS_AT_ONCE = 4096
_SHARD_AUTHORS = 160  # on average, at most
_SKETCH_STRANGERS, _SKETCH_POSTS, _SKETCH_COHORT = 64, 50, 100


class Trainer:
    """What is fitted is a function of the corpus alone."""

    def __init__(self, half_life: float = DEFAULT_HALF_LIFE, spread: Spread = map) -> None:
        self._half_life = half_life
        self._spread = spread

    def fit(self, corpus: Corpus, earlier: Detector | None = None) -> Detector:
        """`corpus.ready` must hold. Those of the earlier panels that are unchanged are kept."""
        return self._fit(corpus, earlier, None).recalibrated(corpus.cohort, self._spread)

    def sketch(self, corpus: Corpus, fitted: Detector) -> Detector:
        """Adds the authors that `fitted` lacks in a fraction of the time, with few strangers."""
        new = {n: own for n, own in corpus.ready_authors.items() if n not in fitted.shard_of}
        longest = islice(_longest_first(corpus.strangers).items(), _SKETCH_STRANGERS)
        few = {name: posts[-_SKETCH_POSTS:] for name, posts in longest}
        background = {name: few.pop(name) for name in [*few] if name in corpus.background}
        extra = self._fit(Corpus(new, background, few, corpus.hard_negatives), None, fitted.lexicon)
        if not extra.shards:
            return fitted
        extra = extra.recalibrated(dict(islice(corpus.cohort.items(), _SKETCH_COHORT)))
        return Detector(
            _digest(fitted.version, extra.version),
            fitted.lexicon,
            fitted.originals.joined(extra.originals),
            fitted.shards + extra.shards,
            fitted.digests + extra.digests,
            extra.authors,
        )

    def _fit(self, corpus: Corpus, earlier: Detector | None, given: Lexicon | None) -> Detector:
        authors = dict(sorted(corpus.ready_authors.items()))
        strangers = _longest_first(corpus.strangers)
        written, seen = _shingles(authors), TextBatch.of(list(strangers.values()))
        background = seen.without_reposts(_originals(written, authors, {})).original()
        lexicon = given or Lexicon.learn(map(background.texts_of, range(len(strangers))))
        others = _writers({name: corpus.role_of(name) for name in strangers}, background, lexicon)
        learned = [post.id for post in background.posts], [writer.role for writer in others]
        shared = _digest(self._half_life, strangers, learned)
        kept = dict(zip(earlier.digests, earlier.shards, strict=True)) if earlier else {}

        def shard_for(group: Accounts) -> tuple[str, Shard | None]:
            if (digest := _digest(shared, group)) in kept:
                return digest, kept[digest]
            batch = TextBatch.of(list(group.values())).original().without_subjects(background)
            own = _writers(dict.fromkeys(group, "watched"), batch, lexicon)
            return digest, fit_shard(own, others, lexicon, self._half_life) if own else None

        fitted = self._spread(shard_for, _groups(authors))
        shingles = Shingles.joined([written, seen.shingles])
        originals = _originals(shingles, authors, strangers)  # while other threads, if any, fit
        shards = {digest: shard for digest, shard in fitted if shard}
        return Detector(_digest([*shards]), lexicon, originals, (*shards.values(),), (*shards,))


def _longest_first(accounts: Accounts) -> Accounts:
    return dict(sorted(accounts.items(), key=lambda one: (-len(one[1]), one[0])))


def _groups(authors: Accounts) -> list[Accounts]:
    """Splits by hash into a power of two, so that a new author changes only one group."""
    count = 1 << ((len(authors) - 1) // _SHARD_AUTHORS).bit_length()
    groups: list[dict[str, Sequence[Post]]] = [{} for _ in range(count)]
    for name, posts in authors.items():
        groups[mmh3.hash(name) % count][name] = posts
    return [group for group in groups if group]


def _writers(roles: Mapping[str, Role], batch: TextBatch, lexicon: Lexicon) -> list[ClassSamples]:
    languages = lexicon.languages(batch, lexicon.grams(batch.texts, ft.orders({}))).tolist()
    sizes = np.diff(batch.bounds)
    return [
        replace(ClassSamples.of(name, batch, at, languages[at]), role=role)
        for at, (name, role) in enumerate(roles.items())
        if sizes[at]
    ]


def _shingles(authors: Accounts) -> Shingles:
    texts = [post.text for own in authors.values() for post in own]
    parts = (texts[at : at + _POSTS_AT_ONCE] for at in range(0, len(texts), _POSTS_AT_ONCE))
    return Shingles.joined([Shingles.of(prepare(part, origins=False)) for part in parts])


def _originals(shingles: Shingles, authors: Accounts, strangers: Accounts) -> Originals:
    writers = [*authors.values(), *strangers.values()]
    owners = np.arange(len(writers)).repeat([len(own) for own in writers])
    posts = [(name, post.account, post.id) for name, own in authors.items() for post in own]
    return Originals.index(shingles, owners, posts)


def _digest(*parts: object) -> str:
    return hashlib.blake2b(msgspec.msgpack.encode(parts), digest_size=8).hexdigest()
