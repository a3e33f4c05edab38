"""Fills the templates: the page, and the SVG file."""

from functools import cache, partial
from typing import Any

import attrs
import jinja2

from hocket._data.story import Step
from hocket._explain.telling import Teller
from hocket.view.composing import Composed, Composition
from hocket.view.diagram import Diagram
from hocket.view.drawing import draw
from hocket.view.items import stuck_waits
from hocket.view.mermaid import to_mermaid
from hocket.view.shapes import CHARACTER, LINE, fitted, wrapped

_MOST_PHRASES = 30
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
    runs = {"this": composed.run, "passing": composed.passing}
    return {
        "verdict": fitted(composed.verdict, 140),
        "title": fitted(composed.title, 140),
        "detail": fitted(composed.detail, 300),
        "cause": fitted(composed.cause, 500),
        "runs": {name: _run_data(composed, run) for name, run in runs.items() if run is not None},
    }


def _run_data(composed: Composed, run: Composition) -> dict[str, Any]:
    story = run.teller.story
    return {
        "key": draw(run.key),
        "all": draw(run.full),
        "svg": to_svg(composed, run.key),
        "mermaid": to_mermaid(run.key),
        "opensAt": run.opens_at,
        "end": attrs.asdict(story.end) | {"failed": story.end.failed},
        "lanes": story.lanes,
        "places": story.places,
        "steps": [_step_data(run.teller, step) for step in story.steps],
        "messages": {
            number: [fitted(message.text, 200)]
            + [step and step.number for step in (message.sent, message.received)]
            for number, message in run.teller.messages.items()
        },
        "stuck": [[wait.lane, wait.place] for wait in stuck_waits(story)],
        "lastWaits": {
            wait.lane: run.teller.waiting(wait.waits_for, wait.holders)
            for wait in story.waits
            if wait.waits_for
        },
    }


def _step_data(teller: Teller, step: Step) -> dict[str, Any]:
    data = {
        "number": step.number,
        "lane": step.lane,
        "then": step.then,
        "phrases": teller.phrases(step, most=_MOST_PHRASES),
        "messages": [e.message for e in step.events[:_MOST_PHRASES] if e.message is not None]
        or None,
        "place": teller.place(step),
        "waits": teller.waiting(step.waits_for, step.holders) if step.then == "blocks" else None,
        "woke": step.woke or None,
        "withdrew": step.withdrew or None,
        "state": step.state,
        "fixed": not step.explored or None,
    }
    return {key: value for key, value in data.items() if value is not None}
