"""Holds a verdict against plain runs, since the model may be wrong where nobody has checked it."""

import re
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import attrs

from hocket._data.text import duration, printable, shorten
from hocket._engine import OUTCOME_LIMIT
from hocket._execute.harness import Harness
from hocket._execute.plain import Outlook, PlainEnding, run_plainly
from hocket._execute.sampler import Sampler
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._explain.failure import Failure
from hocket._search.result import Result
from hocket._search.tally import Tally
from hocket._world.threads import OLDER_POOL

_SECONDS_FOR_A_PROOF, _SECONDS_FOR_A_FAILURE, _LONGEST_RUN = 0.4, 0.35, 0.3
_SECONDS_THAT_EARN_AS_MUCH = 8  # So a long proof spends a twentieth.
_SHORTEST_IDLE_TIME_TO_SKIP, _PATIENCE = 0.005, 0.1
_FEWEST_RUNS, _MOST_RUNS, _RUNS_FOR_A_SIMULATED_ONE = 5, 1_000, 5
_RUNS_TO_REACH_A_FAILURE, _RUNS_THAT_ALWAYS_FAIL = 100, 8
_DIFFERS = "So Hocket's model differs from the real thing here"


class Evidence(NamedTuple):
    """What a search hands over for its verdict to be checked."""

    outlook: Outlook
    outcomes: Collection[str] | None = None  # All that it saw, unless they cannot be compared.
    varying: str = ""  # A pattern for what differs in an outcome from one real run to the next.
    in_any_order: bool = False  # Whether an outcome may follow the order of a set.
    always_fails: bool = False
    outlasted: str = ""  # The place of a timeout that a run's real work would outlast.


def outlook_of(harness: Harness, tally: Tally, seconds_per_run: float) -> Outlook:
    control = harness.control
    skips = not control.needs_real_time and tally.longest > _SHORTEST_IDLE_TIME_TO_SKIP
    seconds = seconds_per_run + (0 if skips else tally.longest)
    obstacles = {
        "they were turned off": not harness.settings.plain,
        control.boundary.unconfined: True,
        control.unreal: True,
        "it may change real paths (--allow)": harness.settings.allow,
        "it uses a real database": control.databases_read,
        "it uses a pool of threads that is older than the run": OLDER_POOL in control.assumes,
        f"a run takes {duration(float(f'{seconds:.1g}'))}": seconds > _LONGEST_RUN,
    }
    return Outlook(
        next((text for text, holds in obstacles.items() if text and holds), ""),
        skips,
        tally.longest + _PATIENCE if control.needs_real_time else 0.0,
        not (harness.forks or harness.leftovers.has_undone or control.started_threads),
    )


def what_varies(assumed: Collection[str]) -> str:
    """The temporary folder, tasks' numbers, times, deadlines, descriptors, and large numbers."""
    patterns = [r"/hocket-\w+/tmp", r"\bTask-\d+"]
    patterns += [r"-?\d[\d.e+-]*"] if "clock" in assumed or "network" in assumed else []
    patterns += [r"\d+\.\d+"] if "timers" in assumed else []
    return "|".join([*patterns, r"\d{4,}"])


def outlasted_timeout(tally: Tally, cpu_seconds_per_run: float) -> str:
    near = (place for place, it in tally.timeouts.items() if 0 < it.slack < cpu_seconds_per_run)
    return next(near, "")


def always_fails(harness: Harness, tally: Tally, failures: list[Failure]) -> bool:
    traces = [it.details for it in failures]
    if tally.outcomes or any(it.nearest or it.trio_failures < it.trio_runs for it in traces):
        return False
    if any(it.kind == "livelock" for it in failures) or harness.rehearsal is None:
        return False
    sampler = Sampler(harness, "auto")
    runs = (sampler.run(number).recording for number in range(_RUNS_THAT_ALWAYS_FAIL))
    return harness.rehearsal.kind != "returned" and all(it.kind != "returned" for it in runs)


