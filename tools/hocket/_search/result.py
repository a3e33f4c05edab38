"""What a search found."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from hocket._data.story import Story
from hocket._data.text import count, printable, shorten
from hocket._execute.targets import CALLS
from hocket._explain.failure import Failure
from hocket._explain.report import WIDTH, every_step_lines, failure_lines
from hocket._program.scenario import Parameter

Verdict = Literal["passed", "proved", "failed", "refused", "incomplete"]

EXIT_CODES: dict[Verdict, int] = {
    "passed": 0, "proved": 0, "failed": 1, "refused": 2, "incomplete": 3,
}  # fmt: skip

_MOST_UNEXERCISED = 20


def _internal() -> Any:
    return attrs.field(default=False, repr=False, metadata={"internal": True})


@attrs.frozen(kw_only=True)
class Result:
    """What `explore`, `prove` or `replay` found. Check `verdict`, and print `report()`."""

    target: str
    verdict: Verdict
    seed: int | None = None
    flaw: str | None = None
    parameters: Mapping[str, Parameter] = attrs.Factory(dict)  # Those that were set.
    runs: int = 0
    repeats: int = 0  # Of those, the runs in which `prove` only repeated itself.
    states: int = 0  # Those that `prove` told apart, if it merged equal ones.
    audited_runs: int = 0  # Those that `prove` traced, to check a promise of isolation.
    plain_runs: int = 0  # Those that `prove` made under plain `trio.run`, to check the model.
    steps: int = 0
    seconds: float = 0.0
    extra_runs: int = 0  # Made to shrink, explain and cross-check.
    outcomes: dict[str, int] = attrs.field(factory=dict, repr=False)
    sometimes: dict[str, int] = attrs.Factory(dict)
    failures: list[Failure] = attrs.Factory(list)
    message: str = ""  # Why it was refused, or what was covered.
    every_schedule: bool = False  # Whether sampling stopped because it had seen them all.
    assumes: list[str] = attrs.Factory(list)  # Each begins with its kind and a colon.
    unexercised: list[str] = attrs.Factory(list)  #: What no run reached, if `prove` was asked.
    passing_trace: Path | None = None
    interrupted: bool = False
    #: From `explore_object`: the source of a test that makes the failing calls.
    test: str = attrs.field(default="", repr=False, metadata={"internal": True})
    stuck: bool = _internal()  # Refused for a step that did not end.
    crashed: bool = _internal()  # Refused as it ended its process.
    forked: bool = _internal()  # Each run had its own process.
    has_copies: bool = _internal()  # Outside the search, a run could change a real file.
    would_last: bool = _internal()  # Runs were seen to change what is older than they are.
    replayed: Story | None = attrs.field(default=None, repr=False)  # Set by `replay`.

    @property
    def failure(self) -> Failure | None:
        return self.failures[0] if self.failures else None

    @property
    def unreached(self) -> list[str]:
        """The `sometimes` properties that no run made true."""
        return [name for name, runs in self.sometimes.items() if not runs]

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def report(self, every_step: bool = False) -> str:
        return _report(self, every_step)

    def to_json(self) -> dict[str, Any]:
        failures = [failure.to_json(self.runs - self.repeats) for failure in self.failures]
        data = attrs.asdict(self, recurse=False, filter=lambda field, _: not field.metadata)
        del data["replayed"]
        data["seconds"] = round(self.seconds, 6)
        data["passing_trace"] = self.passing_trace and str(self.passing_trace)
        first = failures[0] if failures else None
        return data | {"failure": first, "failures": failures, "unreached": self.unreached}


def _report(result: Result, every_step: bool) -> str:
    lines = [_headline(result), *(f"  {line}" for line in result.message.splitlines())]
    if not result.failures:
        lines += [f"  Assumes {assumption}" for assumption in result.assumes]
    if not result.failures or len(result.failures) > 1 or result.failures[0].count > 1:
        lines += _rates(result)
    shown = result.unexercised[: None if every_step else _MOST_UNEXERCISED]
    lines += [f"  Never exercised: {it}" for it in shown]
    if more := len(result.unexercised) - len(shown):
        lines.append(f"  and {more:,} more, which --steps or --json lists")
    if result.passing_trace:
        lines.append(f"  A passing run is saved as {result.passing_trace}")
    for failure in result.failures:
        lines += ["", *failure_lines(failure, every_step)]
    if every_step and result.replayed and not result.failures:
        lines += ["", *every_step_lines(result.replayed)]
    if result.test:
        lines += ["", "As a test:", "", *result.test.splitlines()]
    return "\n".join(printable(line).rstrip() for line in lines)


def _headline(result: Result) -> str:
    name = result.target + (f" --flaw {result.flaw}" if result.flaw else "")
    name += "".join(
        f" --set {key}={value}" for key, value in result.parameters.items() if key != CALLS
    )
    if result.verdict == "refused":
        return f"refused  {name}"
    effort = f"{count(result.runs, 'run')} in {result.seconds:.2f} s"
    return f"{result.verdict}  {name}  ({effort}, seed {result.seed})"


def _rates(result: Result) -> list[str]:
    def rate(runs: int) -> str:
        if result.states:  # Most runs stop at a state that is known, so they give no rate.
            return "Reached"
        distinct = result.runs - result.repeats
        return f"{runs:,} of {count(distinct, 'run')} ({runs / distinct:.1%})"

    lines = [f"  {rate(f.count)}: {shorten(f.message, WIDTH)}" for f in result.failures]
    for name, runs in result.sometimes.items():
        lines.append(f"  {rate(runs)}: {name}" if runs else f"  NEVER REACHED: {name}")
    if len(result.outcomes) > 1:
        lines.append(f"  {len(result.outcomes):,} distinct outcomes")
    return lines
