"""The methods of `socket.socket`, on a simulated socket: their arguments, results and blocking."""

import array
import socket
from collections.abc import Callable, Iterable
from errno import EAGAIN, EINPROGRESS, EINVAL
from functools import partial
from operator import index, methodcaller
from typing import Any, TypeVar

from hocket._engine import active
from hocket._world.network import descriptors, options
from hocket._world.network.addresses import failure
from hocket._world.network.descriptors import Carried
from hocket._world.network.endpoint import Endpoint, Packet, joined
from hocket._world.network.simulation import Simulation
from hocket._world.threads import check_timeout, switch, wait_until

T = TypeVar("T")


def _flags(*names: str) -> int:
    return sum(int(getattr(socket, f"MSG_{name}", 0)) for name in names)


_DONTWAIT, _PEEK, _TRUNC, _CTRUNC = map(_flags, ("DONTWAIT", "PEEK", "TRUNC", "CTRUNC"))
_WAITALL, _MORE = _flags("WAITALL"), _flags("MORE")
_SEND_FLAGS = _flags("DONTWAIT", "NOSIGNAL", "MORE", "EOR")
_RECEIVE_FLAGS = _flags("DONTWAIT", "PEEK", "WAITALL", "CMSG_CLOEXEC", "NOSIGNAL", "TRUNC")


