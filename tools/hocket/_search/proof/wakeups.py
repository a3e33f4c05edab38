"""Sleep sets and wake-up trees (Abdulla, Aronis, Jonsson and Sagonas, POPL 2014, section 6).

A sleep set holds the steps whose continuations are covered elsewhere. Alone it lets a search begin
runs that can only repeat others. A wake-up tree prevents that: it keeps the whole sequence of steps
that reverses each race, so that every run which is begun shows a new behaviour.
"""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

import attrs

from hocket._search.proof.events import Action, Steps, position_led


class Sleeper(NamedTuple):
    """A step whose every continuation is covered elsewhere, until a conflicting step runs."""

    event: Action
    # A settled sleeper's search is over, and has left every wakeup sequence that leads past it.
    # Without those, runs in which it never wakes must be made too, for the races in them.
    settled: bool = True

    def covers(self, steps: Steps) -> bool:
        position = position_led(self.event, steps)
        return position is not None and (self.settled or position < len(steps))


@attrs.define(eq=False)
class Node:
    """One state on the search's stack: what has been tried from it, and what is still to try.

    The paper keeps `wakeups` in a tree. Here they are handed down one level at a time, after the
    step that leads them has run, because only then is that step's footprint known.
    """

    ready: tuple[str, ...]
    faults: tuple[str, ...] = ()
    sleep: dict[str, Sleeper] = attrs.Factory(dict)
    wakeups: dict[int, Steps] = attrs.Factory(dict)
    tried: dict[str, Action] = attrs.Factory(dict)  # Each with its footprint over all choices.
    settled: bool = True  # False if another worker was still below `tried` as this branch began.

    # The branch being explored. Its i-th choice is hints[i] + turns[i], modulo widths[i].
    path: str = ""
    hints: tuple[int, ...] = ()
    turns: list[int] = attrs.Factory(list)
    widths: list[int] = attrs.Factory(list)
    event: Action | None = None
    footprint: Action | None = None  # Over the choices so far.
    disabled: tuple[str, ...] = ()  # The strands that could step here, and cannot after `event`.

    def choose(self, number: int, options: int) -> int:
        if number == len(self.turns):
            self.turns.append(0)
            self.widths.append(options)
        hint = self.hints[number] if number < len(self.hints) else 0
        return (hint + self.turns[number]) % options

    def ran(self, event: Action, disabled: Iterable[str]) -> None:
        self.event, self.disabled = event, tuple(disabled)
        self.footprint = self.footprint.union(event) if self.footprint else event

    def hand_down(self, child: "Node") -> None:
        event = self.event
        assert event is not None
        done = [Sleeper(tried) for path, tried in self.tried.items() if path not in self.faults]
        for asleep, settled in (*self.sleep.values(), *done):
            if not asleep.conflicts(event):
                child.sleep[asleep.path] = Sleeper(asleep, settled and self.settled)
        for digest, steps in self.wakeups.items():
            at = position_led(event, steps)
            if at is None or (at == len(steps) and event.path in self.faults):
                continue
            if at < len(steps) - 1 and steps[at].choices != event.choices:
                continue
            if rest := steps[:at] + steps[at + 1 :]:
                child.wakeups[hash((digest, event.path))] = rest

    def add_wakeup(self, digest: int, steps: Steps) -> None:
        if digest not in self.wakeups and not self._covered(steps):
            self.wakeups[digest] = steps

    def take_next_choices(self) -> bool:
        while self.turns:
            self.turns[-1] += 1
            if self.turns[-1] < self.widths[-1]:
                self.event = None
                return True
            del self.turns[-1], self.widths[-1]
        if self.footprint is not None:
            self.tried[self.path], self.footprint = self.footprint, None
        return False

    def take_next_strand(self, preferred: str = "") -> bool:
        """Moves on to a strand that has not been tried here, if one needs to be."""
        if self.wakeups:
            self.wakeups = {
                d: steps for d, steps in self.wakeups.items() if not self._covered(steps)
            }
        for digest, (first, *_) in list(self.wakeups.items()):
            if first.path in self.ready or first.path in self.faults:
                return self._take(first.path, first.choices)
            del self.wakeups[digest]
        # A fault need never happen, so some other strand must be tried as well.
        if all(path in self.faults for path in self.tried):
            awake = [path for path in self.ready if path not in self.sleep]
            if not awake and not all(sleeper.settled for sleeper in self.sleep.values()):
                awake = [path for path in self.faults if path not in self.tried]
            if awake:
                return self._take(preferred if preferred in awake else awake[0], ())
        return False

    def _take(self, path: str, hints: tuple[int, ...]) -> bool:
        self.path, self.hints, self.turns, self.widths, self.event = path, hints, [], [], None
        return True

    def _covered(self, steps: Steps) -> bool:
        for sleeper in self.sleep.values():
            if sleeper.covers(steps):
                return True
        for path, event in self.tried.items():
            if Sleeper(event, settled=path not in self.faults).covers(steps):
                return True
        return False

    @property
    def may_branch(self) -> bool:
        choices_left = any(
            turn + 1 < width for turn, width in zip(self.turns, self.widths, strict=True)
        )
        return choices_left or any(not self._covered(steps) for steps in self.wakeups.values())

    def branches_left(self) -> float:
        strands = {steps[0].path for steps in self.wakeups.values()} - {*self.tried, self.path}
        return len(strands) + 1 - self.share_of_choices_done()

    def share_of_choices_done(self) -> float:
        done, share = 0.0, 1.0
        for turn, width in zip(self.turns, self.widths, strict=True):
            share /= width
            done += share * turn
        return done


@attrs.define
class Stack:
    nodes: list[Node] = attrs.Factory(list)
    floor: int = 0  # The nodes before this one are another piece's to branch from.
    finished: bool = False
    inspected: frozenset[str] = frozenset()  # As in `Footprints`.
    # The states of rest that some piece has reached, and how many runs have been cut at one.
    rests: set[bytes] = attrs.Factory(set)
    cuts: int = 0

    def backtrack(self) -> None:
        nodes = self.nodes
        while len(nodes) > self.floor:
            if nodes[-1].take_next_choices() or nodes[-1].take_next_strand():
                return
            nodes.pop()
        self.finished = True

    def fraction(self) -> float:
        done, share = 0.0, 1.0
        for node in self.nodes[self.floor :]:
            before = len(node.tried) + node.share_of_choices_done()
            total = before + node.branches_left()
            done += share * before / total
            share /= total * prod(node.widths)
        return 1.0 if self.finished else done
