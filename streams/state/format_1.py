"""Reads the heads that format 1 stored. Each is written in today's form when it next changes."""

import msgspec
from msgspec import Struct

from samehand.streams.state.account import Account
from samehand.streams.state.details import LastAlert, PageRef, PostPage, TombstonePage

_ARRAY = b"\xdc"  # how MessagePack starts one of over 15 items


class _Head(Struct, array_like=True, gc=False):
    name: str
    opened: int
    first_seen: float
    count: int
    tested: int
    latest: PostPage
    pages: list[PageRef]
    dedup_keys: bytes
    tombstones: bytes
    tombstone_times: tuple[float, ...]
    tombstone_pages: list[TombstonePage]
    ranked: bool
    candidate_of: str
    raised: dict[str, LastAlert]
    copies: dict[str, int]
    quotable: bool
    quotable_ids: list[str]


_decode = msgspec.msgpack.Decoder(_Head).decode
_COLUMNS = "opened", "first_seen", "count", "tested", "quotable", "dedup_keys", "tombstones"
_DETAILS = "pages", "tombstone_times", "tombstone_pages", "raised", "copies", "quotable_ids"


def is_format_1(head: bytes) -> bool:
    """Says whether a head has that format."""
    return head.startswith(_ARRAY)


def fill(account: Account, head: bytes) -> None:
    """Gives an empty account all that its head holds."""
    old = _decode(head)
    for name in (*_COLUMNS, "latest"):
        setattr(account, name, getattr(old, name))
    for name in _DETAILS:
        setattr(account.details, name, getattr(old, name))
    account.candidate_of = bool(old.candidate_of)  # of an earlier model, so it is verified again
    account.table.exists[account.row] = True
