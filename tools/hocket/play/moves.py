"""What a player can do. A move picks steps for as long as it has any to pick."""

import re
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from hocket._data.schedule import is_fault
from hocket._data.story import Event, Step
from hocket._engine import Strand
from hocket._explain.oldest_first import age
from hocket._explain.telling import abridged

# A task that polls never blocks, so a move that waits for that has to give up.
_MOST_STEPS = 1_000
# The name of a class such as `Peek`, a first string such as `'get'`, or the start of any text.
_MILESTONE = re.compile(r"[A-Z]\w+(?=\()|(?<=^\(')[^']{1,30}|.{1,40}")


class IllegalMove(Exception):
    """Its message is for the player."""


class Milestone(NamedTuple):
    step: int
    lane: str
    event: Event


class Move:
    """Picks nothing, so only the steps that leave no choice are taken."""

    findings: ClassVar[tuple[str, ...]] = ()  # As for a scheduler.

    def pick(self, options: Sequence[Strand], taken: int) -> Strand | None:
        """`taken` counts the steps that this move has picked so far. None ends the move."""
        return None

    def choose(self) -> int | None:
        """The answer to a `hocket.choose`, or None to ask the player."""
        return None

    def saw(self, step: Step, is_new: bool) -> None:
        """Told of every step from the start of the run."""

    def check(self, taken: int) -> None:
        """Raises `IllegalMove` if the move stopped short of what was asked."""


class Answer(Move):
    def __init__(self, index: int) -> None:
        self._unused = [index]

    def choose(self) -> int | None:
        return self._unused.pop() if self._unused else None


class Advance(Move):
    """Steps one task, `steps` times or until it blocks."""

    def __init__(self, path: str, steps: int = _MOST_STEPS) -> None:
        self._path = path
        self._steps = steps

    def pick(self, options: Sequence[Strand], taken: int) -> Strand | None:
        strand = next((strand for strand in options if strand.path == self._path), None)
        return (
            strand
            if strand and taken < (self._steps if strand.task or strand.threaded else 1)
            else None
        )


class Follow(Move):
    """Runs a task with its crew: all that it started or sent a request to, and their crews."""

    findings = ("milestones",)

    def __init__(self, path: str, name: str, until: str = "") -> None:
        self._crew = {path}
        self._name = name
        self._until = until
        self._arrived = False
        self.milestones: dict[str, Milestone] = {}  # By what `until` could be.

    def saw(self, step: Step, is_new: bool) -> None:
        if step.lane not in self._crew:
            return
        self._crew.update(lane for lane in step.woke if lane.startswith(f"{step.lane}."))
        for event in step.events:
            if event.kind == "send" and event.to is not None and not event.reply:
                self._crew.add(event.to)
            if is_new and self._until and self._until.casefold() in event.text.casefold():
                self._arrived = True
            if is_new and (event.kind == "note" or (event.kind == "send" and not event.reply)):
                text = abridged(event)
                found = _MILESTONE.match(text, 2 * text.startswith("('"))
                if found and text != "None":  # A bare signal, which names nothing.
                    self.milestones.setdefault(
                        found[0].strip(), Milestone(step.number, step.lane, event)
                    )

    def pick(self, options: Sequence[Strand], taken: int) -> Strand | None:
        if self._arrived or taken >= _MOST_STEPS:
            return None
        return min((s for s in options if s.path in self._crew), key=age, default=None)

    def check(self, taken: int) -> None:
        if not taken:
            raise IllegalMove(f"Neither {self._name} nor a task that works for it can step now.")
        if self._until and not self._arrived:
            raise IllegalMove(f"Following {self._name} does not lead to {self._until!r} from here.")


class Finish(Move):
    """Lets the program end, oldest task first and with no more faults."""

    def __init__(self) -> None:
        self._last_turns: dict[str, int] = {}

    def pick(self, options: Sequence[Strand], taken: int) -> Strand | None:
        ordinary = sorted((strand for strand in options if not is_fault(strand.path)), key=age)
        if taken < _MOST_STEPS:
            return ordinary[0]
        strand = min(ordinary, key=lambda strand: self._last_turns.get(strand.path, 0))
        self._last_turns[strand.path] = taken  # By now an old task may be starving the rest.
        return strand

    def choose(self) -> int | None:
        return 0
