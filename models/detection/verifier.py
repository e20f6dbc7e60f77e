"""The second stage: scores whole runs of posts with the full models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from samehand.models.compiled import Indices
from samehand.models.detection.alpha_spending import share_of_rate
from samehand.models.detection.calibration import Measures
from samehand.models.detection.held_out import writer_id
from samehand.models.detection.matches import Match
from samehand.models.detection.shard import Shard
from samehand.models.features import FeatureSpace
from samehand.models.text.batch import TextBatch
from samehand.models.text.features import Grams

_MATCHES = 4


@dataclass(frozen=True)
class Verifier:
    """Scores the evidence of a few accounts, each of which is one writer of the batch."""

    batch: TextBatch
    space: FeatureSpace
    authors: int  # on the whole watchlist

    def of(self, accounts: Indices) -> "Verifier":
        """Drops the posts of other accounts, so that no time is spent on them."""
        if len(accounts) == self.batch.writers:
            return self
        return replace(self, batch=self.batch.only(np.isin(self.batch.owners, accounts)))

    def matches(
        self,
        shard: Shard,
        accounts: Indices,
        sizes: Indices,
        counts: Sequence[int],
        also: str = "",
        most: int = _MATCHES,
    ) -> list[list[Match]]:
        """Returns the best matches of each account's first `sizes` posts, and that with `also`.

        `counts` is how many posts each had written, which decides its share of the rate.
        """
        found: list[list[Match]] = [[] for _ in accounts]
        wanted = [shard.authors.index(also)] if also in shard.authors else []
        for rows, measures in self._measure(shard, accounts, sizes):
            ranked = np.argsort(-measures.normalised)[:, :most].tolist()
            for at, (row, best) in enumerate(zip(rows.tolist(), ranked, strict=True)):
                for author in dict.fromkeys(best + wanted):
                    neg_log_p = float(measures.neg_log_p[at, author])
                    rate = min(10**-neg_log_p / share_of_rate(counts[row]), 1.0)
                    found[row].append(
                        Match(
                            shard.authors[author],
                            neg_log_p,
                            rate,
                            measures.extrapolated.item(at, author),
                            measures.likelihood_ratios.item(at, author),
                            {name: one.item(at, author) for name, one in measures.opinions.items()},
                        )
                    )
        return found

    @cached_property
    def _languages(self) -> Indices:
        return self.space.lexicon.languages(self.batch, self._grams)

    @cached_property
    def _grams(self) -> Grams:
        return self.space.lexicon.grams(self.batch.texts)

    def _measure(
        self, shard: Shard, accounts: Indices, sizes: Indices
    ) -> Iterator[tuple[Indices, Measures]]:
        """Yields, for each calibrated language, which accounts write it and their measures."""
        languages, present = self._languages[accounts], self.space.vocabulary.present(self._grams)
        for language in sorted(shard.calibrations.keys() & set(languages[sizes > 0].tolist())):
            rows = np.flatnonzero((languages == language) & (sizes > 0))
            starts = self.batch.bounds[accounts[rows]]
            writers = [writer_id(self.batch.posts[start].account) for start in starts.tolist()]
            vectors = self.space.vocabulary.pool(present, starts, starts + sizes[rows])
            scores = shard.scores(vectors, np.array(writers))
            yield rows, shard.calibrations[language].measure(scores, sizes[rows], self.authors)


def best_first(matches: list[Match], most: int = _MATCHES) -> tuple[Match, ...]:
    """Returns the best few matches, best first."""
    return tuple(sorted(matches, key=lambda match: -match.score)[:most])
