"""Compiles some kernels into the cache, in a second process, while a first run compiles others."""

import numpy as np

from samehand.models import compiled
from samehand.models.features import Vocabulary
from samehand.models.text import features, flattening, subjects
from samehand.models.text.boilerplate import without_boilerplate
from samehand.models.text.normalising import Texts


def compile_kernels() -> None:
    """Runs kernels on no posts, in the order in which a scan needs them.

    Those that normalise text are left out, since the first process is already compiling them.
    """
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
