"""The public names, which are imported from `hocket_actors`."""

from hocket_actors.codex import DESIGNS
from hocket_actors.config import Config, Policy, Residents, Role, Settings
from hocket_actors.design import DESIGN, Design
from hocket_actors.errors import (
    AgentError,
    AlreadyRegistered,
    CorruptRollout,
    DepthLimit,
    EdgeCycle,
    FolderInUse,
    InvalidRequest,
    LimitReached,
    MissingRollout,
    NewerFormat,
    NoSlot,
    NotV2History,
    OutcomeUnknown,
    RegisteredLimit,
    RunningLimit,
    StaleStep,
    Stopped,
    StoreError,
    UnknownAgent,
    UnknownRole,
)
from hocket_actors.handle import Handle
from hocket_actors.identity import Agent, AgentPath, ThreadId, Version
from hocket_actors.mail import Mail, MailKind
from hocket_actors.protocols.resuming import Resumed, Skip
from hocket_actors.protocols.watching import Listing
from hocket_actors.runtime import Runtime, open_runtime
from hocket_actors.status import State, Status
from hocket_actors.stores.memory import MemoryDisk
from hocket_actors.stores.rollout import History
from hocket_actors.turn import Behaviour, Step, Turn

__all__ = [
    "DESIGN",
    "DESIGNS",
    "Agent",
    "AgentError",
    "AgentPath",
    "AlreadyRegistered",
    "Behaviour",
    "Config",
    "CorruptRollout",
    "DepthLimit",
    "Design",
    "EdgeCycle",
    "FolderInUse",
    "Handle",
    "History",
    "InvalidRequest",
    "LimitReached",
    "Listing",
    "Mail",
    "MailKind",
    "MemoryDisk",
    "MissingRollout",
    "NewerFormat",
    "NoSlot",
    "NotV2History",
    "OutcomeUnknown",
    "Policy",
    "RegisteredLimit",
    "Residents",
    "Resumed",
    "Role",
    "RunningLimit",
    "Runtime",
    "Settings",
    "Skip",
    "StaleStep",
    "State",
    "Status",
    "Step",
    "Stopped",
    "StoreError",
    "ThreadId",
    "Turn",
    "UnknownAgent",
    "UnknownRole",
    "Version",
    "open_runtime",
]
