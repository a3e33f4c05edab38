"""One run per behaviour: optimal dynamic partial-order reduction (Abdulla et al., POPL 2014).

After each run, every race in it is reversed: a wakeup sequence that makes the later step first is
left at the state before the earlier one, unless a sleeper covers it. Beyond the paper, a step may
make choices, all of which are tried, and a step may disable a timer or a fault, which counts as a
race with the step that never ran.
"""

from collections.abc import Mapping
from functools import lru_cache

import attrs

from hocket._data.model import Pair
from hocket._data.schedule import CLOCK, EARLY_CLOCK
from hocket._engine import Handler, Strand, Strands
from hocket._execute.determinism import not_deterministic
from hocket._execute.harness import Harness
from hocket._observe.footprints import Footprints
from hocket._observe.thread_footprints import ThreadFootprints
from hocket._search.proof.algorithm import Algorithm
from hocket._search.proof.coverage import REFERENCES_IN_A_STEP, Coverage, ProofScheduler
from hocket._search.proof.dpor_split import Forks
from hocket._search.proof.events import Action, HappensBefore
from hocket._search.proof.rests import Rests
from hocket._search.proof.wakeups import Node, Stack

# The path of the stand-in step for a choice that is made outside the explored part.
_OUTSIDE = "outside"
_MOST_RESTS_FOR_A_CUT, _CUTS_ON_CREDIT = 50, 10

# Wakeup sequences outlive their runs, so equal events share one object.
_shared_event = lru_cache(maxsize=50_000)(Action)


@attrs.define
class Dpor(Stack, Algorithm):
    # For a program with threads, the instructions that race. With none, it must be isolated.
    racing: frozenset[Pair] | None = None
    details: frozenset[str] | None = None  # Set once its states of rest are to be compared.

    @property
    def reduces(self) -> bool:
        return self.racing is None

    def split(self) -> Forks["Dpor"]:
        return Forks(self)

    def run_next(self, harness: Harness, coverage: Coverage) -> None:
        rules = harness.loop.rules if self.racing is None else None
        descent = _Descent(rules, self.nodes, self.inspected)
        is_fruitless = len(self.rests) > _MOST_RESTS_FOR_A_CUT * (self.cuts + _CUTS_ON_CREDIT)
        if self.details is not None and not is_fruitless:
            harness.states.details |= self.details
            descent.rests = Rests(harness, self.rests)
        coverage.run(harness, descent, descent.footprints, known=self.racing or ())
        coverage.details |= harness.control.looked_at
        if (rests := descent.rests) is not None:
            self.rests.update(rests.new)
            coverage.effort += rests.references // REFERENCES_IN_A_STEP
            if rests.cut_with is not None:
                self.cuts += 1
                coverage.cut_with.add(rests.cut_with)
        if descent.footprints.inspected != self.inspected:
            self.rests = set()
            self.nodes, self.floor, self.inspected = [], 0, descent.footprints.inspected
            return
        order = descent.order
        if len(order.events) < len(self.nodes):
            raise not_deterministic("it ends sooner than it did")
        for earlier, later in order.races:
            self.nodes[earlier].add_wakeup(*order.without(earlier, order.events[later]))
        for position, node in enumerate(self.nodes):
            for path in node.disabled:
                node.add_wakeup(*order.without(position, Action(path, everything=True)))
        self.backtrack()


class _Descent(ProofScheduler):
    """Follows the stack to its end, and then extends it, one node for each step."""

    findings = ("repeat", "order", "difference", "_nodes", "rests")
    rests: Rests | None = None

    def __init__(
        self, rules: Mapping[str, Handler] | None, nodes: list[Node], inspected: frozenset[str]
    ) -> None:
        self.footprints = (
            ThreadFootprints(self._step_ended)
            if rules is None
            else Footprints(rules, self._step_ended, inspected)
        )
        self.order = HappensBefore()
        self._nodes = nodes
        self._node: Node | None = None
        self._choices: list[int] = []

    def start(self, strands: Strands) -> None:
        self.strands = strands
        self.order.raise_floor()

    def pick(self, woken: list[Strand]) -> Strand | None:
        strands, depth = self.strands, len(self.order.events)
        rests = self.rests if self.rests and not (strands.busy() or strands.faults()) else None
        if rests is not None:
            rests.reach(self.run)
        if depth == len(self._nodes):
            if rests is not None and rests.is_known(self.run):
                strands.abandon()
                return None
            ready = tuple(strand.path for strand in strands.ready()) or (CLOCK,)
            if not self._push(Node(ready, tuple(fault.path for fault in strands.faults()))):
                self.repeat = True
                strands.abandon()
                return None
        node = self._nodes[depth]
        strand = strands.find(node.path)
        can_step = strand is not None and (node.path == EARLY_CLOCK or strands.can_step(strand))
        if strands.busy() if node.path == CLOCK else not can_step:
            self.differs("other tasks are ready than before")
            return None
        self._node, self._choices = node, []
        self.footprints.position = depth
        return strand

    def _push(self, node: Node) -> bool:
        if self._nodes:
            self._nodes[-1].hand_down(node)
        if not node.take_next_strand(preferred=self.strands.current.path):
            return False
        self._nodes.append(node)
        return True

    def choose(self, options: int) -> int:
        if self._node is not None:
            self._choices.append(self._node.choose(len(self._choices), options))
            return self._choices[-1]
        depth = len(self.order.events)
        if depth == len(self._nodes):
            self._push(Node((_OUTSIDE,)))
        node = self._nodes[depth]
        index = node.choose(0, options)
        self.order.raise_floor()
        self._record(node, Action(_OUTSIDE, (index,), everything=True), [])
        return index

    def _step_ended(self) -> None:
        node, step = self._node, self.footprints
        if node is None:
            return
        reads, writes = frozenset(step.reads), frozenset(step.writes)
        event = _shared_event(node.path, tuple(self._choices), reads, writes, step.everything)
        # The clock moves only once every step before it has run. An early one is tried at each.
        is_clock = node.path in (CLOCK, EARLY_CLOCK)
        self._record(node, event, list(range(step.position)) if is_clock else step.enablers)
        self._node, step.position = None, -1

    def _record(self, node: Node, event: Action, enablers: list[int]) -> None:
        if node.event is None:
            node.ran(event, self._disabled(node))
        elif node.event != event:
            self.differs("the last step has read or written other keys than before")
        self.order.add(event, enablers)

    def _disabled(self, node: Node) -> list[str]:
        run = self.footprints.run
        others = [path for path in (*node.ready, *node.faults) if path not in (node.path, CLOCK)]
        if run.ending is not None or run.paused:  # No race is reversed across a marker.
            return others
        can_step, named = self.strands.can_step, self.strands.named
        return [path for path in others if path == EARLY_CLOCK or not can_step(named[path])]
