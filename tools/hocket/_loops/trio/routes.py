"""Learns who reads each channel, and which channels were sent along to carry a reply."""

import gc
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count, islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

import attrs
import trio

from hocket._engine import Strand
from hocket._loops.anyio import SEND_STREAM

_MOST_DEPTH, _MOST_PARTS = 3, 30
_CONTAINERS = (list, tuple, dict, deque, set, frozenset)
_OPAQUE = (type, ModuleType, FunctionType, MethodType, trio.MemorySendChannel)


@attrs.define(eq=False)
class ChannelUse:
    """What is known of one channel."""

    state: weakref.ref[Any]  # A strong reference would keep the messages in it alive.
    number: int
    buffered: deque[int] = attrs.Factory(deque)  # The numbers of those messages.
    reader: Strand | None = None  # The last task that tried to receive.
    sends: int = 0
    # For a channel that was sent along with a request, before any other use:
    asker: Strand | None = None
    asked: "ChannelUse | None" = None  # Where the request went last.

    def is_reply_for(self, reader: Strand | None) -> bool:
        return self.asker is not None and self.asker is reader and self.sends <= 1


class ChannelUses:
    def __init__(self) -> None:
        self._routes: dict[int, ChannelUse] = {}
        self._numbers = count(1)

    def of(self, channel: Any) -> ChannelUse:
        state = channel._state
        route = self._routes.get(id(state))
        if route is None or route.state() is not state:  # The id may have been another channel's.
            route = self._routes[id(state)] = ChannelUse(weakref.ref(state), next(self._numbers))
        return route

    def sent(self, sender: Strand, route: ChannelUse, message: object) -> None:
        route.sends += 1
        for channel in _send_channels(message, _MOST_DEPTH):
            carried = self.of(channel)
            if not carried.sends and (carried.asker or carried.reader in (None, sender)):
                carried.asker, carried.asked = carried.asker or sender, route

    def answerer(self, channel: object) -> Strand | None:
        """The task that owes a reply on this channel."""
        route = self.of(channel)
        return route.asked.reader if route.asked and not route.sends else None


def _send_channels(value: object, depth: int) -> Iterator[object]:
    """Looks through the collector's eyes, which runs none of the user's code."""
    if type(value) is trio.MemorySendChannel or type(value).__name__ == SEND_STREAM:
        yield value
    elif depth and not issubclass(type(value), _OPAQUE):
        for part in islice(_parts(value), _MOST_PARTS):
            yield from _send_channels(part, depth - 1)


def _parts(value: Any) -> Iterable[object]:
    """The collector would list every item of a large container."""
    kind: Any = next((base for base in _CONTAINERS if issubclass(type(value), base)), None)
    if kind is None or kind.__len__(value) <= _MOST_PARTS:
        return gc.get_referents(value)
    if kind in (set, frozenset):
        return ()
    parts: Iterable[object] = dict.values(value) if kind is dict else kind.__iter__(value)
    return parts
