"""Has `socket.socket` make simulated sockets inside a run.

The class itself is changed, as Trio insists on exactly that type and `ssl` derives from it. The C
part of a simulated socket is never opened, so whatever is not taken over here finds it closed.
"""

import _socket
import socket
import warnings
import weakref
from contextlib import suppress
from errno import EPROTONOSUPPORT, ESOCKTNOSUPPORT
from functools import cache, partial
from typing import Any

from hocket._cpython import private
from hocket._cpython.frames import getframe
from hocket._engine import Function, Patches, Run, active, is_importing
from hocket._world.network import descriptors
from hocket._world.network.addresses import failure
from hocket._world.network.calls import Handle
from hocket._world.network.endpoint import Endpoint
from hocket._world.network.simulation import Simulation, existing, simulation_of
from hocket._world.network.tcp import Tcp
from hocket._world.network.udp import Udp
from hocket._world.network.unix import Unix

_TRAFFIC = (
    "connect connect_ex _accept send sendall sendto sendmsg "
    "recv recv_into recvfrom recvfrom_into recvmsg recvmsg_into"
)
_OTHERS = (
    "bind listen shutdown getsockname getpeername getsockopt setsockopt fileno "
    "settimeout gettimeout setblocking getblocking get_inheritable set_inheritable"
)
_NONBLOCK, _CLOEXEC = (getattr(socket, name, 0) for name in ("SOCK_NONBLOCK", "SOCK_CLOEXEC"))
_INTERNET = {
    socket.SOCK_STREAM: (Tcp, socket.IPPROTO_TCP),
    socket.SOCK_DGRAM: (Udp, socket.IPPROTO_UDP),
}
_FAMILIES = {int(f): f for f in (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX)}
_KINDS = {int(k): k for k in (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_SEQPACKET)}
# An event loop in a thread is woken through a pair of its own, which its real epoll must see.
_LOOPS = ("asyncio.", "trio._core._wakeup_socketpair")

REAL_SOCKET = "it uses a real socket, which was opened outside the run"

handles: dict[int, Handle] = {}  # By the id of the socket object.


def install(patches: Patches) -> None:
    for name, replacement in _replacements().items():
        patches.replace(socket.socket, name, replacement)
    patches.redirect(_socket.socketpair, _pairing)
    patches.wrap(socket.socket, "__init__", _opening)


@cache
def _replacements() -> dict[str, object]:
    methods = {name: _method(name, True) for name in _TRAFFIC.split()}
    methods |= {name: _method(name, False) for name in _OTHERS.split()}
    attributes = {name: _attribute(name) for name in ("family", "type", "proto", "timeout")}
    real_detach, real_sendfile = socket.socket.detach, socket.socket.sendfile

    def _real_close(sock: Any) -> None:
        handle = handles.get(id(sock))
        private.close_socket(sock) if handle is None else handle.close()

    def detach(sock: Any) -> int:
        descriptor, handle = real_detach(sock), handles.get(id(sock))
        return descriptor if handle is None else handle.detach()

    def sendfile(sock: Any, *args: Any, **kwargs: Any) -> Any:
        send = private.send_file_by_sends if id(sock) in handles else real_sendfile
        return send(sock, *args, **kwargs)

    return methods | attributes | {f.__name__: f for f in (_real_close, detach, sendfile)}


def _method(name: str, traffic: bool) -> Function:
    real = getattr(_socket.socket, name, None) or getattr(socket.socket, name)
    simulated = getattr(Handle, name)

    def method(sock: socket.socket, *args: Any, **kwargs: Any) -> Any:
        handle = handles.get(id(sock))
        if handle is None:
            if traffic and (run := active.run) is not None and _is_older(run, sock):
                run.refuse(REAL_SOCKET)
            return real(sock, *args, **kwargs)
        if traffic and active.run is not handle.simulation.run:
            raise handle.simulation.run.control.refuse("a thread outside the run uses its socket")
        return simulated(handle, *args, **kwargs)

    method.__name__, method.__qualname__ = name, f"socket.{name}"
    return method


