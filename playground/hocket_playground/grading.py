"""Whether a repair counts: each of the lesson's checks is proved on it, as `hocket mark` would."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType

import attrs

from hocket import Result
from hocket._sweep.checks import Checks
from hocket_playground.loading import mend_libraries
from hocket_playground.wording import ending, without_options

_FILE = "checks.py"
_ELSEWHERE = "Keep the lesson's names. For a program of your own, choose “My program” above."

Prove = Callable[[str, tuple[str, ...], bool], Result]  # A target, its faults, and `isolated`.


@attrs.frozen
class Objection:
    check: str
    promise: str
    reason: str
    result: Result


def first_objection(
    student: ModuleType, source: str, helpers: Mapping[str, str], prove: Prove
) -> Objection | None:
    for name, text in {**helpers, _FILE: source}.items():
        Path(name).write_text(text, encoding="utf-8")
    sys.modules["student"] = student
    checks = Checks.read(source.encode(), _FILE)
    for name, promise in checks.promises.items():
        mend_libraries()
        result = prove(f"{_FILE}:{name}", checks.faults, checks.isolated)
        failure = result.failure
        said = ending(failure.kind, failure.message) if failure else without_options(result.message)
        verdict, reason = checks.judged(name, result.verdict, said, result.sometimes)
        if verdict != "proved":
            if f"module {student.__name__!r} has no attribute" in reason:
                reason += f". {_ELSEWHERE}"
            return Objection(name, promise, reason, result)
    return None
