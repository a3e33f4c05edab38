"""The dependency rules of memory channels.

Sends conflict with sends, and receives with receives. The k-th receive gets the k-th send whichever
comes first, so a blocking send and a blocking receive commute: the send is only ordered before the
receiver's *next* step. With a buffer of c, send k likewise waits for receive k - c.

A cancellation or a close that may strike a waiting task breaks that count. From then on the channel
is serialized: all of its operations conflict.
"""

from functools import partial
from math import inf
from typing import Any

import attrs

from hocket._engine import Handler
from hocket._observe.footprints import INSPECTED, Footprints, Pending


@attrs.define
class _ChannelHistory:
    step: Footprints
    name: str
    serialized: bool
    sends: list[int] = attrs.Factory(list)
    receives: list[int] = attrs.Factory(list)

    @property
    def send_side(self) -> str:
        return f"{self.name} send"

    @property
    def receive_side(self) -> str:
        return f"{self.name} receive"

    def end_at(self, position: int) -> str:
        """Whether the receive at `position` finds the channel's end."""
        return f"{self.name} end {position}"

    def serialize(self) -> None:
        self.serialized = True
        self.step.writes.update((self.send_side, self.receive_side))

    def wait_for(self, steps: list[int], position: int) -> None:
        self.step.begin_wait(Pending(lambda: steps[position : position + 1], self.serialize))


def _history(step: Footprints, state: object) -> _ChannelHistory:
    name = step.name(state)
    history = step.records.get(name)
    if not isinstance(history, _ChannelHistory):
        serialized = name in step.inspected or not step.is_new(state)
        history = step.records[name] = _ChannelHistory(step, name, serialized)
    return history


def sends(step: Footprints, channel: Any, value: object, blocking: bool = False) -> None:
    state = channel._state
    history = _history(step, state)
    step.writes.add(history.send_side)
    if history.serialized:
        history.serialize()
        if blocking:
            history.wait_for([], 0)
        return
    if channel._closed:
        return
    needed_receive = len(history.sends) - state.max_buffer_size
    if needed_receive >= 0 and blocking:
        history.wait_for(history.receives, needed_receive)
    elif needed_receive >= 0:
        step.reads.add(history.receive_side)
        if len(history.receives) <= needed_receive:
            return
    history.sends.append(step.position)


def receives(step: Footprints, channel: Any, blocking: bool = False) -> None:
    state = channel._state
    history = _history(step, state)
    step.writes.add(history.receive_side)
    if history.serialized:
        history.serialize()
        if blocking:
            history.wait_for([], 0)
        return
    position, sent = len(history.receives), len(history.sends)
    if not blocking:
        step.reads.add(history.send_side)
        if position >= sent:
            return
    elif position >= sent and not state.open_send_channels:
        step.reads.add(history.end_at(sent))
        return
    else:
        step.reads.add(history.end_at(position))
        history.wait_for(history.sends, position)
    history.receives.append(step.position)


def closes_sender(step: Footprints, channel: Any) -> None:
    state = channel._state
    history = _history(step, state)
    step.writes.add(history.send_side)
    sent = len(history.sends)
    if history.serialized or sent > state.max_buffer_size:
        history.serialize()
    elif state.open_send_channels == 1 and not channel._closed:
        step.writes.update(map(history.end_at, range(sent, max(sent, len(history.receives)) + 1)))


def closes_receiver(step: Footprints, channel: Any) -> None:
    _history(step, channel._state).serialize()


def clones_sender(step: Footprints, channel: Any) -> None:
    step.writes.add(_history(step, channel._state).send_side)


def clones_receiver(step: Footprints, channel: Any) -> None:
    step.writes.add(_history(step, channel._state).receive_side)


def inspects(step: Footprints, state: object) -> None:
    """The buffer's peak shows the order of sends and receives, so the search starts over."""
    history = _history(step, state)
    step.inspected |= {history.name}
    step.reads.update((history.send_side, history.receive_side))


RULES: dict[str, Handler] = {
    "send": sends,
    "send or block": partial(sends, blocking=True),
    "receive": receives,
    "receive or block": partial(receives, blocking=True),
    "close sender": closes_sender,
    "close receiver": closes_receiver,
    "clone sender": clones_sender,
    "clone receiver": clones_receiver,
    "inspect channel": inspects,
}


def _uses_channel(step: Footprints, state: Any, writes: str, reads: str = "") -> None:
    name = step.name(state)
    if state.max_buffer_size < inf or name in step.inspected or not step.is_new(state):
        writes = "send receive"
    step.writes.update([f"{name} {side}" for side in writes.split()])
    if reads:
        step.reads.add(f"{name} {reads}")


def _rule(writes: str, reads: str = "", waits: bool = False) -> Handler:
    def rule(step: Footprints, channel: Any, *_: object, **__: object) -> None:
        state = channel._state
        _uses_channel(step, state, writes, reads)
        if waits:
            step.begin_wait(Pending(interrupt=lambda: _uses_channel(step, state, "send receive")))

    return rule


def _inspects(step: Footprints, state: object) -> None:
    """The buffer's peak shows the order of sends and receives, even those that seemed private."""
    step.everything = True
    step.run.control.looked_at.add(f"{INSPECTED}{step.name(state)}")


# Those above count a channel's messages from the start of a run. These need only its state.
STATE_RULES: dict[str, Handler] = {
    "send": _rule("send"),
    "send or block": _rule("send", waits=True),
    "receive": _rule("receive", "send"),
    "receive or block": _rule("receive", "end", waits=True),
    "close sender": _rule("send end"),
    "close receiver": _rule("send receive"),
    "clone sender": _rule("send"),
    "clone receiver": _rule("receive"),
    "inspect channel": _inspects,
}
