"""Raw scores of known stretches of posts, from which thresholds are set."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import mmh3
import numpy as np

from samehand.models.compiled import Flags, Floats, Indices

# The sizes of evidence that are calibrated. Sizes between them are interpolated.
CALIBRATION_LENGTHS = (1, 3, 8, 20, 80)
WINDOW_INDEX = CALIBRATION_LENGTHS.index(20)


def reaches(posts: int, length_index: int) -> bool:
    """Whether so many posts may stand for evidence of the anchor's size."""
    return posts >= 0.6 * CALIBRATION_LENGTHS[length_index]


def writer_id(name: str) -> int:
    return mmh3.hash64(name.encode(errors="surrogatepass"))[0]


@dataclass(frozen=True)
class HeldOutScores:
    """One row for each stretch."""

    writers: Indices
    length_indices: Indices
    sizes: Indices
    languages: Indices
    scores: Floats  # the linear model's classes, and then naive Bayes's
    prefiltered: Floats

    @staticmethod
    def joined(parts: Sequence["HeldOutScores"]) -> "HeldOutScores":
        names = [field.name for field in fields(HeldOutScores)]
        return HeldOutScores(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in names)
        )

    def __len__(self) -> int:
        return len(self.writers)

    def __getitem__(self, rows: Flags | slice) -> "HeldOutScores":
        return HeldOutScores(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def writer_count(self) -> int:
        return len(np.unique(self.writers))


def interpolate(table: Floats, known: Floats, sizes: Indices) -> Floats:
    """The rows of `table`, which belong to the `known` sizes, at other sizes."""
    places = np.interp(np.log(sizes), np.log(known), np.arange(len(known)))
    below = places.astype(np.intp)
    share = (places - below).astype(np.float32).reshape(-1, *[1] * (table.ndim - 1))
    low, high = table[below], table[np.minimum(below + 1, len(known) - 1)]
    return low + share * (high - low)
