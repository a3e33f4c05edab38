"""Compares a search that merges states with one that does not, and with real Trio.

`python -m tests.hocket.proof.hiding_comparison 20000` does so for that many generated programs.
"""

import random
import sys
from collections import Counter
from functools import partial
from itertools import islice

import attrs

from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.proof.exhaustive import Exhaustive
from hocket._search.proof.merging import Merging
from tests.hocket.oracle.comparison import Unseen, under_trio
from tests.hocket.proof.comparison import Endings
from tests.hocket.proof.hiding import Program, generate, interpret

MOST_RUNS = 20_000
BATCH = 50  # Programs for each harness, which takes longer to open than a program to prove.
REAL_RUNS = 4


class Both(Endings):
    def __init__(self, real):
        super().__init__()
        self.real = Unseen(real)

    def run(self, *args, **options):
        return self.real.note(super().run(*args, **options))


def compare_batch(programs):
    """Yields for each program "merged", "nothing to merge" or "opaque", unless they differ."""
    # Under plain Trio, `always` is checked only once and `eventually` never.
    real = [() if it.watch else under_trio(it, False, interpret, REAL_RUNS) for it in programs]
    target = Target("generated", partial(interpret, Program((), ())))
    with open_harness(target, Settings(seed=1, out=None)) as shared:
        details = shared.states.details
        always = set(details)
        for program, endings in zip(programs, real, strict=True):
            harness = attrs.evolve(shared, target=Target("generated", partial(interpret, program)))
            details.intersection_update(always)
            merging, merged, unmerged = Merging(), Both(endings), Endings()
            assert merged.walk(merging, harness, MOST_RUNS), program
            assert unmerged.walk(Exhaustive(), harness, MOST_RUNS), program
            assert merged.endings == unmerged.endings, f"{program}: merging changed the endings"
            assert merged.tally.sometimes.keys() == unmerged.tally.sometimes.keys(), program
            assert not merged.real.endings, f"{program}: merging missed what real Trio shows"
            merges = "merged" if merging.graph.merges else "nothing to merge"
            yield "opaque" if merging.obstacle else merges


def compare_generated(numbers, **families):
    programs, results = (generate(random.Random(n), **families) for n in numbers), Counter()
    while batch := list(islice(programs, BATCH)):
        results.update(compare_batch(batch))
    return results


if __name__ == "__main__":
    print(dict(compare_generated(range(*map(int, sys.argv[1:])))))
