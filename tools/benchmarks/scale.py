"""How a search bears more tasks, more runs, more states and more workers."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import psutil
import trio

import hocket
from benchmarks.figures import Figure, interleaved, ratios
from benchmarks.programs import speed
from benchmarks.rates import explore, microseconds_per_step
from hocket._search.search import Progress

_CROWD_STEPS = 20_000
_EARLY_RUNS, _ALL_RUNS = 50_000, 500_000
_LONG_SEARCH_RUNS = 30_000
_MARKS = (10_000, 100_000, 500_000, 1_000_000)  # In states.


async def _crowd(tasks: int) -> None:
    async def pause() -> None:
        for _ in range(_CROWD_STEPS // tasks):
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        for _ in range(tasks):
            nursery.start_soon(pause)


def crowds(rounds: int) -> Iterator[Figure]:
    tools = {
        f"{n:,} tasks": partial(microseconds_per_step, partial(_crowd, n), 30) for n in (10, 1_000)
    }
    samples = interleaved(tools, rounds)
    measure = "Cost of a step among many runnable tasks"
    for name, taken in samples.items():
        yield Figure.of(measure, name, "CPU µs", taken)
        yield Figure.of(measure, name, "times 10 tasks", ratios(taken, samples["10 tasks"]))


def memory() -> Iterator[Figure]:
    # A new process, because freed memory of earlier benchmarks would hide any growth.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        early, late = executor.submit(_resident_megabytes).result()
    measure = "Resident memory, MB"
    yield Figure.of(measure, "tiny", f"after {_EARLY_RUNS:,} runs", [early])
    yield Figure.of(measure, "tiny", f"after {_ALL_RUNS:,} runs", [late])
    yield Figure.of(measure, "tiny", "growth, %", [100 * (late / early - 1)])


def _resident_megabytes() -> tuple[float, float]:
    sizes = []

    def note(progress: Progress) -> None:
        if progress.runs >= _EARLY_RUNS:
            sizes.append(_megabytes_of_the_search())

    explore(speed.tiny, _ALL_RUNS, on_progress=note)
    return sizes[0], max(sizes)


async def _remainders() -> None:
    """Each state has two ways on, and most have two ways in."""
    number = 0
    for step in range(1, 50):
        number = (2 * number + hocket.choose((0, 1))) % step**3
        await trio.lowlevel.checkpoint()


def states() -> Iterator[Figure]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        sizes = executor.submit(_megabytes_by_states).result()
    for mark in _MARKS:
        met, megabytes = next(it for it in sizes if it[0] >= 0.99 * mark)
        yield Figure.of(
            "Resident memory of a proof, MB", "remainders", f"{met:,} states", [megabytes]
        )


def _megabytes_by_states() -> list[tuple[int, float]]:
    sizes = []

    def note(progress: Progress) -> None:
        sizes.append((progress.states, _megabytes_of_the_search()))

    hocket.prove(_remainders, max_states=_MARKS[-1], seed=1, out=None, on_progress=note)
    return sizes


def _megabytes_of_the_search() -> float:
    return float(max(child.memory_info().rss for child in psutil.Process().children()) / 1e6)


def workers(rounds: int) -> Iterator[Figure]:
    """The only figure in wall-clock time, so it needs two idle cores. Start-up is included."""
    seconds: dict[int, list[float]] = {1: [], 2: []}
    for _ in range(rounds):
        for count, taken in seconds.items():
            started = time.perf_counter()
            explore(speed.actors, _LONG_SEARCH_RUNS, workers=count)
            taken.append(time.perf_counter() - started)
    measure = f"Wall-clock seconds for {_LONG_SEARCH_RUNS:,} runs"
    yield Figure.of(measure, "actors", "1 worker", seconds[1])
    yield Figure.of(measure, "actors", "2 workers", seconds[2])
    yield Figure.of(measure, "actors", "speed-up", ratios(seconds[1], seconds[2]))
