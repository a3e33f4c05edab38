"""Invariants about who is in memory (R3, R4, R6 to R8)."""

from collections import Counter

import hocket
from hocket_actors import Agent, Mail, State, ThreadId, events
from hocket_actors.config import least_recently_used
from hocket_actors.stores.storage import Operation
from hocket_scenarios.faults import FaultInjected
from hocket_scenarios.happenings import Booted, Rested
from hocket_scenarios.invariants.base import Invariant, on, timers_fire_early
from hocket_scenarios.snapshot import Snapshot

__tracebackhide__ = True  # A report points at the step that broke the rule, not at its check.


class OneSession(Invariant):
    """A thread never has two Sessions, and stays registered until its Session has stopped."""

    name = "one-session"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.live: set[ThreadId] = set()

    @on(events.SessionStarted)
    def started(self, event: events.SessionStarted) -> None:
        hocket.writes(("session", event.agent.thread))
        if event.agent.thread in self.live:
            self.fail(f"{event.agent} got a second Session while its first was live")
        self.live.add(event.agent.thread)

    @on(events.SessionStopped)
    def stopped(self, event: events.SessionStopped) -> None:
        hocket.writes(("session", event.agent.thread))
        self.live.discard(event.agent.thread)

    @on(events.Unregistered)
    def unregistered(self, event: events.Unregistered) -> None:
        hocket.reads(("session", event.agent.thread))
        if event.agent.thread in self.live:
            self.fail(f"{event.agent} gave up its name and its place while its Session was live")


class SlotLedger(Invariant):
    """Who holds a slot, by Residency's events rather than by its own count."""

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.slots: dict[int, Agent] = {}

    @on(events.SlotReserved)
    def reserved(self, event: events.SlotReserved) -> None:
        self.slots[event.ticket] = event.agent

    @on(events.LoadAbandoned)
    def abandoned(self, event: events.LoadAbandoned) -> None:
        self.slots.pop(event.ticket, None)

    @on(events.ResidentRemoved)
    def removed(self, event: events.ResidentRemoved) -> None:
        # The oldest is the resident's; any other is a load's that is still pending.
        for ticket, agent in self.slots.items():
            if agent.thread == event.agent.thread:
                del self.slots[ticket]
                return


class Capacity(SlotLedger):
    """Neither the slots that are held nor the live Sessions that need one exceed capacity."""

    name = "capacity"

    @on(Booted)
    def forget_sessions(self, event: Booted) -> None:
        self.live: list[Agent] = []

    @on(events.SlotReserved)
    def reserved(self, event: events.SlotReserved) -> None:
        super().reserved(event)
        if len(self.slots) > self.config.capacity:
            self.fail(f"{list(self.slots.values())} hold slots, at capacity {self.config.capacity}")

    @on(events.SessionStarted)
    def started(self, event: events.SessionStarted) -> None:
        if event.agent.takes_slot:
            hocket.writes("live Sessions")
            self.live.append(event.agent)
            if len(self.live) > self.config.capacity:
                self.fail(f"{self.live} are in memory, at capacity {self.config.capacity}")

    @on(events.SessionStopped)
    def stopped(self, event: events.SessionStopped) -> None:
        if event.agent.takes_slot:
            hocket.writes("live Sessions")
            self.live.remove(event.agent)


