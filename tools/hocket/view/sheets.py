"""Gives each lane a column, and cuts the diagram into sheets wherever a column changes hands.

Most tasks are gone most of the time, so a run with hundreds needs few columns. A lane never moves.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

import attrs

from hocket.view.diagram import Arrow, Banner, Diagram, Row
from hocket.view.shapes import fitted, width_of

GUTTER, LANE_WIDTH = 56, 164
MOST_LANES = 7  # That fit a screen.
_MOST_COLUMNS = 10  # Beyond these, lanes that are in use at the same time take turns.
_LEAST_WIDTH, _USUAL_MOST_WIDTH = 720, 1270
_LEAST_PITCH, _LEAST_PITCH_IN_ONE_ROW = 48, 116  # From one lifeline to the next.
_ARROW_LENGTH, _ARROW_MARGIN = 40, 36
_SUFFIXES = {"unread": " (unread)", "bounce": " (channel closed)"}


@attrs.frozen
class Panel:
    xs: dict[str, int]
    rows: list[Row | Banner]


@attrs.frozen
class Layout:
    width: int
    sheets: list[Panel]  # From top to bottom.
    head_width: int = LANE_WIDTH
    lower_heads: frozenset[int] = frozenset()  # By x. Lanes that are close take turns in two rows.
    pitch: int = LANE_WIDTH + 8  # The least room that a lane has.


@attrs.define
class _Column:
    host: str
    lanes: list[str] = attrs.Factory(list)
    uses: list[int] = attrs.Factory(list)  # The indices of the rows that draw in it, in order.


def arrow_text(arrow: Arrow) -> str:
    return fitted(arrow.text, _ARROW_LENGTH) + _SUFFIXES.get(arrow.style, "")


def lay_out(diagram: Diagram, room: int | None = None) -> Layout:
    """Given less `room` than they would like, the lanes close ranks as far as they can."""
    uses: dict[str, list[int]] = {}
    for index, row in enumerate(diagram.rows):
        for lane in dict.fromkeys(row.lanes if isinstance(row, Row) else ()):
            uses.setdefault(lane, []).append(index)
    columns = _columns(diagram, uses)
    column_of = {lane: index for index, column in enumerate(columns) for lane in column.lanes}
    gaps = _gaps(column_of, diagram.rows)
    width = max(_LEAST_WIDTH, _width(gaps))
    spare = (width - _width(gaps)) // (len(gaps) + 2)
    xs = list(accumulate((gap + spare for gap in gaps), initial=GUTTER + LANE_WIDTH // 2 + spare))
    layout = Layout(width, [])
    if room is not None and room < width:
        layout, xs = _narrowed(len(xs), room)
    sheets = [
        Panel({lane: xs[column] for column, lane in sorted(holders.items())}, rows)
        for holders, rows in _cut(diagram, column_of, uses)
    ]
    return attrs.evolve(layout, sheets=sheets)


def _narrowed(columns: int, room: int) -> tuple[Layout, list[int]]:
    pitch = (room - GUTTER - 8) // columns
    if pitch >= _LEAST_PITCH_IN_ONE_ROW:
        xs = [GUTTER + pitch // 2 + pitch * column for column in range(columns)]
        return Layout(room, [], min(LANE_WIDTH, pitch - 8), pitch=pitch), xs
    pitch = max(_LEAST_PITCH, min(pitch, room // (columns + 1)))
    xs = [max(GUTTER + 8, pitch) + pitch * column for column in range(columns)]
    head_width = min(LANE_WIDTH, 2 * pitch - 8)
    return Layout(max(room, xs[-1] + pitch), [], head_width, frozenset(xs[1::2]), pitch), xs


def _columns(diagram: Diagram, uses: dict[str, list[int]]) -> list[_Column]:
    columns: list[_Column] = []
    for lane, rows in uses.items():
        host = diagram.lifelines[lane].host
        shares = len(columns) >= (diagram.own_columns or MOST_LANES)
        column = _shared(columns, host, rows) if shares else None
        if column is None:
            columns.append(column := _Column(host))
        column.lanes.append(lane)
        column.uses = sorted(column.uses + rows)
    order = {lane: index for index, lane in enumerate(diagram.lifelines)}
    return sorted(columns, key=lambda column: order[column.lanes[0]])


def _shared(columns: list[_Column], host: str, rows: list[int]) -> _Column | None:
    """The column in which a lane that draws in `rows` would be least in the way."""

    def meanwhile(column: _Column) -> list[int]:
        return column.uses[bisect_left(column.uses, rows[0]) : bisect_right(column.uses, rows[-1])]

    own = set(rows)
    fitting = [c for c in columns if c.host == host and own.isdisjoint(meanwhile(c))]
    best = min(fitting, key=lambda c: (len(meanwhile(c)), c.uses[-1]), default=None)
    return None if best and meanwhile(best) and len(columns) < _MOST_COLUMNS else best


def _cut(
    diagram: Diagram, column_of: dict[str, int], uses: dict[str, list[int]]
) -> Iterator[tuple[dict[int, str], list[Row | Banner]]]:
    holders: dict[int, str] = {}
    waiting: dict[int, str] = {}  # Lanes of earlier sheets that will draw again.
    rows: list[Row | Banner] = []
    for index, row in enumerate(diagram.rows):
        needed = {column_of[lane]: lane for lane in (row.lanes if isinstance(row, Row) else ())}
        if any(holders.get(column, lane) != lane for column, lane in needed.items()):
            yield (shown := waiting | holders), rows
            waiting = {column: lane for column, lane in shown.items() if uses[lane][-1] >= index}
            holders, rows = {}, []
        holders |= needed
        rows.append(row)
    yield waiting | holders, rows


def _width(gaps: list[int]) -> int:
    return GUTTER + sum(gaps) + LANE_WIDTH + 16


def _gaps(column_of: dict[str, int], rows: list[Row | Banner]) -> list[int]:
    """Wide enough for the text of each arrow, as far as the screen allows."""
    gaps = [LANE_WIDTH + 8] * max(column_of.values(), default=0)
    needs = set()
    for item in (item for row in rows if isinstance(row, Row) for item in row.items):
        if isinstance(item, Arrow):
            left, right = sorted((column_of[item.source], column_of[item.target]))
            needs.add((right - left, left, width_of(arrow_text(item)) + _ARROW_MARGIN))
    for span, left, need in sorted(needs):
        lacking = min(need - sum(gaps[left : left + span]), _USUAL_MOST_WIDTH - _width(gaps))
        for column in range(left, left + span):
            gaps[column] += max(0, lacking) // span
    return gaps
