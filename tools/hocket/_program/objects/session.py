"""One object, and the callers that make calls on it."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, nullcontext
from functools import partial
from inspect import isasyncgen, isawaitable
from itertools import islice
from typing import Any

import attrs

from hocket._data.text import describe
from hocket._loops.crew import Crew
from hocket._program.calls import cancellable, note
from hocket._program.objects.results import Raised, as_it_is_now, equals_only_itself

Operation = str | Callable[..., Any]
Call = Sequence[Any]  # An operation, and then its arguments.
PATIENCE = 3600.0  # A call that has not returned after so many virtual seconds is blocked.
_MOST_ITEMS = 100  # An iterator may be endless.
_PLAIN_ITERATORS = ("builtins", "itertools", "collections", "_collections")  # A file is not one.
Observer = Callable[[Operation, str], None]
AWAITS, RETURNS, BEGINS = "awaits", "returns", "begins"


@attrs.frozen(repr=False)
class Earlier:
    """An argument that is the latest result of `operation` that its caller has not yet passed on.

    With `nth`, it is that result, from 1, among the calls made in turn, and any caller may use it
    any number of times. If there is no such result, the call is left out.
    """

    operation: Operation
    nth: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(1))
    )

    def __repr__(self) -> str:
        nth = f", nth={self.nth}" if self.nth else ""
        return f"hocket.Earlier({source_of(self.operation)}{nth})"


class Keywords(dict[str, Any]):
    """As the last of a call's arguments, it gives those that are passed by name."""

    def __repr__(self) -> str:
        return f"hocket.Keywords({', '.join(f'{name}={it!r}' for name, it in self.items())})"


def apart(arguments: Sequence[Any]) -> tuple[Sequence[Any], Keywords]:
    has_names = bool(arguments) and isinstance(arguments[-1], Keywords)
    return (arguments[:-1], arguments[-1]) if has_names else (arguments, Keywords())


def wanted_by(arguments: Sequence[Any]) -> list[Earlier]:
    positional, named = apart(arguments)
    return [it for it in (*positional, *named.values()) if isinstance(it, Earlier)]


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
    is_passed_on: bool = False  # Whether its result must be left as it is, for another call.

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
    def __init__(
        self,
        crew: Crew,
        subject: object,
        may_cancel: bool = False,
        observe: Observer = lambda *_: None,
    ) -> None:
        self._observe = observe
        self._shared: dict[Operation, list[object]] = defaultdict(list)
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
        for it in wanted:
            at_hand = (self._shared if it.nth else results)[it.operation]
            if len(at_hand) < (it.nth or wanted.count(it)):
                return

        def value_of(it: object) -> object:
            if not isinstance(it, Earlier):
                return _own(it)
            return self._shared[it.operation][it.nth - 1] if it.nth else results[it.operation].pop()

        positional, named = apart(given)
        args, kwargs = [*map(value_of, positional)], {k: value_of(it) for k, it in named.items()}
        if races:
            await self.crew.dawdle()
        attempt.began = self._moments = self._moments + 1
        has_ended, result = False, None
        self._observe(operation, BEGINS)
        with cancellable() if races and self._may_cancel else nullcontext():
            try:
                result = bound(self.subject, operation)(*args, **kwargs)
                if isawaitable(result) or isasyncgen(result):
                    self._observe(operation, AWAITS)
                result = await awaited(result)
                if not attempt.is_passed_on:
                    result = await _drained(result)
                if not attempt.was_cancelled:  # As one is whose effect alone is repeated.
                    results[operation].append(result)
                    if attempt.caller == 0:
                        self._shared[operation].append(result)
            except Exception as error:
                result = Raised(type(error))
            has_ended = True
        if not self._is_over:
            attempt.ended = self._moments = self._moments + 1
            attempt.result = as_it_is_now(result)
            attempt.was_cancelled |= not has_ended
            if has_ended:
                self._observe(operation, attempt.outcome if isinstance(result, Raised) else RETURNS)
            if races:
                note(attempt)


async def awaited(value: Any) -> Any:
    return await value if isawaitable(value) else value


async def _drained(value: Any) -> Any:
    """A generator does its work, and shows what it found, only as it is read."""
    if isasyncgen(value):
        items: list[object] = []
        async with aclosing(value):
            async for item in value:
                items.append(item)
                if len(items) == _MOST_ITEMS:
                    break
        return items
    is_plain = type(value).__module__ in _PLAIN_ITERATORS and isinstance(value, Iterator)
    return list(islice(value, _MOST_ITEMS)) if is_plain else value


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
