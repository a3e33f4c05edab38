"""TCP, after Linux's `net/ipv4/tcp.c` and `af_inet.c`.

A write reaches its receiver whole. That it may come in pieces is the explorer's choice at each
receive, so a large transfer costs a step for each receive, as it does in Trio, and no more.
"""

import errno
from collections import deque
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, ClassVar, Literal

from hocket._data.text import count, describe
from hocket._engine import Alarm
from hocket._world.network import options
from hocket._world.network.addresses import ANY, Address, failure
from hocket._world.network.endpoint import Packet, joined, size_of
from hocket._world.network.internet import Internet, on_its_way
from hocket._world.network.simulation import Machine
from hocket._world.network.splitting import draw_cut
from hocket._world.network.wires import Wire

_FAULTS = ("reset", "delay")
_MOST_BACKLOG = 4096
_SMALLEST_ROOM = 2_000  # No connection's buffers are full with less.
_TUNED_SEND_BUFFER = 4 * 2**20  # What Linux lets it grow to, unless the program sets it.
_CONNECT_SECONDS, _RETRANSMIT_SECONDS, _TIME_WAIT_SECONDS = 127, 924, 60
_SECONDS_AS_AN_ORPHAN = 60  # tcp_fin_timeout
_FIRST_WINDOW = 65_536  # What is sure to reach a peer that does not read.

State = Literal["closed", "listening", "connecting", "open"]


