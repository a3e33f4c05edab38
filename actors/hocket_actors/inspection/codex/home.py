"""Reads a Codex home: its rollouts, and a private copy of its state database."""

import contextlib
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import attrs

from hocket_actors.errors import StoreError
from hocket_actors.identity import ThreadId
from hocket_actors.inspection.codex.layout import rollout_files, state_database
from hocket_actors.inspection.codex.rollout import Rollout, read_rollout
from hocket_actors.inspection.survey import private_copy, stamps
from hocket_actors.inspection.walk import Node, walk
from hocket_actors.stores.storage import Edge, EdgeStatus

# A revert goes on in a new file, whose own id follows the thread's.
_IDS = re.compile(r"([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?\.jsonl(?:\.zst)?$")


@attrs.define
class Home:
    folder: Path
    files: list[Path]
    rollouts: dict[ThreadId, list[Rollout]] = attrs.Factory(dict)
    """Oldest first. A thread has one more for each time that it was reverted."""
    doubles: list[tuple[Rollout, Rollout]] = attrs.Factory(list)
    """The one that is read, and another that is not."""
    unreadable: dict[ThreadId, str] = attrs.Factory(dict)
    edges: dict[ThreadId, Edge] = attrs.Factory(dict)
    """By child."""
    index: dict[ThreadId, str] = attrs.Factory(dict)
    """The file that each row of `threads` names."""
    unavailable: dict[str, str] = attrs.Factory(dict)
    """Why `state` could not be read."""
    changed: bool = False

    def is_read(self, thread: ThreadId) -> bool:
        """Whether all of its history is known."""
        return thread in self.rollouts and thread not in self.unreadable

    def all_rollouts(self) -> Iterator[Rollout]:
        return (rollout for parts in self.rollouts.values() for rollout in parts)

    def nodes(self) -> Iterator[Node]:
        tops = {thread for thread, parts in self.rollouts.items() if parts[0].parent is None}
        threads = {*self.rollouts, *self.unreadable, *self.index}
        return walk(threads, self.edges, tops - self.edges.keys())

    def name(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()


def read_home(folder: Path) -> Home:
    before = _fingerprint(folder)
    home = Home(folder, sorted(rollout_files(folder)))
    if database := state_database(folder):
        try:
            _read_state(home, database)
        except (OSError, ValueError, sqlite3.Error) as error:
            home.unavailable["state"] = f"{database.name} is unreadable: {error}"
    _read_rollouts(home)
    if not database and any(rollout.parent for rollout in home.all_rollouts()):
        home.unavailable["state"] = "there is no state_*.sqlite, so the edges are not known"
    home.changed = _fingerprint(folder) != before
    return home


def rollout_id(file: Path) -> str | None:
    ids = _IDS.search(file.name)
    return (ids[2] or ids[1]) if ids else None


def _read_state(home: Home, database: Path) -> None:
    with private_copy(database) as copy, contextlib.closing(sqlite3.connect(copy)) as connection:
        (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise ValueError(verdict)
        # A first start that is killed leaves only some of them.
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}

        def select(table: str, columns: str) -> list[list[str]]:
            rows = connection.execute(f"SELECT {columns} FROM {table}") if table in tables else ()
            return sorted([str(value) for value in row] for row in rows)

        edges = select("thread_spawn_edges", "child_thread_id, parent_thread_id, status")
        threads = select("threads", "id, rollout_path")
    home.edges = {
        ThreadId(child): Edge(ThreadId(parent), ThreadId(child), EdgeStatus(status))
        for child, parent, status in edges
    }
    # Only the name counts: the home may have been copied, even from another system.
    home.index = {ThreadId(thread): PureWindowsPath(path).name for thread, path in threads}


def _read_rollouts(home: Home) -> None:
    found: dict[tuple[ThreadId, str], list[Rollout]] = defaultdict(list)
    for file in home.files:
        ids = _IDS.search(file.name)
        named = ThreadId(ids[1] if ids else file.name)
        try:
            rollout = read_rollout(file)
        except (StoreError, OSError) as error:
            home.unreadable[named] = f"{home.name(file)}: {error}"
        else:
            found[rollout.thread, (ids and ids[2]) or ""].append(rollout)
    for (thread, _), copies in sorted(found.items()):
        longest = max(copies, key=lambda one: (one.turns, len(one.receipts) + len(one.sends)))
        home.rollouts.setdefault(thread, []).append(longest)
        home.doubles += ((longest, other) for other in copies if other is not longest)


def _fingerprint(folder: Path) -> dict[Path, tuple[int, int]]:
    databases = *folder.glob("state_*.sqlite"), *folder.glob("state_*.sqlite-wal")
    return stamps((*databases, *rollout_files(folder)))
