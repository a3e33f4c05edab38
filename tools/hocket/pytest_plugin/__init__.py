"""The pytest plugin: `@pytest.mark.hocket` explores an async test.

Every pytest session loads this module, so it imports the rest of Hocket only on meeting the marker.
"""

import inspect
from collections.abc import Callable, Generator
from typing import Any

import pytest

from hocket.pytest_plugin import summary

__tracebackhide__ = True

# The async function of a test to explore, as it was before any other plugin wrapped it.
_FUNCTION = pytest.StashKey[Callable[..., Any]]()
# Likewise each fixture's function and argument names. Some releases of AnyIO wrap these for good.
_FIXTURES = pytest.StashKey[dict[Any, Any]]()
# Each function-scoped fixture that pytest has set up for it, with its value or recipe.
_SET_UP = pytest.StashKey[list[tuple[Any, object]]]()
# What runs a test that Hocket was asked to explore, and leaves alone.
_RUNNER = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("hocket", "exploring the schedules of Trio tests").addoption
    add("--hocket-replay", metavar="TRACE", help="Run only the trace's test, on its schedule.")
    add("--hocket-seed", type=int, metavar="N", help="Seed every search (default: fresh seeds).")
    add("--hocket-runs", type=int, metavar="N", help="Sample this many schedules of each test.")
    add("--hocket-seconds", type=float, metavar="S", help="Sample each test for this long.")
    add("--hocket-strategy", metavar="NAME", help="Sample with this strategy.")
    add("--hocket-out", metavar="DIR", help="Keep traces here (default: .hocket in the rootdir).")
    add("--hocket-all", action="store_true", help="Explore every async test, marked or not.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "hocket(runs, seconds, seed, strategy, faults, max_steps, step_seconds, keep_going, "
        "shrink, prove, isolated, bound, off): run this async test under many schedules",
    )
    if config.getoption("hocket_replay") is not None:
        from hocket.pytest_plugin.replaying import Replaying

        config.pluginmanager.register(Replaying(config), "hocket-replay")


@pytest.hookimpl(trylast=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    every = session.config.getoption("hocket_all") or session.config.getoption("hocket_replay")
    for item in session.items:
        if isinstance(item, pytest.Function) and _is_explored(item, every):
            function = item.obj.hypothesis.inner_test if _is_given(item) else item.obj
            if not inspect.iscoroutinefunction(function):
                continue
            if runner := _other_runner(item):
                item.stash[_RUNNER] = runner
                continue
            item.stash[_FUNCTION] = function
            item.stash[_FIXTURES] = {
                fixture: (fixture.func, fixture.argnames)
                for overrides in item._fixtureinfo.name2fixturedefs.values()
                for fixture in overrides
            }


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if _FUNCTION in item.stash:
        item.stash[_SET_UP] = []
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_fixture_setup(
    fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    if _FUNCTION not in request.node.stash:
        return (yield)
    from hocket.pytest_plugin.recipes import recipe_for

    # Other plugins then see a plain fixture, whose value is the recipe, and leave it alone.
    with pytest.MonkeyPatch.context() as patch:
        if original := request.node.stash[_FIXTURES].get(fixturedef):
            patch.setattr(fixturedef, "func", original[0])
            patch.setattr(fixturedef, "argnames", original[1])
        if recipe := recipe_for(fixturedef, request):
            patch.setattr(fixturedef, "func", lambda **_: recipe)
        value = yield
    request.node.stash[_SET_UP].append((fixturedef, value))
    return value


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if _FUNCTION not in item.stash:
        if _has_own_marker(item):
            pytest.fail("Hocket explores only `async def` pytest tests.", pytrace=False)
        if _RUNNER in item.stash:
            summary.note(item, f"Not explored: it ran once, on {item.stash[_RUNNER]}.")
        return (yield)
    assert isinstance(item, pytest.Function)
    from hocket.pytest_plugin.recipes import backend_of

    if (backend := backend_of(item.funcargs.get("anyio_backend"))) != "trio":
        summary.note(item, f"Not explored: it ran once, on {backend}.")
        del item.stash[_FUNCTION]
        return (yield)
    with pytest.MonkeyPatch.context() as patch:
        if _is_given(item):
            from hocket.pytest_plugin.given import adjust_settings

            adjust_settings(item, patch)
        return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    if _FUNCTION not in pyfuncitem.stash:
        return (yield)
    from hocket.pytest_plugin.case import Case
    from hocket.pytest_plugin.supply import Supply

    kind = Case
    if _is_given(pyfuncitem):
        from hocket.pytest_plugin.given import GivenCase  # Hypothesis may not be installed.

        kind = GivenCase
    case = kind(Supply(pyfuncitem, pyfuncitem.stash[_SET_UP]), pyfuncitem.stash[_FUNCTION])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pyfuncitem, "obj", case.run)
        return (yield)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    summary.write(terminalreporter, verbose=config.get_verbosity() > 0)


def _is_explored(item: pytest.Function, every: bool) -> bool:
    marker = item.get_closest_marker("hocket")
    return every if marker is None else not marker.kwargs.get("off")


def _has_own_marker(item: pytest.Item) -> bool:
    return any(mark.name == "hocket" and not mark.kwargs.get("off") for mark in item.own_markers)


def _other_runner(item: pytest.Function) -> str:
    kind = type(item)
    if kind is pytest.Function:
        return ""
    if not kind.__module__.startswith("pytest_asyncio."):
        return "unittest" if kind.__module__ == "_pytest.unittest" else kind.__name__
    # Its auto mode marks and takes every async test, so only a marker that the user wrote counts.
    written = [*getattr(item.obj, "pytestmark", ()), *(item.parent or item).iter_markers()]
    is_for_asyncio = any(mark.name == "asyncio" for mark in written)
    return "asyncio" if is_for_asyncio and not _has_own_marker(item) else ""


def _is_given(item: pytest.Function) -> bool:
    return hasattr(item.obj, "hypothesis")
