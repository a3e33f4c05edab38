"""Failed writes, crashes and files that lag or come from another release (M2, F3, F4)."""

import codecs
import itertools
import json
import re
from collections.abc import Callable
from functools import partial

import attrs
import trio

import hocket
from hocket_actors import (
    Agent,
    Config,
    CorruptRollout,
    Design,
    NewerFormat,
    State,
    StoreError,
    ThreadId,
    Turn,
    events,
)
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.faults import CRASH, POWER_CUT, FaultInjected, Faults
from hocket_scenarios.flaws import storage
from hocket_scenarios.model.workloads import POLICIES
from hocket_scenarios.world import World


@scenario(
    "torn-write",
    "A turn's writes fail, tear or go unsynced, and so may their repair",
    flaws=[storage.TORN_TAIL_KEPT],
    isolated=True,
)
async def torn_write(design: Design | None, *, faults: int = 2) -> object:
    mishaps = {
        Operation.ROLLOUT_APPEND: (Fault.TEAR, Fault.UNSYNCED, Fault.ZEROS, Fault.FAIL),
        Operation.ROLLOUT_TRUNCATE: (Fault.FAIL,),
        Operation.MAIL_PUT: (Fault.FAIL,),
    }
    trouble = Faults(mishaps, faults, horizon=3)
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        async with world.explored(trouble):
            outcome = await world.call("caller", partial(root.follow_up, agent, "task"))
        hocket.sometimes("a line was torn", world.count(FaultInjected, fault=Fault.TEAR))
        hocket.sometimes(
            "a repair failed", world.count(FaultInjected, operation="rollout truncate")
        )
        hocket.sometimes("the mail was refused", outcome == "StoreError")
    return outcome


@scenario(
    "crash-recovery",
    "The process dies at any write of a delivery and its turn, and restarts",
    flaws=[storage.NO_SYNC, storage.HAND_OVER_REPEATED, storage.RESULT_NOT_RESENT],
    isolated=True,
)
async def crash_recovery(design: Design | None) -> object:
    """The caller tries again under the same request id, whatever it had heard."""
    crash = Faults({each: (CRASH,) for each in Operation if each.writes}, horizon=5)
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        async with world.explored(crash):
            await world.call("caller", partial(root.follow_up, agent, "task", request_id="once"))
    read, ended = world.count(events.MailRead), world.count(events.TurnEnded)
    hocket.sometimes("the crash came before the mail was read", world.crashed and not read)
    hocket.sometimes("the crash cut a turn short", world.crashed and read and not ended)
    hocket.sometimes("the crash came after the turn's end", world.crashed and ended)
    async with world.boot() as root:
        await root.follow_up(agent, "task", request_id="once")
        await world.rest()
        history = await root.history(agent)
    return {"turns": history.turns, "status": history.status.state.value}


@scenario(
    "power-cut",
    "The power fails amid a turn's writes, and again after the restart; some may read as zeros",
    flaws=[storage.END_UNSYNCED, storage.RECOVERY_UNSYNCED, storage.SYNC_ASSUMED],
    isolated=True,
)
async def power_cut(design: Design | None) -> object:
    async def chatter(turn: Turn) -> str:
        for text in "one reply", "and another":
            await turn.record(turn.step, text)
        return "done"

    cut = Faults({Operation.ROLLOUT_APPEND: (POWER_CUT,)}, horizon=4)
    world = World(design, Config(capacity=1), chatter)
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        await root.send(agent, "note")
        async with world.explored(cut):
            await world.call("caller", partial(root.follow_up, agent, "task"))
    file = world.disk.rollouts.files[agent.thread]
    hocket.sometimes("whole lines lie beyond zeros", b"\n" in file.data.partition(b"\0")[2])
    hocket.sometimes("only the process died", world.disk.has_unsynced_data)
    async with world.boot() as root:
        await root.load(agent)
        if hocket.choose((False, True), "the second cut comes in a write"):
            async with world.explored(attrs.evolve(cut, horizon=1)):
                await world.call("caller", partial(root.follow_up, agent, "next task"))
        await world.rest()
        world.crash()
    async with world.boot() as root:
        await root.follow_up(agent, "last task")
        await world.rest()
        return (await root.history(agent)).turns


