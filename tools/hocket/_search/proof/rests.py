"""Ends a run of the reduced search at a state of rest that it has been in before.

Reduction and merging go badly together, as sleep sets and races depend on the way to a state. But
where every task is blocked and only the clock can step, nothing sleeps, and no later step can race
an earlier one. So the search from such a state is the same however it was reached.
"""

from collections.abc import Set

from hocket._engine import Run
from hocket._execute.harness import Harness
from hocket._search.proof.graph import Digest


class Rests:
    """Of one run."""

    def __init__(self, harness: Harness, seen: Set[Digest]) -> None:
        self._states, self._seen = harness.states, seen
        self._instant, self._earlier = 0.0, 0
        self.new: list[Digest] = []
        self.references = 0
        self.cut_with: frozenset[str] | None = None  # The details that counted, if it was ended.

    def __getstate__(self) -> dict[str, object]:
        return {it: getattr(self, it) for it in ("new", "references", "cut_with")}

    def reach(self, run: Run) -> None:
        """Counting the rests of an instant keeps a loop of them from seeming to be covered."""
        self._earlier = self._earlier + 1 if run.timers.now == self._instant else 0
        self._instant = run.timers.now

    def is_known(self, run: Run) -> bool:
        states, details = self._states, frozenset(self._states.details)
        if states.hidden_in(run):
            return False
        digest, size, _ = states.of(run, [*run.timers.reading(), self._earlier, *sorted(details)])
        self.references += size
        if digest is None or states.details != details:
            return False
        if digest in self._seen:
            self.cut_with = details
        else:
            self.new.append(digest)
        return digest in self._seen
