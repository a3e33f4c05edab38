"""What a search found."""

from pathlib import Path
from typing import Any, Literal

import attrs

from hocket.traces.story import Story
from hocket.traces.trace import Trace

Verdict = Literal["passed", "proved", "failed", "refused", "incomplete"]

EXIT_CODES: dict[Verdict, int] = {
    "passed": 0, "proved": 0, "failed": 1, "refused": 2, "incomplete": 3,
}  # fmt: skip


@attrs.frozen
class Failure:
    kind: str
    name: str  # The invariant, or the exception's type.
    message: str
    count: int  # The runs that failed in this way.
    trace: Path | None  # None if traces are not being saved.
    details: Trace = attrs.field(repr=False)
    error: BaseException | None = attrs.field(default=None, repr=False, eq=False)

    def to_json(self, runs: int) -> dict[str, Any]:
        details = self.details
        return {
            "kind": self.kind,
            "name": self.name,
            "message": self.message,
            "trace": self.trace and str(self.trace),
            "count": self.count,
            "rate": self.count / max(runs, 1),
            "steps": details.story.length,
            "switches": details.story.switches,
            "faults": details.story.faults,
            "parts_at": details.deciding_step,
            "reached_by_trio": details.trio_failures > 0 if details.trio_runs else None,
        }


@attrs.frozen(kw_only=True)
class Result:
    target: str
    verdict: Verdict
    seed: int | None = None
    flaw: str | None = None
    runs: int = 0
    repeats: int = 0  # Of those, the runs in which `prove` only repeated itself.
    steps: int = 0
    seconds: float = 0.0
    extra_runs: int = 0  # Made to shrink, explain and cross-check.
    outcomes: dict[str, int] = attrs.field(factory=dict, repr=False)
    sometimes: dict[str, int] = attrs.Factory(dict)
    failures: list[Failure] = attrs.Factory(list)
    message: str = ""  # Why it was refused, what was covered, or what the verdict assumes.
    passing_trace: Path | None = None
    interrupted: bool = False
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
        from hocket.explaining.report import report

        return report(self, every_step)

    def to_json(self) -> dict[str, Any]:
        failures = [failure.to_json(self.runs - self.repeats) for failure in self.failures]
        data = attrs.asdict(self, recurse=False, filter=attrs.filters.exclude("replayed"))
        data["seconds"] = round(self.seconds, 6)
        data["passing_trace"] = self.passing_trace and str(self.passing_trace)
        first = failures[0] if failures else None
        return data | {"failure": first, "failures": failures, "unreached": self.unreached}
