"""What counts of the simulated network in a state: all but what only names things or tells of them.

Those follow the paths of tasks, which show who started whom. So do the numbers of descriptors.
"""

import gc
import socket
from collections.abc import Sequence
from typing import Any

from hocket._engine import Run
from hocket._state.contents import DEAD_LOCALS, Notes, Reader, refuse
from hocket._state.shapes import Shape
from hocket._world.network.calls import Handle
from hocket._world.network.endpoint import Endpoint, Packet
from hocket._world.network.hosts import Host
from hocket._world.network.simulation import Blocks, Machine, Simulation, simulation_of
from hocket._world.network.sockets import handles
from hocket._world.network.wires import Flight, Wire

_UNSET = object()


def holdings(run: Run, tasks: list[Any]) -> list[object]:
    simulation, paths = simulation_of(run), [run.strands.tasks[it].path for it in tasks]
    of_tasks = {path for path, strand in run.strands.named.items() if strand.kind == "task"}
    return [
        *(simulation, run.after_each_step),
        (*(it for it in simulation.freed.items() if it[1] and it[0] not in of_tasks),),
        *map(simulation.machine_of, paths),
        *(simulation.freed.get(it) or None for it in paths),
    ]


def number_descriptors(run: Run, tokens: list[Any]) -> None:
    """In the order in which they are met. The program's own numbers may be as large."""
    if not run.uses_network:
        return
    used = simulation_of(run).used
    numbers: dict[int, tuple[str, int]] = {}
    for place, it in enumerate(tokens):
        if type(it) is int and it in used:
            tokens[place] = numbers.setdefault(it, ("descriptor", len(numbers)))


def _without(left_out: str) -> Shape:
    """A new field counts, until it is listed here."""
    names = frozenset(left_out.split())

    def read(it: object, _: Notes) -> Sequence[object]:
        kind = type(it)
        own = vars(it) if kind.__dictoffset__ else {n: getattr(it, n) for n in kind.__match_args__}  # type: ignore[attr-defined]
        counted = [n for n in own.keys() - names if own[n] is not getattr(kind, n, _UNSET)]
        counted.sort()
        return (kind, " ".join(counted), *map(own.__getitem__, counted))

    return Shape("per run", (), read, inherited=True)


def _and_files(read: Reader) -> Reader:
    def read_all(it: Simulation, notes: Notes) -> Sequence[object]:
        notes.sets.append([(endpoint, number) for number, endpoint in it.files.items()])
        return read(it, notes)

    return read_all


def _socket(it: socket.socket, notes: Notes) -> Sequence[object]:
    if id(it) not in handles:
        refuse(it, notes)
    notes.details.add(DEAD_LOCALS)  # It closes with its last reference.
    return (handles[id(it)], *gc.get_referents(it))


def _packet(it: Packet, _: Notes) -> Sequence[object]:
    return (Packet, bytes(it.data), it.size, it.source, it.sender, it.rights)


_SIMULATION = _without("run files used freed roots _made")
SHAPES: dict[Any, Shape] = {
    socket.socket: Shape("opaque", (), _socket),
    Simulation: _SIMULATION._replace(read=_and_files(_SIMULATION.read)),
    Blocks: Shape("per run", (), lambda it, _: (Blocks, *it.items())),
    Machine: _without("descriptors boot crash"),
    Host: _without("_root"),
    Handle: _without("simulation reference"),
    Endpoint: _without("run simulation name observed arrived number written _ever_charged _strays"),
    Wire: _without("name _simulation _sent _strand _link"),
    Flight: _without("number"),
    Packet: Shape("per run", (), _packet),
}
