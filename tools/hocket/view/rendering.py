"""Fills the templates: the page, and the SVG file."""

from functools import cache, partial
from typing import Any

import attrs
import jinja2

from hocket.view.composing import Composed
from hocket.view.diagram import Diagram
from hocket.view.drawing import Drawing, draw
from hocket.view.inspecting import inspected
from hocket.view.mermaid import to_mermaid
from hocket.view.shapes import CHARACTER, LINE, fitted, wrapped

_ROOMS = (420, 520, 700, 980)  # From a phone to a laptop. The page takes the widest that fits.
_MOST_ROWS_REDRAWN = 1_000  # A longer diagram is drawn once, and the page pans it.
_KEY = "Time runs down. A request is drawn where it is received, a reply (dashed) where it is sent."


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("hocket.view"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "default": partial(attrs.asdict, recurse=False),
    }
    templates.filters["fitted"] = fitted
    return templates


def to_svg(composed: Composed, diagram: Diagram) -> str:
    drawing = draw(diagram)
    length = min(int((drawing.width - 32) / CHARACTER), 130)
    heading = [("title", line) for line in wrapped(composed.title, length, 2)]
    if composed.cause and (diagram is composed.run.key or diagram is composed.run.full):
        heading += [("detail", line) for line in wrapped(composed.cause, length, 4)]
    return (
        _templates()
        .get_template("diagram.svg")
        .render(drawing=drawing, heading=heading, line=LINE, key=_KEY, verdict=composed.verdict)
    )


def to_html(composed: Composed | None) -> str:
    """With nothing to show, a page that waits for the window around it to send `page_data`."""
    data = composed and page_data(composed)
    title = composed.title if composed else "A trace"
    return _templates().get_template("page.html").render(title=title, data=data)


def page_data(composed: Composed) -> dict[str, Any]:
    runs = {"this": (composed.run, composed.passing), "passing": (composed.passing, composed.run)}
    return {
        "stem": composed.stem,
        "verdict": fitted(composed.verdict, 140),
        "title": fitted(composed.title, 140),
        "detail": fitted(composed.detail, 300),
        "cause": fitted(composed.cause, 500),
        "runs": {
            name: {
                "key": _drawings(run.key),
                "all": _drawings(run.full),
                "svg": to_svg(composed, run.key),
                "mermaid": to_mermaid(run.key),
                "opensAt": run.opens_at,
                **inspected(run.teller, other.teller if other else None),
            }
            for name, (run, other) in runs.items()
            if run is not None
        },
    }


def _drawings(diagram: Diagram) -> list[Drawing]:
    """The narrowest first."""
    widest = draw(diagram)
    rooms = _ROOMS if len(diagram.rows) <= _MOST_ROWS_REDRAWN else ()
    return [*(draw(diagram, room) for room in rooms if room < widest.width), widest]
