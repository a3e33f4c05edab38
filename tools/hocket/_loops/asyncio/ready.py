"""asyncio's queue of ready callbacks, and the strand that takes each as its step.

A task's steps are its own strand's. All other callbacks share a strand, one for each host.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import Any

from hocket._data.schedule import MAIN, stem
from hocket._data.story import CALLBACKS
from hocket._engine import Run, Strand
from hocket._world.lag import LAG

# A strand; a task's step or None; its arguments or else a handle; its context; whether it may lag.
Entry = tuple[Strand, Any, Any, Context | None, bool]


class Callbacks:
    """Stands in the place of a task, while one of them is at the head of the queue."""

    executor: Any = None  # A host's default one, whose threads die with it.
    has_crashed = False

    def __init__(self, run: Run, owner: str) -> None:
        path = f"{stem(owner)}.0"  # Children are numbered from 1.
        self.strand = run.strands.named[path] = Strand(path, "task", CALLBACKS)
        self.generators: list[Any] = []  # Weak references to those that a host began.


HOST: ContextVar[Callbacks] = ContextVar("hocket.host")


class ReadyQueue:
    """Only the first `offered` entries can step: the head, and any behind those that may lag."""

    __slots__ = (
        "_lanes", "dropped", "entries", "has_hosts", "has_news", "home", "is_checked", "lags",
        "late", "offered", "paths", "poll", "run", "stepping", "tasks", "todo",
    )  # fmt: skip
    poll: Callable[[], None]

    def __init__(self, run: Run) -> None:
        self.run, self.lags = run, LAG in run.control.faults
        self.todo = 0  # The entries that are left of this iteration.
        self.offered = 0
        self.stepping: Strand | None = None
        self.has_hosts = False
        self.is_checked = False  # Whether each call must be, as the loop is closed or debugged.
        self.has_news = False  # Whether the next poll may find I/O or a timer.
        self.entries: deque[Entry] = deque()
        self.late: dict[Strand, Entry] = {}  # Those that others have overtaken.
        self.tasks: dict[Any, Strand] = run.strands.tasks
        self.paths: dict[int, str] = {}  # By id, as they also serve tasks that have ended.
        self.dropped: dict[Any, Strand] = {}
        self.home = Callbacks(run, MAIN)
        self._lanes = {self.home.strand: self.home}

    def adopt(self, task: "asyncio.Task[Any]") -> Strand | None:
        """None for one whose host has crashed."""
        if task in self.dropped:
            return None
        strands, coroutine = self.run.strands, task.get_coro()
        path = strands.current.child_path() if strands.steps else MAIN
        function = getattr(coroutine, "__qualname__", None) or type(coroutine).__qualname__
        strand = self.tasks[task] = strands.named[path] = Strand(path, "task", function, task)
        self.paths[id(task)] = path
        return strand

    def add_host(self, root: Strand) -> Callbacks:
        self.run.hidden = "the program has hosts on asyncio"
        self.has_hosts, host = True, Callbacks(self.run, root.path)
        self._lanes[host.strand] = host
        return host

    def host_of(self, handle: Any) -> Callbacks:
        host: Callbacks = handle._context.get(HOST, self.home)
        return host

    def add(self, handle: asyncio.Handle) -> None:
        if not (host := self.host_of(handle) if self.has_hosts else self.home).has_crashed:
            self.entries.append((host.strand, None, handle, None, False))

    def wake(self) -> None:
        """For what comes from outside. In the middle of a step, that step's end sees to it."""
        if self.stepping is None:
            self.offer()

    def announce(self) -> None:
        self.has_news = True
        self.wake()

    def offer(self) -> None:
        entries, offered = self.entries, self.offered
        while not offered or entries[offered - 1][4]:
            if offered == len(entries):
                if not self.has_news:
                    break
                entries.append((self.home.strand, None, None, None, False))  # It only polls.
            strand = entries[offered][0]
            if strand.task is None:
                strand.task = self._lanes[strand]
                self.tasks[strand.task] = strand
            strand.ready = True
            self.run.strands.woken.append(strand)
            offered += 1
        self.offered = offered

    def take(self, strand: Strand) -> Entry:
        """Its entry, after the poll that begins an iteration. Those before it are then late."""
        if strand in self.late:
            if self.run.observer is not None:
                name = self.run.loop.name_of(strand.task)
                self.run.tell("fault", f"{name} comes back late from sleep(0)")
            return self.late.pop(strand)
        entries = self.entries
        while True:
            if not self.todo:
                if self.has_news:
                    self.poll()
                self.todo = len(entries)
            entry = entries.popleft()
            self.todo -= 1
            self.offered -= 1
            if entry[0] is not strand:
                self.late[entry[0]] = entry
            elif entry[2] is None and self.todo and entries[0][0] is strand:
                self.offered += 1  # The poll takes no step of its own.
            else:
                return entry

    def remove(self, strands: set[Strand]) -> None:
        kept = [entry[0] not in strands for entry in self.entries]
        self.todo, self.offered = sum(kept[: self.todo]), sum(kept[: self.offered])
        entries = [entry for entry in self.entries if entry[0] not in strands]
        self.entries.clear()
        self.entries += entries
        for strand in strands:
            self.late.pop(strand, None)

    def holdings(self) -> list[object]:
        return [self.todo, self.offered, self.has_news, [*self.entries], [*self.late.values()]]
