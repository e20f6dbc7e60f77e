"""Scores the first posts of live accounts, to show how today's strangers differ from history's."""

from collections.abc import Sequence

import numpy as np

from samehand.models.corpus import MAX_COHORT_ACCOUNTS, Accounts
from samehand.models.detection.held_out import (
    CALIBRATION_LENGTHS,
    WINDOW_INDEX,
    HeldOutScores,
    reaches,
    writer_id,
)
from samehand.models.detection.shard import Shard
from samehand.models.scorers import prefilter
from samehand.models.spreading import Spread
from samehand.models.text.batch import TextBatch
from samehand.models.text.lexicon import Lexicon

COHORT_CHARS = 2_000_000  # scored at the size of a window

# At each anchor. Scoring costs time, so the sizes that raise few alerts get a part of the budget.
_MOST = (200, 200, 400, MAX_COHORT_ACCOUNTS, 400)
_PARTS = (0.05, 0.05, 0.15, 1, 0.25)
_LEAST = 30
_LEAST_GROWTH = 0.15
_POSTS_AT_ONCE = 640


def with_cohort(
    shard: Shard, lexicon: Lexicon, cohort: Accounts, budget: int, spread: Spread
) -> Shard:
    """Recalibrates on about `budget` characters, unless too little has changed to matter."""
    ids = {name: writer for name in cohort if (writer := writer_id(name)) not in shard.classes}
    old = shard.cohort
    parts, due = [old[np.isin(old.writers, list(ids.values()))]], []
    for length_index, most in enumerate(_MOST):
        done = set(parts[0].writers[parts[0].length_indices == length_index].tolist())
        able = [name for name in ids if reaches(len(cohort[name]), length_index)]
        waiting = [name for name in able if ids[name] not in done]
        sample, size = able[:50], CALIBRATION_LENGTHS[length_index]
        chars = sum(len(post.text) for name in sample for post in cohort[name][:size])
        afforded = int(budget * _PARTS[length_index] * len(sample) / (chars + 1))
        room = min(most, max(afforded, _LEAST if length_index <= WINDOW_INDEX else 0))
        waiting = waiting[: max(room - len(done), 0)]
        if len(waiting) > _LEAST_GROWTH * len(done):
            steps = range(0, len(waiting), step := _POSTS_AT_ONCE // size)
            due += [(length_index, waiting[first : first + step]) for first in steps]
    if not due and len(parts[0]) == len(old) and shard.calibrations:
        return shard
    parts += spread(lambda job: _held_out(shard, lexicon, cohort, *job), due)
    return shard.calibrated(HeldOutScores.joined(parts))


def _held_out(
    shard: Shard, lexicon: Lexicon, cohort: Accounts, length_index: int, names: Sequence[str]
) -> HeldOutScores:
    batch = TextBatch.of([cohort[name][: CALIBRATION_LENGTHS[length_index]] for name in names])
    grams, writers = lexicon.grams(batch.texts), np.array([*map(writer_id, names)])
    starts, ends = batch.bounds[:-1], batch.bounds[1:]
    vectors = shard.vocabulary.pool(shard.vocabulary.present(grams), starts, ends)
    return HeldOutScores(
        writers,
        np.full(len(names), length_index),
        ends - starts,
        lexicon.languages(batch, grams),
        shard.scores(vectors, writers),
        shard.prefilter.scores(
            lexicon.grams(batch.texts, prefilter.PREFILTER_ORDERS), starts, ends
        ),
    )
