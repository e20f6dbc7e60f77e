"""Scores the first posts of live accounts, to show how today's strangers differ from history's."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from samehand.models import params
from samehand.models.class_posts import ClassPosts, digest
from samehand.models.compiled import Codes
from samehand.models.detection.held_out import (
    CALIBRATION_LENGTHS,
    HeldOutScores,
    reaches,
    writer_id,
)
from samehand.models.detection.shard import Shard
from samehand.models.features import FeatureSpace
from samehand.models.scorers.prefilter import PREFILTER_ORDERS
from samehand.models.scorers.vectors import Vectors
from samehand.models.text.batch import TextBatch

_STRETCHES_AT_ONCE = 64


class _Stretch(NamedTuple):
    """The features of an account's first posts."""

    labels: tuple[int, int, int, int]  # its writer, calibration length, size and language
    vector: Vectors
    keys: Codes  # the prefilter's n-grams


class CohortScorer:
    """Calibrates shards on the cohort. It keeps the cohort's features, which last for an epoch."""

    def __init__(self, map_: Callable[..., Iterable[Any]]) -> None:
        self._map = map_
        self._keys: dict[tuple[int, int], int] = {}
        self._stretches: dict[int, _Stretch] = {}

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
        keys = tuple(wanted)
        known = self._stretches = {
            key: one for key, one in self._stretches.items() if key in wanted
        }
        lacking = set().union(*(wanted.keys() - (shard.cohort_keys or ()) for shard in shards))
        unread = _in_parts([key for key in keys if key in lacking and key not in known])
        read = self._map(partial(_read, space), ([wanted[key] for key in part] for part in unread))
        for part, stretches in zip(unread, read, strict=True):
            known.update(zip(part, stretches, strict=True))
        return tuple(self._map(partial(self._calibrated, keys), shards))

    def _calibrated(self, keys: tuple[int, ...], shard: Shard) -> Shard:
        if shard.cohort_keys == keys:
            return shard
        rows = {key: row for row, key in enumerate(shard.cohort_keys or ())}
        new = [key for key in keys if key not in rows]
        parts = [_scores(shard, [self._stretches[key] for key in part]) for part in _in_parts(new)]
        rows |= {key: row for row, key in enumerate(new, len(rows))}
        order = np.array([rows[key] for key in keys], np.intp)
        return shard.calibrated(HeldOutScores.joined([shard.cohort, *parts])[order], keys)


def _in_parts(keys: list[int]) -> list[list[int]]:
    return [keys[at : at + _STRETCHES_AT_ONCE] for at in range(0, len(keys), _STRETCHES_AT_ONCE)]


def _read(space: FeatureSpace, wanted: Sequence[tuple[ClassPosts, int]]) -> list[_Stretch]:
    batch = TextBatch.of([one.posts[: CALIBRATION_LENGTHS[index]] for one, index in wanted])
    grams, bounds = space.lexicon.grams(batch.texts), batch.bounds
    present = space.vocabulary.present(grams)
    vectors = space.vocabulary.pool(present, bounds[:-1], bounds[1:]).compact()
    languages = space.lexicon.languages(batch, grams).tolist()
    grams = space.lexicon.grams(batch.texts, PREFILTER_ORDERS)
    keys = np.split(grams.keys, grams.bounds[bounds[1:-1]])
    return [
        _Stretch(
            (writer_id(one.name), index, bounds[at + 1] - bounds[at], languages[at]),
            vectors.rows(at, at + 1),
            keys[at],
        )
        for at, (one, index) in enumerate(wanted)
    ]


def _scores(shard: Shard, stretches: Sequence[_Stretch]) -> HeldOutScores:
    labels, vectors, keys = zip(*stretches, strict=True)
    table = np.array(labels, np.intp)
    scores = shard.scores(Vectors.joined(vectors), table[:, 0])
    return HeldOutScores.of(table, scores, shard.prefilter.scores(keys))
