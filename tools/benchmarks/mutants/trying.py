"""Runs the scenarios against one mutant, in a process of its own. No file is changed."""

import importlib
import itertools
import logging
import multiprocessing
import resource
import sys
import warnings
from collections.abc import Callable, Collection, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Literal, TypeVar
from unittest.mock import patch

import attrs
import coverage

from benchmarks.mutants.making import PACKAGE
from hocket import Scenario, explore

T = TypeVar("T")

FIRST_PASS = 15
"""Most mutants die in a few runs, so every scenario gets these before any gets the rest."""

LEAST_CPU_SECONDS = 10
CPU_SECONDS_PER_RUN = 1.0
MEMORY_BYTES = 2 << 30

# Loaded once for all the processes. The runtime is not, as each has its own version of it.
LIBRARIES = ("cattrs.preconf.json", "filelock", "trio.testing")


@attrs.frozen
class Fate:
    verdict: Literal["killed", "survived", "timeout", "invalid"]
    """Only `killed` is a kill. An `invalid` mutant cannot even be imported."""
    scenario: str = ""
    by: str = ""
    """The invariant, or else the kind of failure, such as `exception`."""


Reached = dict[str, set[tuple[str, int]]]
"""The lines of the runtime's files that each scenario runs."""


def try_source(file: str, source: str, runs: int, seed: int, scenarios: Collection[str]) -> Fate:
    """With `source` in place of the runtime's `file`."""

    def judge() -> Fate:
        seconds = LEAST_CPU_SECONDS + int(runs * CPU_SECONDS_PER_RUN)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        try:
            catalogue = _import_with(file, source)
        except Exception:
            return Fate("invalid")
        return _explore([one for one in catalogue if one.name in scenarios], runs, seed)

    return _in_a_process(judge) or Fate("timeout")


def try_unchanged(runs: int, seed: int) -> Reached | None:
    """None unless every scenario passes. One that never reaches a change cannot notice it."""

    def measure() -> Reached | None:
        from hocket_scenarios.catalogue import RUNTIME_SCENARIOS

        reached: Reached = {}
        for scenario in RUNTIME_SCENARIOS:
            tracer = coverage.Coverage(data_file=None, include=[f"{PACKAGE}/*"], config_file=False)
            with tracer.collect():
                result = explore(scenario, runs=runs, seed=seed, shrink=False, out=None)
            if result.verdict != "passed":
                print(result.report(), file=sys.stderr)
                return None
            data = tracer.get_data()
            reached[scenario.name] = {
                (Path(path).relative_to(PACKAGE).as_posix(), line)
                for path in data.measured_files()
                for line in data.lines(path) or ()
            }
        return reached

    return _in_a_process(measure)


def _in_a_process(work: Callable[[], T]) -> T | None:
    """None if it dies, as it does at its limit of CPU time."""

    def quietly() -> None:
        logging.disable()
        warnings.simplefilter("ignore")
        report.send(work())

    for library in LIBRARIES:
        importlib.import_module(library)
    context = multiprocessing.get_context("fork")
    reports, report = context.Pipe(duplex=False)
    process = context.Process(target=quietly)
    process.start()
    report.close()
    try:
        result: T = reports.recv()
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()
    return result


def _import_with(file: str, source: str) -> Sequence[Scenario]:
    get_code = SourceFileLoader.get_code

    def get_mutant(loader: SourceFileLoader, name: str) -> CodeType | None:
        if PACKAGE.joinpath(file).samefile(loader.path):
            used.append(name)
            return compile(source, loader.path, "exec", dont_inherit=True)
        return get_code(loader, name)

    used: list[str] = []
    for name in [name for name in sys.modules if name.startswith("hocket_")]:
        del sys.modules[name]
    with patch.object(SourceFileLoader, "get_code", get_mutant):
        from hocket_scenarios.catalogue import RUNTIME_SCENARIOS
    if not used:
        raise ImportError(f"the scenarios do not import {PACKAGE / file}")
    return RUNTIME_SCENARIOS


def _explore(scenarios: Sequence[Scenario], runs: int, seed: int) -> Fate:
    likeliest_first = sorted(
        scenarios, key=lambda one: (one.name != "store-traffic", "generated" not in one.name)
    )
    budgets = sorted({min(FIRST_PASS, runs), runs})
    fate = Fate("survived")
    for budget, scenario in itertools.product(budgets, likeliest_first):
        result = explore(scenario, runs=budget, seed=seed, shrink=False, out=None)
        if failure := result.failure:
            # A livelock is a state that recurred. A run that is merely long is `incomplete`.
            by = failure.name if failure.kind == "invariant" else failure.kind
            return Fate("killed", scenario.name, by)
        if result.crashed:  # As at its limit of CPU time.
            return Fate("timeout")
        if result.verdict != "passed":
            fate = Fate("timeout", scenario.name, result.verdict)
    return fate
