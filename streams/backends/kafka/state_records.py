"""The records of the state topic: accounts' rows, metadata, and the token of each commit."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
from aiokafka import ConsumerRecord

from samehand.connectors.kafka import clients
from samehand.streams.state.format_1 import decode_row
from samehand.streams.state.store import Row, State

TOKEN = "seal"  # the metadata key of the latest commit's token; null while republishing
TOKEN_OFFSET = "seal from"  # local only: that token lies at or after this offset
POSITION = "position"  # the next offset to read in the posts topic

Pair = tuple[bytes, bytes | None]

_encode = msgspec.msgpack.Encoder().encode
_decode_key = msgspec.msgpack.Decoder(tuple[str, int] | str).decode
_TOKEN_KEY = _encode(TOKEN)


class CommitToken(msgspec.Struct, frozen=True):
    """Names a commit, and what it was built on. Format 1 had only the id."""

    id: str
    time: float = 1.0
    # The topic's id and the partition's first offset. If either changes, records are gone.
    generation: str | None = None
    rebuilt_from: float = 1.0  # the time of the commit that this generation began with, or 0
    deployment: tuple[str, str] | None = None  # the topic's name, and the erasure key's check
    posts_base: int = 0
    last_position: int | None = None  # in the posts topic, as of the commit before
    ledger_base: int = 0
    ledger_offset: int = 0


_decode_token = msgspec.json.Decoder(CommitToken | str | None).decode


def last_token(state: State) -> CommitToken | None:
    """Returns the token of a state's last commit."""
    return _token_of(state.metadata().get(TOKEN))


def _token_of(value: bytes | None) -> CommitToken | None:
    token = None if value is None else _decode_token(value)
    return CommitToken(token) if isinstance(token, str) else token


def tokens_in(records: Iterable[ConsumerRecord]) -> list[CommitToken | None]:
    """Returns the commit tokens among records."""
    keyed = (record for record in records if record.key == _TOKEN_KEY)
    return [token for _, token in clients.decoded(keyed, _token_of)]


def shipped_metadata(state: State) -> dict[str, bytes]:
    """Returns the part of a state's metadata that is copied to the topic."""
    return {key: value for key, value in state.metadata().items() if key != TOKEN_OFFSET}


def encode(rows: Iterable[Row], metadata: Mapping[str, bytes]) -> list[Pair]:
    """Returns the key and value of each row and each item of metadata."""
    pairs = [(_encode((r.account, r.page)), _encode(r) if r.data else None) for r in rows]
    return pairs + [(_encode(key), value) for key, value in metadata.items()]


class Replay:
    """Applies records to a state. `clobbered` has the keys whose last record is a stray."""

    def __init__(self, state: State) -> None:
        self.clobbered: set[tuple[str, int] | str] = set()
        self._state = state
        self._metadata: dict[str, bytes | None] = {}
        self._token_offset: int | None = None
        state.set(TOKEN_OFFSET, None)  # so that a replay that is cut short is not built upon

    def apply(self, records: Sequence[ConsumerRecord]) -> None:
        """Commits the rows among these records."""
        rows: dict[tuple[str, int], Row] = {}
        for record in records:
            key = None
            try:
                key = _decode_key(record.key or b"")
                if isinstance(key, str):
                    self._note_metadata(key, record)
                else:
                    rows[key] = _row(key, record.value)
                self.clobbered.discard(key)
            except clients.UNREADABLE:
                if record.value is not None:
                    clients.skip(record)
                if key is not None:
                    self.clobbered.add(key)
        self._state.write(list(rows.values()))
        self._state.commit()

    def finish(self) -> None:
        """Commits the metadata, and drops any account of which a stray record replaced a row."""
        for key in self.clobbered:
            if not isinstance(key, str) and self._state.read(*key) is None:
                self._state.write([Row(row.account, row.page) for row in self._state.rows(key[0])])
        for name, value in self._metadata.items():
            if value is not None:
                self._state.set(name, msgspec.Raw(value))
        self._state.set(TOKEN_OFFSET, self._token_offset)
        self._state.commit()

    def _note_metadata(self, key: str, record: ConsumerRecord) -> None:
        if key == TOKEN:
            _token_of(record.value)
            self._token_offset = record.offset
        elif record.value is not None:
            msgspec.json.decode(record.value)
        self._metadata[key] = record.value


def _row(key: tuple[str, int], value: bytes | None) -> Row:
    row = Row(*key) if value is None else decode_row(value)
    if (row.account, row.page) != key:
        raise ValueError("the row is not its key's")
    return row
