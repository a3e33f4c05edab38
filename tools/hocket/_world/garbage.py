"""Python's collector, which may free a cycle at any moment.

Only finalizers and weak references show when. If a program has any, some sampled runs collect
after a few steps, which their seeds pick.
"""

import gc
from collections.abc import Set

from hocket._data.model import Assumption
from hocket._engine import Part, Patches, RunState
from hocket._world.chance import PrivateRandom

_SHOW_IT = frozenset(
    {"__del__", "weakref", "finalize", "WeakMethod"}
    | {"WeakSet", "WeakKeyDictionary", "WeakValueDictionary"}
)
_SHARE_OF_RUNS = 8
_SPACING = 1.5  # Each collection takes milliseconds, so they thin out in a long run.


class Garbage(Part):
    def install(self, patches: Patches) -> None:
        self._shows = False

    def notice(self, own_names: Set[str]) -> None:
        """Given those that the program's own code has."""
        self._shows = not own_names.isdisjoint(_SHOW_IT)

    def start(self, run: RunState) -> None:
        if not self._shows or run.control.model.version < 3:
            return
        text = "garbage: no cycle is freed in mid-run, and collections between steps are sampled"
        run.control.assumes.setdefault("garbage", Assumption(text, "sampled"))
        if run.random_seed % _SHARE_OF_RUNS != _SHARE_OF_RUNS - 1:
            return
        rng, due = PrivateRandom(run.random_seed), 0.0

        def collect() -> None:
            nonlocal due
            if run.steps >= due and run.ending is None:
                due = run.steps * (1 + _SPACING * rng.random())
                gc.collect()

        gc.collect()  # What earlier runs have left.
        run.after_each_step, run.slow_path = (*run.after_each_step, collect), True


PART = Garbage()
