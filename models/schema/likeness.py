"""What `similar` and `crews` answer."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from samehand.models.schema.alerts import Habit, Quote

LinkKind = Literal["style", "copy", "co-link", "co-thread"]
NO_SCORE = -99.0  # of a pair in which one has too few posts that are not also the other's


class Grounds(Struct, frozen=True):
    """The evidence for a likeness: shared habits, and posts of each of the two accounts.

    A habit's `account_rate` is of `posts`, and its `author_rate` of `other_posts`. Where there are
    no habits, the posts at the same place on each side belong together.
    """

    habits: tuple[Habit, ...] = ()
    posts: tuple[Quote, ...] = ()
    other_posts: tuple[Quote, ...] = ()

    def swapped(self) -> "Grounds":
        """Return the same evidence, seen from the other account."""
        habits = (
            replace(one, account_rate=one.author_rate, author_rate=one.account_rate)
            for one in self.habits
        )
        return Grounds(tuple(habits), self.other_posts, self.posts)


class Lookalike(Struct, frozen=True, kw_only=True):
    """An account, ranked by how much it writes like `to`."""

    to: str
    account: str
    handle: str = ""
    rank: int  # from 1
    score: float
    by_chance: float  # how many unrelated accounts would score so high in a search of this size
    stands_out: bool
    post_count: int
    copied_posts: int = 0  # those that repeat the other side's text. The score leaves them out.
    first_post: datetime | None = None
    evidence: Grounds = Grounds()  # `posts` are this account's


class Similar(Struct, frozen=True, kw_only=True):
    """The answer to "who writes like this?"."""

    to: str
    post_count: int
    searched: int  # the accounts that were ranked
    matches: tuple[Lookalike, ...]


class Link(Struct, frozen=True, kw_only=True):
    """One reason to think that two accounts belong together."""

    accounts: tuple[str, str]
    kind: LinkKind
    score: float  # the likeness of their styles, or else how many times they coincided
    by_chance: float  # how many unrelated pairs would have so strong a link of this kind
    evidence: Grounds = Grounds()  # only a crew's strongest links have it


class Crew(Struct, frozen=True, kw_only=True):
    """Accounts that links join."""

    accounts: tuple[str, ...]
    links: tuple[Link, ...]  # strongest first
    bridges: tuple[Link, ...] = ()  # lone weak links to other crews, which do not join them


class BestLink(Struct, frozen=True):
    """The account that writes most like `account`. Scores compare across accounts."""

    account: str
    other: str
    score: float


class Crews(Struct, frozen=True, kw_only=True):
    """The crews among a set of accounts."""

    accounts: int
    judged: int  # those with enough posts, in a common enough language, to compare by style
    kinds: tuple[LinkKind, ...]  # those that could be sought, and share the false links evenly
    false_links: float
    crews: tuple[Crew, ...]  # strongest first
    ranking: tuple[BestLink, ...]  # best first
    no_style: str = ""  # why style could not be compared at all
