"""What each sink has yet to be told, and what it has been told, in one SQLite file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from samehand.connectors.sinks.base import Held, HeldBack, Reminder, Retraction, alert_id_of
from samehand.console.database import Database, Tables, transaction
from samehand.models.redaction import accounts_in, redact, words_in
from samehand.models.schema.alerts import Alert, Redaction, Verdict

Queued = Alert | Verdict | Retraction | Reminder
Addressed = tuple[str, Queued]  # with its sink's name

HOUR = 3_600.0
_MAX_HELD_AT_ONCE = 1_000

# A subject is the keyed hash of an account's name, or of its name and a post's id.
_SCHEMA = """
CREATE TABLE positions (log TEXT PRIMARY KEY, position INTEGER NOT NULL);
CREATE TABLE queue (
    number INTEGER PRIMARY KEY AUTOINCREMENT, sink TEXT NOT NULL, alert TEXT, time REAL NOT NULL,
    due REAL NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0, content BLOB NOT NULL
);
CREATE INDEX queue_in_order ON queue (sink, held, number);
CREATE INDEX queue_by_alert ON queue (sink, alert, held, number);
CREATE TABLE named (
    number INTEGER REFERENCES queue ON DELETE CASCADE, subject TEXT, PRIMARY KEY (number, subject)
) WITHOUT ROWID;
CREATE INDEX named_by_subject ON named (subject);
CREATE TABLE sent (
    sink TEXT, alert TEXT, revision INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL,
    account TEXT NOT NULL, watched TEXT NOT NULL, PRIMARY KEY (sink, alert)
);
CREATE INDEX sent_by_time ON sent (sink, time);
CREATE TABLE told (
    subject TEXT, sink TEXT, alert TEXT, PRIMARY KEY (subject, sink, alert)
) WITHOUT ROWID;
CREATE INDEX told_by_alert ON told (alert);
CREATE TABLE health (sink TEXT PRIMARY KEY, delivered REAL, failure TEXT NOT NULL)
"""

_NEXT = """
SELECT number, time, content FROM queue AS this
WHERE sink = ?1 AND held = 0 AND due <= ?2 AND NOT EXISTS (
    SELECT 1 FROM queue INDEXED BY queue_by_alert
    WHERE sink = ?1 AND alert = this.alert AND held = 0 AND number < this.number
) ORDER BY number LIMIT 1
"""

_decode: Callable[[bytes], Queued] = msgspec.msgpack.Decoder(Queued).decode


@dataclass(frozen=True)
class Parcel:
    """One message, and the rows of the queue that it settles."""

    sink: str
    numbers: Sequence[int]
    time: float
    content: Queued | HeldBack


class Outbox(Tables):
    def __init__(self, path: Path, digest: Callable[[str], str]) -> None:
        super().__init__(Database(path, _SCHEMA))
        self._digest = digest

    @transaction
    def position(self, log: str) -> int:
        return self.db.value("SELECT position FROM positions WHERE log = ?", log) or 0

    @transaction
    def take_in(
        self, items: Iterable[Addressed | Redaction], log: str, position: int, now: float
    ) -> None:
        """The items and the position are stored together, so a crash loses neither."""
        for item in items:
            if isinstance(item, Redaction):
                self._redact(item, now)
            else:
                self._add(*item, now)
        self.sql.execute("REPLACE INTO positions VALUES (?, ?)", (log, position))

    @transaction
    def next(self, sink: str, now: float) -> Parcel | None:
        """The oldest message that is due, and waits on no other about the same alert."""
        row = self.sql.execute(_NEXT, (sink, now)).fetchone()
        return Parcel(sink, [row[0]], row[1], _decode(row[2])) if row else None

    @transaction
    def held_back(self, sink: str, now: float) -> Parcel | None:
        query = """SELECT number, time, content FROM queue
            WHERE sink = ? AND held = 1 AND due <= ? ORDER BY number LIMIT ?"""
        rows = self.sql.execute(query, (sink, now, _MAX_HELD_AT_ONCE)).fetchall()
        if not rows:
            return None
        alerts = (msgspec.msgpack.decode(row[2], type=Alert) for row in rows)
        held = tuple(dict.fromkeys(Held(alert.id, alert.watched) for alert in alerts))
        return Parcel(sink, [row[0] for row in rows], rows[-1][1], HeldBack(held))

    @transaction
    def begin(
        self, parcel: Parcel, per_hour: int | None, now: float
    ) -> Literal["send", "held", "needless"]:
        """Notes what the sink learns before it is sent: an attempt that fails may yet arrive."""
        sink, content = parcel.sink, parcel.content
        if not self._is_current(parcel):
            return "needless"
        if isinstance(content, Alert | Verdict):
            query = "SELECT revision FROM sent WHERE sink = ? AND alert = ?"
            sent = self.db.value(query, sink, alert_id_of(content))
            if _is_needless(content, sent):
                self._remove(parcel.numbers)
                return "needless"
            if sent is None and per_hour and self._sent_since(sink, now - HOUR) >= per_hour:
                self.sql.execute("UPDATE queue SET held = 1 WHERE number = ?", parcel.numbers)
                return "held"
        self._note(sink, content, now)
        return "send"

    @transaction
    def settle(self, parcel: Parcel, now: float) -> None:
        self._remove(parcel.numbers)
        self.sql.execute("REPLACE INTO health VALUES (?, ?, '')", (parcel.sink, now))
        if isinstance(alert := parcel.content, Alert):
            query = "UPDATE sent SET revision = ? WHERE sink = ? AND alert = ?"
            self.sql.execute(query, (alert.revision, parcel.sink, alert.id))

    @transaction
    def note_failure(self, sink: str, cause: str) -> None:
        query = "INSERT INTO health VALUES (?1, NULL, ?2) ON CONFLICT DO UPDATE SET failure = ?2"
        self.sql.execute(query, (sink, cause))

    @transaction
    def put_off(self, parcel: Parcel, due: float) -> None:
        query = "UPDATE queue SET due = ? WHERE number = ?"
        self.sql.executemany(query, ((due, number) for number in parcel.numbers))

    @transaction
    def erase_from(self, parcel: Parcel, account: str) -> None:
        for number in parcel.numbers:
            self._redact_row(number, Redaction(account))

    @transaction
    def expire(self, cutoff: float) -> list[str]:
        """Drops what was queued before the cutoff, and gives the sink of each."""
        query = "DELETE FROM queue WHERE time < ? RETURNING sink"
        return [sink for (sink,) in self.sql.execute(query, (cutoff,))]

    @transaction
    def sizes(self) -> dict[str, int]:
        return dict(self.sql.execute("SELECT sink, count(*) FROM queue GROUP BY sink"))

    def _add(self, sink: str, content: Queued, now: float) -> None:
        alert = None if isinstance(content, Reminder) else alert_id_of(content)
        query = "INSERT INTO queue (sink, alert, time, content) VALUES (?, ?, ?, ?)"
        row = (sink, alert, now, msgspec.msgpack.encode(content))
        number = self.sql.execute(query, row).lastrowid
        named = ((number, self._digest(name)) for name in names_in(content))
        self.sql.executemany("INSERT INTO named VALUES (?, ?)", named)

    def _remove(self, numbers: Sequence[int]) -> None:
        self.sql.executemany("DELETE FROM queue WHERE number = ?", zip(numbers))

    def _is_current(self, parcel: Parcel) -> bool:
        """False if a redaction has reached it since it was read."""
        stored = [self._content(number) for number in parcel.numbers]
        if isinstance(parcel.content, HeldBack):
            return None not in stored
        # As bytes, since a score that is not a number would not equal itself.
        return msgspec.msgpack.encode(stored) == msgspec.msgpack.encode([parcel.content])

    def _content(self, number: int) -> Queued | None:
        data = self.db.value("SELECT content FROM queue WHERE number = ?", number)
        return None if data is None else _decode(data)

    def _sent_since(self, sink: str, time: float) -> int:
        query = "SELECT count(*) FROM sent WHERE sink = ? AND time > ?"
        return int(self.db.value(query, sink, time))

    def _note(self, sink: str, content: Queued | HeldBack, now: float) -> None:
        alert = ""
        if isinstance(content, Alert):
            alert = content.id
            row = (sink, alert, now, content.kind, self._digest(content.account), content.watched)
            self.sql.execute("INSERT OR IGNORE INTO sent VALUES (?, ?, 0, ?, ?, ?, ?)", row)
        told = ((subject, sink, alert) for subject in self._subjects(content))
        self.sql.executemany("INSERT OR IGNORE INTO told VALUES (?, ?, ?)", told)

    def _subjects(self, content: Queued | HeldBack) -> Iterator[str]:
        yield from map(self._digest, names_in(content))
        if isinstance(content, Alert):
            for quote in content.posts + content.watched_posts:
                yield self._subject(Redaction(quote.account, quote.id))

    def _subject(self, of: Redaction) -> str:
        return self._digest(of.account if of.post_id is None else f"{of.account}\0{of.post_id}")

    def _redact(self, redaction: Redaction, now: float) -> None:
        query = "SELECT number FROM named WHERE subject = ?"
        for (number,) in self.sql.execute(query, (self._digest(redaction.account),)).fetchall():
            self._redact_row(number, redaction)
        self._retract(redaction, now)

    def _redact_row(self, number: int, redaction: Redaction) -> None:
        content = self._content(number)
        kept = _redacted(content, redaction)
        if kept is not None:
            query = "UPDATE queue SET content = ? WHERE number = ?"
            self.sql.execute(query, (msgspec.msgpack.encode(kept), number))
        else:
            self._remove([number])

    def _retract(self, redaction: Redaction, now: float) -> None:
        subject = self._subject(redaction)
        query = """SELECT sink, alert, kind, account, watched
            FROM told JOIN sent USING (sink, alert) WHERE subject = ?"""
        for sink, alert, kind, account, watched in self.sql.execute(query, (subject,)).fetchall():
            whole = subject in (account, self._digest(watched))
            retraction = Retraction(
                alert_id=alert,
                kind=kind,
                watched=watched,
                whole=whole,
                account=redaction.account,
                post_id=redaction.post_id,
            )
            self._add(sink, retraction, now)
            if whole:
                self.sql.execute("DELETE FROM sent WHERE sink = ? AND alert = ?", (sink, alert))
                # An alert's id would confirm a guess at the erased name.
                self.sql.execute("UPDATE OR REPLACE told SET alert = '' WHERE alert = ?", (alert,))
        # The receipt still needs the sinks, but a repeat must find no alert to retract.
        self.sql.execute("UPDATE OR REPLACE told SET alert = '' WHERE subject = ?", (subject,))


def names_in(content: Queued | HeldBack) -> set[str]:
    """The names whose erasure changes it. A retraction must go out even so."""
    match content:
        case Alert():
            return accounts_in(content)
        case Verdict():
            return {content.account, content.watched, *words_in(content.note)}
        case Reminder():
            return {content.watched}
        case HeldBack():
            return {held.watched for held in content.alerts}
    return set()


def _redacted(content: Queued | None, redaction: Redaction) -> Queued | None:
    if isinstance(content, Alert):
        return redact(content, redaction)
    if redaction.post_id is not None:
        return content
    if isinstance(content, Verdict) and redaction.account not in (content.account, content.watched):
        return replace(content, note="")
    return None


def _is_needless(content: Alert | Verdict, sent_revision: int | None) -> bool:
    """A repeated alert, or a verdict on one that the sink never had."""
    if isinstance(content, Verdict):
        return sent_revision is None
    return content.revision <= (sent_revision or 0)
