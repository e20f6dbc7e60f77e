"""A comparison's conclusion, which depends on how the pair was picked."""

from collections import Counter

from msgspec.structs import replace

from samehand.models.comparing.opinions import MODERATE, SUREST, Comparison, StyleFinding
from samehand.models.detection.matches import strength_of
from samehand.models.schema.alerts import Alert


def unsearched(comparison: Comparison) -> Comparison:
    """Conclude on a pair of which nobody has said how it was picked."""
    if (finding := comparison.finding) is None:
        problem = "Too few accounts in the background write this account's language to weigh it."
        return replace(comparison, summary=problem)
    headline = _headline(finding)
    if finding.stance == "same":
        headline = f"Only if no search picked this pair: {headline[0].lower()}{headline[1:]}"
    return _concluded(comparison, finding, headline)


def after_search(comparison: Comparison, accounts: int) -> Comparison:
    """Conclude on the likeliest of so many accounts, where each had that much less chance."""
    if (finding := comparison.finding) is None:
        return replace(comparison, searched=accounts)
    ratio = min(finding.likelihood_ratio, SUREST) / accounts
    stance = "unsure" if finding.stance == "same" and ratio < MODERATE else finding.stance
    finding = replace(finding, stance=stance, likelihood_ratio=ratio, strength=strength_of(ratio))
    headline = f"As one of {accounts:,} searched: {_headline(finding).lower()}"
    return _concluded(replace(comparison, searched=accounts), finding, headline)


def after_alert(comparison: Comparison, alert: Alert) -> Comparison:
    """Conclude on an alert's pair. The alert's measures allow for its search, so they stand."""
    rate, ratio = alert.false_alert_rate, alert.likelihood_ratio
    if rate is None or ratio is None:  # copied text picked it, and that is not weighed here
        return comparison
    finding = StyleFinding(
        stance="same" if ratio >= MODERATE else "unsure",
        posts=alert.post_count,
        stranger_share=rate,
        likelihood_ratio=ratio,
        strength=alert.strength or strength_of(ratio),
        naive_bayes=alert.naive_bayes or 0,
        linear=alert.linear or 0,
    )
    headline = (
        f"A lead from a search of the whole feed, rated {finding.strength} by its alert. "
        "Comparing the pair again cannot make it surer."
    )
    return _concluded(replace(comparison, alert=alert.id), finding, headline)


def _headline(finding: StyleFinding) -> str:
    if finding.stance == "same":
        return f"{finding.strength.capitalize()} evidence that one author wrote both."
    if finding.stance == "unsure":
        return "Some likeness, but too little to say that one author wrote both."
    return "No evidence that one author wrote both."


def _concluded(comparison: Comparison, finding: StyleFinding, headline: str) -> Comparison:
    stances = Counter(opinion.stance for opinion in comparison.opinions)
    if comparison.flattened:
        headline += f" Compared without {comparison.flattened}."
    return replace(
        comparison,
        finding=finding,
        summary=(
            f"{headline} Of {stances.total()} published methods, same: {stances['same']}, "
            f"different: {stances['different']}, unsure: {stances['unsure']}."
        ),
        disagreement={"same", "different"} <= {*stances, finding.stance},
    )
