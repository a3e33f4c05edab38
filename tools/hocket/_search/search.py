"""The frame that `explore` and `prove` share: budget, progress, refusal, Ctrl-C and the result."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from math import ceil, inf
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import attrs

from hocket._boundary import CAN_FORK, Crashed, Service, ask
from hocket._data.clock import cpu_seconds_with_children, real_seconds
from hocket._data.errors import Refused, WrongLoop
from hocket._data.model import Assumption
from hocket._data.text import count, duration
from hocket._engine import OutOfTime, Stuck
from hocket._execute.confining import confined
from hocket._execute.determinism import (
    DIFFERED,
    NotDeterministic,
    check_repeats,
    check_twice,
    checked_story,
    not_deterministic,
    rehearse,
)
from hocket._execute.following import Diverged, follow
from hocket._execute.fresh import from_fresh_state
from hocket._execute.harness import Harness
from hocket._execute.plain import Outlook
from hocket._execute.settings import Settings
from hocket._execute.targets import FlawLike, Target, TargetLike, name_of, name_of_flaw, resolve
from hocket._explain.diagnosis import diagnose, save, trace_of, trace_of_stuck
from hocket._explain.failure import Failure
from hocket._explain.plans import Plan, Trials
from hocket._program.scenario import Parameter
from hocket._search import plain_check
from hocket._search.plain_check import Evidence
from hocket._search.result import Result, Verdict
from hocket._search.tally import MOST_OUTCOMES, Found, Tally
from hocket._state.leftovers import SMALL_FOR_A_PROOF
from hocket._world.lag import LAG
from hocket._world.threads import OLDER_POOL

_SECONDS_TO_FINISH_A_RUN = 1.0
_MOST_SHRUNK_FAILURES = 10
_MOST_STEPS_CHECKED_BY_LINE = 20_000
_SECONDS_BETWEEN_PROGRESS = 0.1


class Progress(NamedTuple):
    runs: int
    fraction: float  # Of the whole search. For `prove` it is an estimate.
    states: int = 0


OnProgress = Callable[[Progress], None]


class _StartAgain(Exception):
    """The search must start again, with these changes to its settings."""

    def __init__(self, unless: tuple[Outlook, str] | None = None, **changes: Any) -> None:
        """`unless` has the signature of a failure that stands if a plain run reaches it."""
        self.unless, self.changes = unless, changes


class Search:
    """Subclasses write `search`, and count each run in `self.tally`."""

    small_state = SMALL_FOR_A_PROOF
    seconds_lost = 0.0
    states = audited_runs = 0
    every_schedule = has_one_schedule = False

    def __init__(self, harness: Harness, on_progress: OnProgress | None) -> None:
        self.harness = harness
        self.tally = Tally()
        self.notes: list[str] = []
        self.last_notes: list[str] = []
        self.sampled_outcomes: set[str] = set()  # Of the runs that only cross-check.
        self.started = self._next_progress = real_seconds()
        self._cpu_before = cpu_seconds_with_children()
        self.seconds: float | None = None
        self.seconds_apart = 0.0  # Spent on cross-checks, which are not the search's own time.
        self._on_progress = on_progress

    @property
    def settings(self) -> Settings:
        return self.harness.settings

    def start_again(self, **changes: Any) -> NoReturn:
        """With these changes to the settings."""
        raise _StartAgain(**changes)

    def rehearse(self) -> None:
        rehearse(self.harness)

    def search(self) -> Verdict:
        """Returns the verdict that holds if the tally has no failure."""
        raise NotImplementedError

    def fraction(self) -> float:
        raise NotImplementedError

    def covered(self) -> str:
        return f"{count(self.tally.runs, 'run')} had no failure."

    @property
    def deadline(self) -> float:
        return self.started + (self.settings.seconds or inf) - self.seconds_lost

    def progress(self) -> None:
        if self._on_progress is not None and (now := real_seconds()) >= self._next_progress:
            self._next_progress = now + _SECONDS_BETWEEN_PROGRESS
            self._on_progress(Progress(self.tally.runs, self.fraction(), self.states))

    def stop_clock(self) -> None:
        if self.seconds is None:
            self.seconds = real_seconds() - self.started - self.seconds_apart

    def out_of_time(self) -> Verdict:
        self.notes.append(f"--seconds ran out in the middle of a run. {self.covered()}")
        return "incomplete"

    def _verdict(self) -> Verdict:
        control, watchdog = self.harness.control, self.harness.control.watchdog
        try:
            watchdog.deadline = self.deadline + _SECONDS_TO_FINISH_A_RUN
            self.rehearse()
            self.started = real_seconds()
            watchdog.deadline = self.deadline + _SECONDS_TO_FINISH_A_RUN
            verdict = self.search()
        except OutOfTime:
            verdict = self.out_of_time()
        except Stuck as stuck:
            if stuck.held_up:
                raise _StartAgain(model=attrs.evolve(control.model, no_lines=True)) from None
            if stuck.racing and not (stuck.early or control.model.lines):
                # It may be waiting for a plain variable, which another thread would set.
                raise _StartAgain(model=attrs.evolve(control.model, lines=True)) from None
            watchdog.deadline = inf
            self.stop_clock()
            message = f"{stuck}{trace_of_stuck(self.harness, stuck.recording)}"
            if not (stuck.early or self.tally.failures):
                raise Stuck(message) from None
            self.notes.append(message)
            verdict = "incomplete"
        watchdog.deadline = inf
        if isinstance(control.stopped, OutOfTime):
            control.stopped = None
        self.stop_clock()
        if sys.flags.optimize and verdict in ("passed", "proved") and not self.tally.failures:
            raise Refused("No run failed, but asserts are switched off (-O or PYTHONOPTIMIZE).")
        return verdict

    def result(self) -> Result:
        harness, tally = self.harness, self.tally
        passing_trace, interrupted = None, False
        if harness.forks == DIFFERED:  # The cause may as well be a generator that C code seeded.
            text = "hidden state: what made runs in one process differ is the same in any other"
            harness.control.assumes["hidden state"] = Assumption(text, "gap")
        try:
            verdict = self._verdict()
            harness.leftovers.confirm()
            passing_trace = self._check_a_pass()
            self._check_the_clock()
        except KeyboardInterrupt:
            self.stop_clock()
            verdict, interrupted, harness.control.stopped = "incomplete", True, None
            harness.control.watchdog.deadline = inf
            self.notes.append(
                "Stopped by Ctrl-C." + ("" if tally.failures else f" {self.covered()}")
            )
        if tally.failures and harness.forks == DIFFERED:  # Its trace might replay nowhere else.
            first = next(iter(tally.failures.values())).first
            raise not_deterministic(f"only a fork for each run has it fail with {first.message}")
        failures = [
            self._diagnose(found, not interrupted and rank < _MOST_SHRUNK_FAILURES)
            for rank, found in enumerate(tally.failures.values())
        ]
        self._check_older_pools(failures)
        assumes = [assumption.text for _, assumption in sorted(harness.control.assumes.items())]
        if verdict in ("passed", "proved") and not failures:
            self.notes += _unstruck_timeout(tally, self.settings)
            could_lag = harness.loop.keeps_order and LAG not in self.settings.faults
            if self.has_one_schedule and could_lag:
                self.notes.append("If sleep(0) stands for I/O here, try --faults lag.")
        if harness.forks and not failures:
            self.notes.append(f"Each run took a new process, which is slow, as {harness.forks}.")
        if harness.focused:
            self.notes.append("Set-up and teardown ran in one fixed order and were not explored.")
            assumes.append("set-up: it and teardown run in one order, outside hocket.explored()")
        return Result(
            target=harness.target.name,
            verdict="failed" if failures else verdict,
            seed=self.settings.seed,
            flaw=harness.target.flaw,
            parameters=harness.target.parameters,
            runs=tally.runs,
            repeats=tally.repeats,
            states=self.states,
            audited_runs=self.audited_runs,
            steps=tally.steps,
            seconds=self.seconds or 0.0,
            extra_runs=max(0, harness.executions - tally.runs),
            outcomes=dict(tally.outcomes),
            sometimes=dict.fromkeys(harness.target.sometimes, 0) | dict(tally.sometimes),
            failures=failures,
            message=" ".join([*self.notes, *self.last_notes]),
            every_schedule=self.every_schedule and verdict == "passed",
            assumes=assumes,
            passing_trace=passing_trace,
            interrupted=interrupted,
            would_last=harness.leftovers.would_last,
            forked=bool(harness.forks),
            has_copies=harness.control.boundary.has_copies,
        )

    def evidence(self, result: Result) -> Evidence:
        harness, tally, outlook = self.harness, self.tally, self._outlook()
        cpu = cpu_seconds_with_children() - self._cpu_before
        # A program can ask which faults are on, and so return what it never would without.
        is_comparable = len(tally.outcomes) < MOST_OUTCOMES and not self.settings.faults
        may_differ = result.failures and not (outlook.obstacle or result.interrupted)
        return Evidence(
            outlook,
            {*tally.outcomes, *self.sampled_outcomes}
            if is_comparable and not result.failures
            else None,
            plain_check.what_varies(harness.control.assumes),
            "sets" in harness.control.assumes,
            bool(may_differ) and plain_check.always_fails(harness, tally, result.failures),
            plain_check.outlasted_timeout(tally, cpu / max(harness.executions, 1)),
        )

    def _outlook(self) -> Outlook:
        seconds = self.seconds or 0.0
        return plain_check.outlook_of(self.harness, self.tally, seconds / max(self.tally.runs, 1))

    def _check_a_pass(self) -> Path | None:
        passing, wanted = self.tally.passing(), self.settings.save_passing
        if passing is None:
            return None
        if wanted:
            _, story = checked_story(self.harness, passing)
            return save(self.harness, trace_of(self.harness, passing, story))
        if not self.tally.failures and len(passing.schedule) < _MOST_STEPS_CHECKED_BY_LINE:
            check_twice(self.harness, passing)
        return None

    def _check_the_clock(self) -> None:
        """Two readings of a real clock are seldom equal, so only a plain run can show that."""
        control, model = self.harness.control, self.settings.model
        if model.ticking or self.settings.equal_readings or not control.clock_stood_still:
            return
        control.model = attrs.evolve(model, ticking=True)
        for found in self.tally.failures.values():
            with suppress(Diverged):
                if follow(self.harness, found.first).recording.signature == found.first.signature:
                    continue
            # The ticks may only have parted a tie, so follow the schedule as far as it fits.
            trials = Trials(self.harness, found.first, steps=0, seconds=0)
            if trials.run(Plan.of(found.first.schedule))[1].signature != found.first.signature:
                is_coarse = "date" in control.assumes
                unless = (self._outlook(), found.first.signature) if is_coarse else None
                raise _StartAgain(unless, model=control.model)
        control.model = model

    def _check_older_pools(self, failures: list[Failure]) -> None:
        """With no run that passes, the cause may be the new threads that each run gives a pool."""
        has_a_pass = self.tally.outcomes or any(it.details.nearest for it in failures)
        if failures and not has_a_pass and OLDER_POOL in self.harness.control.assumes:
            for failure in failures:
                if failure.trace is not None:
                    ask(os.unlink, failure.trace)
            raise self.harness.control.refuse(
                "it uses a ThreadPoolExecutor whose threads are older than the run, and fails on "
                f"new ones ({failures[0].message}). Make the pool inside the program"
            )

    def _diagnose(self, found: Found, thorough: bool) -> Failure:
        if thorough and self.settings.shrink:
            with suppress(KeyboardInterrupt, Stuck):  # The failure is still worth having as it is.
                return diagnose(self.harness, found.first, found.count, thorough=True)
            self.harness.control.stopped = self.harness.control.refusal = None
        return diagnose(self.harness, found.first, found.count, thorough=False)


def _unstruck_timeout(tally: Tally, settings: Settings) -> list[str]:
    unstruck = [(it.seconds, it.slack, place) for place, it in tally.timeouts.items() if it.slack]
    if not unstruck or "timers" in settings.faults:
        return []
    seconds, slack, place = min(unstruck)
    slack = ceil(round(slack * 1e6, 2)) / 1e6
    remedy = (
        f"--slack {slack:.15g} would reach it"
        if slack > settings.slack
        else "more runs may reach it"
    )
    return [f"The shortest timeout that never struck is {duration(seconds)}, at {place}: {remedy}."]


_Kind = Callable[[Harness, OnProgress | None], Search]


def _search(
    kind: _Kind, on_progress: OnProgress | None, began: float, harness: Harness
) -> tuple[Result, Evidence]:
    def attempt(harness: Harness) -> tuple[Result, Evidence]:
        search = kind(harness, on_progress)
        if harness.executions or harness.settings.forks:  # `--seconds` holds for all the starts.
            search.seconds_lost = real_seconds() - began
        if not harness.executions:
            harness.leftovers.check_lazily(search.small_state)
        return (result := search.result()), search.evidence(result)

    return from_fresh_state(harness, attempt)


def _confirm(target: Target, settings: Settings, result: Result) -> None:
    """Repeats each failure in a new child, where no earlier run can have left anything unseen."""
    if result.forked or result.interrupted or not (CAN_FORK and (settings.shrink or settings.out)):
        return

    def repeat(harness: Harness) -> None:
        for failure in result.failures:
            check_repeats(harness, failure.details.recording)

    several = "there are several failures" if len(result.failures) > 1 else ""
    try:
        if result.failures:
            told = result.failures[0].details.model
            wall_clock, monotonic = settings.model.wall_clock, settings.model.monotonic
            model = attrs.evolve(told, wall_clock=wall_clock, monotonic=monotonic)
            confined(target, attrs.evolve(settings, forks=several, model=model), repeat)
    except NotDeterministic:
        for failure in result.failures:
            if failure.trace is not None:
                failure.trace.unlink(missing_ok=True)
        raise _StartAgain(forks=DIFFERED) from None
    except (KeyboardInterrupt, Stuck):  # The failure is still worth having.
        pass


def run_search(
    kind: _Kind,
    target: TargetLike | Target,
    flaw: FlawLike = None,
    parameters: Mapping[str, Parameter] | None = None,
    on_progress: OnProgress | None = None,
    loop: str | None = None,
    **options: Any,
) -> Result:
    name = target.name if isinstance(target, Target) else name_of(target)
    refused = Result(target=name, verdict="refused", flaw=name_of_flaw(flaw))
    try:
        settings = Settings(**options)
        refused = attrs.evolve(refused, seed=settings.seed)
        if not isinstance(target, Target):
            target = resolve(target, flaw, parameters, loop)
        progress = on_progress and Service(on_progress)
        while True:
            began = real_seconds()
            try:
                result, evidence = confined(
                    target, settings, partial(_search, kind, progress, began)
                )
                _confirm(target, settings, result)
                return (
                    result
                    if result.interrupted
                    else plain_check.checked(target, settings, result, evidence)
                )
            except WrongLoop:
                if not target.loop_is_a_guess:
                    raise
                target = target.on_the_other_loop()
            except _StartAgain as again:
                if again.unless and plain_check.is_reached(target, settings, *again.unless):
                    again.changes = {"equal_readings": True}
                left = settings.seconds and max(settings.seconds + began - real_seconds(), 1e-3)
                settings = attrs.evolve(settings, seconds=left, **again.changes)
    except Refused as refusal:
        stuck, crashed = isinstance(refusal, Stuck), isinstance(refusal, Crashed)
        return attrs.evolve(refused, message=str(refusal), stuck=stuck, crashed=crashed)