def checked(target: Target, settings: Settings, result: Result, evidence: Evidence) -> Result:
    if result.verdict == "proved":
        return _checked_proof(target, settings, result, evidence)
    failures = []
    for failure in result.failures:
        trace, reached = failure.details, None
        if evidence.always_fails or trace.trio_failures or (trace.is_plain and settings.shrink):
            endings = _try(target, settings, evidence.outlook, trace.story.end.signature)
            if evidence.always_fails and {it.kind for it in endings} == {"returned"}:
                return _refused(target, result, failure)
            reached = _is_the_failure(trace.story.end.signature, endings[-1]) if endings else None
        failures.append(attrs.evolve(failure, reached_plainly=reached))
    return attrs.evolve(result, failures=failures)


def is_reached(target: Target, settings: Settings, outlook: Outlook, signature: str) -> bool:
    return any(_is_the_failure(signature, it) for it in _try(target, settings, outlook, signature))


def _try(target: Target, settings: Settings, outlook: Outlook, signature: str) -> list[PlainEnding]:
    budget = _RUNS_TO_REACH_A_FAILURE, _SECONDS_FOR_A_FAILURE
    is_last = partial(_is_the_failure, signature)
    return run_plainly(target, outlook, settings.seed, *budget, is_last).endings


def _is_the_failure(signature: str, ending: PlainEnding) -> bool:
    """A plain run does not show where its tasks were blocked."""
    return ending.signature == ("deadlock" if signature.startswith("deadlock") else signature)


def _refused(target: Target, result: Result, failure: Failure) -> Result:
    for found in result.failures:
        if found.trace is not None:
            found.trace.unlink(missing_ok=True)
    end, places = failure.details.story.end, failure.details.story.places
    where = "" if end.place is None else f" at {places[end.place].short}"
    message = (
        f"It fails on every schedule tried, with {shorten(failure.message, 200)}{where}, but "
        f"never under plain {target.plain_call}. {_DIFFERS}."
    )
    return Result(
        target=result.target, verdict="refused", seed=result.seed, flaw=result.flaw, message=message
    )


def _checked_proof(
    target: Target, settings: Settings, result: Result, evidence: Evidence
) -> Result:
    def shape(outcome: str) -> str:
        """Without what may differ although the model is right, such as the order of a set."""
        text = outcome[:OUTCOME_LIMIT]
        text = re.sub(evidence.varying, "0", text)
        has_a_set = evidence.in_any_order or re.search(r"\{[^{}:]*,[^{}:]*\}|\{\(", text)
        return "".join(sorted(text)) if has_a_set else text

    seen = None if evidence.outcomes is None else set(map(shape, evidence.outcomes))

    def is_unseen(ending: PlainEnding) -> bool:
        if ending.kind != "returned":
            return True
        is_whole = len(ending.message) <= OUTCOME_LIMIT
        return seen is not None and is_whole and shape(ending.message) not in seen

    # Where time, threads or sockets play a part, runs differ by more than their schedules.
    runs = _MOST_RUNS if result.assumes else _FEWEST_RUNS + _RUNS_FOR_A_SIMULATED_ONE * result.runs
    seconds = _SECONDS_FOR_A_PROOF * max(1, result.seconds / _SECONDS_THAT_EARN_AS_MUCH)
    plain = run_plainly(
        target, evidence.outlook, settings.seed, min(runs, _MOST_RUNS), seconds, is_unseen
    )
    call = f"plain {target.plain_call}"
    result = attrs.evolve(result, plain_runs=len(plain.endings))
    if (unseen := next(filter(is_unseen, plain.endings), None)) is None:
        if evidence.outlasted and plain.obstacle:
            message = (
                f"This is no proof, as a run works for longer than the timeout at "
                f"{evidence.outlasted} allows. Raise --slack to cover that."
            )
            return attrs.evolve(result, verdict="incomplete", message=message)
        note = f"Runs under {call} agreed."
        if plain.obstacle:
            note = f"No run was made under {call}, as {printable(plain.obstacle)}."
        return attrs.evolve(result, message=f"{result.message}\n{note}")
    text = printable(shorten(unseen.message, 200))
    what = {
        "returned": f"returned {text}",
        "deadlock": "ended in a deadlock",
        "denied": f"was stopped as {text}",
    }.get(unseen.kind, f"failed with {text}" + (unseen.where and f" at {unseen.where}"))
    message = (
        f"This is no proof: a run under {call} {what}, and no schedule does. {_DIFFERS}, "
        "or something that the verdict assumes is not so."
    )
    return attrs.evolve(result, verdict="incomplete", message=message)
