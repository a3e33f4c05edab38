"""Turns what the user named into a program with its flaw and parameters applied."""

import os
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial

import attrs

from hocket._data.errors import Refused
from hocket._data.text import describe, unknown
from hocket._engine import Loop, PlainSetting, Program, globals_of, whose
from hocket._execute.loading import load
from hocket._loops import LOOPS, event_loop
from hocket._loops.choosing import is_plain, loop_of
from hocket._loops.outside import as_a_task
from hocket._program.objects import calling, source
from hocket._program.objects.calling import Calls
from hocket._program.scenario import Parameter, Scenario, defaults, signature
from hocket.strategies import STRATEGIES, Strategy

TargetLike = str | Scenario | Calls | Callable[..., object]
FlawLike = str | Sequence[str] | None
"""Several are a list, or one name with `+` between them."""

CALLS = "@calls"  # A parameter in a trace. No function has one of that name.
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@attrs.frozen
class Target:
    name: str
    program: Program
    reference: str | None = None  # Loads the same target in another process.
    flaw: str | None = None
    parameters: Mapping[str, Parameter] = attrs.Factory(dict)
    sometimes: Sequence[str] = ()
    isolated: bool = False
    test: Mapping[str, str] = attrs.Factory(dict)  # A pytest test's node id and inputs.
    # Objects that outlive a run and that `program` may not lead to, by the name to show the user.
    # Whatever a run changes in them is undone.
    roots: Mapping[str, object] = attrs.Factory(dict)
    scratch: str | None = None  # An empty folder for each run. The last one's files stay.
    streams: Sequence[int] | None = None  # The descriptors of a caller that captures output.
    loop: type[Loop] = attrs.Factory(event_loop)
    loop_is_a_guess: bool = False
    is_a_plain_test: bool = False
    plainly: Callable[[PlainSetting], object] | None = None  # For one with work outside the loop.

    @property
    def is_plain(self) -> bool:
        return getattr(self.program, "func", None) is as_a_task or self.is_a_plain_test

    @property
    def plain_call(self) -> str:
        return "Python" if self.is_plain else self.loop.plain_call

    def on_the_other_loop(self) -> "Target":
        (other,) = {*LOOPS} - {self.loop.name.lower()}
        return attrs.evolve(self, loop=event_loop(other), loop_is_a_guess=False)

    def run_plainly(self, setting: PlainSetting) -> object:
        if self.plainly is not None:
            return self.plainly(setting)
        return self.loop.run_plainly(self.program, (), setting)


def scenarios() -> dict[str, Scenario]:
    """The scenarios of every installed package that offers some."""
    from importlib.metadata import entry_points  # Slow to import.

    points = entry_points(group="hocket.scenarios")
    return {scenario.name: scenario for point in points for scenario in point.load()}


def resolve(
    target: TargetLike,
    flaw: FlawLike = None,
    parameters: Mapping[str, Parameter] | None = None,
    loop: str | None = None,
) -> Target:
    found = find(target) if isinstance(target, str) else target
    if isinstance(found, Calls):
        return _of_calls(found, loop)
    if parameters and CALLS in parameters:
        return _of_calls(source.from_text(found, parameters[CALLS]), loop)
    guess = loop_of([found.program if isinstance(found, Scenario) else found])
    make = partial(Target, loop=event_loop(loop or guess), loop_is_a_guess=not loop)
    reference = target if isinstance(target, str) else _reference_to(found)
    name, flaw = name_of(target), name_of_flaw(flaw)
    if isinstance(found, Scenario):
        _check_arguments(name, partial(found.program, None))
        values = _checked_parameters(name, found.parameters, parameters or {})
        program = program_of(name, found, flaw, values)
        return make(name, program, reference, flaw, values, found.sometimes, found.isolated)
    if not callable(found):
        raise Refused(f"{name} is not an async function: it is {describe(found, 80)}.")
    if flaw is not None:
        raise Refused(f"{name} is not a scenario, so it has no flaw {flaw!r}.")
    _check_arguments(name, found)
    values = _checked_parameters(name, defaults(found), parameters or {})
    return make(name, program_of(name, found, None, values), reference, None, values)


