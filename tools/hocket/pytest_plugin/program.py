"""A test as a program that can be run many times."""

import bdb
import copy
import inspect
import unittest
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Literal

import outcome
import pytest

from hocket._boundary import Boundary, Service
from hocket._data.model import Model
from hocket._engine import Cancellation, Loop, PlainSetting, active, leaves, uncontrolled
from hocket.pytest_plugin.concurrent_fixtures import ConcurrentFixtures
from hocket.pytest_plugin.fixtures import Builder
from hocket.pytest_plugin.phases import Phases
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
        run = active.run
        assert run is not None
        self.begin_run()
        run.defer(self._supply.leftovers.hand_over)
        try:
            builder = self._new_builder(run.loop)
            if self._supply.under_pytest_trio and run.control.model.version > 2:
                builder.given = list(self._arguments.values())
            run.afterwards = partial(self._tear_down, builder)
            later = self._set_up(builder)
            run.loop.begin_test(self._task_name, self._given(builder))
            await self._in_the_loop(builder, later, run.control.model.version)
        except BaseException as error:
            self._escape_if_due(error)
            raise
        finally:
            self.end_run()

    def plainly(self, setting: PlainSetting) -> None:
        self.begin_run()
        builder, version = self._new_builder(None), Model().version
        try:
            later = self._set_up(builder)
            program = partial(self._in_the_loop, builder, later, version)
            self._supply.loop.run_plainly(program, self._given(builder), setting, self._task_name)
        finally:
            self._tear_down(builder)

    def begin_run(self) -> None:
        self._is_reported = False
        self._supply.leftovers.clear()

    def end_run(self) -> None:
        """A hook for subclasses."""

    def escape(self, error: BaseException) -> None:
        """Stops the search. Its caller then raises `error`."""
        if active.run is not None and active.run.ending is None:
            with uncontrolled():
                self._keep(error)
            active.run.refuse("the test stopped its own search")

    def _new_builder(self, loop: Loop | None) -> Builder:
        supply = self._supply
        item: Any = supply.item
        function: Any = self._function
        instance = item._instance = None if supply.instance is None else copy.copy(supply.instance)
        item.obj = function.__get__(instance) if self._is_method else function
        builder = Builder(instance, self._look_up, supply.loop, loop)
        builder.phases = Phases(supply.loop, "anyio_backend" in item.fixturenames)
        item.addfinalizer = builder.add_finalizer
        return builder

    def _set_up(self, builder: Builder) -> list[object]:
        """All that comes before the loop starts. Returns what pytest would set up after that."""
        supply, later = self._supply, list[object]()
        supply.leftovers.begin_phase("setup")
        for fixture in supply.in_order:
            if (isinstance(fixture, Recipe) and fixture.needs_loop) or (
                later and supply.in_pytests_order
            ):
                later.append(fixture)
            else:
                self._set_up_plain(builder, fixture)
        self._publish(builder)
        if not supply.in_pytests_order:
            supply.leftovers.begin_phase("call")
        return later

    def _set_up_plain(self, builder: Builder, fixture: object) -> None:
        if isinstance(fixture, pytest.CaptureFixture):
            self._supply.leftovers.begin_capture(fixture)
        elif isinstance(fixture, Recipe):
            builder.plain(fixture)

    def _given(self, builder: Builder) -> list[object]:
        values = self._arguments.values()
        return [builder.built.get(it, it) if type(it) is Recipe else it for it in values]

    async def _in_the_loop(self, builder: Builder, later: list[object], version: int) -> None:
        supply = self._supply
        for variable, value in builder.context.items():
            variable.set(value)
        # Until version 3 of traces, all fixtures were built in the test's own task.
        is_concurrent = supply.under_pytest_trio and version > 2
        if is_concurrent and supply.in_loop:
            fixtures = ConcurrentFixtures(self._supply.loop.library, builder, supply.in_loop)
            await fixtures.around(partial(self._call, builder))
            return
        async with AsyncExitStack() as stack:
            for fixture in () if is_concurrent else later:
                if not (isinstance(fixture, Recipe) and fixture.needs_loop):
                    await builder.phases.stop()
                    self._set_up_plain(builder, fixture)
                    if isinstance(fixture, Recipe):
                        stack.push_async_callback(builder.phases.stop)
                elif not fixture.is_nursery:
                    await builder.build(fixture, stack)
                    if supply.in_pytests_order:  # The plain fixtures that follow it end before it.
                        stack.callback(builder.finish, len(builder.finalizers))
            await self._call(builder, stack)

    async def _call(self, builder: Builder, stack: AsyncExitStack) -> None:
        supply, arguments = self._supply, await builder.arguments(self._arguments, stack)
        self._publish(builder)
        if supply.in_pytests_order:
            supply.leftovers.begin_phase("call")
            stack.callback(supply.leftovers.begin_phase, "teardown")
        await builder.phases.begin()
        self._report("setup", None)
        builder.is_in_the_test = True
        try:
            await supply.item.obj(**arguments)
        except BaseException as error:
            self._report("call", error)
            raise
        else:
            self._report("call", None)
        finally:
            builder.is_in_the_test = False

    def _report(self, when: Literal["setup", "call"], error: BaseException | None) -> None:
        """To the plugins of this child alone, which leave it where a fixture will look."""
        self._is_reported = True
        if self._supply.may_read_reports and Boundary.around is not None:
            item, ending = self._supply.item, outcome.Error(error) if error else outcome.Value(None)
            with uncontrolled():
                call = pytest.CallInfo.from_call(ending.unwrap, when)
                item.ihook.pytest_runtest_makereport(item=item, call=call)

    def _tear_down(self, builder: Builder) -> None:
        try:
            if not self._is_reported:
                self._report("setup", RuntimeError("A fixture failed."))
            if not self._supply.in_pytests_order:
                self._supply.leftovers.begin_phase("teardown")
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