@scenario(
    "long-outage",
    "A store fails for half a minute, or until a turn gives up on a write, and then works again",
    flaws=[storage.OWED_WRITE_FORGOTTEN],
    isolated=True,
)
async def long_outage(design: Design | None) -> object:
    outages = {
        "the turn's start": (Operation.ROLLOUT_APPEND, 0),
        "the turn's end": (Operation.ROLLOUT_APPEND, 1),
        "the result": (Operation.MAIL_PUT, 1),
        "dropping read mail": (Operation.MAIL_DISCARD, 0),
    }
    refused = hocket.choose(list(outages), "what the store refuses")
    policy = hocket.choose(POLICIES, "idle_mail")
    brief = hocket.choose((False, False, True), "it ends before the last try")
    world = World(design, Config(capacity=1, max_running=1, idle_mail=policy))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        async with world.explored():
            with world.outage(outages[refused][0], after=outages[refused][1]):
                await world.call("caller", partial(root.follow_up, agent, "task"))
                await (trio.sleep(30) if brief else world.rest())
            await world.rest()
            state = (await root.status(agent)).state
            lost = not brief and outages[refused][0] is Operation.ROLLOUT_APPEND
            world.expect("the state", state, State.ERRORED if lost else State.COMPLETED)
            if brief:
                await world.check()
            if hocket.choose((False, True), "try to evict it"):
                await world.call("evictor", partial(root.unload, agent))
            await world.call("caller", partial(root.follow_up, agent, "next task"))
        stored = [mail for mail in world.disk.mail.unread() if mail.recipient == agent.thread]
        world.expect("its mail in the table, once the store works again", stored, [])
        hocket.sometimes("the turn errored", state is State.ERRORED)
        hocket.sometimes("only its result was late", state is State.COMPLETED)
    return {"refused": refused, "state": state.value}


@scenario(
    "lagging-index",
    "An agent's index write may fail before a restart, and then it works during a rebuild",
    flaws=[storage.INDEX_TRUSTED, storage.INDEX_FORGETS_TURNS],
    isolated=True,
)
async def lagging_index(design: Design | None) -> object:
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a", cold=True)
        await root.follow_up(agent, "fail")
        async with world.explored(Faults({Operation.INDEX_PUT: (Fault.FAIL, CRASH)}, horizon=1)):
            await world.call("evictor", partial(root.unload, agent))
    hocket.sometimes("the index lags", world.count(FaultInjected))
    hocket.sometimes("the index is current", not world.count(FaultInjected))
    async with world.boot() as root:
        status = (await world.check()).statuses[agent.thread]
        world.corrupt_rollout(damaged := await world.spawn_idle("b", cold=True))
        unreadable: list[ThreadId] = []

        async def rebuild() -> None:
            unreadable.extend(await root.tree.store.rebuild_index())

        async def work() -> None:
            await trio.sleep(1)
            await world.call("caller", partial(root.follow_up, agent, "task"))

        slow = Faults({Operation.ROLLOUT_READ: (Fault.LATE,)}, horizon=4)
        async with world.explored(slow), trio.open_nursery() as nursery:
            nursery.start_soon(work, name="caller")
            await rebuild()
        indexed = sorted(world.disk.index.rows)
        world.expect("what a rebuild could not read", unreadable, [damaged.thread])
        world.expect("what it indexed", indexed, [root.agent.thread, agent.thread])
    return status.state.value


