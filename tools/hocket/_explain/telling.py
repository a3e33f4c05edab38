"""Puts the steps of a story into words."""

import re
from collections.abc import Sequence
from itertools import pairwise

import attrs

from hocket._data.schedule import EARLY_CLOCK, is_fault
from hocket._data.story import CHILDREN, OF_VARIABLES, REPLY, Event, Step, Story
from hocket._data.text import shorten

_VERBS = {
    "send": "sends", "receive": "receives", "bounce": "cannot send", "close": "closes",
    "acquire": "takes", "release": "releases", "set": "sets", "cancel": "cancels",
    "spawn": "starts", "choose": "chooses", "read": "reads", "write": "writes",
    "raise": "raises", "time": "moves time to", "note": "", "fault": "", "split": "",
    "latency": "", "load": "reads", "change": "", "assign": "", "call": "runs", "query": "runs",
}  # fmt: skip
_ACTIONS = {
    "timer": "fires",
    "shutdown": "cancels the system tasks",
    "wire": "delivers",
    "io": "is ready",
    "clock": "finds every task blocked",
}
_WEIGHTS = {
    "bounce": 9, "note": 6, "raise": 4, "send": 3, "receive": 3, "acquire": 3, "cancel": 3,
    "release": 2, "set": 2, "write": 2, "read": 2, "choose": 2, "time": 2, "close": 1, "spawn": 1,
    "change": 3, "load": 2, "assign": 0, "call": 0, "query": 3,
}  # fmt: skip
ESSENTIAL, _KEY = 100, 5
_LEAST_NAME, _LEAST_VALUE = 12, 24

_REPLY_ADDRESS = re.compile(r"(, )?(\w+=)?<send (?:channel|stream)>(?=\)$)")
_WRAPPED = re.compile(r"\(([^,]+|\([^()]*\)), <send (?:channel|stream)>\)")
_FIRST_KEYWORD = re.compile(r"(?<=\w\()\w+=(?![\d-]|True|False|None)")


@attrs.define
class Message:
    """Both ends of one message. `received` is None if nobody read it."""

    text: str
    place: int | None = None  # Where it was sent.
    sent: Step | None = None
    received: Step | None = None
    to: str | None = None
    reply: bool = False
    caller: int | None = None  # Where the function that sent it was called.


