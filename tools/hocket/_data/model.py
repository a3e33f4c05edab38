"""The world as a search models it. A trace keeps this, as its schedule needs it."""

from math import ceil
from typing import Literal, NamedTuple

import attrs

from hocket._data.clock import real_seconds, real_time


@attrs.frozen
class Model:
    # That of the trace format. In version 1, time begins at zero and sets keep Python's order. An
    # overdue timer, the shutdown of system tasks and a thread's whole job also take fewer steps.
    # Until version 3, only packets are ever late, and all sets have one order.
    # Until version 4, threads may switch after any call, and not just after a wait has timed out.
    version: int = 4
    ticking: bool = False  # Whether each reading of a clock is later than the last.
    lines: bool = False  # Whether every run switches threads between plain lines.
    no_lines: bool = False  # Whether none does.
    races: tuple[str, ...] = ()  # The sites of data races, where threads are switched too.
    # Whether a step of a proof ends at each switch point, even if nobody else could take one.
    fixed_steps: bool = False
    files: bool = False  # Whether a proof too switches threads at calls on files.
    collects: bool = False  # Whether a run whose memory grows has its cyclic garbage collected.
    # What `time.time` and `time.monotonic` give as a run begins. Zero stands for the present.
    wall_clock: float = 0.0
    monotonic: float = 0.0

    @property
    def original(self) -> bool:
        return self.version == 1

    def from_now(self) -> "Model":
        """Runs begin at the real time, or a stamp that was taken on import would lie ahead."""
        wall_clock = self.wall_clock or round_up(real_time.time())
        monotonic = self.monotonic or round_up(real_seconds())
        return attrs.evolve(self, wall_clock=wall_clock, monotonic=monotonic)


def round_up(seconds: float) -> float:
    """To a binary fraction, so that whole seconds are added to it exactly."""
    return ceil(seconds * 1024) / 1024


# Of the other ways that things could have gone: "assumed" ones are outside the model, `prove` only
# samples "sampled" ones, and a "gap" leaves a proof incomplete.
Standing = Literal["assumed", "sampled", "gap"]


class Assumption(NamedTuple):
    text: str
    standing: Standing


Use = tuple[str, bool]  # An instruction, and whether it writes.
Pair = tuple[Use, Use]


class Findings(NamedTuple):
    """The data races of some runs."""

    sites: frozenset[str] = frozenset()  # Where a switch was lacking.
    pairs: frozenset[Pair] = frozenset()
    are_partial: bool = False  # Whether some run could not be watched to its end.

    def union(self, other: "Findings") -> "Findings":
        are_partial = self.are_partial or other.are_partial
        return Findings(self.sites | other.sites, self.pairs | other.pairs, are_partial)
