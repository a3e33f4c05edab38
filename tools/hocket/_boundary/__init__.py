"""Keeps a search away from all that is real: files, servers, processes and the caller's memory.

A search is made in a `child`, which is thrown away. `rules` says what it may change. The child
gives up what it has `inherited`, and a `seccomp` filter has the caller's `supervisor` hold its
system calls to the rules. `boundary` puts these together.
"""

from hocket._boundary.boundary import Boundary
from hocket._boundary.child import (
    CAN_FORK,
    Crashed,
    Service,
    ask,
    end_with,
    fork,
    when_the_child_ends,
)
from hocket._boundary.copies import Portable, Shown
from hocket._boundary.ctrl_c import cleaning_up_when_ended, deferring_ctrl_c, hearing
from hocket._boundary.inherited import drop_unwritten, path_of
from hocket._boundary.output import discard_output
from hocket._boundary.rules import Forbidden
