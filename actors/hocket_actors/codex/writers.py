"""Loads of one thread do not wait for each other. Only one gets to write, and the others fail."""

import attrs

from hocket_actors.actor import Address, Message
from hocket_actors.errors import StoreError
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.session import Session
from hocket_actors.thread_manager import Publish, ThreadManager


class WriterBusy(StoreError):
    """Another load has opened the thread's rollout, and has not yet published its Session."""

    def __str__(self) -> str:
        return f"another load is writing the rollout of {self.args[0]}"


@attrs.frozen
class OpenWriter(Message[ThreadManager, Address[Session] | None]):
    """The reply is the Session, if there is one by now. Else `Publish` or `CloseWriter` follows."""

    agent: Agent


@attrs.frozen
class CloseWriter(Message[ThreadManager, None]):
    agent: Agent


class LockingThreadManager(ThreadManager):
    def __init__(self) -> None:
        super().__init__()
        self.opening: set[ThreadId] = set()

    def on_open_writer(self, message: OpenWriter) -> Address[Session] | None:
        thread = message.agent.thread
        if thread in self.opening:
            raise WriterBusy(message.agent)
        if thread not in self.sessions:
            self.opening.add(thread)
        return self.sessions.get(thread)

    def on_close_writer(self, message: CloseWriter) -> None:
        self.opening.discard(message.agent.thread)

    def on_publish(self, message: Publish) -> None:
        self.opening.discard(message.agent.thread)
        super().on_publish(message)
