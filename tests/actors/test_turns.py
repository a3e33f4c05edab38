"""However a turn ends, only that turn is affected."""

import pytest
import trio

from hocket_actors import InvalidRequest, State, events


async def fail_while_cleaning_up(turn):
    async def tool():
        try:
            await trio.sleep_forever()
        finally:
            raise ValueError("no clean-up")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(tool)
        await trio.sleep_forever()


@pytest.mark.parametrize("ending", ["interrupt", "close", "leave"])
async def test_an_error_beside_the_cancellation_errors_the_turn(bench, ending):
    async with bench.open(fail_while_cleaning_up) as root:
        child = await bench.spawn("a")
        if ending != "leave":
            await getattr(root, ending)(child)
            await bench.rest()
    (ended,) = bench.seen(events.TurnEnded)
    assert (ended.status.state, ended.status.text) == (State.ERRORED, "ValueError: no clean-up")
    assert len(bench.seen(events.TurnAborted)) == (ending != "interrupt")


@pytest.mark.parametrize(
    "answer, status",
    [(None, "completed"), (7, "errored('InvalidRequest: expected text, not int')")],
)
async def test_an_answer_is_text_or_nothing(bench, answer, status):
    async def behaviour(turn):
        return answer

    async with bench.open(behaviour) as root:
        assert repr(await root.status(await bench.spawn("a"))) == status


async def test_only_a_turn_reads_the_mail_of_a_running_agent(bench):
    async with bench.open():
        child = await bench.spawn("a", "block")
        with pytest.raises(InvalidRequest, match="is in a turn"):
            await bench.acting_as(child).read_mail()
