"""Hypothesis strategies for configurations, operations and races."""

from hypothesis import strategies as st

from hocket_actors import Config, Version
from hocket_scenarios.model import operations as op
from hocket_scenarios.model.linearizable import Race
from hocket_scenarios.model.sequential import Model

# Few of each, so that operations meet.
_NAMES = st.sampled_from("abc")
_TEXTS = st.sampled_from(["one", "two", "three"])
_TASKS = st.sampled_from(["one", op.BLOCK, "two", op.FAIL])
_REQUEST_IDS = st.sampled_from([None, "r1", None, "r2"])


def configs() -> st.SearchStrategy[Config]:
    """Small limits, so that they are reached."""
    v2 = st.builds(
        Config, capacity=st.integers(1, 3), idle_mail=st.sampled_from(["blocks", "parks"])
    )
    v1 = st.builds(
        Config,
        version=st.just(Version.V1),
        max_registered=st.integers(1, 4),
        max_depth=st.integers(1, 3),
    )
    return st.sampled_from([v2, v2, v1]).flatmap(lambda chosen: chosen)


@st.composite
def operations(draw: st.DrawFn, model: Model) -> op.Operation:
    """One operation, usually on an agent that `model` has or once had."""
    paths = [thread.path for thread in model.threads]
    target = draw(st.sampled_from([*list(model.registry)[1:] * 3, *paths]))
    parent = draw(st.sampled_from([*model.registry]))
    free = [name for name in "abc" if f"{parent}/{name}" not in model.registry]
    kinds: list[type] = [op.Spawn] * (12 if len(paths) < 4 else 3)
    kinds += [op.FollowUp, op.Send, op.Close, op.Resume, op.Restart] * 2
    kinds += [op.FollowUp, op.Interrupt, op.Load, op.Unload, op.GetStatus, op.ReadMail]
    kind = draw(st.sampled_from(kinds))
    arguments: dict[type, list[st.SearchStrategy[object]]] = {
        op.Spawn: [st.just(parent), st.sampled_from([*free, "a"]), _TASKS],
        op.Send: [st.just(target), _TEXTS, _REQUEST_IDS],
        op.FollowUp: [st.just(target), _TASKS, _REQUEST_IDS],
        op.Resume: [st.integers(0, len(paths))],
        op.Restart: [st.booleans()],
        op.ReadMail: [],
    }
    operation: op.Operation = kind(*map(draw, arguments.get(kind, [st.just(target)])))
    return operation


@st.composite
def workloads(draw: st.DrawFn, max_size: int = 30) -> tuple[Config, list[op.Operation]]:
    """A configuration, and operations to do in order."""
    model, done = Model(draw(configs())), []
    for _ in range(draw(st.integers(0, max_size))):
        done.append(draw(operations(model)))
        model.apply(done[-1])
    return model.config, done


@st.composite
def races(draw: st.DrawFn, max_callers: int = 3, max_calls: int = 2) -> Race:
    """Concurrent calls on up to three children of root, within what is promised."""
    config = draw(configs())
    before: list[op.Operation] = [op.Spawn("/root", name, "one") for name in "ab"]
    before += draw(st.sampled_from([[], [op.Restart(crash=False)], [op.Close("/root/a")]]))
    targets = st.sampled_from(["/root/a", "/root/b", "/root/a", "/root/c"])
    calls: list[st.SearchStrategy[op.Operation]] = [
        st.builds(op.FollowUp, targets, st.just(op.BLOCK), _REQUEST_IDS),
        st.builds(op.Send, targets, _TEXTS, _REQUEST_IDS),
        st.builds(op.Spawn, st.just("/root"), _NAMES, st.just(op.BLOCK)),
    ]
    if draw(st.booleans()):
        calls += [st.builds(op.Close, targets), st.just(op.Resume(1))]
    else:
        calls.append(st.builds(op.GetStatus, targets))
    caller = st.lists(st.one_of(calls), min_size=1, max_size=max_calls).map(tuple)
    callers = draw(st.lists(caller, min_size=2, max_size=max_callers))
    return Race(config, tuple(before), tuple(callers))
