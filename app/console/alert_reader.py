"""Queries on the stored alerts."""

import typing
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from samehand.console.errors import NotFound
from samehand.console.inputs import AlertSearch, NextSearch
from samehand.console.responses import AlertList, AlertSummary, Group, Lead, Queue, State
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Alert, Strength, Verdict
from samehand.streams.sqlite import Database, Tables, transaction

SHOWN_IN_GROUP = 5
SHORTEST_ID = 6
NOBODY = "-"
_STORED = [field.name for field in fields(AlertSummary) if field.required]
_COLUMNS = ", ".join(_STORED)
_STRENGTHS = typing.get_args(Strength)
_STRONGEST = "rarity DESC, number"  # not the score, which means less after few posts
_RANK = "coalesce(-rarity, 2)"  # the false-alert rate; copied text has none, and comes last
_decode_verdict = msgspec.json.Decoder(Verdict).decode


class AlertReader(Tables):
    """Searches and reads the stored alerts."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        # Twice the queue's index at 100,000 alerts, which is slow to read during a rewrite.
        self.sql.execute("PRAGMA cache_size = -32768")

    @transaction
    def search(self, search: AlertSearch) -> AlertList:
        """Return a page of the alerts that match, without their evidence."""
        where, values = _where(search)
        total = self.sql.execute(f"SELECT count(*) FROM alerts WHERE {where}", values).fetchone()[0]
        order = _STRONGEST if search.after is None else "change"
        alerts = self._select(where, values, order, search.limit, search.offset)
        is_cut = search.after is not None and alerts and total > search.offset + len(alerts)
        return AlertList(alerts, total, alerts[-1].change if is_cut else self._change())

    @transaction
    def queue(self, search: AlertSearch) -> Queue:
        """Return a page of watched authors or, if the search names one, of that one's alerts."""
        where, values = _where(search)
        authors = [(name, size) for _, name, size in self._authors("count(*)", where, values)]
        page, inner = authors[search.offset : search.offset + search.limit], (SHOWN_IN_GROUP, 0)
        if search.watched:
            page, inner = authors, (search.limit, search.offset)
        groups = []
        for name, size in page:
            own = f"{where} AND watched = :author", values | {"author": name}
            groups.append(Group(name, size, self._select(*own, _STRONGEST, *inner)))
        return Queue(groups, sum(size for _, size in authors), len(authors))

    @transaction
    def ids(self, search: AlertSearch) -> list[tuple[str, str]]:
        """Return the id and account of each alert that matches."""
        where, values = _where(search)
        page = _page(where, _STRONGEST)
        query = f"SELECT id, account FROM alerts WHERE number IN ({page}) ORDER BY {_STRONGEST}"
        return self.sql.execute(query, values).fetchall()

    @transaction
    def following(self, id: str, search: NextSearch, me: str) -> tuple[str, float] | None:
        """Return the alert below this one in the queue, and its author's rank there.

        It passes over others' alerts, and goes round to the top. Verdicts move an author down the
        queue, so the caller hands the rank back to keep its place.
        """
        query = f"SELECT watched, {_RANK}, number FROM alerts WHERE id = ?"
        watched, rate, number = self.sql.execute(query, (id,)).fetchone() or ("", 0, 0)
        where, values = _where(search)
        free = "TRUE" if search.assignee else "assignee COLLATE NOCASE IN ('', :me)"
        authors = self._authors(f"max({free})", where, values | {"me": me})
        ranks = {name: rank for rank, name, has_free in authors if has_free}
        place = (search.rank or min(rate, ranks.get(watched, rate)), watched)
        others = [(rank, name) for name, rank in ranks.items() if name != watched]
        after = min(others, key=lambda other: (other < place, other), default=None)
        for (rank, name), test in (
            (place, f"({_RANK}, number) > (:rate, :number)"),
            (after or place, "number != :number"),
        ):
            bound = values | {"me": me, "author": name, "rate": rate, "number": number}
            test = f"{where} AND watched = :author AND {free} AND {test}"
            if found := self._select(test, bound, _STRONGEST, 1, 0):
                return found[0].id, rank
        return None

    @transaction
    def handles(self, accounts: Iterable[str]) -> dict[str, str]:
        """Return the handles that these accounts' alerts bear."""
        rest = """FROM alerts WHERE account IN (SELECT value FROM json_each(:accounts))
            AND handle != '' GROUP BY account"""
        wanted = {"accounts": msgspec.json.encode([*accounts]).decode()}
        return dict(self._rows("account, handle", rest, wanted))

    @transaction
    def lead(self, id: str) -> Lead:
        """Return the alert whose id starts so, with its evidence and verdicts."""
        id = id.strip().lower()
        query = "SELECT id FROM alerts WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2"
        found = self.sql.execute(query, (id,)).fetchall() if len(id) >= SHORTEST_ID else []
        if not found:
            raise NotFound("There is no such alert. Its account may have been erased.")
        if len(found) > 1:
            raise UserError("Several alerts start with that: give more of the id.")
        return next(self._leads([found[0][0]]))

    @transaction
    def leads(self, ids: list[str]) -> list[Lead]:
        """Return these alerts, with their evidence and verdicts."""
        return list(self._leads(ids))

    @transaction
    def summaries(self, ids: list[str]) -> list[tuple[AlertSummary, Verdict | None]]:
        """Return these alerts without evidence, each with the verdict in force."""
        rows = self.sql.execute(
            f"SELECT {_COLUMNS}, (SELECT body FROM verdicts WHERE alert = id"
            " AND json_extract(CAST(body AS TEXT), '$.decision') = state ORDER BY time DESC)"
            " FROM (SELECT key, value FROM json_each(?)) JOIN alerts ON id = value ORDER BY key",
            (msgspec.json.encode(ids).decode(),),
        )
        return [(_summary(row[:-1]), row[-1] and _decode_verdict(row[-1])) for row in rows]

    @transaction
    def counts_by_state(self) -> dict[str, Counter[str]]:
        """Count each watched author's alerts by state."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        rest = "FROM alerts GROUP BY state, watched"
        for state, watched, count in self._rows("state, watched, count(*)", rest, {}):
            counts[watched][state] = count
        return counts

    @transaction
    def change(self) -> int:
        """Return the number of the latest change to any alert."""
        return self._change()

    def _change(self) -> int:
        return self.db.value("SELECT value FROM progress WHERE key = 'change'") or 0

    def _authors(self, figure: str, where: str, values: dict[str, Any]) -> list[Any]:
        """Each watched author's rank, name and an aggregate, in the queue's order."""
        rank = "json(quote(coalesce(-max(rarity), 2)))"  # without `quote`, JSON would round it
        rest = f"FROM alerts WHERE {where} GROUP BY watched"
        return sorted(self._rows(f"{rank}, watched, {figure}", rest, values))

    def _rows(self, columns: str, rest: str, values: dict[str, Any]) -> list[Any]:
        """A query's rows, in one fetch. Each fetch has to win the GIL back from a busy engine."""
        rows = f"SELECT json_array({columns}) AS one {rest}"
        query = f"SELECT json_group_array(json(one)) FROM ({rows})"
        return msgspec.json.decode(self.sql.execute(query, values).fetchone()[0], type=list)

    def _select(
        self, where: str, values: dict[str, Any], order: str, limit: int, offset: int
    ) -> list[AlertSummary]:
        page = _page(where, order)
        query = f"SELECT {_COLUMNS} FROM alerts WHERE number IN ({page}) ORDER BY {order}"
        rows = self.sql.execute(query, values | {"limit": limit, "offset": offset})
        return list(map(_summary, rows))

    def _leads(self, ids: list[str]) -> Iterator[Lead]:
        query = """SELECT body, handle, state, assignee, removed
            FROM alerts JOIN evidence ON alert = number WHERE id = ?"""
        verdicts = "SELECT body FROM verdicts WHERE alert = ? ORDER BY time"
        for id in ids:
            for body, handle, state, assignee, removed in self.sql.execute(query, [id]).fetchall():
                yield Lead(
                    alert=replace(msgspec.json.decode(body, type=Alert), handle=handle),
                    state=state,
                    assignee=assignee,
                    verdicts=[_decode_verdict(one) for (one,) in self.sql.execute(verdicts, [id])],
                    removed_posts=removed,
                )


