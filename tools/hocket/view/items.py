"""Turns one step into arrows and labels.

Each message is one level arrow. A request is drawn where it is received, since that order is what
an actor acts on. A reply is drawn where it is sent, so it sits right under its request.
"""

from hocket._data.schedule import MAIN, is_fault, parent_path
from hocket._data.story import CHILDREN, MISHAPS, OF_VARIABLES, Event, Step, Story, Wait
from hocket._explain.telling import Teller, abridged, told_events
from hocket.view.diagram import Arrow, Item, Label, LabelStyle

_MOST_EVENTS, _MOST_WAITS = 30, 6
_LABEL_LENGTH = 60
_INCIDENTAL = ("read", "write", "close", "spawn", "load")


def every_item(teller: Teller, step: Step) -> list[Item]:
    events = told_events(step)
    items = [_item(teller, step, event) for event in events[:_MOST_EVENTS]]
    if len(events) > _MOST_EVENTS:
        items.append(Label("aside", step.lane, f"and {len(events) - _MOST_EVENTS:,} more"))
    if step.number == teller.story.end.step and (waits := stuck_waits(teller.story)):
        return [_stuck(teller, wait) for wait in waits]
    endings = teller.ending(step, bool(events))
    if teller.story.lanes[step.lane].kind == "wire":
        route = teller.story.name(step.lane).removeprefix("wire").partition(" #")[0]
        endings = [text + route for text in endings]
    return [*items, *(Label("aside", step.lane, text) for text in endings)]


def key_items(teller: Teller, step: Step) -> list[Item]:
    """Leaves out what another row draws, and what the step's messages and notes make plain."""
    story = teller.story
    if step.number == story.end.step and story.end.kind == "deadlock":
        return every_item(teller, step)
    if is_fault(step.lane) and (owner := parent_path(step.lane)) in story.lanes:
        return [Label("stuck", owner or MAIN, "is cancelled")]
    events = [e for e in step.events[:_MOST_EVENTS] if e.kind != "choose" or e.fault]
    if story.end.failed and step.number == story.end.step:
        # The banner tells of the failure, and a cancellation here is only its echo.
        events = [event for event in events if event.kind not in ("raise", "cancel")]
    if any(event.kind in ("send", "receive", "note") for event in events):
        events = [event for event in events if event.kind not in _INCIDENTAL or event.key]
    if any(event.key for event in events):
        events = [event for event in events if event.key or event.kind not in OF_VARIABLES]
    items = [_item(teller, step, event) for event in events if event.kind != "spawn"]
    items = [item for item in items if item.style != "aside"]
    # Otherwise a message is unread only because the run stops.
    if story.end.kind != "deadlock" and not step.mishaps:
        items = [item for item in items if item.style != "unread"] or items
    if step.lane != MAIN and any(event.kind == "spawn" for event in step.events):
        names = {event.text for event in step.events if event.kind == "spawn"}
        started = [lane for lane in step.woke[:_MOST_EVENTS] if story.name(lane) in names]
        items += [Arrow("starts", step.lane, lane, "starts") for lane in started]
    quiet = all(event.kind == "assign" for event in step.events)
    if quiet and step.number in teller.switched_out and step.place is not None:
        items.append(Label("action", step.lane, f"pauses at {story.places[step.place].short}"))
    elif quiet and story.lanes[step.lane].kind in ("timer", "thread"):
        items += [Label("action", step.lane, text) for text in teller.ending(step, False)]
    return items


def _item(teller: Teller, step: Step, event: Event) -> Item:
    lane, text = step.lane, abridged(event)
    if event.kind == "note":
        return Label("note", lane, text)
    if event.kind in MISHAPS:  # The row's callout tells it.
        return Label("stuck", lane, "crashes" if lane in step.withdrew else f"▲ {event.kind}")
    if event.kind not in ("send", "receive", "bounce"):
        minor = event.kind in ("close", "spawn", "assign") or event.text == "Cancelled"
        return _label("aside" if minor and not event.key else "action", teller, lane, event)
    message, other = teller.message(event), teller.other_end(event)
    if other is None or other == lane:
        return _label("stuck" if event.kind == "bounce" else "action", teller, lane, event)
    if event.kind == "bounce":
        return Arrow("bounce", lane, other, text)
    if event.kind == "receive" and not message.reply:
        return Arrow("request", other, lane, text, event.message)
    if event.kind == "send" and message.reply:
        lost = message.received is None and other in teller.ended
        return Arrow("reply", lane, other, f"{text} (never read)" if lost else text, event.message)
    if event.kind == "send" and message.received is None:
        return Arrow("unread", lane, other, text, event.message)
    return _label("aside", teller, lane, event)


def _label(style: LabelStyle, teller: Teller, lane: str, event: Event) -> Label:
    return Label(
        style, lane, teller.event(event, _LABEL_LENGTH), event.message, teller.event(event)
    )


def stuck_waits(story: Story) -> list[Wait]:
    """The waits that explain a deadlock: its cycle, or else those for someone in particular."""
    if story.end.kind != "deadlock":
        return []
    waits = [wait for wait in story.waits if wait.waits_for != CHILDREN]
    in_cycle = set(story.cycle)
    cycle = [wait for wait in story.waits if wait.lane in in_cycle]
    return (cycle or [wait for wait in waits if wait.holders] or waits)[:_MOST_WAITS]


def _stuck(teller: Teller, wait: Wait) -> Item:
    if len(wait.holders) == 1 and wait.holders != [wait.lane]:
        return Arrow("waits", wait.lane, wait.holders[0], f"waits for {wait.waits_for}")
    return Label("stuck", wait.lane, teller.waiting(wait.waits_for, wait.holders))
