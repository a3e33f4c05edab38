"""Performs the model's operations on the real actors, over a disk in memory."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any

import trio
import trio.testing

from hocket_actors import (
    DESIGN,
    Agent,
    AgentError,
    Config,
    Design,
    Handle,
    InvalidRequest,
    Mail,
    MemoryDisk,
    Resumed,
    Role,
    Runtime,
    StaleStep,
    Step,
    ThreadId,
    Turn,
    UnknownAgent,
    open_runtime,
)
from hocket_actors.config import Setup
from hocket_actors.mail import MAX_REQUEST_ID_LENGTH, MAX_TEXT_LENGTH
from hocket_actors.mailbox import ListUnread
from hocket_actors.registry import Lookup
from hocket_actors.residency import GetOccupancy
from hocket_actors.status import NOT_FOUND
from hocket_actors.stores.rollout import Reply, decode
from hocket_actors.stores.storage import EdgeStatus
from hocket_scenarios.model import operations as op
from hocket_scenarios.model.sequential import Model

_NEVER_CREATED = "t0-1"
_LONGEST_ID = "x" * MAX_REQUEST_ID_LENGTH

MISUSES: dict[str, Callable[[Any], Awaitable[object]]] = {
    "a bad name": lambda root: root.spawn("a/b", "task"),
    "the name root": lambda root: root.spawn("root", "task"),
    "a blank task": lambda root: root.spawn("a", " "),
    "a role that is no text": lambda root: root.spawn("a", "task", role=[]),
    "a long text": lambda root: root.send("/root", "x" * (MAX_TEXT_LENGTH + 1)),
    "an empty request id": lambda root: root.spawn("a", "task", request_id=""),
    "a long request id": lambda root: root.prompt("x", request_id=_LONGEST_ID + "x"),
    "a request id that is no text": lambda root: root.prompt("x", request_id=b"x"),
    "an unprintable request id": lambda root: root.send("/root", "x", request_id="\n"),
    "a name that is no text": lambda root: root.spawn(7, "task"),
    "a timeout that is no number": lambda root: root.wait("/root", timeout="1"),
    "a path outside the tree": lambda root: root.status("/other/a"),
    "a bad path": lambda root: root.status("a/../b"),
    "a list as a target": lambda root: root.status([]),
    "a path as a ThreadId": lambda root: root.resume("a"),
    "a wait for nobody": lambda root: root.wait(),
    "a wait of no time": lambda root: root.wait_for_mail(timeout=0),
    "settings that are none": lambda root: root.configure(None),
}
"""Calls that must be refused as invalid, with no effect."""

AT_THE_LIMIT: dict[str, Callable[[Any], Awaitable[object]]] = {
    "the longest text": lambda root: root.send("nobody", "x" * MAX_TEXT_LENGTH),
    "the longest request id": lambda root: root.send("nobody", "x", request_id=_LONGEST_ID),
    "the shortest request id": lambda root: root.send("nobody", "x", request_id="x"),
    "the longest name": lambda root: root.load("x" * 64),
}
"""Calls that are just valid, and so must get as far as `UnknownAgent`."""


class Operator:
    """Makes every operation but `Restart` on `root`, which must have `behave` as its behaviour."""

    root: Runtime

    def __init__(self, disk: MemoryDisk) -> None:
        self.disk = disk
        self.agents: list[Agent] = []
        """By the model's numbers."""
        self.blocked: dict[ThreadId, tuple[Turn, trio.Event]] = {}

    def attach(self, root: Runtime) -> None:
        self.root = root
        self.agents = self.agents or [root.agent]

    async def behave(self, turn: Turn) -> Any:
        task = turn.text.rpartition("\n")[2]
        if task == op.BLOCK:
            _, finished = self.blocked[turn.agent.thread] = turn, trio.Event()
            try:
                await finished.wait()
            finally:
                del self.blocked[turn.agent.thread]
        if task == op.FAIL:
            error = RuntimeError(task)
            raise error if turn.number % 2 else ExceptionGroup("in a nursery", [error])
        return {op.SETUP: repr(_setup(turn.step)), op.NUMBER: 7}.get(task, task)

    async def apply(self, operation: op.Operation) -> object:
        """Like `Model.apply`."""
        result = await self.call(operation)
        await trio.testing.wait_all_tasks_blocked()
        return result

    async def call(self, operation: op.Operation) -> object:
        """Like `apply`, but returns when the runtime answers."""
        try:
            return await self.perform(operation)
        except AgentError as error:
            return type(error)

    async def compare(
        self, model: Model, operation: op.Operation, result: object
    ) -> list[tuple[object, object, object]]:
        """Have the model follow. Returns each subject, as the actors and as the model have it."""
        expected = model.apply(operation)
        for thread, agent in zip(model.threads, self.agents, strict=False):
            thread.id = agent.thread
        if model.undecided:
            return []
        return [(operation, result, expected), *_differences(await self.view(), model.view())]

    async def view(self) -> op.View:
        tree, disk, threads = self.root.tree, self.disk, []
        statuses = {one.agent.thread: one.status for one in await self.root.list_agents(cold=True)}
        unread = await tree.mailbox.ask(ListUnread())
        for agent in (agent for agent in self.agents if agent.thread in disk.rollouts.files):
            history = decode(agent.thread, disk.rollouts.read(agent.thread))
            edge, read = disk.edges.get(agent.thread), history.mail
            registered = agent.thread in statuses
            threads.append(
                op.ThreadView(
                    agent.path,
                    edge is None or edge.status is EdgeStatus.OPEN,
                    statuses.get(agent.thread, NOT_FOUND),
                    history.turns,
                    _letters(read),
                    _letters(unread.get(agent.thread, ()), but=() if registered else read),
                )
            )
        residents = (await tree.residency.ask(GetOccupancy())).residents
        return op.View(tuple(threads), tuple(agent.path for agent in residents))

    def report(self, resumed: Resumed) -> op.Back:
        numbers = {agent.thread: number for number, agent in enumerate(self.agents)}
        return op.Back(
            resumed.status,
            tuple(numbers.get(agent.thread, -1) for agent in resumed.agents),
            tuple(numbers.get(skip.thread, -1) for skip in resumed.skipped),
            tuple(numbers.get(agent.thread, -1) for agent in resumed.waiting),
        )

    async def perform(self, operation: op.Operation, me: Handle | None = None) -> object:
        """Like `call`, but raises. `me` overrules the operation's caller."""
        root = self.root
        caller = getattr(operation, "caller", getattr(operation, "parent", "/root"))
        me = me or await self._acting_as(caller)
        target = self._name(getattr(operation, "target", "/root"), me)
        match operation:
            case op.Spawn(_, name, task, role, request_id):
                child = await me.spawn(name, task, role=role, request_id=request_id)
                if child not in self.agents:
                    self.agents.append(child)
            case op.Send(_, text, request_id):
                await me.send(target, text, request_id=request_id)
            case op.FollowUp(_, text, request_id):
                await me.follow_up(target, text, request_id=request_id)
            case op.Prompt(text, request_id):
                await root.prompt(text, request_id=request_id)
            case op.GetStatus():
                return await me.status(target)
            case op.Wait(targets, _, timeout):
                names = {one: self._name(one, me) for one in targets}
                final = await me.wait(*names.values(), **_given(timeout=timeout))
                return {one: final[name] for one, name in names.items() if name in final}
            case op.WaitForMail(_, timeout):
                return await me.wait_for_mail(**_given(timeout=timeout))
            case op.Interrupt():
                return await me.interrupt(target)
            case op.Finish() if me.agent.thread in self.blocked:
                self.blocked[me.agent.thread][1].set()
            case op.NextStep() if isinstance(me, Turn):
                return await _next_step(me)
            case op.Load(one):
                await root.load(self._name(one, root))
            case op.Unload(one):
                return await root.unload(self._name(one, root)) is None
            case op.Close():
                await me.close(target)
            case op.Resume(number):
                return self.report(await me.resume(self._name(number, me)))
            case op.ReadMail(_, outside):
                return _letters(await (Handle(root.tree, me.agent) if outside else me).read_mail())
            case op.Inspect():
                read = (await me.history(target)).mail
                with contextlib.suppress(UnknownAgent):
                    return _letters(read), _letters(await me.unread(target))
                return _letters(read), None
            case op.ListAgents(prefix, cold):
                listed = await me.list_agents(self._name(prefix, me), **_given(cold=cold))
                return [(one.agent.path, one.status, one.loaded) for one in listed]
            case op.Configure(settings):
                await root.configure(settings)
            case op.Refresh(one):
                await root.refresh(self._name(one, root))
            case op.Misuse(name, at_limit):
                await (AT_THE_LIMIT if at_limit else MISUSES)[name](root)
        return None

    async def _acting_as(self, path: str) -> Handle:
        agent = self.root.agent
        if path != agent.path:
            agent = (await self.root.tree.registry.ask(Lookup(path))).agent
        if agent.thread in self.blocked:
            return self.blocked[agent.thread][0]
        return Handle(self.root.tree, agent)

    def _name(self, target: op.Target, caller: Handle) -> Agent | str:
        """Each way of naming an agent gets some use."""
        if isinstance(target, str):
            return target.removeprefix(f"{caller.agent.path}/")
        if target >= len(self.agents):
            return _NEVER_CREATED
        return self.agents[target] if target % 2 else self.agents[target].thread


