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
from hocket.view.sheets import GUTTER, LANE_WIDTH, Panel, arrow_text, lay_out

_HEAD_HEIGHT, _HOST_HEIGHT = 64, 20
_NAME_LENGTH, _CAPTION_LENGTH, _LABEL_LENGTH = 18, 19, 70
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
    focus: int = 0  # The x to bring into view, on a screen that is narrower than the drawing.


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


def draw(diagram: Diagram) -> Drawing:
    width, sheets = lay_out(diagram)
    poles, strips, y = [], [], 0
    above = _HOST_HEIGHT * any(lifeline.host for lifeline in diagram.lifelines.values())
    for sheet in sheets:
        pen, top, own = _Pen(sheet, diagram.lifelines, width, above), y, []
        if sheet is not sheets[0]:  # The first sheet's heads stand above the drawing.
            y += above + _HEAD_HEIGHT
        for row in sheet.rows:
            own.append(pen.row(row, y) if isinstance(row, Row) else pen.banner(row, y))
            y += own[-1].height
        poles += pen.poles(own, top, y - 12 if sheet is sheets[-1] else y)
        strips += own
    return Drawing(width, y, above + _HEAD_HEIGHT, poles, strips)


class _Pen:
    """Draws one sheet. Each method that adds to `_shapes` moves `_y` down past them."""

    def __init__(
        self, sheet: Panel, lifelines: dict[str, Lifeline], width: int, above: int
    ) -> None:
        self._xs = sheet.xs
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
        self._width = width
        self._length = min(int((width - GUTTER - 40) / CHARACTER), _MOST_LINE_LENGTH)
        self._shapes: list[Figure] = []
        self._y = 0

    def row(self, row: Row, top: int) -> Strip:
        self._shapes, self._y = [], _PADDING
        for mark, text in row.callouts:
            self._callout(mark, text)
        self._shapes.append(Text("number", GUTTER - 12, self._y + 17, str(row.number)))
        for item in row.items:
            self._arrow(item) if isinstance(item, Arrow) else self._label(item)
        band = row.callouts[-1][0] if row.callouts else ""
        texts = [shape for shape in self._shapes if isinstance(shape, Text)]
        focus = next((t.x for t in texts if t.style.startswith(("message", "label"))), 0)
        return Strip(row.number, top, self._y + _PADDING, band, self._shapes, focus)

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
        return Strip(banner.number, top, height + 16, "", shapes)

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
            lanes = list(group)
            left = self._xs[lanes[0]] - LANE_WIDTH // 2 - 3
            width = self._xs[lanes[-1]] + LANE_WIDTH // 2 + 3 - left
            name = Text(
                "host-name", left + 6, 19, fitted(f"host {host}", int(width / CHARACTER) - 1)
            )
            if host:
                frames[lanes[0]] = [
                    box("host", left, 3, width, self._above + _HEAD_HEIGHT - 3),
                    name,
                ]
        return frames

    def _head(self, lane: str) -> list[Figure]:
        x, lifeline = self._xs[lane], self._lifelines[lane]
        names = wrapped(lifeline.name, _NAME_LENGTH, 2)
        lines = [("name", name) for name in names]
        if lifeline.caption:
            lines.append(("caption", fitted(lifeline.caption, _CAPTION_LENGTH)))
        y = self._above + _HEAD_HEIGHT // 2 + 15 - 8 * len(lines)
        told = whole(f"{lifeline.name} {lifeline.caption}".rstrip(), *(text for _, text in lines))
        texts = [
            Text(style, x, y + 16 * index, text, told, f"lane {lane}")
            for index, (style, text) in enumerate(lines)
        ]
        outline = box("head", x - LANE_WIDTH // 2, self._above + 6, LANE_WIDTH, _HEAD_HEIGHT - 7)
        return [outline, *texts]

    def _callout(self, mark: Mark, text: str) -> None:
        lines = wrapped(f"{_SYMBOLS[mark]} {text}", self._length, 3)
        width = max(map(width_of, lines)) + 16
        self._shapes.append(box(f"tag {mark}", GUTTER, self._y, width, len(lines) * LINE + 2))
        for line in lines:
            self._shapes.append(Text("callout", GUTTER + 8, self._y + 15, line, whole(text, line)))
            self._y += LINE
        self._y += 5

    def _arrow(self, arrow: Arrow) -> None:
        start, end = self._xs[arrow.source], self._xs[arrow.target]
        y, way, style = self._y + 22, 1 if end > start else -1, arrow.style
        text = arrow_text(arrow)
        middle = self._inside((start + end) // 2, width_of(text))
        tip = end - way * (14 if style in ("bounce", "unread") else 2)
        self._shapes += [
            box(f"mask {style}", middle - width_of(text) // 2 - 3, y - 19, width_of(text) + 6, 16),
            Text(f"message {style}", middle, y - 6, text, whole(arrow.text, text), _subject(arrow)),
            Path(f"shaft {style}", f"M{start} {y}H{tip - way * 2}"),
        ]
        if style == "bounce":
            self._shapes.append(cross("tip bounce", end, y, 8))
        else:
            closed = "z" if style in ("request", "waits") else ""
            outline = f"M{tip - way * 11} {y - 5}l{way * 11} 5l{-way * 11} 5{closed}"
            self._shapes.append(Path(f"tip {style}", outline))
        self._y += 30

    def _label(self, label: Label) -> None:
        text = fitted(label.text, min(_LABEL_LENGTH, self._length))
        width, told = width_of(text) + 14, whole(label.whole or label.text, text)
        left = self._inside(self._xs[label.lane], width) - width // 2
        self._shapes += [
            box(f"plate {label.style}", left, self._y + 1, width, LINE + 2),
            Text(
                f"label {label.style}", left + width // 2, self._y + 16, text, told, _subject(label)
            ),
        ]
        self._y += LINE + 5

    def _inside(self, middle: int, width: int) -> int:
        return max(GUTTER + width // 2, min(middle, self._width - 8 - width // 2))


def _subject(item: Item) -> str:
    return "" if item.message is None else f"message {item.message}"
