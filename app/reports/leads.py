"""What `similar` and `crews` found, as tables and as HTML pages that stand alone."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

from samehand.display import counted, printable
from samehand.models.schema.alerts import Quote
from samehand.models.schema.likeness import NO_SCORE, Crews, Grounds, Link, Lookalike, Similar
from samehand.reports import graphs
from samehand.reports.sections import Section, percent

_HABITS = 3
_LINKS, _CREWS = 20, 200  # of a crew in a table; and on a page
_COINCIDENCES = {
    "copy": "posted {} of the same texts",
    "co-link": "posted the same link within a minute, {} times",
    "co-thread": "wrote in the same thread within a minute, {} times",
}
MATCH_CHANCE = (
    "By chance: how many unrelated accounts would rank so high in a search of this size. "
    "Accounts with under 5 distinct posts, or in a language that few others write, are not ranked."
)
LINK_CHANCE = "By chance: how many unrelated pairs here would have so strong a link of that kind."


def similar_summary(result: Similar) -> str:
    """Say how many stand out, if any, and how many share text."""
    if not result.searched:
        return f"No other account has enough posts to compare with {result.to}."
    count = sum(match.stands_out for match in result.matches)
    who = f"{count:,} stand{'s' * (count == 1)}" if count else "nobody stands"
    said = f"Of {counted(result.searched, 'account')}, {who} out as writing like {result.to}."
    if copiers := sum(match.copied_posts > 0 for match in result.matches):
        said += f" The same text was posted by {copiers:,} of those listed."
    return said


def similar_sections(result: Similar) -> Iterator[Section]:
    """Yield the table of one query's matches."""
    rows = [
        (
            str(match.rank),
            _label(match.account, match.handle),
            "STANDS OUT" * match.stands_out,
            *match_measures(match),
            str(match.post_count),
            f"{match.first_post:%Y-%m-%d}" if match.first_post else "",
            "; ".join(filter(None, [copying_words(match), _habits(match.evidence)])),
        )
        for match in result.matches
    ]
    header = "", "Account", "", "By chance", "Score", "Posts", "First post", "In common"
    yield Section(similar_summary(result), [MATCH_CHANCE], header, rows)


def similar_page(
    results: Sequence[Similar], since: str | None = None, gaps: Sequence[str] = ()
) -> str:
    """Render each query's matches, with the posts side by side."""
    title = "Who writes like " + (results[0].to if len(results) == 1 else "these accounts") + "?"
    return _page(title=title, results=results, since=since, gaps=gaps, chance=MATCH_CHANCE)


def crews_summary(found: Crews) -> list[str]:
    """Say how many crews were found, and then what was and was not compared."""
    crews = counted(len(found.crews), "crew") if found.crews else "No crew stands out"
    expected = f"{found.false_links:g} false link{'s' * (found.false_links != 1)}"
    lines = [f"{crews} among {counted(found.accounts, 'account')}.", f"Expect about {expected}."]
    if found.no_style:
        lines.append(f"Style was not compared. {found.no_style}")
    elif left := found.accounts - found.judged:
        lines.append(
            f"Style was not compared for {counted(left, 'account')} with too few posts, or in a "
            "language that few others here write."
        )
    return lines


def crews_sections(found: Crews, handles: Mapping[str, str]) -> Iterator[Section]:
    """Yield the summary, and then a table of each crew's strongest links."""
    title, *notes = crews_summary(found)
    yield Section(title, [*notes, LINK_CHANCE] if found.crews else notes)

    def named(accounts: Sequence[str], joint: str) -> str:
        return joint.join(_label(name, handles.get(name)) for name in accounts)

    for number, crew in enumerate(found.crews, 1):
        rows = [
            (
                named(link.accounts, " + "),
                link.kind,
                expected_count(link.by_chance),
                link_reason(link),
            )
            for link in crew.links[:_LINKS]
        ]
        notes = [f"And {more:,} weaker."] if (more := len(crew.links) - _LINKS) > 0 else []
        notes += [
            f"One weak {link.kind} link leads to another crew: {named(link.accounts, ' + ')}."
            for link in crew.bridges[:_LINKS]
        ]
        title = f"Crew {number}: {named(crew.accounts, ', ')}"
        yield Section(title, notes, ("Link", "Kind", "By chance", "Evidence"), rows)


def crews_page(found: Crews, handles: Mapping[str, str], gaps: Sequence[str] = ()) -> str:
    """Render the strongest crews' graphs, and their links' evidence."""
    return _page(
        title="Crews",
        gaps=gaps,
        summary=crews_summary(found),
        crews=found.crews[:_CREWS],
        left_out=len(found.crews[_CREWS:]),
        name=lambda account: _label(account, handles.get(account)),
        chance=LINK_CHANCE,
    )


def _page(**values: Any) -> str:
    import jinja2

    helpers: list[Any] = [similar_summary, counted, percent, printable, graphs.drawing]
    helpers += [_label, match_measures, copying_words, expected_count, link_reason, _pieces]
    source = (files("samehand.reports") / "leads.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    named = {helper.__name__.lstrip("_"): helper for helper in helpers}
    return str(template.render(width=graphs.WIDTH, **named, **values))


def _label(account: str, handle: str | None) -> str:
    """A handle alone will not do: its owner chose it, and it may be another account's name."""
    return f"{handle} ({account})" if handle and handle != account else account


def expected_count(count: float) -> str:
    """Write a count that is expected by chance."""
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}" if count >= 1e-3 else "under 0.001"


def match_measures(match: Lookalike) -> tuple[str, str]:
    """Write a match's chance and score, or dashes if it has only copies."""
    if match.score <= NO_SCORE:
        return "–", "–"
    return expected_count(match.by_chance), f"{match.score:.1f}"


def copying_words(match: Lookalike) -> str:
    """Say how many of a match's posts are copies, if any."""
    return f"the same text in {counted(match.copied_posts, 'post')}" if match.copied_posts else ""


def _habits(evidence: Grounds) -> str:
    return "; ".join([habit.text for habit in evidence.habits if habit.weight > 0][:_HABITS])


def link_reason(link: Link) -> str:
    """Say in a phrase why two accounts are linked."""
    if link.kind == "style":
        return "; ".join(filter(None, [f"score {link.score:.1f}", _habits(link.evidence)]))
    return _COINCIDENCES[link.kind].format(round(link.score))


def _pieces(quote: Quote, evidence: Grounds) -> Iterator[tuple[str, str]]:
    """The text in stretches, each with what it shows in favour of the match, if anything."""
    done = 0
    for span in quote.spans:
        habit = None if span.habit is None else evidence.habits[span.habit]
        if span.start >= done and (habit is None or habit.weight > 0):  # spans may overlap
            yield quote.text[done : span.start], ""
            yield (
                quote.text[span.start : (done := span.end)],
                habit.text if habit else "shared text",
            )
    yield quote.text[done:], ""
