"""What the first few runs of a search teach the strategies about the program."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import attrs

from hocket._data.schedule import MAIN, is_fault, stem
from hocket._engine import Strand, Strands

_UNKNOWN_PATIENCE = 500
_LEAST_PATIENCE = 200

# For each strand that stepped in the explored part of a run, the values of its `steps` there.
Extents = dict[Strand, range]


@attrs.define
class Profile:
    """Counts only the explored part of a run."""

    # The typical length of a run, and the picks after which a strategy stops starving a task.
    steps: int = 0
    patience: int = _UNKNOWN_PATIENCE
    # For each task function, the range of `Strand.steps` at which its tasks can be held back.
    spans: dict[str, range] = attrs.Factory(dict)
    # For each path, its final `Strand.steps`, and the steps below its children from the i-th on.
    work: dict[str, tuple[int, Sequence[int]]] = attrs.Factory(dict)
    # Whether tasks spin while they wait for a timer, so that the clock must move early.
    spins: bool = False
    # For each budget and kind of rare event, how many opportunities each of the first runs had.
    opportunities: dict[str, dict[str, list[int]]] = attrs.Factory(dict)

    @classmethod
    def of(cls, runs: Sequence[Extents]) -> Self:
        if not runs:
            return cls()
        lengths = sorted(sum(map(len, extents.values())) for extents in runs)
        steps = lengths[len(lengths) // 2]
        profile = cls(steps, max(_LEAST_PATIENCE, 2 * lengths[0], steps))
        for extents in runs:
            profile._learn(extents)
        return profile

    def _learn(self, extents: Extents) -> None:
        for strand, extent in extents.items():
            if strand.path == MAIN and extent.start == 0:
                # No other task exists at its first step or its last, so neither can be held back.
                extent = extent[1:-1]
            if not extent:
                continue
            span = self.spans.setdefault(strand.function, extent)
            if span != extent:
                widest = range(min(span.start, extent.start), max(span.stop, extent.stop))
                self.spans[strand.function] = widest
        totals: dict[str, int] = {}
        for strand, extent in reversed(extents.items()):  # Children come before their parents.
            below, total = [], 0
            for child in range(strand.children, 0, -1):
                total += totals.get(f"{stem(strand.path)}.{child}", 0)
                below.append(total)
            self.work[strand.path] = extent.stop, below[::-1]
            totals[strand.path] = len(extent) + total


def extents_of(run: Strands, marked: Sequence[slice]) -> Extents:
    """Reads them from a run that is not yet torn down, given the stretches inside a marker."""
    strands = [strand for strand in run.named.values() if not is_fault(strand.path)]
    if not marked:
        return {strand: range(strand.steps) for strand in strands if strand.steps}
    before = Counter(run.schedule[: marked[0].start])
    inside = Counter(run.schedule[marked[0].start : marked[-1].stop])
    return {
        strand: range(before[strand.path], before[strand.path] + inside[strand.path])
        for strand in strands
        if strand.path in inside
    }
