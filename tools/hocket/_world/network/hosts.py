"""Async functions run as named hosts, and what a test or the explorer can do to them."""

import contextvars
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from hocket._data.schedule import stem
from hocket._data.text import describe, unknown
from hocket._engine import Run, active
from hocket._world import file_locks
from hocket._world.faults import budget_problem
from hocket._world.network import descriptors
from hocket._world.network.simulation import (
    DEFAULT_BUDGET,
    FAULT,
    MOST_HOSTS,
    PACKET_FAULTS,
    Blocks,
    Machine,
    Pair,
    Simulation,
    existing,
    simulation_of,
)
from hocket._world.network.wires import draw_fault

_CRASHES = ("crash", "bounce")
_KINDS = (*PACKET_FAULTS, "partition", "hold", *_CRASHES)
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,62}(\.[a-z0-9_-]{1,63}){0,3}")

Names = str | Iterable[str]


class Host:
    """One simulated machine, and the async function that it runs each time that it boots."""

    def __init__(
        self, machine: Machine, nursery: Any, function: Callable[[], Awaitable[object]]
    ) -> None:
        self.name = machine.name  #: It resolves to `address`.
        self.address = machine.address  #: Its IPv4 address.
        self.durable: dict[Any, Any] = {}  #: What a crash leaves alone.
        self.boots = 0  #: How often its function has been started.
        self.running = False  #: Whether it is up.
        self.result: Any = None  #: What its function last returned.
        self._machine = machine
        self._nursery = nursery
        self._function = function
        self._context = contextvars.copy_context()
        self._root: object = None
        machine.host, machine.boot, machine.crash = self, self._boot, self._crash

    def __repr__(self) -> str:
        return f"<Host {self.name} at {self.address}>"

    def _boot(self, simulation: Simulation, after: float = 0.0) -> None:
        run, spawn = simulation.run, self._nursery.start_soon
        self._context.copy().run(lambda: spawn(self._live, run, after, name=self.name))
        parent = run.strands.current
        path = f"{stem(parent.path)}.{parent.children}"
        self._root, simulation.roots[path] = run.strands.named[path].task, self._machine

    async def _live(self, run: Run, after: float) -> None:
        with run.loop.library.CancelScope():  # A proof tells by it which steps a crash cuts off.
            if after:
                await run.loop.library.sleep(after)
            self.boots += 1
            self._set_running(run, True)
            try:
                self.result = await self._function()
            finally:
                self._set_running(run, False)
        if self._machine.starting is not None:
            raise RuntimeError(f"host {self.name} returned without calling task_status.started()")

    def _set_running(self, run: Run, running: bool) -> None:
        run.tell("write name", self.name)
        self.running = running

    def _crash(self, simulation: Simulation, back_after: float | None) -> None:
        run, machine = simulation.run, self._machine
        own = [s for s in run.strands.named.values() if simulation.machine_of(s.path) is machine]
        tasks = [strand.task for strand in own if strand.task is not None]
        threads = [s for s in own if s.kind == "thread" and (s.threaded or s.ready)]
        if threads and run.loop.queued_calls:
            run.refuse(
                f"the host {self.name} crashes while its thread may be calling into {run.loop.name}"
            )
        root = self._root
        self._set_running(run, False)
        if back_after is not None:  # First, or the nursery might close.
            self._boot(simulation, back_after)
        for descriptor in machine.descriptors:
            simulation.files[descriptor].tell("kill socket")
        run.loop.drop(root, tasks, threads)
        descriptors.close_all(simulation, machine)
        file_locks.release_those_of(run, lambda path: simulation.machine_of(path) is machine)


