"""Trio's side: its waits for I/O, and the calls that it makes on a socket."""

import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import MethodDescriptorType
from typing import Any, TypeVar

from trio.lowlevel import checkpoint, wait_writable

from hocket._core import Function, Patches, Wrapper, active, is_cancelled, pause, take_over
from hocket._world.network import calls, descriptors
from hocket._world.network.calls import Handle
from hocket._world.network.endpoint import Endpoint, Packet
from hocket._world.network.simulation import existing
from hocket._world.network.sockets import REAL_SOCKET, handles

T = TypeVar("T")

_LOOK_UPS = (socket.getaddrinfo, socket.getnameinfo, socket.getprotobyname)


def install(patches: Patches) -> None:
    exits: dict[str, Wrapper] = {
        "wrap a socket": _wrapping,
        "call a socket": _calling,
        "send": _sending,
        "receive": _receiving,
        "look up or bind in a thread": _needing_no_thread,
        "wait until readable": _waiting_to_read,
        "wait until writable": _waiting_to_write,
        "give notice of closing": _notifying,
    }
    take_over(patches, exits)


def _wrapping(original: Function) -> Function:
    def wrap_socket(wrapper: object, sock: socket.socket) -> None:
        run = active.run
        real = run and id(sock) not in handles and type(sock) is socket.socket
        if run is not None and real:
            run.refuse(REAL_SOCKET)
        original(wrapper, sock)

    return wrap_socket


def _needing_no_thread(original: Function) -> Function:
    async def run_sync(function: Any, *args: object, **kwargs: object) -> Any:
        binds = id(getattr(function, "__self__", None)) in handles
        if active.run is None or not (binds or function in _LOOK_UPS):
            return await original(function, *args, **kwargs)
        await checkpoint()
        return function(*args)

    return run_sync


def _calling(original: Function) -> Function:
    def call(wrapper: Any, wait: Function, function: Function, *args: Any, **kwargs: Any) -> Any:
        handle, name = handles.get(id(wrapper._sock)), getattr(function, "__name__", "")
        if handle is None:
            return original(wrapper, wait, function, *args, **kwargs)
        if name == "accept":
            return _receive(handle, _accept, _as_a_socket, 0)
        if name == "recvfrom" and _is_a_size(args) and not kwargs:
            return _receive(handle, _take, _with_its_source, args[0])
        if type(function) is MethodDescriptorType:  # Trio took it from the class on import.
            function = getattr(socket.socket, name)
        return _retry(partial(function, wrapper._sock, *args, **kwargs), wait, handle)

    return call


def _receiving(original: Function) -> Function:
    def recv(wrapper: Any, *args: Any) -> Any:
        handle = handles.get(id(wrapper._sock))
        if handle is None or not _is_a_size(args):
            return original(wrapper, *args)
        return _receive(handle, _take, _as_bytes, args[0])

    return recv


def _sending(original: Function) -> Function:
    def send(wrapper: Any, *args: Any) -> Any:
        handle = handles.get(id(wrapper._sock))
        if handle is None or len(args) != 1:
            return original(wrapper, *args)
        return _retry(partial(handle.send_now, args[0]), wait_writable, handle)

    return send


def _is_a_size(args: tuple[Any, ...]) -> bool:
    return len(args) == 1 and type(args[0]) is int and args[0] > 0


async def _retry(attempt: Callable[[], T], wait: Function, handle: Handle) -> T:
    """Takes the steps that Trio's own helper does."""
    if is_cancelled():
        await checkpoint()
    try:
        result = attempt()
    except BlockingIOError:
        pass
    except BaseException:
        await pause()
        raise
    else:
        await pause()
        return result
    while True:
        await wait(handle)
        with suppress(BlockingIOError):
            return attempt()


async def _receive(handle: Handle, attempt: Function, finish: Function, size: int) -> Any:
    """As `_retry`, but it tells a proof what it waits for, and TCP may split in its second step.

    `_observe/rules_network.py` relies on that step being alike whether or not it had to wait.
    """
    if is_cancelled():
        await checkpoint()
    endpoint = None
    try:
        try:
            endpoint = handle.endpoint
            if endpoint.observed:
                endpoint.tell("begin receive")
            result = attempt(endpoint, size)
        except OSError:
            await pause()
            raise
        if result is not None:
            await pause()
        while result is None:
            await endpoint.wait(handle.descriptor, False)
            if (result := attempt(handle.endpoint, size)) is None:
                endpoint.tell("wait on socket", False)
    finally:
        if endpoint is not None and endpoint.observed:
            handle.fileno()
            endpoint.tell("end receive")
    return finish(handle, endpoint, result, size)


def _accept(listener: Endpoint, _: int) -> tuple[int, Any] | None:
    endpoint = listener.accept()
    return None if endpoint is None else calls.accepted(endpoint)


def _take(endpoint: Endpoint, size: int) -> list[Packet] | None:
    return endpoint.take(size)


def _as_a_socket(handle: Handle, _: Endpoint, accepted: tuple[int, Any], __: int) -> Any:
    return socket.socket(handle.family, handle.type, handle.proto, accepted[0]), accepted[1]


def _as_bytes(_: Handle, endpoint: Endpoint, packets: list[Packet], size: int) -> bytes:
    return calls.contents(calls.delivered(endpoint, packets), size)


def _with_its_source(handle: Handle, endpoint: Endpoint, packets: list[Packet], size: int) -> Any:
    return _as_bytes(handle, endpoint, packets, size), calls.source(packets)


def _waiting(original: Function, writing: bool) -> Function:
    async def wait(manager: object, file: object) -> None:
        descriptor = descriptors.number_of(file)
        if not descriptors.is_simulated(descriptor) and descriptor != -1:
            await original(manager, file)
            return
        if is_cancelled():
            await checkpoint()
        try:
            if descriptor == -1:
                raise ValueError("file descriptor cannot be a negative integer (-1)")
            endpoint = descriptors.endpoint_of(existing(), descriptor)
        except OSError:
            await pause()
            raise
        endpoint.tell("wait on socket", writing)
        await endpoint.wait(descriptor, writing)

    return wait


def _waiting_to_read(original: Function) -> Function:
    return _waiting(original, writing=False)


def _waiting_to_write(original: Function) -> Function:
    return _waiting(original, writing=True)


def _notifying(original: Function) -> Function:
    def notify_closing(manager: object, file: object) -> None:
        descriptor, simulation = descriptors.number_of(file), existing()
        if simulation is not None and descriptor in simulation.files:
            simulation.files[descriptor].notify_closing(descriptor)
        else:
            original(manager, file)

    return notify_closing
