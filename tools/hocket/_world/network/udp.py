"""UDP. A healthy network keeps the order of one sender's datagrams to one address, and no more."""

import socket
from errno import ECONNREFUSED, EDESTADDRREQ, EINVAL, EMSGSIZE, ENOTCONN, EPIPE
from functools import cached_property, partial
from typing import Any

from hocket._world.network.addresses import ANY, Address, failure, is_wildcard
from hocket._world.network.endpoint import Packet, memory_for
from hocket._world.network.internet import Internet, on_its_way
from hocket._world.network.simulation import Machine
from hocket._world.network.wires import Wire

_FAULTS = ("loss", "duplication", "reordering", "delay")
_LARGEST = {socket.AF_INET: 65_507, socket.AF_INET6: 65_527}


class Udp(Internet):
    protocol = "udp"
    instant = False
    _charged = _ever_charged = _strays = 0
    _corked = b""

    @cached_property
    def _wires(self) -> dict[Address, Wire]:
        return {}

    @cached_property
    def _sharers(self) -> dict[tuple[Address, int], int]:
        return {}

    def _sharer(self, source: Address, sharers: int) -> int:
        """Linux picks by a hash of the addresses, so a sender keeps to one."""
        self.touch()
        if (source, sharers) not in self._sharers:
            self._sharers[source, sharers] = super()._sharer(source, sharers)
        return self._sharers[source, sharers]

    def take_port(self, wanted: Address) -> None:
        super().take_port(wanted)
        self.start_receiving()

    def _need_a_port(self) -> None:
        if not self.has_port():
            self.touch()
            self.take_port(Address(ANY[self.family], 0))

    def connect(self, address: object) -> None:
        self._need_a_port()
        own, self.remote, _ = self.aim(address)
        assert self.local is not None
        self.touch()
        self.run.tell("write name", self.port_key(self.machine, self.local.port))
        if is_wildcard(self.local.ip):
            self.local = Address(own, self.local.port)

    def peer_name(self) -> Any:
        self.tell("look at socket")
        if self.remote is None or not self.remote.port:
            raise failure(ENOTCONN)
        return self.remote.shown(self.family)

    def catch_up(self) -> None:
        """On Linux's loopback, a datagram has arrived by the time that its `send` returns."""
        self.run.act_globally()
        for wire in list(self.machine.looping) if not self.inbox else ():
            wire.deliver_now()
        self.touch()

    def cork(self, data: memoryview) -> bool:
        self.tell("use socket")
        self._corked += data
        return True

    def send(self, data: memoryview, address: object, rights: list[Any]) -> int:
        self.tell("use socket")
        self._need_a_port()
        if len(data) > 0xFFFF:
            raise failure(EMSGSIZE)
        if address is None and self.remote is None:
            raise failure(EDESTADDRREQ)
        own, target, machine = self.aim(address or (self.remote and self.remote.shown(self.family)))
        if address is not None and not target.port:
            raise failure(EINVAL)
        if (
            len(self._corked) + len(data)
            > _LARGEST[socket.AF_INET6 if ":" in target.ip else socket.AF_INET]
        ):
            raise failure(EMSGSIZE)
        if self.error or self.write_shut:
            raise failure(self.take_error() or EPIPE)
        assert self.local is not None
        whole, self._corked = self._corked + data, b""
        self._dispatch(Packet(whole, Address(own, self.local.port)), target, machine)
        return len(data)

    def _dispatch(self, packet: Packet, target: Address, machine: Machine | None) -> None:
        if self.run.observer is not None:
            receivers = machine.receivers.get(("udp", target.port)) if machine else None
            self.tell("transmit", packet, receivers[-1] if receivers else None)
        if target not in self._wires:
            self._wires[target] = self._wire(f"to {len(self._wires) + 1}", machine)
        wire = self._wires[target]
        arrive = partial(self._deliver, packet, target, machine, self.remote == target)
        fault = wire.trouble(_FAULTS, partial(on_its_way, packet, target, machine))
        kind = fault.kind if fault else ""
        if kind not in ("loss", "reordering", "delay"):
            wire.send(arrive, fault.delay if fault else 0)
        if fault and kind in ("duplication", "reordering", "delay"):
            self._strays += 1
            self._wire(f"stray {self._strays}", machine).send(arrive, fault.seconds)

    def _wire(self, suffix: str, machine: Machine | None) -> Wire:
        name = f"{self.name} {suffix}"
        return Wire(self.simulation, name, self.machine, machine or self.machine, reliable=False)

    def _deliver(
        self, packet: Packet, target: Address, machine: Machine | None, connected: bool
    ) -> None:
        if (receiver := self.receiver(machine, packet.source, target)) is not None:
            receiver.accept_datagram(packet)
        elif connected:  # Only then does the sender hear that the port is unreachable.
            self.touch()
            if self.remote == target:
                self.error = ECONNREFUSED
                self.stir()

    def accept_datagram(self, sent: Packet) -> None:
        cost, room = memory_for(sent.size), self.option("SO_RCVBUF")
        self._ever_charged += cost
        self.tell("inspect socket" if self._ever_charged > room else "look at socket")
        if self._charged and self._charged + cost > room:
            return
        self._charged += cost
        packet = Packet(sent.data, sent.source.shown(self.family))
        packet.message = sent.message
        self.arrive(packet)

    def take(self, size: int, peek: bool = False) -> list[Packet] | None:
        if self.error:
            raise failure(self.take_error())
        if not self.inbox:
            return None
        if peek:
            return [self.inbox[0]]
        self._charged -= memory_for(self.inbox[0].size)
        return [self.inbox.popleft()]

    def shutdown(self, reading: bool, writing: bool) -> None:
        self.touch()
        self.read_shut |= reading
        self.write_shut |= writing
        self.stir()
        if self.remote is None:
            raise failure(ENOTCONN)

    def close(self) -> None:
        self.touch()
        if self.has_port():
            self.stop_receiving()
        super().close()
