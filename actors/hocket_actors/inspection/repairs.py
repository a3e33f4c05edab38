"""The repairs. Each holds the folder's lock, and none changes a rollout."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import attrs
import trio

from hocket_actors.errors import AlreadyRegistered, InvalidRequest, MissingRollout, StoreError
from hocket_actors.identity import ThreadId, parse_thread_id
from hocket_actors.inspection.backups import remember_read_mail
from hocket_actors.inspection.checks import check
from hocket_actors.inspection.survey import Survey, require_runtime_folder, take_survey
from hocket_actors.stores.disk import DiskStorage, open_disk_storage
from hocket_actors.stores.graph_store import AgentGraphStore
from hocket_actors.stores.sqlite import Database, SqliteMail
from hocket_actors.stores.storage import Edge, EdgeStatus, Operation
from hocket_actors.stores.thread_store import ThreadStore


async def reindex(folder: Path) -> tuple[int, dict[ThreadId, StoreError]]:
    """F4. Returns how many rollouts were indexed, and those that could not be read."""
    async with _locked(folder) as storage:
        store = ThreadStore(storage)
        unreadable = await store.rebuild_index()
        return len(await store.threads()) - len(unreadable), unreadable


async def adopt(folder: Path, threads: Sequence[str], status: EdgeStatus) -> list[Edge]:
    """T5: put each orphan under the parent that its rollout names. One refusal stops them all."""
    orphans = dict.fromkeys(map(parse_thread_id, threads))
    async with _locked(folder) as storage:
        survey = await trio.to_thread.run_sync(take_survey, folder)
        if reason := survey.unavailable.get("graph"):
            raise StoreError(reason)
        edges = {thread: _edge_for(survey, thread, status) for thread in orphans}
        known = check(survey)
        for finding in check(attrs.evolve(survey, edges=survey.edges | edges)):
            if finding.kind == "duplicate-path" and finding not in known:
                raise AlreadyRegistered(f"{finding.thread}: {finding.message}; try --closed")
            if finding.kind == "edge-cycle" and finding not in known:
                raise InvalidRequest(f"{finding.thread}: {finding.message}")
        for edge in edges.values():
            await AgentGraphStore(storage).upsert(edge.parent, edge.child, edge.status)
        return list(edges.values())


async def recreate(folder: Path) -> list[str]:
    """Start another graph or mail database where one is missing. Returns the files' names."""
    async with _locked(folder) as storage:
        made = []
        for operation, database in [
            (Operation.GRAPH_PUT, storage.edges),
            (Operation.MAIL_PUT, storage.mail),
        ]:
            if database.is_missing:
                await storage.run(operation, None, _start_again, storage, database)
                made.append(database.path.name)
        return made


def _start_again(storage: DiskStorage, lost: Database) -> None:
    draft = type(lost)(lost.path.with_suffix(".draft"))
    draft.delete()
    with contextlib.closing(draft):
        draft.connect(create=True)
        if isinstance(draft, SqliteMail):
            remember_read_mail(storage, draft)
    lost.delete()
    draft.path.replace(lost.path)


def _edge_for(survey: Survey, thread: ThreadId, status: EdgeStatus) -> Edge:
    if thread in survey.unreadable:
        raise StoreError(survey.unreadable[thread])
    if thread not in survey.rollouts:
        raise MissingRollout(f"{thread} has no rollout")
    parent = survey.rollouts[thread].summary.agent.parent
    if parent is None:
        raise InvalidRequest(f"{thread} is the root, which needs no edge")
    if edge := survey.edges.get(thread):
        raise InvalidRequest(f"{thread} is no orphan: its edge from {edge.parent} is {edge.status}")
    if not survey.exists(parent):
        raise MissingRollout(f"{parent}, the parent of {thread}, has no rollout")
    return Edge(parent, thread, status)


@contextlib.asynccontextmanager
async def _locked(folder: Path) -> AsyncIterator[DiskStorage]:
    require_runtime_folder(folder)
    async with open_disk_storage(folder) as storage:
        yield storage
