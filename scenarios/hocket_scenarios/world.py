"""The harness: the real runtime on a disk in memory, watched by the invariants."""

import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
)
from functools import partial

import trio
import trio.testing

import hocket
from hocket import Refused, Violation
from hocket_actors import (
    DESIGN,
    Agent,
    AgentError,
    Behaviour,
    Config,
    Design,
    Mail,
    MemoryDisk,
    Runtime,
    StoreError,
    ThreadId,
    Turn,
    open_runtime,
)
from hocket_actors.events import Event, MailInTransit, TurnEnded
from hocket_actors.protocols.closing import stop_sessions
from hocket_actors.runtime import start_runtime
from hocket_actors.stores.memory import STALL_SECONDS, Fault, MemoryStorage
from hocket_actors.stores.storage import Operation
from hocket_scenarios.board import Board
from hocket_scenarios.faults import CRASH, FaultInjected, Faults, Saboteur, declare_footprint
from hocket_scenarios.happenings import (
    Booted,
    CallBegan,
    CallEnded,
    Compared,
    Crashed,
    Rested,
    Started,
)
from hocket_scenarios.invariants import INVARIANTS, Invariant
from hocket_scenarios.invariants.dispatch import Routes
from hocket_scenarios.snapshot import Snapshot, take_snapshot

# Injected faults would otherwise print a warning in every run. Configured logging still gets them.
logging.getLogger("hocket_actors").addHandler(logging.NullHandler())

Call = Callable[[], Awaitable[object]]

MAX_TIMERS = 1_000

# The key of the event log and of whether the runtime is alive. Publishing and store operations
# only *read* it, so that they commute with each other, and not with a crash or a count.
__tracebackhide__ = True  # A report points at the scenario or the runtime, not at their checker.

_WORLD = "world"


async def answer(turn: Turn) -> str:
    """The default behaviour: work for a moment, then answer, unless told to `block` or `fail`."""
    await trio.lowlevel.checkpoint()
    match turn.text:
        case "block":
            await trio.sleep_forever()
        case "fail":
            raise RuntimeError("told to fail")
    return "done"


def _next_timer() -> float | None:
    """Seconds until a timer fires, unless the first would be the caller's own timeout."""
    seconds = trio.lowlevel.current_statistics().seconds_to_next_deadline
    own = trio.current_effective_deadline() - trio.current_time()
    return max(seconds, 0.0) if seconds < own - 1e-3 else None


def _matches(value: object, wanted: object) -> bool:
    """An agent goes by its path and its ThreadId too."""
    return value == wanted or (isinstance(value, Agent) and wanted in (value.path, value.thread))


class CrashedWhileBooting(Exception):
    """A crash struck a `World.boot` that had been given faults."""


