"""Invariants about how long a caller waits, and why it stops (M3, M7)."""

import contextlib
from contextvars import ContextVar

import trio

from hocket_actors import OutcomeUnknown, StoreError, ThreadId, events
from hocket_actors.stores.rollout import decode
from hocket_scenarios.faults import FaultInjected
from hocket_scenarios.happenings import Booted, CallBegan, CallEnded
from hocket_scenarios.invariants.base import Invariant, on, timers_fire_early, toggle

__tracebackhide__ = True  # A report points at the step that broke the rule, not at its check.

_INSTANT = 0.5  # In seconds. Steps take time in the plain runs that check a proof.
# Of the task's latest call. A dict by task would keep states apart by the order of the calls.
_timeouts = ContextVar[float]("timeouts")


class BoundedWait(Invariant):
    """No `World.call` outlasts the runtime's patience, plus the timeouts of its own waits."""

    name = "bounded-wait"

    @on(Booted)
    def forget(self, event: Booted) -> None:
        self.open_calls = 0

    def awaits_progress(self) -> bool:
        return self.open_calls > 0

    @on(CallBegan)
    def began(self, event: CallBegan) -> None:
        self.open_calls += 1
        _timeouts.set(0.0)

    @on(events.WaitBegan)
    def waits(self, event: events.WaitBegan) -> None:
        _timeouts.set(_timeouts.get(0.0) + event.seconds)

    @on(CallEnded)
    def ended(self, event: CallEnded) -> None:
        self.open_calls -= 1
        limit = self.config.patience + _timeouts.get(0.0)
        if event.seconds > limit + _INSTANT and not timers_fire_early():
            self.fail(f"{event.caller} waited for {event.seconds:g} s")


class NoMissedWakeUp(Invariant):
    """A wait ends when its cause has happened, and not by its timeout.

    Time passes only once every task is blocked, so a cause from an earlier instant has had all
    the steps that it needed. That also orders the events, which therefore need no keys.
    """

    name = "no-missed-wake-up"
    binds_codex = False

    @on(Booted)
    def forget(self, event: Booted) -> None:
        # From the disk, as a crash can come between a write and its event.
        self.finished: set[ThreadId] = set()
        for thread, file in self.disk.rollouts.files.items():
            with contextlib.suppress(StoreError):
                if decode(thread, file.data).status.is_final:
                    self.finished.add(thread)
        self.threads: dict[str, ThreadId] = {}
        self.unread = dict.fromkeys(self.disk.mail.unread(), True)
        self.changed: dict[str, float] = {}
        self.aborted: set[ThreadId] = set()
        self.store_failed = False

    @on(events.Registered, events.Unregistered)
    def registration(self, event: events.AgentEvent) -> None:
        for name in event.agent.path, event.agent.thread:
            self.changed[name] = trio.current_time()
            if isinstance(event, events.Registered):
                self.threads[name] = event.agent.thread
            else:
                self.threads.pop(name, None)

    @on(events.TurnStarted, events.TurnEnded)
    def turn(self, event: events.AgentEvent) -> None:
        thread = event.agent.thread
        self.changed[thread] = trio.current_time()
        self.finished.discard(thread)
        if isinstance(event, events.TurnEnded) and event.status.is_final:
            self.finished.add(thread)

    @on(events.MailStored, events.MailRemoved)
    def mail(self, event: events.MailStored | events.MailRemoved) -> None:
        self.changed[event.mail.recipient] = trio.current_time()
        toggle(self.unread, event.mail)

    @on(events.TurnAborted)
    def abort(self, event: events.TurnAborted) -> None:
        self.aborted.add(event.agent.thread)

    @on(FaultInjected)
    def fault(self, event: FaultInjected) -> None:
        self.store_failed = True

    @on(events.WaitTimedOut)
    def timed_out(self, event: events.WaitTimedOut) -> None:
        if self.store_failed or timers_fire_early():
            return
        waiter = event.agent
        has_mail = any(mail.recipient == waiter.thread for mail in self.unread)
        if not event.targets and has_mail and self.is_settled(waiter.thread):
            self.fail(f"{waiter} has mail, yet its wait for mail timed out")
        for target in event.targets:
            thread = self.threads.get(target)
            has_task = any(mail.recipient == thread and mail.triggers for mail in self.unread)
            over = thread is None or (thread in self.finished and not has_task)
            if over and self.is_settled(target) and self.is_settled(thread or target):
                self.fail(f"{target} has finished or gone, yet the wait of {waiter} timed out")

    @on(CallEnded)
    def ended(self, event: CallEnded) -> None:
        gave_up = isinstance(event.error, OutcomeUnknown) and event.seconds > _INSTANT
        # A behaviour may take its time to end once it is cancelled.
        if gave_up and not (self.store_failed or self.aborted or timers_fire_early()):
            self.fail(f"nothing was stuck, yet {event.error}")

    def is_settled(self, name: str) -> bool:
        return self.changed.get(name, 0.0) + _INSTANT < trio.current_time()
