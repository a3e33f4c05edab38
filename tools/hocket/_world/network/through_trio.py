"""Trio's side: its waits for I/O, and the calls that it makes on a socket."""

import socket
from collections.abc import Callable
from typing import Any, TypeVar

import trio
from trio.lowlevel import cancel_shielded_checkpoint, checkpoint_if_cancelled

from hocket._core import Function, Patches, Wrapper, active, take_over
from hocket._world.network import calls, descriptors
from hocket._world.network.calls import Handle
from hocket._world.network.endpoint import Endpoint
from hocket._world.network.simulation import existing
from hocket._world.network.sockets import REAL_SOCKET, handles

T = TypeVar("T")

_LOOK_UPS = (socket.getaddrinfo, socket.getnameinfo, socket.getprotobyname)


def install(patches: Patches) -> None:
    exits: dict[str, Wrapper] = {
        "wrap a socket": _wrapping,
        "call a socket": _calling,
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
        await trio.lowlevel.checkpoint()
        return function(*args)

    return run_sync


def _calling(original: Function) -> Function:
    """Takes the steps that Trio's own helper does, and tells a proof more about them."""

    async def call(
        wrapper: Any, wait: Function, function: Function, *args: Any, **kwargs: Any
    ) -> Any:
        handle = handles.get(id(wrapper._sock))
        if handle is None:
            return await original(wrapper, wait, function, *args, **kwargs)
        await checkpoint_if_cancelled()
        name, open_still = function.__name__, handle.fileno() in handle.simulation.files
        if name == "accept" and open_still:
            descriptor, address = await _receive(handle, _accept)
            return socket.socket(handle.family, handle.type, handle.proto, descriptor), address
        plain = (
            open_still and len(args) == 1 and not kwargs and type(args[0]) is int and args[0] > 0
        )
        if plain and name in ("recv", "recvfrom"):
            endpoint, size = handle.endpoint, args[0]
            packets = await _receive(handle, lambda endpoint: endpoint.take(size))
            packets = calls.delivered(endpoint, packets)
            data = calls.contents(packets, size)
            return data if name == "recv" else (data, calls.source(packets))
        method = getattr(wrapper._sock, name)
        try:
            result = method(*args, **kwargs)
        except BlockingIOError:
            pass
        except BaseException:
            await cancel_shielded_checkpoint()
            raise
        else:
            await cancel_shielded_checkpoint()
            return result
        while True:
            await wait(wrapper._sock)
            try:
                return method(*args, **kwargs)
            except BlockingIOError:
                pass

    return call


def _accept(listener: Endpoint) -> tuple[int, Any] | None:
    endpoint = listener.accept()
    return None if endpoint is None else calls.accepted(endpoint)


async def _receive(handle: Handle, attempt: Callable[[Endpoint], T | None]) -> T:
    """Takes two steps whether or not it has to wait, as `_observe/rules_network.py` relies on."""
    endpoint = handle.endpoint
    endpoint.tell("begin receive")
    try:
        try:
            result = attempt(endpoint)
        except OSError:
            await cancel_shielded_checkpoint()
            raise
        if result is not None:
            await cancel_shielded_checkpoint()
            handle.fileno()  # As after a wait, so that both ways touch the same keys.
        while result is None:
            await endpoint.wait(handle.descriptor, False)
            if (result := attempt(handle.endpoint)) is None:
                endpoint.tell("wait on socket", False)
        return result
    finally:
        endpoint.tell("end receive")


def _waiting(original: Function, writing: bool) -> Function:
    async def wait(manager: object, file: object) -> None:
        descriptor = descriptors.number_of(file)
        if not descriptors.is_simulated(descriptor) and descriptor != -1:
            await original(manager, file)
            return
        await checkpoint_if_cancelled()
        try:
            if descriptor == -1:
                raise ValueError("file descriptor cannot be a negative integer (-1)")
            endpoint = descriptors.endpoint_of(existing(), descriptor)
        except OSError:
            await cancel_shielded_checkpoint()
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
