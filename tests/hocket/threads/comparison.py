"""Compares proofs of generated programs with real threads, and with a search that omits nothing.

python -m tests.hocket.threads.comparison [FIRST] LAST
"""

import sys
import time
from collections import Counter
from random import Random
from unittest import mock

import hocket
from hocket._search.proof.course import Course
from tests.hocket.threads.programs import source_of

REAL_RUNS, MOST_RUNS, MOST_UNREDUCED_RUNS = 60, 1_500, 400


def load(source):
    names = {"__name__": "__main__"}
    exec(compile(source, "<generated>", "exec"), names)
    return names


def on_real_threads(source, seed):
    names, rng = load(source), Random(seed)
    names["pause"] = lambda: time.sleep(rng.choice([0, 0, 1e-5, 1e-4, 3e-4])) or 1
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        return {repr(names["main"]()) for _ in range(REAL_RUNS)}
    finally:
        sys.setswitchinterval(usual)


def prove(source, runs):
    return hocket.prove(load(source)["main"], runs=runs, seed=1, out=None, plain=False)


def unreduced(source):
    """Its outcomes so far, from every schedule at the same switch points."""
    among_threads = Course.among_threads
    with mock.patch.object(
        Course, "among_threads", lambda *given: among_threads(*given[:3], False)
    ):
        return prove(source, MOST_UNREDUCED_RUNS).outcomes.keys()


def sampled(source):
    """One of these runs in 16 switches at any point, whether a race was found there or not."""
    return hocket.explore(load(source)["main"], runs=200, seed=1, out=None).outcomes.keys()


def compare(seeds, thoroughly=False):
    totals, differences = Counter(), []
    for seed in seeds:
        proof = prove(source := source_of(seed), MOST_RUNS)
        if proof.verdict != "proved":
            totals["unfinished"] += 1
            if not proof.message.startswith("Stopped at the budget. 1,"):
                differences.append((seed, proof.report()))
            continue
        real = on_real_threads(source, seed)
        others = {*unreduced(source), *sampled(source)} if thoroughly else set()
        totals.update(proved=1, outcomes=len(proof.outcomes), real=len(real), runs=proof.runs)
        if lacking := (real | others) - proof.outcomes.keys():
            differences.append((seed, "real" if lacking & real else "simulated", min(lacking)))
    return totals, differences


if __name__ == "__main__":
    numbers = [int(it) for it in sys.argv[1:] if it.isdigit()]
    totals, differences = compare(range(*numbers), "thoroughly" in sys.argv)
    print(dict(totals), *differences, sep="\n")
