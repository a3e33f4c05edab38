"""The search over sets of calls, each of which is a small `explore`."""

import random
from collections.abc import Callable, Mapping
from functools import partial
from inspect import iscoroutinefunction, signature
from math import inf
from typing import Any

import attrs

from hocket._data import text
from hocket._data.clock import real_seconds
from hocket._data.errors import Refused
from hocket._execute.settings import DEFAULT_RUNS, Settings
from hocket._execute.targets import Target
from hocket._loops import event_loop
from hocket._loops.choosing import loop_of
from hocket._program.objects.calling import Calls, arguments_of, every_call
from hocket._program.objects.results import Compare
from hocket._program.objects.session import Operation, awaited, name_of
from hocket._search.exploring import explore
from hocket._search.objects.generating import Pools, pools_of, random_calls, smaller
from hocket._search.result import Result

_RUNS_OF_A_SET, _RUNS_WHILE_SHRINKING = 25, 60
_QUICKLY: dict[str, Any] = {
    "shrink": False,
    "plain": False,
    "out": None,
    "keep_going": False,
    "workers": 1,
}


def explore_object(
    factory: Callable[[], object],
    operations: Mapping[Any, Any],
    *,
    model: Callable[[], object] | None = None,
    invariant: Callable[[Any], object] | None = None,
    compare: Compare | None = None,
    threads: bool | None = None,
    **options: Any,
) -> Result:
    """Generates calls on the object that `factory` makes, and searches their schedules.

    `operations` maps each method's name, or a function of the object, to a Hypothesis strategy or
    a list of tuples of arguments. Results must be those of some order of the same calls, made one
    at a time on a fresh object, or on what `model` makes. `invariant(object)` must hold at the
    end, and `compare(a, b)` replaces `==`. The callers are threads unless something is async.
    The other options are those of `explore`, and `runs` and `seconds` are for the whole search.
    """
    signature(explore).bind(factory, **options)
    template = Calls(factory, [], model=model, invariant=invariant, compare=compare)
    try:
        result = _ObjectSearch(template, operations, options).run(threads)
    except Refused as refusal:
        result = Result(target="", verdict="refused", message=str(refusal))
    except _Ended as ended:
        result = ended.result
    return attrs.evolve(result, target=name_of(factory), parameters={})


def check_object(
    factory: Callable[[], object], operations: Mapping[Any, Any], **options: Any
) -> None:
    """`explore_object` for a test. Unless it passes, it raises the report as an AssertionError."""
    __tracebackhide__ = True
    result = explore_object(factory, operations, **options)
    if result.interrupted:
        raise KeyboardInterrupt(result.report())
    if result.verdict != "passed":
        raise AssertionError(f"\n{result.report()}")


class _Ended(Exception):
    def __init__(self, result: Result) -> None:
        self.result = result


