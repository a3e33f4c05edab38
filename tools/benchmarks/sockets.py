"""The simulated network against real loopback and simloop, and among many hosts."""

import gc
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

from benchmarks import peers
from benchmarks.figures import Figure, interleaved, ratios
from benchmarks.programs import network, on_asyncio
from benchmarks.rates import explore, microseconds_per_step, rate, side_by_side

_RUNS = 500


def echo_rates(rounds: int) -> Iterator[Figure]:
    tools: dict[str, Callable[[], float]] = {
        "hocket": partial(rate, partial(explore, network.echo), _RUNS),
        "trio.run on loopback": partial(rate, partial(peers.with_trio, network.echo), _RUNS // 2),
    }
    yield from side_by_side("echo", "Trio", tools, rounds)
    if find_spec("simloop"):  # It needs Python 3.12.
        simloop = partial(rate, partial(peers.with_simloop, on_asyncio.echo), _RUNS // 5)
        tools = {
            "hocket": partial(rate, partial(explore, on_asyncio.echo), _RUNS),
            "simloop": simloop,
            "simloop, small heap": partial(_with_a_frozen_heap, simloop),
        }
        yield from side_by_side("echo", "asyncio", tools, rounds)


def _with_a_frozen_heap(measure: Callable[[], float]) -> float:
    """simloop collects garbage after each run, so it pays for all that this process has loaded."""
    gc.freeze()
    try:
        return measure()
    finally:
        gc.unfreeze()


def host_costs(rounds: int) -> Iterator[Figure]:
    tools = {
        f"{hosts} hosts": partial(microseconds_per_step, partial(network.ring, hosts), 10)
        for hosts in (3, 100, 1_000)
    }
    samples = interleaved(tools, rounds)
    for name, taken in samples.items():
        yield Figure.of("Cost of a step among hosts", name, "CPU µs", taken)
        yield Figure.of(
            "Cost of a step among hosts", name, "times 3", ratios(taken, samples["3 hosts"])
        )
