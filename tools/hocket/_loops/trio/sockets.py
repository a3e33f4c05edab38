"""Trio's waits for I/O and its calls on a socket, on the simulated network."""

import socket
import subprocess
from types import MethodDescriptorType
from typing import Any, NoReturn

import outcome
import trio
from trio.lowlevel import Abort, cancel_shielded_checkpoint, checkpoint, checkpoint_if_cancelled

from hocket._engine import Function, Patches, Run, active
from hocket._world.network import calls, descriptors
from hocket._world.network.calls import Handle
from hocket._world.network.endpoint import Endpoint, Packet
from hocket._world.network.simulation import existing
from hocket._world.network.sockets import REAL_SOCKET, handles

_LOOK_UPS = (socket.getaddrinfo, socket.getnameinfo, socket.getprotobyname)


def install(patches: Patches) -> None:
    patches.wrap(trio._socket._SocketType, "__init__", _wrapping)
    patches.wrap(trio._socket._SocketType, "_nonblocking_helper", _calling)
    threads = _OwnCopy(trio.to_thread, run_sync=_needing_no_thread(trio.to_thread.run_sync))
    patches.replace(trio._socket, "trio", _OwnCopy(trio, to_thread=threads, lowlevel=trio.lowlevel))
    patches.replace(trio._subprocess, "subprocess", _OwnCopy(subprocess, Popen=_start_process))


class _OwnCopy:
    """Trio's own view of a module, which can be changed for Trio alone."""

    def __init__(self, module: object, **changes: object) -> None:
        vars(self).update(changes, _module=module)

    def __getattr__(self, name: str) -> object:
        return getattr(self._module, name)


def _start_process(*args: Any, **kwargs: Any) -> Any:
    if active.run is not None:
        active.run.refuse("it starts a subprocess (trio.run_process)")
    return subprocess.Popen(*args, **kwargs)


def _wrapping(original: Function) -> Function:
    def wrap_socket(wrapper: object, sock: socket.socket) -> None:
        if active.run is not None and id(sock) not in handles and type(sock) is socket.socket:
            active.run.refuse(REAL_SOCKET)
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
        if name in ("recv", "recvfrom") and _is_a_size(args) and not kwargs:
            return _receive(handle, _take, _as_bytes if name == "recv" else _with_its_source, *args)
        if type(function) is MethodDescriptorType:  # Trio took it from the class on import.
            function = getattr(socket.socket, name)
        return original(wrapper, wait, function, *args, **kwargs)

    return call


def _is_a_size(args: tuple[Any, ...]) -> bool:
    return len(args) == 1 and type(args[0]) is int and args[0] > 0


async def _receive(handle: Handle, attempt: Function, finish: Function, size: int) -> Any:
    """As Trio's helper, but it tells what it waits for, and TCP may split in its second step.

    `_observe/rules_network.py` relies on that step being alike whether or not it had to wait.
    """
    await checkpoint_if_cancelled()
    endpoint = None
    try:
        try:
            endpoint = handle.endpoint
            if endpoint.observed:
                endpoint.tell("begin receive")
            result = attempt(endpoint, size)
        except OSError:
            await cancel_shielded_checkpoint()
            raise
        if result is not None:
            await cancel_shielded_checkpoint()
        while result is None:
            await wait_on(endpoint, handle.descriptor, False)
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


async def wait_on(endpoint: Endpoint, descriptor: int, writing: bool) -> None:
    key, task = (descriptor, writing), trio.lowlevel.current_task()
    if key in endpoint.waiters:
        raise trio.BusyResourceError("another task is already reading / writing this fd")

    def wake(is_closing: bool) -> None:
        if is_closing:
            error = trio.ClosedResourceError("another task closed this fd")
            task._runner.reschedule(task, outcome.Error(error))
        else:
            task._runner.reschedule(task)

    def abort(_: object) -> Abort:
        del endpoint.waiters[key]
        return Abort.SUCCEEDED

    endpoint.waiters[key] = wake
    if endpoint.is_ready(writing):
        endpoint.stir()
    await trio.lowlevel.wait_task_rescheduled(abort)
    # Trio may have polled before the news came, and then the cancellation was first.
    late = endpoint.instant and task._cancel_status.effectively_cancelled
    if late and endpoint.run.choose(("the socket", "the cancellation"), "what ends the wait"):
        await checkpoint()


class IOManager:
    def __init__(self, run: Run) -> None:
        self._run = run

    async def wait_readable(self, file: object) -> None:
        await self._wait(file, writing=False)

    async def wait_writable(self, file: object) -> None:
        await self._wait(file, writing=True)

    def notify_closing(self, file: object) -> None:
        """No task can be waiting on a real descriptor."""
        descriptor, simulation = descriptors.number_of(file), existing()
        if simulation is not None and descriptor in simulation.files:
            simulation.files[descriptor].notify_closing(descriptor)

    def waits(self) -> list[bool]:
        """For each task that waits, whether to write."""
        files = simulation.files if (simulation := existing()) else {}
        return [key[1] for number, it in files.items() for key in it.waiters if key[0] == number]

    def __getattr__(self, name: str) -> NoReturn:
        self._run.refuse(f"it waits for real I/O (trio.lowlevel.{name})")

    async def _wait(self, file: object, writing: bool) -> None:
        descriptor = descriptors.number_of(file)
        if not descriptors.is_simulated(descriptor) and descriptor != -1:
            self.__getattr__("wait_writable" if writing else "wait_readable")
        await checkpoint_if_cancelled()
        try:
            if descriptor == -1:
                raise ValueError("file descriptor cannot be a negative integer (-1)")
            endpoint = descriptors.endpoint_of(existing(), descriptor)
        except OSError:
            await cancel_shielded_checkpoint()
            raise
        endpoint.tell("wait on socket", writing)
        await wait_on(endpoint, descriptor, writing)
