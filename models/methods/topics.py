"""Attribution by latent Dirichlet allocation, which Sukhoparov names."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import LatentDirichletAllocation

from samehand.models.methods.base import Groups, Scores
from samehand.models.methods.grams import Bag, pooled_keys, repeated
from samehand.models.methods.writing import Writing

_WORDS = ("word 1-grams",)
_POSTS_IN_DOCUMENT = 50  # one post is too short to show a mixture of topics


class Topics:
    """Each author's mixture of topics."""

    def __init__(self, authors: Groups, topics: int = 50) -> None:
        documents = [
            pooled_keys(posts[at : at + _POSTS_IN_DOCUMENT], _WORDS)
            for posts in authors
            for at in range(0, len(posts), _POSTS_IN_DOCUMENT)
        ]
        self._bag = Bag([repeated(np.concatenate(documents))])
        self._lda = LatentDirichletAllocation(
            topics, topic_word_prior=0.1, max_doc_update_iter=30, random_state=0
        )
        with np.errstate(invalid="ignore"):  # posts with no words have no perplexity
            self._lda.fit(self._bag.table(documents))
        self._authors = self._roots(authors)

    def scores(self, series: Groups) -> Scores:
        """Return minus the Hellinger distance between a series' topics and an author's."""
        return np.asarray(-cdist(self._roots(series), self._authors) / np.sqrt(2))

    def _roots(self, groups: Sequence[Sequence[Writing]]) -> Scores:
        counts = self._bag.table([pooled_keys(posts, _WORDS) for posts in groups])
        return np.asarray(np.sqrt(self._lda.transform(counts)))
