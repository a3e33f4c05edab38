"""Tells from a program's code and objects whether its runs could leave what no look would show."""

import sys

from hocket._cpython.bytecode import attributes_in
from hocket._state.reach import Reach, names_in
from hocket._state.settings import setters_among

# What these change is looked at, or else never matters in a child.
_HARMLESS = frozenset(
    f"{module}.{name}"
    for module in ("warnings", "py_warnings")
    for name in ("catch_warnings", "simplefilter", "filterwarnings", "resetwarnings")
) | {"atexit.register", "atexit.unregister"}
_IN_NO_FACET = frozenset({"__class__", "__code__", "__bases__"})


def unseen_changes(reach: Reach) -> str:
    """How they could, as a clause. It is empty if they could not."""
    if unseen := reach.unseen:
        return f"the program shares an object of type {min(unseen)}"
    codes = [function.__code__ for function in reach.functions]
    held, mentioned = reach.objects.values(), set[str]().union(*map(names_in, codes))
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
