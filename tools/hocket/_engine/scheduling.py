"""The scheduler's interface, all that it may see of a run, and the simplest scheduler."""

from collections import deque
from collections.abc import Callable
from itertools import chain
from typing import Any, ClassVar, NamedTuple

from hocket._data.schedule import CLOCK, EARLY_CLOCK, Schedule
from hocket._engine.strand import Strand, by_path


class Strands:
    """Who has stepped in a run, and who can step next."""

    __slots__ = (
        "_others", "abandon", "clock", "current", "has_timers", "may_hurry", "named", "offered",
        "pinned", "schedule", "shuffle", "steps", "tasks", "woken",
    )  # fmt: skip

    def __init__(self, abandon: Callable[[], None]) -> None:
        self.abandon = abandon  # Ends the run with no verdict.
        self.has_timers = False  # Whether any has been set.
        self.may_hurry: Callable[..., bool] = bool  # Whether the early clock is on offer.
        self.offered: list[Strand] = []  # The other faults.
        self.tasks: dict[Any, Strand] = {}  # Those that are alive. The event loop keeps this.
        self._others: list[Strand] = []
        self.current = self.clock = Strand(CLOCK, "clock", "clock")
        self.named: dict[str, Strand] = {}
        self.schedule: Schedule = []
        self.steps = 0
        # A task that has let threads in between two of its checkpoints. It keeps its thread.
        self.pinned: Strand | None = None
        self.woken: list[Strand] = []  # Those that became ready in this step.
        # Set by a scheduler to which the order of `woken` matters.
        self.shuffle: Callable[[list[Strand]], None] | None = None

    def woke_in_any_order(self, first: int, count: int | None = None) -> None:
        """The event loop took these of `woken` from a set, whose order follows memory addresses."""
        part = slice(first, None if count is None else first + count)
        group = self.woken[part]
        group.sort(key=by_path)
        if self.shuffle is not None:
            self.shuffle(group)
        self.woken[part] = group

    def ready(self) -> list[Strand]:
        """The strands that can step now, faults apart, by path."""
        ready = [strand for strand in self.tasks.values() if strand.ready]
        if self._others:
            self._others = [strand for strand in self._others if strand.ready or strand.threaded]
            ready += [strand for strand in self._others if strand.ready]
        if self.pinned is not None:
            ready = list(filter(self.can_step, ready))
        ready.sort(key=by_path)
        return ready

    def can_step(self, strand: Strand) -> bool:
        if self.pinned is None or self.pinned is strand:
            return strand.ready
        return strand.ready and (strand.threaded or strand.kind == "wire")

    def wires(self) -> list[Strand]:
        """Those of the network that have something to deliver."""
        return [strand for strand in self._others if strand.ready and strand.kind == "wire"]

    def busy(self) -> bool:
        if self.pinned is not None:
            return self.pinned.ready or any(map(self.can_step, self._others))
        strands = chain(self.woken, self.tasks.values(), self._others)  # The likeliest first.
        return any(strand.ready for strand in strands)

    def faults(self) -> list[Strand]:
        """The faults that could strike now."""
        if self.offered:
            self.offered = [fault for fault in self.offered if fault.ready]
        faults = self.offered if self.pinned is None else []
        return [*faults, self.early_clock] if self.may_hurry() else faults.copy()

    @property
    def early_clock(self) -> Strand:
        """Moves to the next deadline although some task could still step."""
        if EARLY_CLOCK not in self.named:
            self.named[EARLY_CLOCK] = Strand.acting(EARLY_CLOCK, EARLY_CLOCK, bool, "early clock")
        return self.named[EARLY_CLOCK]

    def find(self, path: str) -> Strand | None:
        return self.early_clock if path == EARLY_CLOCK else self.named.get(path)

    def enqueue(self, path: str, kind: str, action: Callable[[], object]) -> Strand:
        """Adds a strand that takes one step."""
        return self.add(Strand.acting(path, kind, action, kind))

    def add(self, strand: Strand) -> Strand:
        self.named[strand.path] = strand
        self._others.append(strand)
        self.woken.append(strand)
        return strand

    def __getstate__(self) -> tuple[None, dict[str, object]]:
        return None, {"schedule": self.schedule, "steps": self.steps, "named": self.named}


Kinds = tuple[tuple[str, int], ...]


class Opportunity(NamedTuple):
    """One of many moments for a rare event, such as a fault. Option 0 is that none comes."""

    budget: str  # The name of the one that it draws on.
    most: float  # How many events that budget allows in a run.
    kinds: Kinds  # The other options, in order: each kind, and its number of variants.
    options: int
    proved: int  # How many of the options a proof tries. With none, it is no decision of a proof's.
    horizon: int = 0  # The most moments from one event to the next, if the program has said.


class Scheduler:
    """Decides every step of a run."""

    # The attributes that are read after a run, and so are copied back if it had its own process.
    findings: ClassVar[tuple[str, ...]] = ()

    def start(self, strands: Strands) -> None:
        """Takes control of a run. The next `pick` is told of every strand that is ready."""
        self.strands = strands

    def pick(self, woken: list[Strand]) -> Strand | None:
        """Returns the strand to step, given those that became ready since the last call.

        None says that none is ready, so the clock moves. A strand that is no longer ready is
        skipped, and `pick` is called again.
        """
        raise NotImplementedError

    def choose(self, options: int) -> int:
        """Returns the index of the option that `hocket.choose` gives."""
        return 0

    def deviate(self, opportunity: Opportunity) -> int:
        return self.choose(opportunity.options)

    def overtime(self) -> "Scheduler | None":
        """Who goes on if its steps run out while a task is pinned. None abandons the run."""
        return None


class RoundRobin(Scheduler):
    """First ready, first stepped: the fixed, fair order in which set-up and teardown run."""

    def start(self, strands: Strands) -> None:
        self._queue: deque[Strand] = deque()

    def pick(self, woken: list[Strand]) -> Strand | None:
        queue = self._queue
        queue += woken
        return queue.popleft() if queue else None
