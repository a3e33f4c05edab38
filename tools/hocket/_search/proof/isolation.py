"""Looks for a false promise of isolation: two steps whose order matters, and is never swapped.

Some of the proof's runs are traced, which shows what each step reads and writes. A read of a value
that an unordered step changes settles it. Other pairs may still commute, as two additions to a set
do, and objects written in C change unseen. So those are run in both orders and compared.
"""

import linecache
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, product, takewhile
from typing import NamedTuple

from hocket._data.schedule import CLOCK, Recording, Schedule, steps_in
from hocket._data.story import Access, Line, Step
from hocket._data.text import printable, shorten
from hocket._engine import Observer, Run, Strand, by_path, drive_through, uncontrolled
from hocket._execute.following import Diverged, Follower, follow
from hocket._execute.harness import Harness
from hocket._explain.variables import overlap
from hocket._observe.accesses.tracing import AccessRecorder
from hocket._observe.footprints import SMALLEST_ADDRESS, Footprints
from hocket._search.proof.coverage import REFERENCES_IN_A_STEP
from hocket._search.proof.events import Action, HappensBefore
from hocket._state.contents import ADDRESS, Opaque
from hocket._state.digests import digest_of
from hocket._state.own_data import OwnData

# For one audit. A long proof has two: of its first runs, and of the rest.
_MOST_AUDITED_STEPS, _MOST_ACCESSES, _MOST_PAIRS = 4_000, 8_000, 200_000
_MOST_SWAPPED_STEPS, _STEPS_TO_COMPARE = 10_000, 20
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
    """The order of a run's steps, and the accesses of those that are `wanted`."""

    findings = ("inspected", "order", "steps", "places")

    def __init__(
        self,
        harness: Harness,
        recording: Recording,
        inspected: frozenset[str],
        wanted: Container[int],
    ) -> None:
        super().__init__(harness.loop.rules, self._record, inspected)
        self.recording = recording
        self.order = HappensBefore()
        self.steps: list[Step] = []
        self.places: dict[Line, int] = {}
        self._focused, self._wanted = harness.focused, wanted
        self._accesses = AccessRecorder(harness.roots, steps_in(recording.schedule), self.places, 0)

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
        self._accesses.step_begins(self.steps[-1], self.position in self._wanted)

    def step_ends(self, strand: Strand) -> None:
        self._accesses.step_ends()
        super().step_ends(strand)

    def _record(self) -> None:
        step = self.steps[-1]
        alone = self.everything or not step.explored or step.lane == CLOCK
        keys = frozenset(self.reads), frozenset(self.writes)
        choices = takewhile(lambda it: type(it) is int, reversed(self.run.strands.schedule))
        self.order.add(Action(step.lane, (*map(int, choices),), *keys, alone), self.enablers)


class _Pair(NamedTuple):
    doubt: int  # 0 if it is settled, 1 for a write, 2 for a common variable, 3 for nothing.
    first: int
    second: int
    sharing: Sharing