class Handle:
    """What a socket object holds. Each public method here stands in for that of the object."""

    def __init__(self, endpoint: Endpoint, descriptor: int, proto: int) -> None:
        self.simulation: Simulation = endpoint.simulation
        self.descriptor, self._endpoint = descriptor, endpoint
        self.family, self.type, self.proto = endpoint.family, endpoint.kind, proto
        self.timeout = socket.getdefaulttimeout()
        endpoint.nonblocking |= self.timeout is not None
        self.inheritable = self.detached = False
        self.reference: object = None

    @property
    def endpoint(self) -> Endpoint:
        endpoint, files = self._endpoint, self.simulation.files
        is_current = files.get(self.descriptor) is endpoint
        if endpoint.observed or self.detached or not is_current:
            return descriptors.endpoint_of(self.simulation, self.fileno())
        return endpoint

    @property
    def _patience(self) -> float | None:
        """Whether a call blocks is up to the kernel's flag, which all duplicates share."""
        return self.timeout or (0.0 if self._endpoint.nonblocking else None)

    def _switch(self) -> None:
        """Trio's own calls come between checkpoints, where threads can step anyway."""
        if self._patience != 0 or active.thread is not None:
            switch()

    def _until_done(
        self,
        attempt: Callable[[Endpoint], T | None],
        writing: bool,
        flags: int = 0,
        began: float | None = None,
    ) -> T:
        """The timeout is for the whole call, or else runs from `began`."""
        self._switch()
        endpoint = self.endpoint
        if (result := attempt(endpoint)) is not None:
            return result
        if self._patience == 0 or flags & _DONTWAIT:
            raise failure(EAGAIN)
        began = endpoint.run.timers.for_threads if began is None else began
        with descriptors.in_use(endpoint):
            while result is None:
                self._wait(endpoint, writing, endpoint.run.timers.for_threads - began)
                result = attempt(endpoint)
        return result

    def _wait(self, endpoint: Endpoint, writing: bool, spent: float = 0.0) -> None:
        if endpoint.is_ready(writing):
            endpoint.refuse("a blocking call on a datagram socket that is full or shut down")
        ready = partial(endpoint.is_ready, writing)
        if not wait_until(
            ready, self._patience and self._patience - spent, endpoint.awaited(writing)
        ):
            raise TimeoutError("timed out")

    # The object itself.

    def fileno(self) -> int:
        if self._endpoint.observed:
            self.simulation.run.tell("read name", self.descriptor)
        return -1 if self.detached else self.descriptor

    def detach(self) -> int:
        descriptor, self.detached = self.fileno(), True
        self.simulation.run.tell("write name", self.descriptor)
        return descriptor

    def close(self) -> None:
        self._switch()
        if self.fileno() != -1:
            descriptors.close_descriptor(self.simulation, self.detach())

    def settimeout(self, timeout: float | None) -> None:
        if timeout is not None and timeout < 0:
            raise ValueError("Timeout value out of range")
        check_timeout(timeout)
        endpoint = self.endpoint
        endpoint.tell("touch socket" if endpoint.references > 1 else "look at socket")
        self.timeout = None if timeout is None else float(timeout)
        endpoint.nonblocking = timeout is not None

    def gettimeout(self) -> float | None:
        return self.timeout

    def setblocking(self, flag: bool) -> None:
        self.settimeout(None if flag else 0.0)

    def getblocking(self) -> bool:
        return self.timeout != 0

    def get_inheritable(self) -> bool:
        return self.inheritable

    def set_inheritable(self, inheritable: bool) -> None:
        self.inheritable = bool(inheritable)

    def _option_name(self, level: int, option: int, setting: bool) -> str:
        endpoint = self.endpoint
        options.check_level(endpoint.family, endpoint.kind, level, setting)
        name = options.NAMES.get((level, option))
        return name or endpoint.refuse(f"the socket option {option} of level {level}")

    def setsockopt(self, level: int, option: int, value: Any, length: int | None = None) -> None:
        if (level, option) == _BIND_TO_DEVICE and not value:
            return  # It is bound to none.
        name = self._option_name(level, option, setting=True)
        self.endpoint.set_option(name, b"" if value is None else value)

    def getsockopt(self, level: int, option: int, length: int = 0) -> int | bytes:
        name, endpoint = self._option_name(level, option, setting=False), self.endpoint
        if name == "SO_ERROR":
            return options.returned(endpoint.take_error(), length)
        endpoint.tell("use socket")
        internet = socket.IPPROTO_TCP if endpoint.joins else socket.IPPROTO_UDP
        facts = {
            "SO_TYPE": endpoint.kind,
            "SO_DOMAIN": endpoint.family,
            "SO_PROTOCOL": 0 if endpoint.family == socket.AF_UNIX else internet,
            "SO_ACCEPTCONN": endpoint.listening,
        }
        return options.returned(facts[name] if name in facts else endpoint.option(name), length)

    # Connections.

    def getsockname(self) -> Any:
        return self.endpoint.own_name()

    def getpeername(self) -> Any:
        return self.endpoint.peer_name()

    def bind(self, address: object) -> None:
        self._switch()
        self.endpoint.bind(address)

    def listen(self, backlog: int = 128) -> None:
        self._switch()
        self.endpoint.listen(max(index(backlog), 0))

    def _accept(self) -> tuple[int, Any]:
        def attempt(endpoint: Endpoint) -> Endpoint | None:
            endpoint.touch()
            found = endpoint.accept()
            if found is None and endpoint.read_shut and self._patience is None:
                raise failure(EINVAL)
            return found

        return accepted(self._until_done(attempt, writing=False))

    def connect(self, address: object) -> None:
        self._switch()
        endpoint = self.endpoint
        if self._patience == 0:
            endpoint.connect(address)
            return
        try:
            endpoint.connect(address)
            return
        except BlockingIOError as error:
            if error.errno == EAGAIN and self._patience is None:
                endpoint.refuse("a blocking connect to a Unix socket whose backlog is full")
            if error.errno != EINPROGRESS:
                raise
        while endpoint.connecting():
            self._wait(endpoint, writing=True)
        endpoint.connect(address)  # A second call tells how the first one ended.

    def connect_ex(self, address: object) -> int:
        try:
            self.connect(address)
        except socket.gaierror:
            raise
        except OSError as error:
            return error.errno or EAGAIN
        return 0

    def shutdown(self, how: int) -> None:
        self._switch()
        endpoint = self.endpoint
        if how not in (socket.SHUT_RD, socket.SHUT_WR, socket.SHUT_RDWR):
            raise failure(EINVAL)
        endpoint.shutdown(reading=how != socket.SHUT_WR, writing=how != socket.SHUT_RD)

    # Sending.

    def _send(
        self,
        data: Any,
        flags: int,
        address: object,
        rights: list[Carried],
        began: float | None = None,
    ) -> int:
        with memoryview(data) as view, view.cast("B") if view.nbytes else memoryview(b"") as flat:
            if flags & ~_SEND_FLAGS:
                self.endpoint.refuse(f"the flags {flags:#x} to send")
            if flags & _MORE and self.endpoint.cork(flat):
                return len(flat)
            sent = self._until_done(lambda end: end.send(flat, address, rights), True, flags, began)
            # The kernel itself waits until it has taken all.
            while self._patience is None and sent < len(flat) and not flags & _DONTWAIT:
                sent += self._until_done(methodcaller("send", flat[sent:], None, []), True)
            return sent

    def send(self, data: Any, flags: int = 0) -> int:
        return self._send(data, flags, None, [])

    def sendall(self, data: Any, flags: int = 0) -> None:
        rest, began = memoryview(bytes(memoryview(data))), self.simulation.run.timers.for_threads
        while rest := rest[self._send(rest, flags, None, [], began) :]:
            pass

    def sendto(self, data: Any, *arguments: Any) -> int:
        if not 1 <= len(arguments) <= 2:
            raise TypeError(f"sendto() takes 2 or 3 arguments ({len(arguments) + 1} given)")
        return self._send(data, arguments[0] if arguments[1:] else 0, arguments[-1], [])

    def sendmsg(
        self,
        buffers: Iterable[Any],
        ancillary: Iterable[Any] = (),
        flags: int = 0,
        address: object = None,
    ) -> int:
        data, rights, sent = b"".join(buffers), list[Carried](), None
        try:
            for level, kind, content in ancillary:
                if (self.family, level, kind) != _RIGHTS:
                    self.endpoint.refuse("ancillary data other than descriptors")
                for descriptor in array.array("i", bytes(content)):
                    rights.append(Carried(self.simulation, descriptor))
            sent = self._send(data, flags, address, rights)
            return sent
        finally:
            for carried in rights if sent is None or (self.endpoint.joins and not sent) else ():
                carried.discard()

    # Receiving.

    def take(self, size: int, flags: int = 0, whole: bool = False) -> list[Packet]:
        """With `whole`, the explorer splits nothing."""
        endpoint = self.endpoint
        if flags & ~_RECEIVE_FLAGS or (flags & _TRUNC and endpoint.joins):
            endpoint.refuse(f"the flags {flags:#x} to receive")

        def attempt(endpoint: Endpoint) -> list[Packet] | None:
            endpoint.catch_up()
            packets = endpoint.take(size, bool(flags & _PEEK))
            return (
                [] if packets is None and endpoint.read_shut and self._patience is None else packets
            )

        packets = self._until_done(attempt, False, flags)
        if flags & _WAITALL and endpoint.joins and self._patience is None and not flags & _DONTWAIT:
            if flags & _PEEK:
                endpoint.refuse("MSG_WAITALL with MSG_PEEK")
            more = packets
            while more and (size := size - len(joined(more))):
                more = [] if endpoint.error else self._until_done(attempt, False)
                packets = packets + more
            whole = True
        return delivered(endpoint, packets, whole)

    def recv(self, size: int, flags: int = 0) -> bytes:
        if index(size) < 0:
            raise ValueError("negative buffersize in recv")
        return contents(self.take(size, flags), size) if size else b""

    def recvfrom(self, size: int, flags: int = 0) -> tuple[bytes, Any]:
        if index(size) < 0:
            raise ValueError("negative buffersize in recvfrom")
        packets = self.take(size, flags)
        return contents(packets, size), source(packets)

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        return self.recvfrom_into(buffer, nbytes, flags)[0] if memoryview(buffer).nbytes else 0

    def recvfrom_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> tuple[int, Any]:
        with _writable(buffer) as view:
            if not 0 <= nbytes <= len(view):
                raise ValueError("buffer too small for requested bytes, or a negative size")
            packets = self.take(nbytes or len(view), flags)
            data = contents(packets, nbytes or len(view))
            view[: len(data)] = data
        return packets[0].size if packets and flags & _TRUNC else len(data), source(packets)

    def recvmsg(self, size: int, room: int = 0, flags: int = 0) -> tuple[bytes, Any, int, Any]:
        if index(size) < 0:
            raise ValueError("negative buffer size in recvmsg()")
        packets = self.take(size, flags)
        rights = [carried for packet in packets for carried in packet.rights]
        if rights and flags & _PEEK:
            self.endpoint.refuse("MSG_PEEK on a message that carries descriptors")
        fitting = max(0, room - socket.CMSG_LEN(0)) // 4
        numbers = array.array("i", [carried.receive() for carried in rights[:fitting]])
        ancillary = [(*_RIGHTS[1:], numbers.tobytes())] if numbers else []
        cut = _TRUNC * (sum(len(p.data) for p in packets) > size) + _CTRUNC * bool(rights[fitting:])
        return contents(packets, size), ancillary, cut, source(packets)

    def recvmsg_into(
        self, buffers: Iterable[Any], room: int = 0, flags: int = 0
    ) -> tuple[int, Any, int, Any]:
        views, start = [_writable(buffer) for buffer in buffers], 0
        data, ancillary, cut, sender = self.recvmsg(sum(map(len, views)), room, flags)
        for view in views:
            part = data[start : start + len(view)]
            view[: len(part)] = part
            start += len(part)
        return len(data), ancillary, cut, sender


_RIGHTS = (socket.AF_UNIX, socket.SOL_SOCKET, socket.SCM_RIGHTS)

_BIND_TO_DEVICE = (socket.SOL_SOCKET, getattr(socket, "SO_BINDTODEVICE", None))


def accepted(endpoint: Endpoint) -> tuple[int, Any]:
    return descriptors.open_descriptor(endpoint), endpoint.caller()


def delivered(endpoint: Endpoint, packets: list[Packet], whole: bool = False) -> list[Packet]:
    packets = packets if whole else endpoint.split(packets)
    if endpoint.observed:
        endpoint.tell("taken", packets)
    return packets


def contents(packets: list[Packet], size: int) -> bytes:
    for carried in packets[-1].rights if packets else ():  # They end a receive.
        carried.discard()
    return joined(packets)[:size]


def source(packets: list[Packet]) -> Any:
    return packets[0].source if packets else None


def _writable(buffer: Any) -> memoryview:
    with memoryview(buffer) as view:
        if view.readonly:
            raise TypeError("the buffer must be a read-write bytes-like object")
        return view.cast("B")
