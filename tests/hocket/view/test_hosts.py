"""Pictures of runs on the simulated network."""

from xml.etree import ElementTree

import pytest
import trio

import hocket
from hocket.view import render
from hocket.view.composing import compose
from hocket.view.diagram import Arrow, Row


async def relay():
    """The server's two tasks start before and after the client's one."""

    async def server(task_status):
        async def answer(stream):
            await stream.send_all(await stream.receive_some(1))
            await trio.sleep_forever()

        await trio.serve_tcp(
            answer, 4000, host=hocket.current_host().address, task_status=task_status
        )

    async def client():
        async with await trio.open_tcp_stream("server", 4000) as stream:
            await stream.send_all(b"?")
            await stream.receive_some()
            with trio.move_on_after(1):
                hocket.always("stays open", await stream.receive_some())
        network.cancel_scope.cancel()

    async def guarded():
        try:
            await client()
        except (OSError, trio.BrokenResourceError):
            network.cancel_scope.cancel()

    async with hocket.open_network(faults="crash", budget=1) as network:
        await network.start("server", server)
        network.start_soon("client", guarded)
        await trio.sleep(5)
        network.cancel_scope.cancel()


@pytest.fixture(scope="module")
def trace():
    return hocket.explore(relay, seed=1, out=None).failure.details


def test_the_lanes_of_a_host_stand_together_under_its_name(trace):
    hosts = [lifeline.host for lifeline in compose(trace).run.full.lifelines.values()]
    first = hosts.index("server")
    assert hosts.count("server") > 1
    assert set(hosts[first : first + hosts.count("server")]) == {"server"}
    texts = [element.text for element in ElementTree.fromstring(render(trace, "svg", True)).iter()]
    assert {"host server", "host client"} <= set(texts)
    assert "box transparent host server" in render(trace, "mermaid", True)


def test_all_wires_share_one_lane_and_a_crash_ends_every_lane_of_its_host(trace):
    lifelines = compose(trace).run.full.lifelines.values()
    assert [lifeline.name for lifeline in lifelines].count("network") == 1
    (crash,) = (step.number for step in trace.story.steps if step.mishaps)
    assert {lifeline.died for lifeline in lifelines if lifeline.host == "server"} == {crash}
    assert compose(trace).cause.startswith("The fault that mattered: the host server crashes")


def test_a_message_is_an_arrow_between_hosts_and_a_lost_one_is_marked():
    trace = hocket.explore("two-phase-commit", flaw="abort-on-timeout", seed=1, out=None)
    key = compose(trace.failure.details).run.key
    rows = [row for row in key.rows if isinstance(row, Row)]
    arrows = {
        (key.lifelines[item.source].host, item.text, key.lifelines[item.target].host)
        for row in rows
        for item in row.items
        if isinstance(item, Arrow)
    }
    assert ("participant1", "b'yes participant1'", "coordinator") in arrows
    assert sum(mark == "fault" for row in rows for mark, _ in row.callouts) == 1