def _of_calls(calls: Calls, loop: str | None) -> Target:
    """Where the calls can be written out, the trace holds them and needs only the factory."""
    program, factory = calling.program_of(calls), calls.factory
    guess = loop_of([factory, *(it[0] for it in calling.every_call(calls) if callable(it[0]))])
    target = Target("calls", program, loop=event_loop(loop or guess), loop_is_a_guess=not loop)
    if (text := source.as_text(calls)) is None or not name_of(factory).isidentifier():
        return target
    is_own = whose(globals_of(getattr(factory, "__module__", ""))).owner == "program"
    return attrs.evolve(
        target,
        name=name_of(factory),
        reference=_reference_to(factory) if is_own else None,
        parameters={CALLS: text},
    )


def program_of(
    name: str, found: Scenario | Program, flaw: str | None, values: Mapping[str, Parameter]
) -> Program:
    if not isinstance(found, Scenario):
        if is_plain(found):
            return partial(as_a_task, found, **values)
        return partial(found, **values) if values else found
    known = {one.name: one.change for one in found.flaws}
    changes = []
    for part in _flaws_in(flaw, known):
        if part not in known:
            raise Refused(f"{name}: {unknown('flaw', part, known)}")
        changes.append(known[part])
    own = defaults(found.program)
    if found.build is not None:
        try:
            changes = [found.build(*changes, **{k: v for k, v in values.items() if k not in own})]
        except Refused as refusal:
            raise Refused(f"{name} --flaw {flaw}: {refusal}" if flaw else str(refusal)) from None
    if len(changes) > 1:
        raise Refused(f"{name} takes one flaw at a time, as it has no `build` to combine them.")
    change = changes[0] if changes else None
    return partial(found.program, change, **{k: v for k, v in values.items() if k in own})


def name_of_flaw(flaw: FlawLike) -> str | None:
    return flaw if isinstance(flaw, str) else "+".join(flaw) if flaw else None


def has_flaw(scenario: Scenario, flaw: str | None) -> bool:
    known = [one.name for one in scenario.flaws]
    return all(part in known for part in _flaws_in(flaw, known))


def _flaws_in(flaw: str | None, known: Container[str]) -> list[str]:
    if flaw is None:
        return []
    return [flaw] if flaw in known else list(dict.fromkeys(flaw.split("+")))


def name_of(target: TargetLike) -> str:
    if isinstance(target, str):
        return target
    if isinstance(target, Scenario):
        return target.name
    if isinstance(target, Calls):
        return "calls"
    if isinstance(target, partial):
        return name_of(target.func)
    return getattr(target, "__name__", None) or describe(target, 80)


def portfolio(strategy: str | type[Strategy]) -> Sequence[type[Strategy]]:
    if isinstance(strategy, str) and ":" not in strategy:
        if strategy not in STRATEGIES:
            raise Refused(unknown("strategy", strategy, STRATEGIES))
        return STRATEGIES[strategy]
    found = load(strategy) if isinstance(strategy, str) else strategy
    if not (isinstance(found, type) and issubclass(found, Strategy)):
        raise Refused(f"{describe(strategy)} is not a subclass of hocket.strategies.Strategy.")
    return (found,)


def find(name: str) -> object:
    if name.endswith(".py"):
        raise Refused(f"Name the function too, as in {name}:main.")
    if ":" in name:
        return load(name)
    known = scenarios()
    if name not in known:
        raise Refused(unknown("scenario", name, known))
    return known[name]


def _reference_to(found: object) -> str | None:
    if isinstance(found, Scenario) and scenarios().get(found.name) is found:
        return found.name
    function = found.program if isinstance(found, Scenario) else getattr(found, "func", found)
    module = sys.modules.get(getattr(function, "__module__", ""))
    file = getattr(module, "__file__", None)
    if module is None or file is None:
        return None
    name = next((name for name, value in vars(module).items() if value is found), None)
    return name and f"{os.path.relpath(file)}:{name}"


def _check_arguments(name: str, program: Callable[..., object]) -> None:
    try:
        signature(program).bind()
    except TypeError as error:
        raise Refused(f"{name} must need no arguments, but it is {error}.") from None
    except ValueError:
        raise Refused(f"{name} is not an async function.") from None


def _checked_parameters(
    name: str, known: Mapping[str, Parameter], given: Mapping[str, Parameter]
) -> dict[str, Parameter]:
    for key in given:
        if key not in known:
            raise Refused(f"{name}: {unknown('parameter', key, known)}")
    return {key: converted(key, value, type(known[key])) for key, value in given.items()}


def converted(key: str, value: Parameter, kind: type[Parameter]) -> Parameter:
    try:
        return _BOOLEANS[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, ValueError):
        raise Refused(f"{key} must be of type {kind.__name__}, not {describe(value)}.") from None
