"""Agents that a resume left out, or that came back without their parent (T3, T4, V5, R7)."""

import pytest

from hocket_actors import DepthLimit, Role, Settings, UnknownAgent, UnknownRole
from hocket_actors.stores.storage import EdgeStatus, Operation

pytestmark = pytest.mark.parametrize("version", ["v1", "v2"])


@pytest.mark.parametrize("by_path", [False, True])
async def test_a_skipped_agent_can_be_closed_which_frees_its_name(bench, version, by_path):
    async with bench.v1(version=version):
        skipped = await bench.spawn("a")
    bench.fail(Operation.GRAPH_LIST)
    async with bench.v1() as root:
        assert root.resumed.skipped
        await root.close("a" if by_path else skipped)
        assert bench.edge(skipped) is EdgeStatus.CLOSED
        await bench.spawn("a")


@pytest.mark.parametrize("damaged", [False, True])
async def test_an_agent_whose_history_is_lost_can_be_closed(bench, version, damaged):
    async with bench.v1(version=version):
        lost, below = await bench.chain("a", "b")
    if damaged:
        bench.disk.rollouts.append(lost.thread, b"garbage\n" * 2, True)
    else:
        del bench.disk.rollouts.files[lost.thread]
    async with bench.v1() as root:
        await root.resume(below)
        await root.close(lost.thread)
        assert await bench.paths(cold=True) == []
    async with bench.v1() as root:
        assert not root.resumed.skipped


async def test_a_new_agent_inherits_no_children_from_a_lost_namesake(bench, version):
    async with bench.v1(version=version):
        lost, old = await bench.chain("a", "b")
    del bench.disk.rollouts.files[lost.thread]
    async with bench.v1() as root:
        assert root.resumed.agents == (root.agent,)
        assert (await bench.chain("a", "b"))[1].thread != old.thread


@pytest.mark.parametrize("closed", ["top", "top/a"])
async def test_a_close_takes_one_that_was_resumed_without_its_parent(bench, version, closed):
    async with bench.v1(version=version, idle_mail="parks") as root:
        top, parent, stray = await bench.chain("top", "a", "b")
        await root.close(parent)
        await root.resume(stray)
        if closed == "top/a":
            await bench.spawn("a", under=top)
        await root.close(closed)
        assert "top/a/b" not in await bench.paths(cold=True)


async def test_a_resume_by_id_keeps_a_v1_agent_within_the_depth_limit(bench, version):
    async with bench.v1(version=version):
        _, deep = await bench.chain("a", "b")
    async with bench.v1(max_depth=1) as root:
        if version == "v1":
            with pytest.raises(DepthLimit):
                await root.resume(deep)
        assert ("a/b" in await bench.paths(cold=True)) == (version == "v2")


async def test_an_agent_whose_role_has_gone_loads_once_it_is_back(bench, version):
    settings = Settings({"critic": Role()})
    async with bench.v1(version=version, settings=settings):
        agent = await bench.spawn("a", role="critic")
    async with bench.v1() as root:
        load = root.resume if version == "v1" else root.load
        with pytest.raises(UnknownAgent, match="unknown role 'critic'") as refusal:
            await load(agent)
        assert refusal.type is UnknownRole
        await root.configure(settings)
        await load(agent)
        assert await bench.paths() == ["a"]
