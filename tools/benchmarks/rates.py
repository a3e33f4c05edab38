"""Schedules per CPU second, and where the time of a step goes."""

import io
import signal
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Any
from unittest.mock import patch

import pytest

import hocket
from benchmarks import peers
from benchmarks.figures import Figure, cpu_seconds, interleaved, ratios
from benchmarks.programs import on_asyncio, speed
from hocket._data.clock import cpu_seconds_with_children
from hocket._execute.settings import DEFAULT_RUNS
from hocket._search.exploring import Exploration

_RUNS = {"actors": DEFAULT_RUNS, "tiny": 4_000}
_HEADLINE_SCENARIOS = ("concurrent-resume", "evict-pending-mail")

_TESTS = """
import pytest
from hypothesis import given, strategies
from benchmarks.peers import hypothesis_settings
from benchmarks.programs.speed import {program} as program

@pytest.mark.hocket(runs={runs})
async def test_hocket():
    await program()

@pytest.mark.trio
@hypothesis_settings({runs})
@given(strategies.random_module())
async def test_hypothesis(_):
    await program()
"""


_EVERY_RUN = patch.object(Exploration, "stops_early", False)  # `tiny` has only a few schedules.


@_EVERY_RUN
def explore(target: Any, runs: int, **options: Any) -> hocket.Result:
    result = hocket.explore(target, runs=runs, seed=0, out=None, **options)
    if result.interrupted:
        raise KeyboardInterrupt
    assert result.verdict == "passed", result.report()
    return result


def rates(rounds: int) -> Iterator[Figure]:
    for name, runs in _RUNS.items():
        program, few = getattr(speed, name), runs // 5  # The slower tools need fewer to be timed.
        tools: dict[str, Callable[[], float]] = {
            "hocket": partial(rate, partial(explore, program), runs),
            "hocket in pytest": partial(_rate_in_pytest, "test_hocket", name, runs),
            "trio.run": partial(rate, partial(peers.with_trio, program), few),
            "hypothesis in pytest": partial(_rate_in_pytest, "test_hypothesis", name, few),
        }
        yield from side_by_side(name, "Trio", tools, rounds)


def asyncio_rates(rounds: int) -> Iterator[Figure]:
    for name, runs in _RUNS.items():
        program = getattr(on_asyncio, name)
        tools: dict[str, Callable[[], float]] = {
            "hocket": partial(rate, partial(explore, program, faults="lag"), runs),
            "detangle": partial(rate, partial(peers.with_detangle, program), runs),
            "asyncio.run": partial(rate, partial(peers.with_asyncio, program), runs // 2),
        }
        yield from side_by_side(name, "asyncio", tools, rounds)


def side_by_side(
    name: str, loop: str, tools: Mapping[str, Callable[[], float]], rounds: int
) -> Iterator[Figure]:
    samples = interleaved(tools, rounds)
    for tool, taken in samples.items():
        yield Figure.of(f"Schedules per CPU second on {loop}", name, tool, taken)
        if tool != "hocket":
            times = ratios(samples["hocket"], taken)
            yield Figure.of(f"Hocket's rate on {loop} as a multiple of", name, tool, times)


def threads(rounds: int) -> Iterator[Figure]:
    repeats: dict[str, Callable[[int], object]] = {
        "hocket": partial(explore, speed.jobs),
        "trio.run": partial(peers.with_trio, speed.jobs),
    }
    tools = {tool: partial(rate, it, 1_000) for tool, it in repeats.items()}
    return side_by_side("jobs", "Trio", tools, rounds)


def rate(repeat: Callable[[int], object], runs: int) -> float:
    return runs / cpu_seconds(partial(repeat, runs))


class _Timing:
    """A pytest plugin that times the test alone, without start-up and collection."""

    seconds = 0.0

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        started = cpu_seconds_with_children()
        outcome = yield
        self.seconds = cpu_seconds_with_children() - started
        return outcome


@_EVERY_RUN
def _rate_in_pytest(test: str, program: str, runs: int) -> float:
    timing = _Timing()
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as output:
        file = Path(folder, f"test_{program}_{runs}.py")
        file.write_text(_TESTS.format(program=program, runs=runs))
        options = ["--import-mode=importlib", "--rootdir", folder, "-p", "no:cacheprovider"]
        options += ["-p", "no:asyncio"]
        with peers.trio_shuffling(True):
            code = pytest.main([f"{file}::{test}", *options], plugins=[timing])
    assert code == 0, output.getvalue()
    return runs / timing.seconds


def shares(rounds: int) -> Iterator[Figure]:
    """Interrupts a search at intervals of CPU time, and sees whose code is running."""
    counts = [_sample_owners(partial(explore, speed.actors, 1_500)) for _ in range(rounds)]
    for owner in dict.fromkeys(_OWNERS.values()):
        percents = (100 * count[owner] / count.total() for count in counts)
        yield Figure.of("Share of a search's CPU time, %", "actors", owner, percents)


_YIELDING = "_real_async_yield"
_OWNERS = {
    "hocket": "explorer",
    "either": "explorer or Trio",
    "trio": "Trio",
    "outcome": "Trio",
    "benchmarks": "program",
}


@patch("hocket._execute.confining.CAN_FORK", False)  # The timer is this process's.
def _sample_owners(work: Callable[[], object]) -> Counter[str]:
    counts: Counter[str] = Counter()

    def note(_: int, frame: FrameType | None) -> None:
        while frame is not None:  # The standard library's time is its caller's.
            module = frame.f_globals.get("__name__", "")
            if frame.f_code.co_name == _YIELDING:
                # Python takes a signal here whether it came in the step loop or in Trio.
                module = "either"
            if owner := _OWNERS.get(module.partition(".")[0]):
                counts[owner] += 1
                return
            frame = frame.f_back

    before = signal.signal(signal.SIGPROF, note)
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    try:
        work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    return counts


def microseconds_per_step(target: Any, runs: int) -> float:
    results: list[hocket.Result] = []
    seconds = cpu_seconds(lambda: results.append(explore(target, runs)))
    return 1e6 * seconds / results[0].steps


def step_costs(rounds: int) -> Iterator[Figure]:
    tools = {"actors": partial(microseconds_per_step, speed.actors, 250)}
    tools |= {name: partial(microseconds_per_step, name, 200) for name in _HEADLINE_SCENARIOS}
    samples = interleaved(tools, rounds)
    for name, taken in samples.items():
        yield Figure.of("Cost of a step", name, "CPU µs", taken)
        yield Figure.of("Cost of a step", name, "times actors", ratios(taken, samples["actors"]))
