"""What each sink has been sent, so that a verdict, a retraction and a receipt can follow it."""

from collections.abc import Iterator
from typing import cast

from samehand.connectors.sinks.base import Content, CrewRetraction, Retraction, alert_id_of
from samehand.delivery.wording import shown_in
from samehand.models import redaction as redacting
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.alerts import Alert, Redaction, Verdict
from samehand.models.schema.lookups import CrewLead
from samehand.models.schema.scores import PostScore
from samehand.streams.sqlite import Database, Tables

_SCORES = "scores"  # what `told` has in place of an alert, for an account's scores
_CREW = "crew/"  # and before a crew lead's id


class Sent(Tables):
    """The tables `sent` and `told`. Its methods run inside the outbox's transactions."""

    def __init__(self, database: Database, ledger: LedgerView) -> None:
        super().__init__(database)
        self._digest, self._spelling_digest = ledger.digest, ledger.spelling_digest

    def revision(self, sink: str, alert: str) -> int | None:
        """Return the revision that the sink has: 0 if it only may have one, None if it has none."""
        query = "SELECT revision FROM sent WHERE sink = ? AND alert = ?"
        return cast(int | None, self.db.value(query, sink, alert))

    def others_since(self, sink: str, alert: str, since: float) -> int:
        """Count the other alerts that the sink was first sent after this time."""
        query = "SELECT count(*) FROM sent WHERE sink = ? AND time > ? AND alert != ?"
        return int(self.db.value(query, sink, since, alert))

    def has_scores(self, sink: str, account: str) -> bool:
        """Say whether the sink may have a score that names the account."""
        query = "SELECT 1 FROM told WHERE subject = ? AND sink = ? AND alert = ?"
        return bool(self.db.value(query, self._digest(account), sink, _SCORES))

    def note(self, sink: str, content: Content, when: float) -> None:
        """Record what the sink may hold. `when` counts towards its hourly limit."""
        alert = _SCORES if isinstance(content, PostScore) else ""
        alert = alert_id_of(content) if isinstance(content, Alert | Verdict) else alert
        alert = _CREW + content.id if isinstance(content, CrewLead) else alert
        subjects = self.subjects_in(content)
        if isinstance(content, Alert):
            subjects.update(self._post(one.account, one.id) for one in redacting.quotes_in(content))
            query = """INSERT INTO sent VALUES (?, ?, 0, ?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET time = max(time, excluded.time) WHERE revision = 0"""
            row = (sink, alert, when, content.kind, self._digest(content.account), content.watched)
            self.sql.execute(query, row)
        rows = ((subject, sink, alert) for subject in subjects)
        self.sql.executemany("INSERT OR IGNORE INTO told VALUES (?, ?, ?)", rows)

    def confirm(self, sink: str, content: Content) -> None:
        """Record that the sink surely has it."""
        if isinstance(content, Alert):
            query = "UPDATE sent SET revision = max(revision, ?) WHERE sink = ? AND alert = ?"
            self.sql.execute(query, (content.revision, sink, content.id))

    def retract(self, sink: str, redaction: Redaction) -> Iterator[Retraction]:
        """Yield a retraction for each of the sink's alerts that shows what was removed, once."""
        subjects = self.subjects_of(redaction.account)
        if redaction.post_id is not None:
            subjects = (self._post(redaction.account, redaction.post_id),) * 2
        query = """SELECT DISTINCT alert, kind, account, watched
            FROM told JOIN sent USING (sink, alert) WHERE subject IN (?, ?) AND sink = ?"""
        for alert, kind, account, watched in self.sql.execute(query, (*subjects, sink)).fetchall():
            whole = subjects[0] in (account, self._digest(watched))
            # The receipt still needs the sink, but a repeat must find no alert to retract.
            unlink = "UPDATE OR REPLACE told SET alert = '' WHERE sink = ? AND alert = ?"
            if whole:  # its id would also confirm a guess at the erased name
                self.sql.execute(unlink, (sink, alert))
                self.sql.execute("DELETE FROM sent WHERE sink = ? AND alert = ?", (sink, alert))
            else:
                self.sql.execute(f"{unlink} AND subject IN (?, ?)", (sink, alert, *subjects))
            yield Retraction(
                alert_id=alert,
                kind=kind,
                watched=watched,
                whole=whole,
                account=redaction.account,
                post_id=redaction.post_id,
            )

    def retract_crews(self, sink: str, redaction: Redaction) -> Iterator[CrewRetraction]:
        """Yield a retraction for each of the sink's crew leads that names the account, once."""
        if redaction.post_id is None:
            told, values = (
                "subject = ? AND sink = ? AND alert GLOB ?",
                (self._digest(redaction.account), sink, f"{_CREW}*"),
            )
            leads = self.sql.execute(f"SELECT alert FROM told WHERE {told}", values).fetchall()
            self.sql.execute(f"UPDATE OR REPLACE told SET alert = '' WHERE {told}", values)
            for (lead,) in leads:
                yield CrewRetraction(lead.removeprefix(_CREW), redaction.account)

    def subjects_in(self, content: Content) -> set[str]:
        """Return the keyed hashes of the names in a message, and of the words in its note."""
        words = redacting.words_in(content.note) if isinstance(content, Verdict) else ()
        return {*map(self._digest, names_in(content)), *map(self._spelling_digest, words)}

    def subjects_of(self, account: str) -> tuple[str, str]:
        """Return the account's keyed hashes as a name, and as a word in a note."""
        return self._digest(account), self._spelling_digest(account)

    def _post(self, account: str, post_id: str) -> str:
        return self._digest(f"{account}\0{post_id}")


def names_in(content: Content) -> set[str]:
    """Return the names whose erasure changes it. A retraction must go out even so."""
    if isinstance(content, redacting.Redactable):
        return redacting.names_in(content)
    return set(content.accounts) if isinstance(content, CrewLead) else shown_in(content)
