"""Records what each step touches, and which earlier steps it had to wait for.

Two steps that touch nothing in common, or only read it, can swap without changing the run. The
rules that map its primitives to keys are the event loop's. Whatever has no rule
conflicts with everything.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum
from typing import ClassVar, NamedTuple

from hocket._engine import Handler, Observer, Parked, Run, Strand, Task, Watch

Key = Hashable

INSPECTED = "the statistics of "  # With a name, a detail that some run has looked at.
SMALLEST_ADDRESS = 2**32


class Pending(NamedTuple):
    """An operation that a task began in its last step, whether or not it had to block."""

    # The steps that complete the operation, asked for when the task steps again.
    enablers: Callable[[], Sequence[int]] = tuple
    # Declares what cancelling the operation touches.
    interrupt: Callable[[], object] = tuple


class Footprints(Observer):
    """After each step, `on_step` can read its footprint here. Steps are numbered by `position`."""

    findings: ClassVar[tuple[str, ...]] = ("inspected",)
    tells = False

    def __init__(
        self, rules: Mapping[str, Handler], on_step: Callable[[], None], inspected: frozenset[str]
    ) -> None:
        self.handlers = rules
        self.inspected = inspected  # The channels whose statistics some run has read.
        self.position = -1  # Stays -1 outside the explored part.
        self.reads: set[Key] = set()
        self.writes: set[Key] = set()
        self.everything = False
        self.enablers: list[int] = []
        self.was_cancelled = False  # Whether that is what ended the wait of the task that steps.
        self.waits: dict[Task, Pending] = {}
        self.records: dict[Key, object] = {}  # What the rules remember about each object.
        self._on_step = on_step
        self._woken_by: dict[Strand, int] = {}
        self.names: dict[int, str] = {}
        self.made: Counter[str] = Counter()
        self.unknown_wait = Pending(self._resumed_from_an_unknown_wait, self.acted_globally)
        self._watched: set[Key] = set()
        self._watching_all = False

    def run_begins(self, run: Run) -> None:
        self.run = run

    def created(self, thing: object) -> None:
        """Names `thing` after its creator, so that it has the same name in every run."""
        path = self.run.strands.current.path
        self.made[path] += 1
        self.names[id(thing)] = f"{path}#{self.made[path]}"

    def created_in_a_thread(self, thing: object) -> None:
        """It may lie where a named object did, in some runs and not in others."""
        self.names.pop(id(thing), None)

    def name(self, thing: object) -> str:
        return self.names.get(id(thing), "older than the run")

    def is_new(self, thing: object) -> bool:
        return id(thing) in self.names

    def begin_wait(self, wait: Pending) -> None:
        self.waits[self.run.strands.current.task] = wait

    def step_begins(self, strand: Strand) -> None:
        self.reads, self.writes = set(), set()
        self.everything = self._watching_all or strand.kind == "clock" or self._races_the_clock()
        self.enablers = [self._woken_by.pop(strand, -1)]
        if self.run.threads is not None:
            self.begins_among_threads(strand, self.run.threads.parked.get(strand))
        if (task := strand.task) is not None:
            self.run.tell("resume", task)
            if (wait := self.waits.pop(task, None)) is not None:
                self.enablers += wait.enablers()

    def step_ends(self, strand: Strand) -> None:
        run = self.run
        run.tell("end step", strand)
        if run.threads is not None:
            self.ends_among_threads(strand, run.threads.parked.get(strand))
        for woken in run.strands.woken:
            if woken is not strand:
                self._woken_by[woken] = self.position
                if woken.task is not None and self.waits.get(woken.task) is self.unknown_wait:
                    self.everything = True
        if run.instrumented or self.cuts_others_short() or self._races_the_clock():
            self.everything = True
        if self._watched and not self._watched.isdisjoint(self.writes):
            self.writes.add("watched state")
        self._on_step()

    def begins_among_threads(self, strand: Strand, parked: Parked | None) -> None:
        self.everything |= strand.kind == "thread" or parked is not None

    def ends_among_threads(self, strand: Strand, parked: Parked | None) -> None:
        starts_one = any(it.kind == "thread" for it in self.run.strands.woken)
        self.everything |= starts_one or parked is not None

    def _races_the_clock(self) -> bool:
        """While a timer could fire before any step, nothing is reduced."""
        return self.run.timers.is_within_slack()

    def cuts_others_short(self) -> bool:
        return self.run.ending is not None

    def _resumed_from_an_unknown_wait(self) -> Sequence[int]:
        self.everything = True
        return ()

    def acted_globally(self) -> None:
        self.everything = True

    def synchronised(self, kind: str, primitive: object) -> None:
        self.everything = True

    def offered(self, fault: Strand) -> None:
        self._woken_by[fault] = self.position

    def declared(self, key: Hashable, write: bool) -> None:
        (self.writes if write else self.reads).add(("declared", _lasting(key)))

    def watching(self, watch: Watch) -> None:
        # Equivalent runs pass through different states. If all the steps that change what a
        # property reads conflict, it sees the same states in each.
        self.everything = True
        if watch.keys is None:
            self._watching_all = True
        else:
            keys = [watch.keys] if isinstance(watch.keys, str) else watch.keys
            self._watched.update(("declared", _lasting(key)) for key in keys)


def _lasting(key: object) -> Key:
    """A key that means the same in the next run. Merging two keys costs time but is safe."""
    if key is None or isinstance(key, str | bytes | float):
        return key
    if isinstance(key, int):
        return key if abs(key) < SMALLEST_ADDRESS else "an address"
    if isinstance(key, tuple):
        return tuple(map(_lasting, key))
    if isinstance(key, Enum):
        return key.name
    return "an object"
