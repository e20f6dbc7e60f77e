"""Our own JSON lines, and any record of no known platform whose fields have usual names."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from typing_extensions import override

from samehand.connectors.formats.columns import Columns, Path, plain
from samehand.connectors.formats.common import (
    AMBIGUOUS,
    EARLIEST,
    Outcome,
    Unreadable,
    latest_time,
    quoted,
    unused,
    vet,
)
from samehand.connectors.formats.dates import whole_seconds
from samehand.connectors.formats.declaring import (
    NO_ID,
    Fields,
    Platform,
    Reader,
    Skip,
    as_name,
    is_set,
    matching,
    name_in,
)
from samehand.connectors.formats.fields import structure
from samehand.connectors.formats.markup import from_bbcode, from_possible_html
from samehand.connectors.formats.rows import where
from samehand.models.records import (
    MAX_NAME_CHARS,
    MAX_TEXT_CHARS,
    Ban,
    Delete,
    Edit,
    Erase,
    Post,
    Record,
    Skipped,
)

_NOBODY = "[deleted]"  # Reddit's one name for every deleted account
_NO_TEXT = ("[deleted]", "[removed]")
_OWN_EXTRAS = ("cid", "indexed", "aliases")
_BAN_FIELDS = ("reason", "until")
_MAX_NAMES_KEPT = 100_000
_REPOST = "(retweet|repost|reblog|boost|crosspost|reshare|forward|fwd|rt)(ed|d)?"
_IS_TRUE = matching(r"(?i)\s*(true|1|1\.0|yes|y|t)\s*")
_ORIGINAL = (
    "(of|from|parent|origin|original|source|status|tweet|post|message|user|author|name|id|str"
    "|ur[il])+"
)
# Each has a pattern for a column's plain name. Counts, such as retweet_count, fit none of them.
_SKIPS = [
    Skip(
        "repost", f"(is)?{_REPOST}|isshared?", lambda v: type(structure(v)) is dict or _IS_TRUE(v)
    ),
    Skip("repost", f"(referencedtweets)?{_REPOST}{_ORIGINAL}|shared?(from|post|of)(id)?"),
    Skip("repost", "(post|tweet|reference|message)?(type|kind)", matching(f"(?i){_REPOST}|share")),
    Skip("not a post", "(author|user|sender|from)?(is)?bot", _IS_TRUE),
]


def _from_unknown_site(post: Post, fields: Fields) -> Outcome:
    if "chat" in fields and post.id.isdigit():  # Telegram numbers each chat's messages from one
        post.id = f"{name_in(fields, 'chat')}/{post.id}"
    return unused("repost") if post.text.startswith("RT @") else post


AS_TYPED = Platform("", (), {})
UNKNOWN_SITE = Platform(
    "",
    (),
    {},
    markup=lambda text: from_bbcode(from_possible_html(text)),
    finish=_from_unknown_site,
)

_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARS)]


class _Clean(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: _Name
    account: _Name
    time: Annotated[datetime, msgspec.Meta(tz=True)] | float
    text: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TEXT_CHARS)]
    thread: _Name = ""


_decode_clean = msgspec.json.Decoder(_Clean).decode


def clean_posts(lines: Sequence[bytes]) -> list[Post]:
    """Return the posts if every line is just as we write one, and else none. The fastest path."""
    try:
        rows = [*map(_decode_clean, lines)]
        given = [row.time for row in rows]
        times = whole_seconds(given) or [
            t if isinstance(t, float) else t.timestamp() for t in given
        ]
    except (msgspec.DecodeError, ValueError):
        return []
    ids, accounts = [row.id.strip() for row in rows], [row.account.strip() for row in rows]
    threads, texts = [row.thread.strip() for row in rows], [row.text for row in rows]
    names = "".join([*ids, *accounts, *threads])
    is_odd = "+" in names or _NOBODY in names or not (all(ids) and all(accounts))
    if is_odd or "\0" in names or not (NO_ID.isdisjoint(ids) and NO_ID.isdisjoint(threads)):
        return []
    if [text for text in texts if "\0" in text or text in _NO_TEXT] or any(map(str.isspace, texts)):
        return []
    is_dated = times and min(times) >= EARLIEST and max(times) <= latest_time()
    return [*map(Post, ids, accounts, times, texts, threads)] if is_dated else []


def own_format(record: Record) -> dict[str, Any]:
    """Return a record as our JSON lines spell it. Reading that gives the record back."""
    if isinstance(record, Erase):
        return {"record": "erase", "account": record.account}
    if isinstance(record, Delete):
        by_id_alone = {} if record.account else {"indexed": True}
        return {"record": "delete", "id": record.id, "account": record.account, **by_id_alone}
    if isinstance(record, Edit):
        aliases = {"aliases": record.aliases} if record.aliases else {}
        return {"record": "edit", **own_format(record.post), **aliases}
    when = datetime.fromtimestamp(record.time, UTC) if record.time else None
    spelled = {"id": record.id, "account": record.account, "time": when, "text": record.text}
    others = ("thread", "url", "handle", "cid", "indexed")
    return spelled | {field: value for field in others if (value := getattr(record, field))}


def vet_ban(ban: Ban) -> Skipped:
    """Return the ban, with a long reason cut short, or why it is past a post's limits."""
    ban.grounds = ban.grounds.strip()[:MAX_NAME_CHARS]
    vetted = vet(Post("ban", ban.account, ban.time, ban.grounds or "none"))
    return vetted if isinstance(vetted, Skipped) else ban


