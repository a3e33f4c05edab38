"""The interface of a results file's format, and JSON Lines."""

import json
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from hocket._sweep.rows import Row, is_number


class Unreadable(Exception):
    """The message says what is wrong, as a clause."""


class Sheet:
    """A file's lines. Those that were read are kept as they are, whoever wrote them."""

    _lines: list[Any]

    def __init__(self, text: str, targets: Collection[str]) -> None:
        """Drops a last line that was cut short while a row of one of `targets` was written."""

    def stamped(self) -> Iterator[tuple[int, str]]:
        """The number of each line that has a `cell`, from 1, with that."""
        raise NotImplementedError

    def row(self, line: int) -> Row:
        raise NotImplementedError

    def add(self, row: Row) -> str | None:
        """Returns the text to append, or None if the whole file must be written again."""
        raise NotImplementedError

    def sort_last(self, order: list[int]) -> None:
        """Rearranges the rows that were added last: `order` has their present positions."""
        last = self._lines[-len(order) :]
        self._lines[-len(order) :] = [last[position] for position in order]

    def text(self) -> str:
        raise NotImplementedError


class JsonLines(Sheet):
    def __init__(self, text: str, targets: Collection[str]) -> None:
        *self._lines, last = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        start = '{"target": '
        if _parsed(last) is not None or not (last.startswith(start) or start.startswith(last)):
            self._lines.append(last)
        for number, line in enumerate(self._lines, 1):
            if line.strip() and _parsed(line) is None:
                raise Unreadable(f"line {number:,} is not a JSON object")
        if any(map(str.strip, self._lines)) and not any(self.stamped()):
            raise Unreadable("it has no `cell` keys, so it does not hold a sweep's results")

    def stamped(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(self._lines, 1):
            if isinstance(cell := (_parsed(line) or {}).get("cell"), str):
                yield number, cell

    def row(self, line: int) -> Row:
        row = _parsed(self._lines[line - 1]) or {}
        for name, value in row.items():
            if is_number(name) and isinstance(value, str):
                with suppress(ValueError):  # It is then refused by name.
                    row[name] = float(value) if value else None
        return row

    def add(self, row: Row) -> str:
        self._lines.append(json.dumps({name: _as_json(value) for name, value in row.items()}))
        return f"{self._lines[-1]}\n"

    def text(self) -> str:
        return "".join(f"{line}\n" for line in self._lines)


def _as_json(value: object) -> object:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _parsed(line: str) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
