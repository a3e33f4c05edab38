"""Which event loop a test is for."""

from collections.abc import Iterable, Mapping

import pytest

from hocket._data.errors import Refused
from hocket._engine import Loop
from hocket._loops import event_loop
from hocket._loops.choosing import loop_of
from hocket.pytest_plugin.configuration import setting
from hocket.pytest_plugin.narrowing import is_async
from hocket.pytest_plugin.stock import AIOHTTP
from hocket.pytest_plugin.unittests import is_a_test_case


def loop_for(item: pytest.Function, functions: Iterable[object]) -> type[Loop]:
    """`functions` are the test's and its fixtures'."""
    if backend := item.funcargs.get("anyio_backend"):
        name, options = backend if isinstance(backend, tuple) else (backend, {})
        if options.get("use_uvloop") or options.get("loop_factory"):
            raise Refused("The test asks for uvloop, or another loop that Hocket cannot run.")
        return event_loop(str(name))
    markers = item.iter_markers("hocket")
    if named := next((it.kwargs["loop"] for it in markers if "loop" in it.kwargs), None):
        return event_loop(named)
    has_a_plugin = item.get_closest_marker("asyncio") or item.config.pluginmanager.has_plugin(
        AIOHTTP
    )
    usual = "asyncio" if has_a_plugin or is_a_test_case(item) else ""
    # The auto modes mark every async test, so a marker that the user wrote says more.
    written = [*getattr(item.obj, "pytestmark", ()), *(item.parent or item).iter_markers()]
    asked = {mark.name for mark in written} & {"trio", "asyncio"}
    if len(asked) == 1 and not item.get_closest_marker("hocket"):
        return event_loop(*asked)
    return event_loop(setting(item.config, "loop") or loop_of(functions, usual))


def check_wider_fixtures(functions: Mapping[str, object]) -> None:
    """Given those of the fixtures that outlast the test, by name."""
    for name in (name for name, function in functions.items() if is_async(function)):
        raise Refused(
            f"The async fixture {name} has a wider scope, and is asked for by getfixturevalue, so "
            "it cannot be built for each run. Name it among the arguments."
        )
