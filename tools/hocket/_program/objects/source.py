"""Calls as Python source, for a test to paste and for a trace."""

import ast
import builtins
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import attrs

from hocket._data.errors import Refused
from hocket._data.text import describe
from hocket._engine import globals_of
from hocket._program.objects.calling import Calls
from hocket._program.objects.session import Earlier, Keywords, source_of

_MARKERS: dict[str, Any] = {"hocket.Earlier": Earlier, "hocket.Keywords": Keywords}
_FIRST = ("subject", "set_up", "before", "callers", "after")


def arguments_of(calls: Calls) -> dict[str, str]:
    """Without the factory."""
    values = dict.fromkeys(_FIRST) | attrs.asdict(calls, recurse=False)
    del values["factory"]
    return {name: source_of(it) for name, it in values.items() if it or name == "callers"}


def as_text(calls: Calls) -> str | None:
    """None unless it is all literals, and names that the factory's module has."""
    text = ", ".join(f"{name!r}: {value}" for name, value in arguments_of(calls).items())
    with suppress(Exception):  # As comparing an argument may raise anything.
        again = from_text(calls.factory, f"{{{text}}}")
        if all(getattr(again, it) == getattr(calls, it) for it in arguments_of(calls)):
            return f"{{{text}}}"
    return None


def from_text(factory: Any, text: object) -> Calls:
    names = {**vars(builtins), **globals_of(getattr(factory, "__module__", ""))}
    try:
        return Calls(factory, **_value(ast.parse(str(text), mode="eval").body, names))
    except (ValueError, SyntaxError, TypeError, KeyError):
        raise Refused(f"The trace's calls cannot be read: {describe(text, 80)}.") from None


def _value(node: ast.expr, names: Mapping[str, object]) -> Any:
    """Nothing is called but the two markers."""
    match node:
        case ast.Name(name):
            return names[name]
        case ast.List(items) | ast.Tuple(items):
            return (list if type(node) is ast.List else tuple)(_value(it, names) for it in items)
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {ast.literal_eval(key or node): _value(it, names) for key, it in pairs}
        case ast.Call(ast.Attribute() as marker, args, keywords):
            named = {str(it.arg): _value(it.value, names) for it in keywords}
            return _MARKERS[ast.unparse(marker)](*(_value(it, names) for it in args), **named)
    return ast.literal_eval(node)
