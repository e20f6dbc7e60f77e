"""The embedded service's notices and audit log, in a SQLite file beside its state."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from samehand.models.redaction import accounts_in, redact
from samehand.models.schema.alerts import Alert, Notice, Redaction, Verdict
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.pages import Page
from samehand.streams import sqlite

_PAGE = 200
# Files from before there were versions have these tables already.
_TABLES = """
CREATE TABLE IF NOT EXISTS notices (
    position INTEGER PRIMARY KEY AUTOINCREMENT, written REAL NOT NULL, body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS notices_by_age ON notices (written);
CREATE TABLE IF NOT EXISTS mentions (
    position INTEGER REFERENCES notices ON DELETE CASCADE, account TEXT,
    PRIMARY KEY (position, account)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS mentions_by_account ON mentions (account);
CREATE TABLE IF NOT EXISTS audit (position INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL)
"""
_SCHEMA = sqlite.Schema([_TABLES], if_lost="the audit log and undelivered alerts are then lost")

_encode = msgspec.json.Encoder().encode
_NOTICE = msgspec.json.Decoder(Notice)
_EVENT = msgspec.json.Decoder(AuditEvent)


class EventLog:
    def __init__(self, folder: Path) -> None:
        self._db = sqlite.connect(folder / "logs.sqlite", _SCHEMA)
        self._grown = asyncio.Event()

    def close(self) -> None:
        self._db.close()

    @property
    def has_audit(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM audit LIMIT 1").fetchone())

    def add_events(self, events: Sequence[AuditEvent]) -> None:
        with self._db:
            rows = [(_encode(event),) for event in events]
            self._db.executemany("INSERT INTO audit (body) VALUES (?)", rows)
        self._wake_followers()

    def add_notices(self, notices: Sequence[Notice]) -> None:
        with self._db:
            for notice in notices:
                if isinstance(notice, Redaction):
                    self._scrub(notice)
                self._insert(notice)
        self._wake_followers()

    def drop_notices_before(self, cutoff: float) -> None:
        with self._db:
            self._db.execute("DELETE FROM notices WHERE written < ?", (cutoff,))

    def notices(self, position: int) -> AsyncIterator[Page[Notice]]:
        return self._follow("notices", _NOTICE, position)

    def events(self, position: int) -> AsyncIterator[Page[AuditEvent]]:
        return self._follow("audit", _EVENT, position)

    async def _follow(
        self, table: str, decoder: msgspec.json.Decoder[Any], position: int
    ) -> AsyncIterator[Page[Any]]:
        query = f"SELECT position, body FROM {table} WHERE position > ? ORDER BY 1 LIMIT ?"
        first = True
        while True:
            grown = self._grown
            rows = self._db.execute(query, (position, _PAGE + 1)).fetchall()
            page, caught_up = rows[:_PAGE], len(rows) <= _PAGE
            if page or first:
                position, first = page[-1][0] if page else position, False
                yield Page([decoder.decode(body) for _, body in page], position, caught_up)
            await (grown.wait() if caught_up else asyncio.sleep(0))

    def _wake_followers(self) -> None:
        self._grown.set()
        self._grown = asyncio.Event()

    def _insert(self, notice: Notice) -> None:
        query = "INSERT INTO notices (written, body) VALUES (?, ?)"
        position = self._db.execute(query, (time.time(), _encode(notice))).lastrowid
        rows = [(position, account) for account in _mentioned(notice)]
        self._db.executemany("INSERT INTO mentions VALUES (?, ?)", rows)

    def _scrub(self, redaction: Redaction) -> None:
        run = self._db.execute
        query = (
            "SELECT position, body FROM mentions JOIN notices USING (position) WHERE account = ?"
        )
        for position, body in run(query, (redaction.account,)).fetchall():
            old = _NOTICE.decode(body)
            new = redact(old, redaction) if isinstance(old, Alert) else redaction.post_id and old
            if not new:
                run("DELETE FROM notices WHERE position = ?", (position,))
            elif new != old:
                run("UPDATE notices SET body = ? WHERE position = ?", (_encode(new), position))
        if redaction.post_id is None:
            run("DELETE FROM mentions WHERE account = ?", (redaction.account,))


def _mentioned(notice: Notice) -> set[str]:
    match notice:
        case Alert():
            return accounts_in(notice)
        case Verdict():
            return {notice.account, notice.watched}
        case _:
            return set()