class NoFalseRefusal(SlotLedger):
    """No load is refused while a slot is free, is held for that same agent, or was freed by it.

    Nor is a victim evicted for a load that has given up on it.
    """

    name = "no-false-refusal"

    @on(Booted)
    def forget_loads(self, event: Booted) -> None:
        self.loads: Counter[ThreadId] = Counter()
        self.heirs: dict[ThreadId, Agent | None] = {}
        self.latest_victims: dict[ThreadId, Agent] = {}
        self.evicted_for: dict[ThreadId, Agent] = {}
        self.passed_over: dict[ThreadId, Agent] = {}

    @on(events.LoadBegan, events.LoadCommitted, events.LoadAbandoned)
    def count_loads(self, event: events.AgentEvent) -> None:
        self.loads[event.agent.thread] += 1 if isinstance(event, events.LoadBegan) else -1
        self.latest_victims.pop(event.agent.thread, None)
        self.evicted_for.pop(event.agent.thread, None)

    @on(events.VictimClaimed)
    def claimed(self, event: events.VictimClaimed) -> None:
        self.heirs[event.agent.thread] = event.heir
        if event.heir is not None:
            self.latest_victims[event.heir.thread] = event.agent

    @on(events.VictimSpared, events.ResidentRemoved)
    def unclaimed(self, event: events.AgentEvent) -> None:
        heir = self.heirs.pop(event.agent.thread, None)
        refused = self.passed_over.pop(event.agent.thread, None)
        if refused and isinstance(event, events.ResidentRemoved):
            self.fail(f"{event.agent} was evicted for {refused}, which had been refused")
        # A load that moved on from a stuck victim has given up that slot (M7).
        awaited = heir is not None and self.latest_victims.get(heir.thread) == event.agent
        if heir and awaited and isinstance(event, events.ResidentRemoved):
            self.evicted_for[heir.thread] = event.agent

    @on(events.SlotRefused)
    def refused(self, event: events.SlotRefused) -> None:
        agent = event.agent
        if len(self.slots) < self.config.capacity:
            self.fail(f"a slot was free, yet: {event.reason}")
        if agent in self.slots.values() or (
            self.loads[agent.thread] > 1 and agent in self.heirs.values()
        ):
            self.fail(f"a slot was held for {agent} itself, yet: {event.reason}")
        for named in (f" {agent}:", *(f" {holder} " for holder in self.slots.values())):
            if named not in event.reason:
                self.fail(f"{named.strip(' :')} is not named in: {event.reason}")
        if "victim_order" in event.reason and self.config.victim_order is least_recently_used:
            self.fail(f"every resident is a candidate, yet: {event.reason}")
        if victim := self.evicted_for.get(agent.thread):
            self.fail(f"{victim} was evicted for {agent}, yet: {event.reason}")
        self.passed_over |= {thread: agent for thread, heir in self.heirs.items() if heir == agent}


class SafeEviction(Invariant):
    """No pinned agent is claimed, and each that is claimed is evicted or spared.

    One that is evicted is idle and saved, with no blocking mail.
    """

    name = "safe-eviction"
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.pins: Counter[ThreadId] = Counter()
        self.when_claimed: dict[ThreadId, tuple[str, ...]] = {}
        self.unsaved: set[ThreadId] = set()
        self.blocking: dict[ThreadId, dict[str, Mail]] = {}
        for mail in self.disk.mail.unread():
            self.stored(events.MailStored(mail))

    @on(events.Pinned, events.Unpinned)
    def count_pins(self, event: events.AgentEvent) -> None:
        self.pins[event.agent.thread] += 1 if isinstance(event, events.Pinned) else -1

    @on(events.MailStored)
    def stored(self, event: events.MailStored) -> None:
        mail = event.mail
        if mail.triggers or self.config.idle_mail == "blocks":
            hocket.writes(("unread", mail.recipient))
            self.blocking.setdefault(mail.recipient, {})[mail.id] = mail

    @on(events.MailRemoved)
    def removed(self, event: events.MailRemoved) -> None:
        hocket.writes(("unread", event.mail.recipient))
        thread = event.mail.recipient
        self.blocking.get(thread, {}).pop(event.mail.id, None)
        if unread := self.when_claimed.get(thread):
            self.when_claimed[thread] = tuple(one for one in unread if one != event.mail.id)

    @on(events.VictimClaimed)
    def claimed(self, event: events.VictimClaimed) -> None:
        thread = event.agent.thread
        hocket.reads(("unread", thread))
        hocket.writes(("claim", thread))
        if self.pins[thread]:
            self.fail(f"{event.agent} was claimed while a sender had it pinned")
        self.when_claimed[thread] = tuple(self.blocking.get(thread, ()))
        self.unsaved.add(thread)

    @on(events.VictimSpared)
    def spared(self, event: events.VictimSpared) -> None:
        hocket.writes(("claim", event.agent.thread))
        self.when_claimed.pop(event.agent.thread, None)
        self.unsaved.discard(event.agent.thread)

    @on(events.RolloutSaved)
    def saved(self, event: events.RolloutSaved) -> None:
        hocket.writes(("claim", event.agent.thread))
        self.unsaved.discard(event.agent.thread)

    @on(events.SessionStopped)
    def stopped(self, event: events.SessionStopped) -> None:
        if event.cause is not events.Cause.EVICTION:
            return
        agent = event.agent
        hocket.reads(("unread", agent.thread))
        hocket.writes(("claim", agent.thread))
        if agent.thread not in self.when_claimed:
            self.fail(f"{agent} was evicted without a claim")
        unread_then = self.when_claimed.pop(agent.thread, ())
        if agent.thread in self.unsaved:
            self.fail(f"{agent} was evicted before its rollout was saved")
        if not event.status.is_evictable:
            self.fail(f"{agent} was evicted while {event.status!r}")
        for mail_id, mail in self.blocking.get(agent.thread, {}).items():
            if mail_id in unread_then:
                self.fail(f"{agent} was evicted with {mail} unread since before its claim")

    def at_rest(self, snapshot: Snapshot) -> None:
        for thread in self.when_claimed:
            self.fail(f"{thread} was claimed, and neither evicted nor spared")