class Driver(Operator):
    """An `Operator` that opens its own runtime, and so can restart it."""

    def __init__(self, nursery: trio.Nursery, config: Config, design: Design) -> None:
        super().__init__(MemoryDisk())
        self._nursery, self._config, self._design = nursery, config, design

    async def boot(self) -> None:
        await self._nursery.start(self._serve, name="runtime")

    async def perform(self, operation: op.Operation, me: Handle | None = None) -> object:
        if not isinstance(operation, op.Restart):
            return await super().perform(operation, me)
        (self._process if operation.crash else self._block).cancel()
        await self._ended.wait()
        if operation.crash:
            self.disk.lose_power()
        if operation.lose is not None:
            del self.disk.rollouts.files[self.agents[operation.lose].thread]
        self._config = operation.config or self._config
        await self.boot()
        return self.report(self.root.resumed)

    async def _serve(self, task_status: trio.TaskStatus[None]) -> None:
        self._ended = trio.Event()
        with trio.CancelScope() as self._process:
            opening = open_runtime(self.disk, self.behave, self._config, design=self._design)
            async with opening as root:
                self.attach(root)
                with trio.CancelScope() as self._block:
                    task_status.started()
                    await trio.sleep_forever()
        self._ended.set()


@contextlib.asynccontextmanager
async def open_driver(config: Config, design: Design = DESIGN) -> AsyncIterator[Driver]:
    """Starts the real actors, behind the model's `apply` and `view`."""
    async with trio.open_nursery() as nursery:
        driver = Driver(nursery, config, design)
        await driver.boot()
        yield driver
        nursery.cancel_scope.cancel()


