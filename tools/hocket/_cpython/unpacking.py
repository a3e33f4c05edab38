"""Takes over `[*a_set]`, `(*a_set,)` and `f(x, *a_set)`, which since Python 3.13 read a set's table
and call nothing that could be patched.

All three are the instruction LIST_EXTEND. `sys.monitoring` calls back just before each one, and the
set on the value stack is then exchanged for a list. Every other event is disabled on first sight.
"""

import atexit
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from types import CodeType, FrameType
from typing import Any

from hocket._cpython import frames
from hocket._cpython.bytecode import LIST_EXTEND, stack_depths, variables_of

_TOOLS = (4, 3, 5, 2)  # The first two are meant for nobody, and 0 and 1 for debuggers and coverage.


@cache  # It stays on, since to switch it makes Python instrument every function afresh.
def unpack_sets_through(
    in_order: Callable[[Any], Any],
    is_on: Callable[[], bool],
    is_wanted: Callable[[FrameType], bool],
) -> bool:
    """Returns whether this Python allows it."""
    monitoring = vars(sys)["monitoring"]
    free = [tool for tool in _TOOLS if monitoring.get_tool(tool) is None]
    if len(free) < 2:
        return False
    tool, decoy = free[:2]

    def started(code: CodeType, _: int) -> object:
        if LIST_EXTEND in code.co_code[::2] and is_wanted(sys._getframe(1)):
            # CPython forgets a lone tool's instructions once a second, such as a tracer, comes.
            monitoring.set_local_events(decoy, code, monitoring.events.PY_START)
            monitoring.set_local_events(tool, code, monitoring.events.INSTRUCTION)
            monitoring.set_local_events(decoy, code, 0)
        return monitoring.DISABLE

    def reached(code: CodeType, offset: int) -> object:
        if code.co_code[offset] != LIST_EXTEND:
            return monitoring.DISABLE
        if is_on() and (top := _operands(code).get(offset)) is not None:
            frame = sys._getframe(1)
            if type(source := frames.slot(frame, top)) in (set, frozenset):
                frames.set_slot(frame, top, in_order(source))
        return None

    monitoring.use_tool_id(tool, "hocket")
    monitoring.use_tool_id(decoy, "hocket")
    events = monitoring.events
    for event, callback in ((events.PY_START, started), (events.INSTRUCTION, reached)):
        monitoring.register_callback(tool, event, callback)
        atexit.register(monitoring.register_callback, tool, event, None)  # Before modules go.
    monitoring.set_events(tool, monitoring.events.PY_START)
    return True


@lru_cache(maxsize=10_000)
def _operands(code: CodeType) -> dict[int, int]:
    """For each instruction, the slot of the top of the stack. The variables come before it."""
    variables = variables_of(code)
    return {offset: variables + depth - 1 for offset, depth in stack_depths(code).items()}
