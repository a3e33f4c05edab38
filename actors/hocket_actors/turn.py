"""What an agent's behaviour is given for one turn."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING

import attrs
import trio

from hocket_actors import events
from hocket_actors.config import Policy, Setup
from hocket_actors.errors import InvalidRequest, StaleStep
from hocket_actors.handle import Handle
from hocket_actors.identity import ThreadId
from hocket_actors.mail import Mail, check_text
from hocket_actors.session import GetSetup, TakeResults
from hocket_actors.stores.rollout import Reply

if TYPE_CHECKING:
    from hocket_actors.worker import Worker


@attrs.frozen
class Step:
    """One snapshot of what a model request would be made from (M4)."""

    thread: ThreadId
    turn: int
    number: int
    prompt: str
    tools: tuple[str, ...]
    policy: Policy
    mail: tuple[Mail, ...]
    """The mail that entered the history as this step began."""


class Turn(Handle):
    """Acts as the agent whose turn it is. The first step has begun already."""

    def __init__(self, worker: Worker, number: int, setup: Setup, mail: tuple[Mail, ...]) -> None:
        super().__init__(worker.tree, worker.agent)
        self.number = number
        self.mail = mail
        """The mail that the turn began with."""
        self._worker = worker
        self._over = False
        self._writing: trio.Event | None = None
        self._writing_for_wait = False
        self.step = self._begin_step(1, setup, mail)

    @property
    def text(self) -> str:
        """The trigger mail that the turn began with, one to a line."""
        return "\n".join(mail.text for mail in self.mail if mail.triggers)

    async def next_step(self) -> Step:
        """Read new mail and take a new snapshot."""
        async with self._rollout():
            setup = await self._worker.session.ask(GetSetup())
            mail = await self._worker.hand_over()
            self.step = self._begin_step(self.step.number + 1, setup, mail)
        return self.step

    async def read_mail(self) -> tuple[Mail, ...]:
        """Begin the next step, and return its mail."""
        return (await self.next_step()).mail

    async def record(self, step: Step, text: str) -> None:
        """Add a reply to the history. It is refused if `step` is no longer the current one."""
        check_text(text)
        async with self._rollout():
            self.check_current(step)
            await self._worker.rollout.append([Reply(step.turn, step.number, text)], sync=False)
            self._tree.publish(events.ReplyRecorded(self.agent, step.turn, step.number))

    def check_current(self, step: Step) -> None:
        if step is not self.step:
            raise StaleStep(f"step {step.number} of turn {step.turn} of {step.thread} is over")

    async def end(self) -> None:
        """A task that outlives the behaviour may be writing: let it finish, and refuse any more."""
        self._over = True
        if self._writing is not None:
            await self._writing.wait()

    async def _take_results(self, message: TakeResults) -> None:
        async def take() -> None:
            async with self._rollout(for_wait=True):
                await self._worker.on_take_results(message)

        try:
            # M7: a write that has begun cannot be cancelled, so the waiter must not make it.
            await self._perform(f"take results of {self.agent}", take)
        except StaleStep:
            await super()._take_results(message)

    def _begin_step(self, number: int, setup: Setup, mail: tuple[Mail, ...]) -> Step:
        self._tree.publish(events.StepBegan(self.agent, self.number, number, setup))
        role = setup.role
        return Step(
            self.agent.thread, self.number, number, role.prompt, role.tools, setup.policy, mail
        )

    @contextlib.asynccontextmanager
    async def _rollout(self, *, for_wait: bool = False) -> AsyncIterator[None]:
        # Any number of tasks may `wait`, so its write takes turns with the others.
        while self._writing is not None and (for_wait or self._writing_for_wait):
            await self._writing.wait()
        if self._over:
            raise StaleStep(f"turn {self.number} of {self.agent} is over")
        if self._writing is not None:
            raise InvalidRequest("another task of this turn is in next_step or record")
        written = self._writing = trio.Event()
        self._writing_for_wait = for_wait
        try:
            yield
        finally:
            self._writing = None
            written.set()


Behaviour = Callable[[Turn], Awaitable[str | None]]
"""What an agent does in a turn. It returns the turn's answer; if it raises, the turn errors."""
