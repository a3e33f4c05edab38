"""The program's own code, given its target. That decides how far the walker goes into a module."""

from collections.abc import Iterable, Mapping
from functools import partial
from types import FunctionType, MethodType
from typing import Any, Literal

from hocket._engine import globals_of, whose

# The state of a library is undone like the program's own, but is never a reason to refuse.
# That of the machinery is left alone.
Ownership = Literal["program", "library", "machinery"]


class Owners:
    """The package that holds the target is the program's own, even if it is installed."""

    def __init__(self, targets: Iterable[object]) -> None:
        self._own: set[str] = set()  # Packages, or single modules.
        for target in targets:
            while isinstance(target, partial | MethodType):
                target = target.func if isinstance(target, partial) else target.__func__
            if not isinstance(target, FunctionType) or not (module := target.__module__):
                continue
            if whose(globals_of(module)).is_watched:
                self._own.add(module.partition(".")[0])
            elif module.rpartition(".")[2].startswith("test_"):  # Such as Trio's own tests.
                self._own.add(module)

    def of_globals(self, names: Mapping[str, Any]) -> Ownership:
        module, owner = str(names.get("__name__")), whose(names).owner
        if owner == "program" or module in self._own or module.partition(".")[0] in self._own:
            return "program"
        return "library" if owner == "library" else "machinery"

    def of_module(self, module: object) -> Ownership:
        return self.of_globals(globals_of(module))
