"""One partition's durable state: a SQLite file, of which all or none of a commit survives."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from threading import RLock
from typing import Any, cast

import msgspec

from samehand.models.schema.ledger import Change, Erasure
from samehand.streams import sqlite
from samehand.streams.state.compression import Codec, fit_dictionary

HEAD = -1  # the page that holds an account's newest posts and all else that is known of it
_NAMES_AT_ONCE = 256
_ROWS_AT_ONCE = 1024
_CHANGES_AT_ONCE = 128  # a sample is about ten times the size of a row
_COMPRESSED_FROM = 128 << 20  # bytes: a smaller file is not worth 2 µs a row
_DICTIONARY_ROWS = 2000  # of heads, and as many of pages

_ENCODER = msgspec.msgpack.Encoder()

_FILE = "state.sqlite"
_TABLES = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE ledger (key TEXT PRIMARY KEY, change BLOB NOT NULL);
CREATE TABLE heads (
    account TEXT PRIMARY KEY, arrived INTEGER, ranked INTEGER, judged_by TEXT, data BLOB
);
CREATE INDEX unsettled ON heads (account, judged_by) WHERE judged_by IS NOT NULL;
CREATE TABLE pages (account TEXT, page INTEGER, data BLOB, PRIMARY KEY (account, page));
CREATE TABLE owners (account TEXT, page INTEGER, id TEXT, PRIMARY KEY (account, page, id))
    WITHOUT ROWID;
CREATE INDEX owners_by_id ON owners (id)
"""
_SCHEMA = sqlite.Schema(
    [_TABLES, "CREATE TABLE dictionary (data BLOB NOT NULL)"],
    if_lost="the watchlist, the profiles and all kept posts are then lost",
    siblings=["model.npz", "logs.sqlite", ".logs.sqlite.made"],
    page_size=16384,
    exclusive=True,
)


class Row(msgspec.Struct, array_like=True, gc=False):
    """One page of one account, with what it can be found by. With no data it is a removal."""

    account: str
    page: int
    data: bytearray | None = None  # sqlite3 takes ten times as long to bind bytes, or None
    indexed: Sequence[str] = ()  # ids of posts that may be deleted without naming the account
    arrived: int | None = None  # of the account's oldest post
    judged_by: str | None = None  # the model that has it as a candidate; "" with untested posts


def encoded(value: object) -> bytearray:
    """Return a value as MessagePack, to be stored."""
    _ENCODER.encode_into(value, data := bytearray())
    return data


def has_state(folder: Path) -> bool:
    """Say whether a folder holds a state, or once did."""
    return sqlite.was_created(folder / _FILE, _SCHEMA)


