"""Does work whose runs must all start from the same state, at little cost to each run."""

from collections.abc import Callable
from typing import TypeVar

import attrs

from hocket._data.errors import Refused
from hocket._execute.determinism import NotDeterministic
from hocket._execute.harness import Harness
from hocket._state.leftovers import CannotUndo, Stale

T = TypeVar("T")


def from_fresh_state(harness: Harness, work: Callable[[Harness], T]) -> T:
    """Starts `work` again if a change is found too late, so `leftovers` may `check_lazily`."""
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
                    leftovers.check_eagerly()  # Runs may have made a change, and reversed it.
                    raise Stale from None
                if difference is None or leftovers.found_eagerly:
                    raise
                raise difference from None
            leftovers.confirm()
            if difference is not None and not leftovers.found_eagerly:
                raise difference
            return answer
        except Stale:
            harness = attrs.evolve(harness, focused=False, rehearsal=None, rehearsal_extents=None)