def _page(where: str, order: str) -> str:
    """Picks rows from an index alone, so that only those of the page are read."""
    return f"SELECT number FROM alerts WHERE {where} ORDER BY {order} LIMIT :limit OFFSET :offset"


def _where(search: AlertSearch) -> tuple[str, dict[str, Any]]:
    """The search as SQL. A + keeps SQLite off an index: recent changes are far fewer to read."""
    values = dict(search) | {
        "assignee": "" if search.assignee == NOBODY else search.assignee,
        "q": search.q and search.q.removeprefix("@").casefold(),
    }
    # Even with any state, a test of it lets the index find an author.
    states = typing.get_args(State) if search.state == "any" else [search.state]
    strengths = _STRENGTHS[_STRENGTHS.index(search.strength or "weak") :]
    tests = {
        "state": f"{'' if search.after is None else '+'}state IN {_literals(states)}",
        "kind": "kind = :kind",
        "watched": "watched = :watched",
        "assignee": "assignee = :assignee COLLATE NOCASE",
        "q": "instr(words, :q)",
        "after": "change > :after",
        "strength": f"strength IN {_literals(strengths)}",
    }
    return " AND ".join(test for name, test in tests.items() if values[name] is not None), values


def _literals(words: Iterable[str]) -> str:
    return f"({', '.join(map(repr, words))})"


def _summary(row: tuple[Any, ...]) -> AlertSummary:
    named = dict(zip(_STORED, row, strict=True))
    return msgspec.convert(named, AlertSummary, strict=False)  # reads numbers as times and flags
