"""The methods of Trio's primitives, each with its kind. Proofs and reports learn of them here."""

import trio
from trio import CancelScope, CapacityLimiter, Event, MemoryReceiveChannel, MemorySendChannel
from trio._channel import MemoryChannelState, RecvChanWrapper
from trio._core._run import _TaskStatus
from trio._util import ConflictDetector
from trio.lowlevel import ParkingLot, RunVar, Task

from hocket._engine import Operation
from hocket._loops.anyio import RECEIVE_STREAM, SEND_STREAM

NAMED_ON_CREATION = (MemoryChannelState, ParkingLot, CancelScope, Event, ConflictDetector)
_LOCKS = (trio.Lock, trio.StrictFIFOLock)
_ACQUIRED = (*_LOCKS, trio.Semaphore, CapacityLimiter)

_SENDING, _RECEIVING = ((f"anyio.streams.memory:{it}",) for it in (SEND_STREAM, RECEIVE_STREAM))
OPERATIONS = [
    Operation("create", NAMED_ON_CREATION, "__init__"),
    Operation("send", (MemorySendChannel,), "send_nowait", "call", "MemorySendChannel.send"),
    Operation("clone sender", (MemorySendChannel,), "clone"),
    Operation("close sender", (MemorySendChannel,), "close"),
    Operation(
        "receive", (MemoryReceiveChannel,), "receive_nowait", "call", "MemoryReceiveChannel.receive"
    ),
    Operation("await message", (MemoryReceiveChannel,), "receive", "await"),
    Operation("clone receiver", (MemoryReceiveChannel,), "clone"),
    Operation("close receiver", (MemoryReceiveChannel,), "close"),
    Operation("inspect channel", (MemoryChannelState,), "statistics"),
    # The task of `as_safe_channel` reads its channel's count of receivers, through no method.
    Operation("anything", (RecvChanWrapper,), "aclose", "await"),
    Operation("anything", (RecvChanWrapper,), "__exit__"),
    Operation("acquire", _ACQUIRED, "acquire_nowait"),
    Operation("await lock", _ACQUIRED, "acquire", "await"),
    Operation("release", _ACQUIRED, "release"),
    Operation("write lock", (CapacityLimiter,), "acquire_on_behalf_of_nowait release_on_behalf_of"),
    Operation("read lock", _LOCKS, "locked"),
    Operation("read lock", (trio.Semaphore,), "value", "get"),
    Operation("read lock", (CapacityLimiter,), "total_tokens borrowed_tokens", "get"),
    Operation("park", (ParkingLot,), "park", "await"),
    Operation("write", (ParkingLot,), "unpark break_lot"),
    Operation("repark", (ParkingLot,), "repark"),
    Operation("read", (ParkingLot,), "__len__ __bool__ statistics"),
    Operation("set event", (Event,), "set"),
    Operation("await event", (Event,), "wait", "await"),
    Operation("read", (Event,), "is_set"),
    Operation("ask to cancel", (CancelScope,), "cancel"),
    Operation("cancel", (CancelScope,), "_cancel"),
    Operation("change scope", (CancelScope,), "deadline relative_deadline shield", "set"),
    Operation("read", (CancelScope,), "deadline relative_deadline shield", "get"),
    Operation("read", (CancelScope,), "cancel_called is_relative", "get"),
    # Entering fixes a relative deadline, which another task may be reading.
    Operation("write", (CancelScope,), "__enter__"),
    Operation("read caught", (CancelScope,), "cancelled_caught", "get"),
    Operation("write caught", (CancelScope,), "cancelled_caught", "set"),
    Operation("move task", (Task,), "_activate_cancel_status"),
    Operation("spawn", (trio.Nursery,), "start_soon"),
    Operation("spawn", (trio.Nursery,), "start", "await"),
    Operation("join", (trio.Nursery,), "_nested_child_finished", "await"),
    Operation("leave nursery", (trio.Nursery,), "_check_nursery_closed"),
    Operation("fail nursery", (trio.Nursery,), "_add_exc"),
    Operation("list children", (trio.Nursery,), "child_tasks", "get"),
    Operation("started", (_TaskStatus,), "started"),
    Operation("read variable", (RunVar,), "get"),
    Operation("write variable", (RunVar,), "set reset"),
    Operation("anything", (Event,), "statistics"),
    Operation("guard", (ConflictDetector,), "__enter__ __exit__"),
    Operation(
        "anything",
        ("trio.testing._memory_streams:_UnboundedByteQueue",),
        "put close close_and_wipe",
    ),
    Operation("anything", ("trio.testing:Sequencer",), "__call__"),
    Operation("send to stream", _SENDING, "send_nowait"),
    Operation("receive from stream", _RECEIVING, "receive_nowait"),
    Operation("await item", _RECEIVING, "receive", "await"),
    Operation("close stream", _SENDING + _RECEIVING, "close"),
]
