"""What the library's calls return. Each turns into a data frame, and shows itself in Jupyter."""

import abc
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from importlib import import_module
from itertools import product
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from samehand.connectors.files import Preview
from samehand.display import VERBS, counted, evidence_of, printable
from samehand.models.records import Delete, Edit, Erase, Post, Record
from samehand.models.schema.alerts import Alert, when
from samehand.models.schema.likeness import BestLink, Crew, Crews, Lookalike, Similar
from samehand.models.schema.scores import ScoreNotice
from samehand.reports import leads
from samehand.reports.sections import Section

if TYPE_CHECKING:
    import pandas as pd  # type: ignore[import-untyped]
    import polars as pl

    from samehand.models.comparing.opinions import Comparison
    from samehand.models.evaluation.forecast import Evaluation

Columns = dict[str, list[Any]]

_ROWS_SHOWN = _SECTIONS_SHOWN = 20
_CHARS_SHOWN, _HABITS_SHOWN = 300, 3


@dataclass(frozen=True, kw_only=True, repr=False)
class BaseResult(abc.ABC):
    """What every result has."""

    notices: list[str] = field(default_factory=list)  # all that the command would tell its user
    skipped: dict[str, int] = field(default_factory=dict)  # input that was not used, by reason

    @abc.abstractmethod
    def to_dict(self) -> Columns:
        """Return the result's table, as a list for each column."""

    @abc.abstractmethod
    def sections(self) -> Iterable[Section]:
        """Yield the result as titled tables, to show."""

    def to_pandas(self) -> "pd.DataFrame":
        """Return the result's table as a pandas frame."""
        frame: pd.DataFrame = import_module("pandas").DataFrame(self.to_dict())
        return frame

    def to_polars(self) -> "pl.DataFrame":
        """Return the result's table as a Polars frame."""
        frame: pl.DataFrame = import_module("polars").DataFrame(self.to_dict(), strict=False)
        return frame

    def _shown(self) -> Iterator[Section]:
        sections = [*self.sections()]
        yield from sections[:_SECTIONS_SHOWN]
        if more := len(sections[_SECTIONS_SHOWN:]):
            yield Section(f"And {more:,} more.")
        if self.notices:
            yield Section("Notices", self.notices)

    def __repr__(self) -> str:
        lines = []
        for part in self._shown():
            rows = ("  " + "  ".join(filter(None, row)) for row in part.rows)
            lines += [part.title, *rows, *(f"  {note}" for note in part.notes)]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        def tags(name: str, texts: Iterable[str]) -> str:
            style = "text-align: left"
            return "".join(
                f'<{name} style="{style}">{escape(printable(t))}</{name}>' for t in texts
            )

        html = ""
        for part in self._shown():
            rows = [tags("th", part.header), *(tags("td", row) for row in part.rows)]
            table = f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>" if part.rows else ""
            html += tags("h4", [part.title]) + table + tags("p", part.notes)
        # Jupyter would otherwise typeset what a post has between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


@dataclass(frozen=True, kw_only=True, repr=False)
class ReadResult(BaseResult):
    """What `read` found. Iterating over it gives `records`. Its table has a row for each post."""

    records: list[Record]  # posts, edits, deletes and erasures, in order
    files: list[Preview]  # each input's format and columns

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def posts(self) -> list[Post]:
        """The posts that stand once edits, deletes and erasures are applied, each once."""
        return _standing(self.records)

    @override
    def to_dict(self) -> Columns:
        columns = _columns(self.posts, "id account time text thread url handle")
        return columns | {"time": [*map(when, columns["time"])]}

    @override
    def sections(self) -> Iterator[Section]:
        rows = [
            (post.account, f"{when(post.time) or 'undated'}"[:16], post.text[:_CHARS_SHOWN])
            for post in self.posts[:_ROWS_SHOWN]
        ]
        notes = [*_more(self.posts), *(line for file in self.files for line in file.summary())]
        yield Section(counted(len(self.posts), "post"), notes, ("Account", "Time", "Text"), rows)


@dataclass(frozen=True, kw_only=True, repr=False)
class ScanResult(BaseResult):
    """What a scan, or one call of a `Monitor`, found. Its table has a row for each alert."""

    alerts: list[Alert]  # the latest revision of each, in the order raised
    scores: list[ScoreNotice]  # with `score_threshold`
    ranking: list[dict[str, Any]]  # with `ranking`: each `account`, its best `watched`, and `score`

    @override
    def to_dict(self) -> Columns:
        names = "account watched kind strength score false_alert_rate post_count time handle id"
        return _columns(self.alerts, names)

    @override
    def sections(self) -> Iterator[Section]:
        rows = [
            (one.account, VERBS[one.kind], one.watched, evidence_of(one), _habits(one))
            for one in self.alerts[:_ROWS_SHOWN]
        ]
        header = "Account", "", "Watched author", "Evidence", "In common"
        yield Section(counted(len(self.alerts), "alert"), _more(self.alerts), header, rows)


