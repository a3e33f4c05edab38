"""A proof's graph of states, as JSON or as Graphviz's DOT."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hocket._boundary import ask
from hocket._data.errors import Refused
from hocket._data.schedule import Schedule
from hocket._data.text import describe, printable, shorten
from hocket._data.trace import write_whole
from hocket._engine import Run, Strand, by_place, error_text, uncontrolled, user_line
from hocket._search.proof.graph import START, Graph

FORMAT, VERSION = "hocket-states", 1
_ENDS = "\0"  # In the label of a move, before how it ends the run.


def name_of(run: Run, strand: Strand) -> str:
    return str(
        run.loop.name_of(strand.task) if strand.task else getattr(strand, "label", strand.kind)
    )


def move_of(run: Run, name: str, route: Schedule) -> str:
    choices = [it for it in route if type(it) is int]
    label = f"{name} {choices}".lstrip() if choices else name
    if run.ending is None or run.ending.kind == "abandoned":
        return label
    verb = "fails with" if run.ending.failed else "returns"
    return f"{label}{_ENDS}{verb} {shorten(run.ending.message, 200)}"


def label_of(run: Run) -> str:
    """What `hocket.show` gives, or else where each task stands. It is JSON."""
    if run.shown is None:
        tasks = sorted(run.strands.tasks.values(), key=by_place)
        lines = (user_line(run.loop.frames_of(it.task)) for it in tasks)
        pairs = [
            (name_of(run, it), at.short if at else "") for it, at in zip(tasks, lines, strict=True)
        ]
        return json.dumps(pairs)
    try:
        with uncontrolled():
            return json.dumps(
                [(str(name), describe(it, 200, str)) for name, it in run.shown().items()]
            )
    except Exception as error:
        run.refuse(f"the function given to hocket.show raised {error_text(error)}")


def write(graph: Graph, path: Path, target: str, is_whole: bool) -> None:
    data = {"format": FORMAT, "version": VERSION, "target": target, "complete": is_whole}
    data |= _as_data(graph)
    text = json.dumps(data) if path.suffix.lower() == ".json" else "\n".join(_as_dot(data))
    try:
        ask(write_whole, path, f"{text}\n".encode())
    except OSError as error:
        raise Refused(f"The graph cannot be written to {path}: {error.strerror}.") from None


def _as_data(graph: Graph) -> dict[str, Any]:
    numbers: dict[object, int] = {state: number for number, state in enumerate(graph.untried)}
    states: list[dict[str, Any]] = [
        {"id": number, "shows": json.loads(graph.vertices[it].label or "[]")}
        for number, it in enumerate(graph.untried)
    ]
    states[numbers[START]]["start"] = True
    moves = []
    for source, edges in graph.edges.items():
        for edge in edges.values():
            label, _, ending = edge.label.partition(_ENDS)
            if (key := edge.target or ending) not in numbers:
                numbers[key] = len(states)
                states.append({"id": len(states), "shows": [], "end": ending or "is cut off"})
            moves.append({"from": numbers[source], "to": numbers[key], "by": label})
    return {"states": states, "moves": moves}


def _as_dot(data: dict[str, Any]) -> Iterator[str]:
    yield f"// {FORMAT} {VERSION}"
    yield f"digraph {_quoted(data['target'])} {{"
    yield "  node [shape=box];"
    for state in data["states"]:
        lines = [f"{name}: {value}" if value else name for name, value in state["shows"]]
        style = ", peripheries=2" if "end" in state else ", shape=point" * ("start" in state)
        yield f"  {state['id']} [label={_quoted(*lines or [state.get('end', '')])}{style}];"
    for move in data["moves"]:
        yield f"  {move['from']} -> {move['to']} [label={_quoted(move['by'])}];"
    yield "}"


def _quoted(*lines: str) -> str:
    escaped = (printable(it).replace("\\", "\\\\").replace('"', '\\"') for it in lines)
    return '"' + "\\n".join(it.replace("&", "&amp;") for it in escaped) + '"'
