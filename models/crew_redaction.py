"""Takes erased accounts out of crew leads. A lead quotes no post, so a delete leaves it alone."""

from collections.abc import Callable

from msgspec.structs import replace

from samehand.models.schema.alerts import Redaction
from samehand.models.schema.lookups import CrewLead


def redact_crew(lead: CrewLead, redaction: Redaction) -> CrewLead | None:
    """Returns the lead without what was removed, or None if nothing of it may stay."""
    if redaction.post_id is not None:
        return lead
    return without_members(lead, lambda name: name == redaction.account)


def without_members(lead: CrewLead, is_gone: Callable[[str], bool]) -> CrewLead | None:
    """Returns the lead without these accounts and their links, or None if no link is left."""
    if not (gone := set(filter(is_gone, lead.accounts))):
        return lead
    links = tuple(link for link in lead.links if gone.isdisjoint(link.accounts))
    accounts = sorted({name for link in links for name in link.accounts})
    return replace(lead, accounts=tuple(accounts), links=links) if links else None
