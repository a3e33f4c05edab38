"""Closes abandoned async generators as Trio does, but in the order in which they began."""

import logging
import warnings
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import trio
from trio._core._run import GLOBAL_RUN_CONTEXT

from hocket._engine import Function, Run

_LOGGER = logging.getLogger("trio.async_generator_errors")


class _Begun(weakref.ref[Any]):
    __slots__ = ("task",)
    task: int  # The id of the one that began it.


class Generators:
    _kept: tuple[object, ...] = ()
    _foreign: frozenset[int] = frozenset()

    def __init__(self, run: Run, spawn: Function) -> None:
        self._run, self._spawn = run, spawn
        self.begun: dict[int, _Begun] = {}

    def first_iteration(self, generator: Any) -> None:
        begun, key = self.begun, id(generator)
        if not hasattr(GLOBAL_RUN_CONTEXT, "task"):
            self._foreign |= {key}
            return
        begun[key] = _Begun(generator, lambda _: begun.pop(key, None))
        begun[key].task = id(GLOBAL_RUN_CONTEXT.task)

    def forget(self, tasks: Iterable[trio.lowlevel.Task]) -> None:
        """The generators that these tasks began are neither closed nor finalised in this run."""
        owners = set(map(id, tasks))
        keys = [key for key, begun in self.begun.items() if begun.task in owners]
        self._kept += tuple(self.begun.pop(key)() for key in keys)

    def finalize(self, generator: Any) -> None:
        """Called by Python when the last reference to an unfinished generator goes."""
        if id(generator) in self._foreign:  # Begun outside any task, so not Trio's to close.
            self._foreign -= {id(generator)}
            with suppress(StopIteration):
                generator.aclose().send(None)
                raise RuntimeError(
                    f"Non-Trio async generator {generator.__qualname__!r} awaited something "
                    "during finalization"
                )
            return
        if self._run.closed:
            return
        name = generator.__qualname__
        self._spawn(_close, generator, name=f"close asyncgen {name} (abandoned)")
        if self._run.ending is None:
            warnings.warn(
                f"Async generator {name!r} was garbage collected before it had been exhausted. "
                "Use contextlib.aclosing to close it.",
                ResourceWarning,
                stacklevel=2,
                source=generator,
            )

    def close_unfinished(self) -> bool:
        """Starts a task to close the generators that are unfinished, if there are any."""
        if not (self.begun and self.unfinished()):
            return False
        self._spawn(self.close_all, name="close async generators")
        return True

    def unfinished(self) -> list[Any]:
        alive = [reference() for reference in list(self.begun.values())]
        return [generator for generator in alive if generator and generator.ag_frame]

    async def close_all(self) -> None:
        while generators := self.unfinished():
            self.begun.clear()
            for generator in generators:
                await _close(generator)


async def _close(generator: Any) -> None:
    try:
        with trio.CancelScope(shield=True) as scope:
            scope.cancel()
            await generator.aclose()
    except BaseException:
        _LOGGER.exception(
            "Exception ignored during finalization of async generator %r", generator.__qualname__
        )
