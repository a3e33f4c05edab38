"""Keeps the schedules that sampling has seen, so that a small program's search can end.

They form a tree with a node for each decision. A branch is closed once every schedule below it has
been run, and the search is over when the root closes. Drawing at random until then would repeat the
likely schedules many times over, so a run that is about to enter a closed branch is steered into an
open one: this is sampling without replacement. Up to that point it is the strategy's own run.

Giving the tree up is always safe, as the search then samples on. It is given up as soon as it is
known to be too large, or a run depends on anything but its schedule.
"""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, TypeVar

from hocket._engine import Control, Opportunity, Run, Scheduler, Strand, Strands
from hocket._execute.settings import Settings
from hocket._world.chance import PrivateRandom

MOST_SCHEDULES = 1_000
_MOST_REPEATS_IN_A_ROW = 50  # A strategy that is not steered may never reach some schedules.
_ONLY_THE_CLOCK = {None: None}

T = TypeVar("T", bound=Hashable)


class _Node:
    __slots__ = ("closed", "options")

    def __init__(self) -> None:
        self.options: frozenset[Hashable] = frozenset()  # It has none at the end of a schedule.
        self.closed = False


class Seen(Scheduler):
    """Stands between each run and its strategy."""

    findings = ("_decisions", "_branches", "_rng", "given_up")

    def __init__(self, settings: Settings, control: Control) -> None:
        self._control = control
        # A strategy that was named may leave out schedules on purpose, and rates must be its own.
        self._steers = settings.strategy == "auto" and not settings.keep_going
        self._rng = PrivateRandom(settings.seed % 2**64)
        self._most_steps = settings.max_steps // 4  # Another scheduler finishes a longer run.
        self._root = _Node()
        # Not in the nodes: freeing a long chain of those would overflow a browser's stack.
        self._below: dict[tuple[_Node, Hashable], _Node] = {}
        self._branches = 1  # Each holds at least one schedule.
        self._repeats_in_a_row = 0
        self.schedules = 0
        self.given_up = False

    @property
    def everything(self) -> bool:
        return self._root.closed

    def wrap(self, strategy: Scheduler) -> Scheduler:
        """The scheduler of the next run, which must then be given to `add`."""
        self._strategy = strategy
        self._node: _Node | None = self._root  # None once no earlier run has come this way.
        self._decisions: list[tuple[frozenset[Hashable], Hashable]] = []
        self._steered = False  # A strategy cannot go on from a step that it did not pick.
        return self

    def add(self, run: Run) -> None:
        decisions, end = [], self._root
        for options, taken in self._decisions:
            decisions.append(end)
            end.options, end = options, self._below.setdefault((end, taken), _Node())
        self._repeats_in_a_row = self._repeats_in_a_row + 1 if end.closed else 0
        self.given_up |= (
            bool(end.options)
            or run.steps >= self._most_steps
            or (run.ending is not None and run.ending.kind == "abandoned")
            or follows_its_seed(run, self._control)
            or self._repeats_in_a_row > _MOST_REPEATS_IN_A_ROW
        )
        if not (self.given_up or end.closed):
            self.schedules += 1
            end.closed = True
            for node in reversed(decisions):
                if any(self._is_open(node, option) for option in node.options):
                    break
                node.closed = True

    def start(self, strands: Strands) -> None:
        self.strands = strands
        self._ready: dict[str, Strand] = {}
        self._strategy.start(strands)

    def pick(self, woken: list[Strand]) -> Strand | None:
        self.given_up |= self.strands.pinned is not None
        if self.given_up and not self._steered:
            return self._strategy.pick(woken)
        ready = self._ready = {it.path: it for it in (*self._ready.values(), *woken) if it.ready}
        if self.given_up:
            self._steered = False
            self._strategy.start(self.strands)
            return self._strategy.pick(list(ready.values()))
        able: Mapping[Any, Strand | None] = ready or _ONLY_THE_CLOCK
        if faults := self.strands.faults():
            able = {**able, **{fault.path: fault for fault in faults}}
        if self._steered:
            wanted = self._rng.choice(list(able))
        elif (strand := self._strategy.pick(woken)) and not strand.ready:
            return strand  # It is skipped, and `pick` is called again.
        else:
            wanted = strand.path if strand else None
            if wanted not in able:
                self.given_up = True
                return strand
        if len(able) > 1 and (path := self._decide(able, wanted)) != wanted:
            self._steered, wanted = True, path
        strand = able[wanted]
        ready.pop(wanted, None)
        return strand

    def choose(self, options: int) -> int:
        return self._decide(range(options), self._strategy.choose(options))

    def deviate(self, opportunity: Opportunity) -> int:
        return self._decide(range(opportunity.options), self._strategy.deviate(opportunity))

    def overtime(self) -> Scheduler | None:
        return self._strategy.overtime()

    def _decide(self, options: Collection[T], wanted: T) -> T:
        if self.given_up or len(options) == 1:
            return wanted
        if (node := self._node) is None or not (node.options or node.closed):
            self._branches += len(options) - 1
            self.given_up = self._branches > MOST_SCHEDULES
            self._decisions.append((frozenset(options), wanted))
            self._node = None
            return wanted
        # They differ if the program does, under one schedule.
        if len(node.options) != len(options) or not node.options.issuperset(options):
            self.given_up = True
            return wanted
        if self._steers and not self._is_open(node, wanted):
            wanted = self._rng.choice([it for it in options if self._is_open(node, it)])
        self._decisions.append((node.options, wanted))
        self._node = self._below.get((node, wanted))
        return wanted

    def _is_open(self, node: _Node, option: Hashable) -> bool:
        return (below := self._below.get((node, option))) is None or not below.closed


def follows_its_seed(run: Run, control: Control) -> bool:
    """Whether the program has met chance, the order of a set, threads or the CPU's clock."""
    standings = (assumption.standing for assumption in control.assumes.values())
    return run.started_threads or any(standing != "assumed" for standing in standings)
