"""What forgetting an account changes in the ledger. Its sample is its worker's to remove."""

from collections.abc import Container, Iterable, Iterator, Mapping

from msgspec.structs import replace

from samehand.models.ledger_view import LedgerView
from samehand.models.names import name_key
from samehand.models.redaction import substitute, without_names, words_in
from samehand.models.schema.alerts import Verdict, alert_id
from samehand.models.schema.ledger import Change, Exemption, WatchEntry, put, remove


def erase(ledger: LedgerView, account: str, aliases: Iterable[str] = ()) -> list[Change]:
    """Return the changes to make along with the `Erasure` itself."""
    names = {account, *aliases}
    entries, exempt = entries_without(ledger, account, names), _spellings(account, names)
    moved = {name: entry for name, entry in entries.items() if not entry or entry.name != name}
    return [
        *(remove(WatchEntry, name) for name in moved),
        *(put(entry) for entry in entries.values() if entry),
        *(remove(Exemption, name) for name in exempt & ledger.exemptions.keys()),
        *_verdicts_without(ledger, account, names, moved),
        *_reasons_without(ledger.entries, names, skip=entries),
        *_reasons_without(ledger.exemptions, names, skip=exempt),
    ]


def entries_without(
    ledger: LedgerView, account: str, names: set[str]
) -> dict[str, WatchEntry | None]:
    """Return what is left of the account's entries. One named after it takes another's name."""
    left: dict[str, WatchEntry | None] = {}
    spellings = _spellings(account, names)
    for entry in ledger.entries.values():
        if spellings & {entry.name, *entry.accounts}:
            left[entry.name] = None
            if others := tuple(other for other in entry.accounts if other not in spellings):
                name = others[0] if is_named_after(entry.name, names) else entry.name
                reason = without_names(entry.reason, names)
                left[entry.name] = replace(entry, name=name, accounts=others, reason=reason)
    return left


def is_named_after(title: str, names: set[str]) -> bool:
    """Say whether a title is one of the names in any spelling, or has one as a word."""
    return name_key(title) in map(name_key, names) or without_names(title, names) != title


def without_erased(text: str, ledger: LedgerView, aliases: Iterable[str] = ()) -> str:
    """Replace erased accounts' names, and these aliases of them, with "[erased]"."""
    return without_names(text, {*filter(ledger.erased_as, words_in(text)), *aliases})


def with_erased_hashed(
    text: str, ledger: LedgerView, aliases: Mapping[str, str] | None = None
) -> str:
    """Replace erased accounts' names and aliases with trenamed keyed hashes, for the audit log."""
    digests = {word: digest for word in words_in(text) if (digest := ledger.erased_as(word))}
    digests |= {alias: ledger.digest(account) for alias, account in (aliases or {}).items()}
    return substitute(text, digests, lambda name: f"#{digests[name]}")


def unused_names(ledger: LedgerView, names: Iterable[str]) -> set[str]:
    """Return the names that no entry or account now has. A removed entry may have had one."""
    tables = (ledger.entries, ledger.author_of, ledger.samples, ledger.exemptions)
    return {name for name in names if not any(name in table for table in tables)}


def _spellings(account: str, names: set[str]) -> set[str]:
    """An account that was listed before its first post may be listed in another spelling."""
    return {name for name in names if name_key(name) == name_key(account)}


def _verdicts_without(
    ledger: LedgerView, account: str, names: set[str], moved: dict[str, WatchEntry | None]
) -> Iterator[Change]:
    authors = {account, *moved, *unused_names(ledger, names)}
    for verdict in ledger.verdicts.values():
        if verdict.account == account or verdict.watched in authors:
            yield remove(Verdict, verdict.alert_id)
            if verdict.account != account and (renamed := moved.get(verdict.watched)):
                id = alert_id(verdict.kind, verdict.account, renamed.name)
                yield put(replace(verdict, alert_id=id, watched=renamed.name, note=""))
        elif (note := without_names(verdict.note, names)) != verdict.note:
            yield put(replace(verdict, note=note))


def _reasons_without(
    table: Mapping[str, WatchEntry | Exemption], names: set[str], skip: Container[str]
) -> Iterator[Change]:
    """Takes the names out of other entries' reasons."""
    for name, entry in table.items():
        if name not in skip and (reason := without_names(entry.reason, names)) != entry.reason:
            yield put(replace(entry, reason=reason))
