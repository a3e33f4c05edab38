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

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import count, islice
from typing import NamedTuple

import attrs

from hocket._cpython.frames import getframe
from hocket._engine import Handler, Renaming, Strand, Symmetry, frames_of_step
from hocket._observe.footprints import INSPECTED, Footprints

_EVERYTHING, _FRESH = "everything", "fresh"
_SETS_OF_NAMES = ("reads", "writes", "cohort")
PATHS = "the paths of tasks"


class StepKeys(NamedTuple):
    epoch: int  # How often the clock had moved, or a marker been crossed.
    who: str
    site: str  # Empty unless it was taken as private.
    reads: frozenset[Hashable]
    writes: frozenset[Hashable]
    everything: bool
    disables: bool  # Whether another strand could step before it, and cannot after it.
    cohort: frozenset[str]  # The tasks that were alive, or had ended in this epoch.

    def renamed(self, renaming: Renaming) -> "StepKeys":
        sets = {it: frozenset(renaming[key] for key in getattr(self, it)) for it in _SETS_OF_NAMES}
        return self._replace(who=renaming[self.who], site=renaming[self.site], **sets)  # type: ignore[arg-type]


def with_their_images(steps: set[StepKeys], symmetry: Symmetry) -> set[StepKeys]:
    """What one of the interchangeable tasks does, each does in some state that is not visited."""
    found, renamings = list(steps), list(map(symmetry.renaming, symmetry.generators()))
    for step in found:
        found += (new := {step.renamed(it) for it in renamings} - steps)
        steps |= new
    return steps


@attrs.define
class _Use:
    """Of one key by one strand, in one way."""

    sites: set[str] = attrs.Factory(set)
    cohort: set[str] = attrs.Factory(set)


@attrs.define
class Contention:
    shared: set[str] = attrs.Factory(set)  # The sites whose steps are not private.
    _steps: set[StepKeys] = attrs.Factory(set)
    # By epoch and key, and then by the strand and whether it wrote.
    _uses: dict[Hashable, dict[tuple[str, bool], _Use]] = attrs.Factory(dict)

    def learn(self, steps: Iterable[StepKeys]) -> set[str]:
        """Returns the sites that have just proved to be shared."""
        found: set[str] = set()
        for step in set(steps) - self._steps:
            self._steps.add(step)
            if step.everything or step.disables:
                found.add(step.site)
            accesses = dict.fromkeys(step.reads, False) | dict.fromkeys(step.writes, True)
            for key, writes in (accesses | {_EVERYTHING: step.everything}).items():
                uses = self._uses.setdefault((step.epoch, key), {})
                own = uses.setdefault((step.who, writes), _Use())
                own.sites.add(step.site)
                own.cohort |= step.cohort
                for (who, wrote), other in uses.items():
                    # Two tasks that no run has both of cannot meet.
                    if who != step.who and (writes or wrote):
                        found.update(other.sites if who in step.cohort else ())
                        found.update([step.site] if step.who in other.cohort else ())
        found -= {"", *self.shared}
        self.shared |= found
        return found


class StateFootprints(Footprints):
    def __init__(
        self, rules: Mapping[str, Handler], on_step: Callable[[], None], details: set[str]
    ) -> None:
        inspected = (it.removeprefix(INSPECTED) for it in details if it.startswith(INSPECTED))
        super().__init__(rules, on_step, frozenset(inspected))
        self._details = details
        self.uses_paths = PATHS in details
        self._fresh: dict[int, int] = {}  # What this step has made, with the call that did.
        self.who: dict[Strand, str] = {}
        self.cohort = frozenset[str]()
        self._spawned = 0

    def created(self, thing: object) -> None:
        self._fresh[id(thing)] = hash(tuple([it.f_lasti for it in frames_of_step(getframe(3))]))
        self.names[id(thing)] = _FRESH

    def begin_epoch(self) -> None:
        self.cohort = frozenset(
            self.who[it] for it in self.run.strands.tasks.values() if it in self.who
        )

    def expect(self, cohort: frozenset[str]) -> None:
        """A name that holds an address is another in each run."""
        if cohort != self.cohort:
            self._details.add(PATHS)

    def cuts_others_short(self) -> bool:
        return super().cuts_others_short() and bool(self.run.strands.tasks)

    def step_ends(self, strand: Strand) -> None:
        """Names what the step has made, in a way that keeps little of the past.

        A task goes by its own name, with a number if that is taken. An object goes by the
        call that made it, and by the task that it was presumably made for.
        """
        owner, named = strand, self.run.strands.named
        first = self._spawned
        for new in islice(named.values(), first, None) if len(named) > first else ():
            if new.task is not None:
                self._name_task(new, self.run.loop.name_of(new.task))
                owner = owner if any(new.path in it.paths for it in self.run.groups) else new
        self._spawned = len(named)
        if self._fresh:
            maker = self.who.get(owner, owner.path)
            for number, (key, call) in enumerate(self._fresh.items()):
                self.names[key] = f"{maker}#{number}@{call}"
            self._fresh.clear()
        super().step_ends(strand)

    def _name_task(self, strand: Strand, name: str) -> None:
        if self.uses_paths:
            who = strand.path
        else:
            who = next(it for n in count() if (it := f"'{name}'{n or ''}") not in self.cohort)
            self.writes.add(("task", name))  # Which of two namesakes is the first must not vary.
        self.who[strand] = who
        self.cohort |= {who}

    @staticmethod
    def take(keys: set[Hashable]) -> frozenset[Hashable]:
        """No other step can come before this one at an object which this one has made."""
        return frozenset(it for it in keys if type(it) is not str or not it.startswith(_FRESH))
