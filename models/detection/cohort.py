"""Scores the first posts of live accounts, to show how today's strangers differ from history's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from samehand.models import params
from samehand.models.class_posts import ClassPosts, digest
from samehand.models.compiled import Floats, Indices
from samehand.models.detection.held_out import (
    CALIBRATION_LENGTHS,
    HeldOutScores,
    reaches,
    writer_id,
)
from samehand.models.detection.shard import Shard
from samehand.models.detection.views import PLAIN, VIEWS, calibrating
from samehand.models.features import FeatureSpace
from samehand.models.parallel import by_key, each
from samehand.models.scorers.prefilter import SlotCounts, Windows
from samehand.models.scorers.vectors import BandedVectors, Vectors
from samehand.models.text import language
from samehand.models.text.batch import TextBatch
from samehand.models.text.normalising import Texts

_ACCOUNTS_AT_ONCE = 32  # their n-grams fit the processor's cache


class _Wanted(NamedTuple):
    """An account's first posts, up to a calibration length, in one view."""

    view: str
    key: int  # a digest of the posts
    length_index: int


Choice = dict[_Wanted, ClassPosts]


@dataclass
class _Stretch:
    """The features of such posts."""

    labels: Indices  # its writer, calibration length, size and language
    vector: Vectors
    counts: SlotCounts  # for the prefilter
    scored: tuple[np.ndarray, Sequence[Floats]] | None = None  # by a background, and its scores


class _Stretches(NamedTuple):
    """Some stretches end to end, with all that is the same for every shard."""

    keys: list[int]
    labels: Indices
    vectors: Vectors | BandedVectors
    counts: SlotCounts
    background_scores: list[Floats]


class CohortScorer:
    """Calibrates every view's shards on the cohort, whose features it keeps for an epoch."""

    def __init__(self, shards: int) -> None:
        self._is_long = shards > params.WIDE_SHARDS
        self._keys: dict[tuple[int, int], int] = {}
        self._stretches: dict[_Wanted, _Stretch | None] = {}  # None if it is of another view

    def choose(self, cohort: Sequence[ClassPosts]) -> Choice:
        """Returns the stretches to score, in every view."""
        known, self._keys, wanted = self._keys, {}, {}
        most = params.LONG_COHORT_STRETCHES if self._is_long else params.COHORT_STRETCHES
        for index, length in enumerate(CALIBRATION_LENGTHS):
            accounts = (one for one in cohort if reaches(len(one.posts), index))
            for one in islice(accounts, most[index]):
                # A stretch keeps its key while its account goes on writing.
                key = known.get((one.digest, index)) or digest(one.name, index, one.posts[:length])
                self._keys[one.digest, index] = key
                for view in VIEWS if length >= params.FLAT_POSTS else [PLAIN]:
                    wanted[_Wanted(view, key, index)] = one
        return wanted

    def calibrated(
        self,
        shards: Mapping[str, Sequence[Shard]],
        spaces: Mapping[str, FeatureSpace],
        wanted: Choice,
    ) -> dict[str, tuple[Shard, ...]]:
        """Returns some views' shards, calibrated. Each scores only the stretches that it lacks."""
        self._stretches = {key: one for key, one in self._stretches.items() if key in wanted}
        own = {view: [one for one in wanted if one.view == view] for view in shards}
        # Shard by shard, since views share weights, which are then still in the cache.
        cases = [
            case
            for same in zip(*shards.values(), strict=True)
            for case in zip(shards, same, strict=True)
        ]
        lacking = [_lacking(own[view], shard) for view, shard in cases]
        unread = set().union(*set(lacking)) - self._stretches.keys()
        self._read({one: account for one, account in wanted.items() if one in unread}, spaces)

        unsuited = {key for key, one in self._stretches.items() if one is None}
        keys = {view: tuple(one.key for one in own[view] if one not in unsuited) for view in own}
        # Most shards lack the same stretches, and any of them can lend its background.
        distinct = {some: shard for some, (_, shard) in zip(lacking, cases, strict=True)}
        joined = by_key(distinct, lambda some: self._joined(some, distinct[some]))
        jobs = [
            (shard, keys[v], joined[some]) for (v, shard), some in zip(cases, lacking, strict=True)
        ]
        done = each(lambda job: _calibrated(*job), jobs)
        return {view: tuple(done[at :: len(shards)]) for at, view in enumerate(shards)}

    def _read(self, wanted: Choice, spaces: Mapping[str, FeatureSpace]) -> None:
        by_name: dict[str, tuple[ClassPosts, list[_Wanted]]] = {}
        for one, account in wanted.items():
            by_name.setdefault(account.name, (account, []))[1].append(one)
        accounts, step = [*by_name.values()], _ACCOUNTS_AT_ONCE
        parts = (accounts[first : first + step] for first in range(0, len(accounts), step))
        for stretches in each(partial(_read, spaces), parts):
            self._stretches.update(stretches)

    def _joined(self, wanted: Sequence[_Wanted], shard: Shard) -> _Stretches | None:
        """Joins those that suit their view. The background scores them once for all shards."""
        if not (found := {one.key: read for one in wanted if (read := self._stretches[one])}):
            return None
        stretches = found.values()
        vectors = Vectors.joined([one.vector for one in stretches])
        background = next(iter(shard.weights.values())).background.rows  # shared even after loading
        scored = filter(None, [one.scored for one in stretches])
        known = [rows for table, rows in scored if table is background]
        if len(known) == len(stretches):
            shared = [*map(np.array, zip(*known, strict=True))]
        else:
            shared = shard.background_scores(vectors)
            for one, rows in zip(stretches, zip(*shared, strict=True), strict=True):
                one.scored = background, rows
        counts = SlotCounts.joined([one.counts for one in stretches])
        labels = np.array([one.labels for one in stretches], np.intp)
        scorable = BandedVectors(vectors) if self._is_long else vectors
        return _Stretches([*found], labels, scorable, counts, shared)


