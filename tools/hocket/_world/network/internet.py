"""What TCP and UDP share: ports, and the choice of an address to send from."""

import socket
from errno import EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, EINVAL, ENETUNREACH
from typing import Any, Self

from hocket._data.text import describe
from hocket._world.network import addresses
from hocket._world.network.addresses import ANY, LOOPBACK, Address, failure, family_of, is_wildcard
from hocket._world.network.endpoint import Endpoint, Packet
from hocket._world.network.simulation import Machine, spread

_FIRST_EPHEMERAL, _EPHEMERALS = 32_768, 28_232


class Internet(Endpoint):
    protocol = ""
    local: Address | None = None  # With port 0, it holds no port.
    remote: Address | None = None
    bound = Address("", 0)  # What the program asked for.

    def port_key(self, machine: Machine, port: int) -> tuple[str, str, int]:
        return machine.address, self.protocol, port

    def own_name(self) -> Any:
        self.tell("look at socket")
        return (self.local or Address(ANY[self.family], 0)).shown(self.family)

    def set_option(self, name: str, value: Any) -> None:
        if name == "IPV6_V6ONLY" and self.has_port():
            raise failure(EINVAL)
        super().set_option(name, value)
        if name.startswith("SO_REUSE") and self.local is not None:
            self.run.tell("write name", self.port_key(self.machine, self.local.port))

    def has_port(self) -> bool:
        return self.local is not None and self.local.port != 0

    def bind(self, address: object) -> None:
        wanted = addresses.parse(self.family, address)
        self.touch()
        if wanted.port or wanted.ip not in LOOPBACK.values():
            self.leave_loopback()
        if addresses.is_group(wanted.ip):
            self.refuse("multicast or broadcast")
        if not (is_wildcard(wanted.ip) or self._route(wanted.ip) is self.machine):
            raise failure(EADDRNOTAVAIL)
        if self.has_port() or (self.option("IPV6_V6ONLY") and ":" not in wanted.ip):
            raise failure(EINVAL)
        if wanted.port and self.clashes(wanted):
            self.local = self.local and Address(ANY[self.family], self.local.port)
            raise failure(EADDRINUSE)
        self.take_port(wanted)
        self.bound = wanted
        if ":" in wanted.ip and wanted.ip != "::":
            self.options["IPV6_V6ONLY"] = 1

    def take_port(self, wanted: Address) -> None:
        self.local = wanted if wanted.port else Address(wanted.ip, self._free_port(wanted.ip))
        self.run.tell("write name", self.port_key(self.machine, self.local.port))
        self.machine.ports.setdefault((self.protocol, self.local.port), []).append(self)

    def _free_port(self, ip: str) -> int:
        ports, first = self.machine.ports, spread(self.name)
        crowded = len(ports) > _EPHEMERALS // 2  # Until then, no port is given out twice.
        for offset in range(_EPHEMERALS):
            port = _FIRST_EPHEMERAL + (first + offset) % _EPHEMERALS
            self.run.tell("read name", self.port_key(self.machine, port))
            if (self.protocol, port) not in ports:
                return port
            if crowded and not self.clashes(Address(ip, port)):
                return port
        raise failure(EADDRINUSE)

    def clashes(self, wanted: Address) -> bool:
        self.run.tell("write name", self.port_key(self.machine, wanted.port))
        for other in self.machine.ports.get((self.protocol, wanted.port), ()):
            if other is self:
                continue
            other.tell("inspect socket" if other.remote else "look at socket")
            if not other.holds(wanted.port) or self.may_share_with(other):
                continue
            # A socket for both families holds the port in both, even once it is connected.
            theirs = "::" if wanted.ip == "0.0.0.0" and ":" in other.local.ip else other.local.ip
            if other.covers(theirs, wanted.ip) or self.covers(wanted.ip, other.local.ip):
                return True
        return False

    def holds(self, port: int) -> bool:
        return not self.closed and self.local is not None and self.local.port == port

    def may_share_with(self, other: Self) -> bool:
        if self.option("SO_REUSEPORT") and other.option("SO_REUSEPORT"):
            return True
        reused = self.option("SO_REUSEADDR") and other.option("SO_REUSEADDR")
        return bool(reused) and not other.listening

    def covers(self, own: str, ip: str) -> bool:
        """Whether this socket, if bound to `own`, is reached through `ip`."""
        if own == "::":
            return ":" in ip or not self.option("IPV6_V6ONLY")
        return own == ip or (own == "0.0.0.0" and ":" not in ip)

    def start_receiving(self) -> None:
        assert self.local is not None
        self.run.tell("write name", self.port_key(self.machine, self.local.port))
        self.machine.receivers.setdefault((self.protocol, self.local.port), []).append(self)

    def stop_receiving(self) -> None:
        assert self.local is not None
        self.run.tell("write name", self.port_key(self.machine, self.local.port))
        self.machine.receivers[self.protocol, self.local.port].remove(self)

    def receiver(self, machine: Machine | None, source: Address, target: Address) -> Self | None:
        """The socket that is the closest match. Of those that share a port, any may be."""
        if machine is None:
            self.leave_loopback()
            return None
        self.run.tell("read name", self.port_key(machine, target.port))
        found: list[Self] = [
            other
            for other in machine.receivers.get((self.protocol, target.port), ())
            if other.covers(other.local.ip, target.ip) and other.remote in (None, source)
        ]
        if len(found) > 1:
            best = max(map(_closeness, found))
            found = [other for other in found if _closeness(other) == best]
            if all(other.option("SO_REUSEPORT") for other in found):
                return found[self._sharer(source, len(found))]
        if not found:
            self.leave_loopback()
        return found[-1] if found else None

    def _sharer(self, source: Address, sharers: int) -> int:
        return self.run.choose(range(sharers), "which socket of the shared port")

    def _route(self, ip: str) -> Machine | None:
        return self.simulation.route(self.machine, ip)

    def aim(self, address: object) -> tuple[str, Address, Machine | None]:
        """The IP address to send from, the address to send to, and the machine that has it."""
        target = addresses.parse(self.family, address)
        own = self.local.ip if self.local and not is_wildcard(self.local.ip) else None
        if is_wildcard(target.ip):
            target = Address(own or LOOPBACK[family_of(target.ip)], target.port)
        if addresses.is_group(target.ip):
            self.refuse("multicast or broadcast")
        family, machine = family_of(target.ip), self._route(target.ip)
        only_v6 = self.family == socket.AF_INET6 and self.option("IPV6_V6ONLY")
        if only_v6 and family == socket.AF_INET:
            raise failure(ENETUNREACH)
        if own and family_of(own) != family:
            if family == socket.AF_INET6:
                raise failure(EAFNOSUPPORT)
            own = None
        remote = machine is not None and machine is not self.machine
        if remote and own not in (None, self.machine.address):
            raise failure(EINVAL)  # Its own loopback leads nowhere else.
        public = remote or target.ip == self.machine.address
        return own or (self.machine.address if public else LOOPBACK[family]), target, machine


def _closeness(endpoint: Internet) -> tuple[bool, bool, bool]:
    assert endpoint.local is not None
    exact = not is_wildcard(endpoint.local.ip)
    return endpoint.remote is not None, exact, endpoint.family == socket.AF_INET


def on_its_way(packet: Packet, target: Address, machine: Machine | None) -> str:
    """For a report. A port that the system picked says nothing, but a host's name does."""
    to = machine.name if machine is not None and machine.host else target
    return f"{describe(bytes(packet.data[:200]), 44)} to {to}"
