"""Runs a small program, given as data, over Trio's real primitives.

A program is isolated by construction. Each task logs all that it can observe, and the logs are the
outcome, so two runs have the same outcome only if no task could tell them apart.
"""

import inspect
import math
from typing import NamedTuple

import trio
import trio.testing

import hocket

EXPECTED = (
    trio.WouldBlock,
    trio.EndOfChannel,
    trio.ClosedResourceError,
    trio.BrokenResourceError,
    RuntimeError,
)
VARIABLE = trio.lowlevel.RunVar("variable", default=None)


class Program(NamedTuple):
    tasks: tuple  # Each is a tuple of operations: (the name of a method of `Task`, *arguments).
    buffers: tuple = (math.inf, math.inf)
    # "join" waits for the tasks, so it can deadlock. "rest" looks once all are blocked.
    # "twice" is like "join", but explores only two stretches of the run.
    ending: str = "join"
    watch: str = ""


class World:
    def __init__(self, program):
        self.channels = [trio.open_memory_channel(size) for size in program.buffers]
        self.locks = [trio.Lock(), trio.Semaphore(1), trio.CapacityLimiter(1), trio.Semaphore(0)]
        self.condition = trio.Condition(self.locks[0])
        self.events = [trio.Event(), trio.Event()]
        self.scopes = [trio.CancelScope(), trio.CancelScope(relative_deadline=2)]
        self.stream = trio.testing.memory_stream_one_way_pair()
        self.cells = [None, None]
        self.shared_nursery = None
        self.sleeper = None
        self.began = trio.lowlevel.current_clock().current_time()
        self.logs = {}
        # The step in which each operation ended. No task can see it, but swaps must not change it.
        self.steps = {}


async def interpret(program):
    world = World(program)

    def outcome():
        buffers = [list(sender._state.data) for sender, _ in world.channels]
        return repr((sorted(world.logs.items()), sorted(world.steps.items()), buffers, world.cells))

    def half_written():
        return world.cells[0] is not None and world.cells[1] is None

    keys = [0, 1] if program.watch.endswith("keys") else None
    if program.watch.startswith("always"):
        hocket.always("watched", lambda: not half_written(), keys=keys)
    elif program.watch:
        hocket.eventually("watched", half_written, keys=keys)
    async with trio.open_nursery() as world.nursery:
        for index, operations in enumerate(program.tasks):
            world.nursery.start_soon(Task(world, str(index)).run, operations)
        for _ in range(2 if program.ending == "twice" else 0):
            with hocket.explored():
                await trio.lowlevel.cancel_shielded_checkpoint()
            await trio.lowlevel.cancel_shielded_checkpoint()
        if program.ending == "rest":
            with hocket.explored():
                await trio.testing.wait_all_tasks_blocked(100)
                seen = outcome()
            raise Finished(seen)
    return outcome()


class Finished(Exception):
    """Carries the outcome out of a program whose tasks may never end."""


