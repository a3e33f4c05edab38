"""Runs a Trio program one chosen step at a time, in place of Trio's own loop."""

from hocket._core.active import active, uncontrolled
from hocket._core.baton import Baton
from hocket._core.control import (
    Control,
    check_that_trio_is_not_running,
    one_search_at_a_time,
    take_control,
)
from hocket._core.dropping import drop_tasks
from hocket._core.ending import Ending, error_text, first_cause
from hocket._core.holdings import ONE_IN_A_RUN, CancelReason, MemoryChannelState, holdings, time_of
from hocket._core.interception import (
    NAMED_ON_CREATION,
    Operation,
    cancel_past_shields,
    direct_delivery,
    free_slot,
    intercept,
    job_function,
    name_thread,
    start_worker,
    take_over,
)
from hocket._core.natives import construct_through_init, is_native, redirect_class_method
from hocket._core.observer import Done, Handler, Observer
from hocket._core.outside import outside_trio
from hocket._core.part import Part
from hocket._core.patches import Function, Patches, Wrapper
from hocket._core.places import (
    Frames,
    Line,
    awaiting,
    current_frames,
    frames_of_thread,
    is_importing,
    is_installed,
    is_users,
    leaves,
    raising_line,
    user_frame,
    user_line,
)
from hocket._core.run import Program, Run
from hocket._core.runner import RESUME
from hocket._core.scheduling import Kinds, Opportunity, RoundRobin, Scheduler, Strands
from hocket._core.shortcuts import Handed, is_cancelled, pause, suspend
from hocket._core.stepping import ASYNCIO, drive
from hocket._core.strand import Strand, by_place
from hocket._core.threads import Parked, Threads, ThreadStrand, is_atomic, new_baton
from hocket._core.timers import TICK, Alarm, Timers
from hocket._core.watchdog import Interrupt, OutOfTime, Stuck, is_being_debugged
from hocket._core.watches import Watch
