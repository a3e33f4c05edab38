"""Follows a thread from one point at which Python may switch it out to the next.

With the GIL those come as a function begins, after a call into C and on a jump backwards. Each is
put off for as long as no other thread could tell. What lies between two is a block, and the line on
which it begins is its site. A free-threaded build may switch at any instruction.
"""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from hocket._cpython.analyses import analysis
from hocket._cpython.bytecode import has_a_gil
from hocket._cpython.frames import slots_of, values_in
from hocket._cpython.operations import Operation, inlines, operations_of
from hocket._engine import Access, Run, active, is_atomic, whose

SETS = "hocket._world.sets"  # It stands in for builtins.
MACHINERY = ("threading", "concurrent.", "asyncio.", "queue")  # It switches at its locks.
# Much of the rest of the standard library has caches that outlast a run, so its steps would differ.
_SWITCHED = frozenset(
    {"collections", "collections.abc", "_collections_abc", "configparser", "contextlib", "copy"}
    | {"csv", "dataclasses", "heapq", "json", "json.encoder", "os", "pprint", "random", "sched"}
    | {"statistics", "weakref"}
)
UNSWITCHED = "!"  # It begins the label of an instruction in any other.
_OPERATORS = ("__hash__", "__eq__", "__get__", "__getitem__", "__getattr__", "__add__")
_MOST_CODES = 20_000
_CALLS = ("call", "call with stars")


class _Point(NamedTuple):
    operation: Operation
    site: str
    label: str


class _Plan(NamedTuple):
    points: dict[int, _Point]
    checks: frozenset[int]
    slots: int


def function_in(site: str) -> str:
    return site.rpartition(":")[0]


def name_of(code: CodeType) -> str:
    """The same wherever the file lies. Two functions that share it only share their switches."""
    file = "" if code.co_filename.startswith("<") else os.path.basename(code.co_filename)
    return f"{file}:{code.co_qualname}"


@analysis
def _plan(code: CodeType, name: str, only_stars: bool, mark: str) -> _Plan | None:
    if (operations := operations_of(code)) is None:
        return None
    first = code.co_firstlineno
    points = {
        offset: _Point(it, f"{name}:{it.line - first}", f"{mark}{name}:{first}:{offset}")
        for offset, it in operations.by_offset.items()
        if it.verb == "call with stars" or not only_stars
    }
    return _Plan(points, operations.checks, operations.slots)


class _Code(NamedTuple):
    """What is decided once for each function."""

    plan: _Plan | None  # With none, it is not followed.
    is_watched: bool
    is_standard: bool
    is_wanted: bool  # For its switches.
    needs_a_caller: bool  # Whether it is followed only when called by one that is.
    is_implicit: bool  # Whether an operator calls it, and it has no switch of its own.


class _Codes(dict[int, _Code | None]):
    """By id. None for one that never matters, as most of Hocket's and the loop's do not."""

    def __init__(self, functions: frozenset[str] | None, is_watching: bool) -> None:
        self._functions, self._is_watching = functions, is_watching
        self._kept: list[CodeType] = []
        self.has_a_stranger = False  # One whose instructions cannot be followed.

    def meet(self, frame: FrameType) -> _Code | None:
        code, origin = frame.f_code, whose(frame.f_globals)
        module, name = str(frame.f_globals.get("__name__")), name_of(code)
        is_watched = origin.is_watched and not module.startswith("namedtuple_")
        is_standard = module in _SWITCHED
        may_switch = is_watched or is_standard
        is_wanted = may_switch and (self._functions is None or name in self._functions)
        is_foreign = origin.runs_tasks or origin.is_tool
        # Of the loop's code only the calls count by which it runs a callback, which may be in C.
        calls_back = origin.owner == "loop" or module.endswith(".callbacks")
        plan = None
        if is_wanted or (
            self._is_watching and not origin.atomic and (calls_back or not is_foreign)
        ):
            is_covered = may_switch or origin.owner != "python" or module.startswith(MACHINERY)
            plan = _plan(code, name, is_foreign, "" if is_covered else f"{UNSWITCHED}{module} ")
            self.has_a_stranger |= plan is None
        plan = plan if plan and plan.points else None
        is_implicit = not (may_switch or is_foreign or origin.atomic) and code.co_name in _OPERATORS
        stands_alone = is_watched or is_foreign or module.startswith(MACHINERY)
        known = _Code(plan, is_watched, is_standard, is_wanted, not stands_alone, is_implicit)
        if len(self._kept) > _MOST_CODES:
            self.clear()
            self._kept.clear()
        self._kept.append(code)
        self[id(code)] = known if plan or is_implicit else None
        return self[id(code)]


_codes = lru_cache(maxsize=4)(_Codes)


