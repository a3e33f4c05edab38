"""The dependency rule of each kind of operation. Those that need only one key are written here."""

from collections.abc import Callable
from typing import Any

import trio
from trio.lowlevel import ParkingLot

from hocket._engine import Handler, Strand, Task
from hocket._loops.trio import rules_channels, rules_scopes
from hocket._observe import rules_network
from hocket._observe.footprints import Footprints, Key, Pending

# Waits that only a cancellation or the clock can end. The scopes' rules cover both.
_INERT_WAITS = ("sleep_forever.", "ControlledRunner.wait_all_tasks_blocked.")
_RULED_WAITS = (
    "MemorySendChannel.send.",
    "MemoryReceiveChannel.receive.",
    "Event.wait.",
    "ParkingLot.park.",
    "wait_on.",
)


def _touching(writes: bool, key: Callable[[Footprints, Any], Key]) -> Handler:
    def rule(step: Footprints, thing: object, *_: object, **__: object) -> None:
        (step.writes if writes else step.reads).add(key(step, thing))

    return rule


reads_itself, writes_itself, reads_its_queue, writes_its_queue, reads_variable, writes_variable = (
    _touching(writes, key)
    for key in (
        Footprints.name,
        lambda step, lock: step.name(lock._lot),
        lambda _, variable: ("RunVar", variable._name),
    )
    for writes in (False, True)
)


def parks(step: Footprints, lot: ParkingLot) -> None:
    writes_itself(step, lot)
    step.begin_wait(Pending(interrupt=lambda: writes_itself(step, lot)))


def reparks(step: Footprints, lot: ParkingLot, new_lot: object, **_: object) -> None:
    step.writes.update(map(step.name, (lot, new_lot)))
    for task in lot._parked:
        earlier = step.waits[task].interrupt

        def interrupt(earlier: Callable[[], object] = earlier) -> None:
            earlier()
            step.writes.update(map(step.name, (lot, new_lot)))

        step.waits[task] = Pending(interrupt=interrupt)


def sets_event(step: Footprints, event: trio.Event) -> None:
    (reads_itself if event._flag else writes_itself)(step, event)


def awaits_event(step: Footprints, event: trio.Event) -> None:
    reads_itself(step, event)
    step.begin_wait(Pending(interrupt=lambda: reads_itself(step, event)))


def guards(step: Footprints, detector: Any, *_: object) -> None:
    """The other streams of Trio keep state behind their detectors that no rule sees."""
    if detector._msg.endswith("SocketStream"):
        step.writes.add(step.name(detector))
    else:
        step.everything = True


def resumes(step: Footprints, task: Task) -> None:
    step.reads.add(step.name(task._cancel_status._scope))
    step.was_cancelled = hasattr(task._next_send, "error")


def ends_step(step: Footprints, strand: Strand) -> None:
    if (task := strand.task) is not None and not strand.ready:
        abort = getattr(task._abort_func, "__qualname__", "")
        # In a cancelled nursery the abort has failed already, and is gone.
        is_joining = any(it._parent_waiting_in_aexit for it in task._child_nurseries)
        # An operation that raised at once leaves its wait behind, so that alone proves nothing.
        ruled = task in step.waits and (is_joining or abort.startswith(_RULED_WAITS))
        if not (ruled or abort.startswith(_INERT_WAITS)):
            step.waits[task] = step.unknown_wait
            step.everything = True
    # The end of a run also cuts short the system tasks that it might yet have had.
    if step.run.ending is not None and "system_nursery" in vars(step.run.loop.main_task._runner):
        step.everything = True


RULES: dict[str, Handler] = {
    "resume": resumes,
    "end step": ends_step,
    "create": lambda step, thing, *_, **__: step.created(thing),
    "create in a thread": lambda step, thing, *_, **__: step.created_in_a_thread(thing),
    "read": reads_itself,
    "write": writes_itself,
    "anything": lambda step, *_, **__: step.acted_globally(),
    "guard": guards,
    "read lock": reads_its_queue,
    **dict.fromkeys(("acquire", "release", "write lock"), writes_its_queue),
    "park": parks,
    "repark": reparks,
    "set event": sets_event,
    "await event": awaits_event,
    "read variable": reads_variable,
    "write variable": writes_variable,
    **rules_channels.RULES,
    **rules_network.RULES,
    **rules_scopes.RULES,
}
STATE_RULES = RULES | rules_channels.STATE_RULES
