"""Runs and CPU time to the first failure, for each strategy and each peer."""

import gc
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from math import inf
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.programs import on_asyncio, races, sctbench
from hocket import Refused, explore, sweep
from hocket._data.clock import cpu_seconds_with_children
from hocket._execute.targets import scenarios

_LEAST_SEEDS = 3
_SLOW_SECONDS = 0.3  # A report that always takes longer gets only the least seeds.
_LONG_RUNS = 200  # The most that are made of a program which takes hundreds of steps.
_COMPARED = ("auto", "detangle")


class Case(NamedTuple):
    name: str
    target: Any
    flaw: str | None = None
    faults: tuple[str, ...] = ()
    most_runs: int = sys.maxsize

    @property
    def options(self) -> dict[str, Any]:
        return {"faults": self.faults, "loop": "asyncio"} if self.faults else {}


class Trial(NamedTuple):
    runs: float
    seconds: float  # From the call to the end of the first run that failed.


class Budget(NamedTuple):
    seeds: int
    runs: int
    seconds_per_cell: float  # A slow tool gets fewer seeds.


MISS = Trial(inf, inf)
Tool = Callable[[Case, int, int], Trial]
Trials = dict[tuple[str, str], list[Trial]]  # By case and tool.


def programs(loop: str = "trio") -> Iterator[Case]:
    """On asyncio their `sleep(0)` stands for I/O, so tasks may lag there."""
    module, faults = (races, ()) if loop == "trio" else (on_asyncio, ("lag",))
    library = sctbench.Trio if loop == "trio" else sctbench.Asyncio
    for name in ("lost_update", "starved", "reorder", "lock_order"):
        yield Case(name, getattr(module, name), faults=faults)
    ports: Mapping[str, Any] = sctbench.PROGRAMS
    for name, program in ports.items():
        case = Case(name, partial(program, library), faults=faults)
        yield case._replace(most_runs=_LONG_RUNS) if name == "twostage_100" else case


def flaws() -> Iterator[Case]:
    """Each flaw once, in the first scenario that lists it."""
    cases: dict[str, Case] = {}
    for scenario in scenarios().values():
        for flaw in scenario.flaws:
            cases.setdefault(flaw.name, Case(flaw.name, scenario, flaw.name, (), _LONG_RUNS))
    yield from cases.values()


def hocket_trial(strategy: str, case: Case, seed: int, runs: int) -> Trial:
    """A sweep of one cell, since the tools take turns."""
    options: dict[str, Any] = {"flaws": case.flaw, "strategies": strategy, "seeds": seed}
    (row,) = sweep(case.target, runs=runs, keep_going=False, **options, **case.options)
    if row["verdict"] == "refused":
        raise Refused(row["message"])
    if row["first_failure"] is None:
        return MISS
    return Trial(row["first_failure"], row["cpu_seconds_to_failure"])


def detangle_trial(case: Case, seed: int, runs: int) -> Trial:
    import detangle

    watch = peers.Stopwatch(case.target)
    started = cpu_seconds_with_children()
    try:
        peers.with_detangle(watch.on_asyncio, runs, seed)
    except detangle.BugFound as found:
        # Its report begins by replaying the failure, which marks the end of its search.
        taken = found.report.runs
        return Trial(taken, watch.starts[taken] - started)
    return MISS


def trio_trial(
    repeat: Callable[[peers.Program, int, int], None], case: Case, seed: int, runs: int
) -> Trial:
    watch = peers.Stopwatch(case.target)
    started = cpu_seconds_with_children()
    with suppress(ExceptionGroup):
        repeat(watch.on_trio, runs, seed)
    if watch.failure is None:
        return MISS
    taken, failed_at = watch.failure
    return Trial(taken, failed_at - started)


PEERS: dict[str, Tool] = {
    "hypothesis": partial(trio_trial, peers.with_hypothesis),
    "trio.run": partial(trio_trial, peers.with_trio),
}


def strategy_tools(strategies: Sequence[str]) -> dict[str, Tool]:
    return {strategy: partial(hocket_trial, strategy) for strategy in strategies}


