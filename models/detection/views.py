"""The views in which an account can be compared, and how its own writing chooses one.

Someone who hides their case or punctuation is compared with posts that are made as flat as theirs.
Each view is calibrated on its own. To add one, name it in `VIEWS`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from samehand.models import params
from samehand.models.compiled import Bytes, Codes, Flags, Indices
from samehand.models.text import features as ft
from samehand.models.text.flattening import Traits, flattened, traits
from samehand.models.text.normalising import Texts

PLAIN = ""


class View(NamedTuple):
    """One way to read posts. Without a `vocabulary` of its own it uses the plain view's weights."""

    flatten: Callable[[Texts], Texts]
    suits: Callable[[Traits, Indices], Flags]  # which runs, of so many posts, are that flat
    habits: tuple[int, ...]  # the families of n-gram whose habits it leaves as they are
    vocabulary: int = 0
    orders: Indices = ft.ALL_ORDERS


def _seldom(posts: Bytes, sizes: Indices) -> Flags:
    return (sizes >= params.FLAT_POSTS) & (posts <= params.FLAT_SLIPS * sizes)


def _in_one_case(shown: Traits, sizes: Indices) -> Flags:
    rarer = np.minimum(shown.capitals, shown.small_letters)
    return _seldom(rarer, sizes) & (shown.cased > sizes / 2)


def _without_signs(shown: Traits, sizes: Indices) -> Flags:
    return _seldom(shown.signs, sizes)


# A view's name is what it leaves out, as alerts word it. The last that suits an account is used.
VIEWS = {
    PLAIN: View(
        lambda texts: texts, lambda _, sizes: sizes >= 0, (*ft.FAMILIES,), params.VOCABULARY
    ),
    "case": View(
        partial(flattened, signs=True), _in_one_case, (ft.CHARACTERS, ft.PUNCTUATION, ft.TOKENS)
    ),
    "case, punctuation and emoji": View(
        partial(flattened, signs=False),
        _without_signs,
        (ft.TOKENS,),
        params.FLAT_VOCABULARY,
        ft.orders({ft.CHARACTERS: (2, 3), ft.SKELETON: (1, 3), ft.TOKENS: (1, 2)}),
    ),
}


def weights_of(view: str) -> str:
    """Returns the view whose features and weights this one uses."""
    return view if VIEWS[view].vocabulary else PLAIN


def views_by_traits(sums: Codes, sizes: Indices) -> Indices:
    """Returns the place in `VIEWS` of each run's view, given the sum of its posts' traits."""
    shown, chosen = Traits.of(sums), np.zeros(len(sizes), np.intp)
    for place, view in enumerate(VIEWS.values()):
        chosen[view.suits(shown, sizes)] = place
    return chosen


def views_of(texts: Texts, starts: Indices, ends: Indices) -> Indices:
    """Returns the place in `VIEWS` of the view for each run of posts."""
    totals = np.cumulative_sum(traits(texts), dtype=np.uint32, include_initial=True)
    return views_by_traits(totals[ends] - totals[starts], ends - starts)


def calibrating(view: str, flat: Texts, starts: Indices, ends: Indices) -> Flags:
    """Returns which runs of posts, flattened for a view, calibrate it: those that would get it.

    The plain view also keeps those that its weights would score, or a small sample would shrink.
    """
    kept = [view in (other, weights_of(other)) for other in VIEWS]
    return np.array(kept)[views_of(flat, starts, ends)]
