"""The two steps that move time: the clock's when every task is blocked, and an early one."""

from math import inf
from typing import TYPE_CHECKING

from hocket.engine.doubts import note_live_threads, refuse_a_wait_for_signals
from hocket.engine.ending import Ending
from hocket.engine.strand import HURRY, Strand

if TYPE_CHECKING:
    from hocket.engine.run import Run


def move_clock(run: "Run") -> None:
    note_live_threads(run)
    if run.instrumented:
        run.runner.tell_instruments("before_io_wait", 0.0)
        run.runner.tell_instruments("after_io_wait", 0.0)
    if run.runner.idlers and run.runner.wake_idlers():
        return
    if run.timers.next_deadline() < inf:
        run.timers.advance()
    else:
        refuse_a_wait_for_signals(run)
        run.paused = True
        run.end(Ending.deadlock(run.runner.tasks))


def hurrying_strand(run: "Run") -> Strand:
    strand = run.strands[HURRY] = Strand(HURRY, "hurry", "hurry")

    def action() -> None:
        strand.ready = True
        run.timers.advance()

    strand.action, strand.ready = action, True
    return strand
