"""What every actor and store holds when the runtime is at rest."""

from collections import deque
from collections.abc import Collection, Mapping
from operator import attrgetter

import attrs

from hocket_actors import History, Mail, MemoryDisk, Runtime, Status, StoreError, ThreadId
from hocket_actors.actor import Actor
from hocket_actors.identity import ROOT_PATH
from hocket_actors.mailbox import ListUnread
from hocket_actors.registry import Entry, ListEntries, ListRunning
from hocket_actors.residency import GetOccupancy, Occupancy
from hocket_actors.stores.rollout import decode
from hocket_actors.stores.storage import Edge
from hocket_actors.thread_manager import ListSessions


@attrs.frozen
class Snapshot:
    """What every actor and store holds when the runtime is at rest."""

    entries: Mapping[ThreadId, Entry]
    permits: Collection[ThreadId]
    occupancy: Occupancy
    sessions: Collection[ThreadId]
    statuses: Mapping[ThreadId, Status]
    """Of each entry, as a caller would be told."""
    unread: Mapping[ThreadId, tuple[Mail, ...]]
    """As the Mailbox tells it."""
    stored_mail: list[Mail]
    """As the mail table holds it."""
    edges: list[Edge]
    histories: Mapping[ThreadId, History]
    unreadable: Mapping[ThreadId, StoreError]
    damaged: Collection[ThreadId]
    """Threads whose rollout the scenario itself broke or removed."""
    tasks: Collection[str]
    """The names of the runtime's tasks."""


async def take_snapshot(root: Runtime, disk: MemoryDisk, damaged: Collection[ThreadId]) -> Snapshot:
    tree = root.tree
    entries = {e.agent.thread: e for e in await tree.registry.ask(ListEntries(ROOT_PATH))}
    histories, unreadable = {}, {}
    for thread in disk.rollouts.threads():
        try:
            histories[thread] = decode(thread, disk.rollouts.read(thread))
        except StoreError as error:
            unreadable[thread] = error
    return Snapshot(
        entries,
        await tree.registry.ask(ListRunning()),
        await tree.residency.ask(GetOccupancy()),
        tuple(await tree.threads.ask(ListSessions())),
        {thread: await root.status(thread) for thread in entries},
        await tree.mailbox.ask(ListUnread()),
        disk.mail.unread(),
        disk.edges.all(),
        histories,
        unreadable,
        damaged,
        [task.name for task in sorted(tree.nursery.child_tasks, key=attrgetter("name"))],
    )


def held_by(root: Runtime) -> dict[str, int]:
    """How many entries each collection of each actor has, those of nested ones included."""
    frames = (getattr(task.coro, "cr_frame", None) for task in root.tree.nursery.child_tasks)
    owners = (frame.f_locals.get("self") for frame in frames if frame)
    return {
        f"{actor.address}.{name}": entries
        for actor in sorted((one for one in owners if isinstance(one, Actor)), key=_name)
        for name, value in vars(actor).items()
        if (entries := _entries(value))
    }


def _name(actor: Actor) -> str:
    return actor.address.name


def _entries(value: object) -> int:
    if not isinstance(value, dict | list | set | tuple | deque):
        return 0
    return len(value) + sum(map(_entries, value.values() if isinstance(value, dict) else value))
