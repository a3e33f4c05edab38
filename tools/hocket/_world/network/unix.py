"""Unix sockets, after Linux's `net/unix/af_unix.c`. They deliver at once, and nothing strikes them.

A socket that is bound to a path has a real file there, as programs look at it and change its mode.
No real socket is behind the file, and it goes when the run ends.
"""

import errno
import os
import socket
import stat
from typing import Any

from hocket._world.network.addresses import failure
from hocket._world.network.endpoint import Endpoint, Packet, memory_for
from hocket._world.network.simulation import spread

_LONGEST_PATH = 107
_MOST_QUEUED = 10  # Datagrams from others than its peer.
_MOST_BACKLOG = 4096
_LARGEST_PIECE = 36_544
# One key for all paths, as two may name the same file.
_PATHS = "the paths of Unix sockets"


class Unix(Endpoint):
    address: str | bytes = ""
    peer: "Unix | None" = None
    number = 0  # Among the arrivals at its listener.
    charged = _ever_charged = 0  # For what it has sent.
    _receivers: tuple["Unix", ...] = ()
    crowded_out: tuple["Unix", ...] = ()

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.joins = self.kind == socket.SOCK_STREAM
        self._connects = self.kind != socket.SOCK_DGRAM

    # Names.

    def own_name(self) -> Any:
        self.tell("look at socket")
        return self.address

    def peer_name(self) -> Any:
        self.tell("look at socket")
        if self.peer is None:
            raise failure(errno.ENOTCONN)
        return self.peer.own_name()

    def caller(self) -> Any:
        assert self.peer is not None
        return self.peer.address

    def bind(self, address: object) -> None:
        name = _parsed(address)
        self.touch()
        if not name and self.address:
            return
        name = name or b"\0%05x" % (spread(self.name) % 2**20)
        key: object = name
        if name.startswith(b"\0"):
            self.run.tell("write name", name)
            self.leave_loopback()
            if self.address:
                raise failure(errno.EINVAL)
            if (other := self.machine.unix_names.get(name)) is not None and not other.closed:
                raise failure(errno.EADDRINUSE)
        else:
            key = self._make_file(name)
        self.machine.unix_names[key] = self
        for receiver in self._receivers:  # What it has sent now comes from this address.
            receiver.tell("inspect socket")
        self.address = name if name.startswith(b"\0") else os.fsdecode(name)

    def _make_file(self, path: bytes) -> tuple[int, int]:
        self.run.tell("write name", _PATHS)
        try:
            os.mknod(path, stat.S_IFSOCK | self.mode)
        except FileExistsError:
            raise failure(errno.EADDRINUSE) from None
        except OSError as error:
            raise failure(error.errno or errno.EINVAL) from None
        if self.address:
            os.unlink(path)
            raise failure(errno.EINVAL)
        return _identity(os.stat(path))

    def _find(self, address: object) -> "Unix":
        key: object = (name := _parsed(address))
        if not name:
            raise failure(errno.EINVAL)
        abstract = name.startswith(b"\0")
        self.run.tell("read name", name if abstract else _PATHS)
        if not abstract:
            try:
                status = os.stat(name)
            except OSError as error:
                self.leave_loopback()
                raise failure(error.errno or errno.EINVAL) from None
            key = _identity(status) if stat.S_ISSOCK(status.st_mode) else None
        other: Unix | None = self.machine.unix_names.get(key)
        if other is not None:
            other.tell("look at socket")
        else:
            self.leave_loopback()
        if other is None or other.closed or (abstract and other.kind != self.kind):
            raise failure(errno.ECONNREFUSED)
        if other.kind != self.kind:
            raise failure(errno.EPROTOTYPE)
        return other

    # Opening.

    def listen(self, backlog: int) -> None:
        self.touch()
        if not self._connects:
            raise failure(errno.EOPNOTSUPP)
        if not self.address or self.peer is not None:
            raise failure(errno.EINVAL)
        self.listening, self.backlog = True, min(backlog, _MOST_BACKLOG)

    def connect(self, address: object) -> None:
        self.touch()
        other = self._find(address)
        if not self._connects:
            if other.peer not in (None, self):
                raise failure(errno.EPERM)
            if self.peer not in (None, other):
                self._part_from_peer()
            self.peer = other
            return
        if not other.listening or other.read_shut:
            raise failure(errno.ECONNREFUSED)
        if not other.has_room_for_a_connection():
            raise failure(errno.EAGAIN)
        if self.peer is not None or self.listening:
            raise failure(errno.EINVAL if self.listening else errno.EISCONN)
        server = Unix(self.simulation, self.machine, f"{self.name}+", self.family, self.kind)
        server.address, server.peer, self.peer = other.address, self, server
        other.arrive(server)

    def _part_from_peer(self) -> None:
        """What a datagram socket's old peer has sent it is lost."""
        peer, self.peer = self.peer, None
        if self.inbox:
            self._drop_inbox()
            if peer is not None and peer.peer is self:
                peer.touch()
                peer.error = errno.ECONNRESET
                peer.stir()

    # Sending and receiving.

    def send(self, data: memoryview, address: object, rights: list[Any]) -> int | None:
        self.tell("use socket")
        if self.error and not self.joins:
            raise failure(self.take_error())
        if self.joins and address is not None:
            raise failure(errno.EISCONN if self.peer else errno.EOPNOTSUPP)
        named = address is not None and not self._connects
        if self._connects and self.peer is None:
            raise failure(errno.ENOTCONN)
        room = self.option("SO_SNDBUF")
        if not self.joins and len(data) > room - 32:
            raise failure(errno.EMSGSIZE)
        if self.write_shut or self._peer_has_gone():
            raise failure(errno.EPIPE)
        if not named and self.peer is None:
            raise failure(errno.ENOTCONN)
        if self.joins and not data:
            return 0
        if self._is_full(room):
            return None
        receiver = self._find(address) if named else self.peer
        assert receiver is not None
        if not self._may_send_to(receiver):
            return None
        if not self.joins:
            return self._hand_over(receiver, data, rights)
        piece, sent = min(_LARGEST_PIECE, room // 2 - 64), 0
        while sent < len(data) and not self._is_full(room):
            sent += self._hand_over(receiver, data[sent : sent + piece], [] if sent else rights)
        return sent

    def _peer_has_gone(self) -> bool:
        if not self._connects or self.peer is None:
            return False
        self.peer.tell("look at socket")
        return self.peer.closed

    def _is_full(self, limit: int) -> bool:
        if self._ever_charged >= limit:  # From here on, the receivers' reading shows.
            for receiver in self._receivers:
                receiver.tell("inspect socket")
        return self.charged >= limit

    def _may_send_to(self, receiver: "Unix") -> bool:
        receiver.tell("look at socket")
        if receiver.closed and not self._connects:
            self.touch()
            self._part_from_peer()
            raise failure(errno.ECONNREFUSED)
        if receiver.peer not in (None, self):
            raise failure(errno.EPERM)
        if receiver.closed or receiver.read_shut:
            raise failure(errno.EPIPE)
        return not self._is_crowded(receiver)

    def _is_crowded(self, receiver: "Unix") -> bool:
        if receiver.peer is self or receiver.arrived <= _MOST_QUEUED:
            return False
        receiver.tell("inspect socket")
        if len(receiver.inbox) > _MOST_QUEUED and self not in receiver.crowded_out:
            receiver.crowded_out += (self,)
        return len(receiver.inbox) > _MOST_QUEUED

    def _hand_over(self, receiver: "Unix", data: memoryview, rights: list[Any]) -> int:
        packet = Packet(bytes(data), sender=self)
        packet.rights = rights
        self.charged += memory_for(packet.size)
        self._ever_charged += memory_for(packet.size)
        if receiver not in self._receivers:
            self._receivers += (receiver,)
        self.tell("transmit", packet, receiver)
        receiver.arrive(packet)
        return packet.size

    def take(self, size: int, peek: bool = False) -> list[Packet] | None:
        if self._connects and self.peer is None:
            raise failure(errno.EINVAL if self.joins else errno.ENOTCONN)
        if self.error and not (self.joins and self.inbox):
            raise failure(self.take_error())
        if not self.inbox:
            return [] if self._connects and (self.ended or self.read_shut) else None
        if self.joins:
            packets = self.take_bytes(size, peek)
        else:
            packets = [self.inbox[0] if peek else self.inbox.popleft()]
        for packet in packets:
            packet.source = packet.sender.address or None
            if not peek and packet.number != self.next_arrival:
                self._release(packet)
        return packets

    def _release(self, packet: Packet) -> None:
        packet.sender.charged -= memory_for(packet.size)
        for sender in (packet.sender, *self.crowded_out):
            sender.stir()

    def _drop_inbox(self) -> None:
        while self.inbox:
            arrival = self.inbox.popleft()
            if isinstance(arrival, Unix):
                arrival.close(unaccepted=True)
                continue
            arrival.sender.touch()
            self._release(arrival)
            for carried in arrival.rights:
                carried.discard()

    def writable(self) -> bool:
        peer = self.peer
        if self.listening or self._is_full(self.option("SO_SNDBUF") // 4 + 1):
            return False
        return peer is None or peer.closed or not self._is_crowded(peer)

    def hung_up(self) -> bool:
        if not self._connects:
            return super().hung_up()
        unconnected = self.peer is None and not self.listening
        return unconnected or super().hung_up() or (self.ended and self._peer_has_gone())

    # Closing.

    def shutdown(self, reading: bool, writing: bool) -> None:
        self.touch()
        self.read_shut |= reading
        self.write_shut |= writing
        self.stir()
        if self._connects and (peer := self.peer) is not None:
            peer.tell("touch socket" if reading else "end arrives")
            peer.ended |= writing
            peer.write_shut |= reading
            peer.stir()

    def close(self, unaccepted: bool = False) -> None:
        unread, peer = bool(self.inbox) or unaccepted, self.peer
        self.tell("touch socket" if unread else "close socket")
        if isinstance(self.address, bytes):
            self.run.tell("write name", self.address)
        super().close()
        self.read_shut = self.write_shut = True
        self._drop_inbox()
        if self._connects and peer is not None:
            peer.tell("touch socket" if unread else "end arrives")
            peer.ended = True
            peer.error = errno.ECONNRESET if unread else peer.error
            peer.stir()


def _parsed(address: Any) -> bytes:
    name = os.fsencode(address) if isinstance(address, str) else bytes(memoryview(address))
    abstract = name.startswith(b"\0")
    if len(name) > _LONGEST_PATH + abstract:
        raise OSError("AF_UNIX path too long")
    return name if abstract else name.partition(b"\0")[0]


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
