"""The search over sets of calls, each of which is a small `explore`."""

import os
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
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
from hocket._program.objects.calling import Calls, Conflicts, every_call
from hocket._program.objects.making import fresh, is_a_machine
from hocket._program.objects.results import Compare
from hocket._program.objects.session import Call, Operation, bound, name_of
from hocket._program.objects.source import arguments_of, from_text
from hocket._search.exploring import explore
from hocket._search.objects.generating import Repertoire, pools_of, random_calls, smaller
from hocket._search.objects.outcomes import Outcomes, attributes_among, has, observed
from hocket._search.result import Result

_RUNS_OF_A_SET, _RUNS_WHILE_SHRINKING = 25, 60
_MOST_SAVED_SETS, _RUNS_OF_A_SAVED_SET = 5, 250
_ROWS = ("set_up", "before", "callers", "after")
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
    conflicts: Conflicts = (),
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


class _Awaited(Exception):
    """A call that seemed plain is async, as one under an ordinary decorator is."""


class _ObjectSearch:
    def __init__(
        self, template: Calls, operations: Mapping[Any, Any] | None, options: dict[str, Any]
    ) -> None:
        budget = {it: options.pop(it) for it in ("runs", "seconds", "seed") if it in options}
        settings = Settings(**budget, out=None)
        self._template, self._options, self._seed = template, options, settings.seed
        self._started, self._seconds = real_seconds(), settings.seconds or inf
        self._most_runs = settings.runs or (inf if settings.seconds else DEFAULT_RUNS)
        self._runs, self._outcomes = 0, Outcomes()
        self._is_a_guess = False  # Whether the callers are threads only for want of any sign.
        self._dropped: list[Call] = []
        factory: Any = template.factory
        source: Callable[[int], Repertoire]
        if hasattr(factory, "runTest"):
            raise Refused("Pass the state machine's class itself, and not its TestCase.")
        if operations is None and is_a_machine(factory):
            from hocket._search.objects.machines import learn  # Only this needs Hypothesis.

            source = partial(learn, factory, template.subject, options.get("allow", ()))
        else:
            source = partial(_as_given, operations or {}, template.subject)
        self._repertoire_of = cache(source)
        self._repertoire = learnt = self._repertoire_of(self._seed)
        self._template = attrs.evolve(template, subject=learnt.subject, after=learnt.looks)
        self._pools = learnt.pools

    def run(self, threads: bool | None) -> Result:
        self._is_a_guess = threads is None and self._probe()
        self._template = attrs.evolve(self._template, threads=bool(threads) or self._is_a_guess)
        try:
            return self._search()
        except _Awaited:
            return self.run(threads=False)

    def _search(self) -> Result:
        self._outcomes = Outcomes()
        for calls, seed in self._saved():
            with suppress(_Ended):  # The object may have changed since.
                calls, result = self._sample(calls, _RUNS_OF_A_SAVED_SET, seed)
                if result.failures:
                    return self._report(calls, result, seed)
        chance, sets, set_ups = random.Random(self._seed), 0, self._repertoire.set_ups
        while True:
            calls = random_calls(self._template, self._pools, chance)
            calls = attrs.evolve(calls, set_up=set_ups[sets % len(set_ups)])
            # A set with few schedules takes few runs, but as long to start.
            left = self._most_runs - sets * _RUNS_OF_A_SET
            calls, result = self._sample(calls, int(min(left, _RUNS_OF_A_SET)), self._seed + sets)
            sets += 1
            if result.failures:
                return self._report(calls, result, self._seed)
            if left <= _RUNS_OF_A_SET or real_seconds() >= self._started + self._seconds:
                break
        for calls in self._witnessed():
            calls, result = self._sample(calls, _RUNS_OF_A_SET, self._seed)
            sets += 1
            if result.failures:
                return self._report(calls, result, self._seed)
        self._outcomes.refuse_if_empty(self._repertoire, self._dropped)
        summary = self._outcomes.summary(self._repertoire, self._dropped)
        message = "\n".join([f"Tried {count(sets, 'set')} of calls.", *summary])
        return self._total(attrs.evolve(result, message=message, every_schedule=False))

    def _witnessed(self) -> Iterator[Calls]:
        """Random calls may never have met a rule's precondition, so follow the machine there."""
        for operation, (set_up, (*before, call)) in self._repertoire.witnesses.items():
            if operation in self._outcomes.idle(self._repertoire, self._dropped):
                after = [call, *self._template.after]
                yield attrs.evolve(
                    self._template, set_up=set_up, before=before, callers=[[call]] * 2, after=after
                )

    def _saved(self) -> Iterator[tuple[Calls, int]]:
        """The calls of this object's latest failures, if they could still be generated."""
        if (folder := self._options.get("out", DEFAULT_OUT)) is None:
            return
        factory, tried = self._template.factory, set()
        paths = Path(folder).glob(f"{traces.file_stem(name_of(factory), None)}-*.json")
        for path in sorted(paths, key=os.path.getmtime, reverse=True)[:_MOST_SAVED_SETS]:
            with suppress(Refused):
                trace = traces.read(path)
                old = from_text(factory, text := trace.parameters.get(CALLS))
                # Another seed draws other arguments.
                seeds = () if text in tried else (self._seed, trace.seed)
                tried.add(text)
                for seed in seeds:
                    if self._repertoire_of(seed).allows(old):
                        rows = {it: getattr(old, it) for it in _ROWS}
                        yield attrs.evolve(self._template, **rows), seed
                        break

    def _sample(self, calls: Calls, runs: int, seed: int) -> tuple[Calls, Result]:
        """A read that Hocket chose to make is dropped, and not refused, if it cannot be judged."""
        calls = _without(calls, self._dropped)
        try:
            result = self._try(calls, runs, seed)
        except _Ended as ended:
            reads = [it for it in self._repertoire.reads if has(every_call(calls), it)]
            if ended.result.verdict != "refused" or not reads:
                raise
            if self._is_refused(_without(calls, reads), runs, seed):
                raise
            for read in reads:
                others = [it for it in reads if it is not read]
                if self._is_refused(_without(calls, others), runs, seed):
                    self._dropped.append(read)
            result = self._try(calls := _without(calls, self._dropped), runs, seed)
        self._runs += result.runs
        return calls, result

    def _is_refused(self, calls: Calls, runs: int, seed: int) -> bool:
        try:
            self._try(calls, runs, seed)
        except _Ended as ended:
            if ended.result.verdict != "refused":
                raise
            return True
        return False

    def _probe(self) -> bool:
        """Whether all is plain. Only within a search is it safe to make the object."""
        factory, given = self._template.factory, self._options.get("loop")
        loop = event_loop(given or loop_of([factory, *filter(callable, self._pools)]))
        set_up = self._repertoire.set_ups[0]
        probe = partial(_is_plain, factory, set_up, self._template.subject, [*self._pools])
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
        result = self._outcomes.take_from(explore(observed(calls), runs=runs, seed=seed, **options))
        if self._is_a_guess and self._outcomes.has_awaited:
            raise _Awaited
        if result.interrupted or result.verdict in ("refused", "incomplete"):
            raise _Ended(result)
        return result

    def _report(self, calls: Calls, found: Result, seed: int) -> Result:
        total = self._total(found)
        if self._options.get("shrink", True):
            calls, found = self._shrunk(calls, found, seed)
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

    def _shrunk(self, calls: Calls, found: Result, seed: int) -> tuple[Calls, Result]:
        """It goes round the candidates, as those that did not fail seldom do after another cut."""
        place = passed = 0
        runs = _RUNS_WHILE_SHRINKING * (4 if self._options.get("faults") else 1)
        tried: set[str] = set()
        while passed < len(candidates := list(smaller(calls, self._pools))):
            candidate, passed = candidates[place % len(candidates)], passed + 1
            if (key := repr(arguments_of(candidate))) not in tried and self._may_fail(candidate):
                tried.add(key)
                try:
                    result = self._try(candidate, runs, seed)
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


def _as_given(operations: Mapping[Any, Any], subject: str | None, seed: int) -> Repertoire:
    return Repertoire(pools_of(operations, seed), subject)


def _without(calls: Calls, reads: Sequence[Call]) -> Calls:
    """A method that a rule calls is still raced, although a check may call it too."""
    attributes = attributes_among(reads)
    before, *callers = (
        [it for it in row if not has(attributes, it)] for row in (calls.before, *calls.callers)
    )
    after = [it for it in calls.after if not has(reads, it)]
    return attrs.evolve(calls, before=before, callers=callers, after=after)


async def _is_plain(
    factory: Callable[[], object],
    set_up: list[Call],
    attribute: str | None,
    operations: list[Operation],
) -> bool:
    made = None if is_a_machine(factory) else factory()
    is_entered = isinstance(made, GENERATOR_MANAGERS)
    is_async = isawaitable(made) or (is_entered and hasattr(made, "__aenter__"))
    async with fresh(
        factory if is_a_machine(factory) else lambda: made, set_up, attribute
    ) as subject:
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
