"""The sections of `evaluate`'s report. They hold totals, and no account's name or text."""

from collections.abc import Callable, Iterator, Sequence

from samehand.display import counted
from samehand.models.evaluation.closed_set import TEST_POSTS, Cell, Study
from samehand.models.evaluation.forecast import Evaluation, Forecast, Volume
from samehand.models.evaluation.scoring import RateOutcome, Share
from samehand.reports.sections import Plot, Section, missing_notes, percent

_POSTS = (1, 2, 4, 8, 12, 16, 20)
_RANKS = (1, 2, 3, 5, 10)
_FEW_ALIASES = 30
_POOR_RECALL = 0.25
_UNTESTED = "too few strangers to tell"
_TESTS = f"Each author has {TEST_POSTS} posts tested, so figures for few authors are rough."


def sections(evaluation: Evaluation) -> Iterator[Section]:
    """Yield the report's sections in order."""
    read = f"{counted(evaluation.posts, 'post')} by {counted(evaluation.accounts, 'account')}"
    forecast = evaluation.forecast
    yield Section("The trial", [f"{read}; seed {evaluation.seed}.", *_trial(forecast)])
    if forecast:
        yield from (part(forecast) for part in (_rates, _curve, _speed, _calibration))
        if forecast.volume:
            yield _daily(forecast, forecast.volume)
        yield _suggestion(forecast)
    if evaluation.study:
        yield from _study(evaluation.study)


def _trial(forecast: Forecast | None) -> Iterator[str]:
    if forecast is None:
        return
    yield (
        f"Watched: {counted(forecast.authors, 'author')}. Their later posts came back under "
        f"{counted(forecast.aliases, 'new name')}, among {counted(forecast.strangers, 'stranger')} "
        f"cut from {counted(forecast.people, 'other account')}. Each wrote up to 20 posts."
    )
    if staying := forecast.authors - forecast.returning:
        yield f"{staying:,} of them wrote too little to come back, and can draw only false alerts."
    if forecast.cut:
        yield f"History ends at {forecast.cut:%Y-%m-%d %H:%M} UTC, and the feed starts there."
    else:
        yield (
            "Too few accounts span any one date, so each was split at its own middle. "
            "That flatters recall, as the halves may be close in time."
        )
    yield "These authors did not disguise their style. Someone who does will be caught less often."
    if forecast.aliases < _FEW_ALIASES:
        yield "There are few aliases, so recall is rough. More accounts would sharpen it."


def _interval(share: Share) -> str:
    return f"{percent(share.value)} ({percent(share.low)} to {percent(share.high)})"


def _rates(forecast: Forecast) -> Section:
    rows = [
        (
            f"{one.rate:g}",
            _interval(one.recall),
            f"{one.false_alerts.count:,} of {one.false_alerts.of:,}",
            f"{one.misattributed:,}",
            f"{one.median_posts:g}" if one.median_posts else "–",
        )
        for one in forecast.outcomes
    ]
    header = "Rate", "Aliases caught", "Strangers alerted", "Wrong author", "Median posts"
    note = "Ranges are 95% intervals, which allow for names cut from one account being alike."
    copies = forecast.suggested.copy_alerts
    copied = f"Besides, {copies.count:,} of {copies.of:,} strangers alerted for copied text."
    return Section("Recall against false alerts", [note, copied], header, rows)


