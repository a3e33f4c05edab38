"""A cancel scope and a nursery on asyncio, for `hocket.cancellable` and for hosts."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import copy_context
from types import SimpleNamespace
from typing import Any, Self

from hocket._loops.asyncio.ready import HOST, Callbacks

Event, sleep, get_running_loop = asyncio.Event, asyncio.sleep, asyncio.get_running_loop
lowlevel = SimpleNamespace(checkpoint_if_cancelled=lambda: sleep(0))


class CancelScope:
    """As `asyncio.timeout`, it cancels its task once. It then swallows that cancellation."""

    cancel_called = cancelled_caught = False
    _task: "asyncio.Task[Any] | None" = None
    _has_cancelled = False

    def __enter__(self) -> Self:
        self._task = task = asyncio.current_task()
        assert task is not None
        self._earlier = task.cancelling()
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> bool:
        task, self._task = self._task, None
        assert task is not None
        is_alone = self._has_cancelled and task.uncancel() <= self._earlier
        self.cancelled_caught = is_alone and raised is asyncio.CancelledError
        return self.cancelled_caught

    def cancel(self) -> None:
        was_called, self.cancel_called = self.cancel_called, True
        if was_called or self._task is None:
            return
        if self._task is asyncio.current_task():  # It might leave the scope before it next waits.
            self._task.get_loop().call_soon(self._deliver)
        else:
            self._deliver()

    def _deliver(self) -> None:
        if self._task is not None:
            self._has_cancelled = self._task.cancel()


class Nursery:
    """Each child is the first task of a host."""

    def __init__(self) -> None:
        self.cancel_scope = CancelScope()
        self.hosts: dict[asyncio.Task[Any], Callbacks] = {}
        self.errors: list[BaseException] = []
        self.emptied = Event()
        self._is_closing = False

    def start_soon(self, function: Callable[..., Any], *args: object, name: str) -> None:
        loop: Any = asyncio.get_running_loop()
        context = copy_context()
        task = asyncio.Task(function(*args), loop=loop, name=name, context=context)
        host = self.hosts[task] = loop._queue.add_host(loop._queue.tasks[task])
        task.add_done_callback(self._ended)
        context.run(HOST.set, host)
        loop._nurseries[task] = self, host
        if self._is_closing:
            task.cancel()

    @staticmethod
    def of(root: Any) -> tuple["Nursery", Callbacks]:
        found: tuple[Nursery, Callbacks] = root.get_loop()._nurseries[root]
        return found

    def forget(self, task: "asyncio.Task[Any]") -> None:
        self.hosts.pop(task, None)
        if not self.hosts:
            self.emptied.set()

    def close(self) -> None:
        self._is_closing = True
        for task in self.hosts:
            task.cancel()

    def _ended(self, task: "asyncio.Task[Any]") -> None:
        if not task.cancelled() and (error := task.exception()) is not None:
            self.errors.append(error)
            self.cancel_scope.cancel()
        self.forget(task)


@asynccontextmanager
async def open_nursery() -> AsyncIterator[Nursery]:
    nursery, cancellation = Nursery(), None
    with nursery.cancel_scope:
        try:
            yield nursery
        except asyncio.CancelledError as error:
            cancellation = error
        except BaseException as error:
            nursery.errors.append(error)
        while nursery.hosts:
            if cancellation or nursery.errors:
                nursery.close()
            nursery.emptied.clear()
            try:
                await nursery.emptied.wait()
            except asyncio.CancelledError as error:
                cancellation = error
        if cancellation and not nursery.errors:
            raise cancellation
    if nursery.errors:
        raise BaseExceptionGroup("Exceptions from the hosts", nursery.errors)
