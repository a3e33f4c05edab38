"""A store that keeps failing ends the turn, and nothing is lost once it works again."""

import pytest
import trio

from hocket_actors import Config, MemoryDisk, State, open_runtime
from hocket_scenarios import Fault, Operation


class Outage:
    """Fails one kind of operation, after letting a few through."""

    def __init__(self):
        self.operation, self.grace, self.refusals = None, 0, 0

    def __call__(self, operation, thread):
        if operation is not self.operation:
            return None
        self.grace -= 1
        self.refusals += self.grace < 0
        return Fault.TEAR if self.grace < 0 else None


async def echo(turn):
    return turn.text


OUTAGES = [
    pytest.param(Operation.ROLLOUT_APPEND, 0, State.ERRORED, ["two\nthree"], id="turn start"),
    pytest.param(Operation.ROLLOUT_APPEND, 1, State.ERRORED, ["error", "three"], id="turn end"),
    pytest.param(Operation.MAIL_PUT, 1, State.COMPLETED, ["two", "three"], id="result"),
]


async def suffer(root, outage, operation, grace):
    agent = await root.spawn("a", "one")
    await trio.sleep(1)
    outage.operation, outage.grace = operation, grace
    await root.follow_up(agent, "two")
    await trio.sleep(1000)
    return agent


@pytest.mark.parametrize("operation, grace, state, results", OUTAGES)
async def test_the_turn_gives_up_and_the_next_catches_up(
    operation, grace, state, results, autojump_clock
):
    outage = Outage()
    async with open_runtime(MemoryDisk().open(outage), echo, Config(capacity=1)) as root:
        agent = await suffer(root, outage, operation, grace)
        assert outage.refusals == 6
        assert (await root.status(agent)).state is state
        assert await root.unload(agent) is not None

        outage.operation = None
        await root.follow_up(agent, "three")
        await trio.sleep(1)
        history = await root.history(agent)
        assert [mail.text for mail in history.mail] == ["one", "two", "three"]
        assert history.ordinals == tuple(range(len(history.ordinals)))
        told = [mail.text if mail.kind == "result" else "error" for mail in await root.read_mail()]
        assert told == ["one", *results]
        assert await root.unload(agent) is None


@pytest.mark.parametrize("operation, grace, state, results", OUTAGES)
async def test_the_agent_can_still_be_closed(operation, grace, state, results, autojump_clock):
    outage = Outage()
    async with open_runtime(MemoryDisk().open(outage), echo) as root:
        agent = await suffer(root, outage, operation, grace)
        await root.close(agent)
        outage.operation = None
        await root.resume(agent)
        await trio.sleep(1)
        assert [mail.text for mail in (await root.history(agent)).mail] == ["one", "two"]