class State:
    """One partition's accounts, ledger and metadata. With no folder, its file is temporary.

    Threads may call `get`, `set` and `write` at once, and other methods if they hold `lock`.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._db = sqlite.connect(folder and folder / _FILE, _SCHEMA)
        self.lock = RLock()
        self._db.execute("PRAGMA cache_size = -32768")
        self.has_owners = bool(sqlite.value(self._db, "SELECT 1 FROM owners"))
        self._must_compact: bool = self.get("must_compact", False)
        dictionary = sqlite.value(self._db, "SELECT data FROM dictionary")
        self._codec = Codec(dictionary) if dictionary else None

    def close(self) -> None:
        """Close the file, and drop all that was not committed."""
        self._db.close()

    def commit(self) -> None:
        """Make all changes so far durable."""
        self._db.commit()
        if self._must_compact:
            self._must_compact = False
            self.set("must_compact", not sqlite.compact(self._db))  # if so, at the next start
            self._db.commit()

    def compact_at_commit(self) -> None:
        """Have the next commit rewrite the file, so that no scrap of an erased account stays."""
        self._must_compact = True
        self.set("must_compact", True)

    def get(self, key: str, default: Any = None) -> Any:
        """Return a metadata value."""
        with self.lock:
            value = sqlite.value(self._db, "SELECT value FROM meta WHERE key = ?", key)
        return default if value is None else msgspec.json.decode(value)

    def set(self, key: str, value: object) -> None:
        """Set a metadata value, which is stored as JSON."""
        with self.lock:
            self._db.execute("REPLACE INTO meta VALUES (?, ?)", (key, msgspec.json.encode(value)))

    def metadata(self) -> dict[str, bytes]:
        """Return all the metadata, each value as JSON."""
        return dict(self._db.execute("SELECT key, value FROM meta"))

    def erasure_key(self) -> bytes:
        """Return the secret that forgotten accounts are hashed with. The first call makes it."""
        if self.get("erasure_key") is None:
            self.set("erasure_key", secrets.token_hex(32))
        return bytes.fromhex(self.get("erasure_key"))

    def record(self, changes: Iterable[Change]) -> None:
        """Apply changes to the stored ledger."""
        latest: dict[str, Change] = {}
        for change in changes:
            if isinstance(change.entry, Erasure):
                self.compact_at_commit()
            latest[change.key] = change
        removed = [(key,) for key, change in latest.items() if change.entry is None]
        self._db.executemany("DELETE FROM ledger WHERE key = ?", removed)
        rows = ((key, encoded(one)) for key, one in latest.items() if one.entry is not None)
        while some := [*islice(rows, _CHANGES_AT_ONCE)]:
            self._replace("ledger", "key, change", some)

    def ledger(self) -> list[Change]:
        """Return the stored ledger."""
        decode = msgspec.msgpack.Decoder(Change).decode
        return [decode(change) for (change,) in self._db.execute("SELECT change FROM ledger")]

    def write(self, rows: Sequence[Row]) -> None:
        """Store rows, of which no two may be for the same page."""
        self.write_compressed(self._compressed(rows))

    def write_compressed(self, rows: Sequence[Row]) -> None:
        """Store rows that have been compressed with the dictionary, if there was one."""
        kept = [row for row in rows if row.data is not None]
        removed = [(row.account, row.page) for row in rows if row.data is None]
        heads = [row for row in kept if row.page == HEAD]
        settled = [row for row in heads if row.judged_by is None]
        unsettled = [row for row in heads if row.judged_by is not None]
        owners = [(r.account, r.page, id_) for r in rows if r.indexed for id_ in r.indexed]
        with self.lock:
            run, gone = self._db.executemany, (key[:1] for key in removed if key[1] == HEAD)
            run("DELETE FROM heads WHERE account = ?", gone)
            run("DELETE FROM pages WHERE account = ? AND page = ?", removed)
            self._store("heads", "account, arrived, data", settled)
            self._store("heads", "account, arrived, data, judged_by", unsettled)
            self._store("pages", "account, page, data", [row for row in kept if row.page != HEAD])
            if self.has_owners:
                keys = ((row.account, row.page) for row in rows)
                run("DELETE FROM owners WHERE account = ? AND page = ?", keys)
            self._replace("owners", "account, page, id", owners)
            self.has_owners |= bool(owners)

    def read(self, account: str, page: int) -> bytes | None:
        """Return one page of an account, if it exists."""
        if page == HEAD:
            data = sqlite.value(self._db, "SELECT data FROM heads WHERE account = ?", account)
        else:
            query = "SELECT data FROM pages WHERE account = ? AND page = ?"
            data = sqlite.value(self._db, query, account, page)
        return None if data is None else self._plain(page, data)

    def rows(self, account: str) -> list[Row]:
        """Return all of an account's rows as they were written, its head last."""
        run, ids = self._db.execute, defaultdict(list)
        for page, id_ in run("SELECT page, id FROM owners WHERE account = ?", (account,)):
            ids[page].append(id_)
        pages = run("SELECT page, data FROM pages WHERE account = ?", (account,))
        rows = [Row(account, at, bytearray(self._plain(at, data)), ids[at]) for at, data in pages]
        query = "SELECT data, arrived, judged_by FROM heads WHERE account = ?"
        for data, arrived, judged_by in run(query, (account,)):
            head = bytearray(self._plain(HEAD, data))
            rows.append(Row(account, HEAD, head, ids[HEAD], arrived, judged_by))
        return rows

    def heads(self, accounts: Sequence[str]) -> dict[str, bytes]:
        """Return the heads of those of the accounts that exist."""
        query = "SELECT account, data FROM json_each(?) CROSS JOIN heads ON account = value"
        heads = dict(self._db.execute(query, (msgspec.json.encode(accounts).decode(),)))
        if self._codec:
            heads = dict(zip(heads, self._codec.decompress([*heads.values()]), strict=True))
        return heads

    def owners(self, post_id: str) -> list[str]:
        """Return the accounts that have an indexed post with this id."""
        query = "SELECT DISTINCT account FROM owners WHERE id = ?"
        return [account for (account,) in self._db.execute(query, (post_id,))]

    def first_account_from(self, start: str) -> str | None:
        """Return the first account, in code point order, that is not before `start`."""
        query = "SELECT min(account) FROM heads WHERE account >= ?"
        return cast(str | None, sqlite.value(self._db, query, start))

    def accounts(self) -> Iterator[list[str]]:
        """Yield all accounts, a few at a time. The state may be written between steps."""
        return self._accounts_where("1")

    def accounts_to_finalise(self, model: str, most: int = _NAMES_AT_ONCE) -> Iterator[list[str]]:
        """Yield the accounts with untested posts, or that another model made candidates."""
        return self._accounts_where("judged_by IS NOT NULL AND judged_by != ?", model, most=most)

    def accounts_arrived_before(self, cutoff: float) -> Iterator[list[str]]:
        """Yield the accounts whose oldest post arrived before this time."""
        return self._accounts_where("arrived < ?", cutoff)

    def size(self) -> int:
        """Return the size of the file, in bytes."""
        return int(
            sqlite.value(self._db, "PRAGMA page_count") * sqlite.value(self._db, "PRAGMA page_size")
        )

    def compress_if_large(self) -> bytes | None:
        """Start compressing rows if the file is large, and return the dictionary in use."""
        query = """SELECT * FROM (SELECT data FROM heads LIMIT ?1)
            UNION ALL SELECT * FROM (SELECT data FROM pages WHERE page >= 0 LIMIT ?1)"""
        with self.lock:
            if self._codec is None and self.size() > _COMPRESSED_FROM:
                sample = [data for (data,) in self._db.execute(query, (_DICTIONARY_ROWS,))]
                if sample:
                    self._codec = Codec(dictionary := fit_dictionary(sample))
                    self._replace("dictionary", "data", [(dictionary,)])
        return self._codec.dictionary if self._codec else None

    def accounts_after(self, last: str, most: int, condition: str, *values: object) -> list[str]:
        """Return the next so many accounts whose heads meet a condition in SQL."""
        query = f"SELECT account FROM heads WHERE account > ? AND {condition} ORDER BY 1 LIMIT ?"
        return [account for (account,) in self._db.execute(query, (last, *values, most))]

    def _compressed(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Returns the rows as they are stored. Tombstones are hashes, and stay as they are."""
        if not self._codec and len(rows) > 1:  # slow to ask
            self.compress_if_large()
        if not (codec := self._codec):
            return rows
        frames = iter(codec.compress([r.data for r in rows if r.data and r.page >= HEAD]))
        return [
            msgspec.structs.replace(row, data=next(frames))
            if row.data and row.page >= HEAD
            else row
            for row in rows
        ]

    def _plain(self, page: int, data: bytes) -> bytes:
        return self._codec.decompress([data])[0] if self._codec and data and page >= HEAD else data

    def _store(self, table: str, columns: str, rows: Iterable[Row]) -> None:
        self._replace(table, columns, map(attrgetter(*columns.split(", ")), rows))

    def _replace(self, table: str, columns: str, rows: Iterable[Sequence[object]]) -> None:
        """Writes many rows to a statement, since each statement waits for the GIL."""
        values, start, width = [*chain.from_iterable(rows)], 0, columns.count(",") + 1
        while left := (len(values) - start) // width:
            size = min(1 << left.bit_length() - 1, _ROWS_AT_ONCE)  # few to prepare
            places = ", ".join([f"({', '.join('?' * width)})"] * size)
            some = values[start : (start := start + size * width)]
            self._db.execute(f"REPLACE INTO {table} ({columns}) VALUES {places}", some)

    def _accounts_where(
        self, condition: str, *values: object, most: int = _NAMES_AT_ONCE
    ) -> Iterator[list[str]]:
        last = ""
        while found := self.accounts_after(last, most, condition, *values):
            last = found[-1]
            yield found
