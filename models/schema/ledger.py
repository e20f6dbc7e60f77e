"""The ledger's records. It is a compacted log that every worker reads: a key's last value wins."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from samehand.models.records import Post
from samehand.models.schema.alerts import Verdict

Role = Literal["watched", "negative", "background", "cohort"]
SOURCE_OWNER = "source:"  # begins the owner of an entry that a ban made, and an unban may remove


class WatchEntry(Struct, frozen=True, kw_only=True, tag="watch"):
    """A watched author: one or more accounts known to share a writer."""

    name: str
    accounts: tuple[str, ...]
    owner: str
    reason: str
    added: datetime
    expires: datetime | None = None  # null until the service adopts an entry made by a scan
    false_alert_rate: float | None = None
    banned: datetime | None = None
    only_since_ban: bool = False  # alert only on accounts first seen after the ban
    dormant_since: datetime | None = None  # when the service last found it expired

    @property
    def dormant(self) -> bool:
        """Whether it has expired. Any later `expires` renews it."""
        return bool(self.dormant_since and self.expires and self.expires <= self.dormant_since)


class Exemption(Struct, frozen=True, kw_only=True, tag="exempt"):
    """An account that never alerts."""

    account: str
    owner: str
    reason: str
    added: datetime


class Erasure(Struct, frozen=True, tag="erased"):
    """A forgotten account, known only by keyed hashes."""

    digest: str
    time: datetime
    spellings: tuple[str, ...] = ()  # keyed hashes that match its name and handles in any case


class Sample(Struct, frozen=True, kw_only=True, tag="sample"):
    """The posts of one account that models learn from, published by the worker that holds it.

    Background accounts train the models, as do negatives: those that an analyst has cleared.
    The cohort shows how live strangers score.
    """

    account: str
    role: Role
    posts: tuple[Post, ...]
    joined: float  # the event time at which the account joined the sample
    emptied: str = ""  # why a watched account has lost its posts
    sketch: bytes = b""  # hashes of some of its phrases, to find accounts that write the same text


class Epoch(Struct, frozen=True, kw_only=True, tag="epoch"):
    """The frozen feature space in which a model is updated. It holds hashes, and no text."""

    name: str
    data: bytes


class LastBan(Struct, frozen=True, tag="ban"):
    """The newest ban or unban that a source gave for an account, by which replays are known."""

    digest: str  # the account's keyed hash
    lifted: bool
    time: float  # 0 if the source gave none, as for `until`
    until: float


Entry = WatchEntry | Exemption | Erasure | Sample | Verdict | Epoch | LastBan


class Change(Struct, frozen=True, array_like=True):
    """Sets a key, or with no entry removes it."""

    key: str
    entry: Entry | None = None


def key_of(kind: type[Entry], name: str) -> str:
    """Returns the ledger key of the entry of this kind and name."""
    return f"{kind.__struct_config__.tag}/{name}"


def put(entry: Entry) -> Change:
    """Returns the change that adds or replaces an entry."""
    match entry:
        case WatchEntry() | Epoch():
            name = entry.name
        case Erasure() | LastBan():
            name = entry.digest
        case Verdict():
            name = entry.alert_id
        case _:
            name = entry.account
    return Change(key_of(type(entry), name), entry)


def remove(kind: type[Entry], name: str) -> Change:
    """Returns the change that removes an entry."""
    return Change(key_of(kind, name))
