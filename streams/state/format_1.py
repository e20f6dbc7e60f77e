"""Reads the heads and rows that format 1 stored. Each takes today's form when it next changes."""

import msgspec
from msgspec import Struct

from samehand.streams.state.account import Account
from samehand.streams.state.details import LastAlert, PageRef, PostPage, TombstonePage
from samehand.streams.state.store import Row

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
_decode_row = msgspec.msgpack.Decoder(Row).decode
_COLUMNS = "opened", "first_seen", "count", "tested", "quotable", "dedup_keys", "tombstones"
_DETAILS = "pages", "tombstone_times", "tombstone_pages", "raised", "copies", "quotable_ids"


def decode_row(record: bytes) -> Row:
    """Reads a changelog's row. In format 1 it had a flag before its last field."""
    try:
        return _decode_row(record)
    except msgspec.ValidationError:
        fields = msgspec.msgpack.decode(record, type=list)
        return msgspec.convert(fields[:5] + fields[6:], Row)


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
