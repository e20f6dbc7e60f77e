"""Scores the first posts of live accounts, to show how today's strangers differ from history's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from samehand.models import params
from samehand.models.class_posts import ClassPosts, digest
from samehand.models.compiled import Codes, Floats
from samehand.models.detection.held_out import (
    CALIBRATION_LENGTHS,
    HeldOutScores,
    reaches,
    writer_id,
)
from samehand.models.detection.shard import Shard
from samehand.models.detection.views import VIEWS, calibrating
from samehand.models.features import FeatureSpace
from samehand.models.scorers.prefilter import PREFILTER_ORDERS
from samehand.models.scorers.vectors import Vectors
from samehand.models.text.batch import TextBatch

_STRETCHES_AT_ONCE = 64  # bounds memory


@dataclass
class _Stretch:
    """The features of an account's first posts."""

    labels: tuple[int, int, int, int]  # its writer, calibration length, size and language
    vector: Vectors
    keys: Codes  # the prefilter's n-grams
    scored: tuple[np.ndarray, Sequence[Floats]] | None = None  # by a background, and its scores


class CohortScorer:
    """Calibrates one view's shards on the cohort, whose features it keeps for an epoch."""

    def __init__(self, map_: Callable[..., Iterable[Any]], view: str) -> None:
        self._map, self._view = map_, view
        self._keys: dict[tuple[int, int], int] = {}
        self._stretches: dict[int, _Stretch | None] = {}  # None if it is of another view

    def calibrated(
        self, shards: Sequence[Shard], space: FeatureSpace, cohort: Sequence[ClassPosts]
    ) -> tuple[Shard, ...]:
        """Returns the shards calibrated on `cohort`. Each scores only the stretches it lacks."""
        chosen = [
            (one, length_index)
            for length_index, most in enumerate(params.COHORT_STRETCHES)
            for one in islice(
                (one for one in cohort if reaches(len(one.posts), length_index)), most
            )
        ]
        # A stretch keeps its key while its account goes on writing.
        self._keys = {
            (one.digest, index): self._keys.get((one.digest, index))
            or digest(one.name, index, one.posts[: CALIBRATION_LENGTHS[index]])
            for one, index in chosen
        }
        wanted = dict(zip(self._keys.values(), chosen, strict=True))
        known = self._stretches = {
            key: one for key, one in self._stretches.items() if key in wanted
        }
        lacking = set().union(*(wanted.keys() - (shard.cohort_keys or ()) for shard in shards))
        unread = _in_parts([key for key in wanted if key in lacking and key not in known])
        parts = ([wanted[key] for key in part] for part in unread)
        read = self._map(partial(_read, self._view, space), parts)
        for part, stretches in zip(unread, read, strict=True):
            known.update({key: stretches.get(at) for at, key in enumerate(part)})
        keys = tuple(key for key in wanted if known.get(key, True))
        return tuple(self._map(partial(self._calibrated, keys), shards))

    def _calibrated(self, keys: tuple[int, ...], shard: Shard) -> Shard:
        if shard.cohort_keys == keys:
            return shard
        rows = {key: row for row, key in enumerate(shard.cohort_keys or ())}
        new = [key for key in keys if key not in rows]
        parts = [
            _scores(shard, [*filter(None, map(self._stretches.get, p))]) for p in _in_parts(new)
        ]
        rows |= {key: row for row, key in enumerate(new, len(rows))}
        order = np.array([rows[key] for key in keys], np.intp)
        return shard.calibrated(HeldOutScores.joined([shard.cohort, *parts])[order], keys)


def _in_parts(keys: list[int]) -> list[list[int]]:
    return [keys[at : at + _STRETCHES_AT_ONCE] for at in range(0, len(keys), _STRETCHES_AT_ONCE)]


def _read(
    view: str, space: FeatureSpace, wanted: Sequence[tuple[ClassPosts, int]]
) -> dict[int, _Stretch]:
    """Returns those of the wanted stretches that calibrate the view, by their places."""
    batch = TextBatch.of([one.posts[: CALIBRATION_LENGTHS[index]] for one, index in wanted])
    batch = replace(batch, texts=VIEWS[view].flatten(batch.texts))
    kept = calibrating(view, batch.texts, batch.bounds[:-1], batch.bounds[1:])
    batch = batch.only(kept[batch.owners])
    grams, bounds = space.lexicon.grams(batch.texts, VIEWS[view].orders), batch.bounds
    present = space.vocabulary.present(grams)
    vectors = space.vocabulary.pool(present, bounds[:-1], bounds[1:]).compact()
    languages = space.lexicon.languages(batch, grams).tolist()
    grams = space.lexicon.grams(batch.texts, PREFILTER_ORDERS)
    keys = np.split(grams.keys, grams.bounds[bounds[1:-1]])
    return {
        at: _Stretch(
            (writer_id(one.name), index, bounds[at + 1] - bounds[at], languages[at]),
            vectors.rows(at, at + 1),
            keys[at],
        )
        for at, (one, index) in enumerate(wanted)
        if kept[at]
    }


def _scores(shard: Shard, stretches: Sequence[_Stretch]) -> HeldOutScores:
    vectors = Vectors.joined([one.vector for one in stretches])
    table = np.array([one.labels for one in stretches], np.intp)
    background = next(iter(shard.weights.values())).background.rows  # shared even after loading
    known = [(last := one.scored) and last[0] is background and last[1] for one in stretches]
    if all(known):
        shared = [*map(np.array, zip(*filter(None, known), strict=True))]
    else:
        shared = shard.background_scores(vectors)
        for one, rows in zip(stretches, zip(*shared, strict=True), strict=True):
            one.scored = background, rows
    scores = shard.scores(vectors, table[:, 0], shared)
    return HeldOutScores.of(table, scores, shard.prefilter.scores([one.keys for one in stretches]))
