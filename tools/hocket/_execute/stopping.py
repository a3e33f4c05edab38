"""Opens a debugger at a given step of a replay."""

from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from hocket._engine import Run, is_users
from hocket._observe.narrator import Narrator


class Stop(NamedTuple):
    step: int
    debugger: Callable[[], Any]


class Stopping(Narrator):
    """At the first line of the user's that runs in that step, or after it."""

    def __init__(self, stop: Stop) -> None:
        super().__init__()
        self._stop: Stop | None = stop

    def run_begins(self, run: Run) -> None:
        super().run_begins(run)
        run.tracer.add(self._on_event)
        run.tracer.follow()

    def _on_event(self, frame: FrameType, event: str, argument: object) -> Any:
        if (stop := self._stop) is None or not is_users(frame):
            return None
        if event != "line" or self.run.steps < stop.step:
            return self._on_event
        self._stop, debugger = None, stop.debugger()
        debugger.set_trace(frame)
        debugger.set_step()
        return debugger.trace_dispatch(frame, event, argument)
