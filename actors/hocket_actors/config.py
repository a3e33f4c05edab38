"""Limits, roles and policies."""

from collections.abc import Callable, Iterable
from typing import Literal

import attrs
from attrs.validators import deep_mapping, ge, gt, in_, instance_of, is_callable, optional

from hocket_actors.errors import InvalidRequest
from hocket_actors.identity import Agent, Version


@attrs.frozen
class Role:
    """What an agent is told, and may use. `spawn` picks one by its name in `Settings`."""

    prompt: str = ""
    tools: tuple[str, ...] = ()


@attrs.frozen
class Policy:
    """The runtime hands these to each step and does not interpret them."""

    approval: str = "on-request"
    reviewer: str = "user"
    cwd: str = "."
    permissions: str = "read-only"


@attrs.frozen
class Setup:
    """What a Session works with: its role as defined, and the policy, when it was loaded."""

    role: Role
    policy: Policy


@attrs.frozen
class Settings:
    """The part of the configuration that may change while the runtime is open."""

    roles: dict[str, Role] = attrs.field(
        factory=lambda: {"default": Role()},
        validator=deep_mapping(instance_of(str), instance_of(Role), instance_of(dict)),
    )
    policy: Policy = attrs.field(default=Policy(), validator=instance_of(Policy))

    def setup(self, role: str) -> Setup:
        if role != "default" and role not in self.roles:
            raise InvalidRequest(f"unknown role {role!r}; the roles are {sorted(self.roles)}")
        return Setup(self.roles.get(role, Role()), self.policy)


class Residents(list[Agent]):
    """The agents that hold a slot and are not on their way out, least recently used first."""

    def __init__(self, agents: Iterable[Agent], heir: Agent) -> None:
        super().__init__(agents)
        self.heir = heir
        """Who wants the slot."""


VictimOrder = Callable[[Residents], Iterable[Agent]]
"""The order in which to try evicting the residents."""


def least_recently_used(residents: list[Agent]) -> Iterable[Agent]:
    return residents


@attrs.frozen(kw_only=True)
class Config:
    """The limits and policies with which a tree is opened."""

    version: Version = attrs.field(default=Version.V2, converter=Version)
    """Of a new tree. A resumed tree keeps its own, and children inherit."""
    capacity: int = attrs.field(default=3, validator=ge(1))
    """V2 agents in memory at once, root aside."""
    max_running: int | None = attrs.field(default=None, validator=optional(ge(1)))
    """V2 agents in a turn at once, root aside. By default only `capacity` bounds them."""
    max_registered: int = attrs.field(default=6, validator=ge(0))
    """V1 agents that are not closed, root aside."""
    max_depth: int = attrs.field(default=1, validator=ge(0))
    """Of V1 agents; root is at 0."""
    idle_mail: Literal["blocks", "parks"] = attrs.field(
        default="blocks", validator=in_(("blocks", "parks"))
    )
    """Whether queue-only mail loads its agent and holds it in memory (`blocks`) or does neither."""
    victim_order: VictimOrder = attrs.field(default=least_recently_used, validator=is_callable())
    patience: float = attrs.field(default=30.0, validator=gt(0))
    """Seconds until a caller is told that the outcome is unknown. An eviction gets a third."""
    settings: Settings = attrs.field(default=Settings(), validator=instance_of(Settings))

    def limits_running(self, agent: Agent) -> bool:
        return self.max_running is not None and agent.takes_slot
