"""What forgetting an account changes in the ledger. Its sample is its worker's to remove."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from samehand.models.ledger_view import LedgerView
from samehand.models.names import name_key
from samehand.models.redaction import substitute, unnamed, words_in
from samehand.models.schema.alerts import Verdict, alert_id
from samehand.models.schema.ledger import Change, Exemption, WatchEntry, put, remove


def erase(ledger: LedgerView, account: str, handles: Iterable[str] = ()) -> list[Change]:
    """Return the changes to make along with the `Erasure` itself."""
    names = {account, *handles}
    entries = entries_without(ledger, account, names)
    moved = {name: entry for name, entry in entries.items() if not entry or entry.name != name}
    return [
        *(remove(WatchEntry, name) for name in moved),
        *(put(entry) for entry in entries.values() if entry),
        *([remove(Exemption, account)] if account in ledger.exemptions else []),
        *_verdicts_without(ledger, account, names, moved),
        *_reasons_without(ledger, names, skip={account, *entries}),
    ]


def entries_without(
    ledger: LedgerView, account: str, names: set[str]
) -> dict[str, WatchEntry | None]:
    """Return what is left of the account's entries. One that bore its name takes another's."""
    left: dict[str, WatchEntry | None] = {}
    keys = set(map(name_key, names))
    for entry in ledger.entries.values():
        if account in (entry.name, *entry.accounts):
            left[entry.name] = None
            if others := tuple(other for other in entry.accounts if other != account):
                name = others[0] if name_key(entry.name) in keys else entry.name
                reason = unnamed(entry.reason, names)
                left[entry.name] = replace(entry, name=name, accounts=others, reason=reason)
    return left


def without_erased(text: str, ledger: LedgerView, aliases: Iterable[str] = ()) -> str:
    """Replace erased accounts' names, and these aliases of them, with "[erased]"."""
    return unnamed(text, {*filter(ledger.is_erased, words_in(text)), *aliases})


def with_erased_hashed(
    text: str, ledger: LedgerView, aliases: Mapping[str, str] | None = None
) -> str:
    """Replace erased accounts' names and aliases with their keyed hashes, for the audit log."""
    accounts = {word: word for word in words_in(text) if ledger.is_erased(word)}
    accounts |= aliases or {}
    return substitute(text, accounts, lambda name: f"#{ledger.digest(accounts[name])}")


def spare_names(ledger: LedgerView, handles: Iterable[str]) -> set[str]:
    """Return the handles that no entry or account now bears. A removed entry may have."""
    borne = (ledger.entries, ledger.author_of, ledger.samples, ledger.exemptions)
    return {handle for handle in handles if not any(handle in table for table in borne)}


def _verdicts_without(
    ledger: LedgerView, account: str, names: set[str], moved: dict[str, WatchEntry | None]
) -> Iterator[Change]:
    authors = {account, *moved, *spare_names(ledger, names)}
    for verdict in ledger.verdicts.values():
        if verdict.account == account or verdict.watched in authors:
            yield remove(Verdict, verdict.alert_id)
            if verdict.account != account and (heir := moved.get(verdict.watched)):
                id = alert_id(verdict.kind, verdict.account, heir.name)
                yield put(replace(verdict, alert_id=id, watched=heir.name, note=""))
        elif (note := unnamed(verdict.note, names)) != verdict.note:
            yield put(replace(verdict, note=note))


def _reasons_without(ledger: LedgerView, names: set[str], skip: set[str]) -> Iterator[Change]:
    """Other accounts' entries may give this one as their reason."""
    listed: list[tuple[str, WatchEntry | Exemption]]
    listed = [*ledger.entries.items(), *ledger.exemptions.items()]
    for name, entry in listed:
        if name not in skip and (reason := unnamed(entry.reason, names)) != entry.reason:
            yield put(replace(entry, reason=reason))
