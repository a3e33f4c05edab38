"""A false promise of isolation is named, however rare the schedule that it would hide."""

import functools
import heapq
import io
import itertools
import math
from functools import partial
from types import SimpleNamespace

import outcome
import pytest
import trio

import hocket
from hocket._search.proof import proving
from tools.benchmarks.programs.races import pause, together

prove = partial(hocket.prove, seed=0, out=None, isolated=True)


@pytest.fixture(autouse=True)
def no_sampling(monkeypatch):
    monkeypatch.setattr(proving, "_SAMPLED_RUNS", 0)


def sharing(make, first, second):
    async def program():
        shared = make()

        async def one():
            await pause(3)
            kept = first(shared)
            await pause(3)
            return kept

        async def other():
            await pause(5)
            kept = second(shared)
            await pause(1)
            return kept

        await together(one, other)
        return shared is None

    return program


def raise_flag(box):
    box.flag = True


def read_flag(box):
    return box.flag


def add_one(box):
    box.flag += 1


def add_and_look(box):
    box.flag += 1
    assert box.flag < 3


class Box:
    pass


def box():
    return SimpleNamespace(flag=False)


def send_flag(shared):
    trio.open_memory_channel(math.inf)[0].send_nowait(next(shared))


def declaring(key):
    def add(table):
        hocket.writes(key)
        table.setdefault(key, []).append(key)

    return add


def appending(key):
    def append(log):
        hocket.writes(key)
        log.append(key)

    return append


FALSE = {
    "a list": (list, lambda log: log.append("a"), lambda log: log.append("b")),
    "a flag": (box, raise_flag, read_flag),
    "a sum that is looked at": (box, add_and_look, add_and_look),
    "a heap": (lambda: [1, 2], heapq.heappop, heapq.heappop),
    "a counter in C": (itertools.count, next, next),
    "a generator": (lambda: (n for n in range(9)), next, next),
    "a buffer": (io.StringIO, lambda it: it.write("a"), lambda it: it.write("b")),
    "a value that is only sent": (itertools.count, send_flag, send_flag),
    "the wrong keys": (list, appending("a"), appending("b")),
}
TRUE = {
    "a constant": (box, read_flag, read_flag),
    "a set": (set, lambda it: it.add("a"), lambda it: it.add("b")),
    "a sum": (box, add_one, add_one),
    "two items": (lambda: [0, 0], lambda it: it.__setitem__(0, 1), lambda it: it.__setitem__(1, 2)),
    "two keys of a dict": (dict, declaring("a"), declaring("b")),
    "two attributes": (Box, lambda it: setattr(it, "a", 1), lambda it: setattr(it, "b", 1)),
    "a cache": (lambda: functools.lru_cache(abs), lambda it: it(1), lambda it: it(2)),
    "addresses": (box, lambda _: (id([]), repr(Box())), lambda _: id({})),
    "not a number": (box, lambda _: float("nan"), read_flag),
    "one key": (list, appending("a"), appending("a")),
    "a log": (hocket.Log, lambda log: log.append("a"), lambda log: log.append("b")),
}


@pytest.mark.parametrize("case", FALSE)
def test_undeclared_sharing_is_refused(case):
    result = prove(sharing(*FALSE[case]))
    assert result.verdict == "refused"
    assert result.message.count("test_isolation.py:") == 2


@pytest.mark.parametrize("case", TRUE)
def test_steps_that_commute_are_no_sharing(case):
    assert prove(sharing(*TRUE[case])).verdict == "proved"


def test_the_refusal_names_the_object_and_both_lines():
    message = prove(sharing(*FALSE["a flag"])).message
    assert "box.flag is used at" in message
    assert "(`box.flag = True`)" in message
    assert "(`return box.flag`)" in message


@pytest.mark.parametrize("in_order", [False, True])
def test_new_keys_are_sharing_only_if_their_order_is_read(in_order):
    async def program():
        results = {}

        async def work(name):
            results[name] = name.upper()

        await together(partial(work, "a"), partial(work, "b"))
        if in_order:
            return len("".join(results))
        return sorted(results.items())

    assert prove(program).verdict == ("refused" if in_order else "proved")


def test_async_generators_of_their_own_are_no_sharing():
    async def numbers():
        for number in range(2):
            await pause(1)
            yield number

    async def add_up():
        return sum([number async for number in numbers()])

    assert prove(partial(together, add_up, add_up)).verdict == "proved"


def test_what_a_message_orders_is_no_sharing():
    async def program():
        sender, receiver = trio.open_memory_channel(0)
        log = []

        async def first():
            log.append("a")
            await sender.send(None)

        async def second():
            await receiver.receive()
            log.append("b")

        await together(first, second)

    assert prove(program).verdict == "proved"


def test_sharing_in_one_behaviour_of_many_is_found():
    async def program():
        address, inbox = trio.open_memory_channel(math.inf)
        log = []

        async def write(letter):
            log.append(letter)

        await together(*[partial(address.send, number) for number in range(4)])
        if [inbox.receive_nowait() for _ in range(4)] == [2, 0, 3, 1]:
            await together(partial(write, "a"), partial(write, "b"))
        return len(log)

    assert "log is used at" in prove(program).message


def test_sharing_under_one_option_of_a_choice_is_found():
    async def program():
        log, option = [], hocket.choose(range(20))

        async def write(letter):
            await pause(2)
            if option == 13:
                log.append(letter)

        await together(partial(write, "a"), partial(write, "b"))

    assert "log is used at" in prove(program).message


def test_a_large_state_leaves_the_audit_time_to_pass_harmless_pairs():
    async def program():
        table, log = [{"row": row} for row in range(20_000)], []
        first, second, third = set(), set(), set()

        async def write(letter):
            for members in (first, second, third):
                members.add(letter)
                await pause(1)
            log.append(letter)

        await together(partial(write, "a"), partial(write, "b"))
        return len(table)

    assert "log is used at" in prove(program).message


def test_a_value_in_a_box_of_outcomes_is_the_programs_own():
    async def program():
        slot = [outcome.Value(0)]

        async def write(number):
            await pause(2)
            slot[0] = outcome.Value(number)

        await together(partial(write, 1), partial(write, 2))

    assert "not isolated" in prove(program).message