class Tcp(Internet):
    protocol = "tcp"
    joins = True
    defaults: ClassVar = {**options.DEFAULTS, "SO_SNDBUF": 16_384, "SO_RCVBUF": 131_072}
    state: State = "closed"
    number = 0  # Among the arrivals at its listener.
    peer: "Tcp | None" = None
    _wire: Wire
    _target: Machine | None = None
    # What `connect` has told the program, which may lag behind the state.
    _reported: Literal["", "connecting", "connected", "given up"] = ""
    attempts = 0
    _has_port = False
    _port_held_until, _forgotten_at = -inf, inf
    _alarm: Alarm | None = None
    unread = written = 0  # Of its own writes.
    gave_up = False  # Then what it had in flight is never sent again.
    _end_is_unsent = False  # As it waits behind data for which the peer has no room.
    _peeked = 0
    _last_take: list[Packet] | None = None

    # Opening.

    def has_port(self) -> bool:
        return self._has_port

    def take_port(self, wanted: Address) -> None:
        super().take_port(wanted)
        self._has_port = True

    def holds(self, port: int) -> bool:
        now = self.run.timers.now
        held = (self._has_port and now < self._forgotten_at) or now < self._port_held_until
        return held and self.local is not None and self.local.port == port

    def bind(self, address: object) -> None:
        if self.state != "closed":
            self.touch()
            raise failure(errno.EINVAL)
        super().bind(address)

    def listen(self, backlog: int) -> None:
        self.touch()
        if self._reported or self.state not in ("closed", "listening"):
            raise failure(errno.EINVAL)
        self.backlog = min(backlog, _MOST_BACKLOG)
        if self.listening:
            return
        if not self._has_port:
            self.leave_loopback()
            self.take_port(Address(self.bound.ip or ANY[self.family], 0))
        elif self.local is not None and self.clashes(self.local):
            raise failure(errno.EADDRINUSE)
        self.state, self.listening, self.error = "listening", True, 0
        self.read_shut = self.write_shut = False
        self.start_receiving()

    def connect(self, address: object) -> None:
        self.touch()
        if self._reported == "connected" or self.listening:
            raise failure(errno.EISCONN)
        if self._reported == "given up":
            raise failure(errno.EINVAL)
        if not self._reported:
            self._dial(address)
            raise failure(errno.EINPROGRESS)
        if self.state == "connecting":
            raise failure(errno.EALREADY)
        if self.state == "closed":
            error = self.take_error() or errno.ECONNABORTED
            self._disconnect()
            raise failure(error)
        self._reported = "connected"

    def connecting(self) -> bool:
        return self.state == "connecting"

    def _dial(self, address: object) -> None:
        own, target, machine = self.aim(address)
        if not self._has_port:
            self.take_port(Address(own, 0))
        assert self.local is not None
        local = Address(own, self.local.port)
        if self.bound.port and self._is_in_use(local, target):
            raise failure(errno.EADDRNOTAVAIL)
        self.local, self.remote, self._target = local, target, machine
        self.state, self._reported, self.error = "connecting", "connecting", 0
        self.attempts += 1
        self._wire = self._new_wire(machine or self.machine)
        self._transmit(
            partial(self._knock, self.attempts, 0), lambda: f"the request to connect to {target}"
        )

    def _is_in_use(self, local: Address, target: Address) -> bool:
        self.run.tell("write name", self.port_key(self.machine, local.port))
        others = [o for o in self.machine.ports["tcp", local.port] if o.remote == target]
        for other in others:
            other.tell("inspect socket")
        return any(other.local == local and other.state != "closed" for other in others)

    def _new_wire(self, target: Machine) -> Wire:
        name = f"{self.name} {self.attempts}"
        wire = Wire(self.simulation, name, self.machine, target, reliable=True)
        wire.on_stall, self.instant = self._stalled, wire.direct
        return wire

    def _knock(self, attempt: int, waited: int) -> None:
        """The whole handshake, at the moment that its first packet arrives."""
        self.touch()
        if self.state != "connecting" or attempt != self.attempts:
            return
        assert self.local is not None and self.remote is not None
        listener = self.receiver(self._target, self.local, self.remote)
        if listener is None:
            self.run.tell("remark", f"nobody in this run listens on {self.remote}")
            self._fail(errno.ECONNREFUSED)
        elif listener.has_room_for_a_connection():
            listener.answer(self)
        elif waited >= _CONNECT_SECONDS:
            self._fail(errno.ETIMEDOUT)
        else:  # A full backlog drops the request, and the client asks again.
            again = partial(self._wire.send, partial(self._knock, attempt, 2 * waited + 1))
            self._alarm = self.run.timers.set_alarm(waited + 1, again)

    def answer(self, client: "Tcp") -> None:
        name = f"{client.name}+{client.attempts}"
        server = Tcp(self.simulation, self.machine, name, self.family, self.kind)
        server.options = self.options.copy()
        server.local, server.remote, server._target = client.remote, client.local, client.machine
        server.peer, client.peer = client, server
        server._wire = server._new_wire(client.machine)
        server.state = client.state = "open"
        server._reported, server._has_port = "connected", True
        assert server.local is not None
        self.machine.ports["tcp", server.local.port].append(server)
        self.arrive(server)
        client.stir()

    def caller(self) -> Any:
        assert self.remote is not None
        return self.remote.shown(self.family)

    def own_name(self) -> Any:
        if self.state != "open":
            self.touch()
        return super().own_name()

    def peer_name(self) -> Any:
        self.tell("touch socket" if self.write_shut else "look at socket")
        if self.state != "open":
            raise failure(errno.ENOTCONN)
        return self.caller()

    def set_option(self, name: str, value: Any) -> None:
        super().set_option(name, value)
        if name == "SO_RCVBUF" and self.peer is not None:
            self.peer.touch()

    # Sending.

    def _room(self, wanted: int) -> tuple[int, int]:
        """What is free of the buffers at both ends, and their size."""
        assert self.peer is not None
        own = self.options.get("SO_SNDBUF", _TUNED_SEND_BUFFER)
        own = min(own, self.options.get("TCP_NOTSENT_LOWAT") or own)
        size = own + self.peer.option("SO_RCVBUF")
        if self.written + wanted > size - own:  # From here on, the peer's reading shows.
            self.peer.tell("inspect socket")
        return size - self.unread, own

    def writable(self) -> bool:
        if self.state != "open" or self.write_shut:
            return self.state in ("closed", "open")
        free, own = self._room(0)
        return free >= own // 3

    def hung_up(self) -> bool:
        return self.state == "closed" or super().hung_up()

    def send(self, data: memoryview, address: object, rights: list[Any]) -> int | None:
        if self.observed:
            self.tell("use socket")
        if self.state != "open" or self.error or self.write_shut:
            if self.state == "connecting":
                return None
            raise failure(self.take_error() or errno.EPIPE)
        size = min(len(data), self._room(len(data))[0])
        if size <= 0:
            return None if data else 0
        if size > _FIRST_WINDOW and self._is_cut_short(size):
            size = _FIRST_WINDOW
        peer, packet = self.peer, Packet(bytes(data if size == len(data) else data[:size]))
        assert peer is not None and self.remote is not None
        self.unread += size
        self.written += size
        if self.observed:
            self.tell("transmit", packet, peer)
        simulation = self.simulation
        if self._wire.direct and not (simulation.kinds or simulation.time_to_a_near_timer()):
            peer.data_arrives(self, packet)
        else:
            what = partial(on_its_way, packet, self.remote, self._target)
            self._transmit(partial(peer.data_arrives, self, packet), what)
        return size

    def _is_cut_short(self, size: int) -> bool:
        """How much more a buffer takes depends on how far Linux has let it grow."""
        splits = self.simulation.splits
        if self.run.control.model.version < 3 or not splits.most:
            return False
        if is_short := bool(splits.draw(self.run, (("short send", 1),), 2)):
            self.run.tell("split", f"TCP takes only {_FIRST_WINDOW:,} of {size:,} bytes")
        return is_short

    def _transmit(self, arrive: Callable[[], None], what: Callable[[], str]) -> None:
        fault = self._wire.trouble(_FAULTS, what)
        if fault is None or fault.kind != "reset":
            self._wire.send(arrive, fault.delay if fault else 0)
            return
        self._send_reset()
        self._fail(errno.ECONNREFUSED if self.state == "connecting" else errno.ECONNRESET)

    def _stalled(self, cut: bool) -> None:
        """A connection gives up on a partition that lasts."""
        if cut and self._alarm is None and self.state != "closed":
            seconds = _CONNECT_SECONDS if self.state == "connecting" else _RETRANSMIT_SECONDS
            self.touch()
            self._alarm = self.run.timers.set_alarm(seconds, partial(self._fail, errno.ETIMEDOUT))
        elif not cut and self._alarm is not None:
            self.touch()
            self._stop_alarm()

    def _stop_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None

    # Receiving.

    def data_arrives(self, sender: "Tcp", packet: Packet) -> None:
        if self.observed:
            self.tell("look at socket")
        if sender.gave_up:
            return
        connected = self.state == "open" and self.peer is sender
        if not connected or self.closed or (self.read_shut and self.write_shut):
            if connected:
                self._drop_what_is_unsent()
            self._wire.send(partial(sender.reset_arrives, self))
            if connected:
                self._fail(errno.ECONNRESET)
            self._port_held_until = -inf
        else:
            self.arrive(packet)

    def end_arrives(self, sender: "Tcp") -> None:
        self.tell("end arrives")
        if self.state == "open" and self.peer is sender and not sender.gave_up:
            self.ended = True
            if self.write_shut and not self._end_is_unsent:
                self._finish()
                if (now := self.run.timers.now) < self._forgotten_at:
                    self._port_held_until = now + _TIME_WAIT_SECONDS
            self.stir()

    def reset_arrives(self, sender: "Tcp") -> None:
        self.touch()
        if self.state == "open" and self.peer is sender:
            self._fail(errno.EPIPE if self.ended else errno.ECONNRESET)

    def take(self, size: int, peek: bool = False) -> list[Packet] | None:
        self._last_take = None
        if self.listening:
            raise failure(errno.ENOTCONN)
        if self.inbox:
            packets = self.take_bytes(size, peek)
            taken = size_of(packets)
            if peek:
                self._peeked = max(self._peeked, taken)
                return packets
            if self._peeked:  # What the program has seen has surely arrived, so it is not split.
                self._peeked = max(0, self._peeked - taken)
            else:
                self._last_take = packets
            self._freed(taken)
            return packets
        if self.ended:
            return []
        if self.error:
            raise failure(self.take_error())
        if self.read_shut:
            return []
        if self.state == "closed":
            raise failure(errno.ENOTCONN)
        return None

    def _freed(self, size: int) -> None:
        if (peer := self.peer) is not None:
            peer.unread -= size
            if peer.written > _SMALLEST_ROOM:
                peer.room_arrives()

    def room_arrives(self) -> None:
        if self._end_is_unsent and self.unread <= _FIRST_WINDOW and self.state == "open":
            self.touch()
            self._transmit_the_end()
        self.stir()

    def split(self, packets: list[Packet]) -> list[Packet]:
        if packets is not self._last_take or self.closed:
            return packets
        if not (cut := draw_cut(self.simulation, packets)):
            return packets
        if self.run.observer is not None:
            whole = describe(joined(packets)[:200], 44)
            self.run.tell("split", f"TCP splits {whole} after {count(cut, 'byte')}")
        if self.inbox and self.inbox[0].number == packets[-1].number:
            rest = self.inbox.popleft()
            packets[-1] = packets[-1].part(0)
            packets[-1].data = bytes(packets[-1].data) + rest.data
            self._freed(len(rest.data))
        self._freed(cut - size_of(packets))
        self.inbox.extendleft(reversed(packets))
        self.stir()
        return self.take_bytes(cut, peek=False)

    # Closing.

    def shutdown(self, reading: bool, writing: bool) -> None:
        self.touch()
        if self._reported == "connecting":
            self._reported = "connected" if self.state == "open" else "given up"
        if self.state == "connecting":
            self._disconnect()
            self.error = errno.ECONNRESET
        elif self.listening:
            if reading:
                self._disconnect()
        else:
            was_open, self.read_shut = self.state == "open", self.read_shut or reading
            if writing and was_open:
                self._send_end()
            self.write_shut |= writing
            if not was_open:
                raise failure(errno.ENOTCONN)
        self.stir()

    def _send_end(self) -> None:
        if self.write_shut:
            return
        self.write_shut = True
        self._end_is_unsent = self._may_have_unsent_data()
        if not self._end_is_unsent:
            self._transmit_the_end()

    def _may_have_unsent_data(self) -> bool:
        if self.peer is None or self.written <= _FIRST_WINDOW or self.run.control.model.version < 3:
            return False
        self.peer.touch()
        return self.unread > _FIRST_WINDOW

    def _transmit_the_end(self) -> None:
        self._end_is_unsent, peer = False, self.peer
        assert peer is not None
        if self.ended:
            self._finish()
        fault = self._wire.trouble(("delay",), lambda: f"the end of the stream to {self.remote}")
        self._wire.send(partial(peer.end_arrives, self), fault.delay if fault else 0)

    def _send_reset(self) -> None:
        if self.peer is not None and self.state == "open":
            self._wire.send(partial(self.peer.reset_arrives, self))

    def close(self) -> None:
        aborts = bool(self.inbox) or self.option("SO_LINGER") == (1, 0)
        self.tell("touch socket" if aborts or self.write_shut else "close socket")
        super().close()
        if self.state == "open" and not aborts:
            self._forgotten_at = self.run.timers.now + _SECONDS_AS_AN_ORPHAN
            self._send_end()
            return
        self._drop_what_is_unsent()
        self._disconnect()
        self._finish()

    def _drop_what_is_unsent(self) -> None:
        """Before a reset. The explorer picks whether the peer's window had grown to take it all."""
        if self._may_have_unsent_data() and self.run.choose(("sent", "lost"), "what a reset finds"):
            peer = self.peer
            assert peer is not None
            peer.inbox = deque(peer.take_bytes(_FIRST_WINDOW, peek=False))
            self.gave_up = True

    def _fail(self, error: int) -> None:
        self.touch()
        self.gave_up |= error == errno.ETIMEDOUT
        self.error, self.read_shut, self.write_shut = error, True, True
        self._finish()
        self.stir()

    def _finish(self) -> None:
        """The connection is over. A port that the system picked goes with it."""
        self.state = "closed"
        self._stop_alarm()
        if self.closed or not self.bound.port:
            self._has_port = False

    def _disconnect(self) -> None:
        """Makes it as good as new."""
        if self.listening:
            self.listening = False
            self.stop_receiving()
            for unaccepted in self.inbox:
                unaccepted.options["SO_LINGER"] = (1, 0)
                unaccepted.close()
        self._send_reset()
        self._finish()
        self.inbox.clear()
        self._reported, self.peer, self.remote = "", None, None
        self.ended = self.read_shut = self.write_shut = self._end_is_unsent = False
        self.unread = 0
        if self.local is not None:
            self.local = Address(self.bound.ip or ANY[self.family], self.local.port)
