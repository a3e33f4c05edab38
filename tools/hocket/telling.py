"""Puts the steps of a story into words, and picks the ones that matter."""

from hocket.story import Event, Step, Story
from hocket.text import shorten

_VERBS = {
    "send": "sends", "receive": "receives", "close": "closes", "acquire": "takes",
    "release": "releases", "set": "sets", "cancel": "cancels", "spawn": "starts",
    "choose": "chooses", "read": "reads", "write": "writes", "raise": "raises",
    "time": "moves time to", "note": "",
}  # fmt: skip
_ACTIONS = {
    "timer": "fires",
    "cancel": "is injected",
    "thread": "runs its job",
    "clock": "finds every task blocked",
}
_WEIGHTS = {
    "note": 6, "raise": 4, "send": 3, "receive": 3, "acquire": 3, "cancel": 3, "release": 2,
    "set": 2, "write": 2, "read": 2, "choose": 2, "time": 2, "close": 1, "spawn": 1,
}  # fmt: skip
_ESSENTIAL = 100


class Teller:
    def __init__(self, story: Story) -> None:
        self.story = story
        self._ends: dict[tuple[str, int | None], str] = {
            (event.kind, event.message): step.lane
            for step in story.steps
            for event in step.events
            if event.message is not None
        }
        self._switched_out = {
            before.number
            for before, step in zip(story.steps, story.steps[1:], strict=False)
            if step.preempts and step.explored and before.then == "yields"
        }

    def event(self, event: Event, limit: int = 300) -> str:
        verb, other = _VERBS[event.kind], ""
        if event.kind == "send" and (receiver := self._ends.get(("receive", event.message))):
            other = f" to {self.story.name(receiver)}"
        if event.kind == "receive" and (sender := self._ends.get(("send", event.message))):
            other = f" from {self.story.name(sender)}"
        room = max(20, limit - len(verb) - len(other) - 1)
        return f"{verb} {shorten(event.text, room)}{other}".strip()

    def phrases(self, step: Step, limit: int = 300, most: int = 1_000) -> list[str]:
        """What happened in the step: its `most` weightiest events, then how it stopped."""
        events = [event for event in step.events if event.kind != "spawn"]
        if starts := [event.text for event in step.events if event.kind == "spawn"]:
            events.append(Event("spawn", ", ".join(starts)))
        kept = sorted(range(len(events)), key=lambda index: -_weight(events[index]))[:most]
        phrases = [self.event(events[index], limit) for index in sorted(kept)]
        if step.then == "blocks" and (not events or self._never_woke(step)):
            phrases.append(f"waits for {step.waits_for}")
        if step.number in self._switched_out:
            phrases.append("is switched out")
        kind = self.story.lanes[step.lane].kind
        return phrases or [_ACTIONS.get(kind) or ("ends" if step.then == "ends" else "runs")]

    def _never_woke(self, step: Step) -> bool:
        return self.story.end.kind == "deadlock" and any(
            wait.lane == step.lane and wait.place == step.place for wait in self.story.waits
        )

    def place(self, step: Step) -> int | None:
        """The source line that says most about the step."""
        placed = [event for event in step.events if event.place is not None]
        return max(reversed(placed), key=_weight).place if placed else step.place

    def steps_that_matter(self, deciding: int | None = None) -> list[Step]:
        """The steps worth showing, the weightiest first. None is later than the failure."""
        end = self.story.end
        steps = [step for step in self.story.steps if step.number <= end.step or not end.failed]
        weights = {step.number: self._weight(step, deciding) for step in steps}
        steps.sort(key=lambda step: (weights[step.number], step.number), reverse=True)
        return [step for step in steps if weights[step.number] > 0]

    def _weight(self, step: Step, deciding: int | None) -> float:
        story = self.story
        injected = story.lanes[step.lane].kind in ("cancel", "hurry")
        if step.number in (story.end.step, deciding):
            return 2 * _ESSENTIAL
        if injected or any(event.fault for event in step.events):
            return _ESSENTIAL
        weight: float = max(map(_weight, step.events), default=0)
        if step.number in self._switched_out:
            weight = max(weight, 5)
        if step.then == "blocks" and self._never_woke(step):
            weight = max(weight, 4)
        if step.then == "ends" or story.lanes[step.lane].kind == "timer":
            weight = max(weight, 1)
        return weight if step.explored else weight - 5.5


def _weight(event: Event) -> int:
    if event.fault:
        return _ESSENTIAL
    return 1 if event.text == "Cancelled" else _WEIGHTS[event.kind]