def _curve(forecast: Forecast) -> Section:
    points = [(point.false_share, point.recall) for point in forecast.curve]
    return Section(
        "The ranking",
        ["Recall on all 20 posts, if the threshold were set after the fact."],
        ("Strangers above the threshold", "Aliases caught"),
        [(percent(x), percent(y)) for x, y in points[:: len(points) // 5 + 1]],
        Plot("Share of strangers above the threshold", "Aliases caught", {"": points}, True),
    )


def _speed(forecast: Forecast) -> Section:
    rates = {f"{one.rate:g}": one.recall_by_posts for one in forecast.outcomes}
    lines = {f"rate {rate}": list(enumerate(shares, 1)) for rate, shares in rates.items()}
    return Section(
        "Aliases caught, by posts written",
        header=("Rate", *map(str, _POSTS)),
        rows=[(rate, *(percent(shares[n - 1]) for n in _POSTS)) for rate, shares in rates.items()],
        plot=Plot("Posts written", "Aliases caught", lines),
    )


def _calibration(forecast: Forecast) -> Section:
    outcomes = forecast.outcomes
    lines = {
        "seen": [(one.rate, one.false_alerts.value) for one in outcomes],
        "asked for": [(one.rate, one.rate) for one in outcomes],
    }
    return Section(
        "Calibration",
        header=("Rate asked for", "Strangers alerted", "The promise"),
        rows=[(percent(one.rate), _interval(one.false_alerts), _promise(one)) for one in outcomes],
        plot=Plot("Rate asked for", "Strangers alerted", lines, True),
    )


def _promise(outcome: RateOutcome) -> str:
    seen = outcome.false_alerts
    if seen.low > outcome.rate:
        return "broken"
    if outcome.rate * seen.of < 1:
        return _UNTESTED
    return "kept" if seen.value <= outcome.rate else "above, but within chance"


def _daily(forecast: Forecast, volume: Volume) -> Section:
    return Section(
        f"At {volume.accounts_per_day:,.0f} new accounts a day",
        [
            f"With watched authors returning at {volume.returning_per_day:,g} a day "
            "(--returning-per-day). False alerts follow the rate, or the trial where it broke it.",
            f"Strangers add {forecast.daily[0].copy_alerts:,.1f} alerts a day for copied text.",
        ],
        ("Rate", "False a day", "As in the trial", "True a day", "Share true", "With copy alerts"),
        [
            (
                f"{one.rate:g}",
                *(f"{alerts:,.1f}" for alerts in (one.false_alerts, one.false_alerts_as_seen)),
                f"{one.true_alerts:,.2f}",
                *map(percent, (one.true_share, one.true_share_with_copies)),
            )
            for one in forecast.daily
        ],
    )


def _suggestion(forecast: Forecast) -> Section:
    best, volume = forecast.suggested, forecast.volume
    notes = [f"--false-alert-rate {best.rate:g} caught {_interval(best.recall)} of aliases."]
    if volume:
        daily = next(one for one in forecast.daily if one.rate == best.rate)
        notes.append(f"Plan for {daily.false_alerts:,.1f} false alerts a day.")
        notes.append(f"Of the alerts of style, {percent(daily.true_share)} would be true.")
    else:
        notes.append("Pass --accounts-per-day to fit the rate to how many alerts you can read.")
    if best.recall.value < _POOR_RECALL:
        notes.append(_poor_recall(forecast))
    if _promise(best) == "broken":
        notes.append("More strangers alerted than even this rate allows, so read alerts warily.")
    elif _promise(best) == _UNTESTED:
        notes.append(f"To check this rate, the trial would need {1 / best.rate:,.0f} strangers.")
    return Section("Suggested setting", notes)


def _poor_recall(forecast: Forecast) -> str:
    most = max(forecast.outcomes, key=lambda one: one.recall.value)
    warning = "At this rate most returning authors are missed, so silence means little."
    if most.recall.value == forecast.suggested.recall.value:
        return warning
    return (
        f"{warning} A rate of {most.rate:g} caught {percent(most.recall.value)}, and "
        "scan --ranking lists the likeliest accounts whatever the rate."
    )


def _study(study: Study) -> Iterator[Section]:
    sizes: dict[str, tuple[Callable[[Cell], int], int]] = {
        "authors": (lambda cell: cell.authors, study.authors),
        "training posts": (lambda cell: cell.training_posts, study.training_posts),
        "test posts": (lambda cell: cell.test_posts, study.test_posts),
    }
    for varied, (size, _) in sizes.items():
        fixed = {name: one for name, one in sizes.items() if name != varied}
        cells = [c for c in study.cells if all(of(c) == usual for of, usual in fixed.values())]
        note = " and ".join(f"{usual} {name}" for name, (_, usual) in fixed.items())
        yield _accuracy(varied, size, cells, f"With {note}. {_TESTS}")
    usual = [c for c in study.cells if all(of(c) == value for of, value in sizes.values())]
    yield _matches(usual, missing_notes(study.missing))
    if study.importance:
        ranked = sorted(study.importance.items(), key=lambda pair: -pair[1])
        rows = [(family, percent(share)) for family, share in ranked]
        yield Section("What the random forest relies on", (), ("Features", "Importance"), rows)


def _accuracy(
    varied: str, size: Callable[[Cell], int], cells: Sequence[Cell], note: str
) -> Section:
    lines: dict[str, list[tuple[float, float]]] = {cell.method: [] for cell in cells}
    for cell in sorted(cells, key=size):
        lines[cell.method].append((size(cell), cell.matches[0]))
    return Section(
        f"Closed-set accuracy, by {varied}",
        [note],
        ("Method", *map(str, sorted(set(map(size, cells))))),
        [(method, *(percent(y) for _, y in points)) for method, points in lines.items()],
        Plot(varied.capitalize(), "Accuracy", lines),
    )


def _matches(cells: Sequence[Cell], notes: Sequence[str]) -> Section:
    ranks = [rank for rank in _RANKS if all(rank <= cell.authors for cell in cells)]
    lines = {cell.method: list(enumerate(cell.matches, 1)) for cell in cells}
    rows = [
        (cell.method, *(percent(cell.matches[rank - 1]) for rank in ranks), f"{cell.seconds:.1f}")
        for cell in cells
    ]
    return Section(
        "Cumulative matches, and time taken",
        ["A method's time includes any features that no method above it needed.", *notes],
        ("Method", *(f"In the top {rank}" for rank in ranks), "CPU seconds"),
        rows,
        Plot("Rank", "True author at or above it", lines),
    )
