"""Each operation, on the real disk under plain Trio."""

import pytest
import trio

from hocket_actors import (
    AlreadyRegistered,
    Config,
    DepthLimit,
    InvalidRequest,
    MemoryDisk,
    NoSlot,
    Policy,
    RegisteredLimit,
    Role,
    RunningLimit,
    Settings,
    StaleStep,
    State,
    Stopped,
    UnknownAgent,
    open_runtime,
)


async def obey(turn):
    match turn.text.split():
        case ["block"]:
            await trio.sleep_forever()
        case ["fail"]:
            raise ValueError("no")
        case ["spawn", name]:
            await turn.wait(await turn.spawn(name, "hello"))
            await turn.read_mail()
        case ["setup"]:
            return f"{turn.step.prompt} in {turn.step.policy.cwd}"
    return turn.text.upper()


async def finished(root, name, task="hello", **options):
    child = await root.spawn(name, task, **options)
    await root.wait(child)
    return child


async def paths(root, **options):
    return [listing.agent.path for listing in await root.list_agents(**options)]


async def test_results_and_errors_reach_the_parent(tmp_path):
    async with open_runtime(tmp_path, obey) as root:
        await root.spawn("a", "hello")
        assert await root.wait_for_mail()
        mail = await root.read_mail()
        await root.spawn("b", "fail")
        assert await root.wait_for_mail()
        mail = [(one.sender, one.kind, one.text) for one in mail + await root.read_mail()]
        assert mail == [("/root/a", "result", "HELLO"), ("/root/b", "error", "ValueError: no")]
        assert await root.read_mail() == ()
        await root.prompt("hi")
        assert (await root.wait("/root"))["/root"].text == "HI"
    with pytest.raises(Stopped):
        await root.status("a")


async def test_queue_only_mail_waits_for_a_turn_and_a_retry_is_not_doubled(tmp_path):
    async with open_runtime(tmp_path, obey) as root:
        await finished(root, "a")
        await root.send("a", "note", request_id="1")
        assert [mail.text for mail in await root.unread("a")] == ["note"]
    async with open_runtime(tmp_path, obey) as root:
        await root.follow_up("a", "go")
        await root.wait("a")
        await root.send("a", "note", request_id="1")
        assert [mail.text for mail in (await root.history("a")).mail] == ["hello", "note", "go"]
        assert await root.unread("a") == ()


@pytest.mark.parametrize(
    "options, loaded",
    [({}, "/root/a"), ({"victim_order": reversed}, "/root/b")],
)
async def test_the_victim_order_decides_who_goes(tmp_path, options, loaded):
    async with open_runtime(tmp_path, obey, Config(capacity=2, **options)) as root:
        await finished(root, "a")
        await finished(root, "b")
        await root.load("a")
        await finished(root, "c")
        assert await paths(root) == ["/root", loaded, "/root/c"]
        assert [(await root.status(name)).text for name in "ab"] == ["HELLO", "HELLO"]


async def test_a_refusal_names_each_resident_and_an_interrupt_frees_one(tmp_path):
    async with open_runtime(tmp_path, obey, Config(capacity=2)) as root:
        await finished(root, "a")
        await root.send("a", "note")
        await root.spawn("b", "block")
        with pytest.raises(NoSlot) as refusal:
            await root.spawn("c", "hello")
        assert refusal.value.obstacles == {"/root/a": "has unread mail", "/root/b": "is running"}
        assert (await root.interrupt("b")).state is State.RUNNING
        while (await root.status("b")).state is State.RUNNING:
            await trio.sleep(0.001)
        await finished(root, "c")
        assert (await root.status("b")).state is State.INTERRUPTED


async def test_parked_mail_neither_loads_nor_holds_its_agent(tmp_path):
    async with open_runtime(tmp_path, obey, Config(capacity=1, idle_mail="parks")) as root:
        await finished(root, "a")
        await root.send("a", "one")
        await finished(root, "b")
        await root.send("a", "two")
        assert await paths(root) == ["/root", "/root/b"]
        assert [mail.text for mail in await root.unread("a")] == ["one", "two"]


async def test_a_reload_takes_the_current_role_and_policy(tmp_path):
    config = Config(settings=Settings({"critic": Role("old")}))
    async with open_runtime(tmp_path, obey, config) as root:

        async def setup():
            await root.follow_up("a", "setup")
            return (await root.wait("a"))["a"].text

        await finished(root, "a", role="critic")
        await root.configure(Settings({"critic": Role("new")}, Policy(cwd="/x")))
        assert await setup() == "old in ."
        assert await root.unload("a") is None
        assert await setup() == "new in /x"