class World:
    """One run's disk and invariants. They outlive the runtimes that `boot` starts."""

    def __init__(
        self,
        design: Design | None,
        config: Config,
        behaviour: Behaviour = answer,
        invariants: Iterable[type[Invariant]] = INVARIANTS,
    ) -> None:
        self.design = design or DESIGN
        self.config = config
        self.behaviour = behaviour
        self.disk = MemoryDisk()
        self.events = hocket.Log[Event]()
        """In an isolated scenario use `count`: equivalent schedules order these differently."""
        self.damaged: set[ThreadId] = set()
        """The threads whose rollouts were broken on purpose."""
        self.crashed = False
        """Whether the latest boot ended in a crash."""
        classes = tuple(invariants)
        self._routes = Routes(classes)  # It refuses what is no invariant.
        self._invariants = {
            position: invariant(self.design.configured(config))
            for position, invariant in enumerate(classes)
            if invariant.binds_codex or self.design.release is None
        }
        if self.design.release is not None:
            held = {invariant.name for invariant in self._invariants.values()}
            spared = {it.name: None for it in (*INVARIANTS, *classes) if it.name not in held}
            hocket.assume("codex", f"{self.design.release} is not held to {', '.join(spared)}")
        self._not_yet_owing = [
            it
            for it in self._invariants.values()
            if type(it).awaits_progress is not Invariant.awaits_progress
        ]
        self._outage: Callable[[Operation], Fault | None] = lambda operation: None
        self._dying = False
        self._before_commit: list[Mail] | None = None
        self._saboteur: Saboteur | None = None
        self._unsettled = False
        self._live = False
        self._exploring: contextlib.ExitStack | None = None  # A marker that lies within a boot.
        self._booted: Runtime | None = None
        self._scope: trio.CancelScope
        self._storage: MemoryStorage
        hocket.show(Board(self.events, config).state)

    @property
    def _root(self) -> Runtime:
        if self._booted is None:
            raise Refused(
                "The runtime has not been started. Use `async with world.boot() as root`."
            )
        return self._booted

    @contextlib.asynccontextmanager
    async def boot(self, faults: Faults | None = None) -> AsyncIterator[Runtime]:
        """Start or restart the runtime. `faults` applies to the start-up alone.

        A crash cancels the block. Otherwise the block ends with `check`, and the runtime is
        dropped without a shutdown: call `shut_down` last for a clean one.
        """
        failure, started = None, False
        async with trio.open_nursery() as nursery:
            self._scope, self._live, self.crashed = nursery.cancel_scope, True, False
            storage = self._open_disk()
            try:
                with self._sabotaged(faults):
                    self._booted = await start_runtime(
                        nursery, storage, self.behaviour, self.config, self.design, self.publish
                    )
                started = True
                self._tell_monitors(Started())
                yield self._root
                if self._live:
                    await self.check()
            except Exception as error:
                # Raised outside the nursery, which would wrap it in an ExceptionGroup.
                failure = None if self.crashed and isinstance(error, AgentError) else error
            finally:
                hocket.writes(_WORLD)
                self._live = False
                self._kill()
        if failure is not None:
            raise failure
        if not started:
            raise CrashedWhileBooting

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Runtime]:
        """Like `boot`, but through `open_runtime`, with no check at the end and no crashes."""
        self._live, self.crashed = True, False
        try:
            async with open_runtime(
                self._open_disk(),
                self.behaviour,
                self.config,
                design=self.design,
                observer=self.publish,
            ) as self._booted:
                self._tell_monitors(Started())
                yield self._root
        finally:
            hocket.writes(_WORLD)
            self._live = False

    def _kill(self) -> None:
        self._scope.cancel()
        self._storage.abandon()

    def _open_disk(self) -> MemoryStorage:
        storage = self._storage = self.disk.open(self._inject, self._touch, self._leave)
        for invariant in self._invariants.values():
            invariant.config, invariant.disk = self.design.configured(self.config), self.disk
        self.publish(Booted(storage.epoch))
        return storage

    @contextlib.asynccontextmanager
    async def explored(self, faults: Faults | None = None) -> AsyncIterator[None]:
        """The part whose schedules matter. It lasts until rest, or a crash of this boot."""
        await self._settle()
        self._tell_monitors(Rested())
        self.events.mark()
        for invariant in self._not_yet_owing:
            is_owed = partial(self._is_owed_by, invariant)
            hocket.leads_to(invariant.name, is_owed, partial(self._is_paid_by, invariant), keys=())
        self._not_yet_owing = []
        with self._marker(), self._sabotaged(faults):
            yield
            await trio.testing.wait_all_tasks_blocked()
            if self._unsettled or _next_timer() is not None:
                await self.rest()

    def _is_owed_by(self, invariant: Invariant) -> bool:
        return self._live and invariant.awaits_progress()

    def _is_paid_by(self, invariant: Invariant) -> bool:
        return not (self._live and invariant.awaits_progress())

    def _marker(self) -> contextlib.AbstractContextManager[object]:
        if not self._live or self._exploring is not None:
            return hocket.explored()
        marker = self._exploring = contextlib.ExitStack()
        marker.callback(setattr, self, "_exploring", None)
        marker.enter_context(hocket.explored())
        return marker

    async def race(
        self, calls: Mapping[str, Call], alike: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Make the calls at once, each in a task of that name, and return their outcomes.

        `alike` has the names of calls that differ only in one text, each with that text.
        """
        outcomes = dict.fromkeys(calls, "")

        async def call(name: str) -> None:
            outcomes[name] = await self.call(name, calls[name])

        async with trio.open_nursery() as nursery:
            for name in calls:
                nursery.start_soon(call, name, name=name)
            if alike:
                tables = [outcomes, *(it for it in (calls, alike) if type(it) is dict)]
                hocket.interchangeable(alike, alike.values(), tables=tables)
        return outcomes

    async def call(self, name: str, call: Call) -> str:
        """Returns `ok`, or the name of the runtime's error."""
        began, time, error = CallBegan(name), trio.current_time(), None
        self._tell_monitors(began)
        try:
            await call()
        except AgentError as refusal:
            error = refusal
        self.publish(CallEnded(name, error, trio.current_time() - time, began))
        return "ok" if error is None else type(error).__name__

    async def spawn_idle(self, name: str, *, cold: bool = False) -> Agent:
        """Set-up: a child of root that has finished one turn."""
        agent = await self._root.spawn(name, "first task")
        await self._settle()
        if any(ended.agent == agent for ended in self.events.of(TurnEnded)):
            self._tell_monitors(Rested())  # Another agent's wait is left to go on.
        else:
            await self.rest()
        if cold:
            obstacle = await self._root.unload(agent)
            assert obstacle is None, f"{agent} {obstacle}"
        return agent

    async def rest(self) -> None:
        """Wait until nothing more happens, outlasting every sleep and timeout."""
        for _ in range(MAX_TIMERS):
            await self._settle()
            if (seconds := _next_timer()) is None:
                self._tell_monitors(Rested())
                return
            await trio.sleep(seconds)
        raise Refused(
            f"The runtime is not at rest after {MAX_TIMERS:,} timers: something sleeps or waits "
            "again and again. End its loop, or interrupt its turn."
        )

    async def _settle(self) -> None:
        """Wait until every task is blocked, outlasting any stall or retry that a fault caused."""
        await trio.testing.wait_all_tasks_blocked()
        while self._unsettled:
            self._unsettled = False
            await trio.sleep(2 * STALL_SECONDS)
            await trio.testing.wait_all_tasks_blocked()

    async def check(self) -> Snapshot:
        """Come to rest, ask every actor and store for its state, and compare."""
        await self.rest()
        snapshot = await take_snapshot(self._root, self.disk, self.damaged)
        for invariant in self._invariants.values():
            invariant.at_rest(snapshot)
        return snapshot

    async def shut_down(self) -> None:
        """Check, then stop every Session as leaving `open_runtime` does."""
        await self.check()
        await stop_sessions(self._root.tree)
        hocket.writes(_WORLD)
        self._live = False

    def crash(self, *, power_may_fail: bool = True) -> None:
        """Kill the runtime in this step. The explorer picks how much unsynced data survives."""
        hocket.writes(_WORLD)
        if self._live:
            self.publish(Crashed())
            self._live, self.crashed = False, True
            self._kill()
            # If only the process dies, its unsynced data is still there for a later crash to lose.
            at_stake = power_may_fail and self.disk.has_unsynced_data
            if at_stake and hocket.choose((True, False), "the power fails"):
                self.disk.lose_power(
                    lambda size: hocket.choose((size, 0, size // 2), "unsynced bytes that survive"),
                    lambda kept: kept and hocket.choose((0, kept // 2), "of which read as zeros"),
                )
            # A dead process has no order in which its tasks unwind.
            if self._exploring is not None:
                self._exploring.close()

    def outage(
        self, operation: Operation, fault: Fault = Fault.TEAR, *, after: int = 0
    ) -> contextlib.AbstractContextManager[None]:
        """Every such operation has the fault, once so many have been let through.

        The runtime gives up on a write in the end, so give it a follow-up before the next `check`.
        """
        seen = itertools.count()

        def strikes(current: Operation) -> Fault | None:
            if current is not operation:
                return None
            hocket.writes("faults")
            return fault if next(seen) >= after else None

        return self._intercepting(strikes)

    @contextlib.contextmanager
    def traffic(self) -> Iterator[Counter[Operation]]:
        """Counts the store operations that begin within the block."""
        counts = Counter[Operation]()
        with self._intercepting(lambda operation: counts.update([operation])):
            yield counts

    @contextlib.contextmanager
    def _intercepting(self, strikes: Callable[[Operation], Fault | None]) -> Iterator[None]:
        before = self._outage
        self._outage = lambda operation: strikes(operation) or before(operation)
        hocket.writes("faults")
        try:
            yield
        finally:
            hocket.writes("faults")
            self._outage = before

    def remove_rollout(self, agent: Agent) -> None:
        hocket.writes(_WORLD)
        self.damaged.add(agent.thread)
        del self.disk.rollouts.files[agent.thread]

    def corrupt_rollout(self, agent: Agent) -> None:
        """Break a line other than the last, which no crash can do."""
        hocket.writes(_WORLD)
        self.damaged.add(agent.thread)
        self.disk.rollouts.append(agent.thread, b"garbage\n" * 2, True)

    def expect(self, subject: object, actual: object, expected: object) -> None:
        """Fails `matches-model` unless they are equal. For what the rules leave no choice in."""
        compared = Compared(subject, actual, expected)
        if actual != expected:
            hocket.note(compared)
        # Between boots too, but not among the tasks that a crash leaves to unwind.
        self._tell_monitors(compared, even_if_down=not self.crashed)

    def count(self, kind: type[Event], **fields: object) -> int:
        """How many such events there have been since the latest `explored` began."""
        if kind in (Started, Rested, CallBegan):
            raise Refused(f"{kind.__name__} goes only to invariants, and cannot be counted.")
        hocket.writes(_WORLD)
        return sum(
            all(_matches(getattr(event, name), wanted) for name, wanted in fields.items())
            for event in self.events.of(kind)
        )

    def publish(self, event: Event) -> None:
        # After a crash, tasks still unwind; what they do then never happened.
        if self._live:
            self.events.append(event)
        if isinstance(event, MailInTransit):  # For the state panel. A report has the `Post`.
            return
        if self._live:
            hocket.note(event)
        self._tell_monitors(event)

    def _tell_monitors(self, event: Event, *, even_if_down: bool = False) -> None:
        """By itself, for bookkeeping that would only clutter a report."""
        hocket.reads(_WORLD)
        if self._live or even_if_down:
            for position, method, _ in self._routes.of(type(event)):
                if (invariant := self._invariants.get(position)) is None:
                    continue
                try:
                    getattr(invariant, method)(event)
                except Violation:
                    raise
                except Exception as error:
                    # Raised within a turn, it would only make that turn errored.
                    invariant.fail(f"{method} raised {type(error).__name__}: {error}")

    @contextlib.contextmanager
    def _sabotaged(self, faults: Faults | None) -> Iterator[None]:
        hocket.writes("faults")
        self._saboteur = Saboteur(faults) if faults else None
        try:
            yield
        finally:
            hocket.writes("faults")
            self._saboteur = None

    def _inject(self, operation: Operation, thread: ThreadId | None) -> Fault | None:
        hocket.reads("faults")
        mishap = self._saboteur and self._saboteur.strike(operation)
        if not (mishap := mishap or self._outage(operation)):
            return None
        self.publish(FaultInjected(mishap, operation.label, thread))
        if isinstance(mishap, Fault):
            self._unsettled = True
            return mishap
        if mishap == CRASH:
            self.crash()
            return None
        self._dying = True
        return Fault.UNSYNCED if operation is Operation.ROLLOUT_APPEND else None

    def _leave(self) -> None:
        if (before := self._before_commit) is not None:
            self._before_commit = None
            for mail in self.disk.mail.unread()[len(before) :]:
                hocket.writes(("committed", mail.recipient, mail.id))
        if self._dying:
            self._dying = False
            self.crash()

    def _touch(self, operation: Operation, thread: ThreadId | None) -> None:
        hocket.reads(_WORLD)
        if not self._live:
            raise StoreError("the process is gone")
        declare_footprint(operation, thread)
        self._before_commit = self.disk.mail.unread() if operation is Operation.MAIL_PUT else None