class _ObjectSearch:
    def __init__(
        self, template: Calls, operations: Mapping[Any, Any], options: dict[str, Any]
    ) -> None:
        budget = {it: options.pop(it) for it in ("runs", "seconds", "seed") if it in options}
        settings = Settings(**budget, out=None)
        self._template, self._options, self._seed = template, options, settings.seed
        self._started, self._seconds = real_seconds(), settings.seconds or inf
        self._most_runs = settings.runs or (inf if settings.seconds else DEFAULT_RUNS)
        self._pools: Pools = pools_of(operations, self._seed)
        self._runs = 0

    def run(self, threads: bool | None) -> Result:
        template = attrs.evolve(
            self._template, threads=self._probe() if threads is None else threads
        )
        chance, sets = random.Random(self._seed), 0
        while True:
            calls = random_calls(template, self._pools, chance)
            # A set with few schedules takes few runs, but as long to start.
            left = self._most_runs - sets * _RUNS_OF_A_SET
            result = self._try(calls, int(min(left, _RUNS_OF_A_SET)), self._seed + sets)
            self._runs, sets = self._runs + result.runs, sets + 1
            if result.failures:
                return self._report(calls, result)
            if left <= _RUNS_OF_A_SET or real_seconds() >= self._started + self._seconds:
                tried = f"Tried {text.count(sets, 'set')} of calls."
                return self._total(attrs.evolve(result, message=tried, every_schedule=False))

    def _probe(self) -> bool:
        """Whether all is plain. Only within a search is it safe to make the object."""
        factory, given = self._template.factory, self._options.get("loop")
        loop = event_loop(given or loop_of([factory, *filter(callable, self._pools)]))
        probe = partial(_is_plain, factory, list(self._pools))
        target = Target(name_of(factory), probe, loop=loop, loop_is_a_guess=not given)
        allowed = {it: self._options[it] for it in ("allow", "step_seconds") if it in self._options}
        options: dict[str, Any] = _QUICKLY | allowed
        result = explore(target, runs=1, seed=self._seed, **options)
        if result.failure is not None:
            raise Refused(f"Making the object failed: {result.failure.message}")
        if result.verdict != "passed":
            raise _Ended(result)
        return "True" in result.outcomes

    def _try(self, calls: Calls, runs: int, seed: int) -> Result:
        options: dict[str, Any] = (
            self._options | _QUICKLY | {"cluster": None, "save_passing": False}
        )
        result = explore(calls, runs=runs, seed=seed, **options)
        if result.interrupted or result.verdict in ("refused", "incomplete"):
            raise _Ended(result)
        return result

    def _report(self, calls: Calls, found: Result) -> Result:
        total = self._total(found)
        if self._options.get("shrink", True):
            calls, found = self._shrunk(calls, found)
        options: dict[str, Any] = self._options | {"plain": False}
        result = explore(calls, runs=found.runs, seed=found.seed, **options)
        result = result if result.failure else found
        assert result.failure is not None
        table = getattr(result.failure.error, "__notes__", [])[:1]
        return attrs.evolve(
            result,
            runs=total.runs,
            seconds=total.seconds,
            seed=self._seed,
            message="\n".join(table),
            test=_as_a_test(calls, self._options),
        )

    def _shrunk(self, calls: Calls, found: Result) -> tuple[Calls, Result]:
        """It goes round the candidates, as those that did not fail seldom do after another cut."""
        place = passed = 0
        runs = _RUNS_WHILE_SHRINKING * (4 if self._options.get("faults") else 1)
        tried: set[str] = set()
        while passed < len(candidates := list(smaller(calls, self._pools))):
            candidate, passed = candidates[place % len(candidates)], passed + 1
            if (key := repr(arguments_of(candidate))) not in tried and self._may_fail(candidate):
                tried.add(key)
                try:
                    result = self._try(candidate, runs, self._seed)
                except _Ended as ended:  # The failure is still worth having.
                    if (result := ended.result).interrupted:
                        break
                if result.failures:
                    calls, found, passed = candidate, result, 0
                    continue
            place += 1
        return calls, found

    def _may_fail(self, calls: Calls) -> bool:
        """Calls in turn explain themselves."""
        has_a_judge = calls.model or calls.invariant or self._options.get("faults")
        return bool(every_call(calls) and (len(calls.callers) > 1 or has_a_judge))

    def _total(self, result: Result) -> Result:
        seconds = real_seconds() - self._started
        return attrs.evolve(result, runs=self._runs, seconds=seconds, seed=self._seed, sometimes={})


async def _is_plain(factory: Callable[[], object], operations: list[Operation]) -> bool:
    subject = await awaited(made := factory())
    functions = [getattr(subject, it, None) if isinstance(it, str) else it for it in operations]
    return subject is made and not any(map(iscoroutinefunction, functions))


def _as_a_test(calls: Calls, options: Mapping[str, Any]) -> str:
    kept = "".join(f", {it}={options[it]!r}" for it in ("loop", "faults", "slack") if it in options)
    factory = name_of(calls.factory) if name_of(calls.factory).isidentifier() else "factory"
    arguments = [f"{name}={value}" for name, value in arguments_of(calls).items()]
    return "\n".join(
        [
            "def test_calls():",
            "    calls = hocket.Calls(",
            *(f"        {it}," for it in (factory, *arguments)),
            "    )",
            f"    result = hocket.explore(calls{kept}, plain=False)",
            '    assert result.verdict == "passed", result.report()',
        ]
    )
