"""Does a search's work in a child, behind a boundary, so that it can harm nothing that is real."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from itertools import count
from typing import TypeVar

import attrs

from hocket._boundary import CAN_FORK, Boundary, Crashed, cleaning_up_when_ended
from hocket._cpython import analyses
from hocket._data.text import printable
from hocket._engine import (
    Loop,
    check_that_a_search_can_begin,
    globals_of,
    one_search_at_a_time,
    whose,
)
from hocket._execute.determinism import DIFFERED, NotDeterministic, rehearse
from hocket._execute.harness import Harness, open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._state.leftovers import CannotUndo
from hocket._world import processes
from hocket._world.outsiders import Outsiders

T = TypeVar("T")

_WARM_UP_RUNS = 5

_searches = count()
_wanted: dict[str, None] = {}  # Modules that a child imported, and that the next should find.
_analysed: list[bytes] = []  # Likewise.


class _NoticesCollections(Exception):
    """Runs differed, perhaps by when their garbage went. Each must then keep all of it."""


def confined(target: Target, settings: Settings, work: Callable[[Harness], T]) -> T:
    """Returns or raises a copy of what `work` does. It may be started again.

    Runs share one child while what they change can be undone exactly. Otherwise, or if they differ
    as though some change had gone unseen, each gets a fork.
    """
    check_that_a_search_can_begin(target.loop)
    if not CAN_FORK:
        with open_harness(target, settings) as harness:
            return work(harness)
    while True:
        try:
            with one_search_at_a_time:
                return _in_child(target, settings, work)
        except _NoticesCollections:
            settings = attrs.evolve(settings, model=attrs.evolve(settings.model, collects=False))
        except (CannotUndo, NotDeterministic) as problem:
            if settings.forks:
                raise
            reason = problem.reason if isinstance(problem, CannotUndo) else DIFFERED
            settings = attrs.evolve(settings, forks=reason)


def _in_child(target: Target, settings: Settings, work: Callable[[Harness], T]) -> T:
    _catch_up(target.loop)
    outsiders = [*Outsiders.left_behind, *Outsiders.now()]
    caller, known = os.getpid(), len(sys.modules)

    def in_the_child() -> tuple[T, list[str], bytes]:
        analyses.forget()
        Outsiders.left_behind, processes.PART.caller = outsiders, caller
        with open_harness(target, settings) as harness:
            try:
                answer = work(harness)
            except NotDeterministic:
                if harness.control.has_collected:
                    raise _NoticesCollections from None
                raise
        new = list(sys.modules)[known:]
        imported = [name for name in new if not whose(globals_of(name)).is_watched]
        return answer, imported, analyses.made()

    try:
        with cleaning_up_when_ended(), Boundary(settings.allow, target.scratch) as boundary:
            answer, imported, analysed = boundary.in_child(in_the_child, target.streams)
    except Crashed as crash:
        raise Crashed(_text_of(crash, settings)) from None
    _wanted.update(dict.fromkeys(imported))
    _analysed[:] = [analysed]
    return answer


def _catch_up(loop: type[Loop]) -> None:
    """What a child imports or caches is lost with it, so before a second search it is done here."""
    while _wanted:
        with suppress(ImportError):
            import_module(_wanted.popitem()[0])
    if (earlier := next(_searches)) > 1 and _analysed:  # The second may only confirm the first.
        analyses.repeat(_analysed.pop())
    if earlier == 1:
        with open_harness(Target("warm-up", _warm_up, loop=loop), Settings(out=None)) as harness:
            for _ in range(_WARM_UP_RUNS):
                rehearse(harness)


async def _warm_up() -> None:
    """Enough for Python to specialise the engine's bytecode."""


def _text_of(crash: Crashed, settings: Settings) -> str:
    own = (
        it
        for it in crash.stack
        if os.path.isfile(it[0]) and whose({"__file__": it[0]}).owner == "program"
    )
    where = next((f" at {os.path.basename(file)}:{line}" for file, line in own), "")
    return printable(
        f"The program ended its process ({crash}){where}, in a search with seed {settings.seed}."
    )
