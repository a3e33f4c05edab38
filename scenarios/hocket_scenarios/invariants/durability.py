"""Invariants about what a crash may not take back (M2, M6, F4).

They look at the disk in the step that makes a promise, so no crash has to strike just then. Each
declares a key of the very write that it looks for, so that `prove` tries the promise before it.
"""

import contextlib

import hocket
from hocket_actors import Config, History, Mail, StoreError, ThreadId, events
from hocket_actors.identity import epoch_of
from hocket_actors.mail import epoch_of_mail
from hocket_actors.stores.rollout import TurnEnd, converter, decode
from hocket_actors.stores.storage import Operation
from hocket_scenarios.faults import FaultInjected
from hocket_scenarios.happenings import Booted, Crashed
from hocket_scenarios.invariants.base import Invariant, on
from hocket_scenarios.snapshot import Snapshot

__tracebackhide__ = True  # A report points at the step that broke the rule, not at its check.


class Durable(Invariant):
    """What is acknowledged, read, answered or saved would survive a power cut in that very step.

    A crash may leave zeros in place of what was not yet synced. The rest must still be readable.
    """

    name = "durable"
    binds_codex = False

    @on(Crashed)
    def crashed(self, event: Crashed) -> None:
        for thread, file in sorted(self.disk.rollouts.files.items()):
            if file.synced < len(file.data) and self.synced(thread):
                try:
                    decode(thread, file.data[: file.synced] + b"\0" + file.data[file.synced + 1 :])
                except StoreError as error:
                    self.fail(f"a power cut could lose a synced history: {error}")

    @on(events.MailAcknowledged)
    def acknowledged(self, event: events.MailAcknowledged) -> None:
        mail = event.mail
        hocket.reads(("committed", mail.recipient, mail.id))
        if mail.recipient not in self.disk.mail.recipients(mail.id) and not self.was_read(mail):
            self.fail(f"{mail} was acknowledged before it was on disk")

    @on(events.MailRead, events.MailRemoved)
    def handed_over(self, event: events.MailRead | events.MailRemoved) -> None:
        mail = event.mail
        key = "handed over", mail.recipient, mail.id
        if isinstance(event, events.MailRead):
            hocket.writes(key)
            hocket.reads(("rollout", mail.recipient))
        else:
            hocket.reads(key)
        # A spawn that could not write its edge takes its task back.
        withdrawn = mail.triggers and mail.id == f"{mail.recipient}#0"
        if not self.was_read(mail) and not (withdrawn and not self.disk.edges.get(mail.recipient)):
            self.fail(f"{mail} was handed over before it was synced into the history")

    @on(events.TurnEnded)
    def ended(self, event: events.TurnEnded) -> None:
        hocket.reads(("rollout", event.agent.thread))
        gave_up = (event.status.text or "").startswith(StoreError.__name__)
        history = self.synced(event.agent.thread)
        if history and TurnEnd(event.turn, event.status) not in history.records and not gave_up:
            self.fail(f"turn {event.turn} of {event.agent} was reported before its end was synced")

    @on(events.MailStored)
    def answered(self, event: events.MailStored) -> None:
        thread, _, turn = event.mail.id.partition("#")
        if event.mail.is_result and (history := self.synced(ThreadId(thread))):
            hocket.reads(("rollout", thread))
            ends = [str(one.turn) for one in history.records if isinstance(one, TurnEnd)]
            if turn not in ends:
                self.fail(f"{event.mail} was sent before the end of its turn was synced")

    @on(events.RolloutSaved)
    def saved(self, event: events.RolloutSaved) -> None:
        hocket.reads(("rollout", event.agent.thread))
        file = self.disk.rollouts.files.get(event.agent.thread)
        history = self.synced(event.agent.thread)
        if file and history and history.size < len(file.data):
            self.fail(f"the rollout of {event.agent} counts as saved, but is not whole and synced")

    @on(events.EdgeChanged)
    def linked(self, event: events.EdgeChanged) -> None:
        history = self.synced(event.child)
        hocket.reads(("committed", event.child, f"{event.child}#0"))
        has_task = any(mail.recipient == event.child for mail in self.disk.mail.unread())
        if history and not history.turns and not has_task and event.status == "open":
            self.fail(f"a restart would find {history.agent} without its first task")

    def was_read(self, mail: Mail) -> bool:
        history = self.synced(mail.recipient)
        return history is None or any(one.id == mail.id for one in history.mail)

    def synced(self, thread: ThreadId) -> History | None:
        """None if it is missing or damaged, which `sound-rollouts` judges."""
        with contextlib.suppress(KeyError, StoreError):
            file = self.disk.rollouts.files[thread]
            return decode(thread, file.data[: file.synced])
        return None


class IndexKeptUp(Invariant):
    """A rollout that is saved is indexed as it is, unless the index has failed.

    No row that counts as current disagrees with its rollout (F4).
    """

    name = "index-kept-up"
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.failed: set[ThreadId | None] = set()

    @on(FaultInjected)
    def fault(self, event: FaultInjected) -> None:
        if event.operation == Operation.INDEX_PUT.label:
            self.failed.add(event.thread)

    @on(events.RolloutSaved)
    def saved(self, event: events.RolloutSaved) -> None:
        thread, rollouts = event.agent.thread, self.disk.rollouts
        hocket.reads(("index", thread))
        with contextlib.suppress(StoreError):
            summary = converter.dumps(decode(thread, rollouts.read(thread)).summary)
            current = self.disk.index.get(thread) == (rollouts.stamp(thread), summary)
            if not current and thread not in self.failed:
                self.fail(f"the rollout of {event.agent} was saved, but its index row is not true")

    def at_rest(self, snapshot: Snapshot) -> None:
        for thread, history in snapshot.histories.items():
            stamp, summary = self.disk.index.get(thread) or ("", "")
            is_current = stamp == self.disk.rollouts.stamp(thread)
            if is_current and summary != converter.dumps(history.summary):
                self.fail(f"the index row of {history.agent} counts as current, but is not true")


class FreshIds(Invariant):
    """No id names two messages or two agents, whatever restarts lie between them.

    A new id shows its epoch, which is how a folder that has lost its marker finds an unused one.
    """

    name = "fresh-ids"
    binds_codex = False

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.first: dict[tuple[ThreadId, str], Mail] = {}

    @on(events.MailStored)
    def stored(self, event: events.MailStored) -> None:
        # A first task is keyed by its agent's ThreadId, so this covers those too.
        mail = event.mail
        earlier = self.first.get((mail.recipient, mail.id))
        # A result is sent again if its recipient's history is lost.
        if earlier and not (earlier == mail and mail.is_result):
            self.fail(f"{mail} was stored under the id {mail.id}, as {earlier} had been")
        self.first[mail.recipient, mail.id] = mail
        is_first_task = mail.id == f"{mail.recipient}#0"
        shown = epoch_of(mail.recipient) if is_first_task else epoch_of_mail(mail)
        if shown != (0 if mail.is_result or mail.has_request_id else self.disk.epoch):
            self.fail(f"the id {mail.id} shows the epoch {shown}, in epoch {self.disk.epoch}")
