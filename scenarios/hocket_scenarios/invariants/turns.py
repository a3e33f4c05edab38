"""Invariants about turns, their steps and their settings (M4, R5)."""

import hocket
from hocket_actors import Role, Settings, State, ThreadId, events
from hocket_actors.config import Setup
from hocket_actors.stores.rollout import TurnEnd
from hocket_scenarios.happenings import Booted
from hocket_scenarios.invariants.base import Invariant, on
from hocket_scenarios.snapshot import Snapshot

__tracebackhide__ = True  # A report points at the step that broke the rule, not at its check.


class TurnEndsOnce(Invariant):
    """Each turn that starts ends once, before the next starts, unless a crash cuts it short."""

    name = "turn-ends-once"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.active: dict[ThreadId, int] = {}

    @on(events.TurnStarted)
    def started(self, event: events.TurnStarted) -> None:
        hocket.writes(("turn", event.agent.thread))
        if event.agent.thread in self.active:
            self.fail(f"turn {event.turn} of {event.agent} started before the last had ended")
        self.active[event.agent.thread] = event.turn

    @on(events.TurnEnded)
    def ended(self, event: events.TurnEnded) -> None:
        hocket.writes(("turn", event.agent.thread))
        if self.active.pop(event.agent.thread, None) != event.turn:
            self.fail(f"turn {event.turn} of {event.agent} ended while it was not active")

    def at_rest(self, snapshot: Snapshot) -> None:
        for thread, turn in self.active.items():
            if thread not in snapshot.statuses or snapshot.statuses[thread].state != State.RUNNING:
                self.fail(f"turn {turn} of {thread} never ended")
        for thread, status in snapshot.statuses.items():
            full = len(snapshot.permits) == self.config.max_running
            queued = full and thread not in snapshot.permits
            if status.state is State.RUNNING and thread not in self.active and not queued:
                self.fail(f"{thread} counts as running, but has no turn and waits for none")
        for history in snapshot.histories.values():
            ends = [record.turn for record in history.records if isinstance(record, TurnEnd)]
            if len(ends) != len(set(ends)):
                self.fail(f"the history of {history.agent} ends the turns {ends}")


class NoEmptyTurn(Invariant):
    """A turn starts only for trigger mail, which it reads as it starts."""

    name = "no-empty-turn"
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.triggered: set[ThreadId] = set()

    @on(events.MailRead)
    def read(self, event: events.MailRead) -> None:
        if event.mail.triggers:
            self.triggered.add(event.agent.thread)

    @on(events.TurnStarted)
    def started(self, event: events.TurnStarted) -> None:
        if event.agent.thread not in self.triggered:
            self.fail(f"turn {event.turn} of {event.agent} started with no task")

    @on(events.TurnEnded)
    def ended(self, event: events.TurnEnded) -> None:
        self.triggered.discard(event.agent.thread)


class NoStaleStep(Invariant):
    """Steps count up from 1, and a reply enters the history only during its own."""

    name = "no-stale-step"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.current: dict[ThreadId, tuple[int, int]] = {}

    @on(events.StepBegan)
    def began(self, event: events.StepBegan) -> None:
        hocket.writes(("turn", event.agent.thread))
        last = self.current.get(event.agent.thread, (event.turn, 0))
        if last != (event.turn, event.step - 1):
            self.fail(f"{event.agent} began step {event.step} after step {last[1]}")
        self.current[event.agent.thread] = event.turn, event.step

    @on(events.TurnEnded)
    def ended(self, event: events.TurnEnded) -> None:
        hocket.writes(("turn", event.agent.thread))
        self.current.pop(event.agent.thread, None)

    @on(events.ReplyRecorded)
    def recorded(self, event: events.ReplyRecorded) -> None:
        hocket.reads(("turn", event.agent.thread))
        if self.current.get(event.agent.thread) != (event.turn, event.step):
            self.fail(
                f"{event.agent} recorded a reply to step {event.step} of turn {event.turn}, "
                "which was over"
            )


class NoLateWrite(Invariant):
    """Nothing is written for a thread once its Session has stopped."""

    name = "no-late-write"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.stopped: set[ThreadId] = set()

    @on(events.SessionStarted)
    def start(self, event: events.SessionStarted) -> None:
        hocket.writes(("session", event.agent.thread))
        self.stopped.discard(event.agent.thread)

    @on(events.SessionStopped)
    def stop(self, event: events.SessionStopped) -> None:
        hocket.writes(("session", event.agent.thread))
        self.stopped.add(event.agent.thread)

    @on(events.TurnStarted, events.MailRead, events.ReplyRecorded, events.TurnEnded)
    def wrote(self, event: events.AgentEvent) -> None:
        hocket.reads(("session", event.agent.thread))
        if event.agent.thread in self.stopped:
            self.fail(f"{event} came after the Session of {event.agent} had stopped")


class CurrentSettings(Invariant):
    """A Session starts with its role and the policy as they were at some time during its load."""

    name = "current-settings"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.settings: list[Settings] = [self.config.settings]
        self.current_at_load: dict[ThreadId, int] = {}

    @on(events.Configured)
    def configured(self, event: events.Configured) -> None:
        hocket.writes("settings")
        self.settings.append(event.settings)

    @on(events.LoadBegan)
    def loading(self, event: events.LoadBegan) -> None:
        hocket.reads("settings")
        self.current_at_load[event.agent.thread] = len(self.settings) - 1

    @on(events.SessionStarted)
    def started(self, event: events.SessionStarted) -> None:
        hocket.reads("settings")
        agent, setup = event.agent, event.setup
        for settings in self.settings[self.current_at_load[agent.thread] :]:
            if setup == Setup(settings.roles.get(agent.role, Role()), settings.policy):
                return
        self.fail(f"{agent} was loaded with {setup}, which was out of date")
