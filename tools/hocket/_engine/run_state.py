"""The part of a run that needs no clock, thread or event loop: its steps, choices and ending."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any, NoReturn

from hocket._data.model import Assumption, Findings, Standing
from hocket._data.schedule import Recording
from hocket._engine.control import Control
from hocket._engine.ending import Ending
from hocket._engine.groups import Group
from hocket._engine.observer import Observer
from hocket._engine.places import current_frames, user_line
from hocket._engine.races import Races
from hocket._engine.scheduling import Opportunity, Scheduler, Strands
from hocket._engine.strand import Strand
from hocket._engine.watches import Debts, Watch


class RunState:
    hidden = ""  # Set by a part of the world whose state no walker sees: why none can be compared.
    uses_network = False
    is_endless = False  # Whether the program has said that it may run for ever.
    enough_steps = inf  # Then it is stopped after so many, once it has paid what it owes by then.
    debts: Debts | None = None
    was_stopped = False
    shown: Callable[[], Mapping[str, object]] | None = None  # Kept only for a graph of states.
    instrumented = False  # Whether the event loop tells the program of each step.
    pools_are_atomic = False  # Whether the locks within a pool of threads offer no switch.
    is_plain = False  # Whether the program is a plain function, which cannot see its loop.
    switches_lines = False  # Whether threads are switched between plain lines.
    groups: tuple[Group, ...] = ()  # Of interchangeable tasks.
    tables: tuple[tuple[int, Any], ...] = ()  # With an entry for each member of the numbered group.
    races: Races | None = None  # Set before it begins, if its accesses are to be watched.
    findings = Findings()  # What that has shown, once it is over.
    after_each_step: tuple[Callable[[], object], ...] = ()  # Whoever adds one sets `slow_path`.
    after_step: tuple[Callable[[], object], ...] = ()
    _deferred: tuple[Callable[[], object], ...] = ()

    def __init__(
        self, control: Control, chooser: Scheduler, random_seed: int, observer: Observer | None
    ) -> None:
        self.control = control
        self.number = control.runs = control.runs + 1
        self.random_seed = random_seed
        self.observer = observer
        self.ending: Ending | None = None
        self.slow_path = observer is not None  # Whether anything must be done around each step.
        self.paused = False
        self.sometimes: dict[str, bool] = {}
        self.watches: list[Watch] = []
        self.marker = Marker()
        self.strands = Strands(self.abandon)
        self._chooser = chooser

    @property
    def steps(self) -> int:
        return self.strands.steps

    @property
    def error(self) -> BaseException | None:
        return self.ending.error if self.ending else None

    @property
    def recording(self) -> Recording:
        return Recording.of(self.strands.schedule, self.random_seed, self.ending)

    def end(self, ending: Ending) -> None:
        """Ends the run after this step. The first ending counts."""
        if self.ending is None:
            self.ending = ending
            self.paused = True

    def abandon(self) -> None:
        self.end(Ending("abandoned"))

    def defer(self, undo: Callable[[], object]) -> None:
        """Calls `undo` once the run is over and torn down, the latest first."""
        self._deferred = (undo, *self._deferred)

    def assume(self, kind: str, text: str, standing: Standing = "assumed") -> None:
        """Says what the verdict rests on, once for each kind, with the line that is running."""
        if kind not in self.control.assumes and self.ending is None:
            line = user_line(current_frames())
            where = f" (first at {line.short})" if line else ""
            self.control.assumes[kind] = Assumption(f"{kind}: {text}{where}", standing)

    def refuse(self, what: str) -> NoReturn:
        self.strands.abandon()
        raise self.control.refuse(what)

    def choose(self, options: Sequence[object], name: str) -> int:
        if self.ending is not None or len(options) == 1:
            return 0
        index = self._chooser.choose(len(options))
        self.strands.schedule.append(index)
        if self.observer is not None:
            self.observer.chose(name, options, index)
        return index

    def deviate(self, opportunity: Opportunity) -> int:
        """A choice that is nearly always 0. The caller tells the observer of any other."""
        if self.ending is not None:
            return 0
        index = self._chooser.deviate(opportunity)
        self.strands.schedule.append(index)
        return index

    def tell(self, kind: str, *arguments: object) -> None:
        """As `intercept` does, for an operation that the world itself carries out."""
        if (observer := self.observer) is not None and (handler := observer.handlers.get(kind)):
            handler(observer, *arguments)

    def after_this_step(self, action: Callable[[], object]) -> None:
        self.after_step += (action,)
        self.slow_path = True

    def offer(self, kind: str, label: str, strike: Callable[[], object]) -> Strand:
        """Makes a fault, which can strike until its `ready` is cleared."""
        owner = self.strands.current
        owner.timers += 1  # Not numbered as a child, so that tasks keep their paths.
        path = f"{owner.path}.c{owner.timers}"
        fault = self.strands.named[path] = Strand.acting(path, kind, strike, label)
        self.strands.offered.append(fault)
        if self.observer is not None:
            self.observer.offered(fault)
        return fault

    def watch(self, watch: Watch) -> None:
        self.watches.append(watch)
        self.slow_path = True
        if self.observer is not None:
            self.observer.watching(watch)

    def become_endless(self) -> None:
        self.is_endless = self.slow_path = True
        self.control.unreal = "it never ends"

    def stop_if_it_has_paid(self) -> None:
        if self.steps >= self.enough_steps and self.ending is None:
            self.debts = self.debts or Debts(self.watches)
            if not self.debts.look():
                self.was_stopped = True
                self.abandon()

    def cross_marker(self, direction: int) -> None:
        marker = self.marker
        if direction > 0 and not marker.admits(self.strands) and self.ending is None:
            self.refuse("two tasks enter hocket.explored(). Put one marker around their nursery")
        marker.depth += direction
        self.act_globally()
        if self.ending is None and marker.depth == (direction > 0):
            self.paused = True

    def act_globally(self) -> None:
        if self.observer is not None:
            self.observer.acted_globally()


class Marker:
    """Where a run stands in relation to `hocket.explored()`."""

    # Defaults on the class cost nothing to a run that has no marker.
    owner: Strand | None = None  # The first task to enter it.
    depth = 0
    outside = False  # Whether the search is in set-up or clean-up, which it does not explore.

    def admits(self, strands: Strands) -> bool:
        """The steps up to and including a marker are not explored, so two tasks could not race."""
        strand = strands.current
        owner = self.owner = self.owner or strand
        return strand is owner or (self.depth > 0 and owner.is_above(strand, strands.named))
