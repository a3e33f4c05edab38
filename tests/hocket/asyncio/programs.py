"""Generates small asyncio programs. A program's result is the order in which its operations end."""

import asyncio
import contextlib
import socket
import threading
from typing import NamedTuple

SHORT, LONG = (0, 0.002, 0.002, 0.003, 0.005), 10
_PLAIN = ["yield"] * 4 + ["set", "wait", "put", "get", "soon", "cancel", "generator"]
_NESTED = ["lock", "shield", "gather", "group", "first", "eager"]
_RARE = ["raise", "forget"]


class Program(NamedTuple):
    tasks: list
    family: int | None = None  # Of its two connections.


def generate(rng):
    family = rng.choice([None, None, None, socket.AF_UNIX, socket.AF_INET])
    outside = ["sleep", "sleep", "later", "timeout", "wait_for"] * (rng.random() < 0.7)
    outside += ["read", "write", "write"] * 2 if family else ["post"] * (rng.random() < 0.15)
    left = [3]  # Of those that wait for the outside, as each multiplies the schedules.

    def operations(depth):
        return [operation(depth) for _ in range(rng.randint(1, 3 - depth))]

    def operation(depth):
        kinds = _PLAIN + _NESTED * (depth < 2) + _RARE * (rng.random() < 0.1)
        if outside and left[0] and rng.random() < 0.45:
            kinds = outside
        kind = rng.choice(kinds)
        left[0] -= kind in outside and kind != "write"
        seconds = LONG if rng.random() < 0.1 else rng.choice(SHORT)
        bodies = 2 if kind in ("gather", "group", "first") else kind in (*_NESTED, *_TIMED)
        return (
            kind,
            seconds,
            rng.randrange(2),
            [operations(min(depth + 1, 2)) for _ in range(bodies)],
        )

    return Program([operations(0) for _ in range(rng.randint(2, 3))], family)


_TIMED = ("timeout", "wait_for")


def uses(operations, test):
    return any(test(*it[:2]) or any(uses(body, test) for body in it[3]) for it in operations)


def connect(family):
    if family == socket.AF_UNIX:
        return socket.socketpair()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return near, listener.accept()[0]


class Interpreter:
    def __init__(self, pairs):
        self.loop, self.pairs, self.log = asyncio.get_running_loop(), pairs, []
        self.lock, self.event, self.queue = asyncio.Lock(), asyncio.Event(), asyncio.Queue(1)
        self.tasks, self.reading = [], set()

    async def play(self, name, operations):
        for number, operation in enumerate(operations):
            here = f"{name}{number}"
            try:
                await self.perform(here, *operation)
            except BaseException as error:
                self.log.append(f"{here} {type(error).__name__}")
                if not isinstance(error, Exception) or operation[0] == "raise":
                    raise
            else:
                self.log.append(here)

    async def perform(self, name, kind, seconds, which, bodies):
        loop, log = self.loop, self.log

        def body(index=0):
            return self.play(name + "xy"[index], bodies[index])

        match kind:
            case "yield" | "sleep":
                await asyncio.sleep(seconds if kind == "sleep" else 0)
            case "set":
                self.event.set()
            case "wait":
                await self.event.wait()
            case "put":
                await self.queue.put(name)
            case "get":
                log.append(await self.queue.get())
            case "soon":
                loop.call_soon(log.append, f"{name} soon")
            case "later":
                loop.call_later(seconds, log.append, f"{name} later")
            case "cancel":
                self.tasks[which].cancel()
            case "generator":
                await anext(self.generator(name))
            case "raise":
                raise ValueError(name)
            case "forget":
                loop.create_task(self.fail())
            case "lock":
                async with self.lock:
                    await body()
            case "timeout":
                async with asyncio.timeout(seconds):
                    await body()
            case "wait_for":
                await asyncio.wait_for(self.child(body()), seconds)
            case "shield":
                await asyncio.shield(self.child(body()))
            case "gather":
                await asyncio.gather(self.child(body()), self.child(body(1)))
            case "first":
                both = self.child(body()), self.child(body(1))
                await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
            case "group":  # Of two children, the first to be cancelled would follow addresses.
                async with asyncio.TaskGroup() as group:
                    group.create_task(body())
                    await body(1)
            case "eager":
                options = {"eager_start": True} if hasattr(asyncio, "eager_task_factory") else {}
                self.tasks.append(asyncio.Task(body(), loop=loop, **options))
            case "write":
                self.pairs[which][0].send(b"x")
            case "read" if which not in self.reading:
                self.reading.add(which)
                await self.read(self.pairs[which][1])
            case "post":
                post = getattr(loop, "post", self.post)
                post(log.append, f"{name} posted")

    def child(self, coroutine):
        self.tasks.append(self.loop.create_task(coroutine))
        return self.tasks[-1]

    def post(self, *call):
        def post():
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                self.loop.call_soon_threadsafe(*call)

        threading.Thread(target=post).start()

    async def read(self, sock):
        ready = asyncio.Event()
        self.loop.add_reader(sock, ready.set)
        try:
            await ready.wait()
        finally:
            self.loop.remove_reader(sock)

    async def generator(self, name):
        try:
            yield
        finally:
            self.log.append(f"{name} closed")

    async def fail(self):
        raise KeyError


async def interpret(program):
    pairs = [connect(program.family) for _ in range(2 * bool(program.family))]
    interpreter = Interpreter(pairs)
    try:
        for name, operations in zip("abc", program.tasks, strict=False):
            interpreter.child(interpreter.play(name, operations))
        for task in interpreter.tasks:
            await asyncio.gather(task, return_exceptions=True)
        return " ".join(interpreter.log)
    finally:
        for pair in pairs:
            for sock in pair:
                sock.close()
