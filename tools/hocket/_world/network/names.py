"""Name look-ups. The names are `localhost`, the machine's own and those of the run's hosts.

The C library still parses numeric addresses and names of services, for which it asks no server.
"""

import _socket
import socket
from functools import cache
from typing import Any

from hocket._engine import Function, Patches, Run, active, uncontrolled
from hocket._world.network.addresses import LOOPBACK, family_of
from hocket._world.network.simulation import existing, simulation_of

_NO_NAME = (socket.EAI_NONAME, "Name or service not known")


def install(patches: Patches) -> None:
    patches.redirect(_socket.getaddrinfo, _looking_up)
    patches.redirect(_socket.getnameinfo, _naming)
    patches.redirect(_socket.gethostname, _as_the_host)
    for function in (_socket.gethostbyname, _socket.gethostbyname_ex, _socket.gethostbyaddr):
        patches.redirect(function, _by_the_older_calls)


@cache
def _own_name() -> str:
    with uncontrolled():
        return socket.gethostname().lower()


def _as_the_host(original: Function) -> Function:
    def gethostname() -> Any:
        simulation = existing()
        if simulation is None or simulation.here().host is None:
            return original()
        return simulation.here().name

    return gethostname


def _addresses_of(run: Run, host: str | bytes) -> list[str]:
    name = (host if isinstance(host, str) else host.decode("latin-1")).lower().removesuffix(".")
    if name != "localhost":
        run.control.unreal = run.control.unreal or "it looks up a name"
    if name in ("localhost", _own_name()) or name.endswith(".localhost"):
        return list(LOOPBACK.values())
    machine = simulation_of(run).machines.get(name)
    if machine is None:
        run.tell("remark", f"no host in this run is named {name}")
        raise socket.gaierror(*_NO_NAME)
    return [machine.address]


def _name_of(run: Run, ip: str) -> str | None:
    machine = simulation_of(run).machines.get(ip)
    run.control.unreal = run.control.unreal or "it looks up a name"
    return machine.name if machine else "localhost" if ip in LOOPBACK.values() else None


def _looking_up(original: Function) -> Function:
    def parse(host: object, port: object, family: int, kind: int, proto: int, flags: int) -> Any:
        flags = flags & ~socket.AI_ADDRCONFIG | socket.AI_NUMERICHOST
        assert active.run is not None
        # To sort its answers, the C library connects datagram sockets, and sends nothing.
        with active.run.control.boundary.permitted():
            return original(host, port, family, kind, proto, flags)

    def getaddrinfo(
        host: Any, port: object, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> Any:
        run = active.run
        if run is None:
            return original(host, port, family, type, proto, flags)
        try:
            return parse(host, port, family, type, proto, flags)
        except socket.gaierror as error:
            if error.errno != socket.EAI_NONAME or flags & socket.AI_NUMERICHOST or host is None:
                raise
        every = _addresses_of(run, host)
        found = [ip for ip in every if family in (0, family_of(ip))]
        if not found and not flags & socket.AI_V4MAPPED:
            raise socket.gaierror(*_NO_NAME)
        return [e for ip in found or every for e in parse(ip, port, family, type, proto, flags)]

    return getaddrinfo


def _naming(original: Function) -> Function:
    def getnameinfo(address: object, flags: int) -> Any:
        run = active.run
        if run is None or flags & socket.NI_NUMERICHOST:
            return original(address, flags)
        ip, service = original(address, flags & ~socket.NI_NAMEREQD | socket.NI_NUMERICHOST)
        name = _name_of(run, ip)
        if name is None and flags & socket.NI_NAMEREQD:
            raise socket.gaierror(*_NO_NAME)
        return name or ip, service

    return getnameinfo


def _by_the_older_calls(original: Function) -> Function:
    def look_up(host: str) -> Any:
        run = active.run
        if run is None:
            return original(host)
        backwards = original.__name__ == "gethostbyaddr"
        family = socket.AF_UNSPEC if backwards else socket.AF_INET
        ip = str(socket.getaddrinfo(host or "0.0.0.0", None, family)[0][4][0])
        if original.__name__ == "gethostbyname":
            return ip
        name = _name_of(run, ip) if backwards else host
        if name is None:
            raise socket.herror(1, "Unknown host")
        return name, [], [ip]

    return look_up
