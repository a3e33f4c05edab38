"""Runs one target again and again under different schedulers. Every search builds on this."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from math import inf
from types import BuiltinMethodType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import attrs
import outcome

from hocket._boundary import Boundary
from hocket._cpython import analyses
from hocket._cpython.bytecode import mentions_in
from hocket._data.errors import Refused
from hocket._data.model import Assumption, Pair
from hocket._data.schedule import Recording
from hocket._engine import (
    Control,
    Loop,
    Observer,
    Patches,
    Races,
    RoundRobin,
    Run,
    Scheduler,
    drive,
    intercept,
    take_control,
)
from hocket._execute.garbage import Collector
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._state.leftovers import Leftovers, Stale
from hocket._state.reach import Reach
from hocket._state.unseen import unseen_changes
from hocket._world import WORLD, file_times, garbage
from hocket._world.databases import detach_connections
from hocket._world.files import use_temporary_folder
from hocket._world.numpy_chance import seed_for_each_run
from hocket.strategies.profile import Extents

if TYPE_CHECKING:
    from hocket._state.states import States

T = TypeVar("T")

_LARGEST_SMALL_OBJECT = 256


@attrs.define
class Harness:
    findings: ClassVar = ("executions", "marked")

    control: Control
    target: Target
    settings: Settings
    leftovers: Leftovers
    forks: str = ""  # Why each run has a process of its own, if it has.
    # Whether only the part inside `hocket.explored()` is explored.
    focused: bool = False
    executions: int = 0
    rehearsal: Recording | None = None
    rehearsal_extents: Extents | None = None
    # The stretches of the latest run's schedule that lay inside a marker.
    marked: list[slice] = attrs.Factory(list)
    collector: Collector = attrs.Factory(Collector)
    _states: "States | None" = None

    @property
    def states(self) -> "States":
        """Made on first use, as naming all that is older than the run takes some time."""
        from hocket._state.states import States

        self._states = self._states or States(self.leftovers, self.control.looked_at)
        return self._states

    @property
    def loop(self) -> type[Loop]:
        return self.target.loop

    @property
    def roots(self) -> list[object]:
        return [self.target.program, *self.target.roots.values()]

    def intercepting(self, really: bool = True) -> Patches:
        """Until they are closed, an observer is told of all that the loop has a rule for."""
        return intercept(self.loop.operations, self.loop.rules if really else ())

    def run(self, scheduler: Scheduler, random_seed: int, steps: int) -> Run:
        """Makes a run of at most so many steps."""

        def make_run() -> Run:
            with self.begin(scheduler, random_seed) as run:
                self.drive(run, scheduler, steps)
            return run

        return self.apart(make_run, scheduler)

    def apart(self, make_run: Callable[[], T], *witnesses: object) -> T:
        """Every run is begun inside this, which gives it a fork if it needs one.

        What `make_run` returns is then a copy, and so are the attributes that each witness names
        in its `findings`. Any other change that it makes is lost.
        """
        if not self.forks:
            return make_run()
        control, leftovers = self.control, self.leftovers
        carried: list[Any] = [self, control, leftovers, *filter(None, witnesses)]
        control.check()

        def work() -> tuple["outcome.Maybe[T]", list[dict[str, object]], bytes]:
            self.forks = ""
            analyses.forget()
            control.watchdog.start_thread()
            for change in leftovers.tripwire.changes() if self._states else ():
                change.accept()  # A library's hook for forks made it, and no step did.
            _ballast = _shift_addresses()
            made = outcome.capture(make_run)
            findings = [{name: getattr(it, name, None) for name in it.findings} for it in carried]
            return made, findings, analyses.made()

        made, findings, analysed = control.boundary.in_fork(work)
        analyses.repeat(analysed)
        for witness, found in zip(carried, findings, strict=True):
            for name, value in found.items():
                _update(witness, name, value)
        leftovers.import_ahead()
        return made.unwrap()

    def begin(self, chooser: Scheduler, random_seed: int, observer: Observer | None = None) -> Run:
        assert not self.forks, "This run is not inside `apart`."
        self.leftovers.undo()
        self.control.boundary.clear()
        self.collector.before_run()
        self.executions += 1
        self.marked = []
        run = Run(
            self.control, WORLD, self.loop, self.target.program, chooser, random_seed, observer
        )
        self.leftovers.pending = run
        if self.leftovers.reach.files:
            run.defer(self.leftovers.flush)
        return run

    def watch(self, run: Run, budget: int, known: Iterable[Pair] = ()) -> None:
        """For data races, in a run that has yet to begin. `run.findings` has them afterwards."""
        from hocket._observe.touching import touched

        run.races = Races(run.strands, touched, budget, known)

    def switch_at(self, sites: Iterable[str], fixed_steps: bool = False) -> None:
        """In all later runs. No earlier schedule fits them, that of the rehearsal included."""
        races = tuple(sorted({*self.control.model.races, *sites}))
        self.control.model = attrs.evolve(self.control.model, races=races, fixed_steps=fixed_steps)
        self.settings, self.rehearsal = attrs.evolve(self.settings, model=self.control.model), None

    def drive(self, run: Run, scheduler: Scheduler, steps: int) -> None:
        """Takes up to `steps` more steps. `scheduler` picks those of the explored part."""
        until = run.steps + steps
        while run.ending is None and run.steps < until:
            inside, start = run.marker.depth, len(run.strands.schedule)
            drive(run, scheduler, until, RoundRobin() if self.focused else None)
            if inside or (run.threads is not None and run.threads.stepped_in_marker):
                self.marked.append(slice(start, len(run.strands.schedule)))
        if self.focused and not self.marked and run.ending and run.ending.kind == "returned":
            raise Refused(
                "A run took no step inside hocket.explored(), so none of it would be explored. "
                "Put the marker around a whole nursery, on every path through the program."
            )


def _shift_addresses() -> list[object]:
    """Forks would all use the same, which would hide that a program depends on one."""
    sizes = range(0, _LARGEST_SMALL_OBJECT, 16)
    counts = (1 + byte % 4 for byte in os.urandom(len(sizes)))
    return [
        (object(), int(1e9 + size), [], bytes(size)) for size in sizes for _ in range(next(counts))
    ]


def _update(witness: object, name: str, value: Any) -> None:
    """A container is filled anew, as others may hold it too."""
    old = getattr(witness, name, None)
    if type(old) is list and type(value) is list:
        old[:] = value
    elif type(old) in (set, dict) and type(value) is type(old):
        old.clear()  # type: ignore[union-attr]
        old.update(value)  # type: ignore[union-attr]
    else:
        setattr(witness, name, value)


@contextmanager
def open_harness(target: Target, settings: Settings) -> Iterator[Harness]:
    """In this process, which `confined` makes a child."""
    around = Boundary.around
    with (
        nullcontext(around) if around else Boundary(settings.allow, target.scratch) as boundary,
        take_control(
            control := Control(
                boundary, settings.faults, settings.slack, settings.model, settings.step_seconds
            ),
            WORLD,
            target.loop,
        ),
        Patches() as patches,
    ):
        control.keeps_what_is_shown = settings.graph is not None
        use_temporary_folder(patches, boundary.temporary)
        roots = {target.name: target.program, **target.roots}
        leftovers = Leftovers(roots, patches, boundary, settings.most_objects if around else inf)
        _prepare_the_world(leftovers.reach, patches)
        forks = _reason_for_forks(leftovers.reach, control, settings.forks)
        leftovers.would_last = bool(forks) or leftovers.reach.is_partial
        if not forks and (unseen := ", ".join(sorted(leftovers.reach.unseen))):
            text = f"state: no run changes the insides of a shared object of these types: {unseen}"
            control.assumes["state"] = Assumption(text, "assumed")
        if around and around.unconfined:
            text = (
                "C code: it changes no file and reaches no server or process. The kernel did not "
                f"enforce that, as {around.unconfined}"
            )
            control.assumes["C code"] = Assumption(text, "assumed")
        try:
            yield Harness(control, target, settings, leftovers, forks)
        finally:
            with suppress(Stale, Refused):  # No later run can be misled.
                leftovers.confirm()


def _prepare_the_world(reach: Reach, patches: Patches) -> None:
    """For what is taken over only in a program that could notice it."""
    own = {it.__name__ for it in reach.functions}
    own.update(*(mentions_in(it.__code__).names for it in reach.functions))
    garbage.PART.notice(own)
    file_times.PART.notice(reach.names)
    for it in reach.objects.values():
        if issubclass(type(it), BuiltinMethodType):
            patches.bind_late(it)


def _reason_for_forks(reach: Reach, control: Control, known: str) -> str:
    """Takes over the connections and generators that the program shares, as it looks for them."""
    has_generators = seed_for_each_run(reach.objects.values(), reach.names)
    if Boundary.around is None:
        return ""
    if detach_connections(reach.objects.values(), control):
        return known or "the program shares a connection to SQLite"
    if has_generators:
        return known or "the program shares a generator of NumPy's"
    return known or unseen_changes(reach)
