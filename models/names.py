"""The one rule by which a name that a person typed becomes an account as its posts spell it.

An account with exactly that spelling wins. Otherwise it is the only account that differs by letter
case, the storage of accents, a leading @ or being given as a profile link.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from unicodedata import normalize

from samehand.models.errors import UserError

PROFILE_LINK = re.compile(
    r"(?:https?://(?:\w+\.)?(?:x\.com|twitter\.com|reddit\.com/u(?:ser)?)/|/?u/)([\w-]+)/?(?:\?.*)?"
)
MAX_SUGGESTED = 20  # names at a time that get suggestions, which take far longer than a lookup

_NEAREST = 3
_MIN_LIKENESS = 0.7
_MAX_BRANCHES = 100  # characters that are tried in place of a mistyped one
_LAST_FOLDED = 0x2FA1D  # no later code point has a case or a decomposition
_LONGEST_FOLD = 4
_UNACCENTED = str.maketrans("øłđı", "oldi", "".join(map(chr, range(0x300, 0x370))))

Seek = Callable[[str], str | None]  # gives the first account, in code point order, from a text on


def as_typed(name: str) -> str:
    """Return the spelling to use for a name that matches no account."""
    if linked := PROFILE_LINK.fullmatch(name):
        return linked[1]
    name = normalize("NFC", name)
    return name if ":" in name else name.removeprefix("@") or name  # @name:server is Matrix's


def name_key(name: str) -> str:
    """Return what all spellings of one name have in common."""
    return _fold(as_typed(name).removeprefix("@"))


def plain_key(name: str) -> str:
    """Return the name's key without accents. It is for searching: José is not Jose."""
    return name_key(name).translate(_UNACCENTED)


@dataclass(frozen=True)
class Resolution:
    """What a typed name stands for."""

    typed: str
    matches: Set[str]
    known: Mapping[str, Set[str]]  # by key; suggestions are drawn from these

    @property
    def account(self) -> str:
        """The spelling to use: as typed, unless exactly one other matches."""
        if self.typed in self.matches:
            return self.typed
        return min(self.matches) if len(self.matches) == 1 else as_typed(self.typed)

    @property
    def is_held(self) -> bool:
        """Whether it names one known account."""
        return self.account in self.matches

    @property
    def nearest(self) -> list[str]:
        """The known accounts that are spelled most like it."""
        keys = get_close_matches(name_key(self.typed), self.known, _NEAREST, _MIN_LIKENESS)
        return list(dict.fromkeys(name for key in keys for name in sorted(self.known[key])))

    @property
    def suggestion(self) -> str:
        """A sentence that lists the nearest names, after a space; or nothing."""
        return f" Nearest: {', '.join(nearest)}." if (nearest := self.nearest) else ""

    @property
    def problem(self) -> str:
        """Says that the name is ambiguous or was never seen. Empty if it is neither."""
        if self.is_held:
            return ""
        if self.matches:
            return f"{self.typed} may be any of {', '.join(sorted(self.matches))}: give one."
        return f"No account called {self.account} has been seen.{self.suggestion}"

    def unambiguous(self) -> "Resolution":
        """Return itself, or raise `UserError` if several accounts match."""
        if self.matches and not self.is_held:
            raise UserError(self.problem)
        return self


class NameIndex:
    """Accounts in memory, to resolve typed names against."""

    def __init__(self, accounts: Iterable[str] = ()) -> None:
        self._by_key: dict[str, set[str]] = defaultdict(set)
        self.update(accounts)

    def update(self, accounts: Iterable[str]) -> None:
        """Add accounts under their own names."""
        for account in accounts:
            self.add(account, account)

    def add(self, name: str, account: str) -> None:
        """Let a name, such as a handle, stand for an account."""
        self._by_key[name_key(name)].add(account)

    def resolve(self, typed: str) -> Resolution:
        """Apply the rule to a typed name."""
        return Resolution(typed, self._by_key.get(name_key(typed), set()), self._by_key)


def search(seek: Seek, names: Iterable[str], suggest: bool) -> set[str]:
    """Find in a sorted index every spelling of the names and, if asked, the nearest to others.

    It follows only prefixes that exist, so a million accounts need no second index and no scan.
    """
    seek = functools.cache(seek)
    keys = dict.fromkeys(map(name_key, names))
    found = {one for key in keys for one in _walk(seek, key, 0) if name_key(one) == key}
    matched = set(map(name_key, found))
    for key in islice((key for key in keys if suggest and key not in matched), MAX_SUGGESTED):
        found.update(NameIndex(_walk(seek, key, 1)).resolve(key).nearest)
    return found


def search_plainly(seek: Seek, name: str) -> set[str]:
    """Find in a sorted index the accounts with the same `plain_key` as this name."""
    found, paths = set(), [(start, plain_key(name)) for start in ("", "@")]
    while paths:
        prefix, rest = paths.pop()
        if prefix and not rest and seek(prefix) == prefix:
            found.add(prefix)
        for longer in _branches(seek, prefix):
            if rest.startswith(plain := _fold(longer[-1]).translate(_UNACCENTED)):
                paths.append((longer, rest.removeprefix(plain)))
    return found


def _walk(seek: Seek, key: str, typos: int) -> set[str]:
    """The accounts that are met while spelling out the key in every way, with so many typos."""
    met, paths = set(), [("", key, typos), ("@", key, typos)]
    while paths:
        prefix, rest, typos = paths.pop()
        if (account := seek(prefix)) is None or not account.startswith(prefix):
            continue
        met.add(account)
        paths += [(prefix + char, rest[1:], typos) for char in rest[:1]]
        for size in range(1, min(len(rest), _LONGEST_FOLD) + 1):
            paths += [(prefix + c, rest[size:], typos) for c in _unfolded().get(rest[:size], ())]
        if typos:
            paths += [(prefix, rest[1:], 0), (prefix, rest[1::-1] + rest[2:], 0)]
            for longer in islice(_branches(seek, prefix), _MAX_BRANCHES):
                paths += [(longer, rest, 0), (longer, rest[1:], 0)]
    return met - {""}


def _branches(seek: Seek, prefix: str) -> Iterator[str]:
    """The prefixes that exist and are one character longer."""
    start = prefix + "\1"
    while (account := seek(start)) and account.startswith(prefix):
        yield (longer := account[: len(prefix) + 1])
        start = longer + "\U0010ffff"


def _fold(text: str) -> str:
    return normalize("NFD", text.casefold())


@functools.cache
def _unfolded() -> Mapping[str, list[str]]:
    """For each folded text, the other characters that fold to it."""
    table = defaultdict(list)
    for char in map(chr, range(_LAST_FOLDED + 1)):
        if (folded := _fold(char)) != char:
            table[folded].append(char)
    return table
