"""Did one author write both? The product's answer, and each published method's."""

from collections.abc import Callable, Sequence

import mmh3
from msgspec.structs import asdict

from samehand.models.comparing.headlines import unsearched
from samehand.models.comparing.opinions import MODERATE, Comparison, StyleFinding
from samehand.models.comparing.second_opinions import doubt, opinions_of
from samehand.models.corpus import (
    MAX_BACKGROUND_POSTS,
    MIN_AUTHOR_POSTS,
    MIN_BACKGROUND_ACCOUNTS,
    MIN_BACKGROUND_POSTS,
    Accounts,
    Corpus,
)
from samehand.models.detection.alpha_spending import MAX_EVIDENCE, WINDOW
from samehand.models.detection.detector import Detector, Evidence
from samehand.models.errors import UserError
from samehand.models.methods.writing import Writing, normalised
from samehand.models.records import Post
from samehand.models.schema.alerts import Explanation
from samehand.models.text.copies import Shingles
from samehand.models.text.normalising import prepare
from samehand.models.training.trainer import Trainer

MOST_POSTS = 200  # of each side, the latest
_MOST_BACKGROUND = 200
_AUTHOR = "\0"  # no account has this name


def compare(
    known: Sequence[Post],
    questioned: Sequence[Post],
    background: Accounts,
    progress: Callable[[str], None] = lambda note: None,
) -> Comparison:
    """Learn an author from `known`, and weigh `questioned` against the background's accounts."""
    theirs = {post.account for post in questioned}
    others = {name: posts for name, posts in background.items() if name not in theirs}
    progress("samehand")
    return Examiner(known, others).compare(questioned, progress)


class Examiner:
    """Learns one author, to compare accounts that are not in its background with them."""

    def __init__(self, known: Sequence[Post], background: Accounts) -> None:
        self._author = _latest(known, MOST_POSTS)
        if len(self._author) < MIN_AUTHOR_POSTS:
            raise UserError(
                f"The first account needs {MIN_AUTHOR_POSTS} distinct posts to learn from, "
                f"and has {len(self._author)}."
            )
        self._others = _others(background, known)
        strangers = {posts[0].post.account: _posts(posts) for posts in self._others}
        self._detector = Trainer().fit(Corpus({_AUTHOR: _posts(self._author)}, strangers))
        # More posts give more extreme scores, so score no more than enough strangers wrote.
        usual = sorted(map(len, self._others))[-MIN_BACKGROUND_ACCOUNTS]
        self._most_scored = min(max(usual, WINDOW), MAX_EVIDENCE)

    def compare(
        self,
        questioned: Sequence[Post],
        progress: Callable[[str], None] = lambda note: None,
        *,
        second_opinions: bool = True,
    ) -> Comparison:
        """Weigh whether the author wrote these posts, leaving out any that copy theirs."""
        if not (account := _latest(questioned, MOST_POSTS)):
            raise UserError("The second account has no posts with words of its own.")
        author, others = self._author, self._others
        if not (own := _without_copies(self._detector, author, account)):
            raise UserError(
                "The second account's posts all copy the first's, so they show no style."
            )
        finding, explanation = self._finding(_posts(own[-self._most_scored :]))
        # Among strangers who write another language, any account would stand out.
        asked = second_opinions and finding is not None
        view = explanation.flattened
        opinions, missing = opinions_of(author, own, others, view, progress) if asked else ([], {})
        comparison = Comparison(
            summary="",
            known_posts=len(author),
            questioned_posts=len(account),
            copied_posts=len(account) - len(own),
            background_accounts=len(others),
            finding=finding,
            opinions=tuple(opinions),
            disagreement=False,
            missing=missing,
            **asdict(explanation),
        )
        return unsearched(comparison)

    def _finding(self, account: Sequence[Post]) -> tuple[StyleFinding | None, Explanation]:
        evidence = Evidence(account, len(account))
        (matches,) = self._detector.verify([evidence])
        if not matches:
            return None, Explanation()
        match = matches[0]
        # Beyond the sample, the fitted tail understates how often one author has a look-alike.
        share = max(10**-match.score, 1 / len(self._others))
        finding = StyleFinding(
            stance="same" if match.likelihood_ratio >= MODERATE else doubt(share),
            posts=len(account),
            stranger_share=share,
            likelihood_ratio=match.likelihood_ratio,
            strength=match.strength,
            **match.opinions_for(StyleFinding),
        )
        return finding, self._detector.explain(evidence, match, _posts(self._author))


def _latest(posts: Sequence[Post], most: int) -> list[Writing]:
    return normalised(sorted(posts, key=lambda post: post.time)[-2 * most :])[-most:]


def _posts(writings: Sequence[Writing]) -> list[Post]:
    return [one.post for one in writings]


def _others(background: Accounts, compared: Sequence[Post]) -> list[list[Writing]]:
    """Longer accounts come first, and among those that are long enough the choice is by hash."""
    names = background.keys() - {post.account for post in compared}
    ranked = sorted(names, key=lambda n: (-min(len(background[n]), MAX_EVIDENCE), mmh3.hash(n), n))
    others = [_latest(background[name], MAX_BACKGROUND_POSTS) for name in ranked[:_MOST_BACKGROUND]]
    others = [posts for posts in others if len(posts) >= MIN_BACKGROUND_POSTS]
    if len(others) < MIN_BACKGROUND_ACCOUNTS:
        raise UserError(
            f"To say how unusual a likeness is, the background needs {MIN_BACKGROUND_ACCOUNTS} "
            f"other accounts with {MIN_BACKGROUND_POSTS} distinct posts each. It has {len(others)}."
        )
    return others


def _without_copies(
    detector: Detector, author: Sequence[Writing], account: Sequence[Writing]
) -> list[Writing]:
    shingles = Shingles.of(prepare([one.post.text for one in account]))
    copied = {copy.index for copy in detector.originals.copies(shingles)}
    said = {one.text for one in author}
    return [one for at, one in enumerate(account) if at not in copied and one.text not in said]
