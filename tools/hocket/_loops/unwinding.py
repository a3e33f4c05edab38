"""Ends the tasks of a run that has its verdict, so that the next run starts clean."""

from contextlib import suppress
from contextvars import Context
from typing import Any

from hocket._cpython.natives import keep_for_ever
from hocket._engine import Interrupt, RoundRobin, Run, drive

STEPS, STEPS_PER_TASK = 2_000, 50


def step_to_unwind(run: Run, steps: int) -> None:
    """These steps are no part of the schedule."""
    strands = run.strands
    kept, strands.schedule = (strands.schedule, strands.steps), []
    run.watches.clear()
    try:
        with suppress(Exception):  # Ctrl-C can leave the loop's own records half changed.
            drive(run, RoundRobin(), run.steps + steps)
    finally:
        strands.schedule, strands.steps = kept


def throw_until_finished(coroutine: Any, context: Context) -> None:
    """`close` would abandon an inner coroutine that awaits in its clean-up."""
    for _ in range(STEPS_PER_TASK):
        with suppress(BaseException):
            context.run(coroutine.throw, Interrupt())
        if getattr(coroutine, "cr_frame", None) is None:
            return
    keep_for_ever(coroutine)  # It may loop for ever if it is finalised, even at exit.
