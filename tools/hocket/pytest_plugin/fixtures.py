"""Builds one run's fixtures from their recipes, and tears them down in reverse.

Plain fixtures see no event loop, and have a context of their own, as they do under pytest.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Generator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import copy_context
from functools import partial
from typing import Any

import pytest

from hocket._data.errors import Refused
from hocket._engine import Cancellation, Loop, active, leaves
from hocket.pytest_plugin.phases import Phases
from hocket.pytest_plugin.recipes import Recipe

__tracebackhide__ = True

_FINISHED = object()
_IN_A_FIXTURE = "That is in the fixture"

Finalizers = list[Callable[[], object]]
LookUp = Callable[[pytest.FixtureRequest, str], object]


class Builder:
    """`finish` tears down the plain fixtures. The others end with the `stack` that they get."""

    phases: Phases

    def __init__(
        self, instance: object, look_up: LookUp, kind: type[Loop], loop: Loop | None
    ) -> None:
        """With no `loop`, it serves a plain run."""
        self.built: dict[Recipe, object] = {}
        # One list for each fixture: a factory's finalizers run with it, however late they came.
        self.finalizers: list[Finalizers] = []
        self.given: list[object] | None = None  # Only a clock among these is taken up, if set.
        self.context = copy_context()
        self.is_in_the_test = False  # There `getfixturevalue` uses the test's own context.
        self._instance, self._look_up, self._loop = instance, look_up, loop
        self._kind, self._is_outside = kind, False

    def plain(self, given: object, finalizers: Finalizers | None = None) -> object:
        """This run's value for what pytest gave."""
        if isinstance(given, pytest.FixtureRequest):
            return self._request(given, finalizers)
        if not isinstance(given, Recipe):
            return given
        if given not in self.built:
            if given.needs_loop:
                raise Refused(
                    f"getfixturevalue cannot build {given.name}, which needs {self._kind.name}. "
                    "Name it among the arguments."
                )
            self.built[given] = self._outside(partial(self._build_plain, given))
            if self._loop is not None and (
                self.given is None or any(it is given for it in self.given)
            ):
                self._loop.fixture_built(self.built[given])
        return self.built[given]

    async def arguments(
        self,
        given: Mapping[str, object],
        stack: AsyncExitStack,
        finalizers: Finalizers | None = None,
    ) -> dict[str, object]:
        values, nurseries = {}, []
        for name, value in given.items():
            if not (isinstance(value, Recipe) and value.needs_loop):
                values[name] = self.plain(value, finalizers)
            elif value.is_nursery:
                nurseries.append(name)
            else:
                values[name] = await self.build(value, stack)
        # The nursery comes last, so that its tasks are cancelled before any fixture they use ends.
        for name in nurseries:
            values[name] = nursery = await stack.enter_async_context(
                self._kind.library.open_nursery()
            )
            stack.callback(nursery.cancel_scope.cancel)
        return values

    async def build(self, recipe: Recipe, stack: AsyncExitStack) -> object:
        if recipe not in self.built:
            finalizers: Finalizers = []
            arguments = await self.arguments(recipe.arguments, stack, finalizers)
            self.finalizers.append(finalizers)
            is_async = inspect.iscoroutinefunction, inspect.isasyncgenfunction
            pause = (
                self.phases.begin
                if any(it(recipe.function) for it in is_async)
                else self.phases.stop
            )
            await pause()
            try:
                made = self._call(recipe, arguments)
                if inspect.isgenerator(made):
                    made = _as_async(made)
                if inspect.isasyncgen(made):
                    made = await stack.enter_async_context(_yielding(recipe.name, made))
                    stack.push_async_callback(pause)
                elif inspect.iscoroutine(made):
                    made = await made
            finally:
                _name_in_a_refusal(recipe)
            self.built[recipe] = made
        return self.built[recipe]

    def add_finalizer(self, finalizer: Callable[[], object]) -> None:
        self.finalizers.append([finalizer])

    def finish(self, kept: int = 0) -> None:
        """Leaves the first so many lists of finalizers."""
        errors = []
        while len(self.finalizers) > kept:
            if not self.finalizers[-1]:
                self.finalizers.pop()
                continue
            try:
                self._outside(self.finalizers[-1].pop())
            except BaseException as error:
                errors.append(error)
        if not kept:
            self.built.clear()
        if errors:
            raise errors[0] if len(errors) == 1 else BaseExceptionGroup("Teardown failed", errors)

    def _outside(self, function: Callable[[], object]) -> object:
        was_outside, self._is_outside = self._is_outside, True
        if not (was_outside or self.is_in_the_test):
            function = partial(self.context.run, function)
        try:
            return self._kind.outside(function)
        finally:
            self._is_outside = was_outside

    def _build_plain(self, recipe: Recipe) -> object:
        finalizers: Finalizers = []
        arguments = {name: self.plain(it, finalizers) for name, it in recipe.arguments.items()}
        try:
            made = self._call(recipe, arguments)
            if recipe.yields:
                generator, made = made, next(made, _FINISHED)
                if made is _FINISHED:
                    raise RuntimeError(f"The fixture {recipe.name} did not yield a value.")
                finalizers.append(partial(_finish_plain, recipe.name, generator))
        finally:
            _name_in_a_refusal(recipe)
            self.finalizers.append(finalizers)  # After those of the fixtures that it asked for.
        return made

    def _call(self, recipe: Recipe, arguments: Mapping[str, object]) -> Any:
        if recipe.is_method:
            return recipe.function(self._instance, **arguments)
        return recipe.function(**arguments)

    def _request(self, request: pytest.FixtureRequest, finalizers: Finalizers | None) -> object:
        twin = object.__new__(type(request))
        vars(twin).update(
            vars(request),
            addfinalizer=self.add_finalizer if finalizers is None else finalizers.append,
            getfixturevalue=lambda argname: (
                twin if argname == "request" else self.plain(self._look_up(request, argname))
            ),
        )
        return twin


