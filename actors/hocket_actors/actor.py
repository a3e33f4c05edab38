"""The little that all actors share: an inbox, typed addresses, and requests that can wait.

A message class `FooBar` is handled by its actor's method `on_foo_bar`. What the method returns,
or the `AgentError` that it raises, is the reply.
"""

import contextlib
import enum
import itertools
import math
import re
from collections import deque
from collections.abc import Hashable, Sequence
from types import CoroutineType
from typing import Any, ClassVar, Generic, TypeVar, cast

import attrs
import trio

from hocket_actors.errors import AgentError, Stopped

# Reports and tracebacks then show the line that sent or waited, not this plumbing.
__tracebackhide__ = True

A = TypeVar("A")
T = TypeVar("T")
M = TypeVar("M", bound="Message[Any, Any]")


class Message(Generic[A, T]):
    """A message to an actor of type `A`, whose reply is a `T`."""

    __slots__ = ()
    handler: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.handler = "on" + re.sub("([A-Z])", r"_\1", cls.__name__).lower()


@attrs.define(eq=False, repr=False)  # One for each message, and a frozen one is slower to build.
class Envelope:
    message: Message[Any, Any]
    reply: trio.MemorySendChannel[Any] | None

    def answer(self, value: object) -> None:
        if self.reply is not None:
            self.reply.send_nowait(value)

    def __repr__(self) -> str:
        return repr(self.message)


@attrs.frozen
class Withdraw(Message[Any, None]):
    """The caller no longer waits for this request."""

    request: Envelope


class Later(enum.Enum):
    """Returned by a handler that does not reply yet."""

    LATER = enum.auto()


async def receive_reply(replies: trio.MemoryReceiveChannel[T | AgentError]) -> T:
    reply = await replies.receive()
    if isinstance(reply, AgentError):
        raise reply
    return reply


@attrs.frozen(eq=False, repr=False)
class Address(Generic[A]):
    """All that others hold of an actor."""

    name: str
    _inbox: trio.MemorySendChannel[Envelope]

    def tell(self, message: Message[A, Any]) -> None:
        """Send without waiting. An actor that has stopped ignores it."""
        self.deliver(Envelope(message, None))

    async def ask(self, message: Message[A, T]) -> T:
        reply, replies = open_channel()
        self.deliver(Envelope(message, reply))
        answer: T | AgentError = await replies.receive()
        if isinstance(answer, AgentError):
            raise answer
        return answer

    async def watch(self, message: Message[A, T]) -> T:
        """Like `ask`, for a request that may wait for ever: if cancelled, it is withdrawn."""
        reply, replies = open_channel()
        envelope = Envelope(message, reply)
        self.deliver(envelope)
        try:
            return cast(T, await receive_reply(replies))
        except trio.Cancelled:
            self.tell(Withdraw(envelope))
            raise

    def deliver(self, envelope: Envelope) -> None:
        try:
            self._inbox.send_nowait(envelope)
        except trio.BrokenResourceError:
            envelope.answer(Stopped(f"{self.name} has stopped"))

    def __repr__(self) -> str:
        return self.name


def open_channel() -> tuple[trio.MemorySendChannel[Any], trio.MemoryReceiveChannel[Any]]:
    """Unbounded, so that no sender ever waits."""
    return trio.open_memory_channel(math.inf)


class Actor:
    def __init__(self, name: str) -> None:
        sender, self._inbox = open_channel()
        self.address: Address[Any] = Address(name, sender)
        self._running = True
        self.current: Envelope
        self._parked: dict[Hashable, list[Envelope]] = {}
        self._woken: deque[Envelope] = deque()

    def start(self, nursery: trio.Nursery) -> None:
        nursery.start_soon(self.run, name=self.address.name)

    async def run(self) -> None:
        try:
            await self._serve()
        finally:
            self._refuse_the_rest()

    async def _serve(self) -> None:
        while self._running or self._woken:
            envelope = self._woken.popleft() if self._woken else await self._inbox.receive()
            self.current = envelope
            try:
                answer = getattr(self, envelope.message.handler)(envelope.message)
                if type(answer) is CoroutineType:
                    answer = await answer
            except AgentError as error:
                answer = error
            if envelope.reply is not None and answer is not Later.LATER:
                envelope.answer(answer)
            del self.current  # Or else a proof would tell idle actors apart by their last request.

    def park(self, key: Hashable) -> Later:
        """Put the current request aside until `wake(key)`."""
        self._parked.setdefault(key, []).append(self.current)
        return Later.LATER

    def wake(self, key: Hashable) -> None:
        """Handle the parked requests afresh, in order and ahead of the inbox (M3)."""
        self._woken.extend(self.unpark(key))

    def unpark(self, key: Hashable) -> Sequence[Envelope]:
        return self._parked.pop(key, ())

    def take_waiting(self, kind: type[M]) -> list[M]:
        """Take the messages of this kind out of the queue, to be handled with the current one."""
        self._empty_inbox()
        taken = [one.message for one in self._woken if isinstance(one.message, kind)]
        self._woken = deque(one for one in self._woken if not isinstance(one.message, kind))
        return taken

    def forward(self, address: Address[Any]) -> Later:
        """Let another actor answer the current request."""
        address.deliver(self.current)
        return Later.LATER

    def stop(self) -> None:
        self._running = False

    def on_withdraw(self, message: Withdraw) -> None:
        for key, requests in self._parked.items():
            if message.request in requests:
                requests.remove(message.request)
                if not requests:
                    del self._parked[key]
                return

    def _empty_inbox(self) -> None:
        with contextlib.suppress(trio.WouldBlock):
            while True:
                self._woken.append(self._inbox.receive_nowait())

    def _refuse_the_rest(self) -> None:
        self._empty_inbox()
        self._inbox.close()
        for envelope in itertools.chain(*self._parked.values(), self._woken):
            self.address.deliver(envelope)
