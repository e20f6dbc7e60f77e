"""The sections that `compare` and `pairs` show."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from samehand.display import context_of, counted, one_in, shares_of
from samehand.models.comparing.opinions import SUREST, Comparison, StyleFinding
from samehand.models.schema.alerts import Quote
from samehand.reports.sections import Section, missing_notes, percent

if TYPE_CHECKING:
    from samehand.models.comparing.pairs import Pair, Pairs

_QUOTES, _QUOTED_CHARS, _THREADS = 3, 200, 3


def comparison_sections(comparison: Comparison) -> Iterator[Section]:
    """Yield a comparison's summary, habits and second opinions."""
    yield Section(comparison.summary, list(weight_of(comparison)))
    if comparison.habits:
        rows = [
            (
                "for" if habit.weight > 0 else "against",
                habit.text,
                *shares_of(habit, comparison)[::-1],
                percent(habit.background_rate),
            )
            for habit in comparison.habits
        ]
        notes = [*_quotes("A", comparison.watched_posts), *_quotes("B", comparison.posts)]
        yield Section(
            "Habits, by posts that show each", notes, ("", "Habit", "A", "B", "Others"), rows
        )
    if context := list(context_of(comparison)):
        yield Section("What else B has in common with the author, A: not in the score", context)
    if comparison.opinions:
        yield opinions_section(comparison)


def weight_of(comparison: Comparison, remedy: str = "pass --searched N") -> Iterator[str]:
    """Yield the sentences that say how strong a comparison's evidence is, and what it rests on."""
    if (finding := comparison.finding) and comparison.alert:
        yield (
            f"By the alert, {one_in(finding.stranger_share)} strangers would match the watchlist "
            "this well, so among many accounts some will."
        )
    elif finding:
        yield _odds(finding, comparison.background_accounts)
        if comparison.searched:
            yield f"Those odds are the pair's own, divided by the {comparison.searched:,} searched."
    yield (
        f"From {counted(comparison.known_posts, 'post')} by A and {comparison.questioned_posts} "
        f"by B, against {counted(comparison.background_accounts, 'other account')}."
    )
    if comparison.copied_posts:
        yield f"Left out {counted(comparison.copied_posts, 'post')} of B's as copies of A's."
    if comparison.shared_threads:
        yield "Both wrote in the same threads, where people pick up each other's words."
    if comparison.alert or (comparison.searched or 1) > 1:
        yield "The methods tend to agree with a search, even a wrong one: take dissent seriously."
    elif finding and not comparison.searched:
        yield (
            "Search a hundred accounts, and one will match at 1 in 100 by chance. If B was picked "
            f"for its likeness from N accounts, {remedy}."
        )


def opinions_section(comparison: Comparison) -> Section:
    """Return the table of the published methods' opinions."""
    rows = [
        (one.method, one.stance, f"{one.rank} of {one.of}", str(one.control_rank or "–"))
        for one in comparison.opinions
    ]
    notes = [
        "Rank 1 is more like A than every stranger. A method that does not put A's own held-out "
        "posts near the top cannot say different.",
        *missing_notes(comparison.missing),
    ]
    title = "Second opinions" + (": they disagree" if comparison.disagreement else "")
    return Section(title, notes, ("Method", "Says", "B's rank", "A's own rank"), rows)


def _odds(finding: StyleFinding, background_accounts: int) -> str:
    ratio, share = finding.likelihood_ratio, finding.stranger_share
    likelier = "one author than two" if ratio >= 1 else "two authors than one"
    times = max(ratio, 1 / ratio)
    odds = f"over {SUREST:,}" if times > SUREST else f"{float(f'{times:.2g}'):,g}"
    strangers = percent(share) + " of" if share > 0.1 else one_in(share)
    if share <= 1 / background_accounts:
        strangers = f"up to about {strangers}"
    return (
        f"B's last {counted(finding.posts, 'post')}: {odds} times likelier from {likelier}; "
        f"{strangers} strangers would match this well."
    )


def _quotes(side: str, quotes: Sequence[Quote]) -> list[str]:
    telling = sorted(quotes, key=lambda quote: -len(quote.spans))[:_QUOTES]
    texts = (quote.text for quote in telling)
    return [f"{side}: {t[:_QUOTED_CHARS]}{'…' * (len(t) > _QUOTED_CHARS)}" for t in texts]


def pairs_sections(found: "Pairs") -> Iterator[Section]:
    """Yield the table of pairs, and the groups that the leads join."""
    leads = sum(pair.lead for pair in found.pairs)
    title = (
        f"{counted(leads, 'lead')} among {counted(found.candidates, 'pair')} that met often "
        f"enough, of {counted(found.accounts, 'account')} with enough posts"
    )
    notes = [
        "By chance: how many unrelated pairs here are expected to rank as high. Identifier: "
        "whether Ishikawa's classifiers take one account for the other.",
        *missing_notes(found.missing),
    ]
    header = "", "Accounts", "By chance", "Likeness", "Identifier", "How they meet", "Threads"
    yield Section(title, notes if found.pairs else (), header, [*map(_pair_row, found.pairs)])
    if found.groups:
        yield Section("Groups", [", ".join(group) for group in found.groups])


def _pair_row(pair: "Pair") -> Sequence[str]:
    ways = [f"both answer {pair.answered_together}×"] if pair.answered_together else []
    ways += [f"{name} asks {n}×" for name, n in zip(pair.accounts, pair.asked, strict=True) if n]
    more = len(pair.threads) - _THREADS
    return (
        "LEAD" if pair.lead else "",
        " + ".join(pair.accounts),
        f"{pair.false_pairs:,.0f}" if pair.false_pairs >= 10 else f"{pair.false_pairs:.2g}",
        f"{pair.likeness:.1f}",
        {True: "agrees", False: "differs", None: "–"}[pair.identified],
        ", ".join(ways),
        ", ".join(pair.threads[:_THREADS]) + (f" and {more} more" if more > 0 else ""),
    )
