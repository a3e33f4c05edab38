"""Follows the program's code an instruction at a time, within a budget for each step."""

import ast
import linecache
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from inspect import CO_OPTIMIZED
from types import CodeType, FrameType
from typing import Any

from hocket._cpython.frames import slot
from hocket._cpython.sites import Site, Sites, sites_of
from hocket._data.story import Line, Step
from hocket._engine import Run, is_atomic, is_users
from hocket._observe.accesses.glances import glance, is_code
from hocket._observe.accesses.log import CONTAINERS, AccessLog, Mention
from hocket._observe.accesses.operands import Scope, Spot
from hocket._state.facets import UNSET
from hocket._state.ownership import Owners, Ownership

LAST_STEPS = 2_000  # Of a longer run, only these are followed.
# Counted, not timed, so that one seed gives one trace. The first two are shared out among steps.
_ACCESSES, _EVENTS = 40_000, 2_000_000
_LEAST_ACCESSES, _MOST_ACCESSES, _MOST_EVENTS = 20, 1_000, 300_000
_OTHER_CALLS_PER_EVENT = 10
_MOST_VISITS = 30  # To one line or function, in one step.


class AccessRecorder:
    def __init__(
        self, roots: Iterable[object], steps: int, places: dict[Line, int], depth: int = 2
    ) -> None:
        """`steps` is about as many as the run will take. Values are told to this `depth`."""
        self._owners = Owners(roots)
        self._owner: dict[str, Ownership] = {}
        self._first_step = steps - LAST_STEPS
        followed = max(1, min(steps, LAST_STEPS))
        self._most_accesses = max(_LEAST_ACCESSES, min(_ACCESSES // followed, _MOST_ACCESSES))
        self._most_events = min(_EVENTS // followed, _MOST_EVENTS)
        self.log = AccessLog(places, depth)
        self._on = self._was_on = self._cut_short = False
        # What is left of this step's budget. The program and its libraries each have accesses.
        self._events = self._most_events
        self._left = dict.fromkeys((False, True), self._most_accesses)
        self._share_spent = 0.0  # Of the run's, which a run that goes on for longer uses up.
        self._visits: Counter[tuple[int, int]] = Counter()
        self._wanted: set[str] = set()
        self._results: dict[str, object] = {}
        self.stores: list[tuple[Spot, Mention, str]] = []  # About to be made.
        self._frames: dict[_Frame, None] = {}  # Those that have a container in use.

    def step_begins(self, step: Step, wanted: bool) -> None:
        self.log.step = step
        self._on = wanted and step.number > self._first_step and self._share_spent <= 1
        self._events, self._cut_short, self._was_on = self._most_events, False, self._on
        self._other_calls = _OTHER_CALLS_PER_EVENT * self._most_events
        self._left = dict.fromkeys((False, True), self._most_accesses)
        if not self._on:
            self.give_up()
        else:
            self._tracer.resume()

    def step_ends(self) -> None:
        if not self._was_on:
            return
        accesses = self._most_accesses - min(self._left.values())
        self._share_spent += max(accesses / _ACCESSES, (self._most_events - self._events) / _EVENTS)
        self._on = False
        with suppress(Exception):  # As in `_Frame.on_event`.
            self._finish_stores()
            for frame in list(self._frames):
                self._finish_line(frame)
            if self._cut_short:
                self.log.catch_up()
        self._frames.clear()
        self._visits.clear()
        self._results.clear()
        self.log.end_step(self._cut_short)
        self.log.let_go()

    def run_begins(self, run: Run) -> None:
        self._racing = {site.partition(":")[0] for site in run.control.model.races}
        self._tracer = run.tracer
        self._tracer.add(self.on_call)

    def run_ends(self) -> None:
        self.step_ends()
        self.log.close()

    def on_call(self, frame: FrameType, event: str, _: object) -> Any:
        if not self._on:
            return None
        if frame.f_back is not None and frame.f_back.f_trace is not None:
            self._events -= 1
        else:  # Such as those that fill a cache of Python's, which only a first run makes.
            self._other_calls -= 1
        if self._events < 0 or self._other_calls < 0:
            self.give_up()
            return None
        code = frame.f_code
        if (owner := self._owner.get(code.co_filename)) is None:
            owner = self._owner[code.co_filename] = self._owner_of(frame)
        if owner == "machinery" or not code.co_flags & CO_OPTIMIZED or self._is_hot(code, 0):
            return None  # The flag is missing from the body of a module or a class.
        if not self._left[owner == "library"] or is_atomic(frame):
            self._cut_short = True
            return None
        sites = sites_of(code, code.co_filename)
        self._wanted |= sites.results
        frame.f_trace = _Frame(self, sites, owner == "library").on_event
        frame.f_trace_opcodes = True
        return frame.f_trace

    def _owner_of(self, frame: FrameType) -> Ownership:
        """Of a library, the modules that await or race are followed: the rest is mostly parsing."""
        file, names = frame.f_code.co_filename, frame.f_globals
        if "__tracebackhide__" in names or (file.startswith("<") and not is_users(frame)):
            return "machinery"
        owner = self._owners.of_globals(names)
        if os.path.basename(file) in self._racing:
            return owner
        if owner == "library" and not any("await " in line for line in linecache.getlines(file)):
            return "machinery"
        return owner

    def _is_hot(self, code: CodeType, line: int) -> bool:
        visits = self._visits[id(code), line] = self._visits[id(code), line] + 1
        self._cut_short |= visits > _MOST_VISITS
        return visits > _MOST_VISITS

    def give_up(self) -> None:
        """Until the next step."""
        self._on, self._cut_short = False, True
        self._tracer.pause()

    def on_event(self, state: "_Frame", frame: FrameType, event: str, result: object) -> None:
        if not self._on:
            return
        if self.stores:
            self._finish_stores()
        if state.locals:
            self._finish_locals(state, frame)
        if event == "opcode":
            if (sites := state.sites.by_offset.get(frame.f_lasti)) and not state.hot:
                for site in sites:
                    self._visit(state, frame, site)
        elif event == "line":
            self._begin_line(state, frame)
        elif event == "return":
            self._finish_line(state)
            if frame.f_code.co_name in self._wanted:
                self._results[frame.f_code.co_name] = result

    def _begin_line(self, state: "_Frame", frame: FrameType) -> None:
        self._events -= 1
        if self._events < 0:
            self.give_up()
        hot = self._is_hot(frame.f_code, frame.f_lineno)
        if state.containers and not hot:  # Or else the comparison spans the whole loop.
            self._finish_line(state)
        if self._results:
            self._results.clear()
        if hot != state.hot:
            state.hot = hot
            frame.f_trace_opcodes = not hot or self._tracer.is_shared

    def _visit(self, state: "_Frame", frame: FrameType, site: Site) -> None:
        node, of_library = site.node, state.of_library
        if site.local is not None and not issubclass(type(slot(frame, site.local)), CONTAINERS):
            return
        if not self._left[of_library]:
            self._cut_short = True
            return
        scope = Scope(frame, state.sites, self._results)
        mention = Mention(site.text, site.line, of_library)
        if site.iterated:
            self._use(state, scope.value(node), mention, True)
            return
        spot = scope.spot(node)
        if spot is None and not isinstance(node, ast.Name):
            if isinstance(node, ast.Subscript):  # Of which item is unknown, so of all.
                whole = mention._replace(text=ast.unparse(node.value))
                self._use(state, scope.value(node.value), whole, True)
            return
        value = spot.value() if spot else scope.local(node)
        if spot and spot.kind != "cell" and isinstance(node, ast.Subscript):
            mention = mention._replace(text=f"{ast.unparse(node.value)}[{glance(spot.key)}]")
        if site.stores:
            self._left[of_library] -= 1
            if spot:
                self.stores.append((spot, mention, self.log.glance(value)))
            elif not of_library and not site.text.startswith("_"):
                state.locals.append((self.log.step, site, self.log.glance(value)))
            return
        is_missing_name = value is UNSET and not isinstance(node, ast.Subscript)
        if spot and not is_missing_name and not is_code(value):
            self._left[of_library] -= 1
            self.log.read(spot, mention, value)
        self._use(state, value, mention, not site.only_indexed)

    def _use(self, state: "_Frame", value: object, mention: Mention, is_read: bool) -> None:
        """Whatever the line passes a container to may change it, such as `heappush`."""
        if not issubclass(type(value), CONTAINERS):
            return
        if known := state.containers.get(id(value)):
            state.containers[id(value)] = value, known[1], known[2] or is_read
            return
        self._left[state.of_library] = max(0, self._left[state.of_library] - 1)
        self.log.look_at(value)
        state.containers[id(value)], self._frames[state] = (value, mention, is_read), None

    def _finish_stores(self) -> None:
        stores, self.stores = self.stores, []
        for store in stores:
            self.log.wrote(*store)

    def _finish_locals(self, state: "_Frame", frame: FrameType) -> None:
        scope = Scope(frame, state.sites, {})
        for step, site, before in state.locals:
            if after := self.log.glance(scope.value(site.node)):
                self.log.assigned(step, Mention(site.text, site.line, False), before, after)
        state.locals.clear()

    def _finish_line(self, state: "_Frame") -> None:
        for used in state.containers.values():
            self.log.compare(*used)
        state.containers.clear()
        self._frames.pop(state, None)


class _Frame:
    """Holds no reference to the frame itself, which would then outlive its call."""

    def __init__(self, recorder: AccessRecorder, sites: Sites, of_library: bool) -> None:
        self._recorder = recorder
        self.sites = sites
        self.of_library = of_library
        self.hot = False
        self.locals: list[tuple[Step, Site, str]] = []  # About to be assigned.
        self.containers: dict[int, tuple[object, Mention, bool]] = {}  # Used in this line.

    def on_event(self, frame: FrameType, event: str, result: object) -> Any:
        is_pending = self.locals or self._recorder.stores
        if event == "opcode" and not is_pending and frame.f_lasti not in self.sites.by_offset:
            return self.on_event
        try:
            self._recorder.on_event(self, frame, event, result)
        except Exception:  # Such as a `__dict__` that raises. The program must not be thrown it.
            self._recorder.give_up()
        if event != "return":
            return self.on_event
        frame.f_trace = None  # A coroutine is asked about again when it resumes.
        return None
