"""Invariants about the graph, and what a restart or a resume brings back (G, T, V, R7)."""

import hocket
from hocket_actors import State, ThreadId, Version, events
from hocket_scenarios.happenings import Booted, Started
from hocket_scenarios.invariants.base import Invariant, on
from hocket_scenarios.snapshot import Snapshot

__tracebackhide__ = True  # A report points at the step that broke the rule, not at its check.


class SoundGraph(Invariant):
    """Each edge has the status that was last written, and no agent is its own ancestor."""

    name = "sound-graph"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        # A crash can come between a write and its event.
        self.written: dict[ThreadId, str] = {}

    @on(events.EdgeChanged)
    def changed(self, event: events.EdgeChanged) -> None:
        hocket.writes(("edge", event.child))
        self.written[event.child] = event.status

    def at_rest(self, snapshot: Snapshot) -> None:
        parents = {edge.child: edge.parent for edge in snapshot.edges}
        for edge in snapshot.edges:
            if (written := self.written.get(edge.child, edge.status)) != edge.status:
                self.fail(f"the edge of {edge.child} is {edge.status}, but was last set {written}")
            ancestor: ThreadId | None = edge.parent
            for _ in parents:
                if ancestor == edge.child:
                    self.fail(f"{edge.child} is its own ancestor")
                ancestor = parents.get(ancestor) if ancestor else None


class FollowsEdges(Invariant):
    """Unless it was resumed by id, a registered agent has an edge from a registered parent."""

    name = "follows-edges"
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.asked_for: set[ThreadId] = set()

    @on(events.ResumeBegan)
    def resuming(self, event: events.ResumeBegan) -> None:
        self.asked_for.add(event.thread)

    def at_rest(self, snapshot: Snapshot) -> None:
        parents = {edge.child: edge.parent for edge in snapshot.edges}
        for thread, entry in snapshot.entries.items():
            agent = entry.agent
            if agent.parent is None or thread in self.asked_for:
                continue
            if thread not in parents:
                self.fail(f"{agent} is registered, but has no edge")
            if parents[thread] not in snapshot.entries:
                self.fail(f"{agent} is registered, but its parent is not")
            parent = snapshot.entries[parents[thread]].agent
            if (agent.parent, agent.depth) != (parent.thread, parent.depth + 1):
                self.fail(f"{agent} is not registered one level below {parent}, as its edge says")


class QuietRestart(Invariant):
    """Until a call or a turn asks for more, a restart changes no edge and loads no V2 child."""

    name = "quiet-restart"

    @on(Booted)
    def booted(self, event: Booted) -> None:
        self.restarting = True

    @on(Started, events.TurnStarted)
    def started(self, event: events.Event) -> None:
        (hocket.writes if self.restarting else hocket.reads)("restarting")
        self.restarting = False

    @on(events.EdgeChanged)
    def changed(self, event: events.EdgeChanged) -> None:
        hocket.reads("restarting")
        if self.restarting:
            self.fail(f"the restart set the edge of {event.child} {event.status}")

    @on(events.SessionStarted)
    def loaded(self, event: events.SessionStarted) -> None:
        hocket.reads("restarting")
        if self.restarting and event.agent.takes_slot:
            self.fail(f"the restart loaded {event.agent}")


class V1NeedsResume(Invariant):
    """A V1 history is loaded only by a restart or a resume."""

    name = "v1-needs-resume"

    @on(Booted)
    def booted(self, event: Booted) -> None:
        self.started = self.resumed = False

    @on(Started)
    def start(self, event: Started) -> None:
        hocket.writes("resumes")
        self.started = True

    @on(events.ResumeBegan)
    def resuming(self, event: events.ResumeBegan) -> None:
        hocket.writes("resumes")
        self.resumed = True

    @on(events.SessionStarted)
    def loaded(self, event: events.SessionStarted) -> None:
        if event.agent.version is Version.V1 and event.status.state is not State.PENDING_INIT:
            hocket.reads("resumes")
            if self.started and not self.resumed:
                self.fail(f"{event.agent} has a V1 history, and was loaded without a resume")