class Audit:
    """Two steps with the same pasts do the same in any run, so each such pair is looked at once."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._recordings: dict[int, Recording] = {}  # Each is kept, so that its id stays its own.
        self._pairs: set[tuple[int, int]] = set()
        self._inspected = frozenset[str]()
        self.runs = self._swapped = self._compared = 0

    def find_sharing(self, recordings: Iterable[Recording]) -> Sharing | None:
        harness = self._harness
        suspects: dict[object, tuple[_Pair, _Traced]] = {}
        steps, most_pairs = _MOST_AUDITED_STEPS, len(self._pairs) + _MOST_PAIRS
        accesses, self._swapped, self._compared = _MOST_ACCESSES, 0, 0
        with harness.intercepting():
            for recording in [it for it in recordings if id(it) not in self._recordings]:
                if min(steps, accesses) < 0 or len(self._pairs) >= most_pairs:
                    break
                steps -= steps_in(recording.schedule)
                self._recordings[id(recording)] = recording
                with suppress(Diverged):  # The program notices a tracer.
                    new = list(islice(self._new_pairs(self._trace(recording, ())), _MOST_PAIRS))
                    traced = self._trace(recording, set(chain.from_iterable(new)))
                    self.runs += 1
                    accesses -= sum(len(step.accesses) for step in traced.steps)
                    for pair in _suspects(traced, new):
                        if not pair.doubt:
                            return pair.sharing
                        values = [_values(traced.steps[it]) for it in (pair.first, pair.second)]
                        suspects.setdefault((pair.sharing, *values), (pair, traced))
            for pair, traced in sorted(suspects.values(), key=lambda it: it[0].doubt):
                if not self._commute(traced, (pair.first, pair.second)):
                    return pair.sharing
                # A large state costs swaps only to pairs that seem to have nothing in common.
                compared = self._compared // REFERENCES_IN_A_STEP if pair.doubt == 3 else 0
                if self._swapped + compared > _MOST_SWAPPED_STEPS:
                    break
        return None

    def _trace(self, recording: Recording, wanted: Container[int]) -> _Traced:
        while True:
            traced = _Traced(self._harness, recording, self._inspected, wanted)
            follow(self._harness, recording, traced)
            if traced.inspected == self._inspected:
                return traced
            self._inspected = traced.inspected

    def _new_pairs(self, traced: _Traced) -> Iterator[tuple[int, int]]:
        """The positions of each two steps that nothing orders."""
        order = traced.order
        for second, identity in enumerate(order.identities):
            for first in order.concurrent(second):
                if (pair := (order.identities[first], identity)) not in self._pairs:
                    self._pairs.add(pair)
                    yield first, second

    def _commute(self, traced: _Traced, both: tuple[int, int]) -> bool:
        keys = [traced.order.events[it].reads | traced.order.events[it].writes for it in both]
        declare = all(any(type(key) is tuple and key[0] == "declared" for key in it) for it in keys)
        if self._end_alike(traced, both, any_order_of_keys=declare):
            return True
        if declare or not self._end_alike(traced, both, any_order_of_keys=True):
            return False
        whole = self._trace(traced.recording, range(len(traced.steps)))
        return not _order_of_keys_is_read(whole, both)

    def _end_alike(self, traced: _Traced, both: tuple[int, int], any_order_of_keys: bool) -> bool:
        harness, order, states = self._harness, traced.order, []
        steps: list[Schedule] = []
        for entry in traced.recording.schedule:
            steps.append([entry]) if isinstance(entry, str) else steps[-1].append(entry)
        before = [it for it in range(both[1]) if any(order.precedes(it, last) for last in both)]
        harness.states  # noqa: B018  Both runs must use the same names.
        for last in (both, both[::-1]):
            schedule = [entry for it in (*before, *last) for entry in steps[it]]
            state, size = harness.apart(partial(_state_after, harness, schedule, any_order_of_keys))
            self._swapped += both[1] + _STEPS_TO_COMPARE
            self._compared += size
            states.append(state)
        return states[0] == states[1]


def _values(step: Step) -> tuple[str, ...]:
    return tuple(access.found for access in step.accesses)


def _suspects(traced: _Traced, pairs: Iterable[tuple[int, int]]) -> Iterator[_Pair]:
    places = list(traced.places)
    for first, second in sorted(pairs):
        one, other = traced.steps[first].accesses, traced.steps[second].accesses
        if one and other:
            doubt, early, late = min(_suspicions(one, other), key=lambda it: it[0])
            lines = [places[it.place or 0] for it in (early, late)]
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


def _order_of_keys_is_read(traced: _Traced, positions: Sequence[int]) -> bool:
    """Whether these steps add keys to a dict that some line may iterate as it is."""
    writes = [it for at in positions for it in traced.steps[at].accesses if it.is_write]
    dicts = {it.holder for it in writes if it.part.startswith("[") and not it.before}
    for it in (access for step in traced.steps for access in step.accesses):
        if it.holder in dicts and not it.part and not it.is_write:
            name, code = re.escape(it.name), _code_at([*traced.places][it.place or 0])
            if re.search(rf"(?<![\w.]){name}\b", re.sub(_IN_ANY_ORDER.format(name), "", code)):
                return True
    return False


def _code_at(line: Line) -> str:
    return linecache.getline(line.file, line.number).strip()


def without_address(token: object) -> object:
    """Two orders of allocation give two addresses, which is no sharing."""
    if type(token) is int and token >= SMALLEST_ADDRESS and not token % 8:
        return None
    return ADDRESS.sub("", token) if type(token) is str else token


def _state_after(
    harness: Harness, schedule: Schedule, any_order_of_keys: bool
) -> tuple[object, int]:
    """With its size."""
    follower, sending, steps = Follower(schedule, {}), _Sending(), steps_in(schedule)
    tokens: list[object] = []
    with harness.begin(follower, 0, sending) as run:
        drive_through(run, follower, steps - 2)
        sending.sent.clear()
        drive_through(run, follower, steps)
        if run.ending is not None:
            return run.ending.signature, 0
        with uncontrolled(), suppress(Opaque):
            walker = OwnData(harness.states.names, harness.states.details, any_order_of_keys)
            strands = sorted(run.strands.tasks.values(), key=by_path)
            tasks = [(it.task, *run.loop.own_state(it.task)) for it in strands]
            roots = [*tasks, *sorted(sending.sent.items()), *harness.states.changed(walker)]
            tokens = list(map(without_address, walker.tokens(roots, {})))
        sending.sent.clear()
    return digest_of(tokens), len(tokens)
