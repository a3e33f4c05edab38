"""What a program can say to the explorer. All of it also works in a plain run, with no search."""

import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CoroutineType
from typing import Any, NoReturn, TypeVar

from hocket._data.errors import Refused, Violation
from hocket._data.model import Assumption
from hocket._data.text import describe
from hocket._engine import Ending, Watch, active, current_frames, user_line
from hocket._loops import running_loop
from hocket._world.faults import CANCEL

T = TypeVar("T")


class Unexplored:
    """What these calls do outside a search. A plain run that Hocket makes has a subclass."""

    current: "Unexplored"
    choices = random.Random()

    def watch(self, watch: Watch) -> None: ...

    def end(self, ending: Ending) -> None: ...


Unexplored.current = Unexplored()


def choose(options: Sequence[T], name: str = "") -> T:
    """Lets the explorer pick one option. Put the ordinary one first: shrinking prefers it.

    `name` labels the choice in reports, and has no effect on the search. With
    ``choose([0, 5], name="delay")``, a step reads "chooses delay: 5" and not just "chooses 5".
    Outside a search, the option is picked at random.
    """
    if not options:
        raise ValueError("hocket.choose needs at least one option")
    run = active.run
    if run is None:
        if active.importing:
            raise Refused("hocket.choose is called on import. Call it inside the async function.")
        return Unexplored.choices.choice(options)
    return options[run.choose(options, name)]


def reads(key: Hashable) -> None:
    """Declares that this step read the shared state called `key`."""
    run = active.run
    if run is not None and run.observer is not None:
        run.observer.declared(key, write=False)


def writes(key: Hashable) -> None:
    """Declares that this step changed the shared state called `key`."""
    run = active.run
    if run is not None and run.observer is not None:
        run.observer.declared(key, write=True)


@contextmanager
def explored() -> Iterator[None]:
    """Marks the part to explore. Before and after it, tasks take turns in one fixed order."""
    run = active.run
    if run is None:
        yield
        return
    run.cross_marker(+1)
    try:
        yield
    finally:
        run.cross_marker(-1)


def enabled_faults() -> frozenset[str]:
    """The kinds that `--faults` turned on. Under `timers`, for one, any timeout may expire."""
    return frozenset(active.run.control.faults if active.run else ())


def always(
    name: str, condition: object, detail: str = "", *, keys: Iterable[Hashable] | None = None
) -> None:
    """Fails the run if `condition` is false, even if the program catches the exception.

    A callable condition is checked now and after every later step. `keys` names all that it
    reads, as declared with `writes`; without them `prove` cannot reduce the steps that follow.
    """
    run = active.run
    if callable(condition):
        (run or Unexplored.current).watch(Watch(name, condition, detail, keys, until_true=False))
    if _holds(name, condition) or (run is not None and run.ending is not None):
        return
    ending = Ending.broken(name, detail)
    ending.line = user_line(current_frames())
    (run or Unexplored.current).end(ending)
    raise Violation(ending.message)


def sometimes(name: str, condition: object = True) -> None:
    """Counts the runs in which `condition` was true. The verdict names those that never were."""
    run = active.run
    if run is not None and run.ending is None and not run.sometimes.get(name):
        run.sometimes[name] = _holds(name, condition)


def eventually(
    name: str, condition: Callable[[], object], *, keys: Iterable[Hashable] | None = None
) -> None:
    """Fails the run unless `condition()` is true now or after some later step."""
    if not callable(condition):
        _misused(f"eventually({name!r}) needs a function, which it calls after each step")
    if not _holds(name, condition):
        watch = Watch(name, condition, "the run ended first", keys, until_true=True)
        (active.run or Unexplored.current).watch(watch)


def leads_to(
    name: str,
    whenever: Callable[[], object],
    later: Callable[[], object],
    *,
    keys: Iterable[Hashable] | None = None,
) -> None:
    """Each time that `whenever()` is true after a step, `later()` must be, then or later on.

    A run fails if it ends first. A proof also fails if tasks can go on for ever without that,
    while each that is ready keeps getting its turn. A loop does not count if it needs a fault to
    strike, or a choice to come out one way, for ever.
    """
    if not (callable(whenever) and callable(later)):
        _misused(f"leads_to({name!r}) needs two functions, which it calls after each step")
    is_met = _holds(name, later)
    watch = Watch(
        name,
        later,
        "the run ended first",
        keys,
        True,
        whenever,
        _holds(name, whenever) and not is_met,
    )
    (active.run or Unexplored.current).watch(watch)


def endless() -> None:
    """Says that the program may run for ever, as a server does, so that a loop is no failure.

    A loop in which an `eventually` or a `leads_to` is never met still is.
    """
    if active.run is not None:
        active.run.become_endless()


def _holds(name: str, condition: object) -> bool:
    """Refuses the mistakes that would make a property true whatever the program does."""
    if not isinstance(name, str):
        _misused(f"a property's name comes first, and must be a string, not {describe(name, 60)}")
    value = condition() if callable(condition) else condition
    if isinstance(value, CoroutineType):
        value.close()
        _misused(f"the condition of {name!r} is async, so it would never be checked")
    return bool(value)


def _misused(what: str) -> NoReturn:
    if active.run is None:
        raise TypeError(what)
    active.run.refuse(what)


def assume(kind: str, text: str) -> None:
    """Adds `kind: text` to what a verdict assumes, for a check that the program leaves out."""
    if active.run is not None:
        active.run.control.assumes.setdefault(kind, Assumption(f"{kind}: {text}", "assumed"))


def note(event: object) -> None:
    """Attaches `event` to this step in reports. Costs next to nothing during a search."""
    run = active.run
    if run is not None and run.observer is not None:
        run.observer.noted(event)


def show(state: Callable[[], Mapping[str, object]]) -> None:
    """Has `view` and `play` display `state()` as it is after each later step."""
    run = active.run
    if run is not None and run.control.keeps_what_is_shown:
        run.shown = state
    if run is not None and run.observer is not None:
        run.observer.shown(state)


@contextmanager
def cancellable() -> Iterator[Any]:
    """A cancel scope that `--faults cancel` may cancel at any checkpoint inside it."""
    run = active.run
    with (run.loop if run else running_loop()).library.CancelScope() as scope:
        if run is None or CANCEL not in run.control.faults:
            yield scope
        elif run.choose((False, True), "cancel before the first checkpoint"):
            scope.cancel()
            yield scope
        else:
            fault = run.offer(CANCEL, "cancellation", scope.cancel)
            try:
                yield scope
            finally:
                fault.ready = False
