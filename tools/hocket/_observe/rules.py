"""The dependency rule of each kind of operation. Those that need only one key are written here."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import trio
from trio.lowlevel import ParkingLot, RunVar

from hocket._core import Handler
from hocket._observe import rules_channels, rules_network, rules_scopes
from hocket._observe.footprints import Footprints, Wait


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
    step.writes.update(map(step.name, (lot, new_lot)))
    for task in lot._parked:
        earlier = step.waits[task].interrupt

        def interrupt(earlier: Callable[[], object] = earlier) -> None:
            earlier()
            step.writes.update(map(step.name, (lot, new_lot)))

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


class RuledFootprints(Footprints):
    handlers: ClassVar[Mapping[str, Handler]] = {
        "create": creates,
        "create in a thread": lambda step, thing, *_, **__: step.created_in_a_thread(thing),
        "read": reads_itself,
        "write": writes_itself,
        "anything": has_no_rule,
        "read lock": reads_its_queue,
        **dict.fromkeys(("acquire", "release", "write lock"), writes_its_queue),
        "park": parks,
        "repark": reparks,
        "set event": sets_event,
        "await event": awaits_event,
        "read variable": reads_run_variable,
        "write variable": writes_run_variable,
        **rules_channels.RULES,
        **rules_network.RULES,
        **rules_scopes.RULES,
    }
