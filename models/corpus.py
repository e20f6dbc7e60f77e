"""The sample of posts from which the models are derived."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from samehand.models.records import Post
from samehand.models.schema.ledger import Role, Sample

MIN_AUTHOR_POSTS = 10
MIN_BACKGROUND_ACCOUNTS = 40
MIN_BACKGROUND_POSTS = 5
MAX_BACKGROUND_ACCOUNTS = 400
MAX_BACKGROUND_POSTS = 160
MAX_COHORT_ACCOUNTS = 3000
DEFAULT_HALF_LIFE = 90 * 86_400.0

Accounts = Mapping[str, Sequence[Post]]


@dataclass(frozen=True)
class Corpus:
    """Posts by writer, in time order and without repeats.

    The background teaches the models what other people write like. The cohort is the first posts
    of live accounts: it shows how strangers score today, and fills out a thin background.
    """

    authors: Accounts
    background: Accounts
    cohort: Accounts = field(default_factory=dict)
    hard_negatives: frozenset[str] = frozenset()

    @staticmethod
    def of(authors: Accounts, samples: Sequence[Sample]) -> "Corpus":
        """Builds the corpus from the watched authors' posts and the ledger's samples."""

        def posts_in(*roles: Role) -> dict[str, tuple[Post, ...]]:
            return {one.account: one.posts for one in samples if one.role in roles}

        negatives = frozenset(posts_in("negative"))
        return Corpus(authors, posts_in("background", "negative"), posts_in("cohort"), negatives)

    @property
    def ready_authors(self) -> Accounts:
        return _having(MIN_AUTHOR_POSTS, self.authors)

    @property
    def ready(self) -> bool:
        """Whether there is an author to look for, and enough strangers to set a threshold."""
        strangers = _having(MIN_BACKGROUND_POSTS, {**self.cohort, **self.background})
        return bool(self.ready_authors) and len(strangers) >= MIN_BACKGROUND_ACCOUNTS

    @property
    def borrows_cohort(self) -> bool:
        """Whether a grown cohort calls for a new fit, and not just recalibration."""
        return len(_having(MIN_BACKGROUND_POSTS, self.background)) < MIN_BACKGROUND_ACCOUNTS

    @property
    def strangers(self) -> Accounts:
        """The accounts that a fit uses as background, each cut to the same number of posts."""
        chosen = _having(MIN_BACKGROUND_POSTS, self.background)
        if self.borrows_cohort:
            spare = _having(MIN_BACKGROUND_POSTS, self.cohort)
            longest = sorted(spare.keys() - chosen.keys(), key=lambda a: (-len(spare[a]), a))
            chosen |= {a: spare[a] for a in longest[: MAX_BACKGROUND_ACCOUNTS - len(chosen)]}
        return {account: posts[-MAX_BACKGROUND_POSTS:] for account, posts in chosen.items()}

    def role_of(self, stranger: str) -> Role:
        if stranger in self.hard_negatives:
            return "negative"
        return "background" if stranger in self.background else "cohort"


def _having(least: int, accounts: Accounts) -> dict[str, Sequence[Post]]:
    return {name: posts for name, posts in accounts.items() if len(posts) >= least}
