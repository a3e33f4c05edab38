"""Invariants that compare the actors and stores with each other (M7, R8, F2, F3)."""

from collections import Counter

import trio

import hocket
from hocket_actors import Config, State, ThreadId, Version, events
from hocket_actors.stores.storage import EdgeStatus
from hocket_scenarios.happenings import Booted, CallBegan, CallEnded
from hocket_scenarios.invariants.base import Invariant, on
from hocket_scenarios.snapshot import Snapshot


class ActorsAgree(Invariant):
    """The owners agree on who is loaded, and the Registry and Mailbox with their stores."""

    name = "actors-agree"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.live: Counter[ThreadId] = Counter()
        self.skipped: set[ThreadId] = set()

    @on(events.SessionStarted, events.SessionStopped)
    def count(self, event: events.AgentEvent) -> None:
        self.live[event.agent.thread] += 1 if isinstance(event, events.SessionStarted) else -1

    @on(events.ResumeSkipped)
    def skip(self, event: events.ResumeSkipped) -> None:
        self.skipped.add(event.thread)

    def at_rest(self, snapshot: Snapshot) -> None:
        occupancy, entries = snapshot.occupancy, snapshot.entries
        live = sorted(self.live.elements())
        views = {
            "Residency": [agent.thread for agent in occupancy.residents + occupancy.slotless],
            "the ThreadManager": snapshot.sessions,
            "the Registry": [thread for thread, entry in entries.items() if entry.loaded],
        }
        for owner, loaded in views.items():
            if sorted(loaded) != live:
                self.fail(f"{owner} has {sorted(loaded)} loaded, but the Sessions are {live}")
        for edge in snapshot.edges:
            if edge.child in self.skipped:
                continue
            if edge.child in entries:
                if edge.status is EdgeStatus.CLOSED:
                    self.fail(f"{entries[edge.child].agent} is registered, but its edge is Closed")
            elif edge.status is EdgeStatus.OPEN and self.was_listed(edge.parent, snapshot):
                self.fail(f"{edge.child} has an Open edge, but is not registered")
        stored = set(snapshot.stored_mail)
        for unread in snapshot.unread.values():
            for mail in unread:
                if mail not in stored:
                    self.fail(f"the Mailbox has {mail} in memory only")

    def was_listed(self, parent: ThreadId, snapshot: Snapshot) -> bool:
        return parent in snapshot.entries and parent not in self.skipped


class StatusKept(Invariant):
    """An idle agent's status, loaded or cold, is how its last turn ended."""

    name = "status-kept"

    def at_rest(self, snapshot: Snapshot) -> None:
        for thread, entry in snapshot.entries.items():
            status, history = snapshot.statuses[thread], snapshot.histories.get(thread)
            if history is None or not history.turns or thread in snapshot.damaged:
                continue
            answers = entry.loaded or entry.agent.version is Version.V2
            if answers and status.state is not State.RUNNING and status != history.status:
                self.fail(f"{entry.agent} is {status!r}, but its last turn was {history.status!r}")


class SoundRollouts(Invariant):
    """Every rollout can be read and is numbered without gaps or repeats, and none disappears."""

    name = "sound-rollouts"

    def at_rest(self, snapshot: Snapshot) -> None:
        for thread, error in snapshot.unreadable.items():
            if thread not in snapshot.damaged:
                self.fail(str(error))
        for history in snapshot.histories.values():
            if history.ordinals != tuple(range(len(history.ordinals))):
                self.fail(f"the records of {history.agent} are numbered {history.ordinals}")
        for edge in snapshot.edges:
            if edge.child not in snapshot.histories and edge.child not in snapshot.damaged:
                self.fail(f"{edge.child} has an edge but no history")


class BoundedWait(Invariant):
    """No `World.call` outlasts the runtime's patience, plus the timeouts of its own waits."""

    name = "bounded-wait"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.timeouts: dict[trio.lowlevel.Task, float] = {}

    @on(CallBegan)
    def began(self, event: CallBegan) -> None:
        self.timeouts[trio.lowlevel.current_task()] = 0.0

    @on(events.WaitBegan)
    def waits(self, event: events.WaitBegan) -> None:
        if (task := trio.lowlevel.current_task()) in self.timeouts:
            self.timeouts[task] += event.seconds

    @on(CallEnded)
    def ended(self, event: CallEnded) -> None:
        limit = self.config.patience + self.timeouts.pop(trio.lowlevel.current_task(), 0.0)
        # With `--faults timers` time passes while the caller could run, which is not a wait.
        if "timers" in hocket.enabled_faults():
            return
        # The margin is for rounding in the clock's sums.
        if event.seconds > limit + 1e-6:
            self.fail(f"{event.caller} waited for {event.seconds:g} s")
