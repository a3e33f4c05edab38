"""Whose code a module is, which decides how far the walker goes into it."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from types import FunctionType, MethodType
from typing import Any, Literal

# The state of a library is undone like the program's own, but is never a reason to refuse.
# That of the machinery is left alone.
Owner = Literal["program", "library", "machinery"]

_TEST_TOOLS = frozenset(
    {"_pytest", "pytest", "pluggy", "pytest_trio", "xdist", "hypothesis", "coverage"}
)
_MACHINERY = _TEST_TOOLS | {
    *("hocket", "hocket_actors", "hocket_scenarios"),
    *("trio", "anyio", "sniffio", "outcome", "attr", "attrs", "typing_extensions"),
}
_STANDARD = os.path.join(sysconfig.get_path("stdlib"), "")
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (*site.getsitepackages(), site.getusersitepackages())
    if folder
)


def is_tool(module: str) -> bool:
    """Whether it runs the program, so that its objects are no part of the program's state."""
    package = module.partition(".")[0]
    return package in _TEST_TOOLS or (
        package == "hocket" and not module.startswith("hocket._program")
    )


@lru_cache(maxsize=10_000)
def _owner(module: str, file: str | None) -> Owner:
    package = module.partition(".")[0]
    if package in _MACHINERY:
        return "machinery"
    if file is None:
        return "machinery" if package in sys.stdlib_module_names else "program"
    if file.startswith(_INSTALLED):
        return "library"
    return "machinery" if file.startswith(_STANDARD) else "program"


class Owners:
    """The package that holds the target is the program's own, even if it is installed."""

    def __init__(self, targets: Iterable[object]) -> None:
        self._modules: set[str] = set()
        self._packages: set[str] = set()
        for target in targets:
            while isinstance(target, partial | MethodType):
                target = target.func if isinstance(target, partial) else target.__func__
            if not isinstance(target, FunctionType) or not (module := target.__module__):
                continue
            package = module.partition(".")[0]
            if package not in _MACHINERY and package not in sys.stdlib_module_names:
                self._packages.add(package)
            elif module.rpartition(".")[2].startswith("test_"):  # Such as Trio's own tests.
                self._modules.add(module)

    def of_globals(self, names: Mapping[str, Any]) -> Owner:
        module, file = str(names.get("__name__")), names.get("__file__")
        if module in self._modules or module.partition(".")[0] in self._packages:
            return "program"
        return _owner(module, file if isinstance(file, str) else None)

    def of_module(self, module: object) -> Owner:
        names = getattr(sys.modules.get(str(module)), "__dict__", None)
        return self.of_globals(names or {"__name__": module})
