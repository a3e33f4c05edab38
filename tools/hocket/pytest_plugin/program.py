"""A test as a program that can be run many times."""

import bdb
import copy
import unittest
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import pytest
import trio
import trio.testing

from hocket._core import active, leaves
from hocket.pytest_plugin.fixtures import Builder, Recipe

__tracebackhide__ = True

# These say something about the test as a whole. They are not failures of one schedule.
ESCAPES: tuple[type[BaseException], ...] = (
    pytest.skip.Exception,
    pytest.xfail.Exception,
    pytest.exit.Exception,
    unittest.SkipTest,
    bdb.BdbQuit,
)


class Program:
    """`inputs` names the arguments that are data, of which each run gets its own copy."""

    escapes = ESCAPES

    def __init__(
        self,
        item: pytest.Function,
        function: Callable[..., Any],
        arguments: Mapping[str, object],
        inputs: Collection[str],
    ) -> None:
        self.escaped: BaseException | None = None
        self._function = function
        self._arguments = arguments
        self._copied = [name for name in inputs if _copy_is_as_good(arguments[name])]
        fixtures = item.funcargs.values()
        self._recipes = [f for f in fixtures if isinstance(f, Recipe) and not f.is_nursery]
        self._instruments = [f for f in fixtures if isinstance(f, trio.abc.Instrument)]
        self._logs = [f for f in fixtures if isinstance(f, pytest.LogCaptureFixture)]
        self._captures = [f for f in fixtures if isinstance(f, pytest.CaptureFixture)]

    async def main(self) -> None:
        self.begin_run()
        copies = copy.deepcopy({name: self._arguments[name] for name in self._copied})
        try:
            async with Builder() as builder:
                for recipe in self._recipes:
                    await builder.value(recipe)
                await self._function(**await builder.arguments({**self._arguments, **copies}))
        except BaseException as error:
            causes = [leaf for leaf in leaves(error) if not isinstance(leaf, trio.Cancelled)]
            if causes and all(isinstance(cause, self.escapes) for cause in causes):
                self.escape(causes[0])
            raise
        finally:
            self.end_run()

    def begin_run(self) -> None:
        for instrument in self._instruments:
            trio.lowlevel.add_instrument(instrument)
        for log in self._logs:
            log.clear()
        for capture in self._captures:
            capture.readouterr()

    def end_run(self) -> None:
        """A hook for subclasses."""

    def escape(self, error: BaseException) -> None:
        """Stops the search. Its caller then raises `error`."""
        if active.run is not None and active.run.ending is None:
            self.escaped = error
            active.run.refuse("the test stopped its own search")


def _copy_is_as_good(value: object) -> bool:
    """An object that is compared by identity, or cannot be copied, has to be shared."""
    with suppress(Exception):
        twin = copy.deepcopy(value)
        return twin is not value and bool(twin == value)
    return False


@contextmanager
def clocks_joined(item: pytest.Function) -> Iterator[None]:
    """Makes each MockClock among the fixtures read and move the virtual time of the run."""

    def jump(seconds: float) -> None:
        clock: Any = trio.lowlevel.current_clock()
        clock.jump(seconds)

    with pytest.MonkeyPatch.context() as patch:
        for fixture in item.funcargs.values():
            if isinstance(fixture, trio.testing.MockClock):
                patch.setattr(fixture, "jump", jump)
                patch.setattr(fixture, "current_time", trio.current_time)
        yield
