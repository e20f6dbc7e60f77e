"""Finds groups of accounts with no watchlist, from their sketches and events."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import mmh3
import numpy as np
from msgspec.structs import replace
from scipy.cluster.hierarchy import DisjointSet

from samehand.models.compiled import Floats, Indices
from samehand.models.corpus import Accounts
from samehand.models.errors import UserError
from samehand.models.likeness.chance import LinkCandidates, Tail, length_allowance
from samehand.models.likeness.coincidences import coincidence_grounds, coincidences
from samehand.models.likeness.events import Events, events_of
from samehand.models.likeness.neighbours import neighbours
from samehand.models.likeness.scoring import HELD, Read, score_pairs, style_grounds
from samehand.models.likeness.similar import Progress
from samehand.models.likeness.sketches import Sketcher, Sketches, in_parts, judged, post_counts
from samehand.models.likeness.space import Groups, StyleSpace
from samehand.models.schema.likeness import NO_SCORE, BestLink, Crew, Crews, Link

DEFAULT_FALSE_LINKS = 1.0
_NEIGHBOURS = 10  # that each account may be linked to by style
_HOPELESS = 1000  # by chance, as estimated. A sketch's error is too small to make that a link.
_STRONG = 1e-3  # by chance. Such a link joins two crews by itself.
_EXPLAINED_OF_KIND, _EXPLAINED = 20, 2000  # links of one kind in a crew, and in all


class Styles(NamedTuple):
    """The accounts' sketches, and the space that they are in."""

    space: StyleSpace
    sketches: Sketches


def find_crews(
    accounts: Accounts,
    *,
    false_links: float = DEFAULT_FALSE_LINKS,
    progress: Progress = lambda note: None,
) -> Crews:
    """Finds the crews among accounts, whose posts are in time order.

    With too few accounts to compare styles, it raises `UserError` unless it finds other links.
    """
    names = sorted(accounts)
    groups, styles, problem = [accounts[name] for name in names], None, ""
    progress("learning what is usual")
    try:
        space = StyleSpace.fit(accounts)
    except UserError as error:
        problem = str(error)
    else:
        sketches = Sketcher(space).sketches(groups, _counting(progress, "reading", len(names)))
        styles = Styles(space, sketches)
    progress("noting texts, links and threads")
    events = [own for part in in_parts(events_of, groups) for own in part]
    found = link_accounts(
        names, styles, events, lambda rows: [groups[n] for n in rows], false_links, progress
    )
    if problem and not found.crews:
        raise UserError(problem)
    return replace(found, no_style=problem)


def link_accounts(
    names: Sequence[str],
    styles: Styles | None,
    events: Sequence[Events],
    read: Read,
    false_links: float,
    progress: Progress = lambda note: None,
) -> Crews:
    """Finds the crews from what is stored of each account. It reads only candidates' posts."""
    candidates, ranking = [*coincidences(events)], []
    if styles and (by_style := _by_style(names, styles, read, false_links, progress)):
        candidates.insert(0, by_style[0])
        ranking = by_style[1]
    links = [
        Link(
            accounts=(names[pairs[at, 0]], names[pairs[at, 1]]),
            kind=kind,
            score=round(float(scores[at]), 3),
            by_chance=float(f"{by_chance[at]:.3g}"),
        )
        for kind, pairs, scores, by_chance in candidates
        for at in np.flatnonzero(by_chance <= false_links / len(candidates))
    ]
    progress("gathering evidence")
    rows = {name: row for row, name in enumerate(names)}
    space = styles.space if styles else None
    crews = explained(group(links), space, lambda some: read([rows[name] for name in some]))
    return Crews(
        accounts=len(names),
        judged=len(judged(styles.sketches)) if styles else 0,
        kinds=tuple(one.kind for one in candidates),
        false_links=false_links,
        crews=tuple(crews),
        ranking=tuple(ranking),
    )


def group(links: Sequence[Link]) -> list[Crew]:
    """Joins linked accounts, but never two groups of several each by one weak pair alone."""
    links = sorted(links, key=attrgetter("by_chance", "accounts"))
    joined = DisjointSet(name for link in links for name in link.accounts)
    pairs = [*dict.fromkeys(link.accounts for link in links)]
    degrees = Counter(name for pair in pairs for name in pair)
    weak = _cut_edges(pairs) - {link.accounts for link in links if link.by_chance <= _STRONG}
    # Groups form first, so that a weak pair cannot take one's accounts singly.
    for pair in pairs:
        if pair not in weak or 1 in map(degrees.get, pair):
            joined.merge(*pair)
    for pair in pairs:
        if 1 in map(joined.subset_size, pair):
            joined.merge(*pair)
    inside: dict[str, list[Link]] = defaultdict(list)
    between: dict[str, list[Link]] = defaultdict(list)
    for link in links:
        roots = {joined[name] for name in link.accounts}
        for root in roots:
            (inside if len(roots) == 1 else between)[root].append(link)
    return [
        Crew(
            accounts=tuple(sorted(joined.subset(root))),
            links=tuple(own),
            bridges=tuple(between[root]),
        )
        for root, own in inside.items()
    ]


