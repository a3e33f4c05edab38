"""What every kind of socket has, as the kernel sees it. No call here blocks.

Each call tells the run's observer what it depends on, as `_observe/rules_network.py` expects.
"""

import socket
from collections import deque
from collections.abc import Callable, Sequence
from errno import EINVAL, EOPNOTSUPP
from typing import Any, ClassVar, NoReturn

from hocket._world.network import options
from hocket._world.network.addresses import failure
from hocket._world.network.simulation import Machine, Simulation


class Packet:
    """One write, or what is left of it, or one datagram."""

    number = 0  # Among the arrivals at its receiver.
    message: int | None = None  # Its number in a story.
    rights: Sequence[Any] = ()  # The descriptors that it carries.

    def __init__(self, data: bytes | memoryview, source: Any = None, sender: Any = None) -> None:
        self.data = data
        self.size = len(data)  # As it was written.
        self.source = source  # The sender's address, as the receiver is given it.
        self.sender = sender

    def part(self, start: int, stop: int | None = None) -> "Packet":
        part = Packet(memoryview(self.data)[start:stop], self.source, self.sender)
        part.size, part.number, part.message = self.size, self.number, self.message
        return part


def memory_for(size: int) -> int:
    """About what Linux charges a buffer for a message: a small one costs far more than its size."""
    return 768 + size if size > 16_000 else 256 + max(512, 1 << (size + 319).bit_length())


def size_of(packets: list[Packet]) -> int:
    return len(packets[0].data) if len(packets) == 1 else sum([len(p.data) for p in packets])


def joined(packets: list[Packet]) -> bytes:
    return bytes(packets[0].data) if len(packets) == 1 else b"".join([p.data for p in packets])


