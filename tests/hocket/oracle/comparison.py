"""Checks that `prove` finds all that real, unpatched Trio does.

`python -m tests.hocket.oracle.comparison 20000` does so for that many generated programs, and
`... 5000 threads` for programs with threads.
"""

import random
import sys
import warnings
from collections import Counter
from contextlib import ExitStack
from functools import partial
from math import inf

import trio
import trio.testing

from hocket._data.model import Findings, Model
from hocket._engine import leaves
from hocket._execute.harness import open_harness
from hocket._execute.sampler import Sampler
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._program import calls
from hocket._search.proof.contention import Contention
from hocket._search.proof.coverage import Coverage
from hocket._search.proof.dpor import Dpor
from hocket._search.proof.exhaustive import Exhaustive
from hocket._search.proof.merging import Merging
from tests.hocket.oracle.programs import UNDECLARED, generate, interpret, uses

SEEDS = 16


class Rescuer(trio.abc.Instrument):
    """Notices a deadlock, which plain Trio would sit in for good, and then cancels everything."""

    def __init__(self):
        self.deadlocked, self._quiet = False, 0

    def before_task_step(self, task):
        self._quiet = 0

    def before_io_wait(self, timeout):
        statistics = trio.lowlevel.current_statistics()
        self._quiet += statistics.seconds_to_next_deadline == inf
        if self._quiet > 3:
            self.deadlocked = True
            for task in list(trio.lowlevel.current_root_task()._runner.tasks):
                if not task.name.startswith("<"):
                    task._cancel_status._scope.cancel()


def failure(error):
    """Trio wraps the crash of a system task, and may add later ones, so only the first counts."""
    while isinstance(error, trio.TrioInternalError):
        error = error.__cause__
    return {repr(leaf) for leaf in leaves(error) if not isinstance(leaf, trio.Cancelled)}


def is_timed(program):
    """Whether its steps must take real time, for a short timeout to strike."""
    return hasattr(program, "tasks") and uses(program, "nap", "rush")


def under_trio(program, threads, interpret=interpret, seeds=SEEDS):
    """Each ending is a set of texts, of which Hocket must show one."""
    endings = set()
    for seed in range(seeds):
        trio._core._run._r.seed(seed)
        calls.Unexplored.choices.seed(seed)
        rescuer = Rescuer()
        clock = trio.testing.MockClock(rate=is_timed(program), autojump_threshold=0)
        options = {} if threads else {"clock": clock, "instruments": [rescuer]}
        sys.setswitchinterval(1e-6 if seed % 2 else 0.005)
        try:
            ending = {repr(trio.run(interpret, program, **options))}
        except (Exception, BaseExceptionGroup, trio.Cancelled) as error:
            ending = failure(error)
        endings.add(frozenset({"deadlock"} if rescuer.deadlocked else ending))
    sys.setswitchinterval(0.005)
    return endings


def shown_by(ending):
    return failure(ending.error) if ending.error else {ending.message, ending.kind}


class Unseen(Coverage):
    def __init__(self, endings):
        super().__init__()
        self.endings = set(endings)

    def run(self, *args, **options):
        return self.note(super().run(*args, **options))

    def note(self, run):
        shown = shown_by(run.ending)
        self.endings = {wanted for wanted in self.endings if wanted.isdisjoint(shown)}
        return run


def search(harness, algorithms, endings, most_runs):
    """Returns "found", "too large", or an ending that a finished search lacks."""
    unseen = Unseen(endings)
    for algorithm in algorithms:
        with harness.intercepting(algorithm.reduces):
            while unseen.endings and not algorithm.finished and unseen.tally.runs < most_runs:
                algorithm.run_next(harness, unseen)
    if not unseen.endings:
        return "found"
    if algorithm.finished:
        return f"missed {sorted(min(unseen.endings, key=sorted))}"
    sampler = Sampler(harness, random_seed=0)
    for number in range(most_runs // 3):
        unseen.note(sampler.run(number))
        if not unseen.endings:
            return "too large, but sampled"
    return "too large"


def by_races(harness, endings, most_runs):
    """The reduction for threads must also reach all that 30 sampled runs do."""
    sampler, known = Sampler(harness, random_seed=0), Findings()
    sampled = (sampler.run(number).ending for number in range(30))
    endings = {*endings, *(frozenset({it.message}) for it in sampled if it.kind == "returned")}
    while True:
        harness.switch_at(known.sites, fixed_steps=True)
        unseen, algorithm = Unseen(endings), Dpor(racing=known.pairs)
        unseen.races = known
        while unseen.endings and unseen.races == known:
            if algorithm.finished:
                return f"missed {sorted(min(unseen.endings, key=sorted))}"
            if (most_runs := most_runs - 1) < 0:
                return "too large"
            algorithm.run_next(harness, unseen)
        if not unseen.endings:
            return "found"
        known = unseen.races


def compare(program, threads=False, most_runs=1_500, model=None, slack=0.1):
    """Returns how each kind of search fared."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        shuffling = vars(trio._core._run)  # Hypothesis turns this on, if it is imported.
        stack.callback(
            shuffling.update,
            _ALLOW_DETERMINISTIC_SCHEDULING=shuffling["_ALLOW_DETERMINISTIC_SCHEDULING"],
        )
        shuffling["_ALLOW_DETERMINISTIC_SCHEDULING"] = False
        endings = under_trio(program, threads)
        target = Target("generated", partial(interpret, program))
        harness = stack.enter_context(
            open_harness(target, Settings(seed=1, out=None, slack=slack, model=model or Model()))
        )
        bounded = [Exhaustive(bound) for bound in (1, 2, 3, inf)]
        results = [search(harness, bounded, endings, most_runs)]
        if not threads:
            results.append("merging: " + search(harness, [Merging()], endings, most_runs))
        # In a program with threads, tasks share `peek` and `poke` without declaring it.
        if not uses(program, *UNDECLARED, "peek", "poke", "call_back", "poke_soon", "start_task"):
            results.append("isolated: " + search(harness, [Dpor()], endings, most_runs))
            if not threads:
                both = [Merging(Contention())]
                results.append("isolated, merging: " + search(harness, both, endings, most_runs))
        if threads:
            results.append("by races: " + by_races(harness, endings, most_runs // 5))
    return results


def compare_generated(numbers, threads, most_runs=1_500):
    """Returns the count of each result, and the programs on which something was missed."""
    counts, missed = Counter(), []
    for number in numbers:
        program = generate(random.Random(number), threads)
        for result in compare(program, threads, most_runs):
            if "missed" in result:
                missed.append((number, program.tasks, result))
                print(*missed[-1], flush=True)
            counts[result.partition(" [")[0]] += 1
    return counts, missed


if __name__ == "__main__":
    totals, differences = compare_generated(range(int(sys.argv[1])), "threads" in sys.argv)
    print(dict(totals))
    sys.exit(bool(differences))
