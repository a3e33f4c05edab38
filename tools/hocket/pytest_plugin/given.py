"""Tests under `@given`: Hypothesis searches the inputs, and Hocket the schedules of each."""

import inspect
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial, wraps
from math import inf
from pathlib import Path
from typing import Any

import attrs
import hypothesis
import pytest
from hypothesis import HealthCheck, Phase, strategies
from hypothesis.control import current_build_context
from hypothesis.core import encode_failure
from hypothesis.errors import DidNotReproduce, InvalidArgument, StopTest, UnsatisfiedAssumption
from hypothesis.reporting import current_reporter, with_reporter

from hocket._boundary import Service
from hocket._data.errors import Refused
from hocket._data.trace import Trace
from hocket._execute.confining import confined
from hocket._execute.determinism import run_in_fixed_order
from hocket._execute.harness import Harness
from hocket._execute.targets import Target
from hocket._program.scenario import signature
from hocket._search.result import Result
from hocket.pytest_plugin import summary
from hocket.pytest_plugin.case import Case
from hocket.pytest_plugin.draws import Draws
from hocket.pytest_plugin.program import ESCAPES, TestProgram
from hocket.pytest_plugin.retrying import retry
from hocket.pytest_plugin.supply import Supply

__tracebackhide__ = True

RUNS_PER_EXAMPLE = 20
# Once a failure is known, missing it on a smaller input would leave the example too large.
_EXAMPLES_RUN_PLAINLY = 3
_EFFORT_WHILE_SHRINKING = 5
_SETTINGS = "_hypothesis_internal_use_settings"


def adjust_settings(item: pytest.Function, patch: pytest.MonkeyPatch) -> None:
    """An example is a whole search here: no deadline suits it, and explaining it is too slow."""
    test = getattr(item.obj, "__func__", item.obj)
    old = getattr(test, _SETTINGS)
    suppressed = {
        *old.suppress_health_check,
        HealthCheck.too_slow,
        HealthCheck.function_scoped_fixture,
    }
    phases = [phase for phase in old.phases if phase is not Phase.explain]
    new = hypothesis.settings(old, deadline=None, phases=phases, suppress_health_check=suppressed)
    patch.setattr(test, _SETTINGS, new)


class _Stop(BaseException):
    """Passes through Hypothesis, which would otherwise shrink a refusal as if it were a bug."""

    def __init__(self, result: Result) -> None:
        self.result = result


class _Drew(BaseException):
    """The test draws as it runs, so this and each later example must be recorded first."""


class _Example(TestProgram):
    escapes = (*ESCAPES, UnsatisfiedAssumption, StopTest)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._data = current_build_context().data
        self._events = dict(self._data.events)
        self.draws = Draws(self._data)
        self._observe = Service(self._data.target_observations.update)
        self._count = Service(self._data.events.update)

    def begin_run(self) -> None:
        super().begin_run()
        self.draws.begin_run(partial(self.escape, _Drew()))
        self._data.target_observations.clear()  # `hypothesis.target` may be called only once.

    def end_run(self) -> None:
        if observations := self._data.target_observations:
            self._observe(dict(observations))
        if self._data.events != self._events:
            self._events = dict(self._data.events)
            self._count(self._events)


