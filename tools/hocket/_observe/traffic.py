"""Turns what crosses the simulated network, and what befalls it, into the events of a story."""

from collections.abc import Mapping
from functools import partial
from itertools import count

from hocket._data.sql import main_clause
from hocket._data.story import Event, EventKind
from hocket._data.text import describe
from hocket._engine import Handler, Strand
from hocket._observe.stops import Stops
from hocket._world.network.endpoint import Endpoint, Packet
from hocket._world.network.simulation import existing

_SQL_LENGTH = 80  # What is told of a longer statement must still have its verb.


class Traffic(Stops):
    """A subclass writes `report`."""

    def __init__(self) -> None:
        super().__init__()
        self.message_numbers = count(1)
        self._readers: dict[str, str] = {}  # By socket, the lane that last tried to receive.

    def report(self, event: Event) -> None:
        raise NotImplementedError

    def host_of(self, strand: Strand) -> str:
        simulation = existing()
        machine = simulation and simulation.machine_of(strand.path)
        return describe(machine.name, 60, str) if machine and machine.host else ""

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
