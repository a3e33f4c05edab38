"""Looks for a false promise of isolation: two steps whose order matters, and is never swapped.

Some of the proof's runs are traced, which shows what each step reads and writes. A read of a value
that an unordered step changes settles it. Other pairs may still commute, as two additions to a set
do, and objects written in C change unseen. So those are run in both orders and compared.
"""

import linecache
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple

from hocket._data.schedule import CLOCK, Recording, Schedule, steps_in
from hocket._data.story import Access, Line, Step
from hocket._data.text import printable, shorten
from hocket._engine import Observer, Run, Strand, by_path, drive, intercept, uncontrolled
from hocket._execute.following import Diverged, Follower, follow
from hocket._execute.harness import Harness
from hocket._explain.variables import overlap
from hocket._observe.accesses.tracing import AccessRecorder
from hocket._observe.footprints import SMALLEST_ADDRESS, Footprints
from hocket._search.proof.events import Action, HappensBefore
from hocket._state.contents import ADDRESS, Opaque
from hocket._state.digests import digest_of
from hocket._state.own_data import OwnData

# For all of a proof's runs together.
_MOST_TRACED_STEPS, _MOST_SWAPPED_STEPS, _MOST_PAIRS = 4_000, 10_000, 200_000
_STEPS_OF_A_COMPARISON = 20
_IN_ANY_ORDER = (
    r"\b(sorted|len|sum|set|frozenset|all|any)\({0}|{0}\.(get|setdefault|pop|update)\(|{0}\["
    r"|{0} [=!]=|[=!]= {0}|\b(if|assert) (not )?(\S+ (not )?in )?{0}"
)


class Sharing(NamedTuple):
    name: str
    first: Line
    second: Line

    def __str__(self) -> str:
        first, second = (
            f"{line.short} (`{shorten(_code_at(line), 60)}`)" for line in (self.first, self.second)
        )
        return printable(f"{self.name} is used at {first} and, in another task, at {second}")


class _Traced(Footprints):
    findings = ("inspected", "order", "steps", "lines")

    def __init__(self, harness: Harness, recording: Recording, inspected: frozenset[str]) -> None:
        super().__init__(harness.loop.rules, self._record, inspected)
        self.order = HappensBefore()
        self.steps: list[Step] = []
        self.lines: list[Line] = []
        self._places: dict[Line, int] = {}
        self._focused = harness.focused
        self._accesses = AccessRecorder(harness.roots, steps_in(recording.schedule), self._place)

    def _place(self, line: Line) -> int:
        if line not in self._places:
            self._places[line] = len(self.lines)
            self.lines.append(line)
        return self._places[line]

    def run_begins(self, run: Run) -> None:
        super().run_begins(run)
        self._accesses.run_begins(run)

    def run_ends(self) -> None:
        self._accesses.run_ends()

    def step_begins(self, strand: Strand) -> None:
        self.position = len(self.steps)
        super().step_begins(strand)
        explored = self.run.marker.depth > 0 or not self._focused
        self.steps.append(Step(self.run.steps, strand.path, explored=explored))
        self._accesses.step_begins(self.steps[-1], wanted=True)

    def step_ends(self, strand: Strand) -> None:
        self._accesses.step_ends()
        super().step_ends(strand)

    def _record(self) -> None:
        step = self.steps[-1]
        alone = self.everything or not step.explored or step.lane == CLOCK
        keys = frozenset(self.reads), frozenset(self.writes)
        self.order.add(Action(step.lane, (), *keys, alone), self.enablers)


class _Pair(NamedTuple):
    doubt: int  # 0 if it is settled, 1 for a write, 2 for a common variable, 3 for nothing.
    first: int
    second: int
    sharing: Sharing


def find_sharing(harness: Harness, recordings: Iterable[Recording]) -> Sharing | None:
    suspects: dict[object, tuple[_Pair, _Traced, Schedule]] = {}
    steps, pairs = _MOST_TRACED_STEPS, _MOST_PAIRS
    with intercept(harness.loop.operations, harness.loop.rules):
        for recording in recordings:
            if steps < 0 or pairs < 0:
                break
            steps -= steps_in(recording.schedule)
            if (traced := _trace(harness, recording)) is None:
                continue
            for pair in _unordered_pairs(traced):
                if not pair.doubt:
                    return pair.sharing
                values = [_values(traced.steps[it]) for it in (pair.first, pair.second)]
                suspects.setdefault((pair.sharing, *values), (pair, traced, recording.schedule))
                if (pairs := pairs - 1) < 0:
                    break
        steps = _MOST_SWAPPED_STEPS
        for pair, traced, schedule in sorted(suspects.values(), key=lambda it: it[0].doubt):
            if not _commute(harness, pair, traced, schedule):
                return pair.sharing
            if (steps := steps - 2 * (pair.second + _STEPS_OF_A_COMPARISON)) < 0:
                break
    return None


def _values(step: Step) -> tuple[str, ...]:
    return tuple(access.found for access in step.accesses)


def _trace(harness: Harness, recording: Recording) -> _Traced | None:
    inspected = frozenset[str]()
    while True:
        traced = _Traced(harness, recording, inspected)
        try:
            follow(harness, recording, traced)
        except Diverged:  # The program notices a tracer.
            return None
        if traced.inspected == inspected:
            return traced
        inspected = traced.inspected


