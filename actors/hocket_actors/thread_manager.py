"""The ThreadManager: from a ThreadId to its live Session."""

from collections.abc import Mapping

import attrs

from hocket_actors.actor import Actor, Address, Message
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.session import Session


@attrs.frozen
class Publish(Message["ThreadManager", None]):
    agent: Agent
    session: Address[Session] = attrs.field(repr=False)


@attrs.frozen
class GetSession(Message["ThreadManager", Address[Session] | None]):
    agent: Agent


@attrs.frozen
class Remove(Message["ThreadManager", None]):
    agent: Agent
    session: Address[Session] = attrs.field(repr=False)


@attrs.frozen
class ListSessions(Message["ThreadManager", Mapping[ThreadId, Address[Session]]]):
    pass


class ThreadManager(Actor):
    def __init__(self) -> None:
        super().__init__("ThreadManager")
        self.sessions: dict[ThreadId, Address[Session]] = {}

    def on_publish(self, message: Publish) -> None:
        self.sessions[message.agent.thread] = message.session

    def on_get_session(self, message: GetSession) -> Address[Session] | None:
        return self.sessions.get(message.agent.thread)

    def on_remove(self, message: Remove) -> None:
        # By identity, so that a late removal cannot hit a newer Session of the thread.
        if self.sessions.get(message.agent.thread) is message.session:
            del self.sessions[message.agent.thread]

    def on_list_sessions(self, message: ListSessions) -> Mapping[ThreadId, Address[Session]]:
        return dict(self.sessions)
