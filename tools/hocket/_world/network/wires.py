"""What is in flight between two sockets, and what can go wrong with it."""

from collections import deque
from collections.abc import Callable
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import attrs

from hocket._engine import Kinds, Strand
from hocket._world.network.simulation import Machine, Pair, Simulation

# How long a fault that the explorer picks may last. Few timeouts are these, so there are few ties.
DURATIONS = (0.15, 1.5, 15.0, 150.0)


class Fault(NamedTuple):
    kind: str
    seconds: float = 0.0
    side: str = ""  # Of a partition: who is cut off from everyone, if not just from the other.

    @property
    def delay(self) -> float:
        return self.seconds if self.kind in ("delay", "latency") else 0.0


_VARIANTS = {
    "delay": [Fault("delay", seconds) for seconds in DURATIONS],
    "hold": [Fault("hold", seconds) for seconds in DURATIONS],
    "partition": [Fault("partition", s, side) for side in ("", "from", "to") for s in DURATIONS],
    "bounce": [Fault("bounce", seconds) for seconds in (0.0, *DURATIONS)],
}


@cache
def _menu(enabled: tuple[str, ...], possible: tuple[str, ...]) -> tuple[list[Fault], Kinds]:
    kinds = [kind for kind in possible if kind in enabled]
    faults = [fault for kind in kinds for fault in _VARIANTS.get(kind, [Fault(kind)])]
    return faults, tuple((kind, len(list(like))) for kind, like in groupby(f.kind for f in faults))


def draw_fault(simulation: Simulation, possible: tuple[str, ...]) -> Fault | None:
    faults, kinds = _menu(simulation.kinds, possible)
    index = simulation.faults.draw(simulation.run, kinds, len(faults) + 1) if faults else 0
    return faults[index - 1] if index else None


@attrs.define(eq=False)
class Flight:
    arrive: Callable[[], object]
    number: int
    delayed: bool


class Wire:
    """Delivers in the order of sending. Each delivery is a step, unless the wire is `direct`."""

    def __init__(
        self, simulation: Simulation, name: str, source: Machine, target: Machine, reliable: bool
    ) -> None:
        self.name = f"wire {name}"
        self.source, self.target = source, target
        self.direct = reliable and source is target  # As TCP is on Linux's loopback.
        # Told whether a partition is keeping a reliable wire's next delivery from arriving.
        self.on_stall: Callable[[bool], None] | None = None
        self._simulation = simulation
        self._reliable = reliable
        self._flights: deque[Flight] = deque()
        self._sent = 0
        self._strand: Strand | None = None
        self._stalled = False
        self._link: Pair = frozenset((source, target))

    def trouble(self, possible: tuple[str, ...], what: Callable[[], str]) -> Fault | None:
        """Lets the explorer pick a fault for the next thing to be sent."""
        simulation = self._simulation
        if self.source is not self.target:
            possible += ("partition", "hold")
        fault = (simulation.kinds and draw_fault(simulation, possible)) or self._latency()
        if fault is not None:
            if fault.kind in ("partition", "hold"):
                self._block(fault)
            if simulation.run.observer is not None:
                told = "latency" if fault.kind == "latency" else "fault"
                simulation.run.tell(told, self._described(fault, what()))
        return fault

    def _latency(self) -> Fault | None:
        """Even a healthy network takes a little time, so a packet may tie with the next timer."""
        simulation = self._simulation
        seconds = simulation.time_to_a_near_timer()
        if not (seconds and simulation.late.draw(simulation.run, (("latency", 1),), 2)):
            return None
        simulation.latency_left -= seconds
        return Fault("latency", seconds)

    def _block(self, fault: Fault) -> None:
        simulation, links = self._simulation, {self._link}
        if fault.side:
            alone = self.source if fault.side == "from" else self.target
            links = {frozenset((alone, m)) for m in simulation.machines.values() if m is not alone}
        blocked = simulation.partitioned if fault.kind == "partition" else simulation.held

        def mend() -> None:
            blocked.lift(cause=mend)
            simulation.mended()

        blocked.add(links, cause=mend)
        simulation.run.act_globally()
        simulation.run.timers.set_alarm(fault.seconds, mend)

    def _described(self, fault: Fault, what: str) -> str:
        source, target, lasting = self.source.name, self.target.name, f"for {fault.seconds:g} s"
        alone = {"from": f"{source} from all", "to": f"{target} from all"}.get(fault.side)
        return {
            "loss": f"the network loses {what}",
            "duplication": f"the network duplicates {what}",
            "reordering": f"the network lets others overtake {what}",
            "delay": f"the network delays {what} {lasting}",
            "latency": f"the network takes {1_000 * fault.seconds:.3g} ms to deliver {what}",
            "reset": f"the network resets the connection at {what}",
            "hold": f"the network holds all between {source} and {target} {lasting}",
            "partition": f"a partition cuts {alone or f'{source} from {target}'} {lasting}",
        }[fault.kind]

    def send(self, arrive: Callable[[], object], delay: float = 0.0) -> None:
        simulation = self._simulation
        run = simulation.run
        if self.direct and not delay:
            arrive()
            return
        self.direct = False  # Nothing may overtake what is delayed.
        if not self._reliable and self._link in simulation.partitioned:
            return
        flight = Flight(arrive, self._sent, delayed=delay > 0)
        self._sent += 1
        self._flights.append(flight)
        run.tell("dispatch", self.name, flight.number)
        if delay:
            run.timers.set_alarm(delay, partial(self._release, flight))
        self._go_on()

    def _release(self, flight: Flight) -> None:
        flight.delayed = False
        self._go_on()

    def _resume(self) -> None:
        self._stalled = False
        self._go_on()

    def _go_on(self) -> None:
        flights, last = self._flights, self._strand
        if not flights or flights[0].delayed or self._stalled or (last and last.ready):
            return
        strand = self._simulation.run.strands.enqueue(self.name, "wire", self._deliver)
        ends = f" from {self.source.name} to {self.target.name}"
        strand.label = "wire" if self.source is self.target else f"wire{ends}"
        if last is not None:
            strand.steps, strand.rank = last.steps, last.rank
        self._strand = strand
        if self.source is self.target and not self._reliable:
            self.source.looping[self] = None

    def deliver_now(self) -> None:
        while (strand := self._strand) is not None and strand.ready:
            self._simulation.run.act_globally()
            strand.ready = False
            # A scheduler may still hold that strand, so the next must not inherit its rank.
            self._strand = Strand(strand.path, strand.kind, strand.function)
            self._strand.steps = strand.steps
            self._deliver()

    def _deliver(self) -> None:
        simulation, flight = self._simulation, self._flights[0]
        simulation.run.tell("delivery", self.name, flight.number)
        self.source.looping.pop(self, None)
        cut = self._link in simulation.partitioned
        if self.on_stall is not None:
            self.on_stall(cut)
        if (cut and self._reliable) or (not cut and self._link in simulation.held):
            self._stalled = True
            simulation.stalled.append(self._resume)
            return
        self._flights.popleft()
        if not cut:
            flight.arrive()
        self._go_on()
