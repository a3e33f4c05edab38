"""The network of one run: its machines, the links between them, and the faults in force."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from math import inf
from typing import Any
from zlib import crc32

import attrs

from hocket._data.schedule import parent_path
from hocket._engine import Run, active
from hocket._world.faults import FaultBudget
from hocket._world.network.addresses import is_loopback

FAULT = "network"
DEFAULT_BUDGET = 2
PACKET_FAULTS = ("loss", "duplication", "reordering", "delay", "reset")
MOST_HOSTS = 60_000

_PROVED_SPLITS = 2
# In all of a run, in traces from before the slack.
_MOST_LATENCY, _MOST_LATE_PACKETS = 0.0099, 2


@attrs.define(eq=False)
class Machine:
    """Has its own ports and loopback. Code that is on no host shares one machine."""

    name: str
    address: str
    # By protocol and number, every socket that a port has had.
    ports: dict[tuple[str, int], list[Any]] = attrs.Factory(dict)
    # Those of them that take new connections or datagrams.
    receivers: dict[tuple[str, int], list[Any]] = attrs.Factory(dict)
    unix_names: dict[object, Any] = attrs.Factory(dict)
    descriptors: dict[int, None] = attrs.Factory(dict)
    looping: dict[Any, None] = attrs.Factory(dict)  # The wires with a datagram to itself.
    # For a host: what a test sees of it, how it is booted and crashed, and who awaits its start.
    host: Any = None
    boot: Any = None
    crash: Any = None
    starting: object = None


Pair = frozenset[Machine]


class Blocks(dict[Pair, list[object]]):
    """The links that are partitioned, or held, each with all that keeps it so."""

    def add(self, links: Iterable[Pair], cause: object) -> None:
        for link in links:
            self.setdefault(link, []).append(cause)

    def lift(self, cause: object) -> None:
        for link, causes in list(self.items()):
            causes[:] = [other for other in causes if other is not cause]
            if not causes:
                del self[link]


class Simulation:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.machines: dict[str, Machine] = {}  # By name and by address.
        self._count = 0
        self.home = self.add_machine("main")
        self.files: dict[int, Any] = {}  # The socket behind each descriptor.
        self.used: set[int] = set()
        self.freed: defaultdict[str, list[int]] = defaultdict(
            list
        )  # By the strand that closed each.
        self.roots: dict[str, Machine] = {}  # By the path of a host's first task.
        self.partitioned = Blocks()
        self.held = Blocks()
        self.stalled: list[Callable[[], None]] = []  # Called once a link has been mended.
        budget = run.control.budgets.get(FAULT, DEFAULT_BUDGET)
        on = FAULT in run.control.faults
        self.kinds: tuple[str, ...] = PACKET_FAULTS if on else ()
        self.faults = FaultBudget(FAULT, budget if on else 0)
        self.splits = FaultBudget("TCP splits", inf, _PROVED_SPLITS)
        self.late = FaultBudget("latency", _MOST_LATE_PACKETS, provable=0)
        self.latency_left = _MOST_LATENCY if run.control.model.version < 3 else 0.0
        self._made: defaultdict[str, int] = defaultdict(int)

    def add_machine(self, name: str) -> Machine:
        high, low = divmod(self._count, 250)
        self._count += 1
        machine = Machine(name, f"127.77.{high}.{low + 1}")
        self.machines[name] = self.machines[machine.address] = machine
        return machine

    def machine_of(self, path: str | None) -> Machine:
        """A task is on the host of the task that started it."""
        while path is not None and self.roots:
            if path in self.roots:
                return self.roots[path]
            path = parent_path(path)
        return self.home

    def here(self) -> Machine:
        return self.machine_of(self.run.strands.current.path)

    def route(self, source: Machine, ip: str) -> Machine | None:
        return self.machines.get(ip) or (source if is_loopback(ip) else None)

    def new_name(self) -> str:
        """Named after its maker, so that the order of unrelated steps does not show in it."""
        path = self.run.strands.current.path
        self._made[path] += 1
        return f"{path}@{self._made[path]}"

    def time_to_a_near_timer(self) -> float:
        """Latency shows only if a timer is due within it. Otherwise this is zero."""
        timers = self.run.timers
        seconds = self.latency_left and timers.next_deadline() - timers.now
        return seconds if 0 < seconds <= self.latency_left and not timers.exact else 0.0

    def mended(self) -> None:
        stalled, self.stalled = self.stalled, []
        for resume in stalled:
            resume()


def spread(name: str) -> int:
    """A number for a port or a descriptor. A counter would make every two sockets conflict."""
    return crc32(name.encode())


_simulations: dict[Run, Simulation] = {}
on_first_use: list[Callable[[Simulation], None]] = []


def existing() -> Simulation | None:
    run = active.run
    return None if run is None else _simulations.get(run)


def simulation_of(run: Run) -> Simulation:
    """Built on first use, so that a run with no sockets pays nothing."""
    if run not in _simulations:
        _simulations[run], run.uses_network = Simulation(run), True
        run.control.needs_real_time = True
        run.defer(lambda: _simulations.pop(run))
        for prepare in on_first_use:
            prepare(_simulations[run])
    return _simulations[run]