async def _next_step(turn: Turn) -> op.Stepped:
    old, step, refusals = turn.step, await turn.next_step(), []
    await turn.record(step, "a reply")
    wrong: list[tuple[Step, Any]] = [(old, "a late reply"), (step, 7)]
    for reply in wrong:
        try:
            await turn.record(*reply)
        except (StaleStep, InvalidRequest) as error:
            refusals.append(type(error))
    last = (await turn.history(turn.agent)).records[-1]
    return op.Stepped(
        step.turn,
        _setup(step),
        _letters(step.mail),
        step.number - old.number,
        last == Reply(step.turn, step.number, "a reply"),
        tuple(refusals),
    )


def _given(**options: object) -> dict[str, Any]:
    """The rest are left to their defaults."""
    return {name: value for name, value in options.items() if value}


def _setup(step: Step) -> Setup:
    return Setup(Role(step.prompt, step.tools), step.policy)


def _letters(mail: Iterable[Mail], but: Iterable[Mail] = ()) -> tuple[op.Letter, ...]:
    """A crash may leave mail in both places, until its agent is registered again."""
    return tuple(op.Letter(one.sender, one.kind, one.text) for one in mail if one not in but)


def _differences(actual: op.View, expected: op.View) -> Iterator[tuple[object, object, object]]:
    if actual != expected:
        for thread, modelled in zip(actual.threads, expected.threads, strict=False):
            yield thread.path, thread, modelled
        yield "the tree", actual, expected