def _lacking(wanted: Sequence[_Wanted], shard: Shard) -> tuple[_Wanted, ...]:
    scored = set(shard.cohort_keys or ())
    return tuple(one for one in wanted if one.key not in scored)


def _calibrated(shard: Shard, keys: tuple[int, ...], new: _Stretches | None) -> Shard:
    if shard.cohort_keys == keys:
        return shard
    cohort, held = shard.cohort, [*(shard.cohort_keys or ())]
    if new:
        scores = shard.scores(new.vectors, new.labels[:, 0], new.background_scores)
        added = HeldOutScores.of(new.labels, scores, shard.prefilter.scores(new.counts)).halved()
        cohort, held = HeldOutScores.joined([cohort, added]), held + new.keys
    rows = {key: row for row, key in enumerate(held)}
    return shard.calibrated(cohort[np.array([rows[key] for key in keys], np.intp)], keys)


def _read(
    spaces: Mapping[str, FeatureSpace], accounts: Sequence[tuple[ClassPosts, list[_Wanted]]]
) -> dict[_Wanted, _Stretch | None]:
    """Reads the wanted stretches. A post is normalised once, and hashed once for each view."""
    cases = [(at, one) for at, (_, own) in enumerate(accounts) for one in own]
    owners, indices = np.array([(at, one.length_index) for at, one in cases]).T
    longest = (CALIBRATION_LENGTHS[max(one.length_index for one in own)] for _, own in accounts)
    batch = TextBatch.of([one.posts[:n] for (one, _), n in zip(accounts, longest, strict=True)])
    starts = batch.bounds[owners]
    ends = np.minimum(starts + np.take(CALIBRATION_LENGTHS, indices), batch.bounds[owners + 1])
    scripts = language.scripts_of(batch.texts)
    writers = np.array([writer_id(one.name) for one, _ in accounts])[owners]
    labels = np.column_stack([writers, indices, ends - starts])

    found: dict[_Wanted, _Stretch | None] = dict.fromkeys(one for _, one in cases)
    for view, space in spaces.items():
        if not (wanted := np.array([one.view == view for _, one in cases])).any():
            continue
        texts = VIEWS[view].flatten(batch.texts)
        if len(rows := np.flatnonzero(wanted & calibrating(view, texts, starts, ends))):
            read = _stretches(view, space, (texts, scripts), starts[rows], labels[rows])
            found.update(zip([cases[row][1] for row in rows], read, strict=True))
    return found


def _stretches(
    view: str, space: FeatureSpace, posts: tuple[Texts, Indices], starts: Indices, labels: Indices
) -> Iterator[_Stretch]:
    """Yields runs of flattened posts, given with their scripts. The labels end with the sizes."""
    (texts, scripts), sizes = posts, labels[:, -1]
    members = np.concatenate([*map(np.arange, starts, starts + sizes)])
    main = language.main_scripts(scripts[members], np.arange(len(sizes)).repeat(sizes), len(sizes))
    used = np.unique(members)
    texts, starts = texts.take(used), used.searchsorted(starts)

    grams, runs = space.lexicon.grams(texts, VIEWS[view].orders), (starts, starts + sizes)
    labels = np.column_stack([labels, space.lexicon.languages_of_runs(main, grams, *runs)])
    vectors = space.vocabulary.pool(space.vocabulary.present(grams), *runs).compact()
    counts = Windows.of(texts, space.lexicon).of_runs(*runs).counts
    for at, own in enumerate(labels):
        yield _Stretch(own, vectors.rows(at, at + 1), counts.window(at))
