"""One run told in full, as plain data. Reports, pages and the game all read this."""

import linecache
import os
from functools import lru_cache
from typing import Literal, NamedTuple

import attrs

from hocket._data.schedule import Schedule, is_fault
from hocket._data.text import printable, shorten

_CONTEXT_BEFORE, _CONTEXT_AFTER = 4, 3

# Two things that a task can wait for. Their holders are the children, and the task that was asked.
CHILDREN, REPLY = "its child tasks", "a reply"
A_THREAD = "a thread"
CALLBACKS = "callbacks"  # The function of a lane that runs all of asyncio's.

MISHAPS = ("fault", "split", "latency")
# Made from accesses when a story is shown: a read and a write of what is shared, and other writes.
OF_VARIABLES = ("load", "change", "assign")

EventKind = Literal[
    "send", "receive", "bounce", "close", "acquire", "release", "set", "cancel",
    "spawn", "choose", "note", "read", "write", "raise", "time", "fault", "split", "latency",
    "load", "change", "assign", "call", "query",
]  # fmt: skip
_basename = lru_cache(maxsize=1_000)(os.path.basename)


@attrs.frozen
class Place:
    file: str
    line: int
    function: str
    code: str
    first_context_line: int
    context: list[str]
    of_library: bool = False

    @classmethod
    def at(cls, file: str, line: int, function: str, folder: str = "") -> "Place":
        """The file is named as from `folder`, or else the current one."""
        first = max(1, line - _CONTEXT_BEFORE)
        lines = tuple(linecache.getlines(file)[first - 1 : line + _CONTEXT_AFTER])
        return cls._within(file, line, function, first, lines, folder or os.getcwd())

    @classmethod
    @lru_cache(maxsize=2_000)  # Each telling of a run has much the same places.
    def _within(
        cls, file: str, line: int, function: str, first: int, lines: tuple[str, ...], folder: str
    ) -> "Place":
        context = list(map(_shown_line, lines))
        code = context[line - first].strip() if 0 <= line - first < len(context) else ""
        # A trace or a page may be handed on, so it does not tell where the file was.
        shown = file.removeprefix(os.path.join(folder, ""))
        if os.path.isabs(shown):
            shown = "/".join(shown.split(os.sep)[-2:])
        return cls(printable(shown), line, printable(function), code, first, context)

    @property
    def short(self) -> str:
        return f"{_basename(self.file)}:{self.line}"


@attrs.frozen
class Lane:
    """A strand. `name` is unique within the story."""

    name: str
    kind: str  # "task", "thread", "timer", "clock", "wire", "io", or a kind of fault.
    function: str
    host: str = ""


@attrs.define
class Event:
    """A "bounce" is a send on a channel whose receiving end was closed."""

    kind: EventKind
    text: str
    place: int | None = None
    message: int | None = None  # A send and its receive have the same number.
    fault: bool = False  # A choice other than the first option.
    to: str | None = None  # For a send or a bounce: the lane that last read the channel.
    reply: bool = False  # The channel came with a request from the task that reads it.
    caller: int | None = None  # For a send: the place that called the function which made it.
    channel: int | None = None  # Numbers a message's channel within the story.
    key: bool = False  # Set when a story is shown, for what the failure turns on.


@attrs.define
class Access:
    """A read or a write of a variable, an attribute, an item or a whole container."""

    name: str  # As the source has it.
    value: str  # Empty for one that is missing, or was deleted.
    before: str | None = None  # None for a read.
    place: int | None = None
    holder: int | None = None  # Numbers the cell or object within the story. None for a local.
    part: str = ""  # Such as ".balance" or "['a']". Empty for the whole.
    position: int = 0  # How many of the step's events came before it.
    of_library: bool = False

    @property
    def is_write(self) -> bool:
        return self.before is not None

    @property
    def found(self) -> str:
        return self.value if self.before is None else self.before


