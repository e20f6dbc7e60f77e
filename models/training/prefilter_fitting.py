"""Fits the screen: the linear model again, on plain counts so that posts can be summed."""

from dataclasses import replace

import numpy as np

from samehand.models.compiled import Floats, Indices
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.scorers.prefilter import PREFILTER_ORDERS, SLOTS, Prefilter
from samehand.models.scorers.ridge import ReplayRidge
from samehand.models.scorers.vectors import Vectors
from samehand.models.text.features import Grams
from samehand.models.text.lexicon import Lexicon
from samehand.models.training.class_samples import ClassSamples


class PrefilterFit:
    def __init__(
        self, writers: dict[int, ClassSamples], lexicon: Lexicon, half_life: float
    ) -> None:
        self._lexicon = lexicon
        grams = [lexicon.grams(writer.texts, PREFILTER_ORDERS) for writer in writers.values()]
        counts = np.bincount(np.concatenate([one.keys for one in grams]) % SLOTS, minlength=SLOTS)
        self._columns = np.argsort(np.argsort(-counts, kind="stable")).astype(np.uint32)
        self._emphasis = (np.sort(counts)[::-1] / counts.mean() + 3).astype(np.float32) ** -0.5
        self._ridge = ReplayRidge(SLOTS, half_life)
        for (at, writer), own in zip(writers.items(), grams, strict=True):
            windows = self._vectors(own, writer.windows[:-1], writer.windows[1:])
            rows = np.arange(len(windows)).repeat(np.diff(windows.bounds))
            lengths = np.sqrt(np.bincount(rows, np.square(windows.values))).astype(np.float32)
            unit = replace(windows, values=windows.values / lengths[rows])
            self._ridge.learn_vectors(unit, at, writer.times)
        weights = self._ridge.weights(len(writers)) * self._emphasis[:, None]
        self._scales = 127 / (np.abs(weights).max(0) + np.float32(1e-20))
        self._rows = np.rint(weights * self._scales).astype(np.int8)[self._columns]

    def prefilter(self, watched: int) -> Prefilter:
        """It is yet to be calibrated."""
        blank = np.zeros((WINDOW, 2, self._rows.shape[1]), np.float32)
        return Prefilter(watched, self._rows, blank, blank[:, 0])

    def held_out(self, class_: int, writer: ClassSamples, starts: Indices, ends: Indices) -> Floats:
        vectors = self._vectors(self._lexicon.grams(writer.texts, PREFILTER_ORDERS), starts, ends)
        scores = self._ridge.scores_without(self._ridge.similarities(vectors), class_, slice(None))
        return np.asarray(scores * self._scales)

    def _vectors(self, grams: Grams, starts: Indices, ends: Indices) -> Vectors:
        """The mean n-gram of each run of posts."""
        columns = self._columns[grams.keys % SLOTS]
        runs = [
            columns[start:end]
            for start, end in zip(grams.bounds[starts], grams.bounds[ends], strict=True)
        ]
        sizes = np.array([len(run) for run in runs])
        rows = np.arange(len(runs), dtype=np.uint32).repeat(sizes)
        cells, counts = np.unique(rows * SLOTS + np.concatenate(runs), return_counts=True)
        rows, columns = np.divmod(cells, np.uint32(SLOTS))
        values = (counts / sizes[rows]).astype(np.float32) * self._emphasis[columns]
        return Vectors(values, columns, rows.searchsorted(np.arange(len(runs) + 1)))
