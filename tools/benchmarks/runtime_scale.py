"""How the runtime's costs grow with the number of agents, on a real disk.

python tools/benchmarks/runtime_scale.py [--small 1000] [--large 10000] [--chain 2000]
"""

import contextlib
import json
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable
from pathlib import Path

import trio
import typer

from hocket_actors import Agent, Config, Handle, Runtime, Turn, Version, open_runtime

CAPACITY = 64
MAX_RATIO = 2.0
# With `parks`, a parent's unread results do not keep it in memory.
V2 = Config(capacity=CAPACITY, idle_mail="parks", patience=600)


async def answer(turn: Turn) -> str:
    return "done"


async def grow_wide(folder: Path, size: int) -> None:
    async def spawn_every(first: int, step: int) -> None:
        for number in range(first, size, step):
            await root.wait(await root.spawn(f"a{number}", "task"), timeout=600)

    async with open_runtime(folder, answer, V2) as root, trio.open_nursery() as nursery:
        for first in range(8):
            nursery.start_soon(spawn_every, first, 8)


async def time_resume(folder: Path, size: int, config: Config) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    began, cpu = time.perf_counter(), time.process_time()
    async with open_runtime(folder, answer, config) as root:
        spent = time.perf_counter() - began, time.process_time() - cpu
        assert len(root.resumed.agents) == size + 1, root.resumed.skipped[:3]
    return spent


async def time_operations(folders: dict[int, Path], samples: int) -> dict[int, dict[str, float]]:
    """Medians in ms. The trees take turns, so that the machine's other load hits them alike."""
    times: dict[int, dict[str, list[float]]] = {size: defaultdict(list) for size in folders}
    chance = random.Random(1)

    async def timed(size: int, name: str, operation: Awaitable[object]) -> None:
        began, cpu = time.perf_counter(), time.process_time()
        refusal = await operation
        times[size][name].append((time.perf_counter() - began) * 1000)
        times[size][f"{name}, CPU"].append((time.process_time() - cpu) * 1000)
        assert refusal is None, refusal

    async with contextlib.AsyncExitStack() as stack:
        trees: dict[int, tuple[Runtime, list[Agent]]] = {}
        for size, folder in folders.items():
            root = await stack.enter_async_context(open_runtime(folder, answer, V2))
            agents = chance.sample(root.resumed.agents[1:], CAPACITY + samples)
            for _ in range(CAPACITY):
                await root.load(agents.pop())
            trees[size] = root, agents
        for _ in range(samples):
            for size, (root, cold) in trees.items():
                agent = cold.pop()
                await timed(size, "reload that evicts", root.load(agent))
                await timed(size, "eviction", root.unload(agent))
                await timed(size, "reload", root.load(agent))
                await timed(size, "send", root.send(agent, "note"))
    return {
        size: {name: statistics.median(each) for name, each in found.items()}
        for size, found in times.items()
    }


async def time_chain(folder: Path, depth: int, version: Version) -> float:
    config = Config(
        version=version,
        capacity=CAPACITY,
        idle_mail="parks",
        max_depth=depth,
        max_registered=depth,
        patience=600,
    )
    async with open_runtime(folder, answer, config) as root:
        last = root.agent
        for _ in range(depth):
            last = await Handle(root.tree, last).spawn("a", "task")
            await root.wait(last, timeout=600)
    return (await time_resume(folder, depth, config))[0]


async def measure(scratch: Path, small: int, large: int, chain: int, samples: int) -> bool:
    folders = {size: scratch / str(size) for size in (small, large)}
    for size, folder in folders.items():
        await grow_wide(folder, size)
    costs = await time_operations(folders, samples)
    for size, folder in folders.items():
        clock, cpu = min([await time_resume(folder, size, V2) for _ in range(2)])
        costs[size] |= {"resume": clock * 1000 / size, "resume, CPU": cpu * 1000 / size}
    # A resume is divided by the number of agents, so that a linear one has a ratio of 1.
    ratios = {name: costs[large][name] / cost for name, cost in costs[small].items()}
    for name, ratio in ratios.items():
        row = {f"ms at {size}": round(costs[size][name], 3) for size in folders}
        print(json.dumps({"cost": name, **row, "ratio": round(ratio, 2)}), flush=True)
    for version in Version:
        seconds = await time_chain(scratch / version, chain, version)
        print(json.dumps({"chain": chain, "version": version, "seconds": round(seconds, 2)}))
    return max(ratios.values()) <= MAX_RATIO


def main(small: int = 1_000, large: int = 10_000, chain: int = 2_000, samples: int = 500) -> None:
    """Exits with 1 if a cost in the large tree is more than twice that in the small one."""
    if not 0 < samples <= small - CAPACITY < large - CAPACITY:
        raise typer.BadParameter(f"need 0 < samples <= small - {CAPACITY}, and small < large")
    with tempfile.TemporaryDirectory() as scratch:
        flat = trio.run(measure, Path(scratch), small, large, chain, samples)
    raise typer.Exit(0 if flat else 1)


if __name__ == "__main__":
    typer.run(main)
