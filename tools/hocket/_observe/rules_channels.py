"""The dependency rules of memory channels.

Sends conflict with sends, and receives with receives. The k-th receive gets the k-th send whichever
comes first, so a blocking send and a blocking receive commute: the send is only ordered before the
receiver's *next* step. With a buffer of c, send k likewise waits for receive k - c.

A cancellation or a close that may strike a waiting task breaks that count. From then on the channel
is serialized: all of its operations conflict.
"""

from functools import partial
from typing import Any

import attrs

from hocket._core import Handler
from hocket._observe.footprints import Footprints, Wait


@attrs.define
class _Ledger:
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
        self.step.begin_wait(Wait(lambda: steps[position : position + 1], self.serialize))


def _ledger(step: Footprints, state: object) -> _Ledger:
    name = step.name(state)
    ledger = step.records.get(name)
    if not isinstance(ledger, _Ledger):
        serialized = name in step.inspected or not step.is_new(state)
        ledger = step.records[name] = _Ledger(step, name, serialized)
    return ledger


def sends(step: Footprints, channel: Any, value: object, blocking: bool = False) -> None:
    state = channel._state
    ledger = _ledger(step, state)
    step.writes.add(ledger.send_side)
    if ledger.serialized:
        ledger.serialize()
        if blocking:
            ledger.wait_for([], 0)
        return
    if channel._closed:
        return
    needed_receive = len(ledger.sends) - state.max_buffer_size
    if needed_receive >= 0 and blocking:
        ledger.wait_for(ledger.receives, needed_receive)
    elif needed_receive >= 0:
        step.reads.add(ledger.receive_side)
        if len(ledger.receives) <= needed_receive:
            return
    ledger.sends.append(step.position)


def receives(step: Footprints, channel: Any, blocking: bool = False) -> None:
    state = channel._state
    ledger = _ledger(step, state)
    step.writes.add(ledger.receive_side)
    if ledger.serialized:
        ledger.serialize()
        if blocking:
            ledger.wait_for([], 0)
        return
    position, sent = len(ledger.receives), len(ledger.sends)
    if not blocking:
        step.reads.add(ledger.send_side)
        if position >= sent:
            return
    elif position >= sent and not state.open_send_channels:
        step.reads.add(ledger.end_at(sent))
        return
    else:
        step.reads.add(ledger.end_at(position))
        ledger.wait_for(ledger.sends, position)
    ledger.receives.append(step.position)


def closes_sender(step: Footprints, channel: Any) -> None:
    state = channel._state
    ledger = _ledger(step, state)
    step.writes.add(ledger.send_side)
    sent = len(ledger.sends)
    if ledger.serialized or sent > state.max_buffer_size:
        ledger.serialize()
    elif state.open_send_channels == 1 and not channel._closed:
        step.writes.update(map(ledger.end_at, range(sent, max(sent, len(ledger.receives)) + 1)))


def closes_receiver(step: Footprints, channel: Any) -> None:
    _ledger(step, channel._state).serialize()


def clones_sender(step: Footprints, channel: Any) -> None:
    step.writes.add(_ledger(step, channel._state).send_side)


def clones_receiver(step: Footprints, channel: Any) -> None:
    step.writes.add(_ledger(step, channel._state).receive_side)


def inspects(step: Footprints, state: object) -> None:
    """The buffer's peak shows the order of sends and receives, so the search starts over."""
    ledger = _ledger(step, state)
    step.inspected |= {ledger.name}
    step.reads.update((ledger.send_side, ledger.receive_side))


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
