"""Where each published method ranks an account among strangers, by likeness to one author."""

from collections.abc import Callable, Sequence

import numpy as np

from samehand.models.comparing.opinions import Opinion, Stance
from samehand.models.corpus import MIN_AUTHOR_POSTS
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.views import PLAIN, VIEWS
from samehand.models.methods import catalogue
from samehand.models.methods.base import Groups, Scores, standardised
from samehand.models.methods.writing import LONGEST_POST, Writing, excerpts
from samehand.models.text.normalising import prepare

METHODS = (
    *("word-bayes", "ngram-profiles", "lda-topics", "power-mean-svm", "random-forest", "scap"),
    *("scap-time-aware", "ppm", "pair-w-svm", "max-entropy", "tag-svm", catalogue.FUSION),
)
_RIVALS, _STRANGERS, _WINDOWS = 10, 39, 5
_RIVAL_POSTS = 2 * WINDOW
_SAME, _DIFFERENT = 0.05, 0.25  # shares of strangers who are as like the author


def opinions_of(
    author: list[Writing],
    account: list[Writing],
    others: Groups,
    view: str,
    progress: Callable[[str], None],
) -> tuple[list[Opinion], dict[str, str]]:
    """Return each method's opinion of the account, and why any method could not run.

    A method learns the author among some rivals, and ranks the account among strangers whom it
    never saw. All that it scores is of one size, since more posts would give surer scores.
    It reads everyone's posts in the product's `view`, or a disguise would sway it.
    """
    author, account = _read(author, view), _read(account, view)
    others = [_read(posts[-_RIVAL_POSTS:], view) for posts in others]
    rivals, rest = others[:_RIVALS], sorted(others[_RIVALS:], key=lambda posts: -len(posts))
    size = min(WINDOW, len(account), len(rest[int(1 / _SAME)]))
    strangers = [posts[-size:] for posts in rest if len(posts) >= size][:_STRANGERS]
    ends = np.linspace(len(account), size, min(len(account) // size, _WINDOWS)).astype(int)
    windows = [account[end - size : end] for end in ends]
    control = [author[-size:]] if len(author) >= 3 * max(size, MIN_AUTHOR_POSTS) else []
    taught = [author[:-size] if control else author, *rivals]
    opinions, missing = [], {}
    for result in catalogue.run(METHODS, taught, [[*strangers, *windows, *control]]):
        progress(result.method)
        if result.missing:
            missing[result.method] = result.missing
        else:
            likeness = standardised(result.scores[0])[:, 0]
            parts = np.split(likeness, [len(strangers), len(strangers) + len(windows)])
            opinions.append(_opinion(result.method, *parts))
    return opinions, missing


def _read(posts: Sequence[Writing], view: str) -> list[Writing]:
    if view != PLAIN:
        texts = VIEWS[view].flatten(prepare([one.post.text[:LONGEST_POST] for one in posts]))
        flat = map(texts.text, texts.starts + 1, texts.ends - 1)
        posts = [
            Writing(one.post, text.strip() or " ") for one, text in zip(posts, flat, strict=True)
        ]
    return excerpts(posts)


def _opinion(method: str, strangers: Scores, windows: Scores, control: Scores) -> Opinion:
    """A method that misses the author's own posts is in no position to say "different"."""
    of = len(strangers) + 1
    rank = 1 + int(np.sum(strangers >= np.median(windows)))
    control_rank = 1 + int(np.sum(strangers >= control[0])) if len(control) else None
    stance = "same" if rank / of <= _SAME else doubt(rank / of)
    if stance == "different" and control_rank and control_rank / of > _SAME:
        stance = "unsure"
    return Opinion(method=method, stance=stance, rank=rank, of=of, control_rank=control_rank)


def doubt(share: float) -> Stance:
    """Return the stance on an account that this share of strangers match, if it is not "same"."""
    return "different" if share > _DIFFERENT else "unsure"