class Endpoint:
    defaults: ClassVar[dict[str, Any]] = options.DEFAULTS
    joins = False  # Whether one receive may take several writes.
    instant = True  # Whether what it receives can arrive within the sender's own step.
    listening = closed = read_shut = write_shut = nonblocking = False
    ended = False  # Whether the peer has said that it will send no more.
    error = 0
    backlog = 0
    arrived = 0  # Packets, or connections to accept.
    references = blocked_calls = 0
    mode = 0o777
    _stirred = False

    def __init__(
        self, simulation: Simulation, machine: Machine, name: str, family: Any, kind: Any
    ) -> None:
        self.simulation = simulation
        self.run = simulation.run
        self.observed = self.run.observer is not None
        self.machine = machine
        self.name = name
        self.family: socket.AddressFamily = family
        self.kind: socket.SocketKind = kind
        self.options: dict[str, Any] = {}
        self.inbox: deque[Any] = deque()
        # By descriptor, and whether it writes. Each is told whether that descriptor is closing.
        self.waiters: dict[tuple[int, bool], Callable[[bool], None]] = {}

    def tell(self, kind: str, *arguments: object) -> None:
        if self.observed:
            self.run.tell(kind, self, *arguments)

    def leave_loopback(self) -> None:
        """A real socket that did so could meet a real server, or a real client."""
        control = self.run.control
        control.unreal = control.unreal or "it uses an address that is no free port on loopback"

    def touch(self) -> None:
        """This step may depend on, or change, anything about the socket."""
        if self.observed:
            self.tell("touch socket")

    @property
    def next_arrival(self) -> int:
        """The number of the arrival that a receive would begin with."""
        return int(self.inbox[0].number) if self.inbox else self.arrived

    # The calls of each kind of socket.

    def bind(self, address: object) -> None:
        raise NotImplementedError

    def connect(self, address: object) -> None:
        raise NotImplementedError

    def send(self, data: memoryview, address: object, rights: list[Any]) -> int | None:
        """None says that it would block, as it does from `take` and `accept`."""
        raise NotImplementedError

    def take(self, size: int, peek: bool = False) -> list[Packet] | None:
        """A datagram comes whole, whatever the size. No packets mean the end."""
        raise NotImplementedError

    def shutdown(self, reading: bool, writing: bool) -> None:
        raise NotImplementedError

    def own_name(self) -> Any:
        raise NotImplementedError

    def peer_name(self) -> Any:
        raise NotImplementedError

    def listen(self, backlog: int) -> None:
        raise failure(EOPNOTSUPP)

    def catch_up(self) -> None:
        """Called before a look at the socket that may not be able to wait."""
        self.touch()

    def cork(self, data: memoryview) -> bool:
        """Whether it keeps the data, to begin its next datagram."""
        return False

    def split(self, packets: list[Packet]) -> list[Packet]:
        """Gives back what `take` took, or as much of it as the explorer lets arrive."""
        return packets

    def accept(self) -> "Endpoint | None":
        if self.kind == socket.SOCK_DGRAM:
            raise failure(EOPNOTSUPP)
        if not self.listening:
            raise failure(EINVAL)
        return self.inbox.popleft() if self.inbox else None

    def caller(self) -> Any:
        """The address that `accept` gives with this socket."""
        return self.peer_name()

    def close(self) -> None:
        self.closed = True

    def readable(self) -> bool:
        return bool(self.inbox or self.error or self.read_shut or self.ended or self.hung_up())

    def writable(self) -> bool:
        return True

    def hung_up(self) -> bool:
        return self.write_shut and (self.read_shut or self.ended)

    def connecting(self) -> bool:
        return False

    # What they share.

    def arrive(self, arrival: Any) -> None:
        if self.observed:
            self.tell("arrival", self.joins and not self.listening)
        arrival.number = self.arrived
        self.arrived += 1
        self.inbox.append(arrival)
        if self.waiters:
            self.stir()

    def has_room_for_a_connection(self) -> bool:
        self.tell("inspect socket" if self.arrived > self.backlog else "look at socket")
        return len(self.inbox) <= self.backlog

    def take_bytes(self, size: int, peek: bool) -> list[Packet]:
        """From a stream. Descriptors end a receive, and come with the first byte of their write."""
        if len(self.inbox) == 1 and len(self.inbox[0].data) <= size and not peek:
            return [self.inbox.popleft()]
        inbox, packets = self.inbox.copy() if peek else self.inbox, []
        while inbox and size:
            packet = whole = inbox.popleft()
            if len(whole.data) > size:
                inbox.appendleft(whole.part(size))
                packet = whole.part(0, size)
                packet.rights = whole.rights
            packets.append(packet)
            size = 0 if packet.rights else size - len(packet.data)
        return packets

    def take_error(self) -> int:
        self.tell("touch socket" if self.error else "look at socket")
        error, self.error = self.error, 0
        return error

    def option(self, name: str) -> Any:
        return self.options.get(name, self.defaults[name])

    def set_option(self, name: str, value: Any) -> None:
        self.tell("touch socket" if name.startswith(("SO_R", "IPV6")) else "use socket")
        self.options[name] = options.stored(name, value)

    def refuse(self, what: str) -> NoReturn:
        self.run.refuse(f"it uses {what}, which the simulated network lacks")

    def is_ready(self, writing: bool) -> bool:
        if writing:
            return bool(self.error) or self.hung_up() or self.writable()
        return self.readable()

    def stir(self) -> None:
        """A loop learns of I/O only between steps, so this step may still cancel who waits."""
        if self.waiters and not self._stirred:
            self._stirred = True
            self.run.after_this_step(self._wake)

    def _wake(self) -> None:
        self._stirred = False
        for key, wake in list(self.waiters.items()):
            if (self.inbox and not key[1]) or self.is_ready(key[1]):
                del self.waiters[key]
                wake(False)

    def awaited(self, writing: bool) -> str:
        """For a report."""
        if writing:
            return "its socket to connect" if self.connecting() else "room to send on its socket"
        if self.listening:
            return "a connection to accept"
        return "data on its socket" if self.joins else "a message on its socket"

    def notify_closing(self, descriptor: int) -> None:
        for writing in (False, True):
            if (wake := self.waiters.pop((descriptor, writing), None)) is not None:
                self.tell("inspect socket")
                wake(True)
