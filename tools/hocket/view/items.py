"""Turns one step into arrows and labels.

Each message is one level arrow. A request is drawn where it is received, since that order is what
an actor acts on. A reply is drawn where it is sent, so it sits right under its request.
"""

from collections.abc import Iterator

from hocket.engine.strand import MAIN
from hocket.story import CHILDREN, Event, Step
from hocket.telling import Teller, abridged, told_events
from hocket.view.diagram import Arrow, Item, Label

_MOST_EVENTS = 30
_LABEL_LENGTH = 60
_INCIDENTAL = ("read", "write", "close", "spawn")


def every_item(teller: Teller, step: Step) -> list[Item]:
    events = told_events(step)
    items = [_item(teller, step, event) for event in events[:_MOST_EVENTS]]
    if len(events) > _MOST_EVENTS:
        items.append(Label("aside", step.lane, f"and {len(events) - _MOST_EVENTS:,} more"))
    if step.number in teller.never_woke:
        return [*items, *_stuck(teller, step)]
    endings = teller.ending(step, bool(events))
    return [*items, *(Label("aside", step.lane, text) for text in endings)]


def key_items(teller: Teller, step: Step) -> list[Item]:
    """Leaves out what another row draws, and what the step's messages and notes make plain."""
    story = teller.story
    events = step.events[:_MOST_EVENTS]
    if story.end.failed and step.number == story.end.step:
        # The banner tells of the failure, and a cancellation here is only its echo.
        events = [event for event in events if event.kind not in ("raise", "cancel")]
    if any(event.kind in ("send", "receive", "note") for event in events):
        events = [event for event in events if event.kind not in _INCIDENTAL]
    items = [_item(teller, step, event) for event in events if event.kind != "spawn"]
    noted = any(item.style == "note" for item in items)
    items = [item for item in items if item.style not in ("aside", "unread" if noted else "")]
    if step.lane != MAIN and any(event.kind == "spawn" for event in step.events):
        names = {event.text for event in step.events if event.kind == "spawn"}
        started = [lane for lane in step.woke[:_MOST_EVENTS] if story.name(lane) in names]
        items += [Arrow("starts", step.lane, lane, "starts") for lane in started]
    if step.number in teller.never_woke and step.waits_for != CHILDREN:
        items += _stuck(teller, step)
    elif not step.events and step.number in teller.switched_out and step.place is not None:
        items.append(Label("action", step.lane, f"pauses at {story.places[step.place].short}"))
    elif not step.events and story.lanes[step.lane].kind in ("timer", "cancel", "thread"):
        items += [Label("action", step.lane, text) for text in teller.ending(step, False)]
    return items


def _item(teller: Teller, step: Step, event: Event) -> Item:
    lane, text = step.lane, abridged(event)
    if event.kind == "note":
        return Label("note", lane, text)
    if event.kind not in ("send", "receive", "bounce"):
        minor = event.kind in ("close", "spawn") or event.text == "Cancelled"
        return Label("aside" if minor else "action", lane, teller.event(event, _LABEL_LENGTH))
    message, other = teller.message(event), teller.other_end(event)
    if other is None or other == lane:
        text = teller.event(event, _LABEL_LENGTH)
        return Label("stuck" if event.kind == "bounce" else "action", lane, text)
    if event.kind == "bounce":
        return Arrow("bounce", lane, other, text)
    if event.kind == "receive" and not message.reply:
        return Arrow("request", other, lane, text)
    if event.kind == "send" and message.reply:
        return Arrow("reply", lane, other, text)
    if event.kind == "send" and message.received is None:
        return Arrow("unread", lane, other, text)
    return Label("aside", lane, teller.event(event, _LABEL_LENGTH))


def _stuck(teller: Teller, step: Step) -> Iterator[Item]:
    wait = next((wait for wait in teller.story.waits if wait.lane == step.lane), None)
    holders = wait.holders if wait and wait.waits_for != CHILDREN else []
    if len(holders) == 1 and holders != [step.lane]:
        yield Arrow("waits", step.lane, holders[0], f"waits for {step.waits_for}")
    else:
        yield Label("stuck", step.lane, f"{teller.waiting(step.waits_for, holders)} for ever")