class _Start:
    """The `task_status` of a host. Its first `started` counts, in whichever boot it comes."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.machine: Machine | None = None
        self.done = run.loop.library.Event()
        self.value: Any = None

    def started(self, value: object = None) -> None:
        if self.machine is not None and self.machine.starting is self:
            self.run.tell("write name", self.machine.name)
            self.machine.starting, self.value = None, value
            self.done.set()


class Network:
    """Starts hosts as a nursery starts tasks. Wherever a name is wanted, "main" is the test."""

    def __init__(self, simulation: Simulation, nursery: Any) -> None:
        self._simulation = simulation
        self._run = simulation.run
        self._nursery = nursery
        self.cancel_scope = nursery.cancel_scope

    def __getitem__(self, name: str) -> Host:
        host: Host | None = self._machine(name).host
        return host or self._run.refuse("main is the test itself, and no host")

    def start_soon(
        self, name: str, function: Callable[..., Awaitable[object]], *args: object
    ) -> Host:
        """Boots a host that runs `function(*args)`."""
        machines = self._simulation.machines
        if not (isinstance(name, str) and _NAME.fullmatch(name)) or name.endswith("localhost"):
            self._run.refuse(f"a host needs a lower-case DNS name, not {describe(name, 60)}")
        if name in machines:
            self._run.refuse(f"there is already a host named {name}")
        if len(machines) // 2 > MOST_HOSTS:
            self._run.refuse(f"it starts more than {MOST_HOSTS:,} hosts")
        self._run.act_globally()
        machine = self._simulation.add_machine(name)
        host = Host(machine, self._nursery, partial(function, *args))
        machine.boot(self._simulation)
        return host

    async def start(
        self, name: str, function: Callable[..., Awaitable[object]], *args: object
    ) -> Any:
        """Waits for `task_status.started(value)`, and until then no fault crashes the host."""
        await self._run.loop.library.lowlevel.checkpoint_if_cancelled()
        start = _Start(self._run)
        self.start_soon(name, partial(function, task_status=start), *args)
        start.machine = self._machine(name)
        start.machine.starting = start
        await start.done.wait()
        return start.value

    def crash(self, name: str) -> None:
        """Kills the host: no clean-up code runs, and the kernel closes its sockets."""
        self._crash(name, None, "crashes")

    def bounce(self, name: str) -> None:
        """Crashes the host, if it is up, and boots it again."""
        self._crash(name, 0.0, "bounces")

    def _crash(self, name: str, back_after: float | None, verb: str) -> None:
        host = self[name]
        if self._simulation.here().host is host:
            self._run.refuse(f"the host {name} {verb} itself. Let another task do that")
        self._run.act_globally()
        self._run.tell("remark", f"{verb} {name}")
        self._machine(name).crash(self._simulation, back_after)

    def partition(self, these: Names, those: Names | None = None) -> None:
        """Cuts these off from those, or from all others. Datagrams are lost, and TCP waits."""
        self._block(self._simulation.partitioned, "partitions", these, those)

    def repair(self, these: Names | None = None, those: Names | None = None) -> None:
        """Ends a partition, or with no names every one."""
        self._unblock(self._simulation.partitioned, "repairs", these, those)

    def hold(self, these: Names, those: Names | None = None) -> None:
        """Keeps all that passes between them in flight, until `release`."""
        self._block(self._simulation.held, "holds", these, those)

    def release(self, these: Names | None = None, those: Names | None = None) -> None:
        """Ends a hold, or with no names every one."""
        self._unblock(self._simulation.held, "releases", these, those)

    def stop_faults(self) -> None:
        """No more strike, so that a test can check that the hosts recover."""
        self._run.act_globally()
        self._simulation.kinds = ()

    def _block(self, blocks: Blocks, verb: str, these: Names, those: Names | None) -> None:
        blocks.add(self._links(verb, these, those), cause=self)

    def _unblock(self, blocks: Blocks, verb: str, these: Names | None, those: Names | None) -> None:
        if these is None and those is None:
            self._run.act_globally()
            self._run.tell("remark", f"{verb} every link")
            blocks.clear()
        for link in self._links(verb, these or those, these and those) if these or those else ():
            blocks.pop(link, None)
        self._simulation.mended()

    def _links(self, verb: str, these: Any, those: Any) -> list[Pair]:
        near = self._machines(these)
        everyone = dict.fromkeys(self._simulation.machines.values())
        far = [m for m in everyone if m not in near] if those is None else self._machines(those)
        self._run.act_globally()
        if self._run.observer is not None:
            sides = (", ".join(machine.name for machine in side) for side in (near, far))
            self._run.tell("remark", "{} {} | {}".format(verb, *sides))
        return [frozenset((one, other)) for one in near for other in far if one is not other]

    def _machines(self, names: Names) -> list[Machine]:
        return [self._machine(name) for name in ([names] if isinstance(names, str) else names)]

    def _machine(self, name: str) -> Machine:
        machines = self._simulation.machines
        if name not in machines:
            known = dict.fromkeys(machine.name for machine in machines.values())
            self._run.refuse(_as_a_clause(unknown("host", str(name), known)))
        return machines[name]


@asynccontextmanager
async def open_network(
    *, faults: Names = (), budget: int = DEFAULT_BUDGET, splits: int | None = None
) -> AsyncIterator[Network]:
    """A nursery of hosts. Leaving it waits until each has returned, or has crashed for good.

    Inside it the explorer may strike with up to `budget` of these kinds of `faults`, and TCP splits
    at most `splits` receives.
    """
    run = active.run
    if run is None:
        raise RuntimeError("hocket.open_network works only under Hocket, not in a plain run")
    kinds = [faults] if isinstance(faults, str) else list(faults)
    for kind in kinds:
        if kind not in _KINDS:
            run.refuse(_as_a_clause(unknown("kind of fault", str(kind), _KINDS)))
    if problem := budget_problem(budget) or budget_problem(splits or 0, "splits"):
        run.refuse(problem)
    simulation, run.control.unreal = simulation_of(run), "it uses hocket.open_network"
    allowed, split = simulation.faults, simulation.splits
    before = simulation.kinds, allowed.most, split.most, split.provable, run.after_each_step
    run.act_globally()
    if kinds:
        simulation.kinds = tuple(k for k in _KINDS if k in kinds or k in simulation.kinds)
        allowed.most = run.control.budgets.get(FAULT, allowed.spent + budget)
    if splits is not None:
        split.most = split.provable = split.spent + splits
    if set(kinds) & set(_CRASHES) and set(before[0]).isdisjoint(_CRASHES):
        run.after_each_step += (partial(_offer_a_crash, simulation),)
        run.slow_path = True
    try:
        async with run.loop.library.open_nursery() as nursery:
            yield Network(simulation, nursery)
    finally:
        run.act_globally()
        simulation.kinds, allowed.most, split.most, split.provable, run.after_each_step = before


def _offer_a_crash(simulation: Simulation) -> None:
    """After each step of a host's task."""
    run = simulation.run
    host: Host | None = (machine := simulation.here()).host
    if host is None or run.strands.current.kind != "task" or run.strands.pinned is not None:
        return
    if run.threads is not None and run.loop.queued_calls:
        return
    run.tell("read name", host.name)
    if host.running and machine.starting is None and (fault := draw_fault(simulation, _CRASHES)):
        bounces = fault.kind == "bounce"
        later = f" after {fault.seconds:g} s" if fault.seconds else ""
        run.tell("fault", f"the host {host.name} crashes" + f" and restarts{later}" * bounces)
        machine.crash(simulation, fault.seconds if bounces else None)


def current_host() -> Host:
    """The host on which the calling task runs."""
    simulation = existing()
    host: Host | None = simulation.here().host if simulation else None
    if host is None:
        raise RuntimeError("hocket.current_host is called by a task that is on no host")
    return host


def _as_a_clause(sentences: str) -> str:
    return sentences[0].lower() + sentences[1:].removesuffix(".")
