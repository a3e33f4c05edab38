"""Watches one run and writes its story."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import attrs

from hocket._data.schedule import EARLY_CLOCK, MAIN, parent_path
from hocket._data.story import (
    A_THREAD,
    CHILDREN,
    End,
    Event,
    EventKind,
    Lane,
    Line,
    Place,
    Step,
    Story,
    Wait,
)
from hocket._data.text import describe
from hocket._engine import (
    Cancellation,
    Handler,
    Probes,
    Run,
    Strand,
    current_frames,
    error_text,
    first_cause,
    intercept,
    raising_line,
    user_line,
    whose,
)
from hocket._observe.accesses.tracing import AccessRecorder
from hocket._observe.primitives import Primitives
from hocket._observe.traffic import Traffic

# Of a longer run, the story keeps this many steps from each end.
KEPT_STEPS = 10_000
_MOST_EVENTS_PER_STEP = 1_000
_MOST_STATE_LINES = 100


class Narrator(Traffic):
    findings = ("stops", "story")
    story: Story

    def __init__(self, roots: Sequence[object] = (), steps: int = 0) -> None:
        """Given the program's `roots`, and about how many `steps` it takes, tells variables too."""
        super().__init__()
        self.primitives = Primitives()
        self._lanes: dict[str, Lane] = {}
        self._names: Counter[str] = Counter()
        self._places: dict[Line, int] = {}
        self._accesses = AccessRecorder(roots, steps, self._places) if roots else None
        self._head: list[Step] = []
        self._tail: deque[Step] = deque(maxlen=KEPT_STEPS)
        self._step = Step(0, MAIN)
        self._last_place: dict[str, int | None] = {}
        self._previous_task: Strand | None = None
        self._timers: list[Strand] = []
        self._queued: list[Strand] = []
        self._show: Callable[[], Mapping[str, object]] | None = None
        self._state: dict[str, list[str]] = {}
        self._raised_in: dict[tuple[int, str], int] = {}

    def run_begins(self, run: Run) -> None:
        self.run = run
        self._probes = probes = run.loop.probes(self)
        of_the_loop = {kind: _for(probes, handler) for kind, handler in probes.handlers.items()}
        self.handlers = {**Traffic.handlers, **of_the_loop}
        self._interception = intercept(run.loop.operations, self.handlers)
        if self._accesses:
            self._accesses.run_begins(run)

    def step_begins(self, strand: Strand) -> None:
        run, previous = self.run, self._previous_task
        self._introduce(strand)
        self._step = step = Step(run.steps, strand.path, explored=run.marker.depth > 0)
        (self._head if len(self._head) < KEPT_STEPS else self._tail).append(step)
        self._time = run.timers.now
        self._threaded = strand.threaded
        if strand.kind == "task" or strand.threaded:
            step.preempts = previous is not None and previous is not strand
        if self._accesses:
            self._accesses.step_begins(step, self._wants_variables(step))

    def _wants_variables(self, step: Step) -> bool:
        return True

    def step_ends(self, strand: Strand) -> None:
        run, step = self.run, self._step
        if self._accesses:
            self._accesses.step_ends()
        parked = run.threads.parked.get(strand) if run.threads else None
        frames, line = self.stop(strand)
        if frames:
            self._last_place[strand.path] = self._place(line)
        if parked or strand.task is not None or strand.ready:
            step.then = "yields" if strand.ready and strand.path != EARLY_CLOCK else step.then
            if not strand.ready:
                step.then, (step.waits_for, holders) = "blocks", self._wait_of(strand)
                step.holders = [] if step.waits_for == CHILDREN else holders
        if strand.kind == "task" or self._threaded:
            going_on = strand.ready and (strand.kind == "task" or strand.threaded)
            self._previous_task = strand if going_on else None
        step.place = self._last_place.get(strand.path)
        if strand.task is None and step.events:
            step.place = step.events[-1].place
        if run.timers.now != self._time:
            step.events.append(Event("time", f"{run.timers.elapsed:g} s"))
        self._note_woken(strand)
        self._note_state()

    def _wait_of(self, strand: Strand) -> tuple[str, list[str]]:
        threads = self.run.threads
        if threads is not None and strand in threads.parked:
            parked = threads.parked[strand]
            if (what := self._probes.wait_of_a_thread(parked.frames())) or strand.ready:
                return "" if strand.ready else what, []
            what, holder = self.primitives.describe_parked(parked)
            return what, [holder.path] if holder and holder.path in self._lanes else []
        if strand.ready or strand.task is None:
            blocking = [other for other in threads.parked if other.task] if threads else []
            thread = f"{self.run.loop.name}'s thread"
            return (thread, [blocking[0].path]) if blocking and strand.task else ("", [])
        what, tasks = self._probes.wait_of(strand.task)
        if what == A_THREAD and threads is not None:
            jobs = [job.path for job in threads.live if parent_path(job.path) == strand.path]
            return what, jobs[-1:]
        strands = self.run.strands.tasks
        return what, sorted({strands[task].path for task in tasks if task in strands})

    def synchronised(self, kind: EventKind, primitive: object) -> None:
        if event := self.primitives.use_of(kind, primitive):
            self.report(event)

    def queued(self, strand: Strand) -> None:
        self._queued += [strand] if self.run.steps else []

    def name_of(self, strand: Strand) -> str:
        self._introduce(strand)
        return self._lanes[strand.path].name

    def _note_woken(self, stepped: Strand) -> None:
        step = self._step
        step.withdrew += [t.path for t in self._timers if not t.ready and t is not stepped]
        self._timers = [timer for timer in self._timers if timer.ready]
        woken = [it for it in self.run.strands.woken if it.ready]
        if self.run.loop.keeps_order:  # A task's turn comes by no doing of this step's.
            woken, self._queued = [*self._queued, *(it for it in woken if not it.task)], []
        for strand in woken:
            if strand is stepped:
                continue
            step.woke.append(strand.path)
            if strand.path not in self._lanes:
                self._introduce(strand)
                if strand.kind == "timer":
                    self._timers.append(strand)
                elif strand.kind not in ("wire", "io"):
                    step.events.append(Event("spawn", self._lanes[strand.path].name))

    def _note_state(self) -> None:
        try:
            shown = self._show() if self._show else {}
            state = {_text(title): _lines(value) for title, value in shown.items()}
        except Exception as error:
            state = {"hocket.show": [error_text(error)]}
        state |= self.stored()
        if state != self._state:
            self._step.state = self._state = state

    def _introduce(self, strand: Strand) -> None:
        if strand.path in self._lanes:
            return
        name = self._plain_name(strand)
        self._names[name] += 1
        if self._names[name] > 1:
            name = f"{name} #{self._names[name]}"
        self._lanes[strand.path] = Lane(name, strand.kind, strand.function, self.host_of(strand))
        if strand.task is not None:
            line = user_line(self.run.loop.frames_of(strand.task))
            self._last_place[strand.path] = self._place(line)

    def _plain_name(self, strand: Strand) -> str:
        if strand.path == MAIN:
            return "main"
        if strand.task is None:
            owner = self._lanes.get(strand.path.rpartition(".")[0])
            label = getattr(strand, "label", strand.kind)
            return f"{label} of {owner.name}" if owner and not strand.threaded else label
        return describe(self._probes.title_of(strand), 60, str)

    def _place(self, line: Line | None) -> int | None:
        return None if line is None else self._places.setdefault(line, len(self._places))

    def report(self, event: Event) -> None:
        if len(self._step.events) < _MOST_EVENTS_PER_STEP:
            on_task = self.run.strands.current.kind in ("task", "thread")
            frames = current_frames()
            place = self._place(user_line(frames)) if on_task else None
            # `frames` goes on from the frame that was found.
            caller = self._place(user_line(frames)) if on_task and event.kind == "send" else None
            event.place, event.caller = place, caller
            self._step.events.append(event)

    def raised(self, error: BaseException) -> None:
        cause = first_cause(error)
        if isinstance(cause, Cancellation | BaseExceptionGroup):
            self._step.events.append(Event("raise", "Cancelled"))
        elif cause is error or _identity(cause) not in self._raised_in:
            self._raised_in.setdefault(_identity(cause), self._step.number)
            place = self._place(raising_line(cause))
            self._step.events.append(Event("raise", error_text(cause), place))

    def chose(self, name: str, options: Sequence[object], index: int) -> None:
        option = describe(options[index], 100)
        text = f"{_text(name)}: {option}" if name else option
        self.report(Event("choose", text, fault=index > 0))

    def declared(self, key: Hashable, write: bool) -> None:
        self.report(Event("write" if write else "read", _text(key)))

    def noted(self, event: object) -> None:
        self.report(Event("note", _text(event)))

    def shown(self, state: Callable[[], Mapping[str, object]]) -> None:
        self._show = state

    def offered(self, fault: Strand) -> None:
        self._introduce(fault)

    def dropped(self, strand: Strand) -> None:
        self._introduce(strand)
        self._step.withdrew.append(strand.path)

    def run_ends(self) -> None:
        run = self.run
        if self._accesses:
            self._accesses.run_ends()
        with self._interception:
            steps = [*self._head, *self._tail]
            if run.marker.owner is None:
                for step in steps:
                    step.explored = True
            waits = self._waits()
            end = self._end()
            places = [_place_of(line, run.control.folder) for line in self._places]
            cycle = _cycle(waits) if end.kind == "deadlock" else []
            schedule, delay = list(run.strands.schedule), round(run.timers.delay, 9)
            self.story = Story(schedule, end, self._lanes, places, steps, waits, cycle, delay)

    def _end(self) -> End:
        end = self.run.ending
        assert end is not None
        step, place = self.run.steps, self._step.place
        if end.error is not None:
            cause = first_cause(end.error)
            step = self._raised_in.get(_identity(cause), step)
            place = self._place(raising_line(cause))
        elif end.line is not None:
            place = self._place(end.line)
        return End(end.kind, end.message, end.name, end.signature, step, place, end.loop_from)

    def _waits(self) -> list[Wait]:
        run, waits = self.run, []
        for strand in [*run.strands.tasks.values(), *(run.threads.live if run.threads else ())]:
            self._introduce(strand)
            what, holders = self._wait_of(strand)
            waits.append(Wait(strand.path, what, self._last_place.get(strand.path), holders))
        return waits


def _for(probes: Probes, handler: Handler) -> Handler:
    return lambda _, *args, **kwargs: handler(probes, *args, **kwargs)


def _identity(error: BaseException) -> tuple[int, str]:
    """Keeping the exception itself would keep alive all that its frames hold."""
    return id(error), error_text(error)


def _text(value: object) -> str:
    return describe(value, form=str)


def _lines(value: object) -> list[str]:
    if isinstance(value, Mapping):
        value = [f"{_text(key)}: {_text(item)}" for key, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [_text(value)]
    return [_text(item) for _, item in zip(range(_MOST_STATE_LINES), value, strict=False)]


def _cycle(waits: list[Wait]) -> list[str]:
    """Tasks of which each waits for the next, and the last for the first."""
    try:
        TopologicalSorter({wait.lane: wait.holders for wait in waits}).prepare()
    except CycleError as error:
        return list(reversed(error.args[1][1:]))
    return []


def _place_of(line: Line, folder: str) -> Place:
    place = Place.at(*line, folder)
    is_own = whose({"__file__": line.file}).owner == "program"
    return place if is_own else attrs.evolve(place, of_library=True)
