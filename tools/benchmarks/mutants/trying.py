"""Runs the scenarios against one mutant, in a process of its own. No file is changed."""

import importlib
import logging
import multiprocessing
import resource
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from multiprocessing.connection import Connection
from types import CodeType
from typing import Literal
from unittest.mock import patch

import attrs

import hocket
from benchmarks.mutants.making import PACKAGE

FIRST_PASS = 10
"""Most mutants die in a few runs, so every scenario gets these before any gets the rest."""

LEAST_CPU_SECONDS = 10
CPU_SECONDS_PER_RUN = 0.5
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


def try_source(file: str, source: str, runs: int, seed: int, only: Sequence[str] = ()) -> Fate:
    """With `source` in place of the runtime's `file`."""
    for library in LIBRARIES:
        importlib.import_module(library)
    context = multiprocessing.get_context("fork")
    fates, report = context.Pipe(duplex=False)
    process = context.Process(target=_judge, args=(report, file, source, runs, seed, only))
    process.start()
    report.close()
    try:
        fate: Fate = fates.recv()
    except EOFError:
        return Fate("timeout")
    finally:
        process.kill()
        process.join()
    return fate


def _judge(
    report: Connection, file: str, source: str, runs: int, seed: int, only: Sequence[str]
) -> None:
    seconds = LEAST_CPU_SECONDS + int(runs * CPU_SECONDS_PER_RUN)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    logging.disable()
    warnings.simplefilter("ignore")
    try:
        scenarios = _import_with(file, source)
    except Exception:
        report.send(Fate("invalid"))
    else:
        report.send(
            _explore([one for one in scenarios if not only or one.name in only], runs, seed)
        )


def _import_with(file: str, source: str) -> Sequence[hocket.Scenario]:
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


def _explore(scenarios: Sequence[hocket.Scenario], runs: int, seed: int) -> Fate:
    likeliest_first = sorted(scenarios, key=lambda one: not one.name.startswith("generated"))
    fate = Fate("survived")
    for budget in sorted({min(FIRST_PASS, runs), runs}):
        for scenario in likeliest_first:
            result = hocket.explore(scenario, runs=budget, seed=seed, shrink=False, out=None)
            if failure := result.failure:
                by = failure.name if failure.kind == "invariant" else failure.kind
                if failure.kind in ("invariant", "exception", "deadlock"):
                    return Fate("killed", scenario.name, by)
                fate = Fate("timeout", scenario.name, by)
            elif result.verdict != "passed":
                fate = Fate("timeout", scenario.name, result.verdict)
    return fate
