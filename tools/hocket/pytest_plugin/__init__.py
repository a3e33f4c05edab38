"""The pytest plugin: `@pytest.mark.hocket` explores an async test.

Every pytest session loads this module, so it imports the rest of Hocket only on meeting the marker.
"""

import inspect
from collections.abc import Callable, Generator
from functools import wraps
from typing import TYPE_CHECKING, Any

import pytest

from hocket.pytest_plugin import configuration, gate, summary
from hocket.pytest_plugin.budget import SessionBudget
from hocket.pytest_plugin.unittests import is_a_test_case, with_its_set_up

if TYPE_CHECKING:
    from hocket.pytest_plugin.case import Case

__tracebackhide__ = True

# The async function of a test to explore, as it was before any other plugin wrapped it.
_FUNCTION = pytest.StashKey[Callable[..., Any]]()
# Likewise each fixture's function and argument names. Some releases of AnyIO wrap these for good.
_FIXTURES = pytest.StashKey[dict[Any, Any]]()
# Each function-scoped fixture that pytest has set up for it, with its value or recipe.
_SET_UP = pytest.StashKey[list[tuple[Any, object]]]()
_NARROWED = pytest.StashKey[list[str]]()  # The async fixtures of wider scope that each run builds.
# What runs a test that Hocket was asked to explore, and leaves alone. Empty if it is exempt.
_RUNNER = pytest.StashKey[str]()
_CASE: "pytest.StashKey[Case]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    configuration.declare(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "hocket(runs, seconds, seed, strategy, faults, slack, max_steps, step_seconds, keep_going, "
        "shrink, plain, allow, prove, isolated, bound, loop, off): run this test under many "
        "schedules",
    )
    configuration.check(config)
    config.pluginmanager.register(gate.Gate(config), gate.NAME)
    if configuration.setting(config, "all") or configuration.setting(config, "budget"):
        config.pluginmanager.register(SessionBudget(config), "hocket-budget")
    if config.getoption("hocket_replay") is not None:
        from hocket.pytest_plugin.replaying import Replaying

        config.pluginmanager.register(Replaying(config), "hocket-replay")


@pytest.hookimpl(trylast=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    replaying = config.getoption("hocket_replay")
    every = replaying or configuration.setting(config, "all")
    exemptions = configuration.exemptions(config).values()
    for item in session.items:
        if isinstance(item, pytest.Function) and _is_explored(item, every):
            function = item.obj.hypothesis.inner_test if _is_given(item) else item.obj
            is_plain = not inspect.iscoroutinefunction(function)
            if is_plain and not (_has_own_marker(item) and _may_be_plain(item, function)):
                continue
            if any(matches(item.nodeid) for matches in exemptions) and not replaying:
                item.stash[_RUNNER] = ""
                continue
            if runner := _other_runner(item):
                item.stash[_RUNNER] = runner
                continue
            item.stash[_FUNCTION] = _as_async(function) if is_plain else function
            item.stash[_FIXTURES] = {
                fixture: (fixture.func, fixture.argnames)
                for overrides in item._fixtureinfo.name2fixturedefs.values()
                for fixture in overrides
            }
    if budget := config.pluginmanager.get_plugin("hocket-budget"):
        budget.expect([item for item in session.items if _FUNCTION in item.stash])


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if _FUNCTION not in item.stash:
        return (yield)
    from hocket.pytest_plugin.narrowing import narrow

    with pytest.MonkeyPatch.context() as patch:
        item.stash[_SET_UP], item.stash[_NARROWED] = [], narrow(item, item.stash[_FIXTURES], patch)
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
        if item.stash.get(_RUNNER, None) == "":
            summary.left_alone(item, "exempt")
        elif _has_own_marker(item):
            pytest.fail("Hocket explores such a test only if it is `async def`.", pytrace=False)
        elif _RUNNER in item.stash:
            _note_runner(item, item.stash[_RUNNER])
        return (yield)
    assert isinstance(item, pytest.Function)
    with pytest.MonkeyPatch.context() as patch:
        if is_a_test_case(item):  # pytest calls no hook for its function.
            patch.setattr(item, "runtest", _new_case(item, with_its_set_up(item)).run)
        if _is_given(item):
            from hocket.pytest_plugin.given import adjust_settings

            adjust_settings(item, patch)
        try:
            yield
        finally:
            case = item.stash.get(_CASE, None)
            if case is not None:
                del item.stash[_CASE]  # It holds the test's fixtures.
    if case is not None and case.unexplored is not None:
        del item.stash[_FUNCTION]
        case.run_as_usual()
    elif case is not None and case.owes_its_effects:
        function = item.stash[_FUNCTION]
        del item.stash[_FUNCTION]
        case.leave_its_effects()
        item.stash[_FUNCTION] = function  # For a second round.
    return None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    if _FUNCTION not in pyfuncitem.stash:
        return (yield)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pyfuncitem, "obj", _new_case(pyfuncitem, pyfuncitem.stash[_FUNCTION]).run)
        return (yield)


def _new_case(item: pytest.Function, function: Callable[..., Any]) -> "Case":
    from hocket.pytest_plugin.case import Case
    from hocket.pytest_plugin.supply import Supply

    kind = Case
    if _is_given(item):
        from hocket.pytest_plugin.given import GivenCase  # Hypothesis may not be installed.

        kind = GivenCase
    in_use, originals = item._request._fixture_defs.values(), item.stash[_FIXTURES]
    wider = {
        it.argname: originals.get(it, (it.func,))[0] for it in in_use if it.scope != "function"
    }
    supply = Supply(item, item.stash[_SET_UP], wider, item.stash[_NARROWED])
    case = item.stash[_CASE] = kind(supply, function)
    return case


def _note_runner(item: pytest.Item, runner: str) -> None:
    summary.left_alone(item, f"on {runner}")
    if item.get_closest_marker("hocket") or item.config.get_verbosity() > 0:
        summary.note(item, f"Not explored: it ran once, on {runner}.")


def _is_explored(item: pytest.Function, every: bool) -> bool:
    marker = item.get_closest_marker("hocket")
    return every if marker is None else not marker.kwargs.get("off")


def _may_be_plain(item: pytest.Function, function: Callable[..., Any]) -> bool:
    return not (_is_given(item) or is_a_test_case(item) or inspect.isasyncgenfunction(function))


def _as_async(function: Callable[..., Any]) -> Callable[..., Any]:
    from hocket._loops.outside import IS_PLAIN, as_a_task

    @wraps(function)
    async def test(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return await as_a_task(function, *args, **kwargs)

    vars(test)[IS_PLAIN] = True
    return test


def _has_own_marker(item: pytest.Item) -> bool:
    return any(mark.name == "hocket" and not mark.kwargs.get("off") for mark in item.own_markers)


def _other_runner(item: pytest.Function) -> str:
    kind = type(item)
    if kind is pytest.Function or kind.__module__.startswith("pytest_asyncio."):
        return ""
    if kind.__module__ == "_pytest.unittest":
        return "" if is_a_test_case(item) else "unittest"
    return kind.__name__


def _is_given(item: pytest.Function) -> bool:
    return hasattr(item.obj, "hypothesis")
