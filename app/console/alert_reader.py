"""Queries on the stored alerts."""

import typing
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from samehand.console.errors import NotFound
from samehand.console.inputs import AlertSearch
from samehand.console.responses import AlertList, AlertSummary, Group, Lead, Queue, State
from samehand.models.errors import UserError
from samehand.models.schema.alerts import Alert, Strength, Verdict
from samehand.streams.sqlite import Tables, transaction

SHOWN_IN_GROUP = 5
SHORTEST_ID = 6
NOBODY = "-"
_COLUMNS = ", ".join(AlertSummary.__struct_fields__)
_STRENGTHS = typing.get_args(Strength)
_STRONGEST = "rarity DESC"  # not the score, which means less after few posts
_decode_verdict = msgspec.json.Decoder(Verdict).decode


class AlertReader(Tables):
    """Searches and reads the stored alerts."""

    @transaction
    def search(self, search: AlertSearch) -> AlertList:
        """Return a page of the alerts that match, without their evidence."""
        where, values = _where(search)
        total = self.db.value(f"SELECT count(*) FROM alerts WHERE {where}", *values)
        order = _STRONGEST if search.after is None else "change"
        alerts = self._select(where, values, order, search.limit, search.offset)
        is_cut = search.after is not None and alerts and total > search.offset + len(alerts)
        return AlertList(alerts, total, alerts[-1].change if is_cut else self._change())

    @transaction
    def queue(self, search: AlertSearch) -> Queue:
        """Return a page of watched authors or, if the search names one, of that one's alerts."""
        where, values = _where(search)
        authors = self.sql.execute(
            f"SELECT watched, count(*) FROM alerts WHERE {where}"
            " GROUP BY watched ORDER BY max(rarity) DESC, watched",
            values,
        ).fetchall()
        page, inner = authors[search.offset : search.offset + search.limit], (SHOWN_IN_GROUP, 0)
        if search.watched:
            page, inner = authors, (search.limit, search.offset)
        groups = []
        for name, size in page:
            alerts = self._select(f"{where} AND watched = ?", [*values, name], _STRONGEST, *inner)
            groups.append(Group(name, size, alerts))
        return Queue(groups, sum(size for _, size in authors), len(authors))

    @transaction
    def ids(self, search: AlertSearch) -> list[tuple[str, str]]:
        """Return the id and account of each alert that matches."""
        where, values = _where(search)
        page = _page(where, _STRONGEST)
        query = f"SELECT id, account FROM alerts WHERE number IN ({page}) ORDER BY {_STRONGEST}"
        return self.sql.execute(query, [*values, search.limit, search.offset]).fetchall()

    @transaction
    def next_open(self, alert: Alert) -> str | None:
        """Return the strongest other open alert, of the same watched author if they have one."""
        others = "state = 'open' AND id != ?"
        found = self._select(
            f"{others} AND watched = ?", [alert.id, alert.watched], _STRONGEST, 1, 0
        ) or self._select(others, [alert.id], _STRONGEST, 1, 0)
        return found[0].id if found else None

    @transaction
    def handles(self, accounts: Iterable[str]) -> dict[str, str]:
        """Return the handles that these accounts' alerts bear."""
        query = "SELECT handle FROM alerts WHERE account = ? AND handle != ''"
        return {one: handle for one in accounts if (handle := self.db.value(query, one))}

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
            f"SELECT {_COLUMNS}, (SELECT body FROM verdicts WHERE alert = id AND state != 'open'"
            " ORDER BY time DESC) FROM (SELECT key, value FROM json_each(?))"
            " JOIN alerts ON id = value ORDER BY key",
            (msgspec.json.encode(ids).decode(),),
        )
        return [(_summary(row[:-1]), row[-1] and _decode_verdict(row[-1])) for row in rows]

    @transaction
    def counts_by_state(self) -> dict[str, Counter[str]]:
        """Count each watched author's alerts by state."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        query = "SELECT state, watched, count(*) FROM alerts GROUP BY state, watched"
        for state, watched, count in self.sql.execute(query):
            counts[watched][state] = count
        return counts

    @transaction
    def change(self) -> int:
        """Return the number of the latest change to any alert."""
        return self._change()

    def _change(self) -> int:
        return self.db.value("SELECT value FROM progress WHERE key = 'change'") or 0

    def _select(
        self, where: str, values: list[Any], order: str, limit: int, offset: int
    ) -> list[AlertSummary]:
        page = _page(where, order)
        query = f"SELECT {_COLUMNS} FROM alerts WHERE number IN ({page}) ORDER BY {order}, number"
        return [_summary(row) for row in self.sql.execute(query, [*values, limit, offset])]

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
    return f"SELECT number FROM alerts WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"


def _where(search: AlertSearch) -> tuple[str, list[Any]]:
    """The search as SQL. A + keeps SQLite off an index: recent changes are far fewer to read."""
    state = None if search.state == "any" else search.state
    tests: dict[str, Any] = {
        "state = ?" if search.after is None else "+state = ?": state,
        "kind = ?": search.kind,
        "watched = ?": search.watched,
        "assignee = ? COLLATE NOCASE": "" if search.assignee == NOBODY else search.assignee,
        "instr(words, ?)": search.q and search.q.removeprefix("@").casefold(),
        "change > ?": search.after,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    clauses, values = list(given), list(given.values())
    if search.state == "any" and search.after is None:
        clauses.append(f"state IN {typing.get_args(State)}")  # lets the index find an author
    if search.strength:
        enough = _STRENGTHS[_STRENGTHS.index(search.strength) :]
        clauses.append(f"strength IN ({', '.join('?' * len(enough))})")
        values += enough
    return " AND ".join(clauses), values


def _summary(row: tuple[Any, ...]) -> AlertSummary:
    fields = dict(zip(AlertSummary.__struct_fields__, row, strict=True))
    return msgspec.convert(fields, AlertSummary, strict=False)  # reads numbers as times and flags
