"""Chance. Each run seeds it, so that the run repeats, but one stream is no proof."""

import random
import sys
from collections.abc import Iterable
from functools import cache
from traceback import walk_stack

from hocket._core import Function, Part, Patches, Run, active


class Chance(Part):
    def install(self, patches: Patches) -> None:
        patches.callback(random.setstate, random.getstate())
        patches.wrap(random.Random, "seed", self._seeding_from_the_run)

    def start(self, run: Run) -> None:
        random.seed(run.random_seed)
        self._makers: list[str] = []  # The package behind each unseeded `random.Random()`.

    def assumes(self, run: Run) -> Iterable[str]:
        if self._makers or random.random() != _first_draw(run.random_seed):
            yield (
                "The program uses the random module, and only one of its streams was covered; "
                "hocket.choose covers every option."
            )

    def _seeding_from_the_run(self, original: Function) -> Function:
        """A `random.Random()` of the program's own would otherwise be seeded by the system."""

        def seed(generator: random.Random, a: object = None, version: int = 2) -> None:
            run = active.run
            if a is None and run is not None:
                frames = (frame for frame, _ in walk_stack(sys._getframe(1)))
                modules = (frame.f_globals.get("__name__", "") for frame in frames)
                maker = next(module for module in modules if module != "random").partition(".")[0]
                if maker not in sys.stdlib_module_names:  # Those of tempfile must differ.
                    # Counted by package, so that one which is imported in mid-run shifts no other.
                    self._makers.append(maker)
                    a = f"{run.random_seed} {self._makers.count(maker)}"
            original(generator, a, version)

        return seed


@cache
def _first_draw(seed: int) -> float:
    return random.Random(seed).random()


PART = Chance()
