"""Makes a watchlist entry from an operator's terms, checks it, and words it for the audit log."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from samehand.console.context import Action, RequestContext
from samehand.console.errors import Conflict
from samehand.console.inputs import Terms
from samehand.console.names import Found
from samehand.models.erasing import without_erased
from samehand.models.errors import UserError
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.ledger import SOURCE_OWNER, WatchEntry

_EARLIEST_ZONE = timedelta(hours=14)  # how far ahead of UTC someone's "today" can be
_WORDS = re.compile(r"[\w@.:#-]+(?:[,;/|&]?\s[\s/|&]*[\w@.:#-]+)+")
_UNLIKE_A_DISPLAY_NAME = re.compile(r"[_@]|[^\W\d]\d")


def with_terms(
    ctx: RequestContext, terms: Terms, name: str, found: Sequence[Found], *, revive: bool = True
) -> WatchEntry:
    """Return the new or changed entry. Terms that are not given stay, and so does its reason."""
    ledger, now = ctx.app.ledger, datetime.now(UTC)
    accounts = [one.account for one in found]
    for account in accounts if name in ledger.entries else (name, *accounts):
        if ledger.is_erased(account) or any(f.is_erased for f in found if f.account == account):
            raise Conflict(f"{account} was erased for good, and cannot be watched.")
        if (author := ledger.author_of.get(account, name)) != name:
            cure = "Edit that entry to add accounts to it."
            if author not in ledger.active:
                cure = "That entry has expired: renew or remove it."
            raise Conflict(f"{account} already belongs to the watched author {author}. {cure}")
    entry = ledger.entries.get(name) or WatchEntry(
        name=name, accounts=(), owner=ctx.token.name, reason=terms.reason, added=now
    )
    if entry.owner.startswith(SOURCE_OWNER):  # so that the site's unban no longer removes it
        entry = replace(entry, owner=ctx.token.name)
    if terms.days or not entry.expires or (revive and entry.dormant):
        expires = now + timedelta(terms.days or ctx.app.settings.entry_days)
        entry = replace(entry, expires=expires, dormant_since=None)
    entry = replace(
        entry, **terms.given(), accounts=(*dict.fromkeys((*entry.accounts, *accounts)),)
    )
    if entry.only_since_ban and not entry.banned:
        raise UserError("To alert only on accounts first seen since the ban, give its date.")
    return replace(entry, reason=without_erased(entry.reason, ledger))


def doubt_date(terms: Terms) -> Iterator[str]:
    """Yield a sentence if the ban's date is yet to come."""
    if terms.banned and terms.banned > datetime.now(UTC) + _EARLIEST_ZONE:
        yield f"The ban date, {terms.banned:%F}, is in the future."


def doubt_names(found: Sequence[Found]) -> Iterator[str]:
    """Yield a sentence on each name that looks like several, unless there is such an account."""
    for name in (one.account for one in found if not (one.is_seen or one.is_on_platform)):
        if _WORDS.fullmatch(name) and (name[0].islower() or _UNLIKE_A_DISPLAY_NAME.search(name)):
            yield f"“{name}” looks like several names, and no such account has been seen."


def doubt_merging(ledger: LedgerView, name: str, found: Sequence[Found]) -> Iterator[str]:
    """Yield a sentence if the name is an author's who has none of these accounts."""
    entry, accounts = ledger.entries.get(name), {one.account for one in found}
    if entry and accounts and accounts.isdisjoint(ledger.accounts_of[name]):
        yield (
            f"The name {name} is in use, for an author watched for “{entry.reason}”."
            f" {', '.join(sorted(accounts))} would be learned as that same person."
            " Someone else needs another name."
        )


def audited(ctx: RequestContext, entry: WatchEntry, reason: str, *leaving: str) -> Action:
    """Describe writing the entry: a `watch`, or an `edit` with each old and new value."""
    old, terms = ctx.app.ledger.entries.get(entry.name), _terms(entry)
    subjects = (entry.name, *entry.accounts, *leaving)
    if old is None:
        detail = ", ".join(f"{term} {value}" for term, value in terms.items() if value)
        return ctx.action("watch", *subjects, reason=reason, detail=detail)
    changes = [
        f"{term} {was or 'none'} → {terms[term] or 'none'}"
        for term, was in _terms(old).items()
        if was != terms[term]
    ]
    # Only a reason is searched for names, so a detail holds hashes and no free text.
    digest = ctx.app.ledger.digest
    changes += [f"added #{digest(one)}" for one in entry.accounts if one not in old.accounts]
    changes += [f"took out #{digest(one)}" for one in leaving]
    if entry.reason != old.reason:
        changes.append("reworded why it is watched")
        reason += f" (watched for “{old.reason}” → “{entry.reason}”)"
    return ctx.action("edit", *subjects, reason=reason, detail=", ".join(changes) or "no change")


def _terms(entry: WatchEntry) -> dict[str, str]:
    return {
        "owner": entry.owner,
        "until": f"{entry.expires:%F}" if entry.expires else "",
        "false-alert rate": f"{entry.false_alert_rate:g}" if entry.false_alert_rate else "",
        "banned": f"{entry.banned:%F}" if entry.banned else "",
        "limited to": "accounts since the ban" if entry.only_since_ban else "",
    }