def try_all(cases: Sequence[Case], tools: Mapping[str, Tool], budget: Budget) -> Trials:
    trials: Trials = {(case.name, name): [] for case in cases for name in tools}
    for case in cases:
        spent = dict.fromkeys(tools, 0.0)
        for name, tool in tools.items():
            if name in _COMPARED:
                tool(case, 0, 1)  # Fills caches.
        for seed in range(budget.seeds):
            for name, tool in tools.items():
                taken = trials[case.name, name]
                if spent[name] > budget.seconds_per_cell and _has_had_enough(name, case, taken):
                    continue
                gc.collect(1)
                started = cpu_seconds_with_children()
                taken.append(tool(case, seed, min(budget.runs, case.most_runs)))
                spent[name] += cpu_seconds_with_children() - started
    return trials


def _has_had_enough(tool: str, case: Case, taken: list[Trial]) -> bool:
    misses = taken.count(MISS)
    if tool not in _COMPARED:
        return misses > 0 or len(taken) >= _LEAST_SEEDS
    return misses >= _LEAST_SEEDS or (case.flaw is not None and len(taken) >= _LEAST_SEEDS)


def figures(trials: Trials, what: str) -> Iterator[Figure]:
    for (case, tool), taken in trials.items():
        yield Figure.of(f"Runs to the first failure: {what}", case, tool, (t.runs for t in taken))
    for (case, tool), taken in trials.items():
        times = (1000 * trial.seconds for trial in taken)
        yield Figure.of(f"CPU ms to the first failure: {what}", case, tool, times)
    cases = [case for case, tool in trials if tool == "detangle" and (case, "auto") in trials]
    seconds = {key: [trial.seconds for trial in taken] for key, taken in trials.items()}
    yield from _wins("the first failure", cases, seconds)


def _wins(
    until: str, cases: Sequence[str], seconds: Mapping[tuple[str, str], Sequence[float]]
) -> Iterator[Figure]:
    wins = [median(seconds[case, "auto"]) < median(seconds[case, "detangle"]) for case in cases]
    if wins:
        share = [100 * sum(wins) / len(wins)]
        yield Figure.of("Programs on which Hocket is sooner than detangle, %", until, "auto", share)


def hocket_report(case: Case, seed: int, runs: int, folder: str | None) -> str | None:
    options = {"seed": seed, "runs": runs, "shrink": folder is not None, **case.options}
    result = explore(case.target, out=folder, **options)
    return result.report() if result.failure else None


def detangle_report(case: Case, seed: int, runs: int, folder: str | None) -> str | None:
    import detangle

    shrink = folder is not None
    try:
        detangle.explore(case.target, seed=seed, runs=runs, shrink=shrink, database=folder or False)
    except detangle.BugFound as found:
        return str(found)
    return None


def reports(cases: Sequence[Case], seeds: int, runs: int) -> Iterator[Figure]:
    """Each tool's public call, up to its text: bare, then shrinking and saving as by default."""
    tools = {"auto": hocket_report, "detangle": detangle_report}
    for until, is_full in (("an unshrunk report", False), ("a shrunk and saved report", True)):
        seconds: dict[tuple[str, str], list[float]] = {}
        for case, seed, name in product(cases, (0, *range(seeds)), tools):
            warm, taken = (case.name, name) in seconds, seconds.setdefault((case.name, name), [])
            if len(taken) == _LEAST_SEEDS and min(taken) > _SLOW_SECONDS:
                continue
            with TemporaryDirectory() as folder:  # Or detangle would start from a saved failure.
                gc.collect(1)
                started = cpu_seconds_with_children()
                text = tools[name](
                    case, seed, min(runs, case.most_runs), folder if is_full else None
                )
                if warm:
                    taken.append(cpu_seconds_with_children() - started if text else inf)
        for (case_name, name), taken in seconds.items():
            yield Figure.of(f"CPU ms to {until}", case_name, name, (1000 * it for it in taken))
        yield from _wins(until, [case.name for case in cases], seconds)
