"""Fills the templates. Whatever goes into one is escaped."""

import base64
import hashlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jinja2
from fastapi.responses import HTMLResponse
from msgspec.structs import replace

from samehand.connectors.formats.common import describe
from samehand.connectors.formats.posts import own_format
from samehand.console import charts
from samehand.console.flags import without_flags
from samehand.console.responses import Lead, Token
from samehand.display import counted, hours_words, one_in, overlap_words, printable, shares_of
from samehand.models.schema.alerts import Explanation, Habit, Quote
from samehand.models.schema.ledger import WatchEntry
from samehand.models.schema.likeness import Grounds
from samehand.reports import graphs, leads

_LANGUAGES = {"ja": "[\u3040-\u30ff]", "ko": "[\uac00-\ud7af]", "zh": "[\u4e00-\u9fff]"}
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


class Piece(NamedTuple):
    """A stretch of a post in which the same habits show."""

    text: str
    habits: dict[int, Habit]  # by their place in the alert
    is_marked: bool
    overlaps: Sequence[int] = ()  # by their place in the alert

    @property
    def is_against(self) -> bool:
        """Whether its habits, together, speak against the match."""
        return sum(habit.weight for habit in self.habits.values()) < 0


def pieces(quote: Quote, habits: Sequence[Habit]) -> list[Piece]:
    """Split a quote where its spans start and end. They may overlap, and count code points."""
    size = len(quote.text)
    ends = [(s.start, s.end) for s in quote.spans] + [(s.start, s.end) for s in quote.overlaps]
    edges = {0, size, *(min(max(at, 0), size) for both in ends for at in both)}
    found = []
    for start, end in pairwise(sorted(edges)):
        over = [span.habit for span in quote.spans if span.start <= start and end <= span.end]
        shown = {at: habit for at, habit in enumerate(habits) if at in over}
        common = [span.overlap for span in quote.overlaps if span.start <= start < span.end]
        found.append(Piece(quote.text[start:end], shown, bool(over), common))
    return found


def language(text: str) -> str:
    """Guess a `lang` attribute, since Japanese, Korean and Chinese draw characters differently."""
    return next((code for code, script in _LANGUAGES.items() if re.search(script, text)), "")


def _as_explanation(grounds: Grounds) -> Explanation:
    """Its habits were counted in more posts than it quotes, so they are shown as shares."""
    habits = (replace(one, account_count=None, author_count=None) for one in grounds.habits)
    return Explanation(habits=(*habits,), posts=grounds.posts, watched_posts=grounds.other_posts)


def _is_web_link(url: str) -> bool:
    return url.lower().startswith(("https://", "http://"))


def _relative(moment: datetime | float | None) -> str:
    if not moment:
        return "–"
    now = datetime.now(UTC).timestamp()
    ahead = (moment.timestamp() if isinstance(moment, datetime) else moment) - now
    for unit, seconds in _UNITS:
        if abs(ahead) >= seconds:
            span = f"{round(abs(ahead) / seconds):,} {unit}"
            return f"in {span}" if ahead > 0 else f"{span} ago"
    return "in under a minute" if ahead > 5 else "just now"


def _day(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d}" if moment else "unknown"


def _minute(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M}" if moment else "undated"


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _rounded(number: float) -> str:
    if number >= 1e6:
        return "over a million"
    return f"{float(f'{number:.2g}'):,.0f}" if number >= 10 else f"{number:.2g}"


def link(path: str, query: dict[str, Any] | None = None, **changes: Any) -> str:
    """Return an address with these fields, less the empty ones."""
    fields = {key: value for key, value in ((query or {}) | changes).items() if value}
    return f"{path}?{urlencode(fields)}" if fields else path


_FILTERS: list[Any] = [
    counted,
    describe,
    hours_words,
    language,
    one_in,
    overlap_words,
    own_format,
    pieces,
    printable,
    shares_of,
    without_flags,
]
_FILTERS += [_as_explanation, _day, _minute, _percent, _relative, _rounded]
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("samehand.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"link": link, "charts": charts, "graphs": graphs, "leads": leads}
_templates.tests["web_link"] = _is_web_link
_templates.filters |= {one.__name__.removeprefix("_"): one for one in _FILTERS}
_templates.filters["number"] = "{:,.0f}".format


def render(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """Render a template as an HTML response."""
    return HTMLResponse(_templates.get_template(template).render(values), status)


def render_report(lead: Lead, by: Token, entry: WatchEntry | None) -> str:
    """Render an alert as one file, with its own style sheet and content security policy."""
    style = (files("samehand.console") / "static" / "console.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return _templates.get_template("report.html").render(
        lead=lead, by=by, entry=entry, now=datetime.now(UTC), style=style, digest=digest
    )
