"""Tells from a program's code and objects whether its runs could leave what no look would show."""

import re
import sys
from collections.abc import Iterable, Set
from types import BuiltinFunctionType, FunctionType, ModuleType

from hocket._cpython.bytecode import attributes_in, mentions_in
from hocket._state.reach import Reach

# What these change is looked at, or else never matters in a child.
_HARMLESS = frozenset(
    f"{module}.{name}"
    for module in ("warnings", "py_warnings")
    for name in ("catch_warnings", "simplefilter", "filterwarnings", "resetwarnings")
) | {"atexit.register", "atexit.unregister"}
_IN_NO_FACET = frozenset({"__class__", "__code__", "__bases__"})
_SETTER = re.compile(
    r"(set|reset|add|register|unregister|install|enable|disable|clear)(_\w+|[A-Z]\w+)?"
    r"|(set|reset)(?!attr|item)\w+|\w*(filter|filterwarnings|Config)"
    r"|umask|nice|signal|alarm|tzset|freeze|putenv|unsetenv|pickle|\w+_limit|catch_warnings"
)
_CALLABLE = (FunctionType, BuiltinFunctionType, type)
_PURE = frozenset({"builtins", "operator", "_operator", "fnmatch", "ast", "dataclasses"})


def setters_among(held: Iterable[object], mentioned: Set[str]) -> set[str]:
    """Such as "socket.setdefaulttimeout", of those that the program's own code names."""
    wanted = set(filter(_SETTER.fullmatch, mentioned))
    found = []
    for it in held:
        if type(it) is ModuleType:
            names = vars(it)
            functions = [name for name in wanted.intersection(names) if callable(names[name])]
            found += [(it.__name__, name) for name in functions]
        elif type(it) in _CALLABLE:
            module, name = getattr(it, "__module__", None), getattr(it, "__qualname__", "")
            found += [(module, name)] if module and _SETTER.fullmatch(name) else []
    return {
        f"{module.lstrip('_')}.{name}"
        for module, name in found
        if module.partition(".")[0] in sys.stdlib_module_names and module not in _PURE
    }


def unseen_changes(reach: Reach) -> str:
    """How they could, as a clause. It is empty if they could not."""
    if unseen := reach.unseen:
        return f"the program shares an object of type {min(unseen)}"
    codes = [function.__code__ for function in reach.functions]
    mentioned = set[str]().union(*(mentions_in(code).names for code in codes))
    # A function that only a library has imported is that library's to call.
    held = [
        it
        for number, it in enumerate(reach.objects.values())
        if number < reach.own or type(it) not in _CALLABLE or it.__name__ in mentioned  # type: ignore[attr-defined]
    ]
    named = {it.rpartition(".")[2] for it in setters_among(held, mentioned) - _HARMLESS}
    if named and (calls := setters_among(held, attributes_in(codes, named)) - _HARMLESS):
        return f"the program calls {min(calls)}"
    if "__subclasses__" in mentioned:  # Which lists the classes of earlier runs too.
        return "the program calls __subclasses__"
    if "modules" in mentioned and any(it is sys or it is sys.modules for it in held):
        return "the program uses sys.modules"
    if stored := attributes_in(codes, mentioned & _IN_NO_FACET, stored=True):
        return f"the program assigns to {min(stored)}"
    return ""


def rebinds_functions(reach: Reach) -> bool:
    codes = [function.__code__ for function in reach.functions]
    has_defaults = not reach.names.isdisjoint(("__defaults__", "__kwdefaults__"))
    return has_defaults or bool(attributes_in(codes, {"__dict__"}, stored=True))
