"""The dependency rules of the simulated network. Each socket has keys of its own, and each port.

As with a channel, the k-th receive gets the k-th arrival whichever comes first. So Trio's `recv`,
`recvfrom` and `accept` commute with what they wait for, which is only ordered before the receiver's
*next* step. That holds while nothing else can tell the two orders apart. A second write that joins
the first can, and so can a cancellation, a second receiver, or a buffer that may fill. The socket
is then *inspected*: the search starts over, with all that is done to it in conflict.
"""

from collections.abc import Hashable
from functools import partial
from typing import Any

import attrs
import trio

from hocket._core import Handler
from hocket._observe.footprints import Footprints, Wait
from hocket._observe.rules_scopes import disturbs
from hocket._world.network.endpoint import Endpoint

_PARTS = ("state", "arrivals", "receives", "sends", "end")


@attrs.define
class _Ledger:
    step: Footprints
    name: str
    arrivals: list[int] = attrs.Factory(list)  # The step of each.
    end: int | None = None
    awaited: int | None = None  # The arrival that a receive has begun to take, or to wait for.

    def read(self, *parts: Hashable) -> None:
        if self.name in self.step.inspected:
            self.write()
        self.step.reads.update((self.name, part) for part in parts)

    def write(self, *parts: Hashable) -> None:
        inspected = ("state",) if self.name in self.step.inspected else ()
        self.step.writes.update((self.name, part) for part in (*parts, *inspected))

    def inspect(self) -> None:
        self.step.inspected |= {self.name}
        self.write()

    def enablers(self) -> list[int]:
        if self.awaited is None or self.name in self.step.inspected:
            return []
        ends = [] if self.end is None else [self.end]
        return self.arrivals[self.awaited : self.awaited + 1] or ends

    def interrupt(self, endpoint: Endpoint) -> None:
        if endpoint.instant and self.enablers():
            self.inspect()
        self.write(*_PARTS)


def _ledger(step: Footprints, endpoint: Endpoint) -> _Ledger:
    name = f"socket {endpoint.name}"
    ledger = step.records.get(name)
    if not isinstance(ledger, _Ledger):
        ledger = step.records[name] = _Ledger(step, name)
    return ledger


def looks(step: Footprints, endpoint: Endpoint) -> None:
    _ledger(step, endpoint).read("state")


def uses(step: Footprints, endpoint: Endpoint) -> None:
    looks(step, endpoint)
    _ledger(step, endpoint).write("sends")


def inspects(step: Footprints, endpoint: Endpoint) -> None:
    _ledger(step, endpoint).inspect()


def closes(step: Footprints, endpoint: Endpoint) -> None:
    """Which end closed first shows only in TIME_WAIT, and a `bind` that may see it inspects."""
    ledger = _ledger(step, endpoint)
    if ledger.awaited is not None:
        ledger.inspect()
    ledger.write(*_PARTS[:-1])


def touches(step: Footprints, endpoint: Endpoint) -> None:
    closes(step, endpoint)
    _ledger(step, endpoint).write("end")


def kills(step: Footprints, endpoint: Endpoint) -> None:
    """Nobody can tell any more whether a datagram was taken. Unread data shows, as a reset."""
    ledger = _ledger(step, endpoint)
    if endpoint.joins and ledger.enablers():
        ledger.inspect()
    ledger.awaited = None
    touches(step, endpoint)


def arrives(step: Footprints, endpoint: Endpoint, joins: bool) -> None:
    ledger = _ledger(step, endpoint)
    if joins and ledger.enablers():
        ledger.inspect()
    ledger.read("state")
    ledger.write("arrivals", len(ledger.arrivals))
    ledger.arrivals.append(step.position)


def ends(step: Footprints, endpoint: Endpoint) -> None:
    ledger = _ledger(step, endpoint)
    ledger.write("end")
    if ledger.end is None:
        ledger.end = step.position


def _takes(ledger: _Ledger, endpoint: Endpoint, first: int) -> None:
    ledger.read("state")
    ledger.write("receives")
    if endpoint.joins and not endpoint.listening:
        ledger.read(*range(first + 1, max(first + 1, endpoint.arrived) + 1))


def begins_receive(step: Footprints, endpoint: Endpoint) -> None:
    ledger = _ledger(step, endpoint)
    if ledger.awaited is not None:
        ledger.inspect()
    ledger.awaited = endpoint.next_arrival
    _takes(ledger, endpoint, ledger.awaited)
    task = trio.lowlevel.current_task()

    def enablers() -> list[int]:
        return [] if _was_aborted(task) else ledger.enablers()

    step.begin_wait(Wait(enablers, partial(ledger.interrupt, endpoint)))


def _was_aborted(task: Any) -> bool:
    return hasattr(task._next_send, "error")


def ends_receive(step: Footprints, endpoint: Endpoint) -> None:
    ledger = _ledger(step, endpoint)
    _takes(ledger, endpoint, ledger.awaited or 0)  # A second receiver may have cleared it.
    ledger.awaited = None


def waits(step: Footprints, endpoint: Endpoint, writing: bool) -> None:
    """Any other wait. One for room is ended by a step at some other socket."""
    touches(step, endpoint)
    interrupt = step.acted_globally if writing else lambda: touches(step, endpoint)
    step.begin_wait(Wait(interrupt=interrupt))


def dispatches(step: Footprints, wire: str, number: int) -> None:
    step.records[wire, number] = step.position
    step.writes.add(wire)


def delivers(step: Footprints, wire: str, number: int) -> None:
    """A look at a socket may hasten a delivery, but it could have come before the send as well."""
    position = step.records[wire, number]
    assert isinstance(position, int)
    if step.run.strands.current.kind == "wire":
        step.enablers.append(position)


def guards(step: Footprints, detector: Any, *_: object) -> None:
    """The other streams of Trio keep state behind their detectors that no rule sees."""
    if detector._msg.endswith("SocketStream"):
        step.writes.add(step.name(detector))
    else:
        step.everything = True


RULES: dict[str, Handler] = {
    "look at socket": looks,
    "use socket": uses,
    "touch socket": touches,
    "close socket": closes,
    "kill socket": kills,
    "inspect socket": inspects,
    "arrival": arrives,
    "end arrives": ends,
    "begin receive": begins_receive,
    "end receive": ends_receive,
    "wait on socket": waits,
    "dispatch": dispatches,
    "delivery": delivers,
    "read name": lambda step, name: step.reads.add(("network", name)),
    "write name": lambda step, name: step.writes.add(("network", name)),
    "drop scope": disturbs,
    "guard": guards,
}
