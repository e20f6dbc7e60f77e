"""The console's copy of the audit log, with names for the hashes of accounts not erased."""

import functools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import msgspec

from samehand.console.inputs import AuditSearch
from samehand.console.responses import AuditPage, AuditRow, Subject
from samehand.console.store import Projection
from samehand.models.erasing import is_named_after, with_erased_hashed
from samehand.models.schema.alerts import Verdict
from samehand.models.schema.audit import ACTIONS, AuditEvent
from samehand.streams.sqlite import transaction
from samehand.streams.stepwise import Steps, in_batches, stepwise

_HASH = re.compile(r"#([0-9a-f]{32})\b")


class AuditStore(Projection):
    """Stores and searches audit events."""

    @stepwise
    def apply(
        self, events: Sequence[AuditEvent], position: int | None, names: Iterable[str] = ()
    ) -> Steps[None]:
        """Store events, and the names behind their hashes. A repeated event changes nothing."""
        self._remember(names)
        for event in events:
            row = (event.time.timestamp(), event.actor, event.action, " ".join(event.subjects))
            reason = with_erased_hashed(event.reason, self._ledger)
            added = self.sql.execute(
                "INSERT OR IGNORE INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*row, event.alert, reason, event.detail, event.id),
            )
            if not added.rowcount:
                continue
            subjects = ((subject, added.lastrowid) for subject in set(event.subjects))
            self.sql.executemany("INSERT INTO audit_subjects VALUES (?, ?)", subjects)
            if event.action == "assign":
                self.sql.execute(
                    "UPDATE alerts SET assignee = ?, change = ? WHERE digest = ?",
                    (self._assignee(event.alert), self._next_change(), event.alert),
                )
            yield
        self._set_progress(self._log, position)

    @transaction
    def knows(self, name: str) -> bool:
        """Say whether exactly this name has been audited, listed or in an alert."""
        return self._subject(self._ledger.digest(name)).name is not None

    @transaction
    def names_like(self, names: Iterable[str]) -> set[str]:
        """Return every spelling of these names that `knows` knows."""
        return self._spellings("names", "name", names)

    @stepwise
    def named_after(self, names: set[str]) -> Steps[set[str]]:
        """Return the known names that have one of these as a word."""
        found, wanted = set[str](), [name.casefold() for name in names]
        for rows in in_batches(self.sql, "SELECT name FROM names WHERE name > ?", ""):
            found.update(other for name in wanted for (other,) in rows if name in other.casefold())
            yield
        return {other for other in found if is_named_after(other, names)}

    @transaction
    def count(self, action: str) -> int:
        """Count the events of one action."""
        return int(self.db.value("SELECT count(*) FROM audit WHERE action = ?", action))

    @stepwise
    def hash_erased(self, aliases: Mapping[str, str]) -> Steps[int]:
        """Put hashes in place of erased names and these aliases in reasons; count the changes."""
        hashed = functools.cache(lambda reason: with_erased_hashed(reason, self._ledger, aliases))
        count = 0
        for rows in in_batches(self.sql, "SELECT number, reason FROM audit WHERE number > ?"):
            changed = [(hashed(old), number) for number, old in rows if hashed(old) != old]
            self.sql.executemany("UPDATE audit SET reason = ? WHERE number = ?", changed)
            count += len(changed)
            yield
        return count

    @transaction
    def search(self, search: AuditSearch) -> AuditPage:
        """Return a page of the events that match, newest first."""
        about = "AND number IN (SELECT event FROM audit_subjects WHERE digest IN (:digest, :hash))"
        subject, actor = search.subject or "", (search.actor or "").casefold()
        wanted = (search.action or "").casefold()
        actors = self.sql.execute("SELECT DISTINCT actor FROM audit") if actor else ()
        values = {
            "digest": self._ledger.digest(subject),
            "hash": subject.removeprefix("#").lower(),
            # SQLite folds only ASCII.
            "actors": json.dumps([one for (one,) in actors if one.casefold() == actor]),
            "actions": json.dumps([wanted] if wanted in ACTIONS else [wanted, *_worded(wanted)]),
        }
        rows = self.sql.execute(
            "SELECT * FROM audit WHERE number < coalesce(:before, 1 << 62)"
            " AND (:actor IS NULL OR actor IN (SELECT value FROM json_each(:actors)))"
            " AND (:action IS NULL OR action IN (SELECT value FROM json_each(:actions)))"
            f" {about if subject else ''} ORDER BY number DESC LIMIT :limit + 1",
            search.model_dump() | values,
        ).fetchall()
        events = [self._row(*row) for row in rows[: search.limit]]
        return AuditPage(events, events[-1].number if len(rows) > search.limit else None)

    def _row(self, number: int, time: float, actor: str, action: str, *rest: str) -> AuditRow:
        subjects, alert, reason, detail, _ = rest
        alert_id = self.db.value("SELECT id FROM alerts WHERE digest = ?", alert)
        return AuditRow(
            number=number,
            time=datetime.fromtimestamp(time, UTC),
            actor=actor,
            action=action,
            subjects=[self._subject(digest) for digest in subjects.split()],
            alert_id=alert_id,
            reason=self._unmasked(self._note(alert_id, time) if action == "verdict" else reason),
            detail=self._unmasked(detail),
        )

    def _note(self, alert_id: str | None, time: float) -> str:
        """A note may quote a post, so it stays with its verdict and out of the log."""
        query = "SELECT body FROM verdicts WHERE alert = ? AND time = ?"
        body = self.db.value(query, alert_id, time)
        return msgspec.json.decode(body, type=Verdict).note if body else ""

    def _subject(self, digest: str) -> Subject:
        erased = digest in self._ledger.erasures
        name = self.db.value("SELECT name FROM names WHERE digest = ?", digest)
        return Subject(digest, None if erased else name, erased)

    def _unmasked(self, text: str) -> str:
        return _HASH.sub(lambda found: self._subject(found[1]).name or found[0], text)


def _worded(text: str) -> list[str]:
    """The actions whose wording in the console holds this text."""
    return [action for action, words in ACTIONS.items() if text in words.casefold()]
