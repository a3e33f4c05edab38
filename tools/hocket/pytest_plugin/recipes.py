"""pytest holds a recipe in place of each function-scoped fixture, and every run builds from it.

Asking pytest itself to set fixtures up again would cost several times as much as a short run.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import pytest

from hocket.pytest_plugin.stock import is_left_to_pytest, stand_in


@attrs.frozen(eq=False)
class Recipe:
    name: str
    function: Callable[..., Any] = attrs.field(repr=False)
    arguments: Mapping[str, object] = attrs.field(repr=False)
    needs_loop: bool = attrs.field(repr=False)
    is_method: bool = attrs.field(repr=False)  # Of the test's class, so each run binds it anew.
    yields: bool = attrs.field(init=False, repr=False)

    @yields.default
    def _yields(self) -> bool:
        return inspect.isgeneratorfunction(self.function)

    @property
    def is_nursery(self) -> bool:
        """pytest-trio's `nursery` fixture gives each of its users a nursery of its own."""
        return self.name == "nursery" and self.function.__module__ == "pytest_trio.plugin"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """How Hypothesis shows this among a failing example's arguments."""
        printer.text(f"<fixture {self.name}>")


def recipe_for(
    fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest
) -> Recipe | None:
    """None for a fixture that pytest is to set up as usual."""
    function = fixturedef.func
    if is_left_to_pytest(function) or _picks_the_loop(request):
        return None
    arguments = {
        name: request if name == "request" else request.getfixturevalue(name)
        for name in fixturedef.argnames
    }
    function = stand_in(function)
    needs_loop = (
        inspect.iscoroutinefunction(function)
        or inspect.isasyncgenfunction(function)
        or getattr(function, "_force_trio_fixture", False)  # Set by pytest_trio.trio_fixture.
    )
    if "anyio_backend" not in request.fixturenames:  # AnyIO's plugin leaves such a one to pytest.
        needs_loop |= any(isinstance(it, Recipe) and it.needs_loop for it in arguments.values())
    is_method = False
    if inspect.ismethod(function) and isinstance(request.instance, type(function.__self__)):
        function, is_method = function.__func__, True
    return Recipe(fixturedef.argname, function, arguments, needs_loop, is_method)


def _picks_the_loop(request: Any) -> bool:
    """`anyio_backend` and what it uses."""
    return any(asker.fixturename == "anyio_backend" for asker in request._iter_chain())
