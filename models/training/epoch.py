"""An epoch: all that is frozen while the models learn in place. It holds hashes, and no text."""

import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from operator import attrgetter

import numpy as np

from samehand.models import params
from samehand.models.class_posts import ClassPosts, Snapshot, digest
from samehand.models.compiled import Floats
from samehand.models.detection.held_out import CALIBRATION_LENGTHS, writer_id
from samehand.models.detection.packing import pack, unpack
from samehand.models.detection.views import PLAIN, VIEWS
from samehand.models.parallel import by_key, each, in_parts, together
from samehand.models.text.batch import TextBatch
from samehand.models.text.copies import Originals
from samehand.models.text.language import scripts_of
from samehand.models.text.lexicon import Lexicon
from samehand.models.text.subjects import stem_shares, without_subjects
from samehand.models.training.class_samples import ClassSamples, first_writers
from samehand.models.training.vectorisers import CountVectoriser, StyleVectoriser

_POSTS_AT_ONCE = 3000  # are read by one thread, in memory that the next can use again


@dataclass(frozen=True)
class Vectorisers:
    """How writers' posts become vectors, and which stretches of them are held out."""

    lexicon: Lexicon
    styles: dict[str, StyleVectoriser]  # by view, for those with a vocabulary of their own
    counts: CountVectoriser
    last_ranks: dict[str, tuple[float, ...]]  # of the stretches held out, by view and length

    @staticmethod
    def fit(
        authors: Sequence[ClassSamples],
        others: Sequence[ClassSamples],
        lexicon: Lexicon,
        watched: int,
        shards: int,
    ) -> "Vectorisers":
        """Fits to these writers, for a watchlist of so many authors and shards."""
        stretches = [
            one.stretches() for one in (*first_writers(authors, watched // shards), *others)
        ]
        ranks = [
            sorted(chain(*(one.ranks[one.length_indices == index].tolist() for one in stretches)))
            for index in range(len(CALIBRATION_LENGTHS))
        ]
        last_ranks = dict.fromkeys(VIEWS, tuple(map(_last, ranks, params.FLAT_STRETCHES)))
        # Every author's latest posts are held out in the plain view.
        last_ranks[PLAIN] = tuple(
            max(one, 0.0) for one in map(_last, ranks, params.HELD_OUT_STRETCHES)
        )

        def style(name: str) -> StyleVectoriser:
            most = VIEWS[name].vocabulary // (2 if shards > params.WIDE_SHARDS else 1)
            groups = [one.in_view(name) for one in (*authors, *others)]
            return StyleVectoriser.fit(groups, lexicon, VIEWS[name].orders, most)

        styles, counts = together(
            lambda: by_key([name for name, view in VIEWS.items() if view.vocabulary], style),
            lambda: CountVectoriser.fit(
                [*authors, *first_writers(others, params.PREFILTER_CLASSES)], lexicon
            ),
        )
        return Vectorisers(lexicon, styles, counts, last_ranks)


@dataclass(frozen=True)
class FrozenEpoch:
    """The feature space, and what learning needs to know of the corpus at the epoch's start."""

    vectorisers: Vectorisers
    stems: Floats  # the background's share of posts with each, to find authors' subjects
    shards: int
    background: tuple[int, ...]  # the digests of the strangers that all shards share
    reposters: tuple[int, ...]  # the strangers who copy watched authors, and so teach nothing
    authors: dict[int, tuple[int, float]]  # those fitted to: how many posts, and the last's time
    scripts: tuple[int, ...]  # that those authors write
    erasures: int  # a digest of those that came before it
    accounts: tuple[int, ...]  # all whose posts it was fitted to

    @staticmethod
    def fit(snapshot: Snapshot, originals: Originals, erasures: int) -> "FrozenEpoch | None":
        """Starts an epoch, unless nobody has words of their own. `originals` are the authors'."""
        seen = TextBatch.of([one.posts for one in snapshot.strangers])
        reposters = seen.reposters(originals)
        batch = (seen.only(~reposters[seen.owners]) if reposters.any() else seen).original()
        lexicon = Lexicon.learn(map(batch.texts_of, range(batch.writers)))
        stems, chosen = stem_shares(batch.texts), _chosen(snapshot.authors)
        authors = _read(chosen, lexicon, stems)
        if not (others := ClassSamples.read(snapshot.strangers, batch, lexicon)):
            return None
        shards = 1 << ((len(snapshot.authors) - 1) // params.SHARD_AUTHORS).bit_length()
        accounts = {post.account for one in (*chosen, *snapshot.strangers) for post in one.posts}
        epoch = FrozenEpoch(
            Vectorisers.fit(authors, others, lexicon, len(snapshot.authors), shards),
            stems,
            shards,
            tuple(one.digest for one in compress(snapshot.strangers, ~reposters)),
            tuple(writer_id(one.name) for one in compress(snapshot.strangers, reposters)),
            {writer_id(one.name): (len(one.posts), float(one.posts[-1].time)) for one in chosen},
            tuple(
                sorted({one.script for one in chosen}.union(*chain(*map(_usual_scripts, authors))))
            ),
            erasures,
            tuple(sorted(map(writer_id, accounts))),
        )
        reusable = others if shards > 1 else (*authors, *others)  # a group's authors span shards
        epoch.unread.update((group.writers[0].source.digest, group) for group in reusable)
        return epoch

    @staticmethod
    def decode(data: bytes) -> "FrozenEpoch | None":
        """Reads what `encoded` gave, or returns None if it is damaged or in another layout."""
        try:
            return unpack(dict(np.load(io.BytesIO(data), allow_pickle=False)), FrozenEpoch)
        except Exception:  # zipfile and NumPy report damage by many kinds of error
            return None

    @cached_property
    def encoded(self) -> bytes:
        """The epoch as the ledger holds it, in under 900 KB."""
        np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **pack(self))
        return file.getvalue()

    @cached_property
    def digest(self) -> int:
        """A hash that is equal for equal epochs."""
        return digest([array.tobytes() for array in pack(self).values()])

    def read(self, sources: Sequence[ClassPosts]) -> list[ClassSamples]:
        """Returns the samples of the writers who have words of their own.

        `sources` must be all watched authors, or all strangers.
        """
        wanted = {one.digest for one in sources}
        found = [self.unread.pop(one.digest) for one in sources if one.digest in self.unread]
        ready = [group for group in found if all(w.source.digest in wanted for w in group.writers)]
        done = {one.source.digest for group in ready for one in group.writers}
        rest = [one for one in sources if one.digest not in done]
        return ready + _read(rest, self.vectorisers.lexicon, self.stems)

    @cached_property
    def unread(self) -> dict[int, ClassSamples]:
        """The samples that the epoch was fitted to, by their first writers, to be used at once."""
        return {}

    def learnable(self, strangers: Sequence[ClassPosts]) -> list[ClassPosts]:
        """Returns the strangers, less the reposters."""
        return [one for one in strangers if writer_id(one.name) not in self.reposters]

    def outgrown(self, snapshot: Snapshot, erasures: int) -> str:
        """Returns why a new epoch must start, or "" if this one still serves."""
        if erasures != self.erasures:
            return "an account was erased"
        now, then = {one.digest for one in self.learnable(snapshot.strangers)}, {*self.background}
        if max(len(now - then), len(then - now)) > params.BACKGROUND_TURNOVER * len(then):
            return "the background has turned over"
        if not {one.script for one in snapshot.authors} <= {*self.scripts}:
            return "a watched author writes a script that the vocabulary lacks"
        room = (1 + params.WATCHLIST_TURNOVER) * params.SHARD_AUTHORS * self.shards
        if len(snapshot.authors) > room:
            return "the watchlist has outgrown its shards"
        chosen, kept = _chosen(snapshot.authors), 0
        for one in chosen:
            size, last = self.authors.get(writer_id(one.name), (0, 0.0))
            kept += min(size, bisect_right(one.posts, last, key=attrgetter("time")))
        before = sum(size for size, _ in self.authors.values())
        changed = max(before, sum(len(one.posts) for one in chosen)) - kept
        # A short watchlist has little say in the feature space, however much it changes.
        scale = max(before, sum(len(one.posts) for one in snapshot.strangers) / 2)
        turned_over = changed > params.WATCHLIST_TURNOVER * scale
        return "the watchlist has turned over" if turned_over else ""


def _last(ranks: Sequence[float], most: int) -> float:
    """The rank up to which there are so many."""
    return [-np.inf, *ranks][most] if len(ranks) > most else np.inf


def _chosen(authors: Sequence[ClassPosts]) -> list[ClassPosts]:
    """A fair sample, which changes little as authors come and go, and one author of each script."""
    ranked = sorted(authors, key=lambda one: writer_id(one.name))
    chosen, rest = ranked[: params.EPOCH_AUTHORS], ranked[params.EPOCH_AUTHORS :]
    scripts = {one.script for one in chosen}
    return [*chosen, *{one.script: one for one in rest if one.script not in scripts}.values()]


def _usual_scripts(authors: ClassSamples) -> Iterator[list[int]]:
    """Yields the scripts that each author often writes. Any may seem the main one after a post."""
    for own in np.split(scripts_of(authors.texts), authors.bounds[1:-1]):
        yield np.flatnonzero(np.bincount(own) / len(own) >= params.SCRIPT_SHARE).tolist()


def _read(sources: Sequence[ClassPosts], lexicon: Lexicon, stems: Floats) -> list[ClassSamples]:
    def read(some: Sequence[ClassPosts]) -> list[ClassSamples]:
        batch = TextBatch.of([one.posts for one in some]).original()
        if some[0].role == "watched":
            batch = replace(batch, texts=without_subjects(batch.texts, batch.bounds, stems))
        return ClassSamples.read(some, batch, lexicon)

    return [*chain(*each(read, in_parts(sources, lambda one: len(one.posts), _POSTS_AT_ONCE)))]
