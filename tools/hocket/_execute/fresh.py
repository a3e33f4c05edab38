"""Does work whose runs must all start from the same state, at little cost to each run."""

import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, TypeVar

import attrs

from hocket._core import Line, current_frames, user_line
from hocket._data.errors import Refused
from hocket._execute.determinism import NotDeterministic
from hocket._execute.following import Diverged, follow
from hocket._execute.harness import Harness
from hocket._observe.state.leftovers import CannotUndo, Stale

T = TypeVar("T")


def from_fresh_state(harness: Harness, work: Callable[[Harness], T]) -> T:
    """Starts `work` again if a change is found too late, so `leftovers` may `economise`."""
    leftovers = harness.leftovers
    difference: Refused | None = None  # It stands, unless a look at everything explains it.
    while True:
        try:
            try:
                answer = work(harness)
            except CannotUndo:
                raise
            except Refused as refusal:
                leftovers.confirm()
                if isinstance(refusal, NotDeterministic) and leftovers.skipped:
                    difference = refusal
                    leftovers.be_thorough()  # Runs may have changed something, and changed it back.
                    raise Stale from None
                if difference is None or leftovers.thoroughness_paid:
                    raise
                raise difference from None
            leftovers.confirm()
            if difference is not None and not leftovers.thoroughness_paid:
                raise difference
            return answer
        except Stale:
            harness = attrs.evolve(harness, focused=False, rehearsal=None, rehearsal_extents=None)
        except CannotUndo as change:
            line = _line_that_changes(harness, change) or leftovers.reach.mention_of(change.name)
            raise Refused(change.text(line)) from None


def _line_that_changes(harness: Harness, change: CannotUndo) -> Line | None:
    """Repeats the last run, and looks at the object after each line."""
    found: list[Line | None] = []
    last: Line | None = None

    def trace(frame: FrameType, event: str, _: object) -> Any:
        nonlocal last
        if not found and last is not None and change.saved.has_changed():
            found.append(last)
        if found or frame is getattr(change.saved.object, "gi_frame", None):
            return None
        if event == "line":
            last = user_line(current_frames()) or last
        return trace

    if (run := harness.leftovers.last_run) is None or run.ending is None:
        return None
    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        with suppress(Diverged, Refused):
            follow(harness, run.recording)
    finally:
        sys.settrace(outer)
    with suppress(Refused, Stale):
        harness.leftovers.confirm()
    return found[0] if found else None
