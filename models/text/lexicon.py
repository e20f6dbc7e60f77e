"""The background's commonest words, which every panel reads posts by."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from samehand.models.compiled import Bytes, Indices
from samehand.models.text import features as ft
from samehand.models.text import language
from samehand.models.text.batch import TextBatch
from samehand.models.text.normalising import Texts

_COMMON_WORDS = 300
_WORDS_ALONE = ft.orders({ft.TOKENS: (1, 1)})


@dataclass(frozen=True)
class Lexicon:
    common: Bytes
    usual_share: float  # of a typical account's words, how many are common

    @staticmethod
    def learn(writers: Iterable[Texts]) -> "Lexicon":
        """Words are ranked by how many accounts use them, so no one account has much say."""
        writers, common = list(writers), np.zeros(ft.COMMON_WIDTH, np.uint8)
        used = [np.unique(ft.extract(texts, common, _WORDS_ALONE).keys) for texts in writers]
        words, users = np.unique(np.concatenate(used), return_counts=True)
        order = np.argsort(-users, kind="stable")[:_COMMON_WORDS]
        common[ft.common_slots(words[order][users[order] > 1])] = 1
        counts = np.array([ft.extract(one, common, _WORDS_ALONE).words.sum(0) for one in writers])
        return Lexicon(common, float(np.median(counts[:, 1] / np.maximum(counts[:, 0], 1))))

    def grams(self, texts: Texts, chosen: Indices = ft.ALL_ORDERS) -> ft.Grams:
        return ft.extract(texts, self.common, chosen)

    def languages(self, batch: TextBatch, grams: ft.Grams) -> Indices:
        """The language of each writer, given any n-grams of the reading's posts."""
        totals = np.vstack([(0, 0), grams.words.cumsum(0)])
        words = np.diff(totals[batch.bounds], axis=0)
        return language.languages(batch.scripts, words, self.usual_share)
