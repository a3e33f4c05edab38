"""Makes up configurations, operations and races, by Hypothesis's choices or the explorer's."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeVar

import attrs

from hocket_actors import Config, Policy, Role, Settings, State, Version
from hocket_scenarios.model import operations as op
from hocket_scenarios.model.driver import AT_THE_LIMIT, MISUSES
from hocket_scenarios.model.linearizable import Race
from hocket_scenarios.model.sequential import Model

T = TypeVar("T")


class Choose(Protocol):
    def __call__(self, options: Sequence[T], name: str = "") -> T: ...


# Few of each, so that operations meet.
NAMES = "abc"
ROLES = ("default", "critic")
TEXTS = ("one", "two", "three")
TASKS = ("one", op.BLOCK, op.BLOCK, op.BLOCK, "two", op.SETUP, op.FAIL, op.NUMBER)
REQUEST_IDS = (None, None, "r1", "r1", "r2")
TIMEOUTS: dict[float | None, float] = {None: 30, 0.5: 10, 20: 20, 1e9: 3600}
"""What a wait asks for, and how long it then lasts."""
POLICIES: tuple[Literal["blocks", "parks"], ...] = ("blocks", "parks")
SETTINGS = (
    Settings({"critic": Role("Find fault.", ("read",))}),
    Settings({"critic": Role("Be kind."), "default": Role("Help.")}, Policy(cwd="elsewhere")),
    Settings(),
)

WEIGHTS: dict[type, int] = {
    op.Spawn: 3,
    op.FollowUp: 6,
    op.Send: 3,
    op.Close: 3,
    op.Resume: 3,
    op.Wait: 3,
    op.Finish: 2,
    op.NextStep: 2,
    op.Interrupt: 2,
    op.Unload: 2,
    op.ReadMail: 2,
    **dict.fromkeys((op.Load, op.WaitForMail, op.Prompt, op.GetStatus, op.Inspect), 1),
    **dict.fromkeys((op.ListAgents, op.Configure, op.Refresh, op.Misuse), 1),
}
KINDS = tuple(kind for kind, weight in WEIGHTS.items() for _ in range(weight))


def any_config(choose: Choose, version: Version | None = None) -> Config:
    """Small limits, so that they are reached."""
    if (version or choose((Version.V2, Version.V2, Version.V1), "version")) is Version.V1:
        return Config(
            version=Version.V1,
            max_registered=choose((4, 3, 2, 1), "max_registered"),
            max_depth=choose((3, 2, 1), "max_depth"),
            settings=SETTINGS[0],
        )
    return Config(
        capacity=choose((1, 2, 3, 3), "capacity"),
        max_running=choose((None, None, 1, 2), "max_running"),
        idle_mail=choose(POLICIES, "idle_mail"),
        settings=SETTINGS[0],
    )


def any_restart(choose: Choose, model: Model) -> op.Restart:
    config, lose = None, None
    if choose((False, False, True), "change the limits"):
        config = any_config(choose, model.config.version)
    kept = [number for number, thread in enumerate(model.threads) if number and not thread.lost]
    loses = choose((False, False, False, True), "lose a rollout")
    if kept and loses:
        lose = choose(kept, "the lost rollout")
    return op.Restart(choose((False, True), "crash"), config, lose)


def any_operation(
    choose: Choose, model: Model, kinds: Sequence[type] = KINDS, tasks: Sequence[str] = TASKS
) -> op.Operation:
    """One of these kinds, usually on an agent that `model` has or once had."""
    kind, threads, registry = choose(kinds, "operation"), model.threads, model.registry
    blocked = [path for path, n in registry.items() if threads[n].status.state is State.RUNNING]

    def target() -> op.Target:
        numbers = [*list(registry.values())[1:] * 3, *range(len(threads) + 1)]
        number = choose(numbers, "target")
        if choose((True, False), "by path"):
            return threads[number].path if number < len(threads) else "/root/a/c"
        return number

    def caller() -> str:
        return choose([*["/root"] * len(registry), *registry, *blocked], "caller")

    def request_id() -> str | None:
        return choose(REQUEST_IDS, "request id")

    match kind:
        case op.Spawn:
            parent = choose([*registry, [*registry][-1]], "parent")
            free = [name for name in NAMES if f"{parent}/{name}" not in registry]
            name, role = choose([*free[:2], "a"], "name"), choose(ROLES, "role")
            return op.Spawn(parent, name, choose(tasks, "task"), role, request_id())
        case op.Send:
            return op.Send(target(), choose(TEXTS, "text"), request_id(), caller())
        case op.FollowUp:
            return op.FollowUp(target(), choose(tasks, "task"), request_id(), caller())
        case op.Prompt:
            return op.Prompt(choose(tasks, "task"), request_id())
        case op.Wait:
            targets = tuple(target() for _ in range(choose((1, 2), "targets")))
            return op.Wait(targets, caller(), choose([*TIMEOUTS], "timeout"))
        case op.WaitForMail:
            return op.WaitForMail(caller(), choose([*TIMEOUTS], "timeout"))
        case op.Interrupt:
            return op.Interrupt(choose([target(), *blocked], "target"), caller())
        case op.Resume:
            gone = [number for number in range(len(threads)) if number not in registry.values()]
            return op.Resume(choose([*gone * 4, *range(len(threads) + 1)], "thread"), caller())
        case op.ListAgents:
            return op.ListAgents(choose([*registry], "prefix"), choose((False, True), "cold"))
        case op.Configure:
            return op.Configure(choose(SETTINGS, "settings"))
        case op.Misuse:
            name = choose([*MISUSES, *AT_THE_LIMIT], "misuse")
            return op.Misuse(name, name in AT_THE_LIMIT)
        case op.ReadMail:
            return op.ReadMail(caller(), choose((False, False, True), "from outside a turn"))
        case op.Restart:
            return any_restart(choose, model)
    made: op.Operation
    if kind in (op.Finish, op.NextStep):
        made = kind(choose(blocked or ["/root"], "turn"))
    else:
        made = kind(target())
    return made


def next_operation(choose: Choose, model: Model, kinds: Sequence[type] = KINDS) -> op.Operation:
    """The next of a sequence. It grows a tree first, and steers clear of the commonest race."""
    operation = any_operation(
        choose, model, (op.Spawn,) if len(model.registry) < 3 and len(model.threads) < 4 else kinds
    )
    match operation:
        case op.Send(used) | op.FollowUp(used) | op.ReadMail(used):
            number = model.number_of(used)
            if number and model.threads[number].tasks and not model.is_loaded(number):
                return op.Load(used)
    return operation


def any_race(choose: Choose, max_callers: int = 3, max_calls: int = 2) -> Race:
    """Concurrent calls on up to three children of root, within what is promised."""
    config = attrs.evolve(any_config(choose), max_running=None)
    before: tuple[op.Operation, ...] = tuple(op.Spawn("/root", name, "one") for name in "ab")
    before += choose([(), (op.Restart(crash=False),), (op.Close("/root/a"),)], "set-up")
    closes = choose((False, True), "close and resume")

    def call() -> op.Operation:
        target = choose(("/root/a", "/root/b", "/root/a", "/root/c"), "target")
        request_id = choose(REQUEST_IDS, "request id")
        calls: list[op.Operation] = [
            op.FollowUp(target, op.BLOCK, request_id),
            op.Send(target, choose(TEXTS, "text"), request_id),
            op.Spawn("/root", target[-1], op.BLOCK),
        ]
        calls += [op.Close(target), op.Resume(1)] if closes else [op.GetStatus(target)]
        return choose(calls, "call")

    callers = tuple(
        tuple(call() for _ in range(choose(range(1, max_calls + 1), "calls")))
        for _ in range(choose(range(2, max_callers + 1), "callers"))
    )
    return Race(config, before, callers)