class UsualReader(Reader):
    """Reads records by their fields' usual or chosen names."""

    @override
    def _find_paths(self, columns: Columns) -> dict[str, list[Path]]:
        paths = columns.usual()
        self._ids: dict[str, str] = {}
        (column, *_), *_ = paths.get("account") or [("",)]
        if not plain(column).endswith("id") and "handle" not in columns.chosen:
            paths["handle"] = [path for path in paths.get("handle", ()) if path[0] == "handle"]
        if "record" in paths:
            paths |= {field: columns.locate(field) for field in _BAN_FIELDS}
        if column == "account":
            return paths | {field: columns.locate(field) for field in _OWN_EXTRAS}
        if "account" not in columns.chosen and (person := plain(column).removesuffix("name")):
            paths["account_id"] = columns.find(f"{person}id {person}channelid")[:1]
        paths["chat"] = columns.locate("chat_id")
        return paths

    @override
    def _find_skips(self, columns: Columns) -> Iterator[tuple[Skip, Path]]:
        yield from super()._find_skips(columns)
        for name, (column, *_) in columns.by_plain.items():
            yield from ((skip, (column,)) for skip in _SKIPS if re.fullmatch(skip.paths, name))

    @override
    def _unusual(self, fields: Mapping[str, list[Any]], posts: list[Post]) -> Iterable[int]:
        try:
            if "account_id" in fields:
                ids = map(as_name, fields["account_id"])
                for pair in dict.fromkeys(zip((post.account for post in posts), ids, strict=True)):
                    self._check_one_person(*pair)
            for post, cid in zip(posts, fields.get("cid", ()), strict=False):
                post.cid = as_name(cid)
        except Unreadable:
            return range(len(posts))
        for index in where(is_set, fields.get("indexed", ())):
            posts[index].indexed = True
        odd = [at for at, p in enumerate(posts) if p.account == _NOBODY or p.text in _NO_TEXT]
        others = where(bool, fields.get("record", ()))
        return odd + others if "text" in fields else range(len(posts))

    @override
    def _outcome(self, fields: Fields, record: Fields) -> Outcome:
        kind = str(fields["record"]).strip().lower() if "record" in fields else ""
        if kind == "erase":
            return Erase(self._account(fields, record))
        if kind in ("ban", "unban"):
            time, until = (self._dates.seconds(fields.get(key)) for key in ("time", "until"))
            account, grounds = self._account(fields, record), str(fields.get("reason", ""))
            lifted = kind == "unban"
            return vet_ban(
                Ban(account=account, lifted=lifted, grounds=grounds, time=time, until=until)
            )
        if kind in ("edit", "delete") and not name_in(fields, "id"):
            raise self._missing("id", record)
        if kind == "delete":
            is_unnamed = is_set(fields.get("indexed")) and not fields.get("account")
            return Delete(
                name_in(fields, "id"), "" if is_unnamed else self._account(fields, record)
            )
        if fields.get("account") == _NOBODY:
            return unused("deleted account")
        post = self._post(fields, record)
        if "text" not in fields:
            raise self._missing("text", record)
        if post.text in _NO_TEXT:
            post.text = ""
        if "account_id" in fields:
            self._check_one_person(post.account, name_in(fields, "account_id"))
        if "indexed" in fields or "cid" in fields:
            post.indexed, post.cid = is_set(fields.get("indexed")), name_in(fields, "cid")
        if kind == "edit":
            aliases = structure(fields.get("aliases")) or ()
            return Edit(post, msgspec.convert(aliases, tuple[str, ...]))
        return self.platform.finish(post, fields) if self.platform.finish else post

    def _check_one_person(self, name: str, account_id: str) -> None:
        if len(self._ids) > _MAX_NAMES_KEPT:
            self._ids.clear()
        if account_id and self._ids.setdefault(name, account_id) != account_id:
            column = self.paths["account_id"][0][0]
            detail = f"two accounts have the name {quoted(name)}: pass --field account={column}"
            raise Unreadable(AMBIGUOUS, detail)
