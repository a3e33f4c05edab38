"""`hocket.Calls`: a program that makes given calls on an object, and checks their results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from inspect import signature
from typing import Any

import attrs

from hocket._cpython.private import GENERATOR_MANAGERS
from hocket._data.errors import Refused
from hocket._data.text import describe
from hocket._engine import Program, active
from hocket._loops import running_loop
from hocket._loops.crew import Crew, complete
from hocket._loops.outside import as_a_task
from hocket._program.calls import enabled_faults, explored, sometimes
from hocket._program.objects.making import fresh, refuse
from hocket._program.objects.oracle import Oracle
from hocket._program.objects.results import Compare, Incomparable, Raised
from hocket._program.objects.session import (
    Attempt,
    Call,
    Operation,
    Session,
    apart,
    awaited,
    bound,
    name_of,
    wanted_by,
)

Conflicts = type[Exception] | Sequence[type[Exception]]


def _as_several(conflicts: Conflicts) -> Sequence[type[Exception]]:
    return conflicts if isinstance(conflicts, Iterable) else [conflicts]


@attrs.frozen
class Calls:
    """A target that makes calls on a fresh object: some in turn, some at once, and more in turn.

    It fails unless some order of the same calls, made one at a time, gives the same results. A
    call is a tuple of an operation and its arguments. `explore_object` generates these.
    """

    factory: Callable[[], object]
    callers: Sequence[Sequence[Call]]
    before: Sequence[Call] = ()
    after: Sequence[Call] = ()
    threads: bool = False  #: Whether the callers are threads, and not tasks.
    model: Callable[[], object] | None = None
    invariant: Callable[[Any], object] | None = None
    compare: Compare | None = None
    #: Exceptions by which a busy object may refuse any call. That call must then have no effect.
    conflicts: Sequence[type[Exception]] = attrs.field(default=(), converter=_as_several)
    set_up: Sequence[Call] = ()  #: Calls on what `factory` makes, before `subject` is read from it.
    subject: str | None = None  #: The attribute that holds the object, as in a state machine.

    async def misfit(self) -> str:
        """Makes the calls within a program of your own. Returns what is wrong, or else ""."""
        why, attempts = await _judge(self)
        return why and f"{why}: {'; '.join(repr(it) for it in attempts if it.began)}"


class Observed(Calls):
    """Tells a search over many sets how each call went, by the cheapest way out of its child."""

    MARK = "@call:"

    def observe(self, operation: Operation, event: str) -> None:
        sometimes(f"{self.MARK}{event}:{name_of(operation)}")


def every_call(calls: Calls) -> list[Call]:
    return [call for row in (calls.before, *calls.callers, calls.after) for call in row]


def program_of(calls: Calls) -> Program:
    for call in every_call(calls):
        if not (isinstance(call, tuple) and call and (type(call[0]) is str or callable(call[0]))):
            raise Refused(f"A call is a tuple such as ('get', 1), not {describe(call, 60)}.")
    if not all(isinstance(it, type) and issubclass(it, Exception) for it in calls.conflicts):
        raise Refused(f"`conflicts` are classes of exception, not {describe(calls.conflicts, 60)}.")
    run = partial(_run, calls)
    return partial(as_a_task, complete, run) if calls.threads else run


async def _run(calls: Calls) -> None:
    why, attempts = await _judge(calls)
    if why:
        error = AssertionError(why)
        error.add_note("\n".join(_table(attempts)))
        raise error


async def _judge(calls: Calls) -> tuple[str, list[Attempt]]:
    loop = (active.run.loop if active.run else running_loop()).name.lower()
    kind: type[Crew] = (
        Crew if calls.threads else import_module(f"hocket._loops.{loop}.crew").TaskCrew
    )
    if "timers" in enabled_faults():
        refuse("under --faults timers any call would seem to be blocked")
    if calls.threads and "cancel" in enabled_faults():
        refuse("a call on a thread cannot be cancelled. Leave out --faults cancel")
    another = partial(fresh, calls.factory, calls.set_up, calls.subject)
    async with another() as subject:
        histories, holds = await _make(calls, subject, kind)
    for it in histories[-1]:
        if isinstance(it.result, GENERATOR_MANAGERS) and not it.is_passed_on:
            refuse(
                f"{it.text} returns a context manager, which nothing enters. Make the operation a "
                "function that holds the whole `with` block"
            )
    if not holds:
        return f"the invariant {name_of(calls.invariant)} is false", histories[-1]
    if active.run is not None and active.run.races is not None:
        active.run.races.rest()  # The oracle's calls never overlap.
    oracle = Oracle(kind, partial(fresh, calls.model) if calls.model else another, calls.compare)
    for attempts in histories:
        effective = [it for it in attempts if not _was_refused(it, calls.conflicts)]
        try:
            if await oracle.explains(effective):
                continue
        except Incomparable as error:
            refuse(f"two results cannot be compared ({error}). Give or mend `compare`")
        if odd := await oracle.unrepeatable(effective):
            refuse(
                f"{odd.text} has another result on each fresh object, with no race. Give "
                "`compare`, or make sure that the objects share nothing"
            )
        return "no order of these calls, made one at a time, gives their results", attempts
    return "", []


def _was_refused(attempt: Attempt, conflicts: Sequence[type[Exception]]) -> bool:
    return isinstance(attempt.result, Raised) and issubclass(attempt.result.kind, tuple(conflicts))


async def _make(
    calls: Calls, subject: object, kind: type[Crew]
) -> tuple[list[list[Attempt]], bool]:
    """Returns the histories to explain, and whether the invariant holds."""
    for operation, *arguments in every_call(calls):
        _check_fit(subject, operation, arguments)
    wanted = [it.operation for call in every_call(calls) for it in wanted_by(call[1:])]

    def attempt(caller: int, call: Call) -> Attempt:
        return Attempt(caller, call, is_passed_on=call[0] in wanted)

    async with kind.open() as crew:
        observe = calls.observe if isinstance(calls, Observed) else lambda *_: None
        session = Session(crew, subject, not calls.threads, observe)
        before, after = (
            session.batch([attempt(0, call) for call in row]) for row in (calls.before, calls.after)
        )
        racing = [
            session.batch([attempt(number, call) for call in row], races=True)
            for number, row in enumerate(calls.callers, 1)
        ]
        session.start("in turn", [before, after])
        before.go.set()
        await session.settle([before])
        with explored() if racing else nullcontext():
            for number, batch in enumerate(racing, 1):
                session.start(f"caller {number}", [batch])
            await session.settle(racing)
        await session.settle(racing)  # A cancellation may have come just as the wait ended.
        attempts = [it for row in (before, *racing, after) for it in row.attempts]
        # A later call could wake one that was wrongly left waiting, or take what it waited for.
        is_blocked = not all(it.done.is_set() for it in racing)
        histories = [[attrs.evolve(it) for it in attempts]] if is_blocked else []
        after.go.set()
        await session.settle([after, *racing])
        holds = calls.invariant is None or await awaited(calls.invariant(subject))
        session.end()
    return [*histories, attempts], holds is None or bool(holds)  # One may only assert.


def _check_fit(subject: object, operation: Any, arguments: list[object]) -> None:
    """A call that always raised TypeError would fit every order."""
    if not callable(function := bound(subject, operation)):
        refuse(f"its {type(subject).__name__} has no method {operation!r}")
    args, kwargs = apart(arguments)
    try:
        with suppress(ValueError):  # It has no signature.
            signature(function, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError as error:
        refuse(f"{name_of(operation)} cannot take {describe(tuple(arguments), 60)}: {error}")


def _table(attempts: Sequence[Attempt]) -> Iterator[str]:
    """Time runs downwards."""
    cells: dict[float, tuple[int, str]] = {}
    for it in attempts:
        if it.began and it.ended in (None, it.began + 1):
            cells[it.began] = it.caller, repr(it)
        elif it.began and it.ended:
            cells |= {
                it.began: (it.caller, f"{it.text} ..."),
                it.ended: (it.caller, f"... {it.outcome}"),
            }
    callers = sorted({caller for caller, _ in cells.values()})
    rows = [[f"caller {it}" if it else "in turn" for it in callers]]
    rows += [[text * (it == by) for it in callers] for _, (by, text) in sorted(cells.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return (" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