def _is_older(run: Run, sock: socket.socket) -> bool:
    """An event loop in a thread makes a real pair of its own."""
    old = run.control.boundary.descriptors.disarmed.get(sock.fileno())
    return sock.family != socket.AF_UNIX or (old is not None and old.is_at(sock.fileno()))


def _attribute(name: str) -> property:
    real = getattr(socket.socket, name)

    def get(sock: socket.socket) -> Any:
        handle = handles.get(id(sock))
        return real.__get__(sock) if handle is None else getattr(handle, name)

    return property(get)


def _opening(original: Function) -> Function:
    def open_socket(
        sock: Any, family: int = -1, type: int = -1, proto: int = -1, fileno: Any = None
    ) -> None:
        run = active.run
        if descriptors.is_simulated(fileno):
            endpoint = descriptors.endpoint_of(existing(), fileno)
        elif run is None or fileno is not None or is_importing():
            original(sock, family, type, proto, fileno)
            return
        else:
            family = socket.AF_INET if family == -1 else family
            endpoint = _new_endpoint(run, family, socket.SOCK_STREAM if type == -1 else type, proto)
            fileno, proto = descriptors.open_descriptor(endpoint, endpoint.name), max(proto, 0)
        handle = handles[id(sock)] = Handle(endpoint, fileno, proto)
        if proto == -1:
            handle.proto = 0 if isinstance(endpoint, Unix) else _INTERNET[endpoint.kind][1]
        if type != -1 and type & _NONBLOCK:
            handle.settimeout(0.0)
        handle.reference = weakref.ref(sock, partial(_collected, id(sock)))
        private.mark_as_open(sock)

    return open_socket


def _new_endpoint(run: Run, family: int, kind: int, proto: int) -> Endpoint:
    kind &= ~(_NONBLOCK | _CLOEXEC)
    if family not in _FAMILIES or kind not in _KINDS:
        run.refuse(f"it opens a socket of family {family} and type {kind}, which is not simulated")
    make, usual = (Unix, 1) if family == socket.AF_UNIX else _INTERNET.get(_KINDS[kind], (None, 0))
    if make is None:
        raise failure(ESOCKTNOSUPPORT)
    if proto not in (-1, 0, usual):
        if make is Unix or proto in (socket.IPPROTO_TCP, socket.IPPROTO_UDP):
            raise failure(EPROTONOSUPPORT)
        run.refuse(f"it opens a socket of protocol {proto}, which is not simulated")
    simulation = simulation_of(run)
    name = simulation.new_name()
    return make(simulation, simulation.here(), name, _FAMILIES[family], _KINDS[kind])


def _pairing(original: Function) -> Function:
    def socketpair(
        family: int = socket.AF_UNIX, kind: int = socket.SOCK_STREAM, proto: int = 0
    ) -> Any:
        run, caller = active.run, getframe(1).f_back
        for_a_loop = caller and caller.f_globals.get("__name__", "").startswith(_LOOPS)
        if run is None or for_a_loop or family != socket.AF_UNIX or is_importing():
            return original(family, kind, proto)
        near, far = (_new_endpoint(run, family, kind, proto) for _ in range(2))
        assert isinstance(near, Unix) and isinstance(far, Unix)
        near.peer, far.peer = far, near
        numbers = [descriptors.open_descriptor(end, end.name) for end in (near, far)]
        return tuple(socket.socket(family, kind, proto, number) for number in numbers)

    return socketpair


def _collected(key: int, _: object) -> None:
    """The last reference to a socket went, which closes it."""
    handle = handles.pop(key, None)
    if handle is None or handle.detached or handle.descriptor not in handle.simulation.files:
        return
    run = handle.simulation.run
    if active.run is run:
        with suppress(OSError):
            descriptors.close_descriptor(handle.simulation, handle.descriptor)
        if run.ending is None:
            warnings.warn("unclosed <socket.socket>", ResourceWarning, stacklevel=2)


def forget_after(simulation: Simulation) -> None:
    """A socket that outlives its run is a closed one."""

    def forget() -> None:
        for handle in list(handles.values()):
            handle.reference = None
        handles.clear()

    simulation.run.defer(forget)
