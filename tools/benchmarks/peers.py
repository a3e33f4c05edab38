"""The other ways to run a program under many schedules."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import hypothesis
import trio
import trio.testing
from hypothesis import strategies
from trio._core import _run

from hocket._data.clock import cpu_seconds_with_children

Program = Callable[[], Any]

hypothesis.register_random(_run._r)


@contextmanager
def trio_shuffling(on: bool) -> Iterator[None]:
    """Importing pytest-trio turns this on for the whole process, which slows plain `trio.run`."""
    switches = vars(_run)
    before, switches["_ALLOW_DETERMINISTIC_SCHEDULING"] = _run._ALLOW_DETERMINISTIC_SCHEDULING, on
    try:
        yield
    finally:
        switches["_ALLOW_DETERMINISTIC_SCHEDULING"] = before


def with_trio(program: Program, runs: int, seed: int = 0) -> None:
    _run._r.seed(seed)
    with trio_shuffling(False):
        for _ in range(runs):
            trio.run(program)


def with_asyncio(program: Program, runs: int) -> None:
    for _ in range(runs):
        asyncio.run(program())


def with_hypothesis(program: Program, runs: int, seed: int = 0) -> None:
    """What pytest-trio does with a `@given` test, without pytest around it."""

    @hypothesis.seed(seed)
    @hypothesis_settings(runs)
    @hypothesis.given(strategies.random_module())
    def test(_: object) -> None:
        trio.run(program)

    with trio_shuffling(True):
        test()


def hypothesis_settings(runs: int) -> hypothesis.settings:
    return hypothesis.settings(
        max_examples=runs,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )


def with_detangle(program: Program, runs: int, seed: int = 0) -> None:
    import detangle  # Only the `bench` extra installs it.

    detangle.explore(program, runs=runs, seed=seed, shrink=False, database=False)


def with_simloop(program: Program, runs: int) -> None:
    import simloop  # Only the `bench` extra installs it.

    failure = simloop.explore(program, range(runs))
    assert failure is None, failure


class Stopwatch:
    """Wraps a program to note how many runs it took to fail, and the CPU time when it did."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.starts: list[float] = []
        self.failure: tuple[int, float] | None = None

    async def on_asyncio(self) -> None:
        self.starts.append(cpu_seconds_with_children())
        await self._program()

    async def on_trio(self) -> None:
        self.starts.append(cpu_seconds_with_children())
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_detect_deadlock)
                await self._program()
                nursery.cancel_scope.cancel()
        except Exception:
            self.failure = self.failure or (len(self.starts), cpu_seconds_with_children())
            raise


async def _detect_deadlock() -> None:
    """Plain Trio would hang. This is right only for programs that set no timer."""
    await trio.testing.wait_all_tasks_blocked()
    raise AssertionError("deadlock")