def _name_in_a_refusal(recipe: Recipe) -> None:
    if active.run is not None and (refusal := active.run.control.refusal) is not None:
        text, _, rest = str(refusal).partition("\n")
        if _IN_A_FIXTURE not in text:
            refusal.args = (f"{text} {_IN_A_FIXTURE} {recipe.name}.\n{rest}".rstrip(),)


def _finish_plain(name: str, generator: Generator[object, Any, Any]) -> None:
    if next(generator, _FINISHED) is not _FINISHED:
        raise RuntimeError(f"The fixture {name} has more than one yield.")


async def _as_async(generator: Generator[object, Any, Any]) -> AsyncIterator[object]:
    for value in generator:
        try:
            yield value
        except BaseException as error:
            try:
                generator.throw(error)
            except StopIteration:
                return


@asynccontextmanager
async def _yielding(name: str, generator: Any) -> AsyncIterator[object]:
    """As in pytest, the test's error is not raised at the fixture's `yield`. A cancellation is."""
    value = await anext(generator, _FINISHED)
    if value is _FINISHED:
        raise RuntimeError(f"The fixture {name} did not yield a value.")
    try:
        yield value
    except BaseException as error:
        if all(isinstance(leaf, Cancellation | GeneratorExit) for leaf in leaves(error)):
            try:
                await generator.athrow(error)
            except StopAsyncIteration:
                raise RuntimeError(f"The fixture {name} cancelled the test.") from None
        try:
            await _finish(name, generator)
        except BaseException as later:
            raise BaseExceptionGroup(f"The test and {name} both failed", [error, later]) from None
        raise
    await _finish(name, generator)


async def _finish(name: str, generator: Any) -> None:
    if await anext(generator, _FINISHED) is not _FINISHED:
        await generator.aclose()
        raise RuntimeError(f"The fixture {name} has more than one yield.")
