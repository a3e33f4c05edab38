"""Fixtures that need Trio. pytest holds a recipe for each, and every run builds them afresh."""

import inspect
from collections.abc import AsyncIterator, Callable, Generator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from types import MethodType
from typing import Any

import attrs
import pytest
import trio

from hocket._core import leaves

__tracebackhide__ = True

_FINISHED = object()


@attrs.frozen(eq=False)
class Recipe:
    name: str
    function: Callable[..., Any] = attrs.field(repr=False)
    arguments: Mapping[str, object] = attrs.field(repr=False)

    @property
    def is_nursery(self) -> bool:
        """pytest-trio's `nursery` fixture gives each of its users a nursery of its own."""
        return self.name == "nursery" and self.function.__module__ == "pytest_trio.plugin"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """How Hypothesis shows this among a failing example's arguments."""
        printer.text(f"<fixture {self.name}>")


def backend_of(anyio_backend: Any) -> str:
    return str(anyio_backend[0] if isinstance(anyio_backend, tuple) else anyio_backend or "trio")


def recipe_for(
    fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest
) -> Recipe | None:
    function = fixturedef.func
    arguments = {
        name: request if name == "request" else request.getfixturevalue(name)
        for name in fixturedef.argnames
    }
    if not (
        inspect.iscoroutinefunction(function)
        or inspect.isasyncgenfunction(function)
        or getattr(function, "_force_trio_fixture", False)  # Set by pytest_trio.trio_fixture.
        or any(isinstance(value, Recipe) for value in arguments.values())
    ):
        return None
    under_anyio = "anyio_backend" in request.fixturenames
    if under_anyio and backend_of(request.getfixturevalue("anyio_backend")) != "trio":
        return None
    if inspect.ismethod(function) and isinstance(request.instance, type(function.__self__)):
        function = MethodType(function.__func__, request.instance)
    return Recipe(fixturedef.argname, function, arguments)


class Builder(AsyncExitStack):
    """Builds one run's fixtures, in the test's own task, and tears them down in reverse."""

    def __init__(self) -> None:
        super().__init__()
        self._built: dict[Recipe, object] = {}

    async def arguments(self, given: Mapping[str, object]) -> dict[str, object]:
        recipes = {name: value for name, value in given.items() if isinstance(value, Recipe)}
        values = dict(given)
        # The nursery comes last, so that its tasks are cancelled before any fixture they use ends.
        for name, recipe in sorted(recipes.items(), key=lambda entry: entry[1].is_nursery):
            values[name] = await self.value(recipe)
        return values

    async def value(self, recipe: Recipe) -> object:
        if recipe.is_nursery:
            nursery = await self.enter_async_context(trio.open_nursery())
            self.callback(nursery.cancel_scope.cancel)
            return nursery
        if recipe not in self._built:
            made = recipe.function(**await self.arguments(recipe.arguments))
            if inspect.isgenerator(made):
                made = _as_async(made)
            if inspect.isasyncgen(made):
                made = await self.enter_async_context(_yielding(recipe.name, made))
            elif inspect.iscoroutine(made):
                made = await made
            self._built[recipe] = made
        return self._built[recipe]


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
        if all(isinstance(leaf, trio.Cancelled | GeneratorExit) for leaf in leaves(error)):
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
