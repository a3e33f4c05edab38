"""The numbers that stand for simulated sockets. They lie above any that Linux can give out, so a
call that slips past the simulation fails, and reaches nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from errno import EBADF
from typing import Any

from hocket._world.network.addresses import failure
from hocket._world.network.endpoint import Endpoint
from hocket._world.network.simulation import Machine, Simulation, spread

FIRST = 2**30
_COUNT = 2**29


def is_simulated(descriptor: object) -> bool:
    return type(descriptor) is int and FIRST <= descriptor < FIRST + _COUNT


def number_of(file: Any) -> Any:
    return file.fileno() if not isinstance(file, int) and hasattr(file, "fileno") else file


def open_descriptor(endpoint: Endpoint, name: str = "") -> int:
    simulation = endpoint.simulation
    offset = spread(name or simulation.new_name())
    while (descriptor := FIRST + offset % _COUNT) in simulation.used:
        offset += 1
    # Linux gives the lowest that is free. One that another task freed would order the two tasks.
    if freed := simulation.freed.get(simulation.run.strands.current.path):
        descriptor = freed.pop()
        simulation.run.tell("write name", descriptor)
    simulation.used.add(descriptor)
    simulation.files[descriptor] = endpoint
    endpoint.machine.descriptors[descriptor] = None
    endpoint.references += 1
    return descriptor


def endpoint_of(simulation: Simulation | None, descriptor: int) -> Endpoint:
    if simulation is not None:
        if simulation.run.observer is not None:
            simulation.run.tell("read name", descriptor)
        endpoint: Endpoint | None = simulation.files.get(descriptor)
        if endpoint is not None:
            return endpoint
    raise failure(EBADF)


def duplicate(simulation: Simulation | None, descriptor: int) -> int:
    endpoint = endpoint_of(simulation, descriptor)
    endpoint.tell("inspect socket")
    return open_descriptor(endpoint)


def close_descriptor(simulation: Simulation | None, descriptor: int) -> None:
    endpoint = endpoint_of(simulation, descriptor)
    endpoint.run.tell("write name", descriptor)
    del endpoint.simulation.files[descriptor], endpoint.machine.descriptors[descriptor]
    endpoint.simulation.freed[endpoint.run.strands.current.path].append(descriptor)
    _release(endpoint)


def close_all(simulation: Simulation, machine: Machine) -> None:
    """As when its process dies, so no call that blocks keeps a socket open."""
    for descriptor in sorted(machine.descriptors):
        endpoint = endpoint_of(simulation, descriptor)
        endpoint.references -= endpoint.blocked_calls
        endpoint.blocked_calls = 0
        close_descriptor(simulation, descriptor)


@contextmanager
def in_use(endpoint: Endpoint) -> Iterator[None]:
    """A call that blocks keeps its socket open, even if another thread closes the descriptor."""
    endpoint.references += 1
    endpoint.blocked_calls += 1
    try:
        yield
    finally:
        if endpoint.blocked_calls:
            endpoint.blocked_calls -= 1
            _release(endpoint)


def _release(endpoint: Endpoint) -> None:
    endpoint.references -= 1
    if endpoint.references:
        endpoint.touch()
    else:
        endpoint.close()


class Carried:
    """A descriptor on its way through a Unix socket. It keeps its file or socket open."""

    def __init__(self, simulation: Simulation, descriptor: int) -> None:
        self._endpoint: Endpoint | None = None
        self._real: int | None = None
        if is_simulated(descriptor):
            self._endpoint = endpoint_of(simulation, descriptor)
            self._endpoint.tell("inspect socket")
            self._endpoint.references += 1
        else:
            self._real = os.dup(descriptor)
            simulation.run.defer(self._close_real)

    def receive(self) -> int:
        if self._endpoint is not None:
            descriptor = open_descriptor(self._endpoint)
        else:
            assert self._real is not None
            descriptor = os.dup(self._real)
        self.discard()
        return descriptor

    def discard(self) -> None:
        self._close_real()
        if (endpoint := self._endpoint) is not None:
            self._endpoint = None
            _release(endpoint)

    def _close_real(self) -> None:
        if (real := self._real) is not None:
            self._real = None
            os.close(real)
