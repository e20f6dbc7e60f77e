"""Compiles some kernels into the cache, in a second process, while a first run compiles others.

Each must have one signature only, since Numba's cache may mix up two that are saved at once.
"""

import numpy as np

from samehand.models import compiled
from samehand.models.features import Vocabulary
from samehand.models.text import features, flattening, subjects
from samehand.models.text.boilerplate import without_boilerplate
from samehand.models.text.normalising import Texts


def compile_kernels() -> None:
    """Runs them on no posts, in the order of need. The first run is busy with normalising's."""
    codes, places = np.empty(0, np.uint32), np.empty(0, np.intp)
    texts = Texts(codes, codes, places, places, np.empty(0, np.uint64))
    grams = features.extract(texts, features.NO_COMMON_WORDS)
    without_boilerplate(texts, grams.bounds)
    subjects.stem_shares(texts)
    vocabulary = Vocabulary.commonest([grams.keys], most=1, room=1)
    present = vocabulary.present(grams)
    flattening.flattened(texts, signs=True)
    flattening.traits(texts)
    vocabulary.pool(present, places, places)


if __name__ == "__main__":
    compiled.FIRST_RUN.noticed = True  # or it would start another like itself
    compile_kernels()
