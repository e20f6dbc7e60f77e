"""What the formats share: skipping bad input, and vetting every record."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any, TypeVar

import mmh3
import msgspec

from samehand.models.records import (
    MAX_NAME_CHARS,
    MAX_TEXT_CHARS,
    Delete,
    Edit,
    Post,
    Record,
    Skipped,
)

UNDATED = 0.0  # the time of a post that has none: the same on every run, unlike the clock
EARLIEST = 365 * 86_400.0
AMBIGUOUS = "ambiguous input"  # the reason that stops a file, since only the user can settle it
MAX_RECORD_BYTES = 8 << 20
MAX_CONTAINERS = 250_000  # objects and lists in one record: each costs far more than its two bytes

_AHEAD = 2 * 86_400

Outcome = Record | Skipped
_Item = TypeVar("_Item")


class Unreadable(Exception):
    """Raised for one faulty record. Reading goes on with the next."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason = reason
        self.detail = detail


FAULTS = (Unreadable, msgspec.DecodeError, ValueError, OverflowError, RecursionError)


def unused(reason: str) -> Skipped:
    """Skip input that is valid but is not an account's own writing."""
    return Skipped(reason, faulty=False)


def too_long() -> Unreadable:
    """Return the error for a record past the size limits."""
    return Unreadable(
        "record too long", f"the limit is {MAX_RECORD_BYTES >> 20} MiB, or {MAX_CONTAINERS:,} parts"
    )


def not_utf8() -> Unreadable:
    """Return the error for a record in another encoding."""
    return Unreadable("not UTF-8", "pass --encoding with the file's encoding, such as cp1252")


def explain(error: Exception) -> Skipped:
    """Turn any of FAULTS into the reason for skipping its record."""
    if isinstance(error, Unreadable):
        return Skipped(error.reason, detail=error.detail)
    if isinstance(error, RecursionError):
        return Skipped("nested too deeply")
    return Skipped("malformed record", detail=ascii(str(error)[:200])[1:-1])


def describe(skipped: Skipped) -> str:
    """Say where and why input was skipped."""
    return ": ".join(filter(None, (skipped.where, skipped.reason, skipped.detail)))


def each(
    values: Iterable[Any],
    convert: Callable[[Any], Iterable[Outcome]],
    done: Sequence[Outcome | None] = (),
) -> Iterator[Outcome]:
    """Convert each value that is not `done`, so that a fault in one costs no other."""
    for value, outcome in zip_longest(values, done):
        yield from [outcome] if outcome else _converted(value, convert)


class Chunk(msgspec.Struct):
    """The records that some input gave, in order, and what was skipped."""

    records: list[Record] = []
    skipped: list[Skipped] = []


def gather(
    items: Sequence[_Item],
    convert: Callable[[_Item], Iterable[Outcome]],
    where: Callable[[int], str] = str,
    done: Sequence[Outcome | None] = (),
) -> Chunk:
    """Convert each item that is not `done`, and vet all. `where(index)` places a skipped item."""
    outcomes: list[Any] = [*done]
    places: Sequence[int] = range(len(items))
    if not (done and all(done)):
        groups = [
            (outcome,) if outcome else _converted(item, convert)
            for item, outcome in zip_longest(items, done)
        ]
        outcomes = [*chain.from_iterable(groups)]
        places = [index for index, group in enumerate(groups) for _ in group]
    skipped = []
    for at in _doubtful(outcomes):
        outcomes[at] = vetted = vet(outcomes[at])
        if isinstance(vetted, Skipped):
            skipped.append(msgspec.structs.replace(vetted, where=where(places[at])))
            outcomes[at] = None
    return Chunk([*filter(None, outcomes)] if skipped else outcomes, skipped)


def _converted(item: _Item, convert: Callable[[_Item], Iterable[Outcome]]) -> list[Outcome]:
    try:
        return [explain(item)] if isinstance(item, Unreadable) else [*convert(item)]
    except FAULTS as error:
        return [explain(error)]


