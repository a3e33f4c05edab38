"""Invariants about mail (M1, M2)."""

from collections import Counter
from collections.abc import Iterable, Iterator

import hocket
from hocket_actors import Agent, Config, History, Mail, State, ThreadId, events
from hocket_actors.mail import result_mail, with_copies
from hocket_actors.stores.rollout import TurnEnd, TurnStart
from hocket_scenarios.happenings import Booted
from hocket_scenarios.invariants.base import Invariant, on
from hocket_scenarios.snapshot import Snapshot

__tracebackhide__ = True  # A report points at the step that broke the rule, not at its check.


class NoLostMail(Invariant):
    """Acknowledged mail is in its recipient's history or the Mailbox."""

    name = "no-lost-mail"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.acknowledged = hocket.Log[Mail]()

    @on(events.MailAcknowledged)
    def acknowledge(self, event: events.MailAcknowledged) -> None:
        self.acknowledged.append(event.mail)

    def at_rest(self, snapshot: Snapshot) -> None:
        for mail in _missing(self.acknowledged.of(Mail), snapshot):
            self.fail(f"{mail} from {mail.sender} is in neither a history nor the Mailbox")


class NoLostResult(Invariant):
    """So is each turn's result: the parent's, and that of each whose follow-up the turn read."""

    name = NoLostMail.name
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        # After a crash, a result is owed again only once its agent is registered again.
        self.results: list[Mail] = []
        self.askers: dict[ThreadId, list[ThreadId]] = {}

    @on(events.MailRead)
    def ask(self, event: events.MailRead) -> None:
        if event.mail.reply_to:
            self.askers.setdefault(event.agent.thread, []).append(event.mail.reply_to)

    @on(events.TurnEnded)
    def owe(self, event: events.TurnEnded) -> None:
        askers = self.askers.pop(event.agent.thread, ())
        if result := result_mail(event.agent, event.turn, event.status):
            self.results += with_copies(result, askers)

    def at_rest(self, snapshot: Snapshot) -> None:
        recorded = [
            mail
            for thread, history in snapshot.histories.items()
            if thread in snapshot.entries
            for mail in _results_in(history, snapshot.entries[thread].agent)
        ]
        for mail in _missing([*self.results, *recorded], snapshot):
            self.fail(f"{mail} from {mail.sender} is in neither a history nor the Mailbox")


def _missing(owed: Iterable[Mail], snapshot: Snapshot) -> list[Mail]:
    read = (history.mail for history in snapshot.histories.values())
    places = (*read, *snapshot.unread.values(), snapshot.stored_mail)
    kept = {(mail.recipient, mail.id) for place in places for mail in place}
    return [
        mail
        for mail in owed
        if (mail.recipient, mail.id) not in kept and mail.recipient not in snapshot.damaged
    ]


def _results_in(history: History, agent: Agent) -> Iterator[Mail]:
    askers: list[ThreadId] = []
    for record in history.records:
        match record:
            case TurnStart():
                askers = []
            case Mail(reply_to=asker) if asker:
                askers.append(asker)
            case TurnEnd(turn, status) if result := result_mail(agent, turn, status):
                yield from with_copies(result, askers)


class NoDoubledMail(Invariant):
    """No mail enters a history twice, and none that a cold agent has read counts as unread."""

    name = "no-doubled-mail"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.read: set[tuple[ThreadId, str]] = set()

    @on(events.MailRead)
    def was_read(self, event: events.MailRead) -> None:
        key = event.mail.recipient, event.mail.id
        hocket.writes(("mail", *key))
        if key in self.read:
            self.fail(f"{event.agent} read {event.mail} twice")
        self.read.add(key)

    def at_rest(self, snapshot: Snapshot) -> None:
        for history in snapshot.histories.values():
            for mail_id, count in Counter(mail.id for mail in history.mail).items():
                if count > 1:
                    self.fail(f"the history of {history.agent} has mail {mail_id} {count} times")
        for thread, entry in snapshot.entries.items():
            if not entry.loaded and (stored := snapshot.histories.get(thread)):
                for mail in snapshot.unread.get(thread, ()):
                    if mail in stored.mail:
                        self.fail(f"{entry.agent} has read {mail}, which still counts as unread")


class MailInOrder(Invariant):
    """An agent reads each sender's mail in the order in which it was stored, with no gap.

    Only a result that a `wait` returned may come early.
    """

    name = "mail-in-order"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.positions: dict[tuple[ThreadId, str], int] = {}
        self.waiters: set[ThreadId] = set()

    @on(events.MailStored)
    def stored(self, event: events.MailStored) -> None:
        self.positions.setdefault((event.mail.recipient, event.mail.id), len(self.positions))

    @on(events.WaitBegan)
    def waits(self, event: events.WaitBegan) -> None:
        self.waiters.add(event.agent.thread)

    def at_rest(self, snapshot: Snapshot) -> None:
        for thread, history in snapshot.histories.items():
            latest: dict[str, tuple[int, Mail]] = {}
            # Mail that a crash left in both places counts where it was read.
            for mail in dict.fromkeys([*history.mail, *snapshot.unread.get(thread, ())]):
                position = self.positions.get((thread, mail.id))
                if position is None or (mail.is_result and thread in self.waiters):
                    continue
                if mail.sender in latest and position < latest[mail.sender][0]:
                    self.fail(f"{history.agent} got {latest[mail.sender][1]} before {mail}")
                latest[mail.sender] = position, mail


class NoStrandedMail(Invariant):
    """Trigger mail gets its turn, unless a restart or a close has left its agent cold since."""

    name = "no-stranded-mail"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.fresh: set[Mail] = set()
        self.closed: set[ThreadId] = set()
        self.unread_tasks = 0

    def awaits_progress(self) -> bool:
        return self.unread_tasks > 0

    @on(events.MailRead)
    def was_read(self, event: events.MailRead) -> None:
        self.unread_tasks -= event.mail.triggers and event.mail in self.fresh

    @on(events.MailStored)
    def stored(self, event: events.MailStored) -> None:
        self.unread_tasks += event.mail.triggers and event.mail not in self.fresh
        self.fresh.add(event.mail)

    @on(events.Unregistered)
    def unregistered(self, event: events.Unregistered) -> None:
        self.closed.add(event.agent.thread)

    def at_rest(self, snapshot: Snapshot) -> None:
        for thread, entry in snapshot.entries.items():
            if snapshot.statuses[thread].state is State.RUNNING:
                continue
            loaded = thread in snapshot.sessions
            for mail in snapshot.unread.get(thread, ()):
                if mail.triggers and (loaded or (mail in self.fresh and thread not in self.closed)):
                    state = "idle" if loaded else "cold"
                    self.fail(f"{entry.agent} is {state}, and nothing will start a turn for {mail}")
