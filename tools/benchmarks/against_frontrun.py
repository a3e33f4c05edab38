"""Times Hocket and frontrun on ten thread programs: to the first failure, and to the proof."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import Any

import hocket
from benchmarks.figures import Figure, cpu_seconds, interleaved
from benchmarks.programs.thread_races import RACES, on_threads

_PATIENCE = 10  # Seconds.


def with_hocket(kind: Any, repaired: bool, **options: Any) -> bool:
    search: Callable[..., hocket.Result] = hocket.prove if repaired else hocket.explore
    result = search(partial(on_threads, kind, repaired), out=None, seconds=_PATIENCE, **options)
    return result.verdict == ("proved" if repaired else "failed")


def with_frontrun(kind: Any, repaired: bool) -> bool:
    """With no bound for a proof, and no repeats of a failure."""
    import frontrun  # Only the `bench` extra installs it.
    from frontrun._cooperative import patch_locks, unpatch_locks

    options: dict[str, Any] = {"reproduce_on_failure": 0, "total_timeout": _PATIENCE}
    options |= {"preemption_bound": None} if repaired else {}
    patch_locks()  # As its pytest option does.
    try:
        result = frontrun.explore(partial(kind, repaired), [*kind.workers], kind.holds, **options)
    finally:
        unpatch_locks()
    return result.property_holds is repaired


def _seconds_to_the_verdict(is_right: Callable[[], bool]) -> float:
    verdicts: list[bool] = []
    seconds = cpu_seconds(lambda: verdicts.append(is_right()))
    return seconds if all(verdicts) and seconds < _PATIENCE else inf


def times(rounds: int) -> Iterator[Figure]:
    for repaired, goal in ((False, "the first failure"), (True, "the proof of the repair")):
        for kind in RACES:
            tools: dict[str, Callable[[], bool]] = {
                "hocket": partial(with_hocket, kind, repaired, shrink=False, plain=False),
                "hocket, with its checks": partial(with_hocket, kind, repaired),
                "frontrun": partial(with_frontrun, kind, repaired),
            }
            timed = {name: partial(_seconds_to_the_verdict, it) for name, it in tools.items()}
            for tool, taken in interleaved(timed, rounds).items():
                yield Figure.of(f"CPU seconds to {goal}", kind.__name__, tool, taken)
