"""Splits the reduced search at the nodes of its stack, and merges the wake-up sequences found."""

from typing import Generic, TypeVar

import attrs

from hocket._search.proof.wakeups import Node, Stack

Piece = TypeVar("Piece", bound=Stack)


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


class Forks(Generic[Piece]):
    """A race with a step above a piece's floor leaves its wakeup sequence at that step's fork."""

    def __init__(self, stack: Piece) -> None:
        self._start(stack)

    def _start(self, stack: Piece) -> None:
        self._root, self._inspected = stack, stack.inspected
        self._forks: list[_Fork] = []
        self._free: list[tuple[Piece, Trail]] = [(stack, ())]
        self._taken: dict[int, tuple[Piece, Trail]] = {}

    def take(self, spare: bool) -> Piece | None:
        piece = self._free.pop(0) if self._free else self._branch_out()
        if piece is None:
            return None
        if spare and not self._free and not any(fork.find_branch() for fork in self._forks):
            piece = self._raise_floor(*piece)
        self._taken[id(piece[0])] = piece
        return piece[0]

    def give_back(self, taken: Piece, worked: Piece) -> None:
        if id(taken) not in self._taken:  # It was taken before the search started over.
            return
        if worked.inspected != self._inspected:
            self._start(worked)
            return
        before, trail = self._taken.pop(id(taken))
        root = self._root
        root.rests |= worked.rests
        root.cuts += worked.cuts - before.cuts
        worked.rests, worked.cuts = root.rests, root.cuts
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

    def _raise_floor(self, stack: Piece, trail: Trail) -> tuple[Piece, Trail]:
        """Turns the stack's nodes into forks, down to the first that has another branch."""
        owned = range(stack.floor, len(stack.nodes) - 1)
        last = next((depth for depth in owned if stack.nodes[depth].may_branch), -1)
        for depth in range(stack.floor, last + 1):
            fork = _Fork(stack.nodes[depth], trail)
            self._forks.append(fork)
            trail = (*trail, (fork, _fixed(fork.node)))
            stack.nodes[depth], stack.floor = _fixed(fork.node), depth + 1
        return stack, trail

    def _branch_out(self) -> tuple[Piece, Trail] | None:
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
        piece = attrs.evolve(self._root, nodes=nodes, floor=len(nodes), finished=False)
        return piece, (*fork.trail, (fork, last))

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
        stacks = [stack for stack, _ in (*self._free, *self._taken.values())]
        return min((Stack(stack.nodes).fraction() for stack in stacks), default=1.0)


def _fixed(node: Node) -> Node:
    return attrs.evolve(
        node,
        wakeups={},
        tried=node.tried.copy(),
        turns=node.turns.copy(),
        widths=node.widths.copy(),
    )
