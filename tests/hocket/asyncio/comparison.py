"""Checks `prove` against real asyncio, in both directions.

All that the real loop does must be among the outcomes of the proof: under `asyncio.run`, and when
I/O, timers and threads' calls are made to arrive at every moment that they could. And the proof
may have no other outcome. `python -m tests.hocket.asyncio.comparison 20000` does so for that many
generated programs.
"""

import asyncio
import sys
import warnings
from collections import Counter
from functools import partial
from math import inf
from random import Random

from hocket._execute.harness import open_harness
from hocket._execute.sampler import Sampler
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._loops import event_loop
from hocket._search.proof.coverage import Coverage
from hocket._search.proof.exhaustive import Exhaustive
from hocket._search.proof.merging import Merging
from tests.hocket.asyncio.programs import LONG, generate, interpret, uses
from tests.hocket.asyncio.steering import Choices, Deadlock, PatientLoop, SteeredLoop

MOST_REAL_RUNS, MOST_RUNS = 100, 1_000


def ending_on(make_loop, program):
    errors = []

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: errors.append(context.get("exception")))
        loop.is_steered = True
        try:
            return await interpret(program)
        finally:
            loop.is_steered = False

    runner = asyncio.Runner(loop_factory=make_loop)
    try:
        ending = repr(runner.run(main()))
    except Deadlock:
        ending = "deadlock"
    failures = [it for it in errors if isinstance(it, Exception)]
    runner.get_loop().is_steered = False
    try:
        runner.close()
    except Deadlock:
        ending = "deadlock"
    failures += [it for it in errors if isinstance(it, Exception) and ending != "deadlock"]
    return "exception" if failures else ending


def on_the_steered_loop(program):
    """Its endings, and whether they are all that there can be."""
    choices, endings, loops = Choices(), set(), []

    def make_loop():
        loops.append(SteeredLoop(choices, program.family))
        return loops[-1]

    while len(loops) < MOST_REAL_RUNS:
        endings.add(ending_on(make_loop, program))
        if not choices.advance():
            return endings, not any(loop.has_an_open_tie for loop in loops)
    return endings, False


class Endings(Coverage):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def run(self, *args, **options):
        return self.note(super().run(*args, **options))

    def note(self, run):
        self.seen.add(run.ending.message if run.ending.kind == "returned" else run.ending.kind)
        return run


def search(harness, algorithms, real, are_all):
    endings = Endings()
    for algorithm in algorithms:
        while not algorithm.finished and endings.tally.runs < MOST_RUNS:
            algorithm.run_next(harness, endings)
            if not are_all and real <= endings.seen:
                return "includes"
    if not algorithm.finished:
        sampler, numbers = Sampler(harness), iter(range(MOST_RUNS))
        while real - endings.seen and (number := next(numbers, None)) is not None:
            endings.note(sampler.run(number))
    if are_all and (invented := endings.seen - real - {"abandoned"}):
        return f"invented {min(invented)}"
    if missed := real - endings.seen:
        return f"missed {min(missed)}" if algorithm.finished else "unfinished"
    return "equal" if algorithm.finished else "includes"


def compare(program, slack=0.1):
    """Returns how each kind of search fared."""
    operations = [it for task in program.tasks for it in task]
    target = Target("generated", partial(interpret, program), loop=event_loop("asyncio"))
    with warnings.catch_warnings(action="ignore"):
        real, are_all = on_the_steered_loop(program)
        if "deadlock" not in real and not uses(operations, lambda _, seconds: seconds == LONG):
            # A busy machine may stall within a step, but not three times alike.
            plain = (ending_on(PatientLoop, program) for _ in range(3))
            if (first := next(plain)) not in real and all(it == first for it in plain):
                real.add(first)
        with open_harness(target, Settings(seed=1, out=None, slack=slack)) as harness:
            bounds = (inf,) if are_all else (1, 2, 3, inf)
            results = [search(harness, map(Exhaustive, bounds), real, are_all)]
            if not (program.family or uses(operations, lambda kind, _: kind == "post")):
                results.append(search(harness, [Merging()], real, are_all))
    return results


def compare_generated(numbers):
    counts = Counter()
    for number in numbers:
        program = generate(Random(number))
        for result in compare(program):
            counts[result.split()[0]] += 1
            if result.startswith(("missed", "invented")):
                print(number, program, result, flush=True)
    return counts


if __name__ == "__main__":
    totals = compare_generated(range(*map(int, sys.argv[1:])))
    print(dict(totals))
    sys.exit(bool(totals["missed"] or totals["invented"]))