@scenario(
    "foreign-rollouts",
    "A send and a resume race for a rollout that an older or a newer release wrote",
    flaws=[storage.ORDINAL_REUSED, storage.VERSION_UNCHECKED],
    isolated=True,
)
async def foreign_rollouts(design: Design | None) -> object:
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
    release = hocket.choose(("newer", "older", "older"), "the release that wrote the rollout")
    swapped = hocket.choose((False, False, True), "it is put in place after the restart")

    def put_in_place() -> None:
        lines = [json.loads(line) for line in world.disk.rollouts.read(agent.thread).splitlines()]
        if release == "older":
            del lines[0]["payload"]["agent"]["version"]
        else:
            lines.append({"ordinal": len(lines), "type": "compacted", "payload": {}})
        _rewrite(world, agent, "".join(json.dumps(line) + "\n" for line in lines).encode())

    if not swapped:
        put_in_place()
    async with world.boot() as root:
        await world.spawn_idle("b")
        if swapped:
            put_in_place()
        failures = hocket.choose((0, 0, 1), "reads that may fail")
        async with world.explored(Faults({Operation.ROLLOUT_READ: (Fault.FAIL,)}, failures, 8)):
            outcomes = await world.race(
                {
                    "caller": partial(root.follow_up, agent, "task"),
                    "resumer": partial(root.resume, agent),
                }
            )
        if release == "older" and swapped and not world.count(FaultInjected):
            world.expect("the follow-up", outcomes["caller"], "NotV2History")
        elif release == "older" and not swapped:
            world.expect("the evictions for a V1 agent", world.count(events.VictimClaimed), 0)
        ran = world.count(events.TurnEnded) and (await root.status(agent)).state is State.COMPLETED
        hocket.sometimes("a V1 history was not loaded", outcomes["caller"] == "NotV2History")
        hocket.sometimes("a V1 history ran after its resume", ran and release == "older")
        hocket.sometimes("a turn followed an unknown record", ran and release == "newer")
    return {"release": release, **outcomes}


def _rewrite(world: World, agent: Agent, data: bytes) -> None:
    world.disk.rollouts.truncate(agent.thread, 0)
    world.disk.rollouts.append(agent.thread, data, True)


def _zeroed(data: bytes, line: int, last: int = 8, *, to_its_end: bool = False) -> bytes:
    """Part of one line, in a rollout that ends with the line `last`."""
    lines = data.splitlines(keepends=True)[: last + 1]
    lines[line] = lines[line][:5] + bytes(9) + (b"" if to_its_end else lines[line][14:])
    return b"".join(lines)


def _unmarked(data: bytes) -> bytes:
    """As the first release wrote it."""
    return re.sub(rb'"synced": \d+, ', b"", data)


FIELDS = ["ordinal", "payload", "type"]

