"""How well likelihood ratios are calibrated."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.isotonic import IsotonicRegression

from benchmarks.quality.running import header, row
from samehand.models.detection.matches import Match
from samehand.models.evaluation.trial import Trial
from samehand.models.schema.alerts import Strength

Judged = tuple[Trial, Mapping[str, Match]]


def report(names: Sequence[str], by_posts: Mapping[int, Sequence[Judged]]) -> None:
    """Prints Cllr by number of posts, and what each word for strength covers."""
    header("Cllr (and its floor), by posts", *names, "Mean")
    for posts, cases in by_posts.items():
        costs = [_costs(*case) for case in cases]
        row(posts, *(f"{a:.2f} ({b:.2f})" for a, b in [*costs, np.mean(costs, 0)]))
    aliases, strangers = Counter[str](), Counter[str]()
    alias_count = stranger_count = 0
    for trial, matches in by_posts[max(by_posts)]:
        aliases.update(m.strength for n, m in matches.items() if trial.aliases.get(n) == m.watched)
        strangers.update(m.strength for n, m in matches.items() if n in trial.strangers)
        alias_count += len(trial.aliases)
        stranger_count += len(trial.strangers)
    header("Strength", f"Of {alias_count} aliases", f"Of {stranger_count:,} strangers", "Ratio")
    for word in get_args(Strength):
        ratio = aliases[word] / alias_count * stranger_count / max(strangers[word], 1)
        row(
            word,
            aliases[word],
            strangers[word],
            f"{'' if strangers[word] else 'over '}{ratio:,.1f}",
        )


def _costs(trial: Trial, matches: Mapping[str, Match]) -> tuple[float, float]:
    """Cllr, and the least that any rescaling of the same ratios could give."""
    ratios = np.array([match.likelihood_ratio for match in matches.values()])
    aliases = np.array([name in trial.aliases for name in matches])
    weights = np.where(aliases, 1 / aliases.sum(), 1 / (~aliases).sum())
    best = IsotonicRegression(y_min=1e-9, y_max=1 - 1e-9).fit_transform(
        np.log(ratios), aliases, sample_weight=weights
    )
    return _cllr(ratios, aliases), _cllr(best / (1 - best), aliases)


def _cllr(ratios: NDArray[np.float64], aliases: NDArray[np.bool_]) -> float:
    return float(np.log2(1 + 1 / ratios[aliases]).mean() + np.log2(1 + ratios[~aliases]).mean()) / 2
