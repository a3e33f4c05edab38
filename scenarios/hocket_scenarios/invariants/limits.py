"""Invariants about the depth, registered and running limits (M5, V1)."""

import hocket
from hocket_actors import Agent, ThreadId, Version, events
from hocket_scenarios.happenings import Booted
from hocket_scenarios.invariants.base import Invariant, on

__tracebackhide__ = True  # A report points at the step that broke the rule, not at its check.


class WithinDepth(Invariant):
    """No V1 agent is deeper than `max_depth`, and none at that depth resumes another."""

    name = "depth-limit"
    binds_codex = False

    @on(events.Registered)
    def registered(self, event: events.Registered) -> None:
        agent, limit = event.agent, self.config.max_depth
        if agent.version is Version.V1 and agent.depth > limit:
            self.fail(f"{agent} is at depth {agent.depth}, and max_depth is {limit}")

    @on(events.ResumeBegan)
    def resuming(self, event: events.ResumeBegan) -> None:
        caller, limit = event.caller, self.config.max_depth
        if caller.version is Version.V1 and caller.depth >= limit:
            self.fail(f"{caller} is resuming {event.thread}, and max_depth is {limit}")


class WithinRegistered(Invariant):
    """No more than `max_registered` V1 agents are registered at once, root aside."""

    name = "registered-limit"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.counted: dict[ThreadId, Agent] = {}

    @on(events.Registered)
    def registered(self, event: events.Registered) -> None:
        agent, limit = event.agent, self.config.max_registered
        if agent.version is Version.V1 and agent.parent is not None:
            self.counted[agent.thread] = agent
            if len(self.counted) > limit:
                self.fail(f"{list(self.counted.values())} exist, and max_registered is {limit}")

    @on(events.Unregistered)
    def unregistered(self, event: events.Unregistered) -> None:
        self.counted.pop(event.agent.thread, None)


class WithinRunning(Invariant):
    """No more than `max_running` V2 agents are in a turn at once, root aside."""

    name = "running-limit"
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.running: dict[ThreadId, Agent] = {}

    @on(events.TurnStarted)
    def started(self, event: events.TurnStarted) -> None:
        agent, limit = event.agent, self.config.max_running
        if limit is not None and agent.takes_slot:
            hocket.writes("running agents")
            self.running[agent.thread] = agent
            if len(self.running) > limit:
                self.fail(f"{list(self.running.values())} are running, and max_running is {limit}")

    @on(events.TurnEnded)
    def ended(self, event: events.TurnEnded) -> None:
        if self.config.limits_running(event.agent):
            hocket.writes("running agents")
            self.running.pop(event.agent.thread, None)
