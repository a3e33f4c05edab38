"""The reduction that goes with merging: a step that no other task can disturb is taken at once.

Such a *private* step is a persistent set by itself (Godefroid, 1996), so the state before it needs
no branch and no digest. The sleep sets and backtracking of DPOR depend on the path to a state,
which is what makes such reductions unsound with merging. Privacy does not: a step is private if no
other task touches its keys in conflict anywhere in the graph, between the same two moves of the
clock.

That is known only at the end, so each *site* of a step is first taken for private, and the moves
that went past it are made again once it proves not to be. Suppose that no more is found, and yet
some steps `w` of other tasks end in one that conflicts with a private step `t`. Take the shortest
`w`. The rest of it commutes with `t`, so it can also follow `t`, where by induction the graph
covers it. Its last step then reaches the same key, and was recorded. The induction needs a graph
with no cycle, where reductions are known to go wrong (Siegel, CAV 2019). So a graph that has one is
searched again without this.
"""

import gc
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import count, islice
from math import inf
from types import CoroutineType
from typing import Any, ClassVar, NamedTuple

import attrs
from trio.lowlevel import Task

from hocket._core import Handler, Strand, drive
from hocket._observe.footprints import Footprints, Wait
from hocket._observe.rules import RuledFootprints
from hocket._observe.state.fingerprint import message_for

_EVERYTHING, _FRESH = "everything", "fresh"
_INSPECTED, _PATHS = "the statistics of ", "the paths of tasks"
_DRIVE = drive.__code__


class Step(NamedTuple):
    era: int  # How often the clock had moved, or a marker been crossed.
    who: str
    site: str  # Empty unless it was taken as private.
    reads: frozenset[Hashable]
    writes: frozenset[Hashable]
    everything: bool
    disables: bool  # Whether another strand could step before it, and cannot after it.
    company: frozenset[str]  # The tasks that were alive, or had ended in this era.


@attrs.define
class _Use:
    """Of one key by one strand, in one way."""

    sites: set[str] = attrs.Factory(set)
    company: set[str] = attrs.Factory(set)


@attrs.define
class Contention:
    shared: set[str] = attrs.Factory(set)  # The sites whose steps are not private.
    _steps: set[Step] = attrs.Factory(set)
    # By era and key, and then by the strand and whether it wrote.
    _uses: dict[Hashable, dict[tuple[str, bool], _Use]] = attrs.Factory(dict)

    def learn(self, steps: Iterable[Step]) -> set[str]:
        """Returns the sites that have just proved to be shared."""
        found: set[str] = set()
        for step in set(steps) - self._steps:
            self._steps.add(step)
            if step.everything or step.disables:
                found.add(step.site)
            accesses = dict.fromkeys(step.reads, False) | dict.fromkeys(step.writes, True)
            for key, writes in (accesses | {_EVERYTHING: step.everything}).items():
                uses = self._uses.setdefault((step.era, key), {})
                own = uses.setdefault((step.who, writes), _Use())
                own.sites.add(step.site)
                own.company |= step.company
                for (who, wrote), other in uses.items():
                    # Two tasks that no run has both of cannot meet.
                    if who != step.who and (writes or wrote):
                        found.update(other.sites if who in step.company else ())
                        found.update([step.site] if step.who in other.company else ())
        found -= {"", *self.shared}
        self.shared |= found
        return found


def site_of(task: Task, who: str) -> str:
    """Where the task is in the program's own code, and what sort of message it has been given."""
    parts: list[object] = [who]
    inner: Any = task.coro
    while type(inner) is CoroutineType and (frame := inner.cr_frame) is not None:
        if not frame.f_globals.get("__name__", "").startswith(("trio.", "hocket.")):
            parts.append(frame.f_lasti)
        inner = inner.cr_await
    if (received := message_for(task)) is not None:
        message = received[1]
        parts += [type(it).__name__ for it in (message, *gc.get_referents(message)[:3])]
    return repr(parts)


# The rules of DPOR count a channel's messages from the start of a run. These need only its state.


