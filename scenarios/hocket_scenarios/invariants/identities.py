"""Invariants about who is registered and can be addressed (M6, R7)."""

import hocket
from hocket_actors import Agent, Mail, UnknownAgent, events
from hocket_actors.stores.storage import EdgeStatus
from hocket_scenarios.happenings import Booted, CallBegan, CallEnded
from hocket_scenarios.invariants.base import Invariant, on
from hocket_scenarios.snapshot import Snapshot

__tracebackhide__ = True  # A report points at the step that broke the rule, not at its check.


class OneIdentity(Invariant):
    """No path or ThreadId is registered twice at once, and no two Open siblings share a path."""

    name = "one-identity"
    binds_codex = False  # Its V1 agents have no paths.

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.holders: dict[str, Agent] = {}

    @on(events.Registered)
    def registered(self, event: events.Registered) -> None:
        agent = event.agent
        for name in (agent.path, agent.thread):
            if holder := self.holders.get(name):
                self.fail(f"{name} was registered for {holder.thread} and again for {agent.thread}")
            self.holders[name] = agent

    @on(events.Unregistered)
    def unregistered(self, event: events.Unregistered) -> None:
        del self.holders[event.agent.path], self.holders[event.agent.thread]

    def at_rest(self, snapshot: Snapshot) -> None:
        owners: dict[tuple[str, str], str] = {}
        for edge in snapshot.edges:
            if edge.status is EdgeStatus.OPEN and (history := snapshot.histories.get(edge.child)):
                path = history.agent.path
                if (owner := owners.setdefault((edge.parent, path), edge.child)) != edge.child:
                    self.fail(f"{owner} and {edge.child} are both Open as {path}")


class KnownAgents(Invariant):
    """An agent that stays registered is never called unknown, and no other is sent mail."""

    name = "known-agents"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.names: set[str] = set()
        self.ever: set[str] = set()
        self.valid_throughout = hocket.UnorderedDict[CallBegan, set[str]]()
        self.acknowledged = hocket.Log[Mail]()

    @on(events.Registered)
    def registered(self, event: events.Registered) -> None:
        hocket.writes("registered agents")
        self.names |= {event.agent.path, event.agent.thread}
        self.ever.add(event.agent.thread)

    @on(events.Unregistered)
    def unregistered(self, event: events.Unregistered) -> None:
        hocket.writes("registered agents")
        for names in (self.names, *self.valid_throughout.values()):
            names -= {event.agent.path, event.agent.thread}

    @on(CallBegan)
    def began(self, event: CallBegan) -> None:
        hocket.reads("registered agents")
        self.valid_throughout[event] = set(self.names)

    @on(CallEnded)
    def ended(self, event: CallEnded) -> None:
        valid = self.valid_throughout.pop(event.began, ())
        if isinstance(event.error, UnknownAgent):
            hocket.reads("registered agents")
            if event.error.target in valid:
                self.fail(f"{event.error.target} is registered, yet: {event.error}")
            if type(event.error) is UnknownAgent and not event.error.target:
                self.fail(f"the error has no target: {event.error}")

    @on(events.MailAcknowledged)
    def acknowledge(self, event: events.MailAcknowledged) -> None:
        self.acknowledged.append(event.mail)

    def at_rest(self, snapshot: Snapshot) -> None:
        for mail in self.acknowledged.of(Mail):
            if mail.recipient not in self.ever:
                self.fail(f"{mail} was acknowledged for {mail.recipient}, which never existed")
