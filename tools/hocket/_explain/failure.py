"""One distinct failure, as a search reports it."""

from pathlib import Path
from typing import Any

import attrs

from hocket._data.trace import Trace


@attrs.frozen
class Failure:
    """One distinct failure. `hocket.replay(failure.trace)` runs it again."""

    kind: str  #: "exception", "invariant", "deadlock" or "livelock".
    name: str  #: The invariant, or the exception's type.
    message: str
    count: int  #: The runs that failed in this way.
    trace: Path | None  #: None if traces are not being saved.
    details: Trace = attrs.field(repr=False)
    #: A copy of the exception. The variables of its frames only show as the real ones did.
    error: BaseException | None = attrs.field(default=None, repr=False, eq=False)
    allowed: tuple[str, ...] = attrs.field(default=(), repr=False)  #: What a replay must `allow`.
    #: Whether a run under plain `trio.run` failed in this way. None if none was made.
    reached_plainly: bool | None = attrs.field(default=None, repr=False, eq=False)

    def to_json(self, runs: int) -> dict[str, Any]:
        details = self.details
        return {
            "kind": self.kind,
            "name": self.name,
            "message": self.message,
            "trace": self.trace and str(self.trace),
            "count": self.count,
            "rate": self.count / max(runs, 1),
            "steps": details.story.length,
            "switches": details.story.switches,
            "faults": details.story.faults,
            "delay": details.story.delay,
            "parts_at": details.deciding_step,
            "reached_by_trio": False
            if details.trio_runs and not details.trio_failures
            else self.reached_plainly,
        }
