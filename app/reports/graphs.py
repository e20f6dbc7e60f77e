"""Crews as graphs: laid out to be drawn, or as GraphML."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from samehand.display import printable
from samehand.models.schema.likeness import Crew, Link

WIDTH = 760
_MOST_DRAWN = 40  # accounts
_MARGINS = 110, 34  # room for names
_STEPS = 200
_BEND = 26  # between links of different kinds that join the same pair
_KEYS = {
    "node": {"label": "string", "crew": "int"},
    "edge": {"kind": "string", "score": "double", "by_chance": "double", "bridge": "boolean"},
}


class Drawing(NamedTuple):
    """Where accounts go in a picture, and the SVG path of each link by its place in the crew."""

    height: int
    places: dict[str, tuple[int, int]]
    paths: dict[int, str]


def drawing(crew: Crew) -> Drawing:
    """Lay out a crew, or the part that its strongest links join, by stress majorisation."""
    import numpy as np
    from scipy.sparse.csgraph import shortest_path

    names = [*dict.fromkeys(name for link in crew.links for name in link.accounts)][:_MOST_DRAWN]
    drawn = {at: link for at, link in enumerate(crew.links) if {*link.accounts} <= {*names}}
    joined = np.zeros((len(names), len(names)))
    for link in drawn.values():
        joined[tuple(map(names.index, link.accounts))] = 1
    steps = shortest_path(joined, directed=False)
    steps[np.isinf(steps)] = steps[np.isfinite(steps)].max() + 1
    points = np.exp(2j * np.pi * np.arange(len(names)) / len(names))
    for _ in range(_STEPS):
        gaps = points[:, None] - points
        points = (steps * gaps / (np.abs(gaps) + 1e-9)).mean(1)
    points *= np.exp(-0.5j * np.angle(np.square(points).sum()))  # the long way across
    height = min(70 * len(names) - 40, 560)
    size = np.array([WIDTH, height]) - 2 * np.array(_MARGINS)
    spots = np.column_stack([points.real, points.imag])
    spots -= (spots.max(0) + spots.min(0)) / 2
    spots = spots * size / np.maximum(np.ptp(spots, axis=0), 1) + (WIDTH / 2, height / 2)
    places = {
        name: (round(x), round(y)) for name, (x, y) in zip(names, spots.tolist(), strict=True)
    }
    return Drawing(height, places, _paths(drawn, places))


def _paths(links: Mapping[int, Link], places: Mapping[str, tuple[int, int]]) -> dict[int, str]:
    paths, seen = {}, dict[tuple[str, str], int]()
    for at, link in links.items():
        a, b = (complex(*places[name]) for name in link.accounts)
        count = seen[link.accounts] = seen.get(link.accounts, 0) + 1
        middle = (a + b) / 2 + 1j * (b - a) / (abs(b - a) or 1) * _BEND * (count // 2) * (
            -1
        ) ** count
        paths[at] = "M{} Q{} {}".format(*(f"{p.real:.0f},{p.imag:.0f}" for p in (a, middle, b)))
    return paths


def graphml(crews: Sequence[Crew], handles: Mapping[str, str]) -> bytes:
    """Return the crews and the bridges between them, with an edge for each link."""
    root = ElementTree.Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    for part, keys in _KEYS.items():
        for name, kind in keys.items():
            about = {"id": name, "for": part, "attr.name": name, "attr.type": kind}
            ElementTree.SubElement(root, "key", about)
    graph = ElementTree.SubElement(root, "graph", edgedefault="undirected")

    def add(part: str, about: dict[str, str], *values: object) -> None:
        element = ElementTree.SubElement(graph, part, {k: _xml(v) for k, v in about.items()})
        for key, value in zip(_KEYS[part], values, strict=True):
            ElementTree.SubElement(element, "data", key=key).text = _xml(str(value))

    for number, crew in enumerate(crews, 1):
        for name in crew.accounts:
            add("node", {"id": name}, handles.get(name) or name, number)
    edges = {link: "false" for crew in crews for link in crew.links}
    for link, bridge in (edges | {one: "true" for crew in crews for one in crew.bridges}).items():
        ends = dict(zip(("source", "target"), link.accounts, strict=True))
        add("edge", ends, link.kind, link.score, link.by_chance, bridge)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(file := io.BytesIO(), "utf-8", xml_declaration=True)
    return file.getvalue()


def _xml(text: str) -> str:
    """XML cannot hold controls or these two. Doubled backslashes keep distinct names apart."""
    return (
        printable(text.replace("\\", "\\\\"))
        .replace("\ufffe", "\\ufffe")
        .replace("\uffff", "\\uffff")
    )
