"""Draws a diagram as shapes. The page and the SVG file show the very same ones."""

from bisect import bisect_right
from itertools import groupby

import attrs

from hocket.view.diagram import Arrow, Banner, Diagram, Item, Label, Lifeline, Mark, Row
from hocket.view.shapes import (
    CHARACTER,
    LINE,
    Figure,
    Path,
    Text,
    box,
    cross,
    fitted,
    whole,
    width_of,
    wrapped,
)
from hocket.view.sheets import GUTTER, Layout, Panel, arrow_text, lay_out

_HEAD_HEIGHT, _HOST_HEIGHT = 64, 20
_LOWER_HEAD = 60  # How far below the upper row of heads the lower one is.
_HEAD_LINES, _LABEL_LENGTH = 3, 70
_MOST_LINE_LENGTH = 110
_PADDING = 4
_SYMBOLS: dict[Mark, str] = {"deciding": "◆", "race": "▶", "fault": "▲"}


@attrs.frozen
class Strip:
    """A row or a banner. Its shapes are placed from its own top."""

    number: int
    top: int
    height: int
    band: str  # The style of its background, which lies under the lifelines.
    shapes: list[Figure]
    # From x to x: what to bring into view on a screen that is narrower than the drawing, and the
    # part of it that matters most.
    spans: list[tuple[int, int]] = attrs.Factory(list)
    rank: int = 0  # As a row's.


@attrs.frozen
class Pole:
    """A lifeline, and the box that names it."""

    x: int
    top: int
    bottom: int
    head: list[Figure]
    ended: bool


@attrs.frozen
class Drawing:
    width: int
    height: int
    head_height: int
    poles: list[Pole]
    strips: list[Strip]


def draw(diagram: Diagram, room: int | None = None) -> Drawing:
    """No wider than `room`, unless it has too many lanes for that."""
    layout = lay_out(diagram, room)
    poles, strips, y = [], [], 0
    above = _HOST_HEIGHT * any(lifeline.host for lifeline in diagram.lifelines.values())
    head_height = above + _HEAD_HEIGHT + _LOWER_HEAD * bool(layout.lower_heads)
    length = min(
        int((min(layout.width, room or layout.width) - GUTTER - 30) / CHARACTER), _MOST_LINE_LENGTH
    )
    for sheet in layout.sheets:
        pen, top, own = _Pen(layout, sheet, diagram.lifelines, length, above), y, []
        if sheet is not layout.sheets[0]:  # The first sheet's heads stand above the drawing.
            y += head_height
        for row in sheet.rows:
            own.append(pen.row(row, y) if isinstance(row, Row) else pen.banner(row, y))
            y += own[-1].height
        poles += pen.poles(own, top, y - 12 if sheet is layout.sheets[-1] else y)
        strips += own
    return Drawing(layout.width, y, head_height, poles, strips)


