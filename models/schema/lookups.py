"""What the service answers to `similar` and `crews`, and what the crews topic carries."""

from datetime import datetime

from msgspec import Struct

from samehand.models.schema.alerts import Quote, Redaction
from samehand.models.schema.likeness import Crews, Link, Similar

PASTED = "the pasted text"


class SimilarAnswer(Struct, frozen=True):
    """The held accounts that write most like each query."""

    results: list[Similar]
    gaps: list[str]  # a sentence on each part of the accounts that the search could not cover


class CrewsAnswer(Struct, frozen=True):
    """The crews among the held accounts."""

    found: Crews
    handles: dict[str, str]
    gaps: list[str]


class KeptPosts(Struct, frozen=True):
    """An account's kept posts, oldest first."""

    account: str
    posts: list[Quote]
    handle: str = ""


class CrewLead(Struct, frozen=True, kw_only=True, tag="crew"):
    """A lead: these accounts seem to act together. It holds no post's text.

    A later revision has more accounts, and replaces it.
    """

    id: str
    revision: int
    time: datetime  # when this revision was found
    accounts: tuple[str, ...]
    links: tuple[Link, ...]  # strongest first


CrewNotice = CrewLead | Redaction
