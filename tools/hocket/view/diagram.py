"""What a sequence diagram holds, before it has any geometry. The SVG and Mermaid both read this."""

from typing import Literal

import attrs

Mark = Literal["deciding", "race", "fault"]
LabelStyle = Literal["note", "action", "aside", "stuck"]


@attrs.frozen
class Arrow:
    style: Literal["request", "reply", "unread", "bounce", "starts", "waits"]
    source: str
    target: str
    text: str
    message: int | None = None


@attrs.frozen
class Label:
    """Text on a lane. A "note" is the program's own, and an "aside" matters least."""

    style: LabelStyle
    lane: str
    text: str
    message: int | None = None
    whole: str = ""  # If `text` is abridged.


Item = Arrow | Label


@attrs.frozen
class Row:
    """One step."""

    number: int
    lane: str
    items: list[Item]
    callouts: list[tuple[Mark, str]] = attrs.Factory(list)
    rank: int = 0  # A short screen drops the key steps of the highest rank, and never those of 0.

    @property
    def lanes(self) -> list[str]:
        return [lane for item in self.items for lane in lanes_of(item)]


@attrs.frozen
class Banner:
    """Spans all lanes: how the run ended, or the steps from `number` on that are left out."""

    style: Literal["failure", "success", "fold"]
    number: int
    title: str
    lines: list[str] = attrs.Factory(list)
    rank: int = 0


@attrs.frozen
class Lifeline:
    name: str
    caption: str
    died: int | None  # The step in which the task ended.
    host: str = ""  # The lanes of one host stand side by side.


@attrs.frozen
class Diagram:
    lifelines: dict[str, Lifeline]  # By path, from left to right.
    rows: list[Row | Banner]
    own_columns: int = 0  # If given, so many lanes get a column each before any two share one.


def lanes_of(item: Item) -> tuple[str, ...]:
    return (item.source, item.target) if isinstance(item, Arrow) else (item.lane,)
