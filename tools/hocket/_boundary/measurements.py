"""Carries the lines that coverage.py saw in a child to its parent. A child never saves them."""

import sys
from typing import Any

Lines = dict[str, set[Any]]


def _data() -> Lines | None:
    module = sys.modules.get("coverage")
    running = module and hasattr(module, "Coverage") and module.Coverage.current()
    return getattr(getattr(running, "_collector", None), "data", None)


def forget() -> None:
    for lines in (_data() or {}).values():
        lines.clear()


def taken() -> Lines:
    return {file: set(lines) for file, lines in list((_data() or {}).items()) if lines}


def add(taken: Lines | None) -> None:
    if taken and (data := _data()) is not None:
        for file, lines in taken.items():
            data.setdefault(file, set()).update(lines)
