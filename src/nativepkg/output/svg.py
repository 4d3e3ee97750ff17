"""The load graph as a drawing."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple
from unicodedata import east_asian_width

from nativepkg.output.layout import BOX_HEIGHT, Line, Point, lay_out
from nativepkg.output.loads import (
    KINDS,
    PLACES,
    ROLES,
    Load,
    Node,
    View,
    all_loads,
    chain_to,
    leading_to,
    shortest_ways,
)
from nativepkg.output.markup import Markup, lines, tag
from nativepkg.output.outline import severity_of
from nativepkg.rules.report import SEVERITIES
from nativepkg.text import base_name, byte_size, folder_of, printable

_MOST_BOXES, _MOST_LINES, _LONGEST_CHAIN, _LONGEST_LABEL = 48, 120, 8, 40
_NAME_PITCH, _DETAIL_PITCH, _PADDING = 7.3, 6.1, 9.0


class Drawing(NamedTuple):
    svg: Markup
    width: float
    libraries_left_out: int
    loads_left_out: int
    """Of those between the libraries that are drawn."""


def draw(views: Sequence[View]) -> Drawing:
    faults = _faults(views)
    loads = [load for load in all_loads(views) if load.importer != load.library]
    roles = {view.root: view.role for view in views}
    ways = shortest_ways(roles, loads)
    nodes = _chosen(ways, faults)
    among = [load for load in loads if load.importer in nodes and load.library in nodes]
    drawn = _without_shortcuts(among)
    if len(drawn) > _MOST_LINES:
        drawn = [load for load in among if ways[load.library] == load]

    labels = [_labels(node, roles.get(node), faults.get(node)) for node in nodes]
    widths = [
        max(_cells(name) * _NAME_PITCH, _cells(detail) * _DETAIL_PITCH) + 2 * _PADDING
        for name, detail in labels
    ]
    styles = [_line_style(load) for load in drawn]
    ends = [(nodes[load.importer], nodes[load.library]) for load in drawn]
    layout = lay_out(widths, [Line(*pair, style) for pair, style in zip(ends, styles, strict=True)])
    shapes = [_line(*each) for each in zip(drawn, styles, layout.routes, strict=True)]
    for node, label, box in zip(nodes, labels, layout.boxes, strict=True):
        style = [node.place, "root" * (node in roles), faults[node][0] if node in faults else ""]
        shapes.append(_box(node, label, " ".join(filter(None, style)), box))
    svg = tag(
        "svg",
        lines(*shapes),
        viewBox=f"0 0 {layout.width:.0f} {layout.height:.0f}",
        role="img",
        aria_label="The load graph. The list below it says the same in words.",
    )
    return Drawing(svg, layout.width, len(ways) - len(nodes), len(among) - len(drawn))


def _faults(views: Sequence[View]) -> dict[Node, tuple[str, str]]:
    """The severity and the words of each library's worst fault."""
    found = [
        (load.library, (severity, load.fault))
        for view in views
        for load in view.loads
        if load.fault and (severity := severity_of(load, view))
    ]
    roots = (view for view in views if view.root.module and view.root.module.damage)
    found += [(v.root, ("warning" if v.role == "stray" else "error", "damaged")) for v in roots]
    return dict(sorted(found, key=lambda item: -SEVERITIES.index(item[1][0])))


def _chosen(
    ways: Mapping[Node, Load | None], faults: Mapping[Node, tuple[str, str]]
) -> dict[Node, int]:
    """The nodes to draw, numbered: of too many, the faulty and the large with the way to them."""

    def urgency(node: Node) -> tuple[int, int]:
        severity = faults[node][0] if node in faults else "note"
        return SEVERITIES.index(severity), -(node.size or 0)

    kept = set(ways) if len(ways) <= _MOST_BOXES else set()
    for node in sorted(ways, key=urgency):
        if len(kept) >= _MOST_BOXES:
            break
        chain = {node, *(load.importer for load in chain_to(node, ways))}
        if len(chain) <= _LONGEST_CHAIN and len(kept | chain) <= _MOST_BOXES:
            kept |= chain
    return {node: number for number, node in enumerate(n for n in ways if n in kept)}


def _without_shortcuts(loads: Sequence[Load]) -> list[Load]:
    """Leave out a load if a longer way that is as firm leads to the same library."""
    kept = list(loads)
    for load in loads if len(loads) <= 8 * _MOST_LINES else ():
        others = [one for one in kept if one is not load]
        firm = [
            one
            for one in others
            if one.kind in ("import", load.kind) and one.optional <= load.optional
            if one.library != load.library or one.fault == load.fault
        ]
        if load.importer in leading_to([load.library], firm):
            kept = others
    return kept


def _labels(node: Node, role: str | None, fault: tuple[str, str] | None) -> tuple[str, str]:
    words = [byte_size(node.size or 0) if node.place == "bundle" else PLACES[node.place]]
    if fault and node.place == "missing":
        words += ["optional"] * (fault[0] == "note")
    elif fault:
        words.append(fault[1])
    elif role not in (None, "library"):
        words.append(ROLES[role])
    elif folder := folder_of(node.name):
        words.append(f"{base_name(folder)}/")
    return _shortened(base_name(node.name)), _shortened(", ".join(words))


def _shortened(text: str) -> str:
    text, half = printable(text), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def _cells(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def _line_style(load: Load) -> str:
    return load.kind + (" optional" if load.optional else " fails" if load.fault else "")


def _line(load: Load, style: str, points: Sequence[Point]) -> Markup:
    x, y = points[0]
    course = f"M{x:.0f} {y:.0f}"
    for number, ((x0, y0), (x, y)) in enumerate(pairwise(points)):
        bend = (x0 + x) / 2
        curve = f"C{bend:.0f} {y0:.0f} {bend:.0f} {y:.0f} {x:.0f} {y:.0f}"
        course += f"H{x:.0f}" if number % 2 else curve
    back = -6 if x > points[0][0] else 6
    return tag(
        "g",
        tag("title", f"{load.importer.name} → {load.library.name}: {KINDS[load.kind]}"),
        tag("path", d=course),
        tag("path", class_="head", d=f"M{x:.0f} {y:.0f}l{back} -3v6z"),
        class_=f"load {style}",
    )


def _box(node: Node, label: tuple[str, str], style: str, box: tuple[float, float, float]) -> Markup:
    left, middle, width = box
    return tag(
        "g",
        tag("title", node.name),
        tag("rect", x=left, y=middle - BOX_HEIGHT / 2, width=width, height=BOX_HEIGHT, rx=5),
        tag("text", label[0], x=left + _PADDING, y=middle - 2),
        tag("text", label[1], class_="detail", x=left + _PADDING, y=middle + 12),
        class_=f"box {style}",
    )