def explained(
    crews: Sequence[Crew], space: StyleSpace | None, read: Callable[[Sequence[str]], Groups]
) -> list[Crew]:
    """Adds evidence to each crew's strongest links of each kind, reading their accounts at once."""
    chosen = [
        link
        for crew in crews
        for kind in dict.fromkeys(link.kind for link in crew.links)
        for link in [link for link in crew.links if link.kind == kind][:_EXPLAINED_OF_KIND]
    ][:_EXPLAINED]
    names = sorted({name for link in chosen for name in link.accounts})
    posts, done = dict(zip(names, read(names), strict=True)), {}
    for link in chosen:
        ours, theirs = (posts[name] for name in link.accounts)
        if ours and theirs and link.kind != "style":
            done[link] = replace(link, evidence=coincidence_grounds(link.kind, ours, theirs))
        elif ours and theirs and space:
            done[link] = replace(link, evidence=style_grounds(space, ours, theirs))
    return [replace(crew, links=tuple(done.get(one, one) for one in crew.links)) for crew in crews]


def _cut_edges(pairs: Sequence[tuple[str, str]]) -> set[tuple[str, str]]:
    """The pairs on no cycle: those of a spanning forest that no other pair goes around."""
    joined, cuts = DisjointSet(name for pair in pairs for name in pair), set()
    forest: dict[str, dict[str, tuple[str, str]]] = {name: {} for name in joined}
    leaving = dict.fromkeys(joined, 0)  # the XOR of the other pairs' marks: two ends cancel
    for number, (a, b) in enumerate(pairs):
        if joined.merge(a, b):
            forest[a][b] = forest[b][a] = a, b
        else:
            for name in a, b:
                leaving[name] ^= mmh3.hash128(str(number))
    for leaf in forest:
        while len(forest[leaf]) == 1:
            parent, pair = forest[leaf].popitem()
            del forest[parent][leaf]
            if not leaving[leaf]:
                cuts.add(pair)
            leaving[parent] ^= leaving[leaf]
            leaf = parent
    return cuts


def _by_style(
    names: Sequence[str], styles: Styles, read: Read, false_links: float, progress: Progress
) -> tuple[LinkCandidates, list[BestLink]] | None:
    count = len(judged(styles.sketches))
    rows, nearest, best = neighbours(styles.sketches, _counting(progress, "pairing", count))
    slopes, offsets = np.zeros((2, len(names)), np.float32)
    # A large crew would otherwise be its own measure of what strangers score.
    spare = np.array([*map(styles.space.is_spare, names)], np.bool_)
    writers, strangers = count - int(spare[rows].sum()), np.where(spare[nearest], NO_SCORE, best)
    strangers[:, ::-1].sort()
    slopes[rows], offsets[rows] = styles.space.tail.corrections(strangers, writers)

    def corrected(pairs: Indices, scores: Floats) -> Floats:
        both = scores * slopes[pairs].mean(1) + offsets[pairs].mean(1)
        return np.where(scores > NO_SCORE, both, scores)

    pairs = np.sort(np.column_stack([rows.repeat(_NEIGHBOURS), nearest[:, :_NEIGHBOURS].ravel()]))
    scores = corrected(pairs, best[:, :_NEIGHBOURS].ravel())
    order = np.flatnonzero(scores > NO_SCORE)
    order = order[np.unique(pairs[order] @ [len(names), 1], return_index=True)[1]]
    order = order[np.argsort(-scores[order], kind="stable")]
    pairs, scores, all_pairs = pairs[order], scores[order], count * (count - 1) / 2
    progress("scoring the best pairs")
    exact, counted = len(pairs), ~spare[pairs].any(1)
    if count > HELD:  # each pair that is scored exactly then costs the reading of two accounts
        share = (_HOPELESS + 10 * false_links) / all_pairs
        hopeless = Tail.fit(scores[counted], writers).score_at(share)
        exact = max(int(np.sum(scores > hopeless)), _HOPELESS)
    errors = scores[:exact].copy()
    scores[:exact] = corrected(pairs[:exact], score_pairs(styles.space, read, pairs[:exact]).scores)
    checked, counted = np.flatnonzero(scores[:exact] > NO_SCORE), counted & (scores > NO_SCORE)
    if not (len(checked) and counted.any()):
        return None
    # Estimates chosen for being high are too high, by as much as the last that were checked.
    # Under an exponential tail, as many exact scores reach a level half of that lower.
    bias = np.median((errors - scores[:exact])[checked[-len(checked) // 4 :]])
    scores[exact:] -= bias / 2
    tail = Tail.fit(scores[counted], writers)
    by_chance = tail.share_above(scores[checked]) * tail.allowance(scores[checked]) * all_pairs
    by_chance *= length_allowance(post_counts(styles.sketches)[pairs[checked]].min(1))
    found = LinkCandidates("style", pairs[checked], scores[checked], by_chance)
    scores[exact:] -= bias / 2
    return found, _ranking(names, pairs[scores > NO_SCORE], scores[scores > NO_SCORE])


def _ranking(names: Sequence[str], pairs: Indices, scores: Floats) -> list[BestLink]:
    order = np.argsort(-scores, kind="stable")
    ends, scores = pairs[order].ravel(), scores[order]
    firsts = np.sort(np.unique(ends, return_index=True)[1]).tolist()
    return [
        BestLink(names[ends[at]], names[ends[at ^ 1]], round(scores.item(at // 2), 3))
        for at in firsts
    ]


def _counting(progress: Progress, doing: str, total: int) -> Callable[[int], None]:
    return lambda done: progress(f"{doing} {done:,} of {total:,} accounts")
