"""Runs a test once as it would be run without Hocket, in place of a search that came to nothing."""

import gc
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import attrs
import pytest

from hocket._loops import event_loop

__tracebackhide__ = True

_SIGNAL = getattr(signal, "SIGURG", None)  # pytest-timeout has SIGALRM.
_NOT_RUNNERS = ("python", "anyio")


@attrs.frozen
class Unexplored:
    cause: str
    seconds: float | None = None  # A limit, for a test that has given reason to fear a hang.


def run_as_usual(item: pytest.Function, seconds: float | None) -> None:
    """Called in place of the test, once Hocket's hooks have been told to leave it alone."""
    session: Any = item.session
    session._setupstate.teardown_exact(item.parent)  # pytest holds recipes, and not fixtures.
    item._initrequest()
    item._report_sections.clear()
    if _has_no_runner(item):
        item.add_marker("trio")
    with _time_limit(seconds):
        item.ihook.pytest_runtest_setup(item=item)
        item.ihook.pytest_runtest_call(item=item)


def _has_no_runner(item: pytest.Function) -> bool:
    """`--hocket-all` takes an async test that no plugin has been asked to run."""
    callers = item.ihook.pytest_pyfunc_call.get_hookimpls()
    return (
        type(item) is pytest.Function
        and item.config.pluginmanager.has_plugin("trio")
        and item.get_closest_marker("trio") is None
        and "anyio_backend" not in item.fixturenames
        and all(it.plugin_name in _NOT_RUNNERS or it.wrapper or it.hookwrapper for it in callers)
    )


@contextmanager
def _time_limit(seconds: float | None) -> Iterator[None]:
    main = threading.main_thread()
    if seconds is None or _SIGNAL is None or threading.current_thread() is not main:
        yield
        return
    loop = event_loop()
    over, alarms, was_running = threading.Event(), 0, loop.is_running()
    message = (
        f"Hocket could not finish a run of this test, and run as usual it had not ended "
        f"after {seconds:g} s. If it is only slow, raise hocket_step_seconds or exempt it."
    )

    def expire(*_: object) -> None:
        """An exception in the loop itself would leave its run half open, so cancel that first."""
        nonlocal alarms
        if over.is_set():
            return
        alarms += 1
        if alarms == 1 and loop.is_running() and not loop.cancel_plain_run():
            return
        pytest.fail(message)

    def watch(patience: float) -> None:
        while not over.wait(patience):  # Again and again, as the test may catch anything.
            signal.pthread_kill(main.ident or 0, _SIGNAL)
            patience = 1.0

    before = signal.signal(_SIGNAL, expire)
    watcher = threading.Thread(target=watch, args=(seconds,), daemon=True)
    watcher.start()
    try:
        yield
    except BaseException as error:
        over.set()
        if not alarms or isinstance(error, KeyboardInterrupt):
            raise
        if loop.is_running() and not was_running:
            _abandon_the_loop(error)
        else:
            raise pytest.fail.Exception(message) from error
    finally:
        over.set()
        watcher.join()
        signal.signal(_SIGNAL, before)
    if alarms:
        pytest.fail(message)


def _abandon_the_loop(error: BaseException) -> None:
    """It waits for a thread, say. It ends now, so that no later test hears of its remains."""
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(sys, "unraisablehook", lambda _: None)
        cause: BaseException | None = error
        while cause is not None:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        gc.collect()
