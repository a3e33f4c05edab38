"""Who an agent is: its ThreadId, its path, and what is fixed when it is created."""

import enum
import re
from typing import NewType

import attrs

from hocket_actors.errors import InvalidRequest

ThreadId = NewType("ThreadId", str)
"""`t3-12` is the twelfth thread created since its folder was opened for the third time."""

AgentPath = NewType("AgentPath", str)

ROOT_THREAD = ThreadId("t0-0")
ROOT_PATH = AgentPath("/root")

# No name has a hyphen, so no reference is both an id and a path.
_THREAD_ID = re.compile(r"t[0-9]{1,18}-[0-9]{1,18}")
_NAME = re.compile(r"[a-z0-9_]+")


class Version(enum.StrEnum):
    """V1 agents stay loaded until closed. V2 agents share slots and are reloaded on demand."""

    V1 = "v1"
    V2 = "v2"


@attrs.frozen(repr=False)
class Agent:
    """One agent's identity, which never changes. Any call takes it as a target."""

    thread: ThreadId
    path: AgentPath
    parent: ThreadId | None = None
    depth: int = 0
    role: str = "default"
    # An old rollout names no version.
    version: Version = Version.V1
    request_id: str | None = None

    @property
    def takes_slot(self) -> bool:
        return self.version is Version.V2 and self.parent is not None

    def __repr__(self) -> str:
        return self.path


def unnamed(thread: ThreadId, parent: ThreadId | None = None) -> Agent:
    """Stands for an agent whose rollout, and so whose path, has not been read."""
    return Agent(thread, AgentPath(thread), parent)


def is_thread_id(text: str) -> bool:
    return _THREAD_ID.fullmatch(text) is not None


def parse_thread_id(text: str) -> ThreadId:
    if not is_thread_id(text):
        raise InvalidRequest(f"{text[:80]!r} is not a ThreadId, such as 't1-2'")
    return ThreadId(text)


def epoch_of(thread: ThreadId) -> int:
    return int(thread[1:].partition("-")[0])


def join_path(parent: AgentPath, name: str) -> AgentPath:
    _check_name(name)
    return AgentPath(f"{parent}/{name}")


def resolve_path(base: AgentPath, reference: str) -> AgentPath:
    """A reference with a leading slash is absolute; any other is below `base`."""
    if reference == ROOT_PATH:
        return ROOT_PATH
    if reference.startswith("/"):
        if not reference.startswith("/root/"):
            raise InvalidRequest(f"the absolute path {reference[:80]!r} is not under /root")
        base, reference = ROOT_PATH, reference.removeprefix("/root/")
    for name in reference.split("/"):
        _check_name(name)
    return AgentPath(f"{base}/{reference}")


def _check_name(name: str) -> None:
    if not isinstance(name, str):
        raise InvalidRequest(f"an agent's name is a string, not a {type(name).__name__}")
    if name == "root" or not _NAME.fullmatch(name):
        raise InvalidRequest(
            f"{name[:80]!r} is not an agent name: use a-z, 0-9 and _, and not 'root'"
        )
