"""What `os` and `select` do with the descriptor of a simulated socket. The rest is refused."""

import _socket
import fcntl
import os
import select
import selectors
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from hocket._cpython.frames import getframe
from hocket._engine import Function, Patches, active, uncontrolled
from hocket._world.network import descriptors
from hocket._world.network.descriptors import endpoint_of, is_simulated, number_of
from hocket._world.network.endpoint import Endpoint
from hocket._world.network.simulation import existing
from hocket._world.threads import switch, wait_until

_REFUSED = (
    *("read", "write", "readv", "writev", "fstat", "dup2", "sendfile", "splice", "isatty"),
    *("get_blocking", "set_blocking", "get_inheritable", "set_inheritable", "fchown"),
)


def _change_mode(simulation: Any, descriptor: int, mode: int) -> None:
    endpoint_of(simulation, descriptor).mode = mode


_SIMULATED: dict[str, Function] = {
    "close": descriptors.close_descriptor,
    "dup": descriptors.duplicate,
    "fchmod": _change_mode,
}


def install(patches: Patches) -> None:
    patches.redirect(select.poll, _polling)
    patches.redirect(select.select, _selecting)
    if hasattr(select, "epoll"):
        patches.replace(selectors.EpollSelector, "_selector_cls", staticmethod(_open_epoll))


def install_for_descriptors(patches: Patches) -> None:
    """Only once a search has a socket, since these slow every use of a file."""
    functions = [getattr(os, name) for name in (*_SIMULATED, *_REFUSED) if hasattr(os, name)]
    for function in (*functions, _socket.close, _socket.dup, fcntl.fcntl, fcntl.ioctl):
        patches.redirect(function, _on_a_descriptor)
    if hasattr(select, "epoll"):
        patches.wrap(select.epoll, "register", _refusing_epoll)


def _on_a_descriptor(original: Function) -> Function:
    name = original.__name__
    as_number = number_of if name in ("fcntl", "ioctl") else lambda file: file

    def call(*args: Any, **kwargs: Any) -> Any:
        if not (args and is_simulated(as_number(args[0])) and active.run):
            return original(*args, **kwargs)
        if name not in _SIMULATED:
            active.run.refuse(f"it calls {name}() on the descriptor of a simulated socket")
        return _SIMULATED[name](existing(), *args, **kwargs)

    return call


def _refusing_epoll(original: Function) -> Function:
    def register(epoll: object, fd: object, *args: Any, **kwargs: Any) -> Any:
        if active.run is not None and is_simulated(number_of(fd)):
            active.run.refuse("it gives a simulated socket to epoll, as a loop in a thread does")
        return original(epoll, fd, *args, **kwargs)

    return register


def _events(endpoint: Endpoint) -> int:
    endpoint.touch()
    readable = endpoint.inbox or endpoint.read_shut or endpoint.ended
    ended = endpoint.read_shut or endpoint.ended
    return (
        select.POLLIN * bool(readable)
        | select.POLLOUT * endpoint.writable()
        | select.POLLERR * bool(endpoint.error)
        | select.POLLHUP * endpoint.hung_up()
        | getattr(select, "POLLRDHUP", 0) * ended
    )


def _once_any(find: Callable[[], Any], timeout: float | None, sockets: Iterable[Endpoint]) -> Any:
    switch()
    for endpoint in sockets:
        endpoint.catch_up()
    if timeout != 0 and not any(find()):
        wait_until(lambda: any(find()), timeout, "a socket to be ready")
    return find()


def _selecting(original: Function) -> Function:
    masks = (
        select.POLLIN | select.POLLHUP | select.POLLERR,
        select.POLLOUT | select.POLLERR,
        select.POLLPRI,
    )

    def ready(lists: list[list[Any]], real: list[list[Any]], sockets: dict[int, Endpoint]) -> Any:
        def is_ready(file: object, found: list[Any], mask: int) -> bool:
            return bool(_events(sockets[id(file)]) & mask) if id(file) in sockets else file in found

        return tuple(
            [file for file in files if is_ready(file, found, mask)]
            for files, found, mask in zip(lists, original(*real, 0), masks, strict=True)
        )

    def wait(reading: Iterable[Any], writing: Any, failing: Any, timeout: Any = None) -> Any:
        lists = [list(reading), list(writing), list(failing)]
        numbers = {id(file): number_of(file) for files in lists for file in files}
        sockets = {key: endpoint_of(existing(), n) for key, n in numbers.items() if is_simulated(n)}
        is_a_sleep = not numbers and active.run is not None and (timeout is None or timeout > 0)
        if not (sockets or is_a_sleep):
            return original(*lists, timeout)
        real = [[file for file in files if id(file) not in sockets] for files in lists]
        return _once_any(partial(ready, lists, real, sockets), timeout, sockets.values())

    return wait


def _polling(original: Function) -> Function:
    def poll() -> Any:
        return original() if active.run is None else _Poll(original())

    return poll


class _Poll:
    def __init__(self, real: Any) -> None:
        self._real = real
        self.masks: dict[int, int] = {}

    def register(
        self, file: object, mask: int = select.POLLIN | select.POLLPRI | select.POLLOUT
    ) -> None:
        if is_simulated(descriptor := number_of(file)):
            self.masks[descriptor] = mask
        else:
            self._real.register(file, mask)

    def modify(self, file: object, mask: int) -> None:
        (self.register if number_of(file) in self.masks else self._real.modify)(file, mask)

    def unregister(self, file: object) -> None:
        if self.masks.pop(number_of(file), None) is None:
            self._real.unregister(file)

    def _ready(self) -> list[tuple[int, int]]:
        with uncontrolled():  # This is the condition of a wait, and must not be a wait itself.
            found: list[tuple[int, int]] = self._real.poll(0)
        for descriptor, mask in self.masks.items():
            events = select.POLLNVAL
            with suppress(OSError):
                events = _events(endpoint_of(existing(), descriptor))
                events &= mask | select.POLLERR | select.POLLHUP
            found += [(descriptor, events)] if events else []
        return found

    def poll(self, milliseconds: float | None = None) -> Any:
        if not self.masks:
            return self._real.poll(milliseconds)
        endless = milliseconds is None or milliseconds < 0
        return self.wait(None if endless else (milliseconds or 0) / 1000)

    def wait(self, seconds: float | None) -> Any:
        files = simulation.files if (simulation := existing()) else {}
        sockets = [files[descriptor] for descriptor in self.masks if descriptor in files]
        return _once_any(self._ready, seconds, sockets)


def _open_epoll() -> Any:
    """For `selectors`, which uses only what epoll has in common with poll. asyncio's stays real."""
    maker = getframe(2).f_globals.get("__name__", "")
    is_real = active.run is None or maker.startswith("asyncio.")
    return select.epoll() if is_real else _Epoll(select.epoll())


class _Epoll:
    def __init__(self, real: Any) -> None:
        self._real, self._poll = real, _Poll(real)
        self.close, self.fileno = real.close, real.fileno
        self.register, self.modify = self._poll.register, self._poll.modify
        self.unregister = self._poll.unregister

    def poll(self, seconds: float, most: int) -> Any:
        if not self._poll.masks and (seconds == 0 or active.run is None):
            return self._real.poll(seconds, most)
        files = simulation.files if (simulation := existing()) else {}
        for closed in self._poll.masks.keys() - files.keys():  # epoll forgets these by itself.
            self.unregister(closed)
        return self._poll.wait(None if seconds < 0 else seconds)[:most]
