"""Async fixtures as pytest-trio runs them: each in a task of its own, all in one context.

A fixture is set up once those that it uses are, and torn down once all of its users have ended.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any

from hocket._engine import Cancellation, only_cancelled
from hocket.pytest_plugin.fixtures import Builder
from hocket.pytest_plugin.recipes import Recipe

__tracebackhide__ = True

_Work = Callable[[AsyncExitStack], Awaitable[object]]


class ConcurrentFixtures:
    def __init__(self, library: Any, builder: Builder, recipes: list[Recipe]) -> None:
        self._library, self._builder, self._recipes = library, builder, recipes
        # None stands for the test.
        self._ready = {it: library.Event() for it in (*recipes, None)}
        self._ended = {it: library.Event() for it in (*recipes, None)}
        self._starting: list[Any] = []  # The scopes that an error elsewhere cancels.
        self._errors: list[BaseException] = []
        self._has_crashed = False

    async def around(self, test: _Work) -> None:
        async with self._library.open_nursery() as nursery:
            for recipe in self._recipes:
                nursery.start_soon(self._fixture, recipe, name=f"<fixture {recipe.name!r}>")
            for task in nursery.child_tasks:
                task.context = nursery.parent_task.context
            await self._live(None, self._recipes, test)
        errors = [it for it in self._errors if not only_cancelled(it)] or self._errors
        if errors:
            raise (
                errors[0]
                if len(errors) == 1
                else BaseExceptionGroup("The test and its fixtures failed", errors)
            )
        if self._has_crashed:
            raise RuntimeError("A fixture cancelled the test.")

    async def _fixture(self, recipe: Recipe) -> None:
        await self._live(
            recipe, _used_by(recipe.arguments), lambda it: self._builder.build(recipe, it)
        )

    async def _live(self, recipe: Recipe | None, used: Iterable[Recipe], work: _Work) -> None:
        try:
            with self._library.CancelScope() as scope:
                async with AsyncExitStack() as stack:
                    await _all_of(self._ready[it] for it in used)
                    if self._has_crashed:
                        return
                    self._starting.append(scope)
                    await work(stack)
                    self._starting.remove(scope)
                    if recipe is not None:
                        self._ready[recipe].set()
                        await self._outlive_the_users(recipe)
        except BaseException as error:
            self._errors.append(error)
            self._crash()
        finally:
            self._ready[recipe].set()
            self._ended[recipe].set()

    async def _outlive_the_users(self, recipe: Recipe) -> None:
        users = [it for it in self._recipes if recipe in _used_by(it.arguments)]
        ends = [self._ended[it] for it in (None, *users)]
        try:
            await _all_of(ends)
        except BaseException as error:
            if isinstance(error, Cancellation):  # Such as by the crash of a task that it started.
                self._crash()
                with self._library.CancelScope(shield=True):
                    await _all_of(ends)
            raise

    def _crash(self) -> None:
        self._has_crashed = True
        for scope in self._starting:
            scope.cancel()


def _used_by(arguments: Mapping[str, object]) -> list[Recipe]:
    recipes = (it for it in arguments.values() if isinstance(it, Recipe))
    return [it for it in recipes if it.needs_loop and not it.is_nursery]


async def _all_of(events: Iterable[Any]) -> None:
    for event in events:
        if not event.is_set():
            await event.wait()