async def test_a_refresh_affects_later_steps_and_a_late_reply_is_refused(tmp_path):
    seen = []

    async def two_steps(turn):
        first = turn.step
        await root.configure(Settings(policy=Policy(cwd="/x")))
        await root.refresh(turn.agent)
        second = await turn.next_step()
        with pytest.raises(StaleStep):
            await turn.record(first, "late")
        await turn.record(second, "in time")
        seen.append(turn)
        return f"{first.policy.cwd} {second.policy.cwd}"

    async with open_runtime(tmp_path, two_steps) as root:
        assert (await root.status(await finished(root, "a"))).text == ". /x"
        with pytest.raises(StaleStep):
            await seen[0].record(seen[0].step, "after the turn")


@pytest.mark.parametrize("version, loaded", [("v1", 3), ("v2", 1)])
async def test_close_resume_and_restart(tmp_path, version, loaded):
    config = Config(version=version, max_depth=2)
    everyone = ["/root", "/root/a", "/root/a/b"]
    async with open_runtime(tmp_path, obey, config) as root:
        child = await finished(root, "a", "spawn b")
        await root.close(await root.spawn("gone", "block"))
        await root.close("a")
        assert await paths(root, cold=True) == ["/root"]
        assert (await root.status(child)).state is State.NOT_FOUND
        assert (await root.resume(child.thread)).status.text == "SPAWN B"
        assert await paths(root, cold=True) == everyone
    async with open_runtime(tmp_path, obey, config) as root:
        assert await paths(root, cold=True) == everyone
        assert await paths(root) == everyone[:loaded]


async def test_each_limit_has_its_own_error(tmp_path):
    async with open_runtime(tmp_path / "v1", obey, Config(version="v1", max_registered=1)) as root:
        child = await finished(root, "a", "spawn b")
        assert (await root.status(child)).text.startswith(DepthLimit.__name__)
        with pytest.raises(RegisteredLimit):
            await root.spawn("b", "hello")
    async with open_runtime(tmp_path / "v2", obey, Config(max_running=1)) as root:
        await finished(root, "a")
        await root.spawn("b", "block")
        with pytest.raises(RunningLimit):
            await root.follow_up("a", "go")
        assert await root.unread("a") == ()


async def test_bad_requests_change_nothing(tmp_path):
    async with open_runtime(tmp_path, obey, Config(capacity=1)) as root:
        child = await finished(root, "a", request_id="once")
        assert await root.spawn("a", "hello", request_id="once") == child
        for error, call in [
            (AlreadyRegistered, root.spawn("a", "hello")),
            (InvalidRequest, root.spawn("../b", "hello")),
            (InvalidRequest, root.spawn("b", " ")),
            (InvalidRequest, root.spawn("b", "x" * 1_000_001)),
            (InvalidRequest, root.spawn("b", "hello", role="nobody")),
            (InvalidRequest, root.follow_up("/root", "go")),
            (InvalidRequest, root.close("/root")),
            (InvalidRequest, root.resume("a")),
            (InvalidRequest, root.wait("a", timeout=0)),
            (UnknownAgent, root.send("b", "hi")),
        ]:
            with pytest.raises(error):
                await call
        assert await paths(root) == await paths(root, cold=True) == ["/root", "/root/a"]


async def test_a_memory_disk_stands_for_a_folder():
    disk = MemoryDisk()
    async with open_runtime(disk, obey) as root:
        child = await finished(root, "a")
    async with open_runtime(disk, obey) as root:
        assert root.resumed.agents == (root.agent, child)


async def test_a_list_is_no_target():
    async with open_runtime(MemoryDisk(), obey) as root:
        with pytest.raises(InvalidRequest, match="not a list"):
            await root.wait([await root.spawn("a", "hello")])


@pytest.mark.parametrize(
    "call",
    [
        lambda root: root.spawn(1, "go"),
        lambda root: root.spawn("b", "go", role=["x"]),
        lambda root: root.spawn("b", "go", role="unknown"),
        lambda root: root.send("a", "hi", request_id=1),
        lambda root: root.wait("a", timeout=None),
        lambda root: root.resume(None),
        lambda root: root.list_agents(None),
        lambda root: root.configure(Policy()),
    ],
)
async def test_a_wrong_argument_is_refused_and_harms_nothing(call):
    async with open_runtime(MemoryDisk(), obey) as root:
        child = await finished(root, "a")
        with pytest.raises(InvalidRequest):
            await call(root)
        await finished(root, "b")
        assert await paths(root, prefix=child) == ["/root/a"]


@pytest.mark.parametrize("roles", [{"critic": "Find faults"}, {1: Role()}, [Role()]])
def test_roles_map_names_to_roles(roles):
    with pytest.raises(TypeError, match="roles"):
        Settings(roles=roles)
