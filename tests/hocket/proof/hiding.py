"""Generates programs whose state hides in the places that a comparison of states could miss.

Nothing is logged: two schedules differ only in what the places hold, and the outcome reads them.
"""

import array
import collections
import contextvars
import enum
import hashlib
import io
import logging
import math
import numbers
import re
from functools import lru_cache, partial
from typing import NamedTuple

import trio
from trio.lowlevel import checkpoint

import hocket

math.patched = 0
VALUES = (0, 1, 2)
GLOBAL = 0
VARIABLE = contextvars.ContextVar("variable")


class Holder:
    value = 0


class Slotted:
    __slots__ = ("one", "two")


# Each place is a function that makes it, and returns how to put a value there and to get it back.


def in_a_cell():
    held = 0

    def put(value):
        nonlocal held
        held = value

    return put, lambda: held


def in_a_global():
    def put(value):
        global GLOBAL
        GLOBAL = value

    put(0)
    return put, lambda: GLOBAL


def in_a_class():
    Holder.value = 0
    return lambda value: setattr(Holder, "value", value), lambda: Holder.value


def in_a_local_class():
    class Local:
        value = 0

    return lambda value: setattr(Local, "value", value), lambda: Local.value


def in_an_attribute():
    holder = Holder()
    holder.value = 0
    return lambda value: setattr(holder, "value", value), lambda: holder.value


def in_which_slot_is_set():
    holder = Slotted()

    def put(value):
        for index, name in enumerate(Slotted.__slots__, 1):
            setattr(holder, name, None)
            if index != value:
                delattr(holder, name)

    return put, lambda: hasattr(holder, "one") + 2 * hasattr(holder, "two")


def in_a_generator():
    def keeper():
        held = 0
        while True:
            given = yield held
            held = held if given is None else given
            del given

    generator = keeper()
    next(generator)
    return generator.send, generator.__next__


def in_the_order_of_a_dict():
    table = dict.fromkeys(VALUES)

    def put(value):
        table.clear()
        table.update(dict.fromkeys([value, *VALUES]))

    return put, lambda: next(iter(table))


def in_aliasing():
    lists = [[], [], []]

    def put(value):
        lists[:] = [], [], []
        lists[value] = lists[0]

    return put, lambda: (lists[1] is lists[0]) + 2 * (lists[2] is lists[0])


def in_a_deadline():
    scope = trio.CancelScope(deadline=1e9)
    return lambda value: setattr(scope, "deadline", 1e9 + value), lambda: int(scope.deadline - 1e9)


def in_an_exception():
    errors = [OSError(0, "")]
    return lambda value: setattr(errors[0], "errno", value), lambda: errors[0].errno


def in_the_table_of_a_set():
    held = set()

    def put(value):
        held.clear()
        held.update([8 * value, 0, 8, 16])

    put(0)
    return put, lambda: next(iter(held)) // 8


def in_a_module():
    math.hidden = 0

    def put(value):
        math.hidden = value

    return put, lambda: math.hidden


class Shard(enum.Enum):
    ONLY = 1


def in_a_member_of_an_enum():
    Shard.ONLY.hits = 0
    return partial(setattr, Shard.ONLY, "hits"), lambda: Shard.ONLY.hits


def in_a_logger():
    logger = logging.Logger("hiding")
    logger.hits = 0
    return partial(setattr, logger, "hits"), lambda: logger.hits


def in_a_patched_module():
    def put(value):
        vars(math)["patched"] = (0, 1, 2)[value]

    put(0)
    return put, lambda: math.patched


def in_a_log():
    log = hocket.Log()
    return log.append, lambda: sum(log.of(numbers.Number)) % 3


def in_a_match():
    held = [re.compile("").match("ab")]
    return lambda at: held.__setitem__(0, held[0].re.match("ab", at)), lambda: held[0].start()


def in_a_cache():
    cached = lru_cache(abs)
    return cached, lambda: cached.cache_info().currsize % 3


def in_a_bytearray():
    held = bytearray(1)
    return lambda value: held.__setitem__(0, value), lambda: held[0]


def in_an_array():
    held = array.array("i", [0])
    return lambda value: held.__setitem__(0, value), lambda: held[0]


def in_a_file_position():
    held = io.BytesIO(b"abc")
    return held.seek, held.tell


