"""What the first few runs of a search teach the strategies about the program."""

from statistics import median_high

import attrs

from hocket.engine.run import Run
from hocket.engine.strand import Scheduler, Strand

_UNKNOWN_PATIENCE = 500
_LEAST_PATIENCE = 200


@attrs.define
class Profile:
    """Counts only the explored part of a run. It is empty during the first run."""

    # The typical length of a run, and the picks after which a strategy stops starving a task.
    steps: int = 0
    patience: int = _UNKNOWN_PATIENCE
    # For each task function, the range of `Strand.steps` over which its tasks were picked.
    spans: dict[str, range] = attrs.Factory(dict)
    # For each path, its final `Strand.steps`, and the steps below its children from the i-th on.
    last_step: dict[str, int] = attrs.Factory(dict)
    steps_below: dict[str, list[int]] = attrs.Factory(dict)
    # Whether tasks spin while they wait for a timer, so that the clock must be hurried.
    spins: bool = False
    _lengths: list[int] = attrs.Factory(list)

    def learn(self, picks: list[tuple[Strand, int]]) -> None:
        self._lengths.append(len(picks))
        self.steps = median_high(self._lengths)
        self.patience = max(_LEAST_PATIENCE, 2 * min(self._lengths), self.steps)
        totals: dict[str, int] = {}
        for strand, step in picks:
            span = self.spans.get(strand.function, range(step, step))
            self.spans[strand.function] = range(min(span.start, step), max(span.stop, step + 1))
            self.last_step[strand.path] = step + 1
            totals[strand.path] = totals.get(strand.path, 0) + 1
        self._learn_tree(totals, {strand.path: strand.children for strand, _ in picks})

    def _learn_tree(self, totals: dict[str, int], children: dict[str, int]) -> None:
        for path in sorted(children, key=len, reverse=True):
            below = [0]
            for child in range(children[path], 0, -1):
                below.append(below[-1] + totals.get(f"{path}.{child}", 0))
            self.steps_below[path] = below[::-1]
            totals[path] += below[-1]


class Profiling(Scheduler):
    """Notes each pick of another scheduler."""

    def __init__(self, inner: Scheduler) -> None:
        self._inner = inner
        self.picks: list[tuple[Strand, int]] = []

    def start(self, run: Run) -> None:
        self._inner.start(run)

    def pick(self, woken: list[Strand]) -> Strand | None:
        strand = self._inner.pick(woken)
        if strand is not None:
            self.picks.append((strand, strand.steps))
        return strand

    def choose(self, options: int) -> int:
        return self._inner.choose(options)
