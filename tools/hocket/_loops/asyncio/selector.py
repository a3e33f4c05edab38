"""The loop's selector, over the simulated network.

TCP may take any time, so news of a socket is a step of its own, and the next poll finds it. A Unix
socket is ready at once, and what crosses a wire has taken its step already.
"""

import selectors
import socket
from typing import TYPE_CHECKING, Any

from hocket._engine import Strand
from hocket._loops.asyncio.ready import ReadyQueue
from hocket._world.network import descriptors
from hocket._world.network.endpoint import Endpoint
from hocket._world.network.simulation import existing

if TYPE_CHECKING:
    _Base = selectors.SelectSelector
else:
    _Base = selectors._BaseSelectorImpl

_EVENTS = selectors.EVENT_READ, selectors.EVENT_WRITE
_Wait = tuple[int, bool]  # A descriptor, and whether it is to be written.


class _Watch:
    __slots__ = ("endpoint", "selector", "strand", "wait")

    def __init__(self, selector: "Selector", endpoint: Endpoint, wait: _Wait) -> None:
        self.selector, self.endpoint, self.wait = selector, endpoint, wait
        self.strand: Strand | None = None

    def is_ready(self) -> bool:
        endpoint, (descriptor, writing) = self.endpoint, self.wait
        is_open = endpoint.simulation.files.get(descriptor) is endpoint  # epoll forgets others.
        return is_open and endpoint.is_ready(writing)

    def wake(self, is_closing: bool = False) -> None:
        endpoint = self.endpoint
        if not endpoint.instant or endpoint.family == socket.AF_UNIX:
            self.notice()
            return
        strands, path = endpoint.run.strands, f"io {endpoint.name}{'w' if self.wait[1] else ''}"
        if (last := strands.named.get(path)) is not None and last.ready:  # Of a duplicate.
            path = f"{path} {self.wait[0]}"
            last = strands.named.get(path)
        self.strand = strand = strands.enqueue(path, "io", self.notice)
        strand.label = "socket"
        if last is not None:
            strand.steps = last.steps

    def notice(self) -> None:
        self.selector.noticed[self] = None
        self.selector.queue.announce()

    def stop(self) -> None:
        if self.endpoint.waiters.get(self.wait) == self.wake:
            del self.endpoint.waiters[self.wait]
        if self.strand is not None:
            self.strand.ready = False


class Selector(_Base):
    def __init__(self, queue: ReadyQueue) -> None:
        super().__init__()
        self.queue = queue
        self.noticed: dict[_Watch, None] = {}
        self.served: dict[_Watch, None] = {}  # In this iteration.
        self._watches: dict[_Wait, _Watch] = {}
        self.keys: dict[int, selectors.SelectorKey] = vars(self)["_fd_to_key"]

    def register(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
        descriptor = descriptors.number_of(fileobj)
        if descriptors.is_simulated(descriptor):
            descriptors.endpoint_of(existing(), descriptor)
        elif isinstance(descriptor, int) and descriptor >= 0:
            self.queue.run.refuse("it waits for real I/O, such as a pipe (loop.add_reader)")
        key = super().register(fileobj, events, data)
        self._follow(key.fd, events)
        return key

    def unregister(self, fileobj: Any) -> selectors.SelectorKey:
        key = super().unregister(fileobj)
        self._follow(key.fd, 0)
        return key

    def modify(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
        old = self.get_key(fileobj)
        key = self.keys[old.fd] = selectors.SelectorKey(old.fileobj, old.fd, events, data)
        self._follow(key.fd, events)
        return key

    def _follow(self, descriptor: int, events: int) -> None:
        for writing in (False, True):
            wait = descriptor, writing
            if not events & _EVENTS[writing]:
                if (watch := self._watches.pop(wait, None)) is not None:
                    watch.stop()
                    self.noticed.pop(watch, None)
                    self.served.pop(watch, None)
            elif wait not in self._watches:
                endpoint = descriptors.endpoint_of(existing(), descriptor)
                watch = self._watches[wait] = _Watch(self, endpoint, wait)
                endpoint.waiters[wait] = watch.wake
                if watch.is_ready():
                    endpoint.stir()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        events: dict[int, int] = {}
        for watch in self.noticed:
            if watch.is_ready():
                descriptor, writing = watch.wait
                events[descriptor] = events.get(descriptor, 0) | _EVENTS[writing]
        self.served, self.noticed = self.noticed, {}
        return [(self.keys[descriptor], mask) for descriptor, mask in events.items()]

    def watch_again(self) -> None:
        """Once an iteration is over. Sooner, a socket that is about to be read would be news."""
        served, self.served = self.served, {}
        for watch in served:
            if watch.is_ready():
                watch.wake()
            else:
                watch.endpoint.waiters[watch.wait] = watch.wake
