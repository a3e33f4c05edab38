"""What a restart says of the work that was under way."""

import copy

import pytest

from hocket_actors import Mail, MailKind, State


@pytest.mark.rule(id="M2")
async def test_a_wait_does_not_take_the_last_answer_for_that_of_an_unread_task(
    bench, autojump_clock
):
    async with bench.open() as root:
        ada = await bench.spawn("ada", "first")
    bench.disk.mail.put_all([Mail("m1-9", "/root", ada.thread, MailKind.TASK, "second")])
    async with bench.open() as root:
        assert root.resumed.waiting == (ada,)
        assert (await root.status(ada)).state is State.PENDING_INIT
        assert await root.wait(ada) == {}
        await root.load(ada)
        assert (await root.wait(ada))[ada].text == "SECOND"


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("killed", [False, True])
async def test_a_resume_lists_the_turns_that_were_cut_short(bench, version, killed):
    async with bench.open(version=version) as root:
        await bench.spawn("done")
        busy = await bench.spawn("busy", "block")
        await root.prompt("block")
        await bench.rest()
        at_the_kill = copy.deepcopy(bench.disk)
    bench.disk = at_the_kill if killed else bench.disk
    async with bench.open() as root:
        assert root.resumed.interrupted == (root.agent, busy)
        await root.follow_up(busy, "again")
        await root.wait(busy)
        await root.close(busy)
        assert (await root.resume(busy)).interrupted == ()
