"""Runs a program one chosen step at a time. An event loop comes in only as a `Loop`."""

from hocket._engine.control import Control
from hocket._engine.ending import (
    OUTCOME_LIMIT,
    Cancellation,
    Ending,
    causes,
    error_text,
    first_cause,
    only_cancelled,
)
from hocket._engine.groups import Group, Permutation, Renaming, Symmetry, symmetry_of
from hocket._engine.growth import resident_pages
from hocket._engine.interception import intercept
from hocket._engine.loop import Loop, PlainSetting, Probes, Program, Task, versions
from hocket._engine.observer import Done, Handler, Observer, Operation
from hocket._engine.owners import Origin, declare_origin, globals_of, whose
from hocket._engine.part import Part
from hocket._engine.patches import Function, Patches, Wrapper
from hocket._engine.places import (
    Frames,
    current_frames,
    frames_of_step,
    frames_of_thread,
    is_atomic,
    is_importing,
    is_users,
    leaves,
    raising_line,
    user_frame,
    user_line,
)
from hocket._engine.races import OF_ANYTHING, OF_THE_WORLD, WHOLE, WORLD, Access, Clock, Races
from hocket._engine.run import Run, active, uncontrolled
from hocket._engine.run_state import RunState
from hocket._engine.scheduling import Kinds, Opportunity, RoundRobin, Scheduler, Strands
from hocket._engine.stepping import after_step, drive, drive_through, step_other
from hocket._engine.strand import Strand, by_path, by_place
from hocket._engine.stuck import OutOfTime, Stuck, is_being_debugged
from hocket._engine.switching import block_until, offer_switch
from hocket._engine.takeover import (
    check_that_a_search_can_begin,
    one_search_at_a_time,
    take_control,
)
from hocket._engine.threads import Parked, ThreadStrand
from hocket._engine.timers import ORIGIN, TICK, Alarm, Timeout, Timer, Timers
from hocket._engine.watchdog import Interrupt, seconds_without_a_core, wants_a_core
from hocket._engine.watches import Debts, Watch, check_watches, unmet_watch
