"""Writes a diagram in Mermaid's language for sequence diagrams."""

import re
from collections.abc import Iterator
from itertools import groupby

from hocket.view.diagram import Arrow, Banner, Diagram, Row
from hocket.view.shapes import fitted
from hocket.view.sheets import arrow_text

_ARROWS = {
    "request": "->>", "reply": "-->>", "unread": "-)", "bounce": "-x", "starts": "--)",
    "waits": "--x",
}  # fmt: skip
_UNSAFE = re.compile(r"[^\w ()\[\]'/,.=?!-]")


def to_mermaid(diagram: Diagram) -> str:
    ids = {lane: f"L{index}" for index, lane in enumerate(diagram.lifelines)}
    lines = []
    for host, lanes in groupby(diagram.lifelines.items(), lambda entry: entry[1].host):
        group = [f"participant {ids[path]} as {_text(lane.name)}" for path, lane in lanes]
        lines += [f"box transparent host {_text(host)}", *group, "end"] if host else group
    lines = lines or ["participant L0 as main"]
    everyone = f"L0,L{len(ids) - 1}" if len(ids) > 1 else "L0"
    for row in diagram.rows:
        if isinstance(row, Banner):
            lines.append(
                f"Note over {everyone}: {'<br/>'.join(map(_text, [row.title, *row.lines]))}"
            )
        else:
            lines += _row(row, ids, everyone)
    return "sequenceDiagram\n" + "".join(f"    {line}\n" for line in lines)


def _row(row: Row, ids: dict[str, str], everyone: str) -> Iterator[str]:
    for _, text in row.callouts:
        yield f"Note over {everyone}: {_text(text)}"
    for item in row.items:
        if isinstance(item, Arrow):
            ends = f"{ids[item.source]}{_ARROWS[item.style]}{ids[item.target]}"
            yield f"{ends}: {_text(arrow_text(item))}"
        else:
            yield f"Note over {ids[item.lane]}: {_text(item.text)}"


def _text(text: str) -> str:
    """Whatever Mermaid could read as syntax or markup is written as a character code."""
    return _UNSAFE.sub(lambda match: f"#{ord(match[0])};", fitted(text, 120)).strip() or "#32;"
