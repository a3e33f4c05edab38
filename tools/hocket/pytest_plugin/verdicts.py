"""Tells pytest, the summary and the gate's memory what a test's search came to."""

from pathlib import Path
from typing import NoReturn

import attrs
import pytest

from hocket._data.text import count, printable, shorten
from hocket._engine import first_cause
from hocket._search.result import Result
from hocket.pytest_plugin import summary
from hocket.pytest_plugin.budget import SessionBudget
from hocket.pytest_plugin.excuses import Excuses, reach_of
from hocket.pytest_plugin.options import Options

__tracebackhide__ = True


class Verdicts:
    _too_few_runs = 0  # Those of its shortest search, if time ran out before it had many.

    def __init__(self, item: pytest.Function, options: Options, excuses: Excuses) -> None:
        self._item, self._options, self._excuses = item, options, excuses
        self.notes: dict[str, None] = {}  # Kept back, as each run clears the item's properties.

    def note_depth(self, result: Result, asked: int | None) -> None:
        """Only a limit on time ends a passing search this soon."""
        if result.verdict == "passed" and not (result.every_schedule or self._options.proving):
            enough = min(asked or summary.ENOUGH_RUNS, summary.ENOUGH_RUNS)
            if result.runs < min(enough, self._too_few_runs or enough):
                self._too_few_runs = result.runs

    def tell_of_a_pass(self, result: Result) -> None:
        item = self._item
        effort = f"{result.verdict}, {count(result.runs, 'run')}, seed {result.seed}."
        text = " ".join([effort, *result.message.splitlines(), *self._remember(result)])
        summary.verdict(item, text, result.every_schedule or result.verdict == "proved")
        if self._too_few_runs:
            summary.barely_explored(item, self._too_few_runs)
        for name in result.unreached:
            summary.note(item, f"NEVER REACHED in {count(result.runs, 'run')}: {printable(name)}")
            item.user_properties.append((summary.UNREACHED, name))
        if item.config.getoption("hocket_steps") and result.replayed is not None:
            self.notes.update(dict.fromkeys(result.report(every_step=True).splitlines()[1:]))

    def raise_failure(self, result: Result, preface: str = "", always: bool = False) -> NoReturn:
        """`always` is for a test that fails whatever the schedule is."""
        item, shown, failure = self._item, self.with_typed_paths(result), result.failure
        lines = [preface, shown.report(item.config.getoption("hocket_steps"))]
        if failure is not None and (inputs := failure.details.test.get("inputs")):
            lines.append(f"Inputs: {printable(inputs)}")
        text = "\n".join(filter(None, lines))
        summary.forget(item)  # Under @given, each example that fails comes this way.
        if shown.failure is not None:
            self._remember(result)
            if shown.failure.trace is not None:
                item.user_properties.append((summary.TRACE, str(shown.failure.trace)))
        if failure is None:
            item.user_properties.append((summary.NO_VERDICT, result.message))
        elif always:
            summary.failure(item, "hocket_always", shorten(failure.message, 80))
        else:
            summary.failure(item, *reach_of(failure))
        if failure is None or failure.error is None:
            fail(text)
        # The test's own exception, so that tracebacks, --pdb and xfail(raises=) work as ever.
        error = first_cause(failure.error)
        error.add_note(f"\n{text}")
        raise error

    def _remember(self, result: Result) -> list[str]:
        """Returns what to say of how far its searches have got."""
        item, depths = self._item, self._options.depths
        item.user_properties += [(summary.RUNS, result.runs), (summary.SEED, result.seed)]
        if not depths:
            return []
        unseen = sum(it.unseen for it in depths) / len(depths)
        runs, budget = result.runs, item.config.pluginmanager.get_plugin("hocket-budget")
        if isinstance(budget, SessionBudget):
            failed = bool(result.failures or self._excuses.told)
            seed = self._options.settings.seed
            runs = budget.memory.remember(item.nodeid, depths[-1].files, runs, unseen, failed, seed)
        if result.failures:
            return []
        item.user_properties.append((summary.UNSEEN, round(unseen, 3)))
        if result.every_schedule:
            return []
        more = [f"This code has had {count(runs, 'run')} in all."] * (runs > result.runs)
        return [f"About {unseen:.0%} of further runs would be new.", *more]

    def with_typed_paths(self, result: Result) -> Result:
        typed = [
            attrs.evolve(it, trace=it.trace and self.as_typed(it.trace)) for it in result.failures
        ]
        return attrs.evolve(result, failures=typed)

    def as_typed(self, path: Path) -> Path:
        """From where pytest was started, as the test may have changed directory."""
        start = self._item.config.invocation_params.dir
        return path.relative_to(start) if path.is_relative_to(start) else path


def fail(text: str) -> NoReturn:
    raise pytest.fail.Exception(text, pytrace=False) from None
