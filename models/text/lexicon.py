"""The background's commonest words, by which posts are read."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from samehand.models import params
from samehand.models.compiled import Bytes, Indices
from samehand.models.text import features as ft
from samehand.models.text import language
from samehand.models.text.batch import TextBatch
from samehand.models.text.normalising import Texts

_WORDS_ALONE = ft.orders({ft.TOKENS: (1, 1)})


@dataclass(frozen=True)
class Lexicon:
    """Flags the hashes of common words, which the skeleton family keeps."""

    common: Bytes
    usual_share: float  # of a typical account's words, how many are common

    @staticmethod
    def learn(writers: Iterable[Texts]) -> "Lexicon":
        """Picks the words that most accounts use, so that no one account has much say."""
        writers, common = list(writers), np.zeros(ft.COMMON_WIDTH, np.uint8)
        used = [np.unique(ft.extract(texts, common, _WORDS_ALONE).keys) for texts in writers]
        words, users = np.unique(np.concatenate(used), return_counts=True)
        order = np.argsort(-users, kind="stable")[: params.COMMON_WORDS]
        common[ft.common_slots(words[order][users[order] > 1])] = 1
        counts = np.array([ft.extract(one, common, _WORDS_ALONE).words.sum(0) for one in writers])
        return Lexicon(common, float(np.median(counts[:, 1] / np.maximum(counts[:, 0], 1))))

    def grams(self, texts: Texts, chosen: Indices = ft.ALL_ORDERS) -> ft.Grams:
        """Returns the chosen n-grams of each post."""
        return ft.extract(texts, self.common, chosen)

    def languages(self, batch: TextBatch, grams: ft.Grams) -> Indices:
        """Returns the language of each writer, given any n-grams of the batch's posts."""
        return self.languages_of_runs(batch.scripts, grams, batch.bounds[:-1], batch.bounds[1:])

    def languages_of_runs(
        self, scripts: Indices, grams: ft.Grams, starts: Indices, ends: Indices
    ) -> Indices:
        """Does the same for runs of posts that may overlap, given each run's main script."""
        totals = np.cumulative_sum(grams.words, axis=0, include_initial=True)
        return language.languages(scripts, totals[ends] - totals[starts], self.usual_share)
