"""Checks a concurrent history against a sequential model (Wing and Gong's search)."""

import copy
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

import attrs

from hocket._data.text import describe
from hocket._program.calls import always, note, writes

State = TypeVar("State")
T = TypeVar("T")


@attrs.define
class _Call:
    operation: object
    follows: int  # Bit i is set if call i had returned when this one began.
    returned: bool = False
    result: object = None

    def __str__(self) -> str:
        result = describe(self.result, 60) if self.returned else "unknown"
        return f"{describe(self.operation, 60)} -> {result}"


class History(Generic[State]):
    """The calls made on one concurrent object.

    `apply(state, operation)` is the model. It returns the next state and the result, and gets
    its own copy of the state, which it may change. States are compared with `==`.
    """

    def __init__(self, initial: State, apply: Callable[[State, Any], tuple[State, object]]) -> None:
        self._initial = copy.deepcopy(initial)
        self._apply = apply
        self._calls: list[_Call] = []
        self._returned = 0

    async def record(self, operation: object, call: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Awaits `call(*args)`. If it raises or is cancelled, it may or may not have happened."""
        writes("hocket.History")
        position = len(self._calls)
        entry = _Call(operation, self._returned)
        self._calls.append(entry)
        result = await call(*args)
        writes("hocket.History")
        entry.returned, entry.result = True, copy.deepcopy(result)
        self._returned |= 1 << position
        note(entry)
        return result

    def check(self, name: str = "linearizable") -> None:
        """Fails the run unless some order of the calls, true to real time, fits the model."""
        writes("hocket.History")
        if not self._linearizable():
            calls = "; ".join(map(str, self._calls))
            always(name, False, f"no order of these calls fits the model: {calls}")

    def _linearizable(self) -> bool:
        seen: dict[int, list[State]] = {}
        stack = [(0, self._initial)]
        while stack:
            placed, state = stack.pop()
            if not self._returned & ~placed:
                return True
            for position, call in reversed(list(enumerate(self._calls))):
                if placed >> position & 1 or call.follows & ~placed:
                    continue
                after, result = self._apply(copy.deepcopy(state), call.operation)
                if call.returned and result != call.result:
                    continue
                states = seen.setdefault(placed | 1 << position, [])
                if after not in states:
                    states.append(after)
                    stack.append((placed | 1 << position, after))
        return False
