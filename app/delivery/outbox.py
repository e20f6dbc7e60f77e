"""The messages that wait for each sink, in one SQLite file."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from samehand.connectors.sinks.base import (
    AboutCrew,
    CrewRetraction,
    Held,
    HeldBack,
    Reminder,
    Retraction,
    alert_id_of,
    crew_id_of,
)
from samehand.delivery.schema import SCHEMA
from samehand.delivery.sent import Sent, names_in
from samehand.models import redaction as redacting
from samehand.models.crew_redaction import redact_crew, without_members
from samehand.models.erasing import without_erased
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.alerts import Alert, Redaction, Verdict
from samehand.models.schema.lookups import CrewLead
from samehand.models.schema.scores import PostScore
from samehand.streams.sqlite import Database, Tables, compact, transaction

Queued = Alert | Verdict | Retraction | Reminder | PostScore | Redaction | AboutCrew

_LOGS: dict[type, str] = {PostScore: "scores", CrewLead: "crews", CrewRetraction: "crews"}
_HOUR = 3_600.0
_MAX_HELD_AT_ONCE = 1_000
_MAX_PENDING = 5_000  # so that a sink's progress fits in one Kafka record

_NEXT = """
SELECT number, time, content FROM queue AS this
WHERE sink = ?1 AND held = 0 AND due <= ?2 AND NOT EXISTS (
    SELECT 1 FROM queue INDEXED BY queue_by_alert
    WHERE sink = ?1 AND alert = this.alert AND held = 0 AND number < this.number
) ORDER BY number LIMIT 1
"""

_encode = msgspec.msgpack.encode
_decode: Callable[[bytes], Queued] = msgspec.msgpack.Decoder(Queued).decode


class LogProgress(msgspec.Struct, frozen=True):
    """Which of a log's messages a sink has: those after `since`, up to `begun`, but `pending`."""

    since: int
    begun: int
    pending: tuple[tuple[int, float], ...]  # with the time queued, on which a message's id depends


Progress = dict[str, LogProgress]  # by log


@dataclass(frozen=True)
class Outgoing:
    """One message, and the rows of the queue that it stands for."""

    sink: str
    numbers: Sequence[int]
    time: float
    content: Queued | HeldBack


class _Place(NamedTuple):
    """Whose queue a message is in, when it was put there, and where it comes from."""

    sink: str
    time: float
    log: str
    position: int


