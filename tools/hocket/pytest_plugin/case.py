"""One test to explore: its saved failures first, then the search, then pytest's outcome."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any, NoReturn

import attrs
import pytest
from _pytest.debugging import pytestPDB

from hocket._data.clock import real_seconds
from hocket._data.errors import Refused
from hocket._data.text import describe, shorten
from hocket._data.trace import Trace
from hocket._engine import error_text, first_cause
from hocket._execute.confining import confined
from hocket._execute.following import Diverged, follow
from hocket._execute.harness import Harness, open_harness
from hocket._execute.settings import DEFAULT_OUT, Settings, writable_folder
from hocket._execute.stopping import Stop
from hocket._execute.targets import Target
from hocket._explain.failure import Failure
from hocket._loops.outside import IS_PLAIN
from hocket._search.replaying import replay_then
from hocket._search.result import Result
from hocket.pytest_plugin import configuration, saved, summary
from hocket.pytest_plugin.budget import SessionBudget
from hocket.pytest_plugin.excuses import Excuses
from hocket.pytest_plugin.options import Options, options_of
from hocket.pytest_plugin.program import TestProgram
from hocket.pytest_plugin.retrying import retry, retry_nearby
from hocket.pytest_plugin.strays import holding_strays
from hocket.pytest_plugin.supply import Supply, Wanted
from hocket.pytest_plugin.usual import Unexplored, run_as_usual
from hocket.pytest_plugin.verdicts import Verdicts, fail

__tracebackhide__ = True


# The limit on an ordinary run of a test that may not end, in units of `step_seconds`.
_PATIENCE_WITH_A_LONG_RUN, _PATIENCE_WITH_A_FAILURE = 6, 2
_FEWEST_RUNS_THAT_ALWAYS_FAIL = 5
_RECOUNTS = (8, 200)
_QUICKLY = {"keep_going": True, "shrink": False, "plain": False}
_RUNS_AFTER_A_STALE_FAILURE = 100
_OBJECTS_WORTH_A_FIRST_LOOK = 2_000


class _GiveUp(BaseException):
    """Ends the search of a test that is to run as usual."""


class Case:
    options: Options
    verdicts: Verdicts
    unexplored: Unexplored | None = None
    owes_its_effects = False  # Whether it passed, and later tests may rely on what was undone.
    _doubted: Result | None = None  # A failure that stands only if the ordinary run fails too.

    def __init__(self, supply: Supply, function: Callable[..., Any]) -> None:
        self.supply = supply
        self.item = item = supply.item
        self.function = function
        self._properties = len(item.user_properties)
        self.arguments: dict[str, object] = {}
        self.parameters: dict[str, object] = getattr(getattr(item, "callspec", None), "params", {})
        config = item.config
        # Only a marker is a demand: `--hocket-all` takes what it can.
        self._may_give_up = not (
            item.get_closest_marker("hocket") or config.getoption("hocket_replay")
        )
        self.excuses = Excuses(item, may_warn=self._may_give_up)
        root = configuration.path(config, "out") or config.rootpath / DEFAULT_OUT
        self.folder = root / "tests" / hashlib.sha256(ascii(item.nodeid).encode()).hexdigest()[:12]

    def run(self, /, **arguments: object) -> None:
        """Called by pytest in place of the test."""
        self.arguments = arguments
        try:
            self.options = options_of(self.item)
            writable_folder(self.folder)
        except Refused as refusal:
            fail(f"refused  {self.item.name}\n  {refusal}")
        self.verdicts = Verdicts(self.item, self.options, self.excuses)
        began, passed = real_seconds(), False
        try:
            with suppress(_GiveUp):
                self._run_with_its_fixtures()
                passed = True
        finally:
            for note in self.verdicts.notes:
                summary.note(self.item, note)
            self.item.user_properties += self.excuses.told
            if (share := self.options.share) is not None:
                budget = self.item.config.pluginmanager.get_plugin("hocket-budget")
                assert isinstance(budget, SessionBudget)
                budget.charge(self.item, share, real_seconds() - began, passed)

    def run_as_usual(self) -> None:
        """Called in place of the test, if `run` has left it `unexplored`."""
        assert self.unexplored is not None
        doubted = self._doubted
        if self._is_a_second_round:
            saved.forget(self.folder, doubted)
            return  # The test has had its turn, and its verdict.
        del self.item.user_properties[self._properties :]
        if doubted is None:
            summary.unexplored(self.item, self.unexplored.cause)
        try:
            run_as_usual(self.item, self.unexplored.seconds)
        except (Exception, BaseExceptionGroup, pytest.fail.Exception):
            if doubted is None:
                raise
        except pytest.skip.Exception:
            saved.forget(self.folder, doubted)
            raise
        else:
            if doubted is not None:
                summary.unexplored(self.item, self.unexplored.cause)
                saved.forget(self.folder, doubted)
            return
        self.verdicts.raise_failure(doubted, always=True)

    def leave_its_effects(self) -> None:
        """An ordinary run leaves real objects and times behind, where a search's are simulated."""
        seconds = _PATIENCE_WITH_A_LONG_RUN * self.options.settings.step_seconds
        properties, cause = self.item.user_properties[:], ""
        try:
            run_as_usual(self.item, seconds)
        except (Exception, BaseExceptionGroup, pytest.fail.Exception) as error:
            if self.supply.narrowed:  # Only this run saw what earlier tests left in those.
                summary.forget(self.item)
                summary.unexplored(self.item, f"It fails with {self._the_real_fixtures}.")
                raise
            cause = shorten(error_text(first_cause(error)), 100)
        self.item.user_properties[:] = properties
        if cause:
            note = f"It passed, but its ordinary run, for later tests, did not: {cause}"
            summary.note(self.item, note)

    @property
    def _the_real_fixtures(self) -> str:
        return f"`{'`, `'.join(self.supply.narrowed)}` as earlier tests left it"

    @property
    def _is_a_second_round(self) -> bool:
        return self.options.share is not None and self.options.share.round > 0

    def _run_with_its_fixtures(self) -> None:
        try:
            self.supply.pick_the_loop(self.function)
        except Refused as refusal:
            self._refuse(str(refusal))
        while True:
            try:
                with holding_strays(), self.supply.lent():
                    return self._replay_or_search()
            except Wanted as wanted:
                asked = wanted
            self.supply.set_up(asked)

    def _replay_or_search(self) -> None:
        if asked := self.item.config.pluginmanager.get_plugin("hocket-replay"):
            result = self._replay(asked.path, asked.trace)
            self.conclude(result)
            summary.note(self.item, f"The replay passed. {result.message}".strip())
        else:
            self._replay_saved()
            self.search()

    def search(self) -> None:
        program, target = self.target({})
        while True:
            had_warned, result = self.excuses.has_warned, self._search(target)
            self.verdicts.note_depth(result, self.options.settings.runs)
            may_pass = self._may_give_up or self.excuses.expects_failures
            if not (may_pass and program.escaped is None and self.always_fails(target, result)):
                result = self.unexcused(result)
            elif self._may_give_up:
                self._doubted = result
            if result.verdict != "passed" or self.excuses.has_warned == had_warned:
                break
        self.conclude(self.finished(program, target, result))

    def _search(self, target: Target) -> Result:
        stricter = self.excuses.stricter(target, self.options.settings.slack)
        if self.excuses.expects_failures:  # They must not hide another, and need no explaining.
            result = self.options.search(target, 1.0, out=None, **_QUICKLY, **stricter)
            if result.outcomes or not result.failures:
                new = [it for it in result.failures if not self.excuses.accept(it)]
                if not new or result.interrupted:
                    return _with_only(new, result)
                trace = new[0].details
                found = retry(target, trace.recording, self._saving(trace))
                return attrs.evolve(found, runs=result.runs, seconds=result.seconds)
        # A generator of NumPy's may lie anywhere, and makes runs differ by more than a schedule.
        if self._may_give_up and "numpy.random" not in sys.modules:
            stricter["most_objects"] = _OBJECTS_WORTH_A_FIRST_LOOK
        return self.options.search(target, out=self.folder, **stricter)

    def unexcused(self, result: Result) -> Result:
        typed = self.verdicts.with_typed_paths(result).failures
        pairs = zip(result.failures, typed, strict=True)
        return _with_only([it for it, shown in pairs if not self.excuses.excuse(shown)], result)

    def always_fails(self, target: Target, result: Result) -> bool:
        """One schedule that passes makes it a race, which no lucky run on the real loop excuses."""
        if len(result.failures) != 1 or result.outcomes or result.interrupted:
            return False
        trace = result.failures[0].details
        if trace.nearest is not None or trace.trio_failures < trace.trio_runs:
            return False
        for runs in _RECOUNTS:
            more = self.options.search(target, inf, runs=runs, seconds=3.0, out=None, **_QUICKLY)
            if more.interrupted:
                raise KeyboardInterrupt(result.report())
            if more.outcomes:
                return False
        return self.options.proving or more.runs >= _FEWEST_RUNS_THAT_ALWAYS_FAIL

    def replay(self, path: Path, trace: Trace) -> Result:
        return self.replay_on(*self.target({}), path)

    def program(self, inputs: Mapping[str, object]) -> TestProgram:
        return TestProgram(self.supply, self.function, self.arguments)

    def target(self, inputs: Mapping[str, object], **more: str) -> tuple[TestProgram, Target]:
        program = self.program(inputs)
        test = {"node": self.item.nodeid, "inputs": self.shown(inputs), "rules": self.options.rules}
        return program, Target(
            self.item.name,
            program.main,
            test=test | more,
            roots=program.roots(),
            scratch=self.supply.tmp_path,
            loop=self.supply.loop,
            is_a_plain_test=hasattr(self.function, IS_PLAIN),
            plainly=program.plainly,
            streams=self.supply.leftovers.streams,
        )

    def shown(self, inputs: Mapping[str, object]) -> str:
        values = {**self.parameters, **inputs}
        return ", ".join(f"{name}={describe(value)}" for name, value in values.items())

    def replay_on(self, program: TestProgram, target: Target, path: Path) -> Result:
        with self._showing_output():
            step = self.item.config.getoption("hocket_break")
            stop = None if step is None else Stop(step, _pytests_debugger)
            result = replay_then(bool, path, target, self.options.settings.allow, stop)
        if program.escaped is not None:
            raise program.escaped
        return self._for_the_debugger(target, result)

    def finished(self, program: TestProgram, target: Target, result: Result) -> Result:
        """Runs a search's failure once more, so that pytest shows the output of that run alone."""
        if program.escaped is not None:
            raise program.escaped
        if result.failure is not None and not result.interrupted:
            recording = result.failure.details.recording

            def repeat(harness: Harness) -> None:
                follow(harness, recording)

            with self._showing_output(), suppress(Diverged, Refused):
                confined(target, self._settings_of(result.failure.details), repeat)
        return self._for_the_debugger(target, result)

    def _for_the_debugger(self, target: Target, result: Result) -> Result:
        """`--pdb` needs real frames. The boundary has shown this run to be harmless."""
        failure = result.failure
        if (
            failure
            and failure.error
            and self.item.config.getoption("usepdb")
            and not result.has_copies
        ):
            with (
                self._showing_output(),
                suppress(Diverged, Refused),
                open_harness(target, self._settings_of(failure.details)) as harness,
            ):
                error = follow(harness, failure.details.recording).error or failure.error
                failures = [attrs.evolve(failure, error=error), *result.failures[1:]]
                return attrs.evolve(result, failures=failures)
        return result

    def _settings_of(self, trace: Trace) -> Settings:
        return attrs.evolve(self.options.settings, slack=trace.slack, model=trace.model)

    def _saving(self, trace: Trace) -> Settings:
        return attrs.evolve(self._settings_of(trace), out=self.folder, keep_going=False)

    @contextmanager
    def _showing_output(self) -> Iterator[None]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self.supply.leftovers, "shows_output", True)
            yield

    def conclude(self, result: Result) -> None:
        if result.interrupted:
            raise KeyboardInterrupt(result.report())
        if result.verdict not in ("passed", "proved"):
            if self._may_give_up:
                self._give_up_if_due(result)
            self.verdicts.raise_failure(result)
        is_first = self._may_give_up and not self._is_a_second_round
        self.owes_its_effects |= is_first and (
            bool(self.supply.narrowed)
            or result.would_last
            or self.supply.reaches_pytest(self.function)
        )
        self.verdicts.tell_of_a_pass(result)

    def _refuse(self, message: str) -> NoReturn:
        self.conclude(Result(target=self.item.name, verdict="refused", message=message))
        raise AssertionError("A refusal is raised.")

    def _give_up_if_due(self, result: Result) -> None:
        """An ordinary run takes over from a search with no verdict, and checks a suspect one.

        A test that fails whatever the schedule is either broken, or relies on something that the
        simulated world lacks. The real loop tells which.
        """
        step_seconds, failure = self.options.settings.step_seconds, result.failure
        if failure is None:
            is_long = result.stuck or result.verdict == "incomplete"
            seconds = _PATIENCE_WITH_A_LONG_RUN * step_seconds if is_long else None
            self.unexplored = Unexplored(result.message.partition("\n")[0], seconds)
        elif self._doubted is not None:
            need = "the time that its steps take"
            need = self._the_real_fixtures if self.supply.narrowed else need
            cause = (
                "It passed there, but failed on every schedule tried in the simulated world, so it "
                f"relies on the real one, such as on {need}: {shorten(failure.message, 100)}"
            )
            self.unexplored = Unexplored(cause, _PATIENCE_WITH_A_FAILURE * step_seconds)
        else:
            return
        raise _GiveUp

    def _replay(self, path: Path, trace: Trace) -> Result:
        result = self.replay(path, trace)
        return attrs.evolve(result, target=self.item.name)

    def _replay_saved(self) -> None:
        for path in saved.newest_first(self.folder):
            try:
                if not self.excuses.is_known(trace := saved.read(path, self.options)):
                    self._try_again(path, trace)
            except Refused as refusal:
                stale = f"Passed over the saved failure {self.verdicts.as_typed(path)}. {refusal}"
                self.verdicts.notes[f"{stale} Delete it to drop this note."] = None

    def _try_again(self, path: Path, trace: Trace) -> None:
        result = self._replay(path, trace)
        if result.failure is not None:
            if self.unexcused(result).failure is not None:
                self.verdicts.raise_failure(result, "A saved failure still fails.")
            return
        self.look_near(trace)
        if result.verdict in ("refused", "incomplete"):
            if (share := self.options.share) is not None:
                share.fewest_runs = _RUNS_AFTER_A_STALE_FAILURE
            raise Refused(result.message)

    def look_near(self, trace: Trace) -> None:
        """An edit may have moved a race, and not mended it."""
        program, target = self.target({})
        result = retry_nearby(target, trace.recording, self._saving(trace))
        if result.interrupted:
            raise KeyboardInterrupt(result.report())
        if result.failure is not None and not self.always_fails(target, result):
            if self.unexcused(result).failure is not None:
                preface = "The code has changed, but a schedule like that of a saved failure fails."
                self.verdicts.raise_failure(self.finished(program, target, result), preface)
        else:  # The search will tell whether it is a race.
            saved.forget(self.folder, result)


def _with_only(failures: list[Failure], result: Result) -> Result:
    if len(failures) == len(result.failures):
        return result
    return attrs.evolve(result, failures=failures, verdict="failed" if failures else "passed")


def _pytests_debugger() -> Any:
    return pytestPDB._init_pdb("set_trace")  # type: ignore[no-untyped-call]
