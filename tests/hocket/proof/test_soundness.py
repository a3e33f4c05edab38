"""The reduced search must find exactly the outcomes and failures of the unreduced one."""

import math

import pytest

from hocket._loops import event_loop
from tests.hocket.proof.comparison import compare, compare_generated
from tests.hocket.proof.interpreter import Program
from tests.hocket.proof.pieces import walk_in_pieces


def program(*tasks, buffer=math.inf, ending="rest", watch=""):
    """Each task is a list of operations; a list within an operation is its body."""

    def frozen(value):
        return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

    return Program(frozen(tasks), (buffer, buffer), ending, watch)


PAUSE = ("checkpoint",)

# For a method that has a rule, a program whose reduction goes wrong without that rule.
WITNESSES = {
    "MemorySendChannel.send_nowait": program([("send_nowait", 0)], [("send_nowait", 0)]),
    "MemoryReceiveChannel.receive_nowait": program([("send_nowait", 0)], [("receive_nowait", 0)]),
    "MemorySendChannel.close": program([("close", 0, 0)], [("send_nowait", 0)]),
    "MemoryReceiveChannel.close": program([("close", 0, 1)], [("send_nowait", 0)]),
    "MemorySendChannel.clone": program([("statistics", 0)], [("clone", 0, 0)]),
    "MemoryReceiveChannel.clone": program([("statistics", 0)], [("clone", 0, 1)]),
    "MemoryChannelState.statistics": program([("send", 0)], [("receive", 0)], [("statistics", 0)]),
    "Lock.acquire_nowait": program([("acquire_nowait", 0), ("sleep", 1)], [("inspect_lock", 0)]),
    "Lock.release": program([("holding", 0, [])], [("inspect_lock", 0)]),
    "Lock.locked": program([("acquire_nowait", 0)], [("inspect_lock", 0)]),
    "Semaphore.acquire_nowait": program([("acquire_nowait", 1)], [("inspect_lock", 1)]),
    "Semaphore.release": program([("release", 1)], [("inspect_lock", 1)]),
    "Semaphore.value": program([("release", 1)], [("inspect_lock", 1)]),
    "CapacityLimiter.acquire_on_behalf_of_nowait": program(
        [("acquire", 2)], [("count_tokens", "borrowed_tokens")]
    ),
    "CapacityLimiter.total_tokens": program([("add_token",)], [("count_tokens", "total_tokens")]),
    "CapacityLimiter.borrowed_tokens": program(
        [("acquire_nowait", 2)], [("count_tokens", "borrowed_tokens")]
    ),
    "ParkingLot.unpark": program([("add_token",)], [("count_tokens", "total_tokens")]),
    "ParkingLot.break_lot": program([("acquire", 0)], [("acquire", 0)], [("waiters", 0)]),
    "ParkingLot.statistics": program([("acquire", 3)], [("waiters", 3)]),
    "Event.set": program([("set", 0)], [("is_set", 0)]),
    "Event.is_set": program([("set", 0)], [("is_set", 0)]),
    "Event.statistics": program([("wait", 0)], [("event_waiters", 0)]),
    "CancelScope._cancel": program([("scope", 0, [PAUSE])], [("cancel", 0)]),
    "CancelScope.__enter__": program([("scope", 1, [])], [("inspect_scope", 1, "is_relative")]),
    "CancelScope.is_relative": program([("scope", 1, [])], [("inspect_scope", 1, "is_relative")]),
    "CancelScope.deadline": program([("set_deadline", 0, 3)], [("inspect_scope", 0, "deadline")]),
    "CancelScope.shield": program([("set_shield", 0, True)], [("inspect_scope", 0, "shield")]),
    "CancelScope.cancel_called": program([("cancel", 0)], [("inspect_scope", 0, "cancel_called")]),
    "CancelScope.cancelled_caught": program(
        [("cancel", 0), ("scope", 0, [PAUSE])], [("inspect_scope", 0, "cancelled_caught")]
    ),
    "Task._activate_cancel_status": program(
        [("scope", 0, [("shielded", [("write", 0), PAUSE]), ("send", 0)])],
        [("read", 0), ("cancel", 0)],
    ),
    "Nursery.start_soon": program(
        [("spawn", False, [("sleep", 1)]), ("sleep", 1)], [("count_children", False)]
    ),
    "Nursery._check_nursery_closed": program([], [("count_children", False)]),
    "Nursery._add_exc": program([("nursery", [], [("fail",)], [("fail",)], [("fail",)])]),
    "Nursery.child_tasks": program([], [("count_children", False)]),
    "RunVar.get": program([("get_variable",)], [("set_variable",)]),
    "RunVar.set": program([("get_variable",)], [("set_variable",)]),
}

