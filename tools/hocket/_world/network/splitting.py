"""Where TCP may cut what a receive would get."""

from functools import lru_cache
from itertools import accumulate

from hocket._engine import Kinds
from hocket._world.network.endpoint import Packet
from hocket._world.network.simulation import Simulation

_SMALL = 32
# TLS writes differ in length from run to run. A schedule must fit them all, so for a write that is
# not small the number of options is fixed. A proof tries the first few.
_LARGE_KINDS: Kinds = (("between writes", 1), ("at an edge", 2), ("inside", 252))
_LARGE_OPTIONS, _LARGE_PROVED = 256, 4
_NEAR = 63


def draw_cut(simulation: Simulation, packets: list[Packet]) -> int:
    """How many bytes have arrived, or 0 for all of them."""
    sizes: tuple[int, ...]
    if len(packets) == 1:
        sizes, small = (len(packets[0].data),), packets[0].size <= _SMALL
    else:
        sizes = tuple([len(packet.data) for packet in packets])
        small = len(packets) <= _SMALL and all(packet.size <= _SMALL for packet in packets)
    total, run, splits = sum(sizes), simulation.run, simulation.splits
    if total < 2 or not splits.most:
        return 0
    if small:
        cuts, kinds = _every_cut(sizes)
        return cuts[splits.draw(run, kinds, total)]
    index = splits.draw(run, _LARGE_KINDS, _LARGE_OPTIONS, _LARGE_PROVED)
    if index < _LARGE_PROVED:
        return (0, sizes[0] if len(sizes) > 1 else total // 2, 1, total - 1)[index]
    index, inside = index - _LARGE_PROVED, _LARGE_OPTIONS - _LARGE_PROVED
    if total <= inside + 1 or index < _NEAR:
        return 1 + index % (total - 1)
    if index < 2 * _NEAR:
        return total - 1 - (index - _NEAR)
    return (index - 2 * _NEAR + 1) * total // (inside - 2 * _NEAR + 1)


@lru_cache(maxsize=1_000)
def _every_cut(sizes: tuple[int, ...]) -> tuple[list[int], Kinds]:
    *between, total = accumulate(sizes)
    edges = [cut for cut in dict.fromkeys((1, total - 1)) if cut not in between]
    inside = [cut for cut in range(2, total - 1) if cut not in between]
    groups = {"between writes": between, "at an edge": edges, "inside": inside}
    kinds = tuple((kind, len(cuts)) for kind, cuts in groups.items() if cuts)
    return [0, *between, *edges, *inside], kinds
