"""The dependency rules of the simulated network. Each socket has keys of its own, and each port.

As with a channel, the k-th receive gets the k-th arrival whichever comes first. So a loop's `recv`,
`recvfrom` and `accept` commute with what they wait for, which is only ordered before the receiver's
*next* step. That holds while nothing else can tell the two orders apart. A second write that joins
the first can, and so can a cancellation, a second receiver, or a buffer that may fill. The socket
is then *inspected*: the search starts over, with all that is done to it in conflict.
"""

from collections.abc import Hashable
from functools import partial

import attrs

from hocket._engine import Handler
from hocket._observe.footprints import Footprints, Pending
from hocket._world.network.endpoint import Endpoint

_PARTS = ("state", "arrivals", "receives", "sends", "end")


@attrs.define
class _SocketHistory:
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


def _history(step: Footprints, endpoint: Endpoint) -> _SocketHistory:
    name = f"socket {endpoint.name}"
    history = step.records.get(name)
    if not isinstance(history, _SocketHistory):
        history = step.records[name] = _SocketHistory(step, name)
    return history


def looks(step: Footprints, endpoint: Endpoint) -> None:
    _history(step, endpoint).read("state")


def uses(step: Footprints, endpoint: Endpoint) -> None:
    looks(step, endpoint)
    _history(step, endpoint).write("sends")


def inspects(step: Footprints, endpoint: Endpoint) -> None:
    _history(step, endpoint).inspect()


def closes(step: Footprints, endpoint: Endpoint) -> None:
    """Which end closed first shows only in TIME_WAIT, and a `bind` that may see it inspects."""
    history = _history(step, endpoint)
    if history.awaited is not None:
        history.inspect()
    history.write(*_PARTS[:-1])


def touches(step: Footprints, endpoint: Endpoint) -> None:
    closes(step, endpoint)
    _history(step, endpoint).write("end")


def kills(step: Footprints, endpoint: Endpoint) -> None:
    """Nobody can tell any more whether a datagram was taken. Unread data shows, as a reset."""
    history = _history(step, endpoint)
    if endpoint.joins and history.enablers():
        history.inspect()
    history.awaited = None
    touches(step, endpoint)


def arrives(step: Footprints, endpoint: Endpoint, joins: bool) -> None:
    history = _history(step, endpoint)
    if joins and history.enablers():
        history.inspect()
    history.read("state")
    history.write("arrivals", len(history.arrivals))
    history.arrivals.append(step.position)


def ends(step: Footprints, endpoint: Endpoint) -> None:
    history = _history(step, endpoint)
    history.write("end")
    if history.end is None:
        history.end = step.position


def _takes(history: _SocketHistory, endpoint: Endpoint, first: int) -> None:
    history.read("state")
    history.write("receives")
    if endpoint.joins and not endpoint.listening:
        history.read(*range(first + 1, max(first + 1, endpoint.arrived) + 1))


def begins_receive(step: Footprints, endpoint: Endpoint) -> None:
    history = _history(step, endpoint)
    if history.awaited is not None:
        history.inspect()
    history.awaited = endpoint.next_arrival
    _takes(history, endpoint, history.awaited)

    def enablers() -> list[int]:
        return [] if step.was_cancelled else history.enablers()

    step.begin_wait(Pending(enablers, partial(history.interrupt, endpoint)))


def ends_receive(step: Footprints, endpoint: Endpoint) -> None:
    history = _history(step, endpoint)
    _takes(history, endpoint, history.awaited or 0)  # A second receiver may have cleared it.
    history.awaited = None


def waits(step: Footprints, endpoint: Endpoint, writing: bool) -> None:
    """Any other wait. One for room is ended by a step at some other socket."""
    touches(step, endpoint)
    interrupt = step.acted_globally if writing else lambda: touches(step, endpoint)
    step.begin_wait(Pending(interrupt=interrupt))


def dispatches(step: Footprints, wire: str, number: int) -> None:
    step.records[wire, number] = step.position
    step.writes.add(wire)


def delivers(step: Footprints, wire: str, number: int) -> None:
    """A look at a socket may hasten a delivery, but it could have come before the send as well."""
    position = step.records[wire, number]
    assert isinstance(position, int)
    if step.run.strands.current.kind == "wire":
        step.enablers.append(position)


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
}
