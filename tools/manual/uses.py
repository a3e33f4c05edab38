"""Finds the running example of each entry of the API pages. `python -m manual.uses` lists the gaps.

An example uses what it names, and the types that it must then handle: those of a function's result
and required arguments, a class's bases, and those of the members that it mentions. A member may
fall back on the example of its class, and an event, an error or an operation on one of its family.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import NoneType, UnionType
from typing import ForwardRef, Union, get_args, get_origin

import attrs
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

from hocket_actors import events
from manual import ROOT

DOCS = ROOT / "docs"
MARKDOWN = MarkdownIt("commonmark").enable("table").use(anchors_plugin, max_level=3)
_FAMILY_MODULES = (events.__name__, "hocket_scenarios.model.operations")


@attrs.frozen
class Example:
    page: Path
    anchor: str  # That of its section's heading.
    named: frozenset[str]  # The entries that it names.
    used: frozenset[str]  # Those, and the types that it handles.
    members: frozenset[str]  # The attributes that it mentions, and the methods that it defines.


@cache
def entries() -> dict[str, object]:
    """All that the API pages document, members apart, by its full name."""
    text = "".join(page.read_text("utf-8") for page in sorted(DOCS.glob("api*.md")))
    found = {}
    for module in map(import_module, re.findall(r"automodule:: (\S+)", text)):
        own = [
            name
            for name, it in vars(module).items()
            if not name.startswith("_") and callable(it) and it.__module__ == module.__name__
        ]
        for name in getattr(module, "__all__", own):
            found[f"{module.__name__}.{name}"] = getattr(module, name)
    return found


def examples_in(pages: Iterable[Path]) -> list[Example]:
    return [_example(page, anchor, code) for page in pages for anchor, code in _running(page)]


@cache
def examples() -> list[Example]:
    """Those of the manual, in the order of its table of contents."""
    contents = re.findall(r"([\w-]+)>?$", (DOCS / "index.md").read_text("utf-8"), re.MULTILINE)
    place = {DOCS / f"{name}.md": number for number, name in enumerate(contents)}
    pages = sorted(DOCS.rglob("*.md"), key=lambda page: (place.get(page, len(contents)), page))
    return examples_in(pages)


def example_of(name: str, among: Sequence[Example]) -> Example | None:
    """The closest example of an entry or a member, and of equally close ones the first."""
    owner, _, member = name.rpartition(".")
    if name not in entries():
        mentions = (it for it in among if owner in it.used and member in it.members)
        return next(mentions, None) or (example_of(owner, among) if owner else None)
    family = _family(entries()[name])
    kin = {other for other, it in entries().items() if family and _family(it) == family}
    closest_first = [
        *(it for it in among if name in it.named),
        *(it for it in among if name in it.used),
        *(it for it in among if kin & it.used),
    ]
    return closest_first[0] if closest_first else None


def lacking() -> list[str]:
    return [name for name in entries() if example_of(name, examples()) is None]


def _running(page: Path) -> Iterator[tuple[str, str]]:
    """Each block of Python that `make examples` runs, after the anchor of its section."""
    tokens = MARKDOWN.parse(page.read_text("utf-8"))
    anchor = ""
    for number, token in enumerate(tokens):
        if token.type == "heading_open":
            anchor = str(token.attrs.get("id", anchor))
        elif token.info == "python":
            later = "".join(
                it.content for it in tokens[number + 1 :] if it.info in ("python", "console")
            )
            saved = re.match(r"# (\S+)\.py\n", token.content)
            is_tested = saved and saved[1].startswith("test_") and "$ pytest" in later
            if not saved or is_tested or re.search(rf"\b{re.escape(saved[1])}\b", later):
                yield anchor, token.content


def _example(page: Path, anchor: str, code: str) -> Example:
    nodes = list(ast.walk(ast.parse(code)))
    imported: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            imported |= {it.asname or it.name: f"{node.module}.{it.name}" for it in node.names}
        elif isinstance(node, ast.Import):
            imported |= {it.asname: it.name for it in node.names if it.asname}
    named: set[str] = set()
    members: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            first, *rest = ast.unparse(node).split(".")
            named.add(".".join([imported.get(first, first), *rest]))
            members.update(rest[-1:])
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            members.add(node.name)
    named &= entries().keys()
    used, fresh = set(named), set(named)
    while fresh:
        fresh = {handled for name in fresh for handled in _handled(name, members)} - used
        used |= fresh
    return Example(page, anchor, frozenset(named), frozenset(used), frozenset(members))


def _handled(name: str, members: set[str]) -> Iterator[str]:
    """The entries whose values pass through code that uses this one, and these members of it."""
    it = entries()[name]
    annotations = list(_of_call(it))
    for base in it.__mro__ if inspect.isclass(it) else ():
        fields = inspect.get_annotations(base)
        annotations.append(base)
        annotations += [fields[member] for member in members & fields.keys()]
        for member in members & vars(base).keys():
            annotations += _of_call(getattr(vars(base)[member], "fget", vars(base)[member]))
    while annotations:
        annotation = annotations.pop()
        if isinstance(annotation, ForwardRef):
            annotation = annotation.__forward_arg__
        if isinstance(annotation, str):
            home = vars(import_module(it.__module__))
            package = name.partition(".")[0]
            annotations += [
                home.get(word, entries().get(f"{package}.{word}"))
                for word in re.findall(r"\b[A-Z][a-z]\w*", annotation)
            ]
        elif getattr(annotation, "__module__", "builtins") != "builtins":
            yield from (other for other, value in entries().items() if value == annotation)
        annotations += _parts(annotation)


def _parts(annotation: object) -> list[object]:
    """The types within it. Of several alternatives, none need be the one that is used."""
    if isinstance(annotation, list):
        return annotation
    parts = [part for part in get_args(annotation) if part is not NoneType]
    return [] if get_origin(annotation) in (Union, UnionType) and len(parts) > 1 else parts


def _of_call(function: object) -> list[object]:
    """The annotations of its result and its required arguments."""
    if not inspect.isfunction(function):
        return []
    signature = inspect.signature(function)
    required = [it.annotation for it in signature.parameters.values() if it.default is it.empty]
    return [signature.return_annotation, *required]


def _family(it: object) -> object:
    if not inspect.isclass(it):
        return None
    if issubclass(it, events.Event):
        return events.__name__
    if issubclass(it, Exception):
        return [base for base in it.__mro__ if base.__module__.startswith("hocket")][-1]
    return it.__module__ if it.__module__ in _FAMILY_MODULES else None


if __name__ == "__main__":
    sys.exit("\n".join(lacking()) or 0)
