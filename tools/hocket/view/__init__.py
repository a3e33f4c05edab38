"""Pictures of a trace. Nothing here imports or runs the program that the trace is of.

`composing` picks what to show, `drawing` places it, and `rendering` and `mermaid` write it out.
`inspecting` adds what the page tells beside the picture.
"""

from typing import Literal

from hocket._data.trace import Trace
from hocket.view.composing import compose
from hocket.view.mermaid import to_mermaid
from hocket.view.rendering import to_html, to_svg

Format = Literal["html", "svg", "mermaid"]


def render(trace: Trace, form: Format = "html", every_step: bool = False) -> str:
    """A page holds every step in any case. The other formats show the key ones by default."""
    composed = compose(trace)
    if form == "html":
        return to_html(composed)
    diagram = composed.run.full if every_step else composed.run.key
    return to_svg(composed, diagram) if form == "svg" else to_mermaid(diagram)