def _doubtful(outcomes: Sequence[Outcome]) -> Iterable[int]:
    """Vet posts all at once, which is far quicker. Return the outcomes that `vet` must yet see."""
    posts = [one for one in outcomes if type(one) is Post]
    names = [f"{p.id}{p.account}{p.thread}{p.url}{p.handle}{p.cid}" for p in posts]
    texts = [post.text for post in posts]
    if posts and (max(map(len, names)) > MAX_NAME_CHARS or max(map(len, texts)) > MAX_TEXT_CHARS):
        return range(len(outcomes))
    if _vet_characters("".join(names)) or [text for text in texts if "\0" in text]:
        return range(len(outcomes))
    try:
        msgspec.msgpack.encode(texts)  # each text keeps its UTF-8, for when it is stored
    except UnicodeEncodeError:
        return range(len(outcomes))
    for post in [post for post in posts if not post.id]:
        post.id = _id_of(post)
    latest = latest_time()
    return [
        at
        for at, one in enumerate(outcomes)
        if type(one) is not Post
        or not (one.account and one.text and not one.text.isspace())
        or not (EARLIEST <= one.time <= latest or one.time == UNDATED)
    ]


def quoted(value: object) -> str:
    """Quote input for a message: short, and with control characters escaped."""
    shown = repr(value[:60] if isinstance(value, str) else value)
    return shown if len(shown) <= 60 else shown[:59] + "…"


def derived_id(*parts: str) -> str:
    """Return an id for a post that has none, which is the same on every run."""
    return mmh3.mmh3_x64_128_digest("\0".join(parts).encode())[:10].hex()


def credible(claimed: float, seen: float) -> float:
    """Return the time that an author's client claims if it can be true, else when it was seen."""
    return claimed if EARLIEST <= claimed < seen else seen


def latest_time() -> float:
    """Return the latest time that a post may have."""
    return time.time() + _AHEAD


def vet(outcome: Outcome) -> Outcome:
    """Check a record against the limits. Return it, with an id if it had none, or why it fails."""
    if isinstance(outcome, Skipped):
        return outcome
    subject = outcome.post if isinstance(outcome, Edit) else outcome
    if isinstance(subject, Post):
        fault = _vet_post(subject)
        if fault and not fault.faulty and isinstance(outcome, Edit):
            return Delete(subject.id, subject.account)  # the edit took away all its words
        return fault or (isinstance(outcome, Edit) and _vet_names(*outcome.aliases)) or outcome
    return _vet_names(subject.account, getattr(subject, "id", "")) or outcome


def _vet_post(post: Post) -> Skipped | None:
    if not post.account:
        return Skipped("missing field", detail="no account")
    if len(post.text) > MAX_TEXT_CHARS:
        return Skipped("text too long", detail=f"the limit is {MAX_TEXT_CHARS:,} characters")
    if fault := _vet_names(post.id, post.account, post.thread, post.url, post.handle, post.cid):
        return fault
    if fault := _vet_characters(post.text):
        return fault
    if post.time != UNDATED and not EARLIEST <= post.time <= latest_time():
        return Skipped("absurd date", detail="before 1971, or over two days ahead")
    if not post.text or post.text.isspace():
        return unused("no text")
    post.id = post.id or _id_of(post)
    return None


def _id_of(post: Post) -> str:
    return derived_id(post.account, f"{post.time:.3f}", post.text)


def _vet_names(*names: str) -> Skipped | None:
    joined = "".join(names)
    if len(joined) > MAX_NAME_CHARS and max(map(len, names)) > MAX_NAME_CHARS:
        return Skipped("name too long", detail=f"the limit is {MAX_NAME_CHARS:,} characters")
    return _vet_characters(joined)


def _vet_characters(text: str) -> Skipped | None:
    if "\0" in text:
        return Skipped("broken text", detail="a NUL")
    try:
        text.encode()
    except UnicodeEncodeError:
        return Skipped("broken text", detail="half a surrogate pair, or not UTF-8 (see --encoding)")
    return None
