"""The operations that one agent can perform on the others."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from hocket_actors.errors import InvalidRequest, OutcomeUnknown, Stopped, StoreError
from hocket_actors.events import WaitBegan, WaitTimedOut
from hocket_actors.identity import (
    ROOT_PATH,
    Agent,
    is_thread_id,
    join_path,
    parse_thread_id,
    resolve_path,
)
from hocket_actors.mail import Mail, MailKind, check_message, check_text
from hocket_actors.mailbox import AwaitMail, Peek
from hocket_actors.protocols import watching
from hocket_actors.protocols.resuming import Resumed
from hocket_actors.protocols.watching import Listing
from hocket_actors.registry import Lookup
from hocket_actors.residency import Unpin
from hocket_actors.session import ReadMail, TakeResults
from hocket_actors.status import Status
from hocket_actors.stores.rollout import History
from hocket_actors.thread_manager import GetSession
from hocket_actors.tree import Tree

T = TypeVar("T")

Target = Agent | str
"""An agent, a ThreadId, an absolute path, or a path below the caller's own."""

MIN_WAIT_SECONDS = 10.0
MAX_WAIT_SECONDS = 3600.0


class Handle:
    """Acts as one agent. Any number of tasks may use it at once.

    An operation that has begun runs to its end even if its caller is cancelled or gets
    `OutcomeUnknown`. Repeating it with the same `request_id` has no second effect,
    except that a spawn is forgotten once its agent is closed.
    """

    def __init__(self, tree: Tree, agent: Agent) -> None:
        self._tree = tree
        self.agent = agent

    async def spawn(
        self, name: str, task: str, *, role: str = "default", request_id: str | None = None
    ) -> Agent:
        """Create a child and start its first turn."""
        check_message(task, request_id)
        check_text(role)
        tree, path = self._tree, join_path(self.agent.path, name)
        return await self._perform(
            f"spawn {path}",
            lambda: tree.design.spawn(tree, self.agent, path, task, role, request_id),
        )

    async def send(self, target: Target, text: str, *, request_id: str | None = None) -> None:
        """Send queue-only mail. It is on disk when this returns."""
        await self._send("send", self.agent, target, MailKind.MESSAGE, text, request_id)

    async def follow_up(self, target: Target, text: str, *, request_id: str | None = None) -> None:
        """Send mail that starts a turn, unless a turn under way reads it first.

        That turn's result comes back as mail, to the caller as well as to the target's parent.
        """
        await self._send("follow up", self.agent, target, MailKind.TASK, text, request_id)

    async def interrupt(self, target: Target) -> Status:
        """Cancel the target's turn, without waiting for it to end. Returns the status before."""
        return await self._tree.design.interrupt(self._open(), self.agent, self._resolve(target))

    async def status(self, target: Target) -> Status:
        return await self._tree.design.status(self._open(), self._resolve(target))

    async def wait(self, *targets: Target, timeout: float = 30.0) -> dict[Target, Status]:
        """V1's wait: the targets with a final status, once there is one. Empty on a timeout.

        A result that this returns counts as read, and moves from the Mailbox to the history.
        """
        if not targets:
            raise InvalidRequest("wait needs at least one target")
        # Resolved first, so that a list is refused by name before it fails as a key.
        names = dict(zip(targets, [self._resolve(target) for target in targets], strict=True))
        tree, seconds = self._open(), self._begin_wait(timeout)
        deadline = trio.current_time() + seconds
        final = await watching.wait(tree, list(names.values()), seconds)
        if not final:
            tree.publish(WaitTimedOut(self.agent, tuple(names.values())))
        if ids := tuple(status.result_id for status in final.values() if status.result_id):
            # The answer stands even if the store fails or is stuck. The result then stays unread.
            with (
                trio.move_on_at(deadline),
                contextlib.suppress(StoreError, Stopped, OutcomeUnknown),
            ):
                await self._take_results(TakeResults(ids))
        return {target: final[name] for target, name in names.items() if name in final}

    async def wait_for_mail(self, timeout: float = 30.0) -> bool:
        """V2's wait: whether this agent has unread mail within the time. It reads none."""
        with trio.move_on_after(self._begin_wait(timeout)):
            await self._open().mailbox.watch(AwaitMail(self.agent))
            return True
        self._tree.publish(WaitTimedOut(self.agent, ()))
        return False

    async def read_mail(self) -> tuple[Mail, ...]:
        """Move this agent's queue-only mail into its history, and return it."""
        tree = self._tree

        async def read() -> tuple[Mail, ...]:
            pin = await tree.design.load(tree, self.agent)
            try:
                return await pin.session.ask(ReadMail())
            finally:
                tree.residency.tell(Unpin(pin))

        return await self._perform(f"read mail of {self.agent}", read)

    async def unread(self, target: Target) -> tuple[Mail, ...]:
        """Look at an agent's unread mail, and leave it unread."""
        tree, name = self._tree, self._resolve(target)

        async def peek() -> tuple[Mail, ...]:
            entry = await tree.registry.ask(Lookup(name))
            return await tree.mailbox.ask(Peek(entry.agent))

        return await self._perform(f"peek at {name}", peek)

    async def history(self, target: Target) -> History:
        """Read a rollout. A closed agent's can be read by its ThreadId."""
        tree, name = self._tree, self._resolve(target)

        async def read() -> History:
            if is_thread_id(name):
                return await tree.store.read(parse_thread_id(name))
            return await tree.store.read((await tree.registry.ask(Lookup(name))).agent.thread)

        return await self._perform(f"history of {name}", read)

    async def list_agents(
        self, prefix: Agent | str = ROOT_PATH, *, cold: bool = False
    ) -> list[Listing]:
        """The loaded agents at and below a path, in path order; with `cold`, the others too."""
        path = prefix.path if isinstance(prefix, Agent) else self._resolve(prefix)
        return await watching.list_agents(self._open(), resolve_path(self.agent.path, path), cold)

    async def close(self, target: Target) -> None:
        """Shut an agent and its descendants down and unregister them. Their history stays.

        It also closes one that a resume left out, and does nothing to one that is closed already.
        """
        tree, name = self._tree, self._resolve(target)
        await self._perform(f"close {_label(target, name)}", lambda: tree.design.close(tree, name))

    async def resume(self, target: Target) -> Resumed:
        """Bring back an agent that is not found, by its ThreadId, with its Open descendants."""
        tree = self._tree
        thread = target.thread if isinstance(target, Agent) else parse_thread_id(str(target))
        return await self._perform(
            f"resume {_label(target, thread)}", lambda: tree.design.resume(tree, self.agent, thread)
        )

    async def _take_results(self, message: TakeResults) -> None:
        if session := await self._tree.threads.ask(GetSession(self.agent)):
            await session.ask(message)

    async def _send(
        self,
        verb: str,
        sender: Agent | None,
        target: Target,
        kind: MailKind,
        text: str,
        request_id: str | None,
    ) -> None:
        check_message(text, request_id)
        tree, name = self._tree, self._resolve(target)
        await self._perform(
            f"{verb} {_label(target, name)} {text[:16]!r}",
            lambda: tree.design.send(tree, sender, name, kind, text, request_id),
        )

    def _perform(self, name: str, protocol: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        return self._tree.design.perform(self._open(), name, protocol, self._tree.config.patience)

    def _begin_wait(self, timeout: float) -> float:
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise InvalidRequest(f"the timeout must be a positive number, not {timeout!r}")
        seconds = min(max(timeout, MIN_WAIT_SECONDS), MAX_WAIT_SECONDS)
        self._tree.publish(WaitBegan(self.agent, seconds))
        return seconds

    def _open(self) -> Tree:
        if self._tree.nursery.cancel_scope.cancel_called:
            raise Stopped("the runtime has been closed")
        return self._tree

    def _resolve(self, target: Target) -> str:
        if isinstance(target, Agent):
            return target.thread
        if not isinstance(target, str):
            raise InvalidRequest(
                f"a target is one Agent, ThreadId or path, not a {type(target).__name__}"
            )
        return target if is_thread_id(target) else resolve_path(self.agent.path, target)


def _label(target: Target, name: str) -> str:
    return target.path if isinstance(target, Agent) else name