# Of a rollout whose lines 4 to 8 are a turn's start, its task, two replies and its end: what is
# done to it, and how many of its 9 records are then read.
EDITS: dict[str, tuple[Callable[[bytes], bytes], int | type[StoreError]]] = {
    "re-saved": (lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n\r\n"), 9),
    "no last newline": (lambda data: data[:-1], 9),
    "torn": (lambda data: data[:-9], 8),
    "torn, and given a newline": (lambda data: data[:-9] + b"\n", 8),
    "zeros after the last line": (lambda data: data + bytes(9), 9),
    "zeros in the last line": (lambda data: _zeroed(data, 8), 8),
    "zeros since the last sync": (lambda data: _zeroed(data, 6), 6),
    "zeros before the last sync": (lambda data: _zeroed(data, 5), CorruptRollout),
    "zeros up to the last line": (
        lambda data: _zeroed(data, 5, 6, to_its_end=True),
        CorruptRollout,
    ),
    "zeros in the first turn": (lambda data: _zeroed(data, 1), CorruptRollout),
    "old, with zeros before a reply": (lambda data: _zeroed(_unmarked(data), 6, 7), 6),
    "old, with zeros before an end": (lambda data: _zeroed(_unmarked(data), 7), CorruptRollout),
    "empty": (lambda data: b"", CorruptRollout),
    "no first line": (lambda data: data.partition(b"\n")[2], CorruptRollout),
    "a short broken last line": (lambda data: data + b"{,}\n", CorruptRollout),
    "a broken last line": (lambda data: data[:-3] + b",}}\n", CorruptRollout),
    "a broken line": (lambda data: data.replace(b"}}\n", b"\n", 1), CorruptRollout),
    "a wrong type": (lambda data: data.replace(b'"turn": 2', b'"turn": "2"'), CorruptRollout),
    "a wrong state": (lambda data: data.replace(b"completed", b"running"), CorruptRollout),
    "a relative path": (lambda data: data.replace(b'"/root/a"', b'"a"'), CorruptRollout),
    "no parent": (lambda data: data.replace(b'"t0-0"', b"null", 1), CorruptRollout),
    "its own parent": (lambda data: data.replace(b'"t0-0"', b'"t1-1"', 1), CorruptRollout),
    "a null text": (lambda data: data.replace(b'"a reply"', b"null"), CorruptRollout),
    "a bad parent": (lambda data: data.replace(b'"t0-0"', b'"x"', 1), CorruptRollout),
    "another's": (lambda data: data.replace(b'"t1-1"', b'"t1-9"', 1), CorruptRollout),
    "newer": (lambda data: data.replace(b'"format": 1', b'"format": 2'), NewerFormat),
}


@scenario(
    "edited-rollout",
    "A rollout is re-saved, cut short or damaged while the runtime is down",
    flaws=[storage.DAMAGE_TAKEN_FOR_TORN],
    isolated=True,
)
async def edited_rollout(design: Design | None) -> object:
    name = hocket.choose(list(EDITS), "the edit")
    edit, expected = EDITS[name]

    async def reply_twice(turn: Turn) -> str:
        for _ in range(2 if turn.number == 2 else 0):
            await turn.record(turn.step, "a reply")
        return "done"

    world = World(design, Config(), reply_twice)
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        await root.follow_up(agent, "second task")
    data = world.disk.rollouts.read(agent.thread)
    fields = [sorted(json.loads(line)) for line in data.splitlines()]
    world.expect("the fields of the lines", fields, [FIELDS, *[sorted([*FIELDS, "synced"])] * 8])
    _rewrite(world, agent, edited := edit(data))
    if not isinstance(expected, int):
        world.damaged.add(agent.thread)
    async with world.boot() as root:
        found: object
        try:
            found = len((await root.history(agent)).records)
        except StoreError as error:
            found = type(error)
            if line := re.match(r"line (\d+)", str(error)):
                pairs = enumerate(itertools.zip_longest(data.split(b"\n"), edited.split(b"\n")), 1)
                first = next(
                    number for number, (old, new) in pairs if _unmarked(old) != _unmarked(new)
                )
                world.expect("the line that the error names", int(line[1]), first)
        world.expect(f"what is read of a rollout that is {name!r}", found, expected)
        async with world.explored():
            outcome = await world.call("caller", partial(root.follow_up, agent, "third task"))
    blank_lines = world.disk.rollouts.read(agent.thread).count(b"\n\n")
    world.expect("the blank lines that were written", blank_lines, 0)
    hocket.sometimes("the agent went on", outcome == "ok")
    hocket.sometimes("the agent was skipped", outcome == "UnknownAgent")
    return {"edit": name, "caller": outcome}


@scenario(
    "mail-burst",
    "Many senders write to two agents at once and share commits, of which one may fail",
    flaws=[storage.ANSWERED_BEFORE_COMMIT],
    isolated=True,
)
async def mail_burst(design: Design | None, *, senders: int = 3) -> object:
    require(1, senders=senders)
    trouble = Faults({Operation.MAIL_PUT: (Fault.FAIL, POWER_CUT)}, horizon=2)
    world = World(design, Config(idle_mail="parks"))
    outcomes = {}
    async with world.boot() as root:
        agents = await world.spawn_idle("a"), root.agent
        async with world.explored(trouble):
            outcomes = await world.race(
                {
                    f"sender {n + 1}": partial(root.send, agents[n % 2], f"note {n + 1}")
                    for n in range(senders)
                }
            )
    refused = sum(outcome == "StoreError" for outcome in outcomes.values())
    hocket.sometimes("one failed commit refused several senders", refused > 1)
    hocket.sometimes("the power failed", world.crashed)
    async with world.boot():
        return {"refused": refused}
