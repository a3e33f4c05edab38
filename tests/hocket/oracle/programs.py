"""Generated programs that run alike under `trio.run` and under Hocket, with or without threads."""

import concurrent.futures
import os
import queue
import threading
import time
from contextlib import aclosing, nullcontext, suppress
from functools import partial
from tempfile import TemporaryDirectory

import numpy
import trio
from sortedcontainers import SortedDict, SortedList

import hocket
from tests.hocket.proof import generation, interpreter
from tests.hocket.proof.generation import BODY, BOOLEAN

# The families that are left out speak to Hocket, which plain Trio does not hear.
_ALIKE = {
    name: [shape for shape in shapes if shape[0] != "read_in_thread"]
    for name, shapes in generation.FAMILIES.items()
    if name not in ("faults", "properties")
}
FAMILIES = _ALIKE | {
    "moving deadlines": [
        ("scope", (0,), BODY),
        ("expire", (0,)),
        ("send_nowait", (0,)),
        ("receive_in", (0,)),
        ("idle",),
    ],
    "shutdown": [("system_task", BODY), ("checkpoint",), ("read", (0,)), ("soon", BODY)],
    "generators": [("iterate", BOOLEAN, BODY), ("checkpoint",), ("write", (0,)), ("cancel_all",)],
    "undeclared": [("append",), ("count",), ("checkpoint",), ("branch", BODY, BODY)],
    "files": [("save",), ("load",), ("unlink",), ("checkpoint",), ("branch", BODY, BODY)],
    "containers": [("insert", (0, 1, 2)), ("show", (0, 1, 2)), ("checkpoint",)],
}
UNDECLARED = ("append", "count", "save", "load", "unlink", "insert", "show")
# A step takes some tens of microseconds, so on a real clock these strike in mid-work.
_SHORT = (2e-5, 6e-5, 2e-4)
SHORT_FAMILIES = {
    name: FAMILIES[name]
    for name in ("messages", "nowait", "cells", "lock", "events", "cancel", "nurseries", "files")
} | {
    "short time": [("nap", _SHORT), ("rush", _SHORT, BODY), ("rush", _SHORT, BODY), ("checkpoint",)]
}
FAVOURED = ["moving deadlines", "shutdown", "shields", "spawning", "deadlines", "clock"]

_STARTS = [("job", BOOLEAN, BODY), ("thread", BOOLEAN, BODY), ("pool", BODY)]
THREAD_FAMILIES = {
    "variables": [*_STARTS, ("peek",), ("poke",), ("peek",), ("poke",)],
    "locks": [*_STARTS, ("locked", BODY), ("try_lock",), ("poke",)],
    "queues": [*_STARTS, ("put",), ("take",), ("put",), ("take",)],
    "events": [*_STARTS, ("signal",), ("is_signalled",)],
    "futures": [*_STARTS, ("resolve",), ("withdraw",)],
    "calls back": [*_STARTS[:1] * 2, ("call_back",), ("poke_soon",), ("peek",)],
    "starts tasks": [*_STARTS[:2], ("start_task", BOOLEAN), ("start_task", BOOLEAN), ("peek",)],
    "cancel": [*_STARTS[:1] * 2, ("cancel_all",), ("check_cancelled",), ("poke",)],
    "idle": [*_STARTS[:1], ("idle",), ("peek",), ("poke",)],
}


def generate(rng, threads):
    if threads:
        while not uses(
            program := generation.generate(rng, rng.choice([3, 4, 4]), THREAD_FAMILIES, []),
            "job",
            "thread",
            "pool",
        ):
            pass
        return program
    if rng.random() < 0.2:
        return generation.generate(
            rng, rng.choice([3, 4, 4, 5]), SHORT_FAMILIES, ["short time"] * 8
        )
    return generation.generate(rng, rng.choice([3, 4, 4, 5, 5, 6]), FAMILIES, FAVOURED)


def uses(program, *operations):
    return any(repr(name) in repr(program.tasks) for name in operations)


def calls_back(operations):
    """Trio's thread must not wait for these, nor for a lock that is held around them."""
    return "call_back" in repr(operations) or "start_task" in repr(operations)


class World(interpreter.World):
    """Its repr is the outcome. That is taken after the run, so it has what system tasks did."""

    def __init__(self, program):
        super().__init__(program)
        self.token, self.trios_thread = trio.lowlevel.current_trio_token(), threading.get_ident()
        self.shared, self.kept, self.running = [], [], []
        self.lock, self.queue, self.event = (
            threading.RLock(),
            queue.SimpleQueue(),
            threading.Event(),
        )
        self.future = concurrent.futures.Future()
        if uses(program, "insert", "show"):
            self.containers = SortedList(), SortedDict(), numpy.zeros(2, [("Open", "i8")])

    def __repr__(self):
        return repr((sorted(self.logs.items()), self.cells, self.shared))


