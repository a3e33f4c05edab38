"""All that pytest has set up for one test: recipes to build from, and values that runs share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import outcome
import pytest

from hocket._cpython.bytecode import mentions_in
from hocket._engine import Patches, whose
from hocket.pytest_plugin.interrupts import refuse_own_interrupts
from hocket.pytest_plugin.leftovers import LateEffects
from hocket.pytest_plugin.loops import check_wider_fixtures, loop_for
from hocket.pytest_plugin.recipes import Recipe

__tracebackhide__ = True

_LASTING_FIXTURES = {"pytestconfig", "cache", "record_testsuite_property", "getbasetemp"}
_ON_A_REQUEST = {"config", "session", "node"}


class Wanted(BaseException):
    """A run asked for a fixture by name. pytest sets it up, and the search begins again.

    Done in mid-run, that would make the first run differ from the rest.
    """

    def __init__(self, request: int, name: str) -> None:
        self.request, self.name = request, name  # By its id, which is the same in a fork.


class Supply:
    leftovers: LateEffects

    def __init__(
        self,
        item: pytest.Function,
        own: list[tuple[Any, object]],
        wider: dict[str, Any],
        narrowed: list[str],
    ) -> None:
        """`own` has each function-scoped fixture's definition and value, and pytest adds to it.

        `wider` has the functions of the other fixtures. Those in `narrowed` are among the first.
        """
        self.item, self._wider, self.narrowed = item, wider, narrowed
        self.instance = item.instance
        self.named = {name: it for name, it in item.funcargs.items() if isinstance(it, Recipe)}
        self.in_order = [value for _, value in own]  # As pytest would set them up.
        self.in_loop = [
            it
            for it in self.in_order
            if isinstance(it, Recipe) and it.needs_loop and not it.is_nursery
        ]
        self._own = own
        self._looked_up: dict[tuple[pytest.FixtureRequest, str], outcome.Maybe[object]] = {}

    def pick_the_loop(self, function: object) -> None:
        item, recipes = self.item, [it for it in self.in_order if isinstance(it, Recipe)]
        self.loop = loop_for(item, [function, *(it.function for it in recipes)])
        check_wider_fixtures(self._wider)
        # All plugins but pytest-trio set up async fixtures in pytest's order, among the plain ones.
        self.in_pytests_order = "anyio_backend" in item.fixturenames or self.loop.keeps_order
        has_pytest_trio = item.config.pluginmanager.has_plugin("trio")
        self.under_pytest_trio = has_pytest_trio and not self.in_pytests_order
        if self.under_pytest_trio and item.get_closest_marker("trio"):
            # It runs no async fixture that the test does not lead to, such as an autouse one.
            used: list[object] = [self.named.get(name) for name in item._fixtureinfo.argnames]
            for recipe in used:
                used += recipe.arguments.values() if isinstance(recipe, Recipe) else ()
            self.in_loop = [it for it in self.in_loop if any(it is other for other in used)]

    @contextmanager
    def lent(self) -> Iterator[None]:
        """While runs put their own instance and finalizers on the item."""
        item = self.item
        with Patches() as patches:
            for name in ("_instance", "_obj", "addfinalizer"):
                patches.replace(item, name, getattr(item, name))
            refuse_own_interrupts(patches)
            self.loop.set_a_paused_run_aside(patches)
            self.leftovers = LateEffects(item, self._kept(), patches)
            yield

    def roots(self) -> dict[str, object]:
        """What runs share, by the name to show the user."""
        shared = {
            name: value
            for name, value in self._kept().items()
            if not type(value).__module__.startswith(("_pytest.", "asyncio.runners"))
        }
        for _, recipe in self._own:
            if isinstance(recipe, Recipe):
                # A root's package counts as the program's own, which a plugin's is not.
                package = str(getattr(recipe.function, "__module__", "")).partition(".")[0]
                is_a_plugins = package != self.item.module.__name__.partition(".")[0] and (
                    whose(getattr(recipe.function, "__globals__", {})).owner == "library"
                )
                function = (recipe.function,) if is_a_plugins else recipe.function
                shared[f"the fixture {recipe.name}"] = function
        if self.instance is not None:
            shared["self"] = self.instance
        return shared | getattr(getattr(self.item, "callspec", None), "params", {})

    def reaches_pytest(self, function: object) -> bool:
        """Whether it may change pytest's own lasting objects, into which no search looks."""
        functions = [function, *(it.function for _, it in self._own if isinstance(it, Recipe))]
        codes = [it.__code__ for it in functions if hasattr(it, "__code__")]
        names = set(self.item.fixturenames).union(*(mentions_in(it).names for it in codes))
        return bool(names & _LASTING_FIXTURES or ("request" in names and names & _ON_A_REQUEST))

    @cached_property
    def may_read_reports(self) -> bool:
        """Whether a fixture may look at the test's outcome, which a plugin leaves on its item."""
        recipes = [
            it for it in self.in_order if isinstance(it, Recipe) and "request" in it.arguments
        ]
        codes = [it.function.__code__ for it in recipes if hasattr(it.function, "__code__")]
        return any("node" in mentions_in(it).names for it in codes)

    def look_up(self, request: pytest.FixtureRequest, name: str) -> object:
        found = self._looked_up.get((request, name))
        if found is None:
            raise Wanted(id(request), name)
        if isinstance(found, outcome.Error):
            raise found.error.with_traceback(None)
        return found.value

    def set_up(self, wanted: Wanted) -> None:
        recipes = [recipe for _, recipe in self._own if isinstance(recipe, Recipe)]
        given = [self.item._request, *(it for one in recipes for it in one.arguments.values())]
        request: Any = next(it for it in given if id(it) == wanted.request)
        # To a fixture, the names of those that are being built mean the ones that they override.
        with pytest.MonkeyPatch.context() as patch:
            for asker in request._iter_chain():
                patch.delitem(request._fixture_defs, asker.fixturename, raising=False)
            found = outcome.capture(request.getfixturevalue, wanted.name)
        if isinstance(found, outcome.Error) and isinstance(found.error, KeyboardInterrupt):
            raise found.error
        self._looked_up[request, wanted.name] = found

    def _kept(self) -> dict[str, object]:
        request: Any = self.item._request
        values = {
            name: definition.cached_result[0]
            for name, definition in request._fixture_defs.items()
            if definition.cached_result is not None
        }
        for _, recipe in self._own:
            if isinstance(recipe, Recipe):  # It may override a fixture, and use that one.
                values |= {n: it for n, it in recipe.arguments.items() if type(it) is not Recipe}
        return {name: value for name, value in values.items() if not isinstance(value, Recipe)}

    @property
    def tmp_path(self) -> str | None:
        """pytest's own, which it has just made. A parameter of that name may be a real folder."""
        paths = (it for made, it in self._own if made.func.__module__ == "_pytest.tmpdir")
        return next((str(path) for path in paths if isinstance(path, Path)), None)
