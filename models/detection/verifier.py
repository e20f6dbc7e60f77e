"""The second stage: scores whole runs of posts with the full models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from samehand.models.compiled import Flags, Indices
from samehand.models.detection.alpha_spending import share_of_rate
from samehand.models.detection.held_out import writer_id
from samehand.models.detection.matches import Match
from samehand.models.detection.null_distribution import NullDistribution
from samehand.models.detection.shard import Shard
from samehand.models.detection.views import VIEWS
from samehand.models.features import FeatureSpace
from samehand.models.scorers.vectors import Vectors
from samehand.models.text.batch import TextBatch

MATCHES = 4


@dataclass(frozen=True)
class Verifier:
    """Scores some runs of posts, which it has read in one view."""

    view: str
    vectors: Vectors
    sizes: Indices
    languages: Indices
    writers: Indices

    @staticmethod
    def read(
        view: str, space: FeatureSpace, batch: TextBatch, accounts: Indices, sizes: Indices
    ) -> "Verifier":
        """Reads the first `sizes` posts of these writers of the batch. None may be empty."""
        grams = space.lexicon.grams(VIEWS[view].flatten(batch.texts), VIEWS[view].orders)
        starts = batch.bounds[accounts]
        vectors = space.vocabulary.pool(space.vocabulary.present(grams), starts, starts + sizes)
        writers = np.array([writer_id(batch.posts[start].account) for start in starts.tolist()])
        languages = space.lexicon.languages(batch, grams)[accounts]
        return Verifier(view, vectors, sizes, languages, writers)

    def matches(
        self,
        shard: Shard,
        chosen: Flags,
        counts: Sequence[int],
        nulls: Mapping[int, NullDistribution],
        also: str = "",
        most: int = MATCHES,
    ) -> Iterator[tuple[int, Match]]:
        """Yields each chosen run's number with its best matches, and its match with `also`.

        `counts` is how many posts each had written, which decides its share of the rate.
        `nulls` are the whole watchlist's, by language.
        """
        wanted = [shard.authors.index(also)] if also in shard.authors else []
        for language in sorted(shard.calibrations.keys() & set(self.languages[chosen].tolist())):
            rows = np.flatnonzero(chosen & (self.languages == language))
            scores = shard.scores(self.vectors.take(rows), self.writers[rows])
            sizes = self.sizes[rows]
            found = shard.calibrations[language].normalised(scores, sizes, most, wanted)
            measures = nulls[language].measure(found.scores, found.corrections, sizes)
            for at, (row, best) in enumerate(
                zip(rows.tolist(), found.authors.tolist(), strict=True)
            ):
                for author in dict.fromkeys(best):
                    cell = at, best.index(author)
                    score = measures.neg_log_p.item(cell)
                    match = Match(
                        shard.authors[author],
                        score,
                        min(10**-score / share_of_rate(counts[row]), 1.0),
                        measures.extrapolated.item(cell),
                        measures.likelihood_ratios.item(cell),
                        {name: one.item(cell) for name, one in found.opinions.items()},
                        self.view,
                    )
                    yield row, match


def best_first(matches: list[Match], most: int = MATCHES) -> tuple[Match, ...]:
    """Returns the best few matches, best first."""
    return tuple(sorted(matches, key=lambda match: -match.score)[:most])