def _unordered_pairs(traced: _Traced) -> Iterator[_Pair]:
    busy = [
        position for position, step in enumerate(traced.steps) if step.accesses and step.explored
    ]
    for first, second in combinations(busy, 2):
        if second < len(traced.order.events) and not traced.order.precedes(first, second):
            one, other = traced.steps[first].accesses, traced.steps[second].accesses
            doubt, early, late = min(_suspicions(one, other), key=lambda it: it[0])
            lines = [traced.lines[it.place or 0] for it in (early, late)]
            name = early.name if doubt < 3 else "an object"
            yield _Pair(doubt, first, second, Sharing(name, *lines))


def _suspicions(
    one: Sequence[Access], other: Sequence[Access]
) -> Iterator[tuple[int, Access, Access]]:
    yield 3, one[-1], other[-1]
    for early, late in product(one, other):
        if early.holder is None or not overlap(early, late):
            continue
        if not (early.is_write or late.is_write):
            if early.value.startswith("<") and "Channel>" not in early.value:
                yield 2, early, late
        elif _reads_what_changes(early, one, late) or _reads_what_changes(late, other, early):
            yield 0, early, late
        else:
            yield 1, early, late


def _reads_what_changes(read: Access, beside: Sequence[Access], write: Access) -> bool:
    """The read in `total += 1` settles nothing, nor does a use of a container as a whole."""
    is_exact = read.part == write.part and (bool(read.part) or read.value[:1] not in "[{s")
    updates = any(it.is_write and it.place == read.place and overlap(it, read) for it in beside)
    return (
        is_exact
        and not (updates or read.is_write)
        and write.before != write.value
        and not write.of_library
    )


class _Sending(Observer):
    """A message is the one effect of a step that is not left in the program's own objects."""

    tells = False

    def __init__(self) -> None:
        self.handlers = dict.fromkeys(("send", "send or block"), _Sending._sends)
        self.sent: dict[str, list[object]] = {}

    def run_begins(self, run: Run) -> None:
        self._strands = run.strands

    def _sends(self, channel: object, value: object) -> None:
        self.sent.setdefault(self._strands.current.path, []).append(value)


def _commute(harness: Harness, pair: _Pair, traced: _Traced, schedule: Schedule) -> bool:
    steps: list[Schedule] = []
    for entry in schedule:
        steps.append([entry]) if isinstance(entry, str) else steps[-1].append(entry)
    order, both = traced.order, (pair.first, pair.second)
    before = [it for it in range(pair.second) if any(order.precedes(it, last) for last in both)]
    keys = [order.events[it].reads | order.events[it].writes for it in both]
    declare = all(any(type(key) is tuple and key[0] == "declared" for key in it) for it in keys)
    any_order = declare or not _order_of_keys_is_read(traced, both)
    harness.states  # noqa: B018  Both runs must use the same names.
    one, other = (
        harness.apart(partial(_state_after, harness, swapped, any_order))
        for last in (both, both[::-1])
        for swapped in [[entry for it in (*before, *last) for entry in steps[it]]]
    )
    return one == other


def _order_of_keys_is_read(traced: _Traced, positions: Sequence[int]) -> bool:
    """Whether these steps add keys to a dict that some line may iterate as it is."""
    writes = [it for at in positions for it in traced.steps[at].accesses if it.is_write]
    dicts = {it.holder for it in writes if it.part.startswith("[") and not it.before}
    for it in (access for step in traced.steps for access in step.accesses):
        if it.holder in dicts and not it.part and not it.is_write:
            name, code = re.escape(it.name), _code_at(traced.lines[it.place or 0])
            if re.search(rf"(?<![\w.]){name}\b", re.sub(_IN_ANY_ORDER.format(name), "", code)):
                return True
    return False


def _code_at(line: Line) -> str:
    return linecache.getline(line.file, line.number).strip()


def _without_address(token: object) -> object:
    """Two orders of allocation give two addresses, which is no sharing."""
    if type(token) is int and token >= SMALLEST_ADDRESS and not token % 8:
        return None
    return ADDRESS.sub("", token) if type(token) is str else token


def _state_after(harness: Harness, schedule: Schedule, any_order_of_keys: bool) -> object:
    follower, sending, steps = Follower(schedule, {}), _Sending(), steps_in(schedule)
    state: Any = None
    with harness.begin(follower, 0, sending) as run:
        while run.ending is None and run.steps < steps:
            if run.steps == steps - 2:
                sending.sent.clear()
            drive(run, follower, steps - 2 if run.steps < steps - 2 else steps)
        if run.ending is not None:
            return run.ending.signature
        with uncontrolled(), suppress(Opaque):
            walker = OwnData(harness.states.names, harness.states.details, any_order_of_keys)
            strands = sorted(run.strands.tasks.values(), key=by_path)
            tasks = [(it.task, *run.loop.own_state(it.task)) for it in strands]
            roots = [*tasks, *sorted(sending.sent.items()), *harness.states.changed(walker)]
            state = digest_of(list(map(_without_address, walker.tokens(roots, {}))))
        sending.sent.clear()
    return state