def _uses_channel(step: Footprints, state: Any, writes: str, reads: str = "") -> None:
    name = step.name(state)
    if state.max_buffer_size < inf or name in step.inspected or not step.is_new(state):
        writes = "send receive"
    step.writes.update([f"{name} {side}" for side in writes.split()])
    if reads:
        step.reads.add(f"{name} {reads}")


def _rule(writes: str, reads: str = "", waits: bool = False) -> Handler:
    def rule(step: Footprints, channel: Any, *_: object, **__: object) -> None:
        state = channel._state  # noqa: SLF001
        _uses_channel(step, state, writes, reads)
        if waits:
            step.begin_wait(Wait(interrupt=lambda: _uses_channel(step, state, "send receive")))

    return rule


def _inspects(step: Footprints, state: object) -> None:
    """The buffer's peak shows the order of sends and receives, even those that seemed private."""
    step.everything = True
    step.run.control.looked_at.add(f"{_INSPECTED}{step.name(state)}")


class StateFootprints(RuledFootprints):
    handlers: ClassVar[Mapping[str, Handler]] = {
        **RuledFootprints.handlers,
        "send": _rule("send"),
        "send or block": _rule("send", waits=True),
        "receive": _rule("receive", "send"),
        "receive or block": _rule("receive", "end", waits=True),
        "close sender": _rule("send end"),
        "close receiver": _rule("send receive"),
        "clone sender": _rule("send"),
        "clone receiver": _rule("receive"),
        "inspect channel": _inspects,
    }

    def __init__(self, on_step: Callable[[], None], details: set[str]) -> None:
        inspected = (it.removeprefix(_INSPECTED) for it in details if it.startswith(_INSPECTED))
        super().__init__(on_step, frozenset(inspected))
        self._details = details
        self.uses_paths = _PATHS in details
        self._fresh: dict[int, int] = {}  # What this step has made, with the call that did.
        self.who: dict[Strand, str] = {}
        self.company = frozenset[str]()
        self._spawned = 0

    def created(self, thing: object) -> None:
        frame, calls = sys._getframe(3), list[int]()  # noqa: SLF001
        while frame.f_code is not _DRIVE and frame.f_back is not None:
            calls.append(frame.f_lasti)
            frame = frame.f_back
        self._fresh[id(thing)] = hash(tuple(calls))
        self.names[id(thing)] = _FRESH

    def begin_era(self) -> None:
        self.company = frozenset(
            self.who[it] for it in self.run.runner.tasks.values() if it in self.who
        )

    def expect(self, company: frozenset[str]) -> None:
        """A name that holds an address is another in each run."""
        if company != self.company:
            self._details.add(_PATHS)

    def cuts_others_short(self) -> bool:
        runner = self.run.runner
        return super().cuts_others_short() and bool(
            runner.tasks or "system_nursery" in vars(runner)
        )

    def step_ends(self, strand: Strand) -> None:
        """Names what the step has made, in a way that keeps little of the past.

        A task goes by its own name, with a number if that is taken. An object goes by the
        call that made it, and by the task that it was presumably made for.
        """
        owner, named = strand, self.run.strands.named
        for new in (
            islice(named.values(), self._spawned, None) if len(named) > self._spawned else ()
        ):
            if new.task is not None:
                self._name_task(new, new.task.name)
                owner = new
        self._spawned = len(named)
        if self._fresh:
            maker = self.who.get(owner, owner.path).replace(" ", "_")
            for number, (key, call) in enumerate(self._fresh.items()):
                self.names[key] = f"{maker}#{number}@{call}"
            self._fresh.clear()
        super().step_ends(strand)

    def _name_task(self, strand: Strand, name: str) -> None:
        if self.uses_paths:
            who = strand.path
        else:
            who = next(it for n in count() if (it := f"'{name}'{n or ''}") not in self.company)
            self.writes.add(("task", name))  # Which of two namesakes is the first must not vary.
        self.who[strand] = who
        self.company |= {who}

    @staticmethod
    def take(keys: set[Hashable]) -> frozenset[Hashable]:
        """No other step can come before this one at an object which this one has made."""
        return frozenset(it for it in keys if type(it) is not str or not it.startswith(_FRESH))
