"""The search over sets of calls, each of which is a small `explore`."""

import os
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from inspect import isawaitable, iscoroutinefunction, signature
from math import inf
from pathlib import Path
from typing import Any

import attrs

from hocket._cpython.private import GENERATOR_MANAGERS
from hocket._data import trace as traces
from hocket._data.clock import real_seconds
from hocket._data.errors import Refused
from hocket._data.text import count
from hocket._execute.settings import DEFAULT_OUT, DEFAULT_RUNS, Settings
from hocket._execute.targets import CALLS, Target
from hocket._loops import event_loop
from hocket._loops.choosing import loop_of
from hocket._program.objects.calling import Calls, every_call
from hocket._program.objects.making import fresh
from hocket._program.objects.results import Compare
from hocket._program.objects.session import Call, Operation, bound, name_of
from hocket._program.objects.source import arguments_of, from_text
from hocket._search.exploring import explore
from hocket._search.objects.generating import pools_of, random_calls, smaller
from hocket._search.result import Result

_RUNS_OF_A_SET, _RUNS_WHILE_SHRINKING = 25, 60
_MOST_SAVED_SETS, _RUNS_OF_A_SAVED_SET = 5, 250
_QUICKLY: dict[str, Any] = {
    "shrink": False,
    "plain": False,
    "out": None,
    "keep_going": False,
    "workers": 1,
}


def explore_object(
    factory: Callable[[], object],
    operations: Mapping[Any, Any] | None = None,
    *,
    model: Callable[[], object] | None = None,
    invariant: Callable[[Any], object] | None = None,
    compare: Compare | None = None,
    conflicts: Sequence[type[Exception]] = (),
    subject: str | None = None,
    threads: bool | None = None,
    **options: Any,
) -> Result:
    """Generates calls on the object that `factory` makes, and searches their schedules.

    `operations` maps each method's name, or a function of the object, to a Hypothesis strategy or
    a list of tuples of arguments. Results must be those of some order of the same calls, made one
    at a time on a fresh object, or on what `model` makes. `invariant(object)` must hold at the
    end, and `compare(a, b)` replaces `==`. The callers are threads unless something is async.
    A Hypothesis state machine needs no `operations`. `conflicts` and `subject` are as in `Calls`.
    The other options are those of `explore`, and `runs` and `seconds` are for the whole search.
    """
    signature(explore).bind(factory, **options)
    template = Calls(factory, [], model=model, invariant=invariant, compare=compare)
    template = attrs.evolve(template, conflicts=conflicts, subject=subject)
    try:
        result = _ObjectSearch(template, operations, options).run(threads)
    except Refused as refusal:
        result = Result(target="", verdict="refused", message=str(refusal))
    except _Ended as ended:
        result = ended.result
    return attrs.evolve(result, target=name_of(factory), parameters={})


def check_object(
    factory: Callable[[], object], operations: Mapping[Any, Any] | None = None, **options: Any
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
        self, template: Calls, operations: Mapping[Any, Any] | None, options: dict[str, Any]
    ) -> None:
        budget = {it: options.pop(it) for it in ("runs", "seconds", "seed") if it in options}
        settings = Settings(**budget, out=None)
        self._template, self._options, self._seed = template, options, settings.seed
        self._started, self._seconds = real_seconds(), settings.seconds or inf
        self._most_runs = settings.runs or (inf if settings.seconds else DEFAULT_RUNS)
        self._set_ups: list[list[Call]] = [[]]
        self._runs = 0
        if operations is None and hasattr(template.factory, "check_invariants"):
            from hocket._search.objects.machines import learn  # Only this needs Hypothesis.

            machine: Any = template.factory
            learnt = learn(machine, template.subject, self._seed, options.get("allow", ()))
            self._template = attrs.evolve(template, subject=learnt.subject, after=learnt.looks)
            self._pools, self._set_ups = learnt.pools, learnt.set_ups
        else:
            self._pools = pools_of(operations or {}, self._seed)

    def run(self, threads: bool | None) -> Result:
        template = attrs.evolve(
            self._template, threads=self._probe() if threads is None else threads
        )
        for calls in self._saved(template):
            with suppress(_Ended):  # The object may have changed since.
                result = self._try(calls, _RUNS_OF_A_SAVED_SET, self._seed)
                self._runs += result.runs
                if result.failures:
                    return self._report(calls, result)
        chance, sets = random.Random(self._seed), 0
        while True:
            calls = random_calls(template, self._pools, chance)
            calls = attrs.evolve(calls, set_up=self._set_ups[sets % len(self._set_ups)])
            # A set with few schedules takes few runs, but as long to start.
            left = self._most_runs - sets * _RUNS_OF_A_SET
            result = self._try(calls, int(min(left, _RUNS_OF_A_SET)), self._seed + sets)
            self._runs, sets = self._runs + result.runs, sets + 1
            if result.failures:
                return self._report(calls, result)
            if left <= _RUNS_OF_A_SET or real_seconds() >= self._started + self._seconds:
                tried = f"Tried {count(sets, 'set')} of calls."
                return self._total(attrs.evolve(result, message=tried, every_schedule=False))

    def _saved(self, template: Calls) -> Iterator[Calls]:
        """The calls of this object's latest failures, as far as they are still its operations."""
        if (folder := self._options.get("out", DEFAULT_OUT)) is None:
            return
        paths = Path(folder).glob(f"{traces.file_stem(name_of(template.factory), None)}-*.json")
        allowed, tried = {*self._pools, *(it[0] for it in template.after)}, set()
        for path in sorted(paths, key=os.path.getmtime, reverse=True)[:_MOST_SAVED_SETS]:
            with suppress(Refused):
                text = traces.read(path).parameters.get(CALLS)
                old = from_text(template.factory, text)
                is_new = text not in tried and old.subject == template.subject
                if is_new and allowed.issuperset(it[0] for it in every_call(old)):
                    tried.add(text)
                    rows = {it: getattr(old, it) for it in ("set_up", "before", "callers", "after")}
                    yield attrs.evolve(template, **rows)

    def _probe(self) -> bool:
        """Whether all is plain. Only within a search is it safe to make the object."""
        factory, given = self._template.factory, self._options.get("loop")
        loop = event_loop(given or loop_of([factory, *filter(callable, self._pools)]))
        probe = partial(
            _is_plain, factory, self._set_ups[0], self._template.subject, [*self._pools]
        )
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


async def _is_plain(
    factory: Callable[[], object],
    set_up: list[Call],
    attribute: str | None,
    operations: list[Operation],
) -> bool:
    made = factory()
    is_entered = isinstance(made, GENERATOR_MANAGERS)
    is_async = isawaitable(made) or (is_entered and hasattr(made, "__aenter__"))
    async with fresh(lambda: made, set_up, attribute) as subject:
        functions = [it if callable(it) else bound(subject, it) for it in operations]
    return not (is_async or any(map(iscoroutinefunction, functions)))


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
