"""The Registry: which agents exist, under which paths, and how many may exist or run."""

from collections.abc import Iterator

import attrs
from sortedcontainers import SortedDict

from hocket_actors import events
from hocket_actors.actor import Actor, Later, Message
from hocket_actors.config import Config, Settings, Setup
from hocket_actors.errors import (
    AlreadyRegistered,
    DepthLimit,
    InvalidRequest,
    OutcomeUnknown,
    RegisteredLimit,
    RunningLimit,
    UnknownAgent,
    UnknownRole,
)
from hocket_actors.identity import Agent, AgentPath, ThreadId, Version
from hocket_actors.status import PENDING_INIT, Status

RECOVERY_PERMIT = 0
"""The permit of a turn that no sender asked for: its mail was found by a load."""

# It follows "/" and precedes every other character of a name.
_AFTER_SLASH = "0"


@attrs.frozen(repr=False)
class Entry:
    agent: Agent
    committed: bool = False
    loaded: bool = False
    last_status: Status = PENDING_INIT
    """As of when the agent was resumed or last unloaded."""
    unchecked: bool = False
    """Of a spawn's reservation: an Open agent that is not registered may have this path."""

    def __repr__(self) -> str:
        return f"Entry({self.agent})"


@attrs.frozen
class Lookup(Message["Registry", Entry]):
    """Find a committed agent by path or ThreadId."""

    target: str


@attrs.frozen
class Confirm(Message["Registry", Setup]):
    """Check that the agent, or its reservation, is still there, and get its current setup."""

    agent: Agent


@attrs.frozen
class ReserveChild(Message["Registry", Entry]):
    """Reserve a path and a new ThreadId. A retry gets the committed entry instead."""

    path: AgentPath
    parent: Agent = attrs.field(repr=False)
    role: str = attrs.field(repr=False)
    request_id: str | None = attrs.field(repr=False)


@attrs.frozen
class ReserveStored(Message["Registry", Entry]):
    """Reserve the identity that a rollout names, unless it is registered as cold."""

    agent: Agent
    under: Agent | None = attrs.field(repr=False)
    """The ancestor that it comes back with, which must not have been closed meanwhile."""
    status: Status = attrs.field(default=PENDING_INIT, repr=False)


@attrs.frozen
class Restore(Message["Registry", None]):
    """Register a stored agent as cold (T4)."""

    agent: Agent
    status: Status
    under: Agent = attrs.field(repr=False)


@attrs.frozen
class MarkIncomplete(Message["Registry", None]):
    """A resume has skipped an agent, so a path that looks free may not be."""


@attrs.frozen
class CountResumes(Message["Registry", None]):
    """The same holds while a resume is under way."""

    change: int


@attrs.frozen
class MarkLoaded(Message["Registry", None]):
    """Also commits a reservation."""

    agent: Agent


@attrs.frozen
class MarkCold(Message["Registry", None]):
    agent: Agent
    status: Status


@attrs.frozen
class Release(Message["Registry", tuple[Agent, ...]]):
    """Forget an agent or a reservation."""

    agent: Agent
    cascade: bool = attrs.field(default=False, repr=False)
    """Reply with those next below it, reserved ones too, which the caller must then release."""


@attrs.frozen
class AwaitChange(Message["Registry", None]):
    """Reply once the entry is no longer this one."""

    entry: Entry


@attrs.frozen
class ListEntries(Message["Registry", tuple[Entry, ...]]):
    """The entries at and below a path, reservations too, in path order."""

    prefix: AgentPath


@attrs.frozen
class Admit(Message["Registry", int]):
    """Get a permit to run. An agent counts as running while it has any."""

    agent: Agent


@attrs.frozen
class AwaitAdmission(Message["Registry", None]):
    """Get `RECOVERY_PERMIT`. There is no sender to refuse, so this waits."""

    agent: Agent


@attrs.frozen
class Dismiss(Message["Registry", None]):
    agent: Agent
    permits: tuple[int, ...]


@attrs.frozen
class ListRunning(Message["Registry", tuple[ThreadId, ...]]):
    pass


@attrs.frozen
class Configure(Message["Registry", None]):
    settings: Settings = attrs.field(repr=False)


