"""Installs the dependency rules, and holds those of the primitives that need only one key."""

from collections.abc import Callable
from typing import Any

import trio
import trio.testing
from trio._channel import MemoryChannelState
from trio._util import ConflictDetector
from trio.lowlevel import ParkingLot, RunVar
from trio.testing._memory_streams import _UnboundedByteQueue

from hocket.engine import rules_channels, rules_scopes
from hocket.engine.footprints import Footprints, Wait, recording
from hocket.engine.patches import Function, Patches

Rule = Callable[..., None]


def _before(rule: Rule) -> Callable[[Function], Function]:
    def wrapper(original: Function) -> Function:
        def ruled(*args: Any, **kwargs: Any) -> Any:
            if (step := recording()) is not None:
                rule(step, *args, **kwargs)
            return original(*args, **kwargs)

        return ruled

    return wrapper


def _before_awaiting(rule: Rule) -> Callable[[Function], Function]:
    def wrapper(original: Function) -> Function:
        async def ruled(*args: Any, **kwargs: Any) -> Any:
            if (step := recording()) is not None:
                rule(step, *args, **kwargs)
            return await original(*args, **kwargs)

        return ruled

    return wrapper


def creates(step: Footprints, thing: object, *_: object, **__: object) -> None:
    step.created(thing)


def has_no_rule(step: Footprints, *_: object, **__: object) -> None:
    step.everything = True


def reads_itself(step: Footprints, thing: object, *_: object, **__: object) -> None:
    step.reads.add(step.name(thing))


def writes_itself(step: Footprints, thing: object, *_: object, **__: object) -> None:
    step.writes.add(step.name(thing))


def reads_its_queue(step: Footprints, lock: Any, *_: object, **__: object) -> None:
    step.reads.add(step.name(lock._lot))


def writes_its_queue(step: Footprints, lock: Any, *_: object, **__: object) -> None:
    step.writes.add(step.name(lock._lot))


def parks(step: Footprints, lot: ParkingLot) -> None:
    writes_itself(step, lot)
    step.begin_wait(Wait(interrupt=lambda: writes_itself(step, lot)))


def reparks(step: Footprints, lot: ParkingLot, new_lot: object, **_: object) -> None:
    keys = (step.name(lot), step.name(new_lot))
    step.writes.update(keys)
    for task in lot._parked:
        earlier = step.waits[task].interrupt

        def interrupt(earlier: Callable[[], object] = earlier) -> None:
            earlier()
            step.writes.update(keys)

        step.waits[task] = Wait(interrupt=interrupt)


def sets_event(step: Footprints, event: trio.Event) -> None:
    (reads_itself if event._flag else writes_itself)(step, event)


def awaits_event(step: Footprints, event: trio.Event) -> None:
    reads_itself(step, event)
    step.begin_wait(Wait(interrupt=lambda: reads_itself(step, event)))


def reads_run_variable(step: Footprints, variable: RunVar[Any], *_: object, **__: object) -> None:
    step.reads.add(("RunVar", variable._name))


def writes_run_variable(step: Footprints, variable: RunVar[Any], *_: object, **__: object) -> None:
    step.writes.add(("RunVar", variable._name))


_LOCKS = (trio.Lock, trio.StrictFIFOLock)

# Each row: classes, how to wrap, the names wrapped, and the rule that runs first.
RULES: list[tuple[tuple[type, ...], str, str, Rule]] = [
    ((MemoryChannelState, ParkingLot, trio.CancelScope, trio.Event), "call", "__init__", creates),
    ((trio.MemorySendChannel,), "call", "send_nowait", rules_channels.sends),
    ((trio.MemorySendChannel,), "call", "clone", rules_channels.clones_sender),
    ((trio.MemorySendChannel,), "call", "close", rules_channels.closes_sender),
    ((trio.MemoryReceiveChannel,), "call", "receive_nowait", rules_channels.receives),
    ((trio.MemoryReceiveChannel,), "call", "clone", rules_channels.clones_receiver),
    ((trio.MemoryReceiveChannel,), "call", "close", rules_channels.closes_receiver),
    ((MemoryChannelState,), "call", "statistics", rules_channels.inspects),
    ((*_LOCKS, trio.Semaphore), "call", "acquire_nowait release", writes_its_queue),
    (_LOCKS, "call", "locked", reads_its_queue),
    ((trio.Semaphore,), "get", "value", reads_its_queue),
    (
        (trio.CapacityLimiter,),
        "call",
        "acquire_on_behalf_of_nowait release_on_behalf_of",
        writes_its_queue,
    ),
    ((trio.CapacityLimiter,), "get", "total_tokens borrowed_tokens", reads_its_queue),
    ((ParkingLot,), "await", "park", parks),
    ((ParkingLot,), "call", "unpark break_lot", writes_itself),
    ((ParkingLot,), "call", "repark", reparks),
    ((ParkingLot,), "call", "__len__ __bool__ statistics", reads_itself),
    ((trio.Event,), "call", "set", sets_event),
    ((trio.Event,), "await", "wait", awaits_event),
    ((trio.Event,), "call", "is_set", reads_itself),
    ((trio.Event,), "call", "statistics", has_no_rule),
    ((trio.CancelScope,), "call", "_cancel", rules_scopes.cancels),
    ((trio.CancelScope,), "set", "deadline relative_deadline shield", rules_scopes.disturbs),
    ((trio.CancelScope,), "get", "deadline relative_deadline shield cancel_called", reads_itself),
    ((trio.CancelScope,), "get", "is_relative", reads_itself),
    ((trio.CancelScope,), "call", "__enter__", rules_scopes.enters),
    ((trio.CancelScope,), "get", "cancelled_caught", rules_scopes.reads_caught),
    ((trio.CancelScope,), "set", "cancelled_caught", rules_scopes.writes_caught),
    ((trio.lowlevel.Task,), "call", "_activate_cancel_status", rules_scopes.moves_into),
    ((trio.Nursery,), "call", "start_soon", rules_scopes.spawns),
    ((trio.Nursery,), "await", "start", rules_scopes.spawns),
    ((trio.Nursery,), "await", "_nested_child_finished", rules_scopes.joins),
    ((trio.Nursery,), "call", "_check_nursery_closed", rules_scopes.leaves),
    ((trio.Nursery,), "call", "_add_exc", rules_scopes.fails),
    ((trio.Nursery,), "get", "child_tasks", rules_scopes.lists_children),
    ((rules_scopes.TaskStatus,), "call", "started", rules_scopes.starts),
    ((RunVar,), "call", "get", reads_run_variable),
    ((RunVar,), "call", "set reset", writes_run_variable),
    ((ConflictDetector,), "call", "__enter__ __exit__", has_no_rule),
    ((_UnboundedByteQueue,), "call", "put close close_and_wipe", has_no_rule),
    ((trio.testing.Sequencer,), "call", "__call__", has_no_rule),
]


def install_rules() -> Patches:
    patches = Patches()
    wrap = {"get": patches.wrap_getter, "set": patches.wrap_setter}
    for owners, how, names, rule in RULES:
        wrapper = _before_awaiting(rule) if how == "await" else _before(rule)
        for owner in owners:
            for name in names.split():
                wrap.get(how, patches.wrap)(owner, name, wrapper)
    return patches
