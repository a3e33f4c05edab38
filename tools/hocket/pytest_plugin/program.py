"""A test as a program that can be run many times."""

import bdb
import copy
import inspect
import unittest
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pytest

from hocket._boundary import Service
from hocket._engine import Cancellation, active, leaves, uncontrolled
from hocket.pytest_plugin.fixtures import Builder
from hocket.pytest_plugin.recipes import Recipe
from hocket.pytest_plugin.supply import Supply, Wanted

__tracebackhide__ = True

# These say something about the test as a whole. They are not failures of one schedule.
ESCAPES: tuple[type[BaseException], ...] = (
    pytest.skip.Exception,
    pytest.xfail.Exception,
    pytest.exit.Exception,
    unittest.SkipTest,
    bdb.BdbQuit,
    Wanted,
)


class TestProgram:
    escapes = ESCAPES

    def __init__(
        self, supply: Supply, function: Callable[..., Any], arguments: Mapping[str, object]
    ) -> None:
        self.escaped: BaseException | None = None
        self._keep = Service(partial(setattr, self, "escaped"))
        self._supply = supply
        self._arguments = arguments
        self._task_name = _task_name(supply.item, function)
        self._is_method = inspect.ismethod(function) and function.__self__ is supply.instance
        self._function = getattr(function, "__func__", None) if self._is_method else function

    def roots(self) -> dict[str, object]:
        given = {
            name: value
            for name, value in self._arguments.items()
            if name not in self._supply.item.funcargs
        }
        return {**self._supply.roots(), **given, self._supply.item.originalname: self._function}

    async def main(self) -> None:
        self.begin_run()
        try:
            function, builder = self._set_up_plainly()
            async with builder:
                for recipe in self._supply.in_trio:
                    await builder.build(recipe)
                arguments = await builder.arguments(self._arguments)
                self._publish(builder)
                await function(**arguments)
        except BaseException as error:
            self._escape_if_due(error)
            raise
        finally:
            self.end_run()

    def begin_run(self) -> None:
        assert active.run is not None
        self._supply.leftovers.clear()
        active.run.defer(self._supply.leftovers.hand_over)

    def end_run(self) -> None:
        """A hook for subclasses."""

    def escape(self, error: BaseException) -> None:
        """Stops the search. Its caller then raises `error`."""
        if active.run is not None and active.run.ending is None:
            with uncontrolled():
                self._keep(error)
            active.run.refuse("the test stopped its own search")

    def _set_up_plainly(self) -> tuple[Callable[..., Any], Builder]:
        """All that pytest and pytest-trio do before `trio.run`."""
        supply, run = self._supply, active.run
        assert run is not None
        item: Any = supply.item
        function: Any = self._function
        instance = item._instance = None if supply.instance is None else copy.copy(supply.instance)
        item.obj = function = function.__get__(instance) if self._is_method else function
        builder = Builder(instance, self._look_up, run.loop)
        item.addfinalizer = builder.add_finalizer
        run.afterwards = partial(self._tear_down_plainly, builder)
        for recipe in supply.plain:
            builder.plain(recipe)
        self._publish(builder)
        given = [
            builder.built.get(it, it) if type(it) is Recipe else it
            for it in self._arguments.values()
        ]
        for fixture in (*given, *builder.built.values()):
            if type(fixture) is pytest.LogCaptureFixture:
                fixture.clear()  # pytest keeps the records of set-up apart.
        run.loop.begin_test(self._task_name, given)
        return function, builder

    def _tear_down_plainly(self, builder: Builder) -> None:
        try:
            builder.finish()
        except BaseException as error:
            self._escape_if_due(error)
            raise

    def _publish(self, builder: Builder) -> None:
        """Plugins and fixtures read a test's values from its item."""
        funcargs, built = self._supply.item.funcargs, builder.built
        for name, recipe in self._supply.named.items():
            funcargs[name] = built.get(recipe, recipe)

    def _look_up(self, request: pytest.FixtureRequest, name: str) -> object:
        try:
            return self._supply.look_up(request, name)
        except Wanted as wanted:
            self.escape(wanted)  # At once, as the program may catch anything.
            raise

    def _escape_if_due(self, error: BaseException) -> None:
        causes = [leaf for leaf in leaves(error) if not isinstance(leaf, Cancellation)]
        if causes and all(isinstance(cause, self.escapes) for cause in causes):
            self.escape(causes[0])


def _task_name(item: pytest.Item, function: Callable[..., Any]) -> str:
    """As pytest-trio names it or, in a project that runs its tests otherwise, as Trio does."""
    if item.config.pluginmanager.has_plugin("trio"):
        return f"<test {function.__name__!r}>"
    return f"{function.__module__}.{function.__qualname__}"
