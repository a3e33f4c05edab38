"""Pickles closures so that they behave in a worker just as they do here.

cloudpickle alone forgets a function's file, by which failures are told apart. It also gives a
closure private copies of its module's globals and of variables that it shares with other closures.
"""

import importlib
import io
import marshal
import sys
from types import CellType, CodeType, FunctionType
from typing import Any

import cloudpickle

_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__")


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is CellType and value != CellType():
            # Filled afterwards, as a closure may refer to itself.
            return _empty_cell, (), [value.cell_contents], None, None, _fill
        if type(value) is FunctionType and (module := _module_of_closure(value)):
            # pytest's rewritten asserts need globals that a plain import lacks.
            added = {name: it for name, it in value.__globals__.items() if name.startswith("@")}
            state = {name: getattr(value, name) for name in _ATTRIBUTES} | vars(value)
            arguments = (value.__code__, module, added, value.__closure__)
            return _closure, arguments, state, None, None, _set_attributes
        return super().reducer_override(value)


def _module_of_closure(function: FunctionType) -> str | None:
    name: str = function.__globals__.get("__name__", "__main__")
    importable = getattr(sys.modules.get(name), "__dict__", None) is function.__globals__
    return name if importable and name != "__main__" and "<" in function.__qualname__ else None


def _empty_cell() -> CellType:
    return CellType()


def _fill(cell: CellType, contents: list[object]) -> None:
    cell.cell_contents = contents[0]


def _closure(
    code: CodeType, module: str, added: dict[str, object], cells: tuple[CellType, ...] | None
) -> FunctionType:
    names = vars(importlib.import_module(module))
    names.update(added)
    return FunctionType(code, names, closure=cells)


def _set_attributes(function: FunctionType, state: dict[str, object]) -> None:
    for name, value in state.items():
        setattr(function, name, value)
