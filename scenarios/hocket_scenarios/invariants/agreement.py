"""Invariants that compare the actors and stores with each other (M7, R8, F2, F3)."""

from collections import Counter

from hocket_actors import State, ThreadId, Version, events
from hocket_actors.stores.storage import EdgeStatus
from hocket_scenarios.happenings import Booted, Compared
from hocket_scenarios.invariants.base import Invariant, on, timers_fire_early, toggle
from hocket_scenarios.snapshot import Snapshot

__tracebackhide__ = True  # A report points at the step that broke the rule, not at its check.


class ActorsAgree(Invariant):
    """The owners agree on who is loaded, and the Registry and Mailbox with their stores."""

    name = "actors-agree"
    binds_codex = False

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
    """An idle agent's status, loaded or cold, is how its last turn ended.

    But one that is cold with a task unread may be `pending_init`.
    """

    name = "status-kept"
    binds_codex = False

    def at_rest(self, snapshot: Snapshot) -> None:
        for thread, entry in snapshot.entries.items():
            status, history = snapshot.statuses[thread], snapshot.histories.get(thread)
            if history is None or not history.turns or thread in snapshot.damaged:
                continue
            has_task = any(mail.triggers for mail in snapshot.unread.get(thread, ()))
            if has_task and not entry.loaded and status.state is State.PENDING_INIT:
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


class EventsAgree(Invariant):
    """What the actors have published adds up to the state that they are in."""

    name = "events-agree"
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.registered: set[ThreadId] = set()
        self.lru: dict[ThreadId, None] = {}
        self.unread = dict.fromkeys(self.disk.mail.unread(), True)
        self.edges = {edge.child: edge.status.value for edge in self.disk.edges.all()}
        self.unfinished: Counter[tuple[str, ThreadId]] = Counter()

    @on(events.Event)
    def apply(self, event: events.Event) -> None:
        match event:
            case events.Registered(agent) | events.Unregistered(agent):
                self.registered ^= {agent.thread}
            case events.MailStored(mail) | events.MailRemoved(mail):
                toggle(self.unread, mail)
            case events.EdgeChanged(child, status):
                self.edges[child] = status
            case events.Pinned(agent):
                self.unfinished["pin", agent.thread] += 1
            case events.Unpinned(agent):
                self.unfinished["pin", agent.thread] -= 1
            case events.LoadBegan(agent):
                self.unfinished["load", agent.thread] += 1
            case events.LoadAbandoned(agent):
                self.unfinished["load", agent.thread] -= 1
            case events.LoadCommitted(agent):
                self.unfinished["load", agent.thread] -= 1
                if agent.takes_slot:
                    self.lru[agent.thread] = None
            case events.Touched(agent):
                self.lru[agent.thread] = self.lru.pop(agent.thread, None)
            case events.ResidentRemoved(agent):
                self.lru.pop(agent.thread, None)

    def at_rest(self, snapshot: Snapshot) -> None:
        unread = [mail for held in snapshot.unread.values() for mail in held]
        for subject, told, found in [
            ("registered agents", sorted(self.registered), sorted(snapshot.entries)),
            ("residents", list(self.lru), [one.thread for one in snapshot.occupancy.residents]),
            ("unread mail", sorted(map(repr, self.unread)), sorted(map(repr, unread))),
            ("edges", self.edges, {edge.child: edge.status.value for edge in snapshot.edges}),
            ("unfinished work", [work for work, count in self.unfinished.items() if count], []),
        ]:
            if told != found:
                self.fail(f"by the events the {subject} should be {told}, and not {found}")


class MatchesModel(Invariant):
    """Where the order of calls is known, they give the model's results and leave its state."""

    name = "matches-model"

    @on(Compared)
    def compared(self, event: Compared) -> None:
        if event.actual != event.expected and not timers_fire_early():
            self.fail(f"{event.subject} is {event.actual}, and should be {event.expected}")
