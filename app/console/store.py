"""The console's projection of the log of alerts."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from samehand.models.erasing import without_erased
from samehand.models.ledger_view import LedgerView
from samehand.models.names import as_typed, search
from samehand.models.redaction import names_in, quotes_in, redact, without_accounts, without_posts
from samehand.models.schema.alerts import Alert, Notice, Quote, Redaction, Verdict
from samehand.models.schema.audit import SERVICE
from samehand.streams.compacting import compact_online
from samehand.streams.sqlite import Database, Schema, Tables, transaction
from samehand.streams.stepwise import Steps, in_batches, stepwise, write_lock

LATE_QUOTE_SECONDS = 3600  # how long a worker might go on quoting a post that another has deleted
_EXPIRED_AT_ONCE = 500
_WHOLE_ACCOUNT = ""
_decode = msgspec.json.Decoder(Alert).decode
_COPIED = (
    *("id", "revision", "kind", "account", "handle", "watched", "strength", "score"),
    *("false_alert_rate", "extrapolated", "post_count", "likelihood_ratio"),
)
_PAST_RETENTION = """
SELECT number FROM alerts WHERE received < ?1
AND (state IN ('same', 'different', 'exempt') OR watched NOT IN (
    SELECT value FROM json_each(?2) UNION ALL
    SELECT name FROM audit JOIN names ON digest = substr(subjects, 1, 32)
    WHERE action = 'unwatch' AND actor != ?3 AND time >= ?1
)) LIMIT ?4
"""


class Erased(NamedTuple):
    """How many alerts an erasure removed whole, and how many it changed."""

    removed: int
    redacted: int


SCHEMA = Schema(
    [
        (files(__package__) / "schema.sql").read_text(),
        "DROP INDEX alerts_by_typed_name; CREATE INDEX names_in_order ON names (name)",
    ],
    if_lost="it is then rebuilt from the logs, without the alerts that have outlived retention",
    siblings=["tokens.db"],
    page_size=1024,
)


class Projection(Tables):
    """Tables that are fed from a log, and committed together with the position in it."""

    def __init__(self, database: Database, ledger: LedgerView, log: str) -> None:
        super().__init__(database)
        self._log = log
        self._ledger = ledger

    @transaction
    def position(self) -> int:
        """Return the position up to which the log has been applied."""
        return self._progress(self._log)

    def _progress(self, key: str) -> int:
        return self.db.value("SELECT value FROM progress WHERE key = ?", key) or 0

    def _set_progress(self, key: str, value: int | None) -> None:
        if value is not None:
            self.sql.execute("REPLACE INTO progress VALUES (?, ?)", (key, value))

    def _remember(self, names: Iterable[str]) -> None:
        known = ((self._ledger.digest(name), name) for name in names)
        self.sql.executemany(
            "INSERT OR IGNORE INTO names VALUES (?, ?)",
            [row for row in known if row[0] not in self._ledger.erasures],
        )

    def _spellings(self, table: str, column: str, names: Iterable[str]) -> set[str]:
        query = f"SELECT min({column}) FROM {table} WHERE {column} >= ?"
        return search(lambda start: self.db.value(query, start), names, suggest=False)

    def _next_change(self) -> int:
        self._set_progress("change", change := self._progress("change") + 1)
        return change

    def _assignee(self, digest: str) -> str:
        query = "SELECT detail FROM audit WHERE action = 'assign' AND alert = ? ORDER BY time DESC"
        return self.db.value(query, digest) or ""


class AlertStore(Projection):
    """Writes alerts and verdicts, and removes what is deleted, erased or past retention."""

    is_compacting = False  # every write waits meanwhile

    @stepwise
    def apply(self, notices: Sequence[Notice], position: int | None, now: float) -> Steps[None]:
        """Apply notices from the log. One that was applied before changes nothing."""
        for notice in notices:
            match notice:
                case Alert():
                    self._store_alert(notice, now)
                case Verdict():
                    self._store_verdict(notice)
                case Redaction():
                    yield from self._redact(notice, now)
        self._set_progress(self._log, position)

    @stepwise
    def sync_verdicts(self, alerts: Iterable[str]) -> Steps[None]:
        """Give these alerts the verdicts in the ledger, which says what is in force."""
        for alert in alerts:
            self._sync_states("id = ?", alert)
            if verdict := self._ledger.verdicts.get(alert):
                self._store_verdict(verdict, "REPLACE")  # an erasure may have changed its note
            yield

    @stepwise
    def sync_exemptions(self) -> Steps[None]:
        """Close the open alerts of exempt accounts, and open those whose exemption has ended."""
        self._sync_states("state = 'exempt'")
        for account in list(self._ledger.exemptions):
            self._sync_states("account = ?", account)
            yield

    @transaction
    def judged(self) -> list[str]:
        """Return the ids of the alerts that have a verdict."""
        query = "SELECT id FROM alerts WHERE state IN ('unsure', 'same', 'different')"
        return [alert for (alert,) in self.sql.execute(query)]

    @stepwise
    def set_handles(self, handles: Mapping[str, str]) -> Steps[None]:
        """Show these accounts' alerts under their handles."""
        for account, handle in handles.items():
            self.sql.execute(
                "UPDATE alerts SET handle = ?1, words = words || ' ' || ?2"
                " WHERE account = ?3 AND handle != ?1",
                (handle, handle.casefold(), account),
            )
            yield

    @transaction
    def accounts_called(self, names: Collection[str]) -> list[tuple[str, str]]:
        """Return (name or handle, account) for accounts that alerted under any such spelling."""
        called = [(one, one) for one in self._spellings("alerts", "account", names)]
        query = "SELECT DISTINCT handle, account FROM alerts WHERE handle COLLATE NOCASE = ?"
        return called + [row for one in names for row in self.sql.execute(query, (as_typed(one),))]

    @stepwise
    def expire(self, cutoff: float, now: float) -> Steps[bool]:
        """Drop the quotes of some alerts that are past retention, and say whether more remain.

        An undecided alert keeps them until its author's entry, too, ended before the cutoff.
        """
        self.sql.execute("DELETE FROM redactions WHERE received < ?", (now - LATE_QUOTE_SECONDS,))
        entries = list(self._ledger.entries.values())
        watched = [e.name for e in entries if not e.expires or e.expires.timestamp() >= cutoff]
        values = (cutoff, msgspec.json.encode(watched).decode(), SERVICE, _EXPIRED_AT_ONCE)
        old = self.sql.execute(_PAST_RETENTION, values).fetchall()
        for (number,) in old:
            if alert := self._load(number):
                self._rewrite(number, alert, without_posts(alert, lambda quote: True))
            self.sql.execute("UPDATE alerts SET received = NULL WHERE number = ?", (number,))
            yield
        return len(old) == _EXPIRED_AT_ONCE

    @stepwise
    def erase(self, digests: Collection[str], aliases: Collection[str] = ()) -> Steps[Erased]:
        """Remove the accounts with these keyed hashes, and take their names out of all notes."""
        erased = yield from self._erase(digests)
        query = "SELECT body FROM verdicts WHERE alert BETWEEN ? AND ?"  # VACUUM may change rowids
        for ids in in_batches(self.sql, "SELECT DISTINCT alert FROM verdicts WHERE alert > ?", ""):
            for (body,) in self.sql.execute(query, ids[0] + ids[-1]).fetchall():
                verdict = msgspec.json.decode(body, type=Verdict)
                if (note := without_erased(verdict.note, self._ledger, aliases)) != verdict.note:
                    self._store_verdict(replace(verdict, note=note), "REPLACE")
            yield
        return erased

    async def compact(self, erasures: int, *, again: bool = False) -> bool:
        """Rewrite the file once for this count of erasures, and say whether it has no scraps."""
        if not again and await self._compacted() == erasures:
            return True
        self.is_compacting = True
        try:
            async with write_lock(self.db):
                is_clean = await compact_online(self.db)
                await self._note_compacted(erasures if is_clean else 0)
        finally:
            self.is_compacting = False
        return is_clean

    @transaction
    def _compacted(self) -> int:
        return self._progress("compacted")

    @transaction
    def _note_compacted(self, erasures: int) -> None:
        self._set_progress("compacted", erasures)

    def _state(self, alert: str, account: str) -> str:
        if verdict := self._ledger.verdict_on(alert):
            return verdict.decision
        return "exempt" if account in self._ledger.exemptions else "open"

    def _sync_states(self, where: str, *values: str) -> None:
        rows = self.sql.execute(f"SELECT id, account, state FROM alerts WHERE {where}", values)
        for alert, account, stored in rows.fetchall():
            if (state := self._state(alert, account)) != stored:
                query = "UPDATE alerts SET state = ?, change = ? WHERE id = ?"
                self.sql.execute(query, (state, self._next_change(), alert))

    def _store_alert(self, alert: Alert, now: float) -> None:
        ledger = self._ledger
        stored = self.db.value("SELECT revision FROM alerts WHERE id = ?", alert.id)
        if stored is not None and stored >= alert.revision:
            return
        kept = without_accounts(alert, ledger.is_erased)
        if kept is None:
            return
        kept = without_posts(kept, lambda quote: self._was_redacted(quote, alert))
        number = self._store_summary(alert, now)
        self.sql.execute("REPLACE INTO evidence (alert) VALUES (?)", (number,))
        self._rewrite(number, alert, kept)
        self.sql.executemany(
            "INSERT OR IGNORE INTO mentions VALUES (?, ?)",
            [(ledger.digest(name), number) for name in names_in(kept)],
        )
        self._remember((alert.account, alert.watched))
        if verdict := ledger.verdicts.get(alert.id):
            self._store_verdict(verdict)

    def _store_summary(self, alert: Alert, now: float) -> int:
        digest = self._ledger.digest(alert.id)
        row = {name: getattr(alert, name) for name in _COPIED} | {
            "digest": digest,
            "rarity": alert.false_alert_rate and -alert.false_alert_rate,
            "time": alert.time and alert.time.timestamp(),
            "first_seen": alert.first_seen and alert.first_seen.timestamp(),
            "state": self._state(alert.id, alert.account),
            "assignee": self._assignee(digest),
            "change": self._next_change(),
            "words": " ".join((alert.account, alert.handle, alert.watched, alert.id)).casefold(),
            "received": now,
        }
        number: int = self.db.value(
            f"INSERT INTO alerts ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
            f" ON CONFLICT (id) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in row)}"
            " RETURNING number",
            *row.values(),
        )
        return number

    def _store_verdict(self, verdict: Verdict, if_known: str = "IGNORE") -> None:
        note = without_erased(verdict.note, self._ledger)
        verdict = replace(verdict, note=note)
        self.sql.execute(
            f"INSERT OR {if_known} INTO verdicts SELECT id, ?, ? FROM alerts WHERE id = ?",
            (verdict.time.timestamp(), msgspec.json.encode(verdict), verdict.alert_id),
        )

    def _redact(self, redaction: Redaction, now: float) -> Steps[None]:
        digest = self._ledger.digest(redaction.account)
        row = (digest, redaction.post_id or _WHOLE_ACCOUNT, now)
        if redaction.post_id is None or digest not in self._ledger.erasures:
            self.sql.execute("REPLACE INTO redactions VALUES (?, ?, ?)", row)
        if redaction.post_id is None:
            yield from self._erase({digest})
            return
        for number in self._mentioning(digest):
            if alert := self._load(number, holding=redaction.post_id):
                self._rewrite(number, alert, redact(alert, redaction) or alert)
            yield

    def _was_redacted(self, quote: Quote, alert: Alert) -> bool:
        """Whether the quote was deleted lately. A deleted account may come back and alert anew."""
        whole = quote.id if quote.account == alert.account else _WHOLE_ACCOUNT
        query = "SELECT 1 FROM redactions WHERE digest = ? AND post IN (?, ?)"
        return bool(self.db.value(query, self._ledger.digest(quote.account), quote.id, whole))

    def _erase(self, digests: Collection[str]) -> Steps[Erased]:
        removed = redacted = 0
        for digest in digests:
            for number in self._mentioning(digest):
                row = (digest, number)
                self.sql.execute("DELETE FROM mentions WHERE digest = ? AND alert = ?", row)
                if (alert := self._load(number)) is None:
                    continue
                kept = without_accounts(alert, lambda name: self._ledger.digest(name) in digests)
                if kept is None:
                    self.sql.execute("DELETE FROM alerts WHERE number = ?", (number,))
                    self._next_change()
                    removed += 1
                elif kept != alert:
                    self._rewrite(number, alert, kept)
                    redacted += 1
                yield
        self.sql.executemany("DELETE FROM names WHERE digest = ?", zip(digests))
        forgotten = zip(self._ledger.erasures.keys() & digests)  # a post's id may hold the name
        self.sql.executemany("DELETE FROM redactions WHERE digest = ? AND post != ''", forgotten)
        return Erased(removed, redacted)

    def _mentioning(self, digest: str) -> list[int]:
        rows = self.sql.execute("SELECT alert FROM mentions WHERE digest = ?", (digest,))
        return [number for (number,) in rows]

    def _load(self, number: int, holding: str = "") -> Alert | None:
        """The alert, if it is still there. `holding`, a post's id, spares decoding most."""
        query = "SELECT body FROM evidence WHERE alert = ? AND instr(body, ?)"
        body = self.db.value(query, number, msgspec.json.encode(holding) if holding else b"{")
        return _decode(body) if body else None

    def _rewrite(self, number: int, old: Alert, new: Alert) -> None:
        self.sql.execute(
            "UPDATE evidence SET body = ?, removed = removed + ? WHERE alert = ?",
            (msgspec.json.encode(new), len(quotes_in(old)) - len(quotes_in(new)), number),
        )