class Task:
    def __init__(self, world, name):
        self.world, self.name = world, name
        self.log = world.logs[name] = []
        self.children = 0

    async def run(self, operations):
        for name, *arguments in operations:
            try:
                result = getattr(self, name)(*arguments)
                self.log.append(await result if inspect.isawaitable(result) else result)
            except EXPECTED as error:
                self.log.append(type(error).__name__)
            except trio.Cancelled:
                self.log.append(f"cancelled in {name}")
                raise
            finally:
                self.world.steps[self.value()] = trio.lowlevel.current_task()._schedule_points

    def child(self):
        self.children += 1
        return type(self)(self.world, f"{self.name}.{self.children}")

    def value(self):
        return f"{self.name}:{len(self.log)}"

    # Control flow.

    def checkpoint(self):
        return trio.lowlevel.checkpoint()

    def branch(self, if_something, if_not):
        last = self.log[-1] if self.log else None
        return self.run(if_something if last and last != "WouldBlock" else if_not)

    def choose(self, *bodies):
        index = hocket.choose(range(len(bodies)))
        self.log.append(index)
        return self.run(bodies[index])

    def fail(self):
        raise ValueError(self.name)

    def check(self, cell):
        hocket.always(f"cell {cell}", self.read(cell) is None, repr(self.log))

    # Declared state.

    def read(self, cell):
        hocket.reads(cell)
        return self.world.cells[cell]

    def write(self, cell):
        hocket.writes(cell)
        self.world.cells[cell] = self.value()

    def get_variable(self):
        return VARIABLE.get()

    def set_variable(self):
        VARIABLE.set(self.value())

    # Channels.

    def send(self, channel):
        return self.world.channels[channel][0].send(self.value())

    def send_nowait(self, channel):
        self.world.channels[channel][0].send_nowait(self.value())

    def receive(self, channel):
        return self.world.channels[channel][1].receive()

    def receive_nowait(self, channel):
        return self.world.channels[channel][1].receive_nowait()

    def close(self, channel, side):
        self.world.channels[channel][side].close()

    def clone(self, channel, side):
        self.world.channels[channel][side].clone()

    async def use_clone(self, channel, side, body):
        with self.world.channels[channel][side].clone() as clone:
            await self.run(body)
            return await (clone.receive() if side else clone.send(self.value()))

    def statistics(self, channel):
        return repr(self.world.channels[channel][0].statistics())

    def stream_send(self):
        return self.world.stream[0].send_all(self.value().encode())

    def stream_receive(self):
        return self.world.stream[1].receive_some()

    def stream_close(self):
        self.world.stream[0].close()

    # Locks, events and conditions.

    def acquire(self, lock):
        return self.world.locks[lock].acquire()

    def acquire_nowait(self, lock):
        self.world.locks[lock].acquire_nowait()

    def release(self, lock):
        self.world.locks[lock].release()

    async def holding(self, lock, body):
        async with self.world.locks[lock]:
            await self.run(body)

    def inspect_lock(self, index):
        lock = self.world.locks[index]
        if index == 0:
            return lock.locked()
        return lock.available_tokens if index == 2 else lock.value

    def waiters(self, lock):
        return self.world.locks[lock].statistics().tasks_waiting

    def count_tokens(self, attribute):
        return getattr(self.world.locks[2], attribute)

    def add_token(self):
        self.world.locks[2].total_tokens = 2

    def set(self, event):
        self.world.events[event].set()

    def wait(self, event):
        return self.world.events[event].wait()

    def is_set(self, event):
        return self.world.events[event].is_set()

    def event_waiters(self, event):
        return self.world.events[event].statistics().tasks_waiting

    async def await_notice(self):
        self.world.condition.acquire_nowait()
        await self.world.condition.wait()
        self.world.condition.release()

    def notify(self):
        self.world.condition.acquire_nowait()
        self.world.condition.notify()
        self.world.condition.release()

    # Time and cancellation.

    def sleep(self, seconds):
        return trio.sleep(seconds)

    def now(self):
        return trio.current_time() - self.world.began

    def idle(self):
        return trio.testing.wait_all_tasks_blocked()

    def jump(self):
        trio.lowlevel.current_clock().jump(1)

    async def within(self, scope, body):
        with scope:
            await self.run(body)
        return scope.cancelled_caught

    def timeout(self, seconds, body):
        return self.within(trio.move_on_after(seconds), body)

    def shielded(self, body):
        return self.within(trio.CancelScope(shield=True), body)

    def scope(self, scope, body):
        return self.within(self.world.scopes[scope], body)

    async def cancellable(self, body):
        with hocket.cancellable() as scope:
            await self.run(body)
        return scope.cancelled_caught

    def cancel(self, scope):
        self.world.scopes[scope].cancel()

    def cancel_all(self):
        self.world.nursery.cancel_scope.cancel()

    def set_shield(self, scope, value):
        self.world.scopes[scope].shield = value

    def set_deadline(self, scope, seconds):
        self.world.scopes[scope].deadline = self.world.began + seconds

    def inspect_scope(self, scope, attribute):
        value = getattr(self.world.scopes[scope], attribute)
        return value - self.world.began if attribute == "deadline" else value

    def effective_deadline(self):
        return trio.current_effective_deadline() - self.world.began

    # Nurseries and other tasks.

    async def nursery(self, body, *children):
        try:
            async with trio.open_nursery() as nursery:
                for operations in children:
                    nursery.start_soon(self.child().run, operations)
                await self.run(body)
        except* ValueError as group:
            self.log.append([str(error) for error in group.exceptions])

    async def share_nursery(self, body):
        async with trio.open_nursery() as nursery:
            hocket.writes("nursery")
            self.world.shared_nursery = nursery
            await self.run(body)

    def target_nursery(self, shared):
        if not shared:
            return self.world.nursery
        hocket.reads("nursery")
        return self.world.shared_nursery or self.world.nursery

    def spawn(self, shared, body):
        self.target_nursery(shared).start_soon(self.child().run, body)

    def count_children(self, shared):
        return len(self.target_nursery(shared).child_tasks)

    def start(self, shared, before, after):
        child = self.child()

        async def starting(task_status):
            await child.run(before)
            task_status.started()
            await child.run(after)

        return self.target_nursery(shared).start(starting)

    def system_task(self, body):
        trio.lowlevel.spawn_system_task(self.child().run, body)

    def write_soon(self, cell):
        trio.lowlevel.current_trio_token().run_sync_soon(self.child().write, cell)

    def read_in_thread(self, cell):
        return trio.to_thread.run_sync(self.read, cell)

    async def suspend(self):
        """A primitive of the program's own, for which there is no rule."""

        def abort(_):
            self.world.sleeper = None
            return trio.lowlevel.Abort.SUCCEEDED

        hocket.reads("sleeper")
        if self.world.sleeper is None:
            self.world.sleeper = trio.lowlevel.current_task()
            return await trio.lowlevel.wait_task_rescheduled(abort)
        return "taken"

    def resume(self):
        sleeper, self.world.sleeper = self.world.sleeper, None
        if sleeper is not None:
            trio.lowlevel.reschedule(sleeper)
        return sleeper is not None
