"""Keeps the alerts of the notices log, and takes out of them what must not be kept."""

import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import msgspec
import structlog
from msgspec.structs import replace

from samehand.models.erasing import without_erased
from samehand.models.ledger_view import LedgerView
from samehand.models.redaction import (
    names_in,
    quotes_in,
    unnamed,
    without_accounts,
    without_posts,
)
from samehand.models.schema.alerts import Alert, Notice, Quote, Redaction, Verdict
from samehand.streams.sqlite import Database, Schema, Tables, transaction

LATE_QUOTE_SECONDS = 3600  # how long a worker might go on quoting a post that another has deleted
_EXPIRED_AT_ONCE = 500
_WHOLE_ACCOUNT = ""
_log = structlog.get_logger()
_decode = msgspec.json.Decoder(Alert).decode


class Erased(NamedTuple):
    removed: int
    redacted: int


SCHEMA = Schema(
    [(files(__package__) / "schema.sql").read_text()],
    if_lost="it is then rebuilt from the logs, without the alerts that have outlived retention",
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
        return self.db.value("SELECT value FROM progress WHERE key = ?", self._log) or 0

    def _advance(self, position: int | None) -> None:
        if position is not None:
            self.sql.execute("REPLACE INTO progress VALUES (?, ?)", (self._log, position))

    def _remember(self, names: Iterable[str]) -> None:
        known = ((self._ledger.digest(name), name) for name in names)
        self.sql.executemany(
            "INSERT OR IGNORE INTO names VALUES (?, ?)",
            [row for row in known if row[0] not in self._ledger.erasures],
        )

    def _next_change(self) -> int:
        change: int = self.db.value(
            "INSERT INTO progress VALUES ('change', 1)"
            " ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value"
        )
        return change

    def _assignee(self, digest: str) -> str:
        query = "SELECT detail FROM audit WHERE action = 'assign' AND alert = ? ORDER BY time DESC"
        return self.db.value(query, digest) or ""


class AlertStore(Projection):
    @transaction
    def apply(self, notices: Sequence[Notice], position: int | None, now: float) -> None:
        """A notice that was taken before changes nothing."""
        for notice in notices:
            match notice:
                case Alert():
                    self._store_alert(notice, now)
                case Verdict():
                    self._store_verdict(notice)
                case Redaction():
                    self._redact(notice, now)
        self._advance(position)

    @transaction
    def sync_verdicts(self, alerts: Iterable[str]) -> None:
        """Gives these alerts the verdicts in the ledger, which says what is in force."""
        for alert in alerts:
            verdict = self._ledger.verdicts.get(alert)
            stored = self.db.value("SELECT state FROM alerts WHERE id = ?", alert)
            if stored not in (None, _state(verdict)):
                query = "UPDATE alerts SET state = ?, change = ? WHERE id = ?"
                self.sql.execute(query, (_state(verdict), self._next_change(), alert))
            if verdict:
                self._store_verdict(verdict, "REPLACE")  # an erasure may have changed its note

    @transaction
    def judged(self) -> list[str]:
        query = "SELECT id FROM alerts WHERE state IN ('unsure', 'same', 'different')"
        return [alert for (alert,) in self.sql.execute(query)]

    @transaction
    def name_handles(self, handles: Mapping[str, str]) -> None:
        for account, handle in handles.items():
            self.sql.execute(
                "UPDATE alerts SET handle = ?1, words = words || ' ' || ?2"
                " WHERE account = ?3 AND handle != ?1",
                (handle, handle.casefold(), account),
            )

    @transaction
    def accounts_called(self, name: str) -> list[str]:
        """Those that have alerted, and have this name or handle in any letter case."""
        return self._accounts_called(name)

    @transaction
    def accounts_among(self, words: Iterable[str]) -> dict[str, str]:
        """The account that each word names, if it has alerted."""
        return {word: account for word in words for account in self._accounts_called(word)}

    @transaction
    def has_alerts(self, account: str) -> bool:
        return bool(self.db.value("SELECT 1 FROM alerts WHERE account = ?", account))

    @transaction
    def expire(self, cutoff: float, now: float) -> bool:
        """Drops the posts of some decided alerts that are past retention. True if more remain."""
        self.sql.execute("DELETE FROM redactions WHERE received < ?", (now - LATE_QUOTE_SECONDS,))
        old = self.sql.execute(
            "SELECT number FROM alerts WHERE state IN ('same', 'different') AND received < ?"
            " LIMIT ?",
            (cutoff, _EXPIRED_AT_ONCE),
        ).fetchall()
        for (number,) in old:
            alert = self._load(number)
            self._rewrite(number, alert, without_posts(alert, lambda quote: True))
        self.sql.executemany("UPDATE alerts SET received = NULL WHERE number = ?", old)
        return len(old) == _EXPIRED_AT_ONCE

    @transaction
    def erase(self, digests: Collection[str]) -> Erased:
        """Removes every trace of the accounts that have these keyed hashes."""
        return self._erase(digests)

    @transaction
    def unname(self, names: Collection[str]) -> None:
        """Takes the names out of the notes of all verdicts, replaced ones included."""
        for (body,) in self.sql.execute("SELECT body FROM verdicts").fetchall():
            verdict = msgspec.json.decode(body, type=Verdict)
            if (note := unnamed(verdict.note, names)) != verdict.note:
                self._store_verdict(replace(verdict, note=note), "REPLACE")

    @transaction
    def compact(self) -> bool:
        """Rewrites the file, since SQLite can leave copies of a name that no delete reaches."""
        try:
            self.sql.execute("VACUUM")
        except sqlite3.OperationalError as error:  # it needs room for a second copy
            _log.warning("cannot rewrite the console's file after an erasure", cause=str(error))
            return False
        return True

    def _accounts_called(self, name: str) -> list[str]:
        rows = self.sql.execute(
            "SELECT account FROM alerts WHERE ltrim(account, '@') COLLATE NOCASE = ?1"
            " UNION SELECT account FROM alerts WHERE handle COLLATE NOCASE = ?1",
            (name.removeprefix("@") or name,),
        )
        return [account for (account,) in rows]

    def _store_alert(self, alert: Alert, now: float) -> None:
        ledger = self._ledger
        stored = self.db.value("SELECT revision FROM alerts WHERE id = ?", alert.id)
        if stored is not None and stored >= alert.revision:
            return
        kept = without_accounts(alert, ledger.is_erased)
        if kept is None:
            return
        kept = without_posts(kept, lambda quote: self._was_redacted(quote, alert))
        number = self._list(alert, now)
        self.sql.execute("REPLACE INTO evidence (alert) VALUES (?)", (number,))
        self._rewrite(number, alert, kept)
        self.sql.executemany(
            "INSERT OR IGNORE INTO mentions VALUES (?, ?)",
            [(ledger.digest(name), number) for name in names_in(kept)],
        )
        self._remember((alert.account, alert.watched))
        if verdict := ledger.verdicts.get(alert.id):
            self._store_verdict(verdict)

    def _list(self, alert: Alert, now: float) -> int:
        digest = self._ledger.digest(alert.id)
        row = {name: getattr(alert, name) for name in _COPIED} | {
            "digest": digest,
            "rarity": alert.false_alert_rate and -alert.false_alert_rate,
            "time": alert.time and alert.time.timestamp(),
            "first_seen": alert.first_seen and alert.first_seen.timestamp(),
            "state": _state(self._ledger.verdicts.get(alert.id)),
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

    def _redact(self, redaction: Redaction, now: float) -> None:
        gone = (redaction.account, redaction.post_id)
        digest = self._ledger.digest(redaction.account)
        row = (digest, redaction.post_id or _WHOLE_ACCOUNT, now)
        self.sql.execute("REPLACE INTO redactions VALUES (?, ?, ?)", row)
        if redaction.post_id is None:
            self._erase({digest})
            return
        for number in self._mentioning(digest, holding=redaction.post_id):
            alert = self._load(number)
            self._rewrite(number, alert, without_posts(alert, lambda q: (q.account, q.id) == gone))

    def _was_redacted(self, quote: Quote, alert: Alert) -> bool:
        """An account's own alerts keep step with its erasure, after which it may start anew."""
        whole = quote.id if quote.account == alert.account else _WHOLE_ACCOUNT
        query = "SELECT 1 FROM redactions WHERE digest = ? AND post IN (?, ?)"
        return bool(self.db.value(query, self._ledger.digest(quote.account), quote.id, whole))

    def _erase(self, digests: Collection[str]) -> Erased:
        removed = redacted = 0
        for number in {number for digest in digests for number in self._mentioning(digest)}:
            alert = self._load(number)
            kept = without_accounts(alert, lambda name: self._ledger.digest(name) in digests)
            if kept is None:
                self.sql.execute("DELETE FROM alerts WHERE number = ?", (number,))
                self._next_change()
                removed += 1
            elif kept != alert:
                self._rewrite(number, alert, kept)
                redacted += 1
        rows = [(digest,) for digest in digests]
        self.sql.executemany("DELETE FROM mentions WHERE digest = ?", rows)
        self.sql.executemany("DELETE FROM names WHERE digest = ?", rows)
        return Erased(removed, redacted)

    def _mentioning(self, digest: str, holding: str = "") -> list[int]:
        """`holding` spares decoding all of a watched author's alerts for each deleted post."""
        rows = self.sql.execute(
            "SELECT alert FROM mentions JOIN evidence USING (alert)"
            " WHERE digest = ? AND instr(body, ?)",
            (digest, msgspec.json.encode(holding) if holding else b""),
        )
        return [number for (number,) in rows]

    def _load(self, number: int) -> Alert:
        return _decode(self.db.value("SELECT body FROM evidence WHERE alert = ?", number))

    def _rewrite(self, number: int, old: Alert, new: Alert) -> None:
        self.sql.execute(
            "UPDATE evidence SET body = ?, removed = removed + ? WHERE alert = ?",
            (msgspec.json.encode(new), len(quotes_in(old)) - len(quotes_in(new)), number),
        )


_COPIED = (
    *("id", "revision", "kind", "account", "handle", "watched", "strength", "score"),
    *("false_alert_rate", "extrapolated", "post_count", "likelihood_ratio"),
)


def _state(verdict: Verdict | None) -> str:
    return "open" if verdict is None or verdict.decision == "undone" else verdict.decision
