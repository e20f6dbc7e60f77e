"""The crew leads that stand, worked out from their log."""

import time
from collections.abc import Callable, Iterable

from samehand.models.crew_redaction import without_members
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.lookups import CrewLead, CrewNotice
from samehand.streams.settings import DAY


class StandingCrews:
    """Each lead's latest revision, in memory."""

    def __init__(self, ledger: LedgerView, retention_days: float) -> None:
        self._ledger, self._retention = ledger, retention_days * DAY
        self._leads: dict[str, CrewLead] = {}

    def apply(self, notices: Iterable[CrewNotice]) -> None:
        """Applies notices in the order of the log."""
        for notice in notices:
            if isinstance(notice, CrewLead):
                self._leads[notice.id] = notice
            elif notice.post_id is None:
                self._leads = self._without(notice.account.__eq__)

    def leads(self) -> list[CrewLead]:
        """Returns the leads within retention, newest first, less erased and exempt accounts."""
        cutoff, kept = time.time() - self._retention, self._without(self._ledger.is_erased)
        self._leads = {id_: lead for id_, lead in kept.items() if lead.time.timestamp() >= cutoff}
        shown = self._without(self._ledger.exemptions.__contains__).values()
        return sorted(shown, key=lambda lead: lead.time, reverse=True)

    def _without(self, is_gone: Callable[[str], bool]) -> dict[str, CrewLead]:
        kept = (without_members(lead, is_gone) for lead in self._leads.values())
        return {lead.id: lead for lead in kept if lead}
