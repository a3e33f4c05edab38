"""A pytest plugin for the suites of the census: keeps the tests of one loop, and logs each."""

import inspect
import json
import os
import re
import socket
import sys
from pathlib import Path
from typing import Any

import pytest

from hocket._data.clock import cpu_seconds_with_children

_LOOPBACK = ("127.0.0.1", "::1", "localhost", "::ffff:127.0.0.1")


def keep_to_loopback(event: str, args: tuple[Any, ...]) -> None:
    """The tests that are left out were chosen by reading the suites. This stops any that is not."""
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = args[1][0] if isinstance(args[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        only_parses = sys._getframe(1).f_locals.get("flags", 0) & socket.AI_NUMERICHOST
        host = None if only_parses else args[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if isinstance(host, str) and host not in _LOOPBACK:
        raise RuntimeError(f"The census keeps to loopback: {event} {host}")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--census", type=Path, help="The file that says which tests to run.")


def pytest_configure(config: pytest.Config) -> None:
    sys.addaudithook(keep_to_loopback)
    config.pluginmanager.register(Recorder(config.getoption("census")))


class Recorder:
    def __init__(self, request: Path) -> None:
        wanted = json.loads(request.read_text())
        self._leave_out: list[str] = wanted["leave_out"]
        self._loop: str = wanted["loop"]
        self._only = None if wanted["only"] is None else set(wanted["only"])
        self._log = os.open(wanted["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
        self._began = cpu_seconds_with_children()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = filter(self._is_wanted, items)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            told = {name: str(text) for name, text in report.user_properties}
            self._write(test=report.nodeid, outcome=report.outcome, told=told)

    def pytest_sessionfinish(self) -> None:
        self._write(seconds=cpu_seconds_with_children() - self._began)

    def _write(self, **row: object) -> None:
        os.write(self._log, f"{json.dumps(row)}\n".encode())

    def _is_wanted(self, item: Any) -> bool:
        function: Any = getattr(item, "obj", None)
        function = function.hypothesis.inner_test if hasattr(function, "hypothesis") else function
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        marked = [name for name in ("trio", "asyncio") if item.get_closest_marker(name)]
        backend = parameters.get("anyio_backend", marked[-1] if marked else self._loop)
        # AnyIO's own suite has each test again, on uvloop and with eager tasks.
        backend, options = backend if isinstance(backend, tuple) else (backend, {})
        return (
            inspect.iscoroutinefunction(function)
            and backend == self._loop
            and not (options.get("loop_factory") or options.get("use_uvloop"))
            and not item.get_closest_marker("network")
            and not any(re.search(pattern, item.nodeid) for pattern in self._leave_out)
            and (self._only is None or item.nodeid in self._only)
        )
