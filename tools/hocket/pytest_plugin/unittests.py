"""A test of `unittest.IsolatedAsyncioTestCase` as one async function, with its set-up."""

import inspect
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import wraps
from types import MethodType
from typing import Any

import pytest

__tracebackhide__ = True


def is_a_test_case(item: pytest.Function) -> bool:
    """One that is skipped, or expected to fail, is left to unittest."""
    if not (item.cls and any(it.__module__ == "unittest.async_case" for it in item.cls.__mro__)):
        return False
    flags = ("__unittest_skip__", "__unittest_expecting_failure__")
    return not any(getattr(it, flag, False) for it in (item.cls, item.obj) for flag in flags)


def with_its_set_up(item: pytest.Function) -> Callable[..., Any]:
    from hocket._loops import event_loop
    from hocket.pytest_plugin.phases import Phases

    name, loop = item.originalname, event_loop("asyncio")

    async def call(phases: Phases, function: Any, /, *args: object, **kwargs: object) -> None:
        if inspect.iscoroutinefunction(function):
            await phases.begin()
            await function(*args, **kwargs)
        else:
            await phases.stop()
            loop.outside(lambda: function(*args, **kwargs))

    async def clean_up(phases: Phases, case: Any) -> None:
        if cleanups := vars(case)["_cleanups"]:
            function, args, kwargs = cleanups.pop()
            try:
                await call(phases, function, *args, **kwargs)
            finally:
                await clean_up(phases, case)

    @wraps(getattr(item.cls, name))
    async def test(case: Any) -> None:
        vars(case)["_cleanups"], phases = [], Phases(loop)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(clean_up, phases, case)
            await call(phases, case.setUp)
            await call(phases, case.asyncSetUp)
            stack.push_async_callback(call, phases, case.tearDown)
            stack.push_async_callback(call, phases, case.asyncTearDown)
            await call(phases, getattr(case, name))

    return MethodType(test, item.instance)