class Blocks:
    def __init__(
        self, run: Run, functions: frozenset[str] | None, reached: Callable[[FrameType, str], None]
    ) -> None:
        """`reached` is told of each site in these `functions`, or in all."""
        self.run, self.reached, self.has_a_gil = run, reached, has_a_gil()
        self.activations: dict[int, _Activation] = {}
        self._codes = _codes(functions, run.races is not None)

    def on_call(self, frame: FrameType, event: str, _: object) -> Any:
        try:
            code = self._codes[id(frame.f_code)]
        except KeyError:
            code = self._codes.meet(frame)
            if self._codes.has_a_stranger and self.run.races is not None:
                self.run.races.left = -1
        if code is None or active.run is not self.run:
            return None
        caller = self.activations.get(id(frame.f_back))
        switches = code.is_watched or (code.is_standard and _is_the_programs(frame))
        if caller is None:
            if code.needs_a_caller and not switches:
                return None
        elif code.is_implicit and caller.switches and caller.point is not None:
            caller.begin_block(frame.f_back, caller.point.site)
        races = self.run.races
        is_watching = races is not None and races.is_on and bool(races.unjoined)
        if code.plan is None or not (code.is_wanted or is_watching):
            return None
        if (activation := self.activations.get(id(frame))) is None:
            if caller is None and is_atomic(frame):
                return None
            activation = self.activations[id(frame)] = _Activation(self, frame, code, switches)
        frame.f_trace = activation.on_event  # From Python 3.13, the next line needs it.
        frame.f_trace_opcodes = True
        return activation.on_event


def _is_the_programs(frame: FrameType | None) -> bool:
    """For a frame of the standard library's."""
    while frame is not None and frame.f_globals.get("__name__") in _SWITCHED:
        if frame.f_code.co_name == "remove" and "<locals>" in frame.f_code.co_qualname:
            return False  # The callback of a weak reference, which `Races` may have put off.
        frame = frame.f_back
    return frame is not None and whose(frame.f_globals).is_watched


def _returns_at_once(callee: object) -> bool:
    """Whether the points of such a call all lie in the function itself."""
    function = callee.__func__ if type(callee) is MethodType else callee
    return type(function) is FunctionType and whose(function.__globals__).is_watched


class _Activation:
    """A frame, from its call or resumption until it returns or yields."""

    __slots__ = (
        "_actor", "_blocks", "_is_due", "_is_wanted", "_loops_from", "_points", "_slots",
        "pending", "point", "switches", "touched_in",
    )  # fmt: skip

    def __init__(self, blocks: Blocks, frame: FrameType, code: _Code, switches: bool) -> None:
        assert code.plan is not None
        self._blocks, self._points, self._is_wanted = blocks, code.plan.points, code.is_wanted
        self._slots = slots_of(frame, code.plan.slots)
        self._is_due, self._loops_from = frame.f_lasti in code.plan.checks, -1
        self._actor = blocks.run.races.actor(active.thread) if blocks.run.races else None
        self.touched_in: object = None
        self.switches = switches
        self.point: _Point | None = None  # The latest.
        self.pending: Sequence[Access] = ()  # What that one touches.

    def on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "opcode":
            if (point := self._points.get(frame.f_lasti)) is not None:
                self._operate(frame, point)
        elif event == "line":
            self.pending = ()
            if (races := self._blocks.run.races) is not None and races.is_on:
                races.left -= 1
                races.stop() if races.left < 0 else races.let_go()
        elif event == "return":
            self._leave(frame)
            return None
        elif argument[2] and argument[2].tb_next is None and not isinstance(argument[1], OSError):
            self._is_due = False  # C raises without a look at other threads, unless it has waited.
        return self.on_event

    def _operate(self, frame: FrameType, point: _Point) -> None:
        blocks, operation = self._blocks, point.operation
        verb, self.point, self.pending = operation.verb, point, ()
        if self.switches:
            if self._is_due or frame.f_lasti <= self._loops_from or not blocks.has_a_gil:
                self._is_due = False
                self.begin_block(frame, point.site)
            self._loops_from = frame.f_lasti if verb == "loop" else -1
        races = blocks.run.races
        is_watching = races is not None and races.is_on
        if not (is_watching or verb in _CALLS):
            return
        operands = values_in(self._slots, operation.operands)
        if self.switches and verb in _CALLS:
            self._is_due = not (inlines(verb) and _returns_at_once(operands[0]))
        if races is not None and is_watching and self._actor is not None:
            self._actor.label = point.label
            try:
                accesses = races.touched(operation, operands, frame)
            except Exception:  # Such as a RecursionError, which the program must not be thrown.
                races.left = -1
            else:
                if accesses:
                    self.touch(accesses)

    def begin_block(self, frame: Any, site: str) -> None:
        blocks = self._blocks
        if (actor := self._actor) is not None:
            actor.site, actor.step = site, blocks.run.strands.steps
        if self._is_wanted and active.run is blocks.run:
            blocks.reached(frame, site)
        if self.pending:
            self.touch(self.pending)

    def touch(self, accesses: Sequence[Access]) -> None:
        run, actor = self._blocks.run, self._actor
        if (races := run.races) is not None and races.is_on and actor is not None:
            self.pending, self.touched_in = accesses, (actor.site, run.strands.steps)
            actor.label = self.point.label if self.point else ""
            races.record(actor, accesses)

    def _leave(self, frame: FrameType) -> None:
        """C code that called this frame goes on with what it touches, now in another block."""
        activations, actor = self._blocks.activations, self._actor
        activations.pop(id(frame), None)
        self.pending, frame.f_trace = (), None
        if actor is not None and (back := frame.f_back) is not None:
            while back.f_back is not None and back.f_globals.get("__name__") == SETS:
                back = back.f_back
            caller, block = activations.get(id(back)), (actor.site, self._blocks.run.strands.steps)
            if caller is not None and caller.pending and caller.touched_in != block:
                caller.touch(caller.pending)
