"""Flaws in how a victim is judged, stopped and removed."""

import contextlib

from hocket_actors import State, StoreError
from hocket_actors.actor import Later
from hocket_actors.events import Cause
from hocket_actors.mailbox import Peek
from hocket_actors.protocols import eviction
from hocket_actors.residency import Claim, Condemn, Reserve, Residency, Spare
from hocket_actors.session import GetStatus, Save, Stop
from hocket_actors.thread_manager import Remove, ThreadManager
from hocket_actors.tree import Tree
from hocket_actors.worker import Worker
from hocket_scenarios.defining import flaw
from hocket_scenarios.flaws.reports import issues, pulls


async def any_mail_blocks(tree: Tree, victim: Claim) -> str | None:
    if await tree.mailbox.ask(Peek(victim.agent)):
        return "has unread mail"
    return await eviction.find_obstacle(tree, victim)


MAIL_PINS_RESIDENT = flaw(
    "mail-pins-resident",
    "Queue-only mail holds an idle agent in memory, even under the policy `parks`",
    urls=issues(32353, 34518, 39694, 44351),
    find_obstacle=any_mail_blocks,
)


async def only_status_blocks(tree: Tree, victim: Claim) -> str | None:
    assert victim.session is not None
    status = await victim.session.ask(GetStatus())
    return None if status.is_evictable else f"is {status.state}"


MAILBOX_UNCHECKED = flaw(
    "mailbox-unchecked",
    "Eviction looks at its victim's status and not at its mail",
    find_obstacle=only_status_blocks,
)


async def only_final_agents_go(tree: Tree, victim: Claim) -> str | None:
    assert victim.session is not None
    if (await victim.session.ask(GetStatus())).state is State.INTERRUPTED:
        return "is interrupted"
    return await eviction.find_obstacle(tree, victim)


INTERRUPTED_STAYS = flaw(
    "interrupted-stays",
    "Only agents with a final status are evicted, so an interrupted one keeps its slot",
    urls=pulls(26997),
    find_obstacle=only_final_agents_go,
)


class SavesIfItCan(Worker):
    async def on_save(self, message: Save) -> None:
        with contextlib.suppress(StoreError):
            await super().on_save(message)


SAVE_ERROR_IGNORED = flaw(
    "save-error-ignored",
    "An eviction goes on after its victim's rollout could not be saved",
    worker=SavesIfItCan,
)


async def remove_in_the_background(tree: Tree, claim: Claim, cause: Cause) -> None:
    if claim.session is not None:
        await claim.session.ask(Stop(cause))
        tree.nursery.start_soon(tree.threads.ask, Remove(claim.agent, claim.session), name="remove")


class RemovesById(ThreadManager):
    def on_remove(self, message: Remove) -> None:
        self.sessions.pop(message.agent.thread, None)


REMOVE_BY_ID = flaw(
    "remove-by-id",
    "A stopped Session is removed later and by its ThreadId, which may name a newer one by then",
    shut_down=remove_in_the_background,
    thread_manager=RemovesById,
)


class NeverReprieves(Residency):
    def on_condemn(self, message: Condemn) -> bool:
        return True


LATE_EVICTION = flaw(
    "late-eviction",
    "A victim that was stuck is evicted in the end, although its load was refused long before",
    residency=NeverReprieves,
)


class GivesUpOnTheCondemned(Residency):
    def on_reserve(self, message: Reserve) -> Claim | Later | None:
        self.condemned.clear()
        return super().on_reserve(message)


REFUSED_TOO_LATE = flaw(
    "refused-too-late",
    "A load gives up on a victim that is already being stopped, so it evicts and is refused too",
    residency=GivesUpOnTheCondemned,
)


class TellsNobody(Residency):
    def on_spare(self, message: Spare) -> None:
        thread = message.claim.agent.thread
        waiting = self.unpark(thread)
        super().on_spare(message)
        for self.current in waiting:
            self.park(thread)


SPARED_IN_SILENCE = flaw(
    "spared-in-silence",
    "An eviction that is called off frees the gate, and does not wake those who wait at it",
    residency=TellsNobody,
)
