"""One script on each release and on its design."""

from functools import partial

from conformance import installing
from conformance.generating import shrink
from conformance.on_codex import LONG_QUIET_SECONDS, play_on_codex
from conformance.on_hocket import play_on_hocket
from conformance.records import Play
from conformance.scripts import Script, show_step
from hocket_actors import DESIGNS


def compare(name: str, script: Script) -> tuple[Play, list[str]]:
    """Returns what Codex did, and a report of each difference."""
    results, reports = {}, []
    for runtime in installing.VERSIONS:
        real, ours = _on_both(runtime, script)
        results[runtime] = "; ".join(real)
        if real != ours:
            smallest = shrink(script, partial(_differs, runtime))
            lines = differences(smallest, *_on_both(runtime, smallest))
            reports.append("\n  ".join([f"{name} differs on {runtime}: {smallest}", *lines]))
    return Play(name, str(script), results), reports


def differences(script: Script, real: list[str], ours: list[str]) -> list[str]:
    return [
        f"step {number}, `{show_step(step)}`: Codex gives {theirs}, and the design {mine}"
        for number, (step, theirs, mine) in enumerate(zip(script.steps, real, ours, strict=True), 1)
        if theirs != mine
    ]


def _differs(runtime: str, script: Script) -> bool:
    return bool(differences(script, *_on_both(runtime, script)))


def _on_both(runtime: str, script: Script) -> tuple[list[str], list[str]]:
    binary = installing.binary(installing.VERSIONS[runtime])
    ours = play_on_hocket(DESIGNS[runtime], script)
    (real,) = play_on_codex(binary, script)
    if real != ours:  # Codex may only have been asleep on a timer, so give it longer.
        (real,) = play_on_codex(binary, script, quiet=LONG_QUIET_SECONDS)
    return real, ours
