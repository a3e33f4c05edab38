"""Divides a walk into pieces that can run at the same time, and takes back what is left of each."""

from typing import Protocol

import attrs

from hocket.proof.coverage import Walk
from hocket.proof.nodes import Node
from hocket.proof.reduced import ReducedWalk
from hocket.proof.unreduced import UnreducedWalk


class Division(Protocol):
    def take(self, spare: bool) -> Walk | None:
        """A piece to work on, if one is free. `spare` asks that another be left to take."""

    def give_back(self, taken: Walk, worked: Walk) -> None:
        """`worked` is a copy of `taken` that has made at least one run."""

    def fraction(self) -> float: ...


def divide(walk: Walk) -> Division:
    if isinstance(walk, ReducedWalk):
        return _ReducedDivision(walk)
    assert isinstance(walk, UnreducedWalk)
    return _UnreducedDivision(walk)


class _UnreducedDivision:
    def __init__(self, walk: UnreducedWalk) -> None:
        self._done = walk.fraction()
        self._free = [(walk, 1 - self._done)]
        self._shares: dict[int, float] = {}

    def take(self, spare: bool) -> Walk | None:
        if not self._free:
            return None
        walk, share = self._free.pop(0)
        if spare and not self._free and (half := walk.split()):
            share /= 2
            self._free.append((half, share))
        self._shares[id(walk)] = share
        return walk

    def give_back(self, taken: Walk, worked: Walk) -> None:
        assert isinstance(worked, UnreducedWalk)
        share, before = self._shares.pop(id(taken)), taken.fraction()
        done = share * max(0, worked.fraction() - before) / (1 - before or 1)
        self._done += done
        if not worked.finished:
            self._free.append((worked, share - done))

    def fraction(self) -> float:
        return self._done


@attrs.define(eq=False)
class _Fork:
    """A node whose branches are explored by different pieces."""

    node: Node
    trail: "Trail"
    awaiting_footprint: bool = False
    has_branch: bool = False

    def find_branch(self) -> bool:
        if not (self.awaiting_footprint or self.has_branch):
            self.has_branch = self.node.take_next_choices() or self.node.take_next_strand()
        return self.has_branch


# The forks above a piece, each with a copy of its node that is fixed on the piece's branch.
Trail = tuple[tuple[_Fork, Node], ...]


class _ReducedDivision:
    """A race with a step above a piece's floor leaves its wakeup sequence at that step's fork."""

    def __init__(self, walk: ReducedWalk) -> None:
        self._start(walk)

    def _start(self, walk: ReducedWalk) -> None:
        self._inspected = walk.inspected
        self._forks: list[_Fork] = []
        self._free: list[tuple[ReducedWalk, Trail]] = [(walk, ())]
        self._taken: dict[int, tuple[ReducedWalk, Trail]] = {}

    def take(self, spare: bool) -> Walk | None:
        piece = self._free.pop(0) if self._free else self._branch_out()
        if piece is None:
            return None
        if spare and not self._free and not any(fork.find_branch() for fork in self._forks):
            piece = self._raise_floor(*piece)
        self._taken[id(piece[0])] = piece
        return piece[0]

    def give_back(self, taken: Walk, worked: Walk) -> None:
        assert isinstance(worked, ReducedWalk)
        if id(taken) not in self._taken:  # It was taken before the search started over.
            return
        if worked.inspected != self._inspected:
            self._start(worked)
            return
        before, trail = self._taken.pop(id(taken))
        if trail and before.nodes[len(trail) - 1].event is None:
            fork, ran = trail[-1][0], worked.nodes[len(trail) - 1]
            assert ran.event is not None
            fork.node.turns, fork.node.widths = ran.turns.copy(), ran.widths.copy()
            fork.node.ran(ran.event, ran.disabled)
            fork.awaiting_footprint = False
            trail = (*trail[:-1], (fork, _fixed(ran)))
        for (fork, _), copy in zip(trail, worked.nodes, strict=False):
            for digest, steps in copy.wakeups.items():
                fork.node.add_wakeup(digest, steps)
            copy.wakeups = {}
        if not worked.finished:
            self._free.append((worked, trail))
        self._drop_finished_forks()

    def _raise_floor(self, walk: ReducedWalk, trail: Trail) -> tuple[ReducedWalk, Trail]:
        """Turns the walk's nodes into forks, down to the first that has another branch."""
        owned = range(walk.floor, len(walk.nodes) - 1)
        last = next((depth for depth in owned if walk.nodes[depth].may_branch), -1)
        for depth in range(walk.floor, last + 1):
            fork = _Fork(walk.nodes[depth], trail)
            self._forks.append(fork)
            trail = (*trail, (fork, _fixed(fork.node)))
            walk.nodes[depth], walk.floor = _fixed(fork.node), depth + 1
        return walk, trail

    def _branch_out(self) -> tuple[ReducedWalk, Trail] | None:
        ready = [fork for fork in self._forks if fork.find_branch()]
        if not ready:
            return None
        fork = min(ready, key=lambda fork: len(fork.trail))
        node = fork.node
        if node.footprint is None:
            node.settled = not self._has_work_below(fork)
        fork.has_branch, fork.awaiting_footprint = False, True
        last = attrs.evolve(_fixed(node), wakeups=node.wakeups.copy())
        nodes = [*(_fixed(copy) for _, copy in fork.trail), last]
        return ReducedWalk(nodes, len(nodes), inspected=self._inspected), (
            *fork.trail,
            (fork, last),
        )

    def _has_work_below(self, fork: _Fork) -> bool:
        depth = len(fork.trail)
        pieces = [*self._free, *self._taken.values()]
        trails = [*(trail for _, trail in pieces), *(other.trail for other in self._forks)]
        return any(len(trail) > depth and trail[depth][0] is fork for trail in trails)

    def _drop_finished_forks(self) -> None:
        for fork in sorted(self._forks, key=lambda fork: -len(fork.trail)):
            if not self._has_work_below(fork) and not fork.find_branch():
                self._forks.remove(fork)

    def fraction(self) -> float:
        walks = [walk for walk, _ in (*self._free, *self._taken.values())]
        return min((ReducedWalk(walk.nodes).fraction() for walk in walks), default=1.0)


def _fixed(node: Node) -> Node:
    return attrs.evolve(
        node,
        wakeups={},
        tried=node.tried.copy(),
        turns=node.turns.copy(),
        widths=node.widths.copy(),
    )
