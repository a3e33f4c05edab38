"""Turns what crosses the simulated network, and what befalls it, into the events of a story."""

from collections.abc import Mapping
from functools import partial
from itertools import count, islice

from hocket._data.sql import main_clause
from hocket._data.story import Event, EventKind
from hocket._data.text import describe
from hocket._engine import Handler, Strand
from hocket._observe.accesses.glances import glance
from hocket._observe.stops import Stops
from hocket._world.network.endpoint import Endpoint, Packet
from hocket._world.network.simulation import existing

_MOST_HOSTS_SHOWN, _MOST_KEYS_SHOWN = 50, 30
_SQL_LENGTH = 80  # What is told of a longer statement must still have its verb.


class Traffic(Stops):
    """A subclass writes `report`."""

    def __init__(self) -> None:
        super().__init__()
        self.message_numbers = count(1)
        self._readers: dict[str, str] = {}  # By socket, the lane that last tried to receive.
        self._stored: dict[str, list[str]] = {}

    def report(self, event: Event) -> None:
        raise NotImplementedError

    def host_of(self, strand: Strand) -> str:
        simulation = existing()
        machine = simulation and simulation.machine_of(strand.path)
        return describe(machine.name, 60, str) if machine and machine.host else ""

    def stored(self) -> dict[str, list[str]]:
        """What each host has in `durable`, by a title. A host's step changes only its own."""
        if (simulation := existing()) is None:
            return {}
        own = simulation.here()
        for machine in [own] if own.host else dict.fromkeys(simulation.machines.values()):
            title = f"{describe(machine.name, 60, str)} stored"
            durable = machine.host.durable if machine.host else None
            is_new = bool(durable) and len(self._stored) < _MOST_HOSTS_SHOWN
            if type(durable) is dict and (is_new or title in self._stored):
                items = islice(durable.items(), _MOST_KEYS_SHOWN)
                lines = [f"{glance(key)}: {glance(value)}" for key, value in items]
                more = len(durable) - len(lines)
                self._stored[title] = lines + [f"and {more:,} more"] * bool(more)
        return self._stored

    def _reading(self, endpoint: Endpoint) -> None:
        if self.run.strands.current.kind != "wire":
            self._readers[endpoint.name] = self.run.strands.current.path

    def _transmit(self, _: Endpoint, packet: Packet, receiver: Endpoint | None) -> None:
        packet.message = next(self.message_numbers)
        to = self._readers.get(receiver.name) if receiver else None
        self.report(Event("send", _shown(packet), message=packet.message, to=to))

    def _taken(self, endpoint: Endpoint, packets: list[Packet]) -> None:
        self._reading(endpoint)
        for packet in packets:
            self.report(Event("receive", _shown(packet), message=packet.message))

    def _struck(self, text: str, kind: EventKind) -> None:
        self.report(Event(kind, describe(text, form=str), fault=True))

    def _queried(self, sql: object) -> None:
        if type(sql) is str:
            text, clause = (" ".join(it.split()) for it in (sql, main_clause(sql)))
            if clause not in ("", text) and (len(text) > _SQL_LENGTH or "--" in text):
                text = f"with … {clause}" if text.lower().startswith("with") else clause
            self.report(Event("query", f"`{describe(text, _SQL_LENGTH, str)}`"))

    handlers: Mapping[str, Handler] = {
        "begin receive": _reading,
        "transmit": _transmit,
        "taken": _taken,
        "fault": partial(_struck, kind="fault"),
        "split": partial(_struck, kind="split"),
        "latency": partial(_struck, kind="latency"),
        "sql": _queried,
        "remark": lambda self, text: self.noted(text),
    }


def _shown(packet: Packet) -> str:
    start = describe(bytes(packet.data[:100]), 100)
    return f"{len(packet.data):,} bytes {start}" if start.endswith("…") else start
