"""The geometry of a document's graph, in SVG units.

The entities are one column of nodes. Each relation leaves its head on a row of its own, which has
its label, and joins the vertical lane that leads to its tail. No line crosses a label or a node.
"""

import textwrap
import unicodedata
from collections import defaultdict
from typing import NamedTuple

from ..data.records import EntityRecord, Record, RelationRecord

_FONT_SIZE, _LINE_HEIGHT, _PADDING, _LANE_SPACING = 13, 16, 8, 14
_MAX_LINE_LENGTH = 50  # In characters.
_LANE_COLORS = ("#1f6fb2", "#c2570c", "#2a7f3b", "#8e44ad", "#b3261e", "#0e7c86", "#6b5b2e")


class TextBlock(NamedTuple):
    """lines: They concatenate to the complete text. baselines: Their y coordinates."""

    lines: list[str]
    baselines: list[float]


class Node(NamedTuple):
    entity: EntityRecord
    top: float
    height: float
    text: TextBlock


class Edge(NamedTuple):
    """y: Of the line from the head to the tail's lane."""

    relation: RelationRecord
    y: float
    text: TextBlock


class Lane(NamedTuple):
    """A vertical line from `top` to `bottom`, with an arrow to its entity at `arrow_y`."""

    x: float
    top: float
    bottom: float
    arrow_y: float
    color: str


class GraphLayout(NamedTuple):
    """nodes, lanes: By entity index. Only a tail has a lane."""

    width: float
    height: float
    node_width: float
    nodes: dict[int, Node]
    edges: list[Edge]
    lanes: dict[int, Lane]
    font_size: int = _FONT_SIZE


def compute_layout(record: Record) -> GraphLayout:
    """Return an edge for each relation of `record`, and one node for each related entity."""
    relations_by_head = defaultdict(list)
    for relation in sorted(record.relations or (), key=lambda r: (r.tail, -r.score)):
        relations_by_head[relation.head].append(relation)
    tails = {relation.tail for relation in record.relations or ()}
    nodes, edges, arrow_positions, y = {}, [], {}, 0.0
    for index in sorted(tails | relations_by_head.keys()):
        top, entity = y, (record.entities or ())[index]
        if index in tails:
            arrow_positions[index] = y + _PADDING + _LINE_HEIGHT / 4
            y += _LINE_HEIGHT
        for relation in relations_by_head[index]:
            lines = _wrap_text(relation.name or relation.label)
            text = _position_lines(lines, y + _PADDING / 4)
            y += len(lines) * _LINE_HEIGHT + _PADDING / 2
            edges.append(Edge(relation, y, text))
        lines = _wrap_text(entity.text)
        height = max(y - top, len(lines) * _LINE_HEIGHT) + _PADDING
        text = _position_lines(lines, top + (height - len(lines) * _LINE_HEIGHT) / 2)
        nodes[index] = Node(entity, top, height, text)
        y = top + height + _PADDING
    node_width = _estimate_width([x for node in nodes.values() for x in node.text.lines])
    label_width = _estimate_width([f"{x} 0.00" for edge in edges for x in edge.text.lines])
    lanes = _assign_lanes(edges, arrow_positions, node_width + label_width + _LANE_SPACING)
    width = max((lane.x for lane in lanes.values()), default=0) + _PADDING
    return GraphLayout(width, y, node_width, nodes, edges, lanes)


def _assign_lanes(
    edges: list[Edge], arrow_positions: dict[int, float], min_x: float
) -> dict[int, Lane]:
    """Put each lane in the first column where it overlaps no other, starting with the shortest."""
    positions = {index: [y] for index, y in arrow_positions.items()}
    for edge in edges:
        positions[edge.relation.tail].append(edge.y)
    extents = {index: (min(values), max(values)) for index, values in positions.items()}
    lanes: dict[int, Lane] = {}
    for index in sorted(extents, key=lambda index: extents[index][1] - extents[index][0]):
        (top, bottom), x = extents[index], min_x
        occupied = {lane.x for lane in lanes.values() if lane.top <= bottom and top <= lane.bottom}
        while x in occupied:
            x += _LANE_SPACING
        color = _LANE_COLORS[len(lanes) % len(_LANE_COLORS)]
        lanes[index] = Lane(x, top, bottom, arrow_positions[index], color)
    return lanes


def _wrap_text(text: str) -> list[str]:
    return textwrap.wrap(text, _MAX_LINE_LENGTH, drop_whitespace=False, expand_tabs=False) or [""]


def _position_lines(lines: list[str], top: float) -> TextBlock:
    baselines = [top + (index + 0.75) * _LINE_HEIGHT for index in range(len(lines))]
    return TextBlock(lines, baselines)


def _estimate_width(lines: list[str]) -> int:
    """Return a padded width that holds each of `lines`, whose font only the browser knows."""
    ems = max((sum(map(_estimate_ems, line)) for line in lines), default=0)
    return round(ems * _FONT_SIZE) + 2 * _PADDING


def _estimate_ems(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        return 1.25
    if character in "MWmw@%" or (character.isupper() and not character.isascii()):
        return 1.0
    return 0.64 if character.isascii() and not character.isupper() else 0.8
