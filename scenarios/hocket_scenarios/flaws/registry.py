"""Flaws in who may exist or run, and in what is remembered about them."""

import attrs

from hocket_actors import Agent, Mail, RegisteredLimit, Status
from hocket_actors.config import Setup
from hocket_actors.protocols import delivery
from hocket_actors.registry import (
    RECOVERY_PERMIT,
    AwaitAdmission,
    Confirm,
    Entry,
    Lookup,
    Registry,
    Release,
    ReserveChild,
)
from hocket_actors.status import NOT_FOUND, PENDING_INIT
from hocket_actors.stores.rollout import History
from hocket_actors.tree import Tree
from hocket_scenarios.defining import flaw
from hocket_scenarios.flaws.reports import issues, pulls


def any_depth_will_do(tree: Tree, parent: Agent) -> None:
    pass


DEPTH_UNCHECKED = flaw(
    "depth-unchecked",
    "V1 agents take V2's path, which has no depth limit",
    urls=issues(32027, 46704, 30692) + pulls(20180),
    check_depth=any_depth_will_do,
)


class CountsOnlyTheCommitted(Registry):
    def check_count(self, agent: Agent) -> None:
        children = sum(entry.committed for entry in self.entries.values()) - 1
        if children >= self.config.max_registered:
            raise RegisteredLimit(f"no room for {agent}")


RESERVATIONS_UNCOUNTED = flaw(
    "reservations-uncounted",
    "The registered limit counts the agents that exist, and not those being spawned",
    registry=CountsOnlyTheCommitted,
)


async def check_and_hold_nothing(tree: Tree, agent: Agent, mail: Mail) -> Mail | None:
    delivery.dismiss(tree, agent, await delivery.admit(tree, agent))
    unlimited = attrs.evolve(tree, config=attrs.evolve(tree.config, max_running=None))
    return await delivery.deliver(unlimited, agent, mail)


class CountsEveryTurnThatStarts(Registry):
    def on_await_admission(self, message: AwaitAdmission) -> None:
        self.permits.setdefault(message.agent.thread, set()).add(RECOVERY_PERMIT)


COUNTED_AT_START = flaw(
    "counted-at-start",
    "The running limit is checked by the sender, but the count rises only when the turn starts",
    deliver=check_and_hold_nothing,
    registry=CountsEveryTurnThatStarts,
)


class OnlyAgentsHoldPaths(Registry):
    def add(self, entry: Entry) -> Entry:
        holder = self.paths.get(entry.agent.path)
        if holder and not self.entries[holder].committed:
            del self.paths[entry.agent.path]
        return super().add(entry)


PATH_UNRESERVED = flaw(
    "path-unreserved",
    "A path is taken only once its agent exists, so two spawns can both pass the check",
    registry=OnlyAgentsHoldPaths,
)


class FindsReservations(Registry):
    def on_lookup(self, message: Lookup) -> Entry:
        if message.target in self.paths:
            return self.entries[self.paths[message.target]]
        return super().on_lookup(message)


RESERVATION_RESOLVES = flaw(
    "reservation-resolves",
    "A path resolves as soon as it is reserved, although the spawn may yet fail",
    registry=FindsReservations,
)


class KeepsTheFirstSettings(Registry):
    def on_confirm(self, message: Confirm) -> Setup:
        super().on_confirm(message)
        return self.config.settings.setup(message.agent.role)


STALE_POLICY = flaw(
    "stale-policy",
    "A reload takes the role and the policy that the tree started with",
    registry=KeepsTheFirstSettings,
)


def as_if_new(history: History) -> Status:
    return PENDING_INIT


RELOAD_FORGETS_STATUS = flaw(
    "reload-forgets-status",
    "Every Session starts as pending_init, so a reloaded agent forgets that it had finished",
    urls=issues(39694, 34220),
    restored_status=as_if_new,
)


def only_sessions_have_a_status(entry: Entry) -> Status:
    return NOT_FOUND


EVICTION_ERASES_STATUS = flaw(
    "eviction-erases-status",
    "Status lives only in the Session, so an evicted agent is not found",
    urls=pulls(30154),
    cold_status=only_sessions_have_a_status,
)


class TakesTheRegistryForComplete(Registry):
    def on_reserve_child(self, message: ReserveChild) -> Entry:
        return attrs.evolve(super().on_reserve_child(message), unchecked=False)


NAME_GIVEN_AWAY = flaw(
    "name-given-away",
    "A spawn takes any path that is not registered, even that of an agent that a resume left out",
    registry=TakesTheRegistryForComplete,
)


class AdmitsEveryRecovery(Registry):
    def on_await_admission(self, message: AwaitAdmission) -> None:
        pass


RECOVERY_UNLIMITED = flaw(
    "recovery-unlimited",
    "A turn for mail that a load found has no sender to refuse, and so escapes `max_running`",
    registry=AdmitsEveryRecovery,
)


class KeepsEmptyFamilies(Registry):
    def on_release(self, message: Release) -> tuple[Agent, ...]:
        below = super().on_release(message)
        self.children.setdefault(message.agent.parent, {})
        return below


REMEMBERS_THE_CLOSED = flaw(
    "remembers-the-closed",
    "A table keeps an empty entry for each agent that ever had a child",
    registry=KeepsEmptyFamilies,
)


class IgnoresCloses(Registry):
    def check_not_closing(self, agent: Agent) -> None:
        pass


RESUMED_INTO_A_CLOSE = flaw(
    "resumed-into-a-close",
    "An agent is resumed while the close of its namesake is about to take its descendants",
    registry=IgnoresCloses,
)


class NeverSure(Registry):
    def on_reserve_child(self, message: ReserveChild) -> Entry:
        return attrs.evolve(super().on_reserve_child(message), unchecked=True)


SIBLINGS_ALWAYS_LISTED = flaw(
    "siblings-always-listed",
    "Every spawn looks for a namesake in the graph, so its cost grows with its siblings",
    registry=NeverSure,
)
