"""Opening a tree of agents, and what its user can do beyond what any agent can."""

import contextlib
import math
import os
from collections.abc import AsyncIterator, Iterator

import trio

from hocket_actors.config import Config, Settings
from hocket_actors.design import DESIGN, Design
from hocket_actors.errors import InvalidRequest, OutcomeUnknown, Stopped
from hocket_actors.events import Event, Observer, Registered, ResumeSkipped
from hocket_actors.handle import Handle, Target
from hocket_actors.mail import MailKind
from hocket_actors.protocols import closing, resuming
from hocket_actors.registry import Configure, Confirm, Lookup
from hocket_actors.residency import Unpin
from hocket_actors.session import Refresh
from hocket_actors.stores.disk import open_disk_storage
from hocket_actors.stores.memory import MemoryDisk
from hocket_actors.stores.storage import Operation, Storage
from hocket_actors.thread_manager import GetSession
from hocket_actors.tree import Tree
from hocket_actors.turn import Behaviour


class Runtime(Handle):
    """An open tree of agents. It acts as `/root`."""

    def __init__(self, tree: Tree, resumed: resuming.Resumed) -> None:
        super().__init__(tree, resumed.agents[0])
        self.tree = tree
        """The actors' addresses and the stores, for inspection."""
        self.resumed = resumed
        """What opening the folder brought back, and what it skipped."""

    async def prompt(self, text: str, *, request_id: str | None = None) -> None:
        """Start a turn of `/root` itself, as the user."""
        await self._send("prompt", None, self.agent, MailKind.TASK, text, request_id)

    async def load(self, target: Target) -> None:
        """Load a cold V2 agent without sending it anything. Its trigger mail, if any, runs."""
        tree, name = self._tree, self._resolve(target)

        async def load() -> None:
            agent = (await tree.registry.ask(Lookup(name))).agent
            tree.residency.tell(Unpin(await tree.design.load(tree, agent)))

        await self._perform(f"load {target}", load)

    async def unload(self, target: Target) -> str | None:
        """Evict an agent now. Returns None once it is cold, or else why it had to stay."""
        tree, name = self._tree, self._resolve(target)
        return await self._perform(f"unload {target}", lambda: tree.design.unload(tree, name))

    async def configure(self, settings: Settings) -> None:
        """Change the roles and policy for later spawns and reloads (R5)."""
        if not isinstance(settings, Settings):
            raise InvalidRequest(f"configure takes Settings, not a {type(settings).__name__}")
        await self._open().registry.ask(Configure(settings))

    async def refresh(self, target: Target) -> None:
        """Give a loaded agent the current settings, from its next step on (M4)."""
        tree = self._open()
        agent = (await tree.registry.ask(Lookup(self._resolve(target)))).agent
        setup = await tree.registry.ask(Confirm(agent))
        if session := await tree.threads.ask(GetSession(agent)):
            with contextlib.suppress(Stopped):
                await session.ask(Refresh(setup))


def _ignore(event: Event) -> None:
    pass


@contextlib.asynccontextmanager
async def open_runtime(
    where: str | os.PathLike[str] | MemoryDisk | Storage,
    behaviour: Behaviour,
    config: Config | None = None,
    *,
    design: Design = DESIGN,
    observer: Observer = _ignore,
) -> AsyncIterator[Runtime]:
    """Open the tree of agents in a folder, creating it or resuming it.

    Leaving the block interrupts the turns under way and saves every rollout. Cancelling it is
    as safe as a crash: nothing that was acknowledged is lost. If the resume makes no progress
    for `config.patience` seconds, this raises `OutcomeUnknown`.
    """
    if not isinstance(design, Design):
        raise InvalidRequest(f"design must be a Design, such as DESIGNS['hocket'], not {design!r}")
    config = config or Config()
    failure: Exception | None = OutcomeUnknown(
        f"the resume made no progress for {config.patience:g} s: a store is stuck"
    )
    async with contextlib.AsyncExitStack() as stack:
        if isinstance(where, str | os.PathLike):
            opening = open_disk_storage(where, config.patience, codex=design.release is not None)
            where = await stack.enter_async_context(opening)
        elif isinstance(where, MemoryDisk):
            where = where.open()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_abandon_when_cancelled, where, name="Storage")
            try:
                with _watchdog(nursery.cancel_scope, config.patience, observer) as watched:
                    runtime = await start_runtime(
                        nursery, where, behaviour, config, design, watched
                    )
                await trio.lowlevel.checkpoint_if_cancelled()
                failure = None
                try:
                    yield runtime
                finally:
                    with trio.move_on_after(config.patience):
                        await closing.stop_sessions(runtime.tree)
            except Exception as error:
                # Raised outside the nursery, which would wrap it in an ExceptionGroup.
                failure = error
            finally:
                nursery.cancel_scope.cancel()
    if failure is not None:
        raise failure


async def _abandon_when_cancelled(storage: Storage) -> None:
    """M7: a stuck disk must not keep the actors from ending."""
    try:
        await trio.sleep_forever()
    finally:
        storage.abandon()


@contextlib.contextmanager
def _watchdog(scope: trio.CancelScope, seconds: float, observer: Observer) -> Iterator[Observer]:
    """M7: the limit is on each agent's resume, so that a tree of any size can open."""
    watching = True

    def watch(event: Event) -> None:
        __tracebackhide__ = True
        if watching and isinstance(event, Registered | ResumeSkipped):
            scope.relative_deadline = seconds
        observer(event)

    scope.relative_deadline = seconds
    try:
        yield watch
    finally:
        watching = False
        scope.deadline = math.inf


async def start_runtime(
    nursery: trio.Nursery,
    storage: Storage,
    behaviour: Behaviour,
    config: Config,
    design: Design,
    observer: Observer,
) -> Runtime:
    """Start the actors and resume the tree. They run until the nursery is cancelled."""
    config = design.configured(config)
    unread = await storage.run(Operation.MAIL_LIST, None, storage.mail.unread)
    registry = design.registry(config, observer, storage.epoch)
    residency = design.residency(config, observer)
    threads = design.thread_manager()
    mailbox = design.mailbox(storage, observer, unread)
    for actor in (registry, residency, threads, mailbox):
        actor.start(nursery)
    tree = Tree(
        config,
        design,
        behaviour,
        observer,
        nursery,
        registry.address,
        residency.address,
        threads.address,
        mailbox.address,
        design.thread_store(storage),
        design.graph(storage, observer),
    )
    return Runtime(tree, await resuming.resume_root(tree))
