"""The embedded service's notices, scores and audit log, in a SQLite file beside its state."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from samehand.models.crew_redaction import redact_crew, without_members
from samehand.models.erasing import with_erased_hashed, without_erased
from samehand.models.ledger_view import LedgerView
from samehand.models.redaction import names_in, redact, without_accounts
from samehand.models.schema.alerts import Notice, Redaction, Verdict
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.lookups import CrewLead, CrewNotice
from samehand.models.schema.pages import Page
from samehand.models.schema.scores import PostScore, ScoreNotice
from samehand.streams import sqlite
from samehand.streams.compacting import compact_online
from samehand.streams.stepwise import Steps, in_batches, run_steps, write_lock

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
# A redaction that names a forgotten account is transient: it goes once all have read it.
_TRANSIENT = """
ALTER TABLE notices ADD transient INTEGER;
CREATE INDEX notices_transient ON notices (position) WHERE transient
"""
# Positions start from the clock, so that readers of a log that was lost skip nothing in the next.
_FIRST_POSITIONS = """
INSERT INTO sqlite_sequence SELECT column1, CAST((julianday() - 2458850) * 864e8 AS INTEGER)
FROM (VALUES ('notices'), ('audit')) WHERE column1 NOT IN (SELECT name FROM sqlite_sequence)
"""
# What `forget` must look through, which it could otherwise find only by reading every alert.
_IS_WORDED = """(instr(substr(body, 1, 24), '"type":"verdict"')
    OR instr(substr(body, 1, 24), '"type":"redaction"'))"""
_WORDED = f"CREATE INDEX notices_worded ON notices (position) WHERE {_IS_WORDED}"
_SCANNED = "ALTER TABLE notices ADD scanned INTEGER"
_SCHEMA = sqlite.Schema(
    [_TABLES, _TRANSIENT, _FIRST_POSITIONS, _WORDED, _SCANNED],
    if_lost="the audit log and undelivered alerts are then lost",
    siblings=["console/alerts.db"],
)

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Notice | PostScore | CrewLead).decode
_decode_event = msgspec.json.Decoder(AuditEvent).decode


class EventLog:
    """Append-only logs that any number of readers follow, each from a position of its own."""

    def __init__(self, folder: Path) -> None:
        self._db = sqlite.Database(folder / "logs.sqlite", _SCHEMA)
        self._sql = self._db.sql
        self._grown = asyncio.Event()
        self.writing = write_lock(self._db)  # hold it to change notices while `compact` may run
        self._has_scraps, self._is_clean = False, True
        self._audit_table, self._aside = "audit", folder / "audit-aside.sqlite"
        if self._aside.exists():  # a crash cut `compact` short
            with self._auditing_aside():
                pass

    def close(self) -> None:
        """Close the file."""
        self._db.close()

    @property
    def has_audit(self) -> bool:
        """Whether any audit event was ever written."""
        return self._has("SELECT 1 FROM audit")

    @property
    def names_forgotten(self) -> bool:
        """Whether a redaction that names a forgotten account is still here."""
        return self._has("SELECT 1 FROM notices WHERE transient")

    def add_events(self, events: Sequence[AuditEvent]) -> None:
        """Append to the audit log."""
        query = f"INSERT INTO {self._audit_table} (body) VALUES (?)"
        with self._db.atomically():
            self._sql.executemany(query, zip(map(_encode, events)))
        self._wake_followers()

    def add_notices(
        self,
        notices: Sequence[Notice | PostScore | CrewLead],
        is_erased: Callable[[str], bool] = lambda name: False,
        *,
        scanned: bool = False,
    ) -> None:
        """Append notices and scores, less what is erased. A redaction applies to earlier ones."""
        with self._db.atomically():
            for notice in notices:
                if isinstance(notice, Redaction):
                    list(self._redact(notice))
                    self._insert(notice, transient=is_erased(notice.account))
                elif isinstance(notice, CrewLead):
                    if lead := without_members(notice, is_erased):
                        self._insert(lead)
                elif kept := without_accounts(notice, is_erased):
                    self._insert(kept, scanned=scanned)
        self._wake_followers()

    async def redact(self, names: Iterable[str]) -> None:
        """Take accounts out of notices gradually, so that adding their redactions is then quick."""
        for name in names:
            await run_steps(self._db, self._redact(Redaction(name)), on_loop=True)

    async def forget(self, ledger: LedgerView, aliases: Mapping[str, str]) -> None:
        """Take erased accounts' names and aliases out of notices, notes and audit reasons.

        Redactions that bear them stay until `drop_forgotten`, and scraps until `compact`.
        """
        await run_steps(self._db, self._forget(ledger, aliases), on_loop=True)
        self._has_scraps = True

    async def drop_forgotten(self, read_up_to: int) -> None:
        """Delete the redactions of forgotten accounts that every follower has read."""
        query = "DELETE FROM notices WHERE transient AND position <= ?"
        async with self.writing:
            with self._db.atomically():
                self._has_scraps |= bool(self._sql.execute(query, (read_up_to,)).rowcount)

    async def compact(self) -> bool:
        """Rewrite the file if forgetting has left scraps in it, and say whether it is clean."""
        async with self.writing:
            if self._has_scraps:
                with self._auditing_aside():
                    self._is_clean = await compact_online(self._db, on_loop=True)
                self._has_scraps = False
            return self._is_clean

    def drop_notices_before(self, cutoff: float) -> None:
        """Delete the notices and scores that are past retention."""
        with self._db.atomically():
            self._sql.execute("DELETE FROM notices WHERE written < ?", (cutoff,))

    def notices(self, position: int) -> AsyncIterator[Page[Notice]]:
        """Follow alerts, verdicts and redactions for ever."""
        return self._follow("notices", _is("score", "crew"), _decode, position)

    def notices_for_sinks(self, position: int) -> AsyncIterator[Page[Notice]]:
        """Like `notices`, less the alerts of scans, which may be of any age and number."""
        return self._follow("notices", f"scanned OR {_is('score', 'crew')}", _decode, position)

    def scores(self, position: int) -> AsyncIterator[Page[ScoreNotice]]:
        """Follow posts' scores and redactions for ever."""
        return self._follow("notices", _is("alert", "verdict", "crew"), _decode, position)

    def crews(self, position: int) -> AsyncIterator[Page[CrewNotice]]:
        """Follow crew leads and redactions for ever."""
        return self._follow("notices", _is("alert", "verdict", "score"), _decode, position)

    def events(self, position: int) -> AsyncIterator[Page[AuditEvent]]:
        """Follow the audit log for ever."""
        return self._follow("audit", "FALSE", _decode_event, position)

    async def _follow(
        self, table: str, skipped: str, decode: Callable[[bytes], Any], position: int
    ) -> AsyncIterator[Page[Any]]:
        query = f"""SELECT position, iif({skipped}, NULL, body) FROM {table}
            WHERE position > ? ORDER BY position LIMIT ?"""
        was_caught_up = False
        while True:
            grown = self._grown
            with self._db.atomically():
                rows = self._sql.execute(query, (position, _PAGE + 1)).fetchall()
                page, caught_up = rows[:_PAGE], len(rows) <= _PAGE
                items = [decode(body) for _, body in page if body]
            position = page[-1][0] if page else position
            if items or (caught_up and not was_caught_up):
                was_caught_up = caught_up
                yield Page(items, position, caught_up)
            await (grown.wait() if caught_up else asyncio.sleep(0))

    @contextmanager
    def _auditing_aside(self) -> Iterator[None]:
        """Audit events wait in a second file, since no page is shown until its own is on disk."""
        self._aside.touch(0o600)
        self._sql.execute("ATTACH ? AS aside", (str(self._aside),))
        self._sql.execute("CREATE TABLE IF NOT EXISTS aside.waiting (body BLOB NOT NULL)")
        self._audit_table = "waiting"
        try:
            yield
        finally:
            self._audit_table = "audit"
            with self._db.atomically() as sql:  # SQLite commits both files, or neither
                sql.execute("INSERT INTO audit (body) SELECT body FROM waiting ORDER BY rowid")
                sql.execute("DELETE FROM waiting")
            self._sql.execute("DETACH aside")
            self._aside.unlink()
            self._wake_followers()

    def _has(self, query: str) -> bool:
        with self._db.atomically():
            return bool(self._db.value(query))

    def _wake_followers(self) -> None:
        self._grown.set()
        self._grown = asyncio.Event()

    def _insert(
        self, notice: Notice | PostScore | CrewLead, transient: bool = False, scanned: bool = False
    ) -> None:
        query = "INSERT INTO notices (written, body, transient, scanned) VALUES (?, ?, ?, ?)"
        row = (time.time(), _encode(notice), transient, scanned)
        position = self._sql.execute(query, row).lastrowid
        if not isinstance(notice, Redaction):
            names = notice.accounts if isinstance(notice, CrewLead) else names_in(notice)
            rows = [(position, name) for name in names]
            self._sql.executemany("INSERT INTO mentions VALUES (?, ?)", rows)

    def _forget(self, ledger: LedgerView, aliases: Mapping[str, str]) -> Steps[None]:
        sql = self._sql
        for rows in in_batches(sql, "SELECT DISTINCT account FROM mentions WHERE account > ?", ""):
            # A crash may have come between an erasure and its redaction.
            for redaction in [Redaction(name) for (name,) in rows if ledger.is_erased(name)]:
                self.add_notices([redaction], ledger.is_erased)
            yield
        query = f"SELECT position, body FROM notices INDEXED BY notices_worded WHERE {_IS_WORDED}"
        for rows in in_batches(sql, f"{query} AND position > ?"):
            for position, body in rows:
                notice = _decode(body)
                if isinstance(notice, Verdict):
                    note = without_erased(notice.note, ledger, aliases)
                    self._update("notices", position, notice, replace(notice, note=note))
                elif notice.account in aliases or ledger.is_erased(notice.account):
                    sql.execute("UPDATE notices SET transient = 1 WHERE position = ?", (position,))
            yield
        hashed = functools.cache(lambda reason: with_erased_hashed(reason, ledger, aliases))
        for rows in in_batches(sql, "SELECT position, body FROM audit WHERE position > ?"):
            for position, body in rows:
                if (event := _decode_event(body)).reason:
                    self._update(
                        "audit", position, event, replace(event, reason=hashed(event.reason))
                    )
            yield

    def _redact(self, redaction: Redaction) -> Steps[None]:
        # `instr` spares decoding all that mentions a watched author for each post that they delete.
        query = "SELECT body FROM notices WHERE position = ? AND instr(body, ?)"
        holding = b"{" if redaction.post_id is None else _encode(redaction.post_id)
        run, account = self._sql.execute, redaction.account
        for (position,) in run(
            "SELECT position FROM mentions WHERE account = ?", [account]
        ).fetchall():
            if body := self._db.value(query, position, holding):
                old = _decode(body)
                new = (redact_crew if isinstance(old, CrewLead) else redact)(old, redaction)
                self._update("notices", position, old, new)
            if redaction.post_id is None:
                run("DELETE FROM mentions WHERE position = ? AND account = ?", (position, account))
            yield

    def _update(self, table: str, position: int, old: object, new: object) -> None:
        if new is None:
            self._sql.execute(f"DELETE FROM {table} WHERE position = ?", (position,))
        elif new != old:
            query = f"UPDATE {table} SET body = ? WHERE position = ?"
            self._sql.execute(query, (_encode(new), position))


def _is(*tags: str) -> str:
    """An SQL test of a body's type, which its JSON begins with."""
    return " OR ".join(f"""instr(substr(body, 1, 24), '"type":"{tag}"')""" for tag in tags)
