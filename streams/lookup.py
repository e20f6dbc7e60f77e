"""The questions that partitions are asked, and their answers."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, get_args

from msgspec import Struct

from samehand.models.names import NameIndex, Resolution, plain_key, search, search_plainly
from samehand.models.records import Post
from samehand.models.schema.likeness import Crew
from samehand.models.schema.lookups import CrewsAnswer, SimilarAnswer
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.store import State

NAMES_PER_QUERY = 200  # scoring waits while one is answered
COORDINATOR = 0  # the partition whose worker runs a search over all of them

AnswerT = TypeVar("AnswerT")
PostsByAccount = dict[str, list[Post]]  # each in time order


class Question(Struct, Generic[AnswerT], frozen=True, tag=True):
    """Something to ask of each partition, with the type of one partition's answer."""

    @classmethod
    def answer_type(cls) -> Any:
        """Returns the type to decode an answer as."""
        return get_args(vars(cls)["__orig_bases__"][0])[0]


class _Partition(Protocol):
    @property
    def state(self) -> State: ...

    @property
    def accounts(self) -> Accounts: ...


class Activity(Struct, frozen=True):
    """How much an account has written."""

    posts: int
    newest: float  # the time of its newest kept post, or 0


class Answer(Struct, frozen=True):
    """What one partition holds of what was asked."""

    accounts: set[str]
    posts: list[Post]
    activity: dict[str, Activity]


class Query(Question[Answer], frozen=True, kw_only=True):
    """Asks which accounts a partition holds, and for an account's kept posts."""

    names: Sequence[str] = ()  # as typed; the answer has every spelling that is held
    suggest: bool = False  # and the nearest accounts, for a name that matches none
    like: str = ""  # a name or handle, to be found whatever its case or accents
    posts_of: str = ""  # an account, spelled exactly
    activity_of: Sequence[str] = ()  # accounts, spelled exactly

    def answer(self, partition: _Partition) -> Answer:
        """Answer for one partition, on the thread that runs it."""
        accounts = partition.accounts
        if self.names or self.like:
            accounts.flush()
        found = search(partition.state.first_account_from, self.names, self.suggest)
        if self.like:
            found |= search_plainly(partition.state.first_account_from, self.like)
            found.update(accounts.with_handle(plain_key(self.like)))
        account = accounts.get(self.posts_of) if self.posts_of else None
        active = accounts.get_all(self.activity_of)
        activity = {one.name: Activity(max(one.count, one.kept), one.newest) for one in active}
        return Answer(found, accounts.kept_posts(account) if account else [], activity)


class Answers(NamedTuple):
    """The partitions' answers to one query."""

    parts: Sequence[Answer]
    is_complete: bool = True  # false if a partition has no worker, or it did not answer in time

    @property
    def accounts(self) -> set[str]:
        """The accounts that any partition found."""
        return {account for part in self.parts for account in part.accounts}

    @property
    def posts(self) -> list[Post]:
        """The kept posts that were asked for."""
        return [post for part in self.parts for post in part.posts]


class ReadPosts(Question[PostsByAccount], frozen=True):
    """Asks for the posts of those of the accounts that a search may show."""

    accounts: Sequence[str]


class DrawSample(Question[PostsByAccount], frozen=True):
    """Asks for accounts that have enough posts to show a style, chosen by hash."""

    size: int


class UseSample(Question[None], frozen=True):
    """Has a worker fit its style space to a sample, and index its accounts in that."""

    version: int
    sample: PostsByAccount


class IndexState(Struct, frozen=True):
    """How far a partition's index has come."""

    version: int
    behind: int  # accounts that had changed when it was asked, and are yet to be indexed


class Refresh(Question[IndexState | None], frozen=True):
    """Has a partition bring its index up to date, if it has one."""

    seconds: float


class Shortlist(Struct, frozen=True):
    """A partition's best accounts for one query, each with its score and its copied posts."""

    searched: int
    best: list[tuple[str, float, int]]


class Search(Question[list[Shortlist] | None], frozen=True):
    """Searches a partition's index for each query, if it is of this version."""

    version: int
    queries: PostsByAccount
    top: int
    since: float | None


class IndexRows(Struct, frozen=True):
    """All of a partition's index."""

    sketched: list[str]
    sketches: bytes
    events: dict[str, bytes]  # of every account


class Export(Question[IndexRows | None], frozen=True):
    """Asks for a partition's index, if it is of this version."""

    version: int


class MarkNamed(Question[list[str]], frozen=True):
    """Notes that a lead names these accounts, and asks which of them are held."""

    accounts: Sequence[str]


class FindSimilar(Question[SimilarAnswer], frozen=True, kw_only=True):
    """Asks the coordinator who writes like each account, and like some text."""

    to: Sequence[str] = ()
    texts: Sequence[str] = ()
    top: int = 10
    since: float | None = None
    watched: bool = False


class FindCrews(Question[CrewsAnswer], frozen=True):
    """Asks the coordinator for the crews among all accounts."""

    false_links: float


class ExplainCrew(Question[CrewsAnswer], frozen=True):
    """Asks the coordinator for the evidence of a crew's links, in the posts that are now held."""

    crew: Crew


ForIndex = ReadPosts | DrawSample | UseSample | Refresh | Search | Export | MarkNamed
ForCoordinator = FindSimilar | FindCrews | ExplainCrew
AnyQuestion = Query | ForIndex | ForCoordinator


def resolve_in(state: State, names: Sequence[str], *, suggest: bool = True) -> list[Resolution]:
    """Resolve typed names against one flushed state, as a scan does."""
    exact = {name for name in names if state.first_account_from(name) == name}
    others = [name for name in names if name not in exact]
    index = NameIndex(exact | search(state.first_account_from, others, suggest))
    return [index.resolve(name) for name in names]
