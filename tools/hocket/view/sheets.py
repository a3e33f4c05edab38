"""Cuts a diagram into sheets of a few lanes each, and places the lanes from left to right.

Most tasks are idle or gone most of the time, so a run with hundreds still fits a screen's width.
"""

from collections.abc import Iterator
from itertools import accumulate

import attrs

from hocket.view.diagram import Arrow, Banner, Diagram, Row
from hocket.view.shapes import fitted, width_of

GUTTER, LANE_WIDTH = 56, 164
MOST_LANES = 7
_LEAST_WIDTH, _USUAL_MOST_WIDTH = 720, 1270
_ARROW_LENGTH, _ARROW_MARGIN = 40, 36
_SUFFIXES = {"unread": " (unread)", "bounce": " (channel closed)"}


@attrs.frozen
class Sheet:
    xs: dict[str, int]
    rows: list[Row | Banner]


def arrow_text(arrow: Arrow) -> str:
    return fitted(arrow.text, _ARROW_LENGTH) + _SUFFIXES.get(arrow.style, "")


def lay_out(diagram: Diagram) -> tuple[int, list[Sheet]]:
    """The width of the drawing, and its sheets from top to bottom."""
    order = {lane: index for index, lane in enumerate(diagram.lifelines)}
    parts = [(sorted(lanes, key=order.__getitem__), rows) for lanes, rows in _cut(diagram)]
    gaps = [_gaps(lanes, rows) for lanes, rows in parts]
    width = max(_LEAST_WIDTH, *map(_width, gaps))
    sheets = []
    for (lanes, rows), own in zip(parts, gaps, strict=True):
        spare = max(0, min(width, _USUAL_MOST_WIDTH) - _width(own)) // (len(own) + 2)
        xs = accumulate((gap + spare for gap in own), initial=GUTTER + LANE_WIDTH // 2 + spare)
        sheets.append(Sheet(dict(zip(lanes, xs, strict=False)), rows))
    return width, sheets


def _cut(diagram: Diagram) -> Iterator[tuple[set[str], list[Row | Banner]]]:
    lanes: set[str] = set()
    rows: list[Row | Banner] = []
    for row in diagram.rows:
        needed = set(row.lanes) if isinstance(row, Row) else set()
        if lanes and needed - lanes and len(lanes | needed) > MOST_LANES:
            yield lanes, rows
            lanes, rows = set(), []
        lanes |= needed
        rows.append(row)
    yield lanes, rows


def _width(gaps: list[int]) -> int:
    return GUTTER + sum(gaps) + LANE_WIDTH + 16


def _gaps(lanes: list[str], rows: list[Row | Banner]) -> list[int]:
    """Wide enough for the text of each arrow, as far as the screen allows."""
    gaps = [LANE_WIDTH + 8] * (len(lanes) - 1)
    needs = set()
    for item in (item for row in rows if isinstance(row, Row) for item in row.items):
        if isinstance(item, Arrow):
            left, right = sorted((lanes.index(item.source), lanes.index(item.target)))
            needs.add((right - left, left, width_of(arrow_text(item)) + _ARROW_MARGIN))
    for span, left, need in sorted(needs):
        lacking = min(need - sum(gaps[left : left + span]), _USUAL_MOST_WIDTH - _width(gaps))
        for column in range(left, left + span):
            gaps[column] += max(0, lacking) // span
    return gaps