class Teller:
    def __init__(self, story: Story) -> None:
        self.story = story
        self.messages = _messages(story)
        self._born = {
            lane: step.number for step in reversed(story.steps) for lane in (step.lane, *step.woke)
        }
        self.switched_out = {
            before.number
            for before, step in pairwise(story.steps)
            if step.preempts and step.explored and before.then == "yields"
        }
        last_steps = {step.lane: step for step in story.steps}.values()
        self.ended = {step.lane: step.number for step in last_steps if step.then == "ends"}
        # The steps in which tasks began the waits of a deadlock.
        self.never_woke = {
            step.number
            for step in last_steps
            if step.then == "blocks" and story.end.kind == "deadlock"
        }

    def message(self, event: Event) -> Message:
        if event.message is None:
            return Message(event.text, to=event.to, reply=event.reply)
        return self.messages[event.message]

    def other_end(self, event: Event) -> str | None:
        """The lane that a message came from, or is for."""
        message = self.message(event)
        if event.kind == "receive":
            return message.sent.lane if message.sent else None
        return message.to

    def addressee(self, send: Event) -> str:
        """Its reader's name. If that task does not exist yet, its host's, or else none."""
        message = self.message(send)
        if message.to is None:
            return ""
        is_unborn = message.sent and self._born.get(message.to, 0) > message.sent.number
        return self.story.lanes[message.to].host if is_unborn else self.story.name(message.to)

    def event(self, event: Event, limit: int | None = None) -> str:
        """With a `limit`, the value and the other lane's name are abridged to fit it."""
        verb, text, lane = _VERBS[event.kind], event.text, self.other_end(event)
        name = (
            self.addressee(event) if event.kind == "send" else self.story.name(lane) if lane else ""
        )
        link = "" if not name else " from " if event.kind == "receive" else " to "
        tail = " (closed)" if event.kind == "bounce" and (limit is None or limit > 60) else ""
        if limit is not None:
            text, room = abridged(event), limit - len(f"{verb} {link}{tail}")
            name = squeezed(name, max(_LEAST_NAME, room - min(len(text), _LEAST_VALUE)))
            text = shorten(text, max(room - len(name), _LEAST_NAME))
        return f"{verb} {text}{link}{name}{tail}".strip()

    def phrases(self, step: Step, limit: int | None = None, most: int | None = None) -> list[str]:
        """What happened in the step: its `most` weightiest events, then how it stopped."""
        events = told_events(step)
        if most is not None:
            events = weightiest(events, most)
        return [self.event(event, limit) for event in events] + self.ending(step, bool(events))

    def ending(self, step: Step, eventful: bool) -> list[str]:
        """How the step stopped, if that is worth saying."""
        acted = eventful and any(event.kind not in OF_VARIABLES for event in step.events)
        if step.then == "blocks" and (not acted or step.number in self.never_woke):
            return [self.waiting(step.waits_for, step.holders)]
        if step.number in self.switched_out:
            return ["is switched out"]
        if acted or (eventful and step.then != "ends"):
            return []
        if is_fault(step.lane) and step.lane != EARLY_CLOCK:
            return ["is injected"]
        kind = self.story.lanes[step.lane].kind
        if kind == "thread" and step.then == "ends" and step.woke:
            return [f"ends, and wakes {shorten(', '.join(map(self.story.name, step.woke)), 50)}"]
        return [_ACTIONS.get(kind) or ("ends" if step.then == "ends" else "runs")]

    def waiting(self, waits_for: str, holders: Sequence[str]) -> str:
        names = shorten(", ".join(map(self.story.name, holders[:30])), 50)
        form = {CHILDREN: " ({})", REPLY: " from {}"}.get(waits_for, ", held by {}")
        return f"waits for {waits_for}{form.format(names) if names else ''}"

    def place(self, step: Step) -> int | None:
        """The source line that says most about the step."""
        if (place := self._weightiest_place(step)) is not None:
            return place
        # An actor whose loop is hidden has no line of its own, so show where it was asked.
        asked = (self.message(event).place for event in step.events if event.kind == "receive")
        return next(asked, None)

    def own_place(self, step: Step) -> int | None:
        """The same, of the lines that the step's own task ran."""
        if (place := self._weightiest_place(step)) is not None:
            return place
        return next((it.place for it in reversed(step.events) if it.place is not None), None)

    def _weightiest_place(self, step: Step) -> int | None:
        if step.number in self.never_woke and step.place is not None:
            return step.place  # Where it is stuck matters more than what it did on the way.
        placed = [event for event in step.events if event.place is not None and weight(event)]
        return max(reversed(placed), key=_weight_of_its_line).place if placed else step.place


def abridged(event: Event) -> str:
    """`Get(key='a', reply=<send channel>)` is `Get('a')`."""
    if event.kind not in ("send", "receive", "bounce", "note"):
        return event.text
    wrapped = _WRAPPED.fullmatch(event.text)
    return _FIRST_KEYWORD.sub("", wrapped[1] if wrapped else _REPLY_ADDRESS.sub("", event.text))


def quoted_name(story: Story, lane: str) -> str:
    """Quoted where it would otherwise run into the sentence around it."""
    name = story.name(lane)
    return f'"{name}"' if " " in name else name


def squeezed(name: str, limit: int) -> str:
    """Keeps both ends, since tasks of one kind differ only at the end of their names."""
    end = limit // 2
    return name if len(name) <= limit else f"{name[: limit - end - 1]}…{name[-end:]}"


def told_events(step: Step) -> list[Event]:
    """The step's events, with the tasks that it started as one."""
    events = [event for event in step.events if event.kind != "spawn"]
    if starts := [event.text for event in step.events if event.kind == "spawn"]:
        events.append(Event("spawn", shorten(", ".join(starts), 300)))
    return events


def weightiest(events: Sequence[Event], most: int) -> list[Event]:
    kept = sorted(range(len(events)), key=lambda index: (-weight(events[index]), -index))[:most]
    return [events[index] for index in sorted(kept)]


def weight(event: Event) -> int:
    if event.fault:
        return ESSENTIAL
    return 1 if event.text == "Cancelled" else _WEIGHTS[event.kind] + _KEY * event.key


def _weight_of_its_line(event: Event) -> int:
    """An actor takes every request at one line, which says less than what it does then."""
    return _WEIGHTS["receive"] if event.kind == "receive" else weight(event)


def _messages(story: Story) -> dict[int, Message]:
    messages: dict[int, Message] = {}
    for step in story.steps:
        for event in step.events:
            if event.message is None:
                continue
            message = messages.setdefault(event.message, Message(event.text))
            message.reply |= event.reply
            if event.kind == "send":
                message.sent, message.place, message.to = step, event.place, message.to or event.to
                message.caller = event.caller
            else:
                message.received, message.to = step, step.lane
    return messages
