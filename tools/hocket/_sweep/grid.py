"""The cells of a sweep, checked before any is run."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, product
from typing import Any, TypeVar

import attrs

from hocket._data.errors import Refused
from hocket._data.text import describe, unknown
from hocket._engine import RoundRobin
from hocket._execute.confining import confined
from hocket._execute.harness import Harness
from hocket._execute.settings import Settings
from hocket._execute.targets import (
    Target,
    TargetLike,
    converted,
    find,
    has_flaw,
    portfolio,
    program_of,
    resolve,
)
from hocket._program.scenario import Parameter, Scenario, defaults
from hocket._sweep.provenance import fingerprint
from hocket.strategies import Strategy

T = TypeVar("T")
StrategyLike = str | type[Strategy]

MOST_CELLS = 100_000
MOST_RUNS = 10**9
MOST_SECONDS = 365 * 24 * 3_600
NO_FLAW, EVERY_FLAW = "none", "all"
PROVE, PROVE_ISOLATED = "prove", "prove --isolated"  # In place of a strategy.
_MOST_PROBES = 200


@attrs.frozen(kw_only=True)
class CellOptions:
    """The options of `explore` that are the same for every cell."""

    runs: int | None
    seconds: float | None
    faults: tuple[str, ...]
    slack: float
    max_steps: int
    step_seconds: float
    allow: tuple[str, ...]
    keep_going: bool

    @classmethod
    def of(cls, settings: Settings) -> "CellOptions":
        return cls(**{name: getattr(settings, name) for name in attrs.fields_dict(cls)})


@attrs.frozen(eq=False)
class Cell:
    """One search. `target.parameters` has the defaults too."""

    target: Target
    strategy: StrategyLike
    seed: int
    budget: CellOptions
    code: str = ""  # A digest of the target's and the strategy's source.

    @property
    def strategy_name(self) -> str:
        return name_of_strategy(self.strategy)

    @property
    def proves(self) -> bool:
        return self.strategy in (PROVE, PROVE_ISOLATED)


def name_of_strategy(strategy: StrategyLike) -> str:
    return strategy if isinstance(strategy, str) else strategy.__name__


def axis(name: str, given: T | Iterable[T]) -> list[T]:
    """One value or many, of which an endless supply is not read to its end."""
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    values: list[Any] = list(islice(given, MOST_CELLS + 1)) if several else [given]  # type: ignore[arg-type]
    if not values:
        raise Refused(f"The sweep has no {name}.")
    if len(values) > MOST_CELLS:
        raise Refused(f"There are more {name} than the {MOST_CELLS:,} cells that a sweep may have.")
    return values


def cells_of(
    targets: list[TargetLike],
    flaws: list[str | None],
    strategies: list[StrategyLike],
    seeds: list[int],
    parameters: Mapping[str, list[Parameter]],
    budget: CellOptions,
    loop: str | None = None,
) -> list[Cell]:
    """A flaw or a parameter applies to the targets that have it. Seeds vary fastest."""
    seeds = list(dict.fromkeys(map(_checked_seed, seeds)))
    classes = {
        it: () if it in (PROVE, PROVE_ISOLATED) else portfolio(it) for it in _distinct(strategies)
    }
    _check_names("strategies", map(name_of_strategy, classes))
    variants = _variants(_distinct(targets), flaws, loop)
    axes = [_parameter_axes(variant, found, parameters) for variant, found in variants]
    known = [name for each in axes for name in each]
    for name in parameters:
        if name not in known:
            raise Refused(unknown("parameter", name, dict.fromkeys(known)))
    settings = sum(math.prod(map(len, each.values())) for each in axes)
    _check_size(settings * len(classes) * len(seeds), budget)
    cells = []
    for (variant, found), each in zip(variants, axes, strict=True):
        source = found.program if isinstance(found, Scenario) else found
        codes = {
            strategy: fingerprint(source, variant.flaw and variant.program, *kinds)
            for strategy, kinds in classes.items()
        }
        for values in product(*each.values()):
            chosen = dict(zip(each, values, strict=True))
            changed = {name: value for name, value in chosen.items() if name in parameters}
            program = program_of(variant.name, found, variant.flaw, changed)
            target = attrs.evolve(variant, program=program, parameters=chosen)
            cells += [Cell(target, s, seed, budget, codes[s]) for s in classes for seed in seeds]
    return cells


def probe(cells: list[Cell]) -> None:
    """Takes one step of each program, in which a scenario rejects parameters that make no sense."""
    targets = list({id(cell.target): cell.target for cell in cells}.values())
    targets = [target for target in targets if target.parameters]
    if len(targets) > _MOST_PROBES:
        targets = [*targets[: _MOST_PROBES // 2], *targets[-_MOST_PROBES // 2 :]]
    for target in targets:
        if reason := _rejection(target):
            values = ", ".join(f"{key}={describe(it)}" for key, it in target.parameters.items())
            raise Refused(f"{target.name} with {values}: {reason}")


def _rejection(target: Target) -> Refused | None:
    """The program's own refusal. Any other is that cell's result."""

    def take_a_step(harness: Harness) -> Refused | None:
        try:
            harness.run(RoundRobin(), 0, 1)
        except Refused as refusal:
            return refusal if harness.control.refusal is None else None
        return None

    with suppress(Refused):
        return confined(target, Settings(seed=0, out=None), take_a_step)
    return None


def _distinct(values: list[T]) -> list[T]:
    return list({it if isinstance(it, str) else id(it): it for it in values}.values())


def _check_names(what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise Refused(f"Two {what} are called {name!r}, so their rows could not be told apart.")
        seen.add(name)


def _checked_seed(seed: object) -> int:
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise Refused(f"A seed must be a whole number, not {describe(seed)}.")
    return int(seed.__index__())


def _variants(
    targets: list[TargetLike], flaws: list[str | None], loop: str | None
) -> list[tuple[Target, Any]]:
    """Each target with each of its flaws that was asked for, and the object that it names."""
    variants = []
    known: dict[str, None] = {}
    _check_names("targets", (resolve(target).name for target in targets))
    for target in targets:
        found = find(target) if isinstance(target, str) else target
        own = [flaw.name for flaw in found.flaws] if isinstance(found, Scenario) else []
        known |= dict.fromkeys(own)
        if not (applying := dict.fromkeys(_applying(flaws, found, own))):
            name = resolve(target).name
            raise Refused(f"{name}: {unknown('flaw', str(flaws[0]), own)}")
        variants += [(resolve(target, flaw, loop=loop), found) for flaw in applying]
    for flaw in flaws:
        if flaw not in (None, NO_FLAW, EVERY_FLAW, *(variant.flaw for variant, _ in variants)):
            raise Refused(unknown("flaw", str(flaw), known))
    return variants


def _applying(flaws: list[str | None], found: object, own: list[str]) -> Iterator[str | None]:
    for flaw in flaws:
        if isinstance(found, Scenario) and has_flaw(found, flaw):
            yield flaw
        elif flaw == EVERY_FLAW:
            yield from own
        elif flaw in (None, NO_FLAW):
            yield None


def _parameter_axes(
    target: Target, found: object, given: Mapping[str, list[Parameter]]
) -> dict[str, list[Parameter]]:
    """Those of a scenario's `build` are columns only if they are asked for."""
    own = defaults(target.program)
    axes = {}
    for name, default in (found.parameters if isinstance(found, Scenario) else own).items():
        values = [converted(name, value, type(default)) for value in given.get(name, ())]
        for value in values:
            if isinstance(value, float) and math.isnan(value):
                raise Refused(f"{name} must be a number, not nan.")
        if values or name in own:
            axes[name] = list(dict.fromkeys(values)) or [default]
    return axes


def _check_size(cells: int, budget: CellOptions) -> None:
    if cells > MOST_CELLS:
        raise Refused(f"The grid has {cells:,} cells, and a sweep may have {MOST_CELLS:,}.")
    if budget.seconds is not None:
        if cells * budget.seconds > MOST_SECONDS:
            raise Refused(f"{cells:,} cells of {budget.seconds:g} s would take more than a year.")
    elif (runs := cells * (budget.runs or 0)) > MOST_RUNS:
        raise Refused(f"The grid needs {runs:,} runs, and a sweep may make {MOST_RUNS:,}.")