@dataclass(frozen=True, kw_only=True, repr=False)
class SimilarResult(BaseResult):
    """What `similar` found. Its table has a row for each match."""

    results: list[Similar]  # one for each query

    @property
    def matches(self) -> list[Lookalike]:
        """Every query's matches, best first."""
        return [match for result in self.results for match in result.matches]

    @override
    def to_dict(self) -> Columns:
        names = "to account rank score by_chance stands_out post_count copied_posts handle"
        return _columns(self.matches, names)

    @override
    def sections(self) -> Iterator[Section]:
        return (section for result in self.results for section in leads.similar_sections(result))


@dataclass(frozen=True, kw_only=True, repr=False)
class CrewsResult(BaseResult):
    """What `crews` found. Its table has a row for each link."""

    found: Crews
    handles: dict[str, str]  # of the crews' accounts

    @property
    def crews(self) -> Sequence[Crew]:
        """The crews, strongest first."""
        return self.found.crews

    @property
    def ranking(self) -> Sequence[BestLink]:
        """Each account's best link by style, best first."""
        return self.found.ranking

    @override
    def to_dict(self) -> Columns:
        links = [link for crew in self.crews for link in crew.links]
        ends: Columns = {
            "crew": [number for number, crew in enumerate(self.crews, 1) for _ in crew.links],
            "account": [link.accounts[0] for link in links],
            "other": [link.accounts[1] for link in links],
        }
        return ends | _columns(links, "kind score by_chance")

    @override
    def sections(self) -> Iterator[Section]:
        return leads.crews_sections(self.found, self.handles)


@dataclass(frozen=True, kw_only=True, repr=False)
class CompareResult(BaseResult):
    """What `compare` found. Its table has a row for each published method's opinion."""

    comparison: "Comparison"

    @override
    def to_dict(self) -> Columns:
        return _columns(self.comparison.opinions, "method stance rank of control_rank")

    @override
    def sections(self) -> Iterator[Section]:
        from samehand.reports.likeness import comparison_sections

        return comparison_sections(self.comparison)


@dataclass(frozen=True, kw_only=True, repr=False)
class EvaluateResult(BaseResult):
    """What `evaluate` measured. Its table has a row for each false-alert rate that was tried."""

    evaluation: "Evaluation"

    @override
    def to_dict(self) -> Columns:
        outcomes = self.evaluation.forecast.outcomes if self.evaluation.forecast else ()
        shares = _columns(outcomes, "recall false_alerts copy_alerts")
        values = {name: [share.value for share in column] for name, column in shares.items()}
        return _columns(outcomes, "rate") | values | _columns(outcomes, "median_posts")

    @override
    def sections(self) -> Iterator[Section]:
        from samehand.reports.evaluation import sections

        return sections(self.evaluation)


def _columns(rows: Sequence[object], names: str) -> Columns:
    return {name: [getattr(row, name) for row in rows] for name in names.split()}


def _habits(alert: Alert) -> str:
    return "; ".join([habit.text for habit in alert.habits if habit.weight > 0][:_HABITS_SHOWN])


def _more(rows: Sequence[object]) -> list[str]:
    return [f"And {len(rows) - _ROWS_SHOWN:,} more."] if len(rows) > _ROWS_SHOWN else []


def _standing(records: Iterable[Record]) -> list[Post]:
    posts: dict[tuple[str, str], Post] = {}
    ids: dict[str, set[str]] = defaultdict(set)
    aliases: dict[tuple[str, str], set[str]] = defaultdict(set)
    deleted: set[tuple[str, str]] = set()
    for record in records:
        match record:
            case Post():
                posts.setdefault((record.account, record.id), record)
                ids[record.account].add(record.id)
            case Edit():
                posts[record.account, record.post.id] = record.post
                ids[record.account].add(record.post.id)
                aliases[record.account, record.post.id].update(record.aliases)
            case Delete():
                deleted.add((record.account, record.id))
            case Erase():
                for erased in ids.pop(record.account, ()):
                    del posts[record.account, erased]
    return [
        post
        for key, post in posts.items()
        if not deleted
        or deleted.isdisjoint(product((post.account, ""), (post.id, *aliases.get(key, ()))))
    ]