class GivenCase(Case):
    def __init__(self, supply: Supply, function: Callable[..., Any]) -> None:
        super().__init__(supply, function)
        self._test = self.item.obj
        self._unbound = getattr(self._test, "__func__", self._test)
        # Hypothesis must get the same answer each time that it tries an input.
        self._answers: dict[str, Trace | None] = {}
        self._latest_failure: Trace | None = None
        self._runs, self._seconds = 0, 0.0
        self._draws_as_it_runs = False
        self._stands = False  # Whether some failure has no excuse.
        self._sometimes: Counter[str] = Counter()

    def program(self, inputs: Mapping[str, object]) -> TestProgram:
        arguments = {**self.arguments, **inputs}
        function = self.function
        if inspect.ismethod(self._test):
            function = function.__get__(self._test.__self__)
        return _Example(self.supply, function, arguments)

    def search(self) -> None:
        seed = self.options.settings.seed
        if getattr(self._unbound, _SETTINGS).derandomize and "seed" not in self.options.given:
            seed = 0
        try:
            self._search_examples(seed)
        except _Stop as stop:
            result = attrs.evolve(stop.result, target=self.item.name)
        else:
            each = "was proved" if self.options.proving else "was sampled"
            result = Result(
                target=self.item.name,
                verdict="passed",
                seed=seed,
                runs=self._runs,
                sometimes=dict(self._sometimes),
                message=f"Each of {len(self._answers):,} examples {each}.",
            )
        self.conclude(result)

    def _search_examples(self, seed: int) -> None:
        """Only the smallest example is explained, so only that can prove to be a warning."""
        had_warned = self.excuses.has_warned
        try:
            self._call(lambda inputs: self._search_example(inputs, seed))
        except (Exception, BaseExceptionGroup, pytest.fail.Exception):
            if self._stands or not self.excuses.has_warned:
                raise
            summary.forget(self.item)
            if not had_warned:  # It may have hidden a failure.
                self._answers, self._latest_failure = {}, None
                self._search_examples(seed)

    def look_near(self, trace: Trace) -> None:
        """Hypothesis tries the inputs again, from its own database."""

    def replay(self, path: Path, trace: Trace) -> Result:
        results: list[Result] = []
        blob, recorded = trace.test.get("example"), trace.test.get("inputs")

        def replay_example(inputs: Mapping[str, object]) -> None:
            shown = self.shown(inputs)
            if (blob or shown == recorded) and not any(result.failures for result in results):
                self._draws_as_it_runs |= "draws" in trace.test
                result = self.replay_on(*self._example(inputs), path)
                changed = "" if shown == recorded else f" The inputs are now {shown}."
                results.append(attrs.evolve(result, message=(result.message + changed).strip()))

        with (
            pytest.MonkeyPatch.context() as patch,
            with_reporter(_ignore),
            suppress(DidNotReproduce, InvalidArgument, _Stop, _Drew),
        ):
            if blob:
                version = hypothesis.__version__, blob.encode()
                patch.setattr(self._unbound, "_hypothesis_internal_use_reproduce_failure", version)
            else:  # An @example, or a strategy with only one value.
                old, phases = getattr(self._unbound, _SETTINGS), [Phase.explicit, Phase.generate]
                new = hypothesis.settings(old, phases=phases, max_examples=1)
                patch.setattr(self._unbound, _SETTINGS, new)
            self._call(replay_example)
        gone = "The trace no longer fits the test: its inputs cannot be made again."
        return results[-1] if results else Result(target="", verdict="refused", message=gone)

    def _call(self, on_example: Callable[[Mapping[str, object]], None]) -> None:
        names = list(signature(self.function).parameters)
        not_drawn = {*self.arguments, *names[: inspect.ismethod(self._test)]}

        @wraps(self.function)  # Hypothesis reads the test's name and database key from it.
        def stand_in(*args: object, **kwargs: object) -> None:
            arguments = dict(zip(names, args, strict=False)) | kwargs
            on_example({name: value for name, value in arguments.items() if name not in not_drawn})

        vars(stand_in).update(vars(self._test.hypothesis.inner_test))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self._test.hypothesis, "inner_test", stand_in)
            self._test(**self.arguments)

    def _example(self, inputs: Mapping[str, object]) -> tuple[TestProgram, Target]:
        program, target = self.target(inputs)
        assert isinstance(program, _Example)
        test = dict(target.test)
        if has_data := any(isinstance(it, strategies.DataObject) for it in inputs.values()):
            self._draws_as_it_runs = True
            strategies.text().validate()  # Here, or each child would build the table of characters.
        if self._draws_as_it_runs:
            program.draws.begin_recording(may_draw=has_data)
            with with_reporter(_ignore), suppress(Refused):  # The search will meet that too.
                confined(target, self.options.settings, _run_once)
            if program.escaped is not None:
                raise program.escaped
            program.draws.is_recording, program.draws.is_recorded = False, True
            test["draws"] = "recorded"
        if choices := current_build_context().data.choices:
            test["example"] = encode_failure(choices).decode()
        return program, attrs.evolve(target, test=test)

    def _search_example(self, inputs: Mapping[str, object], seed: int) -> None:
        try:
            self._search_as_drawn(inputs, seed)
        except _Drew:
            self._draws_as_it_runs = True
        else:
            return
        self._search_as_drawn(inputs, seed)

    def _search_as_drawn(self, inputs: Mapping[str, object], seed: int) -> None:
        context = current_build_context()
        program, target = self._example(inputs)
        key = target.test.get("example") or f"explicit example {len(self._answers)}"
        with with_reporter(_ignore):
            result = self._answer(target, key, seed + zlib.crc32(ascii(key).encode()))
            if result is not None and result.failure is not None and context.is_final:
                model = result.failure.details.model
                settings = attrs.evolve(self.options.settings, out=self.folder, model=model)
                shrunk = retry(target, result.failure.details.recording, settings)
                result = attrs.evolve(shrunk, runs=self._runs, seconds=self._seconds)
        if program.escaped is not None:
            raise program.escaped
        if result is None:
            return
        result = attrs.evolve(result, seed=seed)
        if result.interrupted or result.verdict in ("refused", "incomplete"):
            raise _Stop(
                attrs.evolve(result, message=f"{result.message}\nInputs: {self.shown(inputs)}")
            )
        is_broken = bool(
            result.failure
            and self.excuses.covers(result.failure)
            and self.always_fails(target, result)
        )
        if result.failure is not None and (is_broken or not self.excuses.accept(result.failure)):
            self._answers[key] = self._latest_failure = result.failure.details
            if context.is_final:
                with with_reporter(Service(current_reporter())):  # For `hypothesis.note`.
                    result = self.finished(program, target, result)
                self._stands |= is_broken or self.unexcused(result).failure is not None
            self.verdicts.raise_failure(result)
        self._answers[key] = None

    def _answer(self, target: Target, key: str, seed: int) -> Result | None:
        """None for an input that is known to pass."""
        known = self._answers.get(key, self._latest_failure)
        if known is None and key in self._answers:
            return None
        if known is not None:
            quick = attrs.evolve(self.options.settings, shrink=False, plain=False)
            result = retry(target, known.recording, attrs.evolve(quick, model=known.model))
            if result.verdict != "passed":
                return result
        budget = self.excuses.stricter(target, self.options.settings.slack)
        if not self.options.proving and self.options.settings.seconds is None:
            runs = self.options.settings.runs or RUNS_PER_EXAMPLE
            budget["runs"] = runs * (_EFFORT_WHILE_SHRINKING if self._latest_failure else 1)
        budget["plain"] = self.options.settings.plain and len(self._answers) < _EXAMPLES_RUN_PLAINLY
        # While an input shrinks, a search that was cut short would leave it too large.
        part = inf if self._latest_failure else 1 / getattr(self._unbound, _SETTINGS).max_examples
        result = self.options.search(
            target, part, seed=seed, shrink=False, keep_going=False, out=None, **budget
        )
        self.verdicts.note_depth(result, budget.get("runs"))
        self._runs += result.runs
        self._seconds += result.seconds
        self._sometimes.update(result.sometimes)
        return result


def _run_once(harness: Harness) -> None:
    run_in_fixed_order(harness)


def _ignore(_: object) -> None:
    """Drops what `hypothesis.note` would otherwise print once for every run."""