async def interpret(program):
    world = World(program)
    has_files = uses(program, "save", "load", "unlink")
    with TemporaryDirectory() if has_files else nullcontext("") as folder:
        world.file = os.path.join(folder, "file")
        async with trio.open_nursery() as world.nursery:
            for index, operations in enumerate(program.tasks):
                world.nursery.start_soon(Task(world, str(index)).run, operations)
    for done in world.running:  # This grows, as one thread may start another.
        await done.wait()
    hocket.writes(0)
    world.cells[0] = world.cells[0] or "main has ended"
    return world


class Task(interpreter.Task):
    def expire(self, scope):
        self.world.scopes[scope].deadline = trio.current_time()

    async def receive_in(self, scope):
        return await self.scope(scope, [("receive", 0)])

    def soon(self, body):
        def spawn(child=self.child()):  # noqa: B008
            with suppress(RuntimeError):
                trio.lowlevel.spawn_system_task(child.run, body)

        self.world.token.run_sync_soon(spawn)

    async def iterate(self, closed, body):
        child = self.child()

        async def numbers():
            try:
                yield 1
            finally:
                child.log.append(child.read(0))

        if closed:
            async with aclosing(numbers()) as generator:
                await anext(generator)
                return await self.run(body)
        generator = numbers()
        await anext(generator)
        return await self.run(body)

    def append(self):
        self.world.shared.append(self.name)

    def count(self):
        return len(self.world.shared)

    def nap(self, seconds):
        return trio.sleep(seconds)

    async def rush(self, seconds, body):
        with trio.move_on_after(seconds) as scope:
            await self.run(body)
        return scope.cancelled_caught

    def save(self):
        with open(self.world.file, "a") as file:
            file.write(self.value())

    def load(self):
        with suppress(FileNotFoundError), open(self.world.file) as file:
            return file.read()

    def unlink(self):
        with suppress(FileNotFoundError):
            return os.unlink(self.world.file) or True

    def insert(self, kind):
        container = self.world.containers[kind]
        if kind == 0:
            container.add((len(container), self.name))
        elif kind == 1:
            container[len(container) % 2] = self.name
        else:
            container["Open"] = [container["Open"][1], int(self.name[0]) + 1]

    def show(self, kind):
        return repr(self.world.containers[kind])

    # With threads. `time.sleep(0)` stands for a switch between two plain lines.

    def run_blocking(self, operations):
        for name, *arguments in operations:
            if name not in ("job", "idle", "cancel_all", "pool"):
                self.log.append(getattr(self, name)(*arguments))

    def _tracked(self, body):
        """The main task waits for every thread, so that the outcome is whole."""
        child, done = self.child(), trio.Event()

        def work():
            try:
                child.run_blocking(body)
            finally:
                self.world.token.run_sync_soon(done.set)

        return work, done

    async def job(self, abandon, body):
        work, done = self._tracked(body)
        await trio.lowlevel.checkpoint_if_cancelled()

        class Limiter:
            async def acquire_on_behalf_of(_, borrower):
                self.world.running.append(done)

            def release_on_behalf_of(_, borrower):
                pass

        await trio.to_thread.run_sync(work, abandon_on_cancel=abandon, limiter=Limiter())

    def thread(self, join, body):
        work, done = self._tracked(body)
        self.world.running.append(done)
        thread = threading.Thread(target=work)
        thread.start()
        if join and not self.world.lock._is_owned() and not calls_back(body):
            thread.join()

    def pool(self, body):
        if self.world.lock._is_owned() or calls_back(body):
            return
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(self.child().run_blocking, body).result()

    def peek(self):
        time.sleep(0)
        return self.count()

    def poke(self):
        time.sleep(0)
        self.append()

    def locked(self, body):
        with self.world.lock:
            self.run_blocking([step for step in body if not calls_back(step)])

    def try_lock(self):
        if taken := self.world.lock.acquire(blocking=False):
            self.world.lock.release()
        return taken

    def put(self):
        self.world.queue.put(self.name)

    def take(self):
        with suppress(queue.Empty):
            return self.world.queue.get_nowait()

    def signal(self):
        self.world.event.set()

    def is_signalled(self):
        return self.world.event.is_set()

    def resolve(self):
        with suppress(concurrent.futures.InvalidStateError):
            self.world.future.set_result(self.name)
            return True

    def withdraw(self):
        return self.world.future.cancel()

    def call_back(self):
        if threading.get_ident() != self.world.trios_thread:
            return trio.from_thread.run_sync(self.peek, trio_token=self.world.token)
        return None

    def start_task(self, wait):
        done = trio.Event()

        async def poke(child=self.child()):  # noqa: B008
            child.poke()
            done.set()

        self.world.running.append(done)
        spawn = partial(trio.lowlevel.spawn_system_task, poke)
        if wait and threading.get_ident() != self.world.trios_thread:
            trio.from_thread.run_sync(spawn, trio_token=self.world.token)
        else:
            self.world.token.run_sync_soon(spawn)

    def poke_soon(self):
        self.world.token.run_sync_soon(self.poke)

    def check_cancelled(self):
        try:
            trio.from_thread.check_cancelled()
        except (RuntimeError, trio.Cancelled) as error:
            return type(error).__name__
