"""pytest's own fixtures that need more, or less, than to be built again for each run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from hocket._data.text import describe
from hocket._engine import Ending, active, only_cancelled

__tracebackhide__ = True

_LEFT_TO_PYTEST = ("_pytest.tmpdir", "_pytest.capture", "pytest_asyncio.plugin")
_SUBTESTS = ("_pytest.subtests", "pytest_subtests.plugin")


def is_left_to_pytest(function: Callable[..., Any]) -> bool:
    is_parameter = getattr(function, "__name__", "") == "get_direct_param_fixture_func"
    return is_parameter or function.__module__ in _LEFT_TO_PYTEST


def stand_in(function: Callable[..., Any]) -> Callable[..., Any]:
    return _Subtests if function.__module__ in _SUBTESTS else function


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
