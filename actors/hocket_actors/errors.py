"""Every way in which the runtime refuses or fails an operation."""

from collections.abc import Mapping


class AgentError(Exception):
    """Base of all errors that the runtime raises on purpose."""


class InvalidRequest(AgentError, ValueError):
    """Bad input. Nothing was changed."""


class UnknownAgent(AgentError):
    """No registered agent has `target` as its path or ThreadId."""

    def __init__(self, *args: object, target: str = "") -> None:
        super().__init__(*args)
        self.target = target


class UnknownRole(UnknownAgent, InvalidRequest):
    """The agent's role is no longer defined, so it cannot be loaded until it is again."""


class AlreadyRegistered(AgentError):
    """The path or ThreadId belongs to another agent or reservation."""


class NotV2History(AgentError):
    """The agent is cold and its history is V1, so only `resume` can load it."""


class LimitReached(AgentError):
    """Base of the four limits. None of them queues the request."""


class DepthLimit(LimitReached):
    """A V1 agent would be deeper than `Config.max_depth`."""


class RegisteredLimit(LimitReached):
    """There would be more V1 agents than `Config.max_registered`."""


class RunningLimit(LimitReached):
    """More V2 agents would be running than `Config.max_running`."""


class NoSlot(LimitReached):
    """Every slot is taken. `obstacles` says, by path, why each holder cannot go."""

    def __init__(self, path: str, obstacles: Mapping[str, str]) -> None:
        super().__init__(path, obstacles)
        self.path = path
        self.obstacles = obstacles

    def __str__(self) -> str:
        reasons = "; ".join(f"{holder} {reason}" for holder, reason in self.obstacles.items())
        return f"no slot for {self.path}: {reasons}"


class OutcomeUnknown(AgentError):
    """The operation is taking too long and may still take effect. Retry with its request id."""


class StaleStep(AgentError):
    """The turn or step that this call belongs to is over."""


class Stopped(AgentError):
    """The Session, or the whole runtime, has shut down."""


class StoreError(AgentError):
    """A store could not be read or written."""


class MissingRollout(StoreError):
    """The thread has no rollout."""


class CorruptRollout(StoreError):
    """A rollout is damaged in some other way than by a write that a crash cut short."""


class NewerFormat(StoreError):
    """A later release of Hocket wrote this data."""


class FolderInUse(StoreError):
    """Another runtime holds the folder's lock."""


class EdgeCycle(AgentError):
    """The edge would make an agent its own ancestor."""