HARD_CASES = {
    "a cancellation races a receive": program(
        [("scope", 0, [("receive", 0)])], [("send", 0)], [("cancel", 0)]
    ),
    "a cancellation races a blocked send": program(
        [("scope", 0, [("send", 0)])], [("receive", 0)], [("cancel", 0)], buffer=0
    ),
    "a cancellation races a lock's hand-over": program(
        [("scope", 0, [("acquire", 3)])], [("release", 3)], [("cancel", 0)]
    ),
    "a cancellation races an event": program(
        [("scope", 0, [("wait", 0)])], [("set", 0)], [("cancel", 0)]
    ),
    "a cancellation races a notice": program(
        [("scope", 0, [("await_notice",)])], [("notify",)], [("cancel", 0)]
    ),
    "a close races the last receive": program(
        [("send", 0), ("close", 0, 0)], [("receive", 0), ("receive", 0), ("write", 0)]
    ),
    "a reply ties with its timeout": program(
        [("timeout", 1, [("receive", 0)])], [("sleep", 1), ("send", 0)]
    ),
    "a full buffer": program([("send_nowait", 0)] * 2, [("receive", 0)], buffer=1),
    "a fault": program([("cancellable", [("send", 0), ("send", 0)])], [("receive_nowait", 0)]),
    "a watched state that is passed through": program(
        [("write", 1)], [("write", 0)], watch="always keys"
    ),
    "a watch without keys": program([("write", 1)], [("write", 0)], watch="always"),
    "a primitive with no rule": program([("suspend",)], [("resume",)], [("cancel_all",)]),
    "two tasks suspend themselves": program([("resume",)], [("suspend",)], [("suspend",)]),
    "the clock is moved by hand": program([("jump",)], [("now",)]),
    "the buffer's peak is read": program(
        [("receive", 0), ("statistics", 0)], [("send", 0)], [("send", 0)]
    ),
    "a cancellation reaches into a nursery": program(
        [("nursery", [PAUSE, PAUSE], [("cancel_all",)], [])], ending="join"
    ),
    "a cancellation reaches two scopes down": program(
        [("scope", 0, [("timeout", 2, [("timeout", 2, [PAUSE, PAUSE, ("sleep", 1)])])])],
        [("cancel", 0)],
    ),
    "a shield drops as its parent is cancelled": program(
        [("scope", 1, [("set_shield", 0, True), ("scope", 0, [("sleep", 1)])])],
        [("set_shield", 0, False)],
        [("cancel", 1), ("read", 0)],
    ),
    "two cancellations of one scope": program(
        [("scope", 0, [PAUSE, ("cancel", 0)])], [("cancel", 0)], [("cancel", 0)], ending="join"
    ),
    "an outsider spawns as a nursery closes": program(
        [("share_nursery", [PAUSE])], [("spawn", True, [])], ending="join"
    ),
    "a started task joins a nursery that is being listed": program(
        [("count_children", False)], [("start", False, [], [PAUSE])], ending="join"
    ),
    "a started task leaves a cancelled scope": program(
        [("scope", 0, [("start", False, [("shielded", [PAUSE])], [PAUSE, PAUSE])])],
        [("cancel", 0)],
        ending="join",
    ),
    "a fault before the first checkpoint": program([("cancellable", [])], [("cancel_all",)]),
    "a close races a receive": program([("receive", 0)], [("close", 0, 0)]),
    "a receive follows a close": program([("close", 0, 0)], [("receive", 0)], [("receive", 0)]),
    "a close strikes a blocked send": program(
        [("send", 0)], [("close", 0, 0)], [("receive", 0)], buffer=0
    ),
    "two closes of one end": program([("close", 0, 0)], [("close", 0, 0)], [("send", 0)]),
    "a receive follows one that found nothing": program(
        [("receive_nowait", 0), ("receive", 0), ("read", 0)],
        [("send", 0), ("write", 0), ("send", 0)],
    ),
    "a send follows one that found no room": program(
        [("send_nowait", 0), ("send", 0), ("read", 0)],
        [("receive", 0), ("write", 0), ("receive", 0)],
        buffer=0,
    ),
    "a receive follows one that was cancelled": program(
        [("timeout", 1, [("receive", 0)]), ("receive", 0), ("read", 0)],
        [("sleep", 2), ("send", 0), ("write", 0), ("send", 0)],
    ),
    "a wait races the setting of its event": program(
        [("set", 0)], [("wait", 0)], [("cancel_all",)]
    ),
    "a wait with no rule follows a broken lock": program(
        [("acquire", 0), ("suspend",)], [("resume",)], [("acquire", 0)], ending="join"
    ),
    "a wait with no rule follows a closed channel": program(
        [("receive", 0), ("suspend",)], [("resume",)], [("close", 0, 1)], ending="join"
    ),
    "the marker is entered twice": program([("send", 0)] * 2, [("send", 0)], ending="twice"),
    "a deadlock in one order": program(
        [("holding", 0, [("holding", 1, [])])],
        [("holding", 1, [("holding", 0, [])])],
        ending="join",
    ),
}


@pytest.mark.soundness
def test_generated_programs():
    results = compare_generated(200, sizes=(3, 4, 4, 5), random_seed=0, most_runs=300)
    assert results["equal"] >= 165


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_cases(name):
    assert compare(HARD_CASES[name]) == "equal"


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_cases_in_pieces(name):
    assert compare(HARD_CASES[name], reduce=walk_in_pieces) == "equal"


@pytest.mark.parametrize("method", WITNESSES)
def test_the_comparison_notices_a_missing_rule(method, monkeypatch):
    assert compare(WITNESSES[method], most_runs=300) in ("equal", "subset")
    remaining = [
        operation._replace(owners=(owner,), names=name)
        for operation in event_loop().operations
        for owner in operation.owners
        for name in operation.names.split()
        if f"{getattr(owner, '__name__', owner).rpartition(':')[2]}.{name}" != method
    ]
    monkeypatch.setattr(event_loop(), "operations", remaining)
    with pytest.raises(AssertionError, match="the reduced search missed"):
        compare(WITNESSES[method], most_runs=300)