def in_a_deque_limit():
    held = [collections.deque(maxlen=0)]
    return lambda value: held.__setitem__(
        0, collections.deque(maxlen=value)
    ), lambda: held[0].maxlen


def in_an_iterator():
    held = iter(VALUES)
    return held.__setstate__, lambda: len(VALUES) - held.__length_hint__()


def in_a_hash():
    held = hashlib.sha256()
    return lambda value: held.update(bytes([value])), lambda: held.digest()[0] % 3


PLACES = {name.removeprefix("in_"): it for name, it in dict(globals()).items() if name[:3] == "in_"}
# Ways in which a task carries a value across a checkpoint, or two tasks leave their order behind.
CARRIERS = ("local", "unbound_local", "stack", "context", "time", "channel", "waiters", "handler")


class Program(NamedTuple):
    places: tuple
    tasks: tuple  # Each is a tuple of operations: (the name of a method of `World`, *arguments).
    watch: str = ""


class World:
    def __init__(self, places):
        self.places = [PLACES[name]() for name in places]
        self.lock = trio.Lock()
        self.sender, self.receiver = trio.open_memory_channel(math.inf)

    def get(self, place):
        return self.places[place][1]()

    def set(self, place, value):
        self.places[place][0](value)

    async def run(self, operations):
        for name, *arguments in operations:
            await getattr(self, name)(*arguments)

    async def put(self, place, value):
        self.set(place, value)
        await checkpoint()

    async def mix(self, place, value):
        self.set(place, (2 * self.get(place) + value) % 3)
        await checkpoint()

    async def check(self, place, value):
        if self.get(place) == value:
            raise ValueError(place)

    async def choose(self, place, value):
        self.set(place, hocket.choose([0, value]))
        await checkpoint()

    async def local(self, source, target):
        value = self.get(source)
        await checkpoint()
        self.set(target, value)

    async def unbound_local(self, source, target):
        if self.get(source):
            one = 1
        else:
            two = 1
        await checkpoint()
        try:
            self.set(target, one)
        except NameError:
            self.set(target, two + 1)

    async def stack(self, source, target):
        self.set(target, (self.get(source), await checkpoint())[0])

    async def context(self, source, target):
        VARIABLE.set(self.get(source))
        await checkpoint()
        self.set(target, VARIABLE.get())

    async def handler(self, source, target):
        try:
            raise KeyError(self.get(source))
        except KeyError:
            await checkpoint()
            try:
                raise
            except KeyError as error:
                self.set(target, error.args[0])

    async def time(self, source, target):
        await trio.sleep(1 + self.get(source))
        self.set(source, target)
        await checkpoint()

    async def channel(self, source, target):
        self.sender.send_nowait(self.get(source))
        await checkpoint()
        self.set(target, self.receiver.receive_nowait())

    async def waiters(self, source, target):
        async with self.lock:
            self.set(source, target)


async def interpret(program):
    world, began = World(program.places), trio.current_time()
    if program.watch == "always":
        hocket.always("watched", lambda: (world.get(0), world.get(1)) != (2, 1))
    elif program.watch:
        hocket.eventually("watched", lambda: world.get(0) > world.get(1))
    async with trio.open_nursery() as nursery, world.lock:
        for operations in program.tasks:
            nursery.start_soon(world.run, operations)
        if any(name == "waiters" for task in program.tasks for name, *_ in task):
            await trio.sleep(0.5)
            nursery.start_soon(world.run, ())  # So that a search branches while the others queue.
            await checkpoint()
    await checkpoint()
    hocket.sometimes(f"ends with {world.get(0)}")
    return world.get(0), world.get(1), round(trio.current_time() - began)


def generate(
    rng, places=tuple(PLACES), carriers=CARRIERS, watches=("", "", "always", "eventually")
):
    carrier = rng.choice(carriers)
    names = ["put"] * 3 + [carrier] * 3 + ["mix", rng.choice(["check", "choose", "put"])]

    def operation():
        name = rng.choice(names)
        return name, rng.choice([0, 0, 1]), rng.choice([0, 1] if name == carrier else VALUES)

    sizes = rng.choice([(1, 1, 1), (2, 1), (2, 2), (3, 1), (2, 1), (2, 2)])
    tasks = tuple(tuple(operation() for _ in range(size)) for size in sizes)
    first = rng.choice(places)
    second = rng.choice([name for name in PLACES if name != first][:-1])
    return Program((first, second), tasks, rng.choice(watches))
