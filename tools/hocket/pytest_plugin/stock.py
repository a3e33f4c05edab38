"""Stock fixtures that need more, or less, than to be built again for each run."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from hocket._data.text import describe
from hocket._engine import Ending, Patches, active, only_cancelled
from hocket._loops import event_loop

__tracebackhide__ = True

_LEFT_TO_PYTEST = ("_pytest.tmpdir", "_pytest.capture", "pytest_asyncio.plugin")
AIOHTTP = "aiohttp.pytest_plugin"
_CLOSED_BY_THE_LOOP = ("aiohttp_client", "aiohttp_server", "aiohttp_raw_server")
_SUBTESTS = ("_pytest.subtests", "pytest_subtests.plugin")


def is_left_to_pytest(function: Callable[..., Any]) -> bool:
    is_parameter = getattr(function, "__name__", "") == "get_direct_param_fixture_func"
    return is_parameter or function.__module__ in _LEFT_TO_PYTEST


def stand_in(function: Callable[..., Any]) -> Callable[..., Any]:
    if function.__module__ == AIOHTTP and function.__name__ == "loop":
        return _the_running_loop
    if function.__module__ == AIOHTTP and function.__name__ in _CLOSED_BY_THE_LOOP:
        return _awaiting_its_teardown(function)
    return _Subtests if function.__module__ in _SUBTESTS else function


async def _the_running_loop(**_: object) -> Any:
    return event_loop("asyncio").library.get_running_loop()


def _awaiting_its_teardown(fixture: Callable[..., Any]) -> Callable[..., Any]:
    """Its last line runs the loop to close what it has made, and the loop is running already."""

    async def awaiting(loop: Any, **arguments: object) -> AsyncIterator[object]:
        generator, closing = fixture(loop, **arguments), list[Any]()
        yield next(generator)
        with Patches() as patches:
            patches.replace(loop, "run_until_complete", closing.append)
            next(generator, None)
        for work in closing:
            await work

    return awaiting


class _Subtests:
    """pytest's would report each run's failures by itself, and hide them from the search."""

    def __init__(self, request: object) -> None:
        pass

    @contextmanager
    def test(self, msg: str | None = None, **values: object) -> Iterator[None]:
        try:
            yield
        except (pytest.skip.Exception, pytest.xfail.Exception):
            pass
        except BaseException as error:
            if active.run and not only_cancelled(error):
                names = [f"{name}={describe(value)}" for name, value in values.items()]
                names[:0] = [describe(msg, form=str)] if msg else []
                error.add_note(f"In the subtest: {', '.join(names) or 'unnamed'}")
                active.run.end(Ending.raised(error))  # Whatever handlers lie around the block.
            raise