@attrs.define
class Step:
    number: int  # From 1.
    lane: str
    then: Literal["yields", "blocks", "ends"] = "ends"
    place: int | None = None  # Where the task stopped; if it ended, where it last was.
    waits_for: str = ""
    holders: list[str] = attrs.Factory(list)  # Of what it waits for, when it began to wait.
    events: list[Event] = attrs.Factory(list)
    woke: list[str] = attrs.Factory(list)
    withdrew: list[str] = attrs.Factory(list)  # Timers, and a crashed host's tasks, that are gone.
    preempts: bool = False  # The task of the step before could have gone on.
    explored: bool = True
    state: dict[str, list[str]] | None = None  # Given only where it changed.
    accesses: list[Access] = attrs.Factory(list)

    @property
    def mishaps(self) -> list[Event]:
        """The planned faults that struck in it, and a healthy network's splits and delays."""
        return [event for event in self.events if event.kind in MISHAPS]


@attrs.frozen
class Wait:
    """What a task was doing when the run failed."""

    lane: str
    waits_for: str
    place: int | None
    holders: list[str]


@attrs.frozen
class End:
    kind: Literal["returned", "abandoned", "exception", "invariant", "deadlock", "livelock"]
    message: str
    name: str = ""
    signature: str = ""
    step: int = 0  # The step in which the run went wrong.
    place: int | None = None
    loop_from: int | None = None  # For a proof's livelock, the steps before its loop.

    @property
    def failed(self) -> bool:
        return self.kind not in ("returned", "abandoned")


@attrs.frozen
class Story:
    """Lanes are named by path, and places by index. A very long run's middle has no `steps`."""

    schedule: Schedule
    end: End
    lanes: dict[str, Lane]
    places: list[Place]
    steps: list[Step]
    waits: list[Wait] = attrs.Factory(list)
    cycle: list[str] = attrs.Factory(list)
    delay: float = 0.0  # How much of the slack its steps took, in seconds.

    def __attrs_post_init__(self) -> None:
        for step in self.steps:
            named = (*step.holders, *(event.to for event in step.events if event.to is not None))
            if any(path not in self.lanes for path in named):
                raise ValueError("a step names a task that the story does not list")

    def name(self, path: str) -> str:
        return self.lanes[path].name

    def abridged(self, kept: int) -> "Story":
        """With so many steps from each end, and no more than that in any other list."""
        lists = ("events", "woke", "withdrew", "accesses")
        ends = [*self.steps[:kept], *self.steps[kept:][-kept:]]
        steps = [
            attrs.evolve(step, **{name: getattr(step, name)[:kept] for name in lists})
            for step in ends
        ]
        waits = [attrs.evolve(wait, holders=wait.holders[:kept]) for wait in self.waits[:kept]]
        cycle = self.cycle if len(self.cycle) <= kept else []
        named = named_lanes(steps, waits, cycle)
        lanes = {path: lane for path, lane in self.lanes.items() if path in named}
        return attrs.evolve(self, lanes=lanes, steps=steps, waits=waits, cycle=cycle)

    @property
    def keys_are_bookkeeping(self) -> bool:
        """Declared keys say little in a program that has messages and notes to tell its story."""
        return {"send", "note"} <= {event.kind for step in self.steps for event in step.events}

    def without_bookkeeping(self) -> "Story":
        if not self.keys_are_bookkeeping:
            return self
        steps = [
            attrs.evolve(step, events=[e for e in step.events if e.kind not in ("read", "write")])
            for step in self.steps
        ]
        return attrs.evolve(self, steps=steps)

    @property
    def length(self) -> int:
        return self.steps[-1].number if self.steps else 0

    @property
    def switches(self) -> int:
        """How often a task that could have gone on was switched out."""
        return sum(step.preempts and step.explored for step in self.steps)

    @property
    def faults(self) -> int:
        injected = sum(is_fault(step.lane) for step in self.steps)
        return injected + sum(event.fault for step in self.steps for event in step.events)


def named_lanes(steps: list[Step], waits: list[Wait], cycle: list[str]) -> set[str]:
    lanes = set(cycle)
    for step in steps:
        lanes.update((step.lane, *step.woke, *step.withdrew, *step.holders))
        lanes.update(event.to for event in step.events if event.to is not None)
    for wait in waits:
        lanes.update((wait.lane, *wait.holders))
    return lanes


@lru_cache(maxsize=2_000)  # Places overlap, and each telling has the same ones.
def _shown_line(text: str) -> str:
    return printable(shorten(text.rstrip().expandtabs(4), 200))


class Line(NamedTuple):
    file: str
    number: int
    function: str

    @property
    def short(self) -> str:
        return f"{os.path.basename(self.file)}:{self.number}"
