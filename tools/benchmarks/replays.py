"""Checks that saved traces replay step for step in new processes, under other hash seeds.

Run from the checkout: python -m tools.benchmarks.replays [--traces 1000] [--threads]
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hocket
from hocket._data import trace
from hocket.strategies import STRATEGIES

PROGRAMS = Path(__file__).parent / "programs"
TRACES_PER_PROCESS = 25


def searches(threads: bool) -> Iterator[dict[str, Any]]:
    crowd, races = PROGRAMS / "crowd.py", PROGRAMS / "races.py"
    cases: list[dict[str, Any]] = [
        {"target": f"{crowd}:crowd"},
        {"target": f"{crowd}:crowd", "faults": "cancel,timers"},
        {"target": f"{races}:patient_timeout", "faults": "timers"},
        *({"target": f"{races}:{name}"} for name in ("lost_update", "starved", "lock_order")),
        {"target": "concurrent-resume", "flaw": "double-load"},
        {"target": "evict-pending-mail", "flaw": "unpinned-eviction"},
    ]
    if threads:
        names = ("threads.py:pipeline", "threads.py:transfers", "speed.py:jobs", "crowd.py:crowd")
        faults = ("", "lines", "timers")
        cases = [{"target": f"{PROGRAMS}/{name}", "faults": f} for name in names for f in faults]
    strategies = list(STRATEGIES)
    for seed in itertools.count():
        for case in cases:
            yield case | {"seed": seed, "strategy": strategies[seed % len(strategies)]}


def record(wanted: int, folder: Path, threads: bool = False) -> list[Path]:
    paths: list[Path] = []
    remaining = searches(threads)
    while len(paths) < wanted:
        result = hocket.explore(
            **next(remaining), runs=10, keep_going=True, shrink=False, save_passing=True, out=folder
        )
        if result.verdict == "refused":
            raise RuntimeError(result.report())
        saved = [result.passing_trace, *(failure.trace for failure in result.failures)]
        paths += filter(None, saved)
    return paths[:wanted]


def replays_exactly(path: str) -> bool:
    """Every step, with its source line and the values that it sent, and the ending."""
    return hocket.replay(path).replayed == trace.read(path).story


def mismatches(paths: list[Path]) -> list[str]:
    found = []
    for start in range(0, len(paths), TRACES_PER_PROCESS):
        batch = paths[start : start + TRACES_PER_PROCESS]
        child = subprocess.run(
            [sys.executable, "-m", "tools.benchmarks.replays", "--check", *batch],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": str(start + 1)},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        found += child.stdout.splitlines()
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=1_000)
    parser.add_argument("--threads", action="store_true", help="use only programs with threads")
    parser.add_argument("--check", nargs="+", help="print those of these traces that differ")
    options = parser.parse_args()
    if options.check:
        for path in itertools.filterfalse(replays_exactly, options.check):
            print(path)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        paths = record(options.traces, Path(folder), options.threads)
        endings = Counter(trace.read(path).story.end.kind for path in paths)
        different = mismatches(paths)
    print(f"{len(paths) - len(different):,} of {len(paths):,} traces replayed step for step")
    print(", ".join(f"{kind}: {times}" for kind, times in endings.most_common()))
    for path in different:
        print("differs:", Path(path).name)
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main())
