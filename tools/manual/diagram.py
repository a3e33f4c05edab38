"""`make pictures`: draws the runtime's actors, and who sends what to whom, from their source."""

import ast
import inspect
import pkgutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from typing import Any, get_args

import hocket_actors
from hocket_actors.actor import Actor, Message
from manual import ROOT

PICTURE = ROOT / "docs/images/actors.svg"
_CALLERS = "Operations"

_STYLE = f"""
graph [nodesep=0.45, ranksep=0.25, pad=0.2]
node [shape=box, style=filled, fillcolor="#e9eef5", fontname="Helvetica-Bold", margin=0.15]
edge [fontname=Helvetica, fontsize=12, color="#46556a"]
{_CALLERS} [style=dashed, label="Each operation: spawn, send, load, evict, close, resume"]
"""


def traffic() -> dict[tuple[str, str], set[str]]:
    """The names of the messages, by sender and receiver. Replies are left out."""
    names = [
        found.name for found in pkgutil.walk_packages(hocket_actors.__path__, "hocket_actors.")
    ]
    modules = [import_module(name) for name in names if ".codex" not in name]
    actors = [actor for actor in Actor.__subclasses__() if actor.__module__ in names]
    sent = defaultdict(set)
    for module in modules:
        for node in ast.parse(inspect.getsource(module)).body:
            defined = vars(module).get(getattr(node, "name", ""))
            sender = defined.__name__ if defined in actors else _CALLERS
            for message in _messages_made(node, vars(module)):
                receiver = _receiver(message)
                sent[sender, receiver].add(message.__name__)
                for other in actors:  # One that has a handler too gets it forwarded.
                    if other.__name__ != receiver and hasattr(other, message.handler):
                        sent[receiver, other.__name__].add(message.__name__)
    return dict(sent)


def _messages_made(code: ast.AST, scope: dict[str, Any]) -> Iterator[type[Message[Any, Any]]]:
    calls = [node for node in ast.walk(code) if isinstance(node, ast.Call)]
    unsent = [call.args[0] for call in calls if ast.unparse(call.func).startswith("self.on_")]
    for node in calls:
        if isinstance(node.func, ast.Name) and node not in unsent:
            called = scope.get(node.func.id)
            if inspect.isclass(called) and issubclass(called, Message) and _receiver(called):
                yield called


def _receiver(message: type) -> str:
    """As in `Message["Mailbox", Reply]`. Empty for one that any actor takes."""
    return getattr(get_args(vars(message)["__orig_bases__"][0])[0], "__forward_arg__", "")


def draw() -> str:
    arrows = []
    for (sender, receiver), messages in sorted(traffic().items()):
        label = "".join(f"&nbsp;{name}\\l" for name in sorted(messages))
        arrows.append(f'{sender} -> {receiver} [label="{label}"]')
    source = "\n".join(["digraph actors {", _STYLE, *arrows, "}"])
    return subprocess.check_output(["dot", "-Tsvg"], input=source, encoding="utf-8")


if __name__ == "__main__":
    PICTURE.write_text(draw(), encoding="utf-8")
