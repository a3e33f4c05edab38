"""`hocket.replay`: run a saved schedule again."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import attrs

from hocket._data import trace as traces
from hocket._data.clock import real_seconds
from hocket._data.errors import Refused
from hocket._data.story import Story
from hocket._data.trace import Trace
from hocket._engine import Run, Stuck, is_being_debugged
from hocket._execute.confining import confined
from hocket._execute.following import Diverged, follow, narrate
from hocket._execute.harness import Harness
from hocket._execute.livelock import check_loop
from hocket._execute.loading import is_file
from hocket._execute.settings import Allowed, Settings
from hocket._execute.stopping import Stop, Stopping
from hocket._execute.targets import Target, TargetLike, resolve
from hocket._explain.failure import Failure
from hocket._search.result import Result

_UNLESS_CHANGED = "If the program has not changed, it may depend on a hash (PYTHONHASHSEED)."


def replay(
    trace: str | os.PathLike[str] | Trace,
    target: TargetLike | Target | None = None,
    *,
    allow: Allowed = (),
) -> Result:
    """Runs the trace's schedule once, on `target` or else on the program that the trace names.

    The verdict is "refused" if the schedule no longer fits the program. A trace allows
    nothing by itself, so give `allow` as for the search.
    """
    return replay_then(lambda _: None, trace, target, allow)


def replay_then(
    inspect: Callable[[BaseException], object],
    trace: str | os.PathLike[str] | Trace,
    target: TargetLike | Target | None,
    allow: Allowed,
    stop: Stop | None = None,
) -> Result:
    """`inspect` is called in the search's own process, where the exception has its real frames."""
    path = None if isinstance(trace, Trace) else Path(trace)
    refused = Result(target=str(path), verdict="refused")
    try:
        saved = trace if isinstance(trace, Trace) else traces.read(trace)
        refused = attrs.evolve(refused, target=saved.target, seed=saved.seed, flaw=saved.flaw)
        if stop is not None and not 1 <= stop.step <= saved.story.length:
            raise Refused(
                f"The trace has steps 1 to {saved.story.length:,}, and no step {stop.step}."
            )
        if not isinstance(target, Target):
            found = target or _reference(saved, path)
            target = resolve(found, saved.flaw, saved.parameters, saved.loop)
        settings = Settings(
            seed=saved.seed,
            faults=saved.faults,
            slack=saved.slack,
            model=saved.model,
            allow=allow,
            out=None,
        )
        return confined(target, settings, partial(_replay, saved, path, inspect, stop))
    except Refused as refusal:
        return attrs.evolve(refused, message=str(refusal))
    except Diverged as difference:
        message = f"The trace no longer fits the program: it diverged {difference}."
        return attrs.evolve(refused, message=message)


def _reference(trace: Trace, path: Path | None) -> str:
    if trace.test:
        raise Refused(f"This trace is of a test. Replay it with: pytest --hocket-replay={path}")
    if trace.reference is None:
        raise Refused(
            f"{trace.target} cannot be imported by name. Pass it: hocket.replay(trace, function)."
        )
    source, _, name = trace.reference.rpartition(":")
    if path is None or not is_file(source):
        return trace.reference
    beside_the_trace = path.resolve().parent / source
    if not os.path.isfile(beside_the_trace) and ".py:" in trace.target:
        return trace.target  # The trace was moved, so try the path as it was first typed.
    return f"{os.path.normpath(beside_the_trace)}:{name}"


def _replay(
    saved: Trace,
    path: Path | None,
    inspect: Callable[[BaseException], object],
    stop: Stop | None,
    harness: Harness,
) -> Result:
    started, allowed = real_seconds(), harness.settings.allow
    if stop is None:
        run, story = _told(harness, saved, inspect)
    else:
        run = follow(harness, saved.recording, stopping := Stopping(stop), saved.story.lanes)
        story = stopping.story
    if run.recording.kind == "livelock":
        check_loop(harness, saved.recording)
    _check_steps(saved.story, story)
    was, end = saved.story.end, story.end
    # Line numbers move when a file is edited, so they are not compared.
    same = (was.kind, was.name) == (end.kind, end.name)
    details = attrs.evolve(saved, story=story, nearest=saved.nearest if same else None)
    failure = Failure(end.kind, end.name, end.message, 1, path, details, run.error, allowed)
    before = f"failed with {was.message}" if was.failed else "passed"
    change = "" if same else f"When it was recorded, this schedule {before}. {_UNLESS_CHANGED}"
    return Result(
        target=saved.target,
        verdict="failed" if end.failed else "incomplete" if end.kind == "abandoned" else "passed",
        seed=saved.seed,
        flaw=saved.flaw,
        parameters=saved.parameters,
        runs=1,
        steps=story.length,
        seconds=real_seconds() - started,
        outcomes={end.message: 1} if end.kind == "returned" else {},
        sometimes={name: int(reached) for name, reached in run.sometimes.items()},
        failures=[failure] if end.failed else [],
        message="The trace stops before the program does." if end.kind == "abandoned" else change,
        assumes=[assumption.text for assumption in harness.control.assumes.values()],
        replayed=story,
        forked=bool(harness.forks),
        has_copies=harness.control.boundary.has_copies,
    )


def _told(
    harness: Harness, saved: Trace, inspect: Callable[[BaseException], object]
) -> tuple[Run, Story]:
    """With its variables, unless that would displace a debugger, or the program notices."""

    def tell(variables: bool, may_differ: bool = True) -> tuple[Run, Story]:
        run, story = narrate(harness, saved.recording, saved.story.lanes, variables)
        if not (may_differ or story.end.signature == saved.recording.signature):
            raise Diverged(run.steps, "the program notices a tracer")
        if run.error is not None:
            inspect(run.error)
        return run, story

    if not is_being_debugged():
        if any(step.accesses for step in saved.story.steps):  # It was traced before, unharmed.
            return harness.apart(partial(tell, True))
        with suppress(Diverged, Stuck):
            return harness.apart(partial(tell, True, may_differ=False))
        harness.control.refusal = None
    return harness.apart(partial(tell, False))


def _check_steps(recorded: Story, replayed: Story) -> None:
    again = {step.number: step for step in replayed.steps}
    for was in recorded.steps:
        now = again.get(was.number, was)
        if was.then != now.then and was.number != recorded.end.step:
            name = recorded.name(was.lane)
            raise Diverged(was.number, f"{name} now {now.then} where the trace says it {was.then}")
