"""The e-mail paper's SVM on counts of parts of speech."""

from collections import Counter
from collections.abc import Sequence

from sklearn.feature_extraction import DictVectorizer
from sklearn.svm import SVC

from samehand.models.methods.base import Groups, Scores, each_post, flat, margins, means, owners
from samehand.models.methods.writing import Writing


def scaled_counts(post: Writing) -> dict[str, float]:
    """Count each part of speech, as a share of the commonest. Punctuation is none."""
    counts = Counter(tag for tag in post.tags if tag[0].isalpha())
    largest = max(counts.values(), default=1)
    return {tag: count / largest for tag, count in counts.items()}


class TagSvm:
    """An RBF SVM on single posts' counts of parts of speech."""

    def __init__(self, authors: Groups) -> None:
        counts = _counts(flat(authors))
        self._vectorizer = DictVectorizer(sparse=False).fit([*counts, {"NN": 1}])  # never empty
        self._svm = SVC(C=10).fit(self._vectorizer.transform(counts), owners(authors))

    def scores(self, series: Groups) -> Scores:
        """Return the posts' mean margin."""
        return means(each_post(self._margins, series), series)

    def _margins(self, posts: Sequence[Writing]) -> Scores:
        return margins(self._svm, self._vectorizer.transform(_counts(posts)))


def _counts(posts: Sequence[Writing]) -> list[dict[str, float]]:
    return [scaled_counts(post) for post in posts]
