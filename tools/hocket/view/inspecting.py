"""What the page's side panel and its search know of one run."""

from collections import Counter
from typing import Any

import attrs

from hocket._data.story import Step
from hocket._explain.telling import Teller, abridged
from hocket.view.items import stuck_waits
from hocket.view.shapes import fitted

_MOST_PHRASES = 30

MessageIdentity = tuple[str, str, int]  # Its sender, its text, and how many such came before.


def inspected(teller: Teller, other: Teller | None) -> dict[str, Any]:
    """`other` tells the run that is shown beside this one."""
    story = teller.story
    return {
        "end": attrs.asdict(story.end) | {"failed": story.end.failed},
        "lanes": story.lanes,
        "places": story.places,
        "steps": [_step_data(teller, step) for step in story.steps],
        "messages": _messages(teller, other),
        "stuck": [[wait.lane, wait.place] for wait in stuck_waits(story)],
        "lastWaits": {
            wait.lane: teller.waiting(wait.waits_for, wait.holders)
            for wait in story.waits
            if wait.waits_for
        },
    }


def _messages(teller: Teller, other: Teller | None) -> dict[int, dict[str, Any]]:
    identities = _identities(teller)
    twins = {identity: number for number, identity in _identities(other).items()} if other else {}
    found: dict[int, dict[str, Any]] = {}
    for step in teller.story.steps:
        for event in (it for it in step.events if it.message is not None):
            assert event.message is not None
            message = found.setdefault(event.message, {"text": fitted(abridged(event), 200)})
            if event.kind == "send":
                message |= {"sent": step.number, "from": step.lane}
                message |= _given({"to": teller.addressee(event)})
                message |= _given({"twin": twins.get(identities[event.message])})
            else:
                message["received"] = step.number
    return found


def _identities(teller: Teller) -> dict[int, MessageIdentity]:
    """Each run numbers its messages in its own order."""
    repeats: Counter[tuple[str, str]] = Counter()
    identities = {}
    for number, message in teller.messages.items():
        if message.sent is not None:
            repeats[what := (message.sent.lane, message.text)] += 1
            identities[number] = *what, repeats[what]
    return identities


def _step_data(teller: Teller, step: Step) -> dict[str, Any]:
    messages = [it.message for it in step.events[:_MOST_PHRASES] if it.message is not None]
    data = {
        "number": step.number,
        "lane": step.lane,
        "then": step.then,
        "phrases": teller.phrases(step, most=_MOST_PHRASES),
        "messages": messages or None,
        "place": teller.own_place(step),
        "waits": teller.waiting(step.waits_for, step.holders) if step.then == "blocks" else None,
        "woke": step.woke or None,
        "withdrew": step.withdrew or None,
        "state": step.state,
        "fixed": not step.explored or None,
    }
    return _given(data)


def _given(data: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value is not None}