class Outbox(Tables):
    """The sinks' queues, and how far each has read the logs."""

    def __init__(self, path: Path, ledger: LedgerView) -> None:
        super().__init__(Database(path, SCHEMA))
        self._sent = Sent(self.db, ledger)
        self._ledger = ledger
        self._has_remnants = True  # a crash may have come between an erasure and its compaction

    @transaction
    def register(self, sinks: Sequence[str], logs: Sequence[str]) -> set[str]:
        """Start new sinks from now. Return the others for which the logs must still be followed."""
        query = "SELECT '' UNION SELECT sink FROM queue UNION SELECT sink FROM told"
        others = {sink for (sink,) in self.sql.execute(query)} - set(sinks)
        known = {sink for (sink,) in self.sql.execute("SELECT sink FROM positions")}
        self.sql.executemany("DELETE FROM positions WHERE sink = ?", zip(known - {*sinks, *others}))
        query = "INSERT OR IGNORE INTO positions VALUES (?1, ?2, ?3, ?3, ?3)"
        for log in logs:
            now = self._position("", log)
            self.sql.executemany(query, [(sink, log, now) for sink in (*sinks, *others)])
        return others

    @transaction
    def position(self, sink: str, log: str) -> int:
        """Return how far the sink has read the log."""
        return self._position(sink, log)

    @transaction
    def take_in(
        self,
        sink: str,
        log: str,
        items: Iterable[tuple[int, Queued]],
        end: int,
        progress: LogProgress | None,
    ) -> None:
        """Queue a page's items, given with their positions, and store where the page ends."""
        begun, pending = (progress.begun, dict(progress.pending)) if progress else (0, {})
        for position, item in items:
            place = _Place(sink, pending.get(position) or time.time(), log, position)
            is_delivered = position <= begun and position not in pending
            if isinstance(item, Redaction):
                retractions = self._redact(sink, log, item)
                for retraction in () if is_delivered else retractions:
                    self._add(place, retraction)
                continue
            if position <= begun:
                self._sent.note(sink, item, 0)
            if is_delivered:
                self._sent.confirm(sink, item)
            else:
                self._add(place, item)
        query = "UPDATE positions SET position = ? WHERE sink = ? AND log = ?"
        self.sql.execute(query, (end, sink, log))

    @transaction
    def track(self, sink: str, log: str, items: Iterable[Queued]) -> None:
        """Note items that another console may send."""
        for item in items:
            if isinstance(item, Redaction):
                self._redact(sink, log, item)
            else:
                self._sent.note(sink, item, 0)

    @transaction
    def progress(self, sink: str) -> Progress:
        """Sum up what the sink has. Empty while messages wait that no log would give again."""
        query = "SELECT log, since, begun FROM positions WHERE sink = ?"
        logs = self.sql.execute(query, (sink,)).fetchall()
        query = "SELECT log FROM queue WHERE sink = ? ORDER BY number LIMIT 1"
        if self.db.value(query, sink) not in (None, *(log for log, *_ in logs)):
            return {}
        query = """SELECT position, min(time) FROM queue WHERE sink = ? AND log = ?
            AND position <= ? GROUP BY position ORDER BY position LIMIT ?"""
        progress = {}
        for log, since, begun in logs:
            pending = tuple(self.sql.execute(query, (sink, log, begun, _MAX_PENDING)))
            is_cut = len(pending) == _MAX_PENDING
            progress[log] = LogProgress(since, pending[-1][0] if is_cut else begun, pending)
        return progress

    @transaction
    def rewind(self, sink: str, progress: Progress) -> None:
        """Empty the sink's queue, so that it is made again from the logs and this progress."""
        self.sql.execute("DELETE FROM queue WHERE sink = ?", (sink,))
        query = "UPDATE positions SET position = since, begun = since WHERE sink = ?"
        self.sql.execute(query, (sink,))
        query = "REPLACE INTO positions VALUES (?1, ?2, ?3, ?3, ?4)"
        self.sql.executemany(query, [(sink, log, p.since, p.begun) for log, p in progress.items()])

    @transaction
    def note_standby(self, sink: str, standby: bool) -> None:
        """Keep whether another console delivers to the sink, for the status page."""
        query = """INSERT INTO health VALUES (?1, NULL, '', ?2)
            ON CONFLICT DO UPDATE SET standby = ?2, failure = iif(?2, '', failure)"""
        self.sql.execute(query, (sink, standby))

    @transaction
    def next(self, sink: str) -> Outgoing | None:
        """Return the oldest message that is due, and waits on no other about the same alert."""
        while row := self.sql.execute(_NEXT, (sink, time.time())).fetchone():
            number, queued, data = row
            # The ledger may know of an erasure before its redaction has come down the log.
            if content := self._replace(number, _without_erased(_decode(data), self._ledger)):
                return Outgoing(sink, [number], queued, content)
        return None

    @transaction
    def held_back(self, sink: str) -> Outgoing | None:
        """Return one message that stands for the alerts over the sink's hourly limit."""
        query = """SELECT number, time, content FROM queue
            WHERE sink = ? AND held = 1 AND due <= ? ORDER BY number LIMIT ?"""
        rows = self.sql.execute(query, (sink, time.time(), _MAX_HELD_AT_ONCE)).fetchall()
        alerts = (_without_erased(_decode(row[2]), self._ledger) for row in rows)
        held = tuple({Held(a.id, a.watched): None for a in alerts if isinstance(a, Alert)})
        return Outgoing(sink, [r[0] for r in rows], rows[-1][1], HeldBack(held)) if held else None

    @transaction
    def begin(self, outgoing: Outgoing, per_hour: int | None) -> Literal["send", "held", "skip"]:
        """Say whether to send a message, and note it first: an attempt that fails may arrive."""
        sink, content, now = outgoing.sink, outgoing.content, time.time()
        if not self._is_current(outgoing):
            return "skip"
        if isinstance(content, Alert | Verdict):
            alert = alert_id_of(content)
            sent = self._sent.revision(sink, alert)
            if _is_needless(content, sent):
                self._remove(outgoing.numbers)
                return "skip"
            limit = per_hour if isinstance(content, Alert) and not sent else None
            if limit and self._sent.others_since(sink, alert, now - _HOUR) >= limit:
                self.sql.execute("UPDATE queue SET held = 1 WHERE number = ?", outgoing.numbers)
                return "held"
        self._sent.note(sink, content, now)
        query = """UPDATE positions SET begun = max(begun, queue.position) FROM queue
            WHERE number = ? AND (positions.sink, positions.log) = (queue.sink, queue.log)"""
        self.sql.executemany(query, zip(outgoing.numbers))
        return "send"

    @transaction
    def finish(self, outgoing: Outgoing) -> None:
        """Note that the sink has taken a message."""
        self._remove(outgoing.numbers)
        self._sent.confirm(outgoing.sink, outgoing.content)
        self.sql.execute("REPLACE INTO health VALUES (?, ?, '', 0)", (outgoing.sink, time.time()))
        if isinstance(content := outgoing.content, Retraction | Redaction):
            self._has_remnants |= content.post_id is None
        self._has_remnants |= isinstance(content, CrewRetraction)

    @transaction
    def note_failure(self, sink: str, cause: str) -> None:
        """Keep the cause of a failed attempt, for the status page."""
        query = "INSERT INTO health VALUES (?1, NULL, ?2, 0) ON CONFLICT DO UPDATE SET failure = ?2"
        self.sql.execute(query, (sink, cause))

    @transaction
    def put_off(self, outgoing: Outgoing, due: float) -> None:
        """Let other messages go first until this time."""
        query = "UPDATE queue SET due = ? WHERE number = ?"
        self.sql.executemany(query, ((due, number) for number in outgoing.numbers))

    @transaction
    def expire(self, cutoff: float) -> list[str]:
        """Drop what was queued before the cutoff, and return the sink of each."""
        query = "DELETE FROM queue WHERE time < ? RETURNING sink"
        sinks = [sink for (sink,) in self.sql.execute(query, (cutoff,))]
        self._has_remnants |= bool(sinks)
        return sinks

    @transaction
    def sizes(self) -> dict[str, int]:
        """Count each sink's waiting messages."""
        return dict(self.sql.execute("SELECT sink, count(*) FROM queue GROUP BY sink"))

    @transaction
    def compact_after_erasure(self) -> None:
        """Rewrite the file if its free space may hold an erased name."""
        if self._has_remnants:
            self._has_remnants = not compact(self.sql)

    def _position(self, sink: str, log: str) -> int:
        query = "SELECT position FROM positions WHERE sink = ? AND log = ?"
        return self.db.value(query, sink, log) or 0

    def _add(self, place: _Place, content: Queued) -> None:
        alert = alert_id_of(content) if isinstance(content, Alert | Verdict | Retraction) else None
        alert = crew_id_of(content) if isinstance(content, AboutCrew) else alert
        query = "INSERT INTO queue (sink, time, log, position, alert, content) VALUES (?,?,?,?,?,?)"
        number = self.sql.execute(query, (*place, alert, _encode(content))).lastrowid
        named = ((number, subject) for subject in self._sent.subjects_in(content))
        self.sql.executemany("INSERT INTO named VALUES (?, ?)", named)

    def _replace(self, number: int, content: Queued | None) -> Queued | None:
        if content is None:
            self._remove([number])
        else:
            query = "UPDATE queue SET content = ?1 WHERE number = ?2 AND content != ?1"
            self.sql.execute(query, (_encode(content), number))
        return content

    def _remove(self, numbers: Sequence[int]) -> None:
        self.sql.executemany("DELETE FROM queue WHERE number = ?", zip(numbers))

    def _is_current(self, outgoing: Outgoing) -> bool:
        """False if a redaction has reached it since it was read."""
        query = "SELECT content FROM queue WHERE number = ?"
        stored = [self.db.value(query, number) for number in outgoing.numbers]
        if isinstance(outgoing.content, HeldBack):
            return None not in stored
        return stored == [_encode(outgoing.content)]

    def _redact(self, sink: str, log: str, redaction: Redaction) -> Sequence[Queued]:
        """Redact the sink's queue, and return the messages that take back what it has.

        Scores, crews and alerts each heed only their own log, which has its redactions in order.
        """
        log, subjects = log.rpartition(".")[2], self._sent.subjects_of(redaction.account)
        self._has_remnants |= redaction.post_id is None
        query = """SELECT number, content FROM named JOIN queue USING (number)
            WHERE subject IN (?, ?) AND +sink = ?"""
        for number, data in self.sql.execute(query, (*subjects, sink)).fetchall():
            if _LOGS.get(type(content := _decode(data)), "notices") == log:
                self._replace(number, _redacted(content, redaction))
        if log == "crews":
            return list(self._sent.retract_crews(sink, redaction))
        if log == "notices":
            return list(self._sent.retract(sink, redaction))
        return [redaction] if self._sent.has_scores(sink, redaction.account) else []


def _without_erased(content: Queued, ledger: LedgerView) -> Queued | None:
    if isinstance(content, Verdict):
        content = replace(content, note=without_erased(content.note, ledger))
    if isinstance(content, Alert | Verdict | PostScore):
        return redacting.without_accounts(content, ledger.is_erased)
    if isinstance(content, CrewLead):
        return without_members(content, ledger.is_erased)
    return None if any(map(ledger.is_erased, names_in(content))) else content


def _redacted(content: Queued, redaction: Redaction) -> Queued | None:
    if isinstance(content, Alert | Verdict | PostScore):
        return redacting.redact(content, redaction)
    if isinstance(content, CrewLead):
        return redact_crew(content, redaction)
    return content if redaction.post_id else None


def _is_needless(content: Alert | Verdict, sent_revision: int | None) -> bool:
    """A repeated alert, or a verdict on one that the sink never had."""
    if isinstance(content, Verdict):
        return sent_revision is None
    return content.revision <= (sent_revision or 0)
