"""One object, and the callers that make calls on it."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from inspect import isawaitable
from typing import Any

import attrs

from hocket._data.text import describe
from hocket._loops.crew import Crew
from hocket._program.calls import cancellable, note
from hocket._program.objects.results import Raised, as_it_is_now, equals_only_itself

Operation = str | Callable[..., Any]
Call = Sequence[Any]  # An operation, and then its arguments.
PATIENCE = 3600.0  # A call that has not returned after so many virtual seconds is blocked.


@attrs.frozen(repr=False)
class Earlier:
    """An argument that is the latest result of `operation` that its caller has not yet passed on.

    If there is none, the call is left out.
    """

    operation: Operation

    def __repr__(self) -> str:
        return f"hocket.Earlier({source_of(self.operation)})"


class Keywords(dict[str, Any]):
    """As the last of a call's arguments, it gives those that are passed by name."""

    def __repr__(self) -> str:
        return f"hocket.Keywords({', '.join(f'{name}={it!r}' for name, it in self.items())})"


def apart(arguments: Sequence[Any]) -> tuple[Sequence[Any], Keywords]:
    has_names = bool(arguments) and isinstance(arguments[-1], Keywords)
    return (arguments[:-1], arguments[-1]) if has_names else (arguments, Keywords())


def wanted_by(arguments: Sequence[Any]) -> list[Operation]:
    """The operations whose earlier results these arguments are."""
    positional, named = apart(arguments)
    return [it.operation for it in (*positional, *named.values()) if isinstance(it, Earlier)]


def bound(subject: object, operation: Operation) -> Any:
    if not isinstance(operation, str):
        return partial(operation, subject)
    if operation.startswith("."):
        return lambda: getattr(subject, operation[1:])
    return getattr(subject, operation, None)


@attrs.define(eq=False)
class Attempt:
    """A call, and what became of it. Its moments count the session's starts and ends of calls."""

    caller: int
    call: Call
    began: int | None = None
    ended: int | None = None
    result: object = None
    was_cancelled: bool = False

    def precedes(self, other: "Attempt") -> bool:
        return self.ended is not None and other.began is not None and self.ended < other.began

    @property
    def text(self) -> str:
        positional, named = apart(self.call[1:])
        texts = [describe(it, 40) for it in positional]
        texts += [f"{name}={describe(it, 40)}" for name, it in named.items()]
        name = name_of(self.call[0])
        return name if name.startswith(".") else f"{name}({', '.join(texts)})"

    @property
    def outcome(self) -> str:
        if self.ended is None or self.was_cancelled:
            return "is cancelled" if self.was_cancelled else "never returns"
        if isinstance(self.result, Raised):
            return f"raises {self.result.kind.__name__}"
        return f"-> {describe(self.result, 40)}"

    def __repr__(self) -> str:
        return f"{self.text} {self.outcome}"


@attrs.frozen
class Batch:
    """Calls that one caller makes in a row, once it may."""

    attempts: Sequence[Attempt]
    go: Any
    done: Any
    races: bool


class Session:
    def __init__(self, crew: Crew, subject: object, may_cancel: bool = False) -> None:
        self.crew, self.subject, self._may_cancel = crew, subject, may_cancel
        self._moments = 0
        self._batches: list[Batch] = []
        self._is_over, self._over = False, crew.event()

    def batch(self, attempts: Sequence[Attempt], races: bool = False) -> Batch:
        self._batches.append(batch := Batch(attempts, self.crew.event(), self.crew.event(), races))
        return batch

    def start(self, name: str, batches: Sequence[Batch]) -> None:
        """One task or thread makes them all, as a lock may know its owner."""

        async def work() -> None:
            results: dict[Operation, list[object]] = defaultdict(list)
            for batch in batches:
                if not (batch.races or self._is_over):
                    await self.crew.wait(batch.go)
                for attempt in batch.attempts:
                    if not self._is_over:
                        await self._make(attempt, results, batch.races)
                batch.done.set()
            await self.crew.wait(self._over)  # Or another thread might get this one's identity.

        self.crew.start(work, name)

    async def settle(self, batches: Sequence[Batch]) -> None:
        for batch in batches:
            if not batch.done.is_set():
                await self.crew.wait(batch.done, PATIENCE)

    def end(self) -> None:
        self._is_over = True
        self._over.set()
        for batch in self._batches:
            batch.go.set()

    async def _make(
        self, attempt: Attempt, results: dict[Operation, list[object]], races: bool
    ) -> None:
        operation, *given = attempt.call
        wanted = wanted_by(given)
        if any(len(results[it]) < wanted.count(it) for it in wanted):
            return

        def value_of(it: object) -> object:
            return results[it.operation].pop() if isinstance(it, Earlier) else _own(it)

        positional, named = apart(given)
        args, kwargs = [*map(value_of, positional)], {k: value_of(it) for k, it in named.items()}
        if races:
            await self.crew.dawdle()
        attempt.began = self._moments = self._moments + 1
        has_ended, result = False, None
        with cancellable() if races and self._may_cancel else nullcontext():
            try:
                result = await awaited(bound(self.subject, operation)(*args, **kwargs))
                if not attempt.was_cancelled:  # As one is whose effect alone is repeated.
                    results[operation].append(result)
            except Exception as error:
                result = Raised(type(error))
            has_ended = True
        if not self._is_over:
            attempt.ended = self._moments = self._moments + 1
            attempt.result = as_it_is_now(result)
            attempt.was_cancelled |= not has_ended
            if races:
                note(attempt)


async def awaited(value: Any) -> Any:
    return await value if isawaitable(value) else value


def _own(argument: object) -> object:
    """The object may change what it is given, but one that equals only itself must stay itself."""
    return argument if equals_only_itself(argument) else copy.deepcopy(argument)


def name_of(thing: object) -> str:
    return thing if isinstance(thing, str) else getattr(thing, "__name__", None) or repr(thing)


def source_of(thing: object) -> str:
    if type(thing) is tuple:
        return f"({', '.join(map(source_of, thing))}{',' * (len(thing) == 1)})"
    if type(thing) is list:
        return f"[{', '.join(map(source_of, thing))}]"
    return name_of(thing) if callable(thing) else repr(thing)