class Registry(Actor):
    def __init__(self, config: Config, publish: events.Observer, epoch: int) -> None:
        super().__init__("Registry")
        self.config = config
        self.publish = publish
        self.settings = config.settings
        self.epoch = epoch
        self.threads_created = 0
        self.entries: dict[str, Entry] = {}
        self.paths: SortedDict[str, ThreadId] = SortedDict()
        self.children: dict[ThreadId | None, dict[ThreadId, Agent]] = {}
        # Each is handed to one close alone: two that shared them could wait for each other.
        self.doomed: dict[ThreadId, AgentPath] = {}
        self.incomplete = False
        self.resumes = 0
        self.counted = 0
        self.permits: dict[ThreadId, set[int]] = {}
        self.permits_issued = RECOVERY_PERMIT

    def on_lookup(self, message: Lookup) -> Entry:
        entry = self.entries.get(self.paths.get(message.target, message.target))
        if entry is None or not entry.committed:
            raise UnknownAgent(f"no agent is registered as {message.target}", target=message.target)
        return entry

    def on_confirm(self, message: Confirm) -> Setup:
        agent = self.require(message.agent).agent
        try:
            return self.settings.setup(agent.role)
        except InvalidRequest as error:
            raise UnknownRole(f"{agent} cannot be loaded: {error}") from None

    def on_reserve_child(self, message: ReserveChild) -> Entry:
        parent = message.parent
        self.require_parent(parent)
        if message.request_id is not None and message.path in self.paths:
            earlier = self.entries[self.paths[message.path]]
            if earlier.agent.request_id == message.request_id:
                if not earlier.committed:
                    raise OutcomeUnknown(f"{message.path} is still being spawned")
                return earlier
        agent = self.new_child(message)
        self.check_count(agent)
        return self.add(Entry(agent, unchecked=self.incomplete or self.resumes > 0))

    def new_child(self, message: ReserveChild) -> Agent:
        parent = message.parent
        self.settings.setup(message.role)
        self.threads_created += 1
        return Agent(
            ThreadId(f"t{self.epoch}-{self.threads_created}"),
            message.path,
            parent.thread,
            parent.depth + 1,
            message.role,
            parent.version,
            message.request_id,
        )

    def on_reserve_stored(self, message: ReserveStored) -> Entry:
        agent = message.agent
        if message.under is not None:
            self.require_parent(message.under)
        if agent.thread in self.entries:
            # The caller holds the thread's gate, so this is a cold entry and not a rival's.
            return self.entries[agent.thread]
        if agent.parent in self.entries:
            agent = attrs.evolve(agent, depth=self.entries[agent.parent].agent.depth + 1)
        if _is_counted(agent) and agent.depth > self.config.max_depth:
            raise DepthLimit(f"{agent} is too deep: max_depth is {self.config.max_depth}")
        self.check_count(agent)
        self.check_not_closing(agent)
        return self.add(Entry(agent, last_status=message.status))

    def on_restore(self, message: Restore) -> None:
        self.require_parent(message.under)
        if message.agent.thread not in self.entries:
            self.check_not_closing(message.agent)
            self.add(Entry(message.agent, committed=True, last_status=message.status))
            self.publish(events.Registered(message.agent))

    def on_mark_incomplete(self, message: MarkIncomplete) -> None:
        self.incomplete = True

    def on_count_resumes(self, message: CountResumes) -> None:
        self.resumes += message.change

    def on_mark_loaded(self, message: MarkLoaded) -> None:
        entry = self.require(message.agent)
        self.update(Entry(entry.agent, True, True, entry.last_status))
        if not entry.committed:
            self.publish(events.Registered(entry.agent))

    def on_mark_cold(self, message: MarkCold) -> None:
        entry = self.require(message.agent)
        self.update(Entry(entry.agent, entry.committed, False, message.status))

    def on_release(self, message: Release) -> tuple[Agent, ...]:
        agent = message.agent
        thread = agent.thread
        if entry := self.entries.pop(thread, None):
            agent = entry.agent
            del self.paths[agent.path]
            del self.children[agent.parent][thread]
            if not self.children[agent.parent]:
                del self.children[agent.parent]
            self.doomed.pop(thread, None)
            self.counted -= _is_counted(agent)
            self.wake(thread)
            if entry.committed:
                self.publish(events.Unregistered(agent))
        if not message.cascade:
            return ()
        below = self.children.get(thread, {}) | self.next_below(agent.path)
        handed = tuple(one for one in below.values() if one.thread not in self.doomed)
        self.doomed.update((one.thread, one.path) for one in handed)
        return handed

    def next_below(self, path: AgentPath) -> dict[ThreadId, Agent]:
        """By path, which also finds one that was resumed by id while its parent stayed closed."""
        found: dict[ThreadId, Agent] = {}
        start = f"{path}/"
        # If the path has a new holder, what is below it is that agent's.
        while path not in self.paths and (top := next(self.paths_in(start, path), None)):
            found[self.paths[top]] = self.entries[self.paths[top]].agent
            start = top + _AFTER_SLASH
        return found

    def paths_in(self, start: str, subtree: AgentPath) -> Iterator[str]:
        return self.paths.irange(start, subtree + _AFTER_SLASH, inclusive=(True, False))

    def on_await_change(self, message: AwaitChange) -> Later | None:
        thread = message.entry.agent.thread
        return self.park(thread) if self.entries.get(thread) is message.entry else None

    def on_list_entries(self, message: ListEntries) -> tuple[Entry, ...]:
        paths = self.paths_in(message.prefix, message.prefix)
        return tuple(self.entries[self.paths[path]] for path in paths)

    def on_admit(self, message: Admit) -> int:
        if not self.may_run(message.agent):
            raise RunningLimit(
                f"{message.agent} cannot start a turn: max_running is {self.config.max_running}"
            )
        self.permits_issued += 1
        self.permits.setdefault(message.agent.thread, set()).add(self.permits_issued)
        self.wake(AwaitAdmission)
        return self.permits_issued

    def on_await_admission(self, message: AwaitAdmission) -> Later | None:
        if not self.may_run(message.agent):
            return self.park(AwaitAdmission)
        self.permits.setdefault(message.agent.thread, set()).add(RECOVERY_PERMIT)
        return None

    def on_dismiss(self, message: Dismiss) -> None:
        thread = message.agent.thread
        if left := self.permits.pop(thread, set()).difference(message.permits):
            self.permits[thread] = left
        else:
            self.wake(AwaitAdmission)

    def on_list_running(self, message: ListRunning) -> tuple[ThreadId, ...]:
        return tuple(self.permits)

    def on_configure(self, message: Configure) -> None:
        self.settings = message.settings
        self.publish(events.Configured(message.settings))

    def may_run(self, agent: Agent) -> bool:
        limit = self.config.max_running
        return limit is None or agent.thread in self.permits or len(self.permits) < limit

    def check_count(self, agent: Agent) -> None:
        if _is_counted(agent) and self.counted >= self.config.max_registered:
            raise RegisteredLimit(
                f"no room for {agent}: max_registered is {self.config.max_registered}; "
                "close an agent first"
            )

    def check_not_closing(self, agent: Agent) -> None:
        """It would come back with descendants that the close of a namesake is about to take."""
        if any(path.startswith(f"{agent.path}/") for path in self.doomed.values()):
            raise AlreadyRegistered(f"the agents below {agent.path} are still being closed")

    def require(self, agent: Agent) -> Entry:
        if agent.thread not in self.entries:
            raise UnknownAgent(f"{agent} has been closed", target=agent.thread)
        return self.entries[agent.thread]

    def require_parent(self, agent: Agent) -> None:
        """One that a resume has only reserved may yet be released, with no cascade."""
        if not self.require(agent).committed:
            raise UnknownAgent(f"{agent} has been closed", target=agent.thread)

    def add(self, entry: Entry) -> Entry:
        agent = entry.agent
        if agent.path in self.paths:
            raise AlreadyRegistered(
                f"{agent.path} is taken by {self.paths[agent.path]}: follow it up, or close it"
            )
        self.entries[agent.thread] = entry
        self.paths[agent.path] = agent.thread
        self.children.setdefault(agent.parent, {})[agent.thread] = agent
        self.counted += _is_counted(agent)
        return entry

    def update(self, entry: Entry) -> None:
        self.entries[entry.agent.thread] = entry
        self.wake(entry.agent.thread)


def _is_counted(agent: Agent) -> bool:
    return agent.version is Version.V1 and agent.parent is not None
