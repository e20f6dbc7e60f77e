"""Raw scores of known stretches of posts, from which thresholds are set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import mmh3
import numpy as np

from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.detection.half_precision import halved, widened

# The sizes of evidence that are calibrated. Sizes between them are interpolated.
CALIBRATION_LENGTHS = (1, 3, 8, 20, 80)
WINDOW_INDEX = CALIBRATION_LENGTHS.index(20)
_NEAR = 0.6  # of a length: about halfway to the next shorter one, on a log scale


def reaches(posts: int, length_index: int) -> bool:
    """Returns whether so many posts may stand for evidence of a calibration length."""
    return posts >= _NEAR * CALIBRATION_LENGTHS[length_index]


def writer_id(name: str) -> int:
    """Returns the number by which a model knows an account, so that it need hold no name."""
    return mmh3.hash64(name.encode(errors="surrogatepass"))[0]


@dataclass(frozen=True)
class HeldOutScores:
    """Scores of stretches of posts by models that never learned them: one row for each."""

    writers: Indices
    groups: Indices  # the same, but shared by accounts that seem to be siblings
    length_indices: Indices
    sizes: Indices
    languages: Indices
    scores: Floats  # laid out as the shard's `Layout` says
    prefiltered: Floats

    @staticmethod
    def of(labels: Indices, scores: Floats, prefiltered: Floats) -> "HeldOutScores":
        """Labels scores. A row of `labels` is a writer, a length's index, a size and a language."""
        writers, indices, sizes, languages = labels.T
        return HeldOutScores(writers, writers, indices, sizes, languages, scores, prefiltered)

    @staticmethod
    def joined(parts: Sequence["HeldOutScores"]) -> "HeldOutScores":
        """Returns the parts' rows, end to end."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return HeldOutScores(*map(np.concatenate, columns))

    def halved(self) -> "HeldOutScores":
        """Returns the rows in half precision, as they are kept."""
        return replace(self, scores=halved(self.scores), prefiltered=halved(self.prefiltered))

    def widened(self) -> "HeldOutScores":
        """Returns the rows in single precision, for arithmetic."""
        return replace(self, scores=widened(self.scores), prefiltered=widened(self.prefiltered))

    def __len__(self) -> int:
        return len(self.writers)

    def __getitem__(self, rows: Flags | Indices | slice) -> "HeldOutScores":
        return HeldOutScores(*[column[rows] for column in vars(self).values()])

    @property
    def writer_count(self) -> int:
        """The number of different writers."""
        return len(np.unique(self.writers))


def interpolate(table: Floats, known: Floats, sizes: Indices) -> Floats:
    """Returns the rows of `table`, which belong to the `known` sizes, at other sizes."""
    places = np.interp(np.log(sizes), np.log(known), np.arange(len(known)))
    below = places.astype(np.intp)
    share = (places - below).astype(np.float32).reshape(-1, *[1] * (table.ndim - 1))
    low, high = table[below], table[np.minimum(below + 1, len(known) - 1)]
    return low + share * (high - low)
