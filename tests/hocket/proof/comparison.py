"""Compares the searches that reduce, merge, or do both, with the one that does neither.

`python -m tests.hocket.proof.comparison 20000` does so for that many generated programs.
"""

import sys
from collections import Counter
from functools import partial

from hypothesis import HealthCheck, Phase, given, seed, settings

from hocket._engine import leaves
from hocket._execute.determinism import rehearse
from hocket._execute.harness import open_harness
from hocket._execute.sampler import Sampler
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.proof.contention import Contention
from hocket._search.proof.coverage import Coverage
from hocket._search.proof.dpor import Dpor
from hocket._search.proof.exhaustive import Exhaustive
from hocket._search.proof.merging import Merging
from tests.hocket.proof.generation import programs
from tests.hocket.proof.interpreter import interpret


class Endings(Coverage):
    """Keeps how every run ended, in more detail than a tally does."""

    def __init__(self):
        super().__init__()
        self.endings = set()

    def run(self, *args, **options):
        run = super().run(*args, **options)
        self.note(run.ending)
        return run

    def note(self, ending):
        if ending.kind != "abandoned":
            errors = leaves(ending.error) if ending.error else ()
            self.endings.add((ending.signature, ending.message, *map(str, errors)))

    def walk(self, walk, harness, most_runs):
        while not walk.finished and self.tally.runs < most_runs:
            walk.run_next(harness, self)
        return walk.finished


SEARCHES = {
    "reduced": Dpor,
    "merging": Merging,
    "reduced merging": lambda: Merging(Contention()),
    "resting": lambda: Dpor(details=frozenset()),  # Last, when all that counts has been seen.
}


def compare(program, most_runs=1_500, reduce=None, searches=tuple(SEARCHES)):
    """Returns "equal", or "subset" if the unreduced search was too long to finish."""
    target = Target("generated", program if callable(program) else partial(interpret, program))
    found, unreduced = {}, Endings()
    with open_harness(target, Settings(seed=1, faults="cancel", out=None)) as harness:
        rehearse(harness)
        for name in searches:
            search, endings = SEARCHES[name](), Endings()
            with harness.intercepting(search.reduces):
                if (reduce or Endings.walk)(endings, search, harness, most_runs):
                    found[name] = endings.endings
        if not found:
            return "too large"
        finished = unreduced.walk(Exhaustive(), harness, most_runs)
        sampler = Sampler(harness)
        for number in range(0 if finished else most_runs // 3):
            unreduced.note(sampler.run(number).ending)
    for name, endings in found.items():
        missed = unreduced.endings.union(*found.values()) - endings
        assert not missed, f"{program}: the {name} search missed {min(missed)}"
        assert not finished or endings == unreduced.endings, f"{program}: one was made up"
    return "equal" if finished else "subset"


def compare_generated(examples, sizes, random_seed, most_runs=1_500):
    results = Counter()

    @seed(random_seed)
    @settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs(sizes))
    def check(program):
        results[compare(program, most_runs)] += 1

    check()
    return results


if __name__ == "__main__":
    print(dict(compare_generated(int(sys.argv[1]), sizes=(3, 4, 4, 5, 5, 6), random_seed=1)))