class _Pen:
    """Draws one sheet. Each method that adds to `_shapes` moves `_y` down past them."""

    def __init__(
        self, layout: Layout, sheet: Panel, lifelines: dict[str, Lifeline], length: int, above: int
    ) -> None:
        self._layout, self._xs = layout, sheet.xs
        self._length = length  # Of a line of text.
        self._above = above  # The room over the heads, for the names of hosts.
        # A request is drawn where it is received, which may be after its sender has ended.
        self._last_sent = {
            item.source: row.number
            for row in sheet.rows
            if isinstance(row, Row)
            for item in row.items
            if isinstance(item, Arrow)
        }
        self._lifelines = lifelines
        self._width = layout.width
        self._shapes: list[Figure] = []
        self._y = 0

    def row(self, row: Row, top: int) -> Strip:
        self._shapes, self._y = [], _PADDING
        for mark, text in row.callouts:
            self._callout(mark, text)
        self._shapes.append(Text("number", GUTTER - 12, self._y + 17, str(row.number)))
        spans = [self._arrow(it) if isinstance(it, Arrow) else self._label(it) for it in row.items]
        notes = [span for span, it in zip(spans, row.items, strict=True) if it.style == "note"]
        spans = [_around(some) for some in (spans, notes or spans[-1:]) if some]
        band = row.callouts[-1][0] if row.callouts else ""
        return Strip(row.number, top, self._y + _PADDING, band, self._shapes, spans, row.rank)

    def banner(self, banner: Banner, top: int) -> Strip:
        style, width = banner.style, self._width - GUTTER - 8
        symbol = {"failure": "✕", "success": "✓", "fold": "…"}[style]
        titles = wrapped(f"{symbol} {banner.title}", self._length, 4)
        lines = [part for line in banner.lines for part in wrapped(line, self._length, 4)]
        inside = 4 if style == "fold" else 9
        height = (len(titles) + len(lines)) * LINE + 2 * inside
        shapes: list[Figure] = [box(f"banner {style}", GUTTER, 8, width, height)]
        if style != "fold":
            shapes.append(Text("number", GUTTER - 12, 22 + inside, str(banner.number)))
        told = " ".join([banner.title, *banner.lines])
        for index, text in enumerate([*titles, *lines]):
            kind = f"title {style}" if index < len(titles) else "detail"
            shapes.append(
                Text(kind, GUTTER + 14, 22 + inside + index * LINE, text, whole(told, text))
            )
        return Strip(banner.number, top, height + 16, "", shapes, rank=banner.rank)

    def poles(self, strips: list[Strip], top: int, bottom: int) -> list[Pole]:
        numbers = [strip.number for strip in strips]
        poles, frames = [], self._frames()
        for lane, x in self._xs.items():
            died, end = self._lifelines[lane].died, bottom
            if died is not None:
                died = max(died, self._last_sent.get(lane, 0))
                last = strips[max(0, bisect_right(numbers, died) - 1)]
                end = last.top + last.height - 2 if died >= numbers[0] else last.top + 6
            ended = died is not None and died <= numbers[-1] and end < bottom
            head = [*frames.get(lane, ()), *self._head(lane)]
            poles.append(Pole(x, top, end if ended else bottom, head, ended))
        return poles

    def _frames(self) -> dict[str, list[Figure]]:
        """A box around the heads of each host's lanes, by the first of them."""
        frames: dict[str, list[Figure]] = {}
        for host, group in groupby(self._xs, lambda lane: self._lifelines[lane].host):
            lanes, layout = list(group), self._layout
            half = min(layout.head_width // 2 + 3, layout.pitch // 2 - 1)
            left = self._xs[lanes[0]] - half
            width = self._xs[lanes[-1]] + half - left
            length = int((width - 3) / CHARACTER)
            name = f"host {host}" if len(f"host {host}") < length else host
            text = fitted(name, length)
            height = self._above + (0 if layout.lower_heads else _HEAD_HEIGHT - 3)
            if host:
                frames[lanes[0]] = [
                    box("host", left, 3, width, height),
                    Text(
                        "host-name", left + (2 if name is host else 6), 19, text, whole(name, text)
                    ),
                ]
        return frames

    def _head(self, lane: str) -> list[Figure]:
        x, lifeline, width = self._xs[lane], self._lifelines[lane], self._layout.head_width
        length = int((width - 6) / CHARACTER)
        lines = [("name", name) for name in wrapped(lifeline.name, length, _HEAD_LINES)]
        if lifeline.caption and len(lines) < _HEAD_LINES:
            lines.append(("caption", fitted(lifeline.caption, length)))
        is_lower = x in self._layout.lower_heads
        top = self._above + _LOWER_HEAD * is_lower
        y = top + _HEAD_HEIGHT // 2 + 15 - 8 * len(lines)
        told = whole(f"{lifeline.name} {lifeline.caption}".rstrip(), *(text for _, text in lines))
        texts = [
            Text(style, x, y + 16 * index, text, told, f"lane {lane}")
            for index, (style, text) in enumerate(lines)
        ]
        outlines = [box("head", x - width // 2, top + 6, width, _HEAD_HEIGHT - 7)]
        if self._layout.lower_heads and not is_lower:
            outlines.append(Path("lifeline", f"M{x} {top + _HEAD_HEIGHT - 1}v{_LOWER_HEAD + 1}"))
        return [*outlines, *texts]

    def _callout(self, mark: Mark, text: str) -> None:
        lines = wrapped(f"{_SYMBOLS[mark]} {text}", self._length, 4)
        width = max(map(width_of, lines)) + 16
        self._shapes.append(box(f"tag {mark}", GUTTER, self._y, width, len(lines) * LINE + 2))
        for line in lines:
            self._shapes.append(Text("callout", GUTTER + 8, self._y + 15, line, whole(text, line)))
            self._y += LINE
        self._y += 5

    def _arrow(self, arrow: Arrow) -> tuple[int, int]:
        start, end = self._xs[arrow.source], self._xs[arrow.target]
        y, way, style = self._y + 24, 1 if end > start else -1, arrow.style
        text = fitted(arrow_text(arrow), self._length)
        middle = self._inside((start + end) // 2, width_of(text))
        tip = end - way * (14 if style in ("bounce", "unread") else 2)
        self._shapes += [
            box(f"mask {style}", middle - width_of(text) // 2 - 3, y - 21, width_of(text) + 6, 16),
            Text(f"message {style}", middle, y - 8, text, whole(arrow.text, text), _subject(arrow)),
            Path(f"shaft {style}", f"M{start} {y}H{tip - way * 2}"),
        ]
        if style == "bounce":
            self._shapes.append(cross("tip bounce", end, y, 8))
        else:
            closed = "z" if style in ("request", "waits") else ""
            outline = f"M{tip - way * 11} {y - 5}l{way * 11} 5l{-way * 11} 5{closed}"
            self._shapes.append(Path(f"tip {style}", outline))
        self._y += 31
        half = width_of(text) // 2
        return min(start, end, middle - half), max(start, end, middle + half)

    def _label(self, label: Label) -> tuple[int, int]:
        lines = wrapped(fitted(label.text, _LABEL_LENGTH), self._length, 2)
        width, told = max(map(width_of, lines)) + 14, whole(label.whole or label.text, *lines)
        left = self._inside(self._xs[label.lane], width) - width // 2
        plate = box(f"plate {label.style}", left, self._y + 1, width, len(lines) * LINE + 2)
        self._shapes.append(plate)
        for line in lines:
            x, y = left + width // 2, self._y + 16
            self._shapes.append(Text(f"label {label.style}", x, y, line, told, _subject(label)))
            self._y += LINE
        self._y += 5
        return left, left + width

    def _inside(self, middle: int, width: int) -> int:
        return max(GUTTER + width // 2, min(middle, self._width - 8 - width // 2))


def _around(spans: list[tuple[int, int]]) -> tuple[int, int]:
    return min(left for left, _ in spans), max(right for _, right in spans)


def _subject(item: Item) -> str:
    return "" if item.message is None else f"message {item.message}"