class NoNeedlessSparing(Invariant):
    """A victim that has nothing to hold it in memory is evicted.

    Only a victim that nothing disturbed since the last rest is judged, by its state at the next.
    """

    name = "no-needless-sparing"
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.suspects: dict[ThreadId, str] = {}
        self.spared: dict[ThreadId, str] = {}
        self.disturbed: set[ThreadId] = set()
        self.store_failed = False

    @on(events.VictimSpared)
    def spare(self, event: events.VictimSpared) -> None:
        self.spared[event.agent.thread] = event.reason

    @on(events.SessionStarted, events.TurnStarted, events.TurnEnded)
    def work(self, event: events.AgentEvent) -> None:
        self.disturbed.add(event.agent.thread)

    @on(events.MailStored, events.MailRemoved)
    def mail(self, event: events.MailStored | events.MailRemoved) -> None:
        self.disturbed.add(event.mail.recipient)

    @on(FaultInjected)
    def fault(self, event: FaultInjected) -> None:
        self.store_failed = True

    @on(Rested)
    def rested(self, event: Rested) -> None:
        if not (self.store_failed or timers_fire_early()):
            self.suspects |= self.spared
        for thread in sorted(self.disturbed):
            self.suspects.pop(thread, None)
        self.spared, self.disturbed, self.store_failed = {}, set(), False

    def at_rest(self, snapshot: Snapshot) -> None:
        blocks = self.config.idle_mail == "blocks"
        for thread, reason in self.suspects.items():
            if thread not in snapshot.entries or thread in snapshot.damaged:
                continue
            agent, status = snapshot.entries[thread].agent, snapshot.statuses[thread]
            held = any(blocks or mail.triggers for mail in snapshot.unread.get(thread, ()))
            if status.is_evictable and not held:
                self.fail(f"{agent} could have been evicted, but was kept because it {reason}")


class NoAbortedTurn(Invariant):
    """Eviction never aborts a turn."""

    name = "no-aborted-turn"

    @on(events.TurnAborted)
    def aborted(self, event: events.TurnAborted) -> None:
        if event.cause is events.Cause.EVICTION:
            self.fail(f"evicting {event.agent} killed its turn")


class NoLeak(Invariant):
    """At rest nobody holds a pending slot, a pin, a gate, a reservation or a spare permit.

    No task outlives its Session, and the mail table keeps no mail that has been read.
    """

    name = "no-leak"
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.erasing_failed = False

    @on(FaultInjected)
    def fault(self, event: FaultInjected) -> None:
        self.erasing_failed |= event.operation == Operation.MAIL_DISCARD.label

    def at_rest(self, snapshot: Snapshot) -> None:
        for kind in "Session", "Worker":
            tasks = [name for name in snapshot.tasks if name.startswith(f"{kind} /")]
            if len(tasks) > len(snapshot.sessions):
                self.fail(f"{tasks} are still running, for {len(snapshot.sessions)} loaded agents")
        for mail in snapshot.stored_mail:
            if mail not in snapshot.unread.get(mail.recipient, ()) and not self.erasing_failed:
                self.fail(f"{mail} has left the Mailbox, but not the mail table")
        occupancy = snapshot.occupancy
        for agent in occupancy.pending:
            self.fail(f"a slot is still pending for {agent}")
        for agent in occupancy.pinned:
            self.fail(f"{agent} is still pinned")
        for thread, purpose in occupancy.gates.items():
            self.fail(f"{thread} is still held by its {purpose}")
        for entry in snapshot.entries.values():
            if not entry.committed:
                self.fail(f"{entry.agent} is still reserved")
        for thread in snapshot.permits:
            if thread not in snapshot.statuses or snapshot.statuses[thread].state != State.RUNNING:
                self.fail(f"{thread} has no turn, yet counts as running")
