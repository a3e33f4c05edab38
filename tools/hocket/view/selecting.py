"""Picks the few steps and lanes that a diagram opens on: as many as fit one screen."""

from collections.abc import Collection

from hocket.highlights import steps_that_matter
from hocket.story import Step
from hocket.telling import Teller
from hocket.view.diagram import Arrow, Item, lanes_of
from hocket.view.items import every_item, key_items

_MOST_ITEMS, _MOST_ITEMS_PER_STEP, _MOST_LANES = 18, 4, 6
_MOST_TELLING_FIRST = ("bounce", "waits", "stuck", "request", "note", "reply", "action")


def key_steps(
    teller: Teller, marked: Collection[int], lanes: Collection[str], failure: str | None
) -> list[tuple[Step, list[Item]]]:
    """`lanes` and `failure` are those of the failing run, if this one is shown beside it."""
    story = teller.story
    selection = _Selection(teller, lanes or story.cycle[:_MOST_LANES])
    for step in steps_that_matter(teller, marked, failure):
        essential = step.number in marked or (story.end.failed and step.number == story.end.step)
        if selection.size >= _MOST_ITEMS:
            break
        if essential or step.explored:
            selection.add(step, essential, must_show=step.number in marked)
    return [selection.chosen[number] for number in sorted(selection.chosen)]


class _Selection:
    def __init__(self, teller: Teller, lanes: Collection[str]) -> None:
        self._teller = teller
        self._lanes = set(lanes)
        self._noted = False
        self.chosen: dict[int, tuple[Step, list[Item]]] = {}

    @property
    def size(self) -> int:
        return sum(len(items) for _, items in self.chosen.values())

    def add(self, step: Step, essential: bool = False, must_show: bool = False) -> None:
        if step.number in self.chosen:
            return
        items = key_items(self._teller, step)
        if must_show and not items:
            items = every_item(self._teller, step)[-1:]
        # In a program that makes notes, a step without one is not worth a lane.
        noted = any(item.style in ("note", "bounce") for item in items)
        may_widen = essential or noted or not self._noted
        self._noted |= noted
        kept: list[int] = []
        for index in sorted(range(len(items)), key=lambda index: _rank(items[index])):
            wider = self._lanes.union(lanes_of(items[index]))
            fits = wider == self._lanes or (may_widen and len(wider) <= _MOST_LANES)
            if len(kept) < _MOST_ITEMS_PER_STEP and (fits or (essential and not kept)):
                self._lanes = wider
                kept.append(index)
        if kept:
            items = [items[index] for index in sorted(kept)]
            self.chosen[step.number] = step, items
            self._add_requests_answered_by(step, items)

    def _add_requests_answered_by(self, step: Step, items: list[Item]) -> None:
        """A reply makes no sense without its request, which may have come steps before."""
        askers = {
            item.target for item in items if isinstance(item, Arrow) and item.style == "reply"
        }
        for asker in sorted(askers):
            requests = [
                message.received
                for message in self._teller.messages.values()
                if message.sent and message.received and not message.reply
                if (message.sent.lane, message.to) == (asker, step.lane)
                if message.received.number <= step.number
            ]
            if requests and self.size < _MOST_ITEMS + _MOST_ITEMS_PER_STEP:
                self.add(requests[-1])


def _rank(item: Item) -> int:
    order = _MOST_TELLING_FIRST
    return order.index(item.style) if item.style in order else len(order)
