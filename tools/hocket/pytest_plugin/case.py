"""One marked test: its saved failures first, then the search, then pytest's outcome."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import attrs
import pytest
import trio

from hocket._core import first_cause
from hocket._data import trace as traces
from hocket._data.errors import Refused
from hocket._data.text import count, describe, printable
from hocket._data.trace import Trace
from hocket._execute.following import Diverged, follow
from hocket._execute.harness import open_harness
from hocket._execute.settings import DEFAULT_OUT
from hocket._execute.targets import Target
from hocket._search.replaying import replay
from hocket._search.result import Result
from hocket.pytest_plugin import summary
from hocket.pytest_plugin.options import Options, options_of
from hocket.pytest_plugin.program import Program
from hocket.pytest_plugin.supply import Supply, Wanted

__tracebackhide__ = True


class Case:
    options: Options

    def __init__(self, supply: Supply, function: Callable[..., Any]) -> None:
        self.supply = supply
        self.item = item = supply.item
        self.notes: dict[str, None] = {}  # Kept back, as each run clears the item's properties.
        self.function = function
        self.arguments: dict[str, object] = {}
        self.parameters: dict[str, object] = getattr(getattr(item, "callspec", None), "params", {})
        config = item.config
        out = config.getoption("hocket_out")
        root = config.invocation_params.dir / out if out else config.rootpath / DEFAULT_OUT
        self.folder = root / "tests" / hashlib.sha256(ascii(item.nodeid).encode()).hexdigest()[:12]

    def run(self, /, **arguments: object) -> None:
        """Called by pytest in place of the test."""
        self.arguments = arguments
        try:
            self.options = options_of(self.item)
            if trio.lowlevel.in_trio_run():
                raise Refused(
                    "An async fixture of wider scope keeps Trio running, and cannot be rebuilt "
                    "for each run. Give it function scope."
                )
        except Refused as refusal:
            fail(f"refused  {self.item.name}\n  {refusal}")
        try:
            while True:
                try:
                    with self.supply.lent():
                        return self._replay_or_search()
                except Wanted as wanted:
                    asked = wanted
                self.supply.set_up(asked)
        finally:
            for note in self.notes:
                summary.note(self.item, note)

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
        self.conclude(self.finished(program, target, self.options.search(target, out=self.folder)))

    def replay(self, path: Path, trace: Trace) -> Result:
        return self.replay_on(*self.target({}), path)

    def program(self, inputs: Mapping[str, object]) -> Program:
        return Program(self.supply, self.function, self.arguments)

    def target(self, inputs: Mapping[str, object], **more: str) -> tuple[Program, Target]:
        program = self.program(inputs)
        test = {"node": self.item.nodeid, "inputs": self.shown(inputs), "rules": self.options.rules}
        return program, Target(
            self.item.name,
            program.main,
            test=test | more,
            roots=program.roots(),
            scratch=self.supply.leftovers.tmp_path,
        )

    def shown(self, inputs: Mapping[str, object]) -> str:
        values = {**self.parameters, **inputs}
        return ", ".join(f"{name}={describe(value)}" for name, value in values.items())

    def replay_on(self, program: Program, target: Target, path: Path) -> Result:
        self._forget_output()
        result = replay(path, target)
        if program.escaped is not None:
            raise program.escaped
        return result

    def finished(self, program: Program, target: Target, result: Result) -> Result:
        """Runs a search's failure once more, so that pytest shows the output of that run alone."""
        if program.escaped is not None:
            raise program.escaped
        if result.failure is not None and not result.interrupted:
            self._forget_output()
            with (
                suppress(Diverged, Refused),
                open_harness(target, self.options.settings) as harness,
            ):
                follow(harness, result.failure.details.recording)
        return result

    def conclude(self, result: Result, preface: str = "") -> None:
        if result.interrupted:
            raise KeyboardInterrupt(result.report())
        if result.verdict not in ("passed", "proved"):
            self.raise_failure(result, preface)
        if changed := self.supply.leftovers.changed_file():
            fail(f"refused  {self.item.name}\n  {printable(changed)}")
        effort = f"{result.verdict}, {count(result.runs, 'run')}, seed {result.seed}."
        summary.verdict(self.item, " ".join([effort, *result.message.splitlines()]))
        for name in result.unreached:
            never = f"NEVER REACHED in {count(result.runs, 'run')}: {printable(name)}"
            summary.note(self.item, never)

    def raise_failure(self, result: Result, preface: str = "") -> NoReturn:
        failures = [
            attrs.evolve(found, trace=found.trace and self._as_typed(found.trace))
            for found in result.failures
        ]
        lines = [preface, attrs.evolve(result, failures=failures).report()]
        failure = result.failure
        if failure is not None and (inputs := failure.details.test.get("inputs")):
            lines.append(f"Inputs: {printable(inputs)}")
        text = "\n".join(filter(None, lines))
        if failure is None or failure.error is None:
            fail(text)
        # The test's own exception, so that tracebacks, --pdb and xfail(raises=) work as ever.
        error = first_cause(failure.error)
        error.add_note(f"\n{text}")
        raise error

    def _replay(self, path: Path, trace: Trace) -> Result:
        result = self.replay(path, trace)
        return attrs.evolve(result, target=self.item.name)

    def _replay_saved(self) -> None:
        for path in sorted(self.folder.glob("*.json"), key=os.path.getmtime, reverse=True):
            try:
                trace = traces.read(path)
                if (rules := trace.test.get("rules")) != self.options.rules:
                    raise Refused(f"It was found with other options ({describe(rules, 80, str)}).")
                result = self._replay(path, trace)
                if result.verdict in ("refused", "incomplete"):
                    raise Refused(result.message)
            except Refused as refusal:
                stale = f"Passed over the saved failure {self._as_typed(path)}. {refusal}"
                self.notes[f"{stale} Delete it to drop this note."] = None
            else:
                if result.failure is not None:
                    self.raise_failure(result, "A saved failure still fails.")

    def _as_typed(self, path: Path) -> Path:
        """From where pytest was started, as the test may have changed directory."""
        start = self.item.config.invocation_params.dir
        return path.relative_to(start) if path.is_relative_to(start) else path

    def _forget_output(self) -> None:
        plugins = self.item.config.pluginmanager
        if (capture := plugins.get_plugin("capturemanager")) and capture.is_globally_capturing():
            capture.read_global_capture()
        if logging := plugins.get_plugin("logging-plugin"):
            logging.report_handler.reset()


def fail(text: str) -> NoReturn:
    raise pytest.fail.Exception(text, pytrace=False) from None
