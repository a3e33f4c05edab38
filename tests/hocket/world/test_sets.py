"""One seed gives one order of every set, in any process."""

import ast
import enum
import os
import subprocess
import sys
import weakref
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path, PurePath

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket

ROOT = Path(__file__).parents[3]
explore = partial(hocket.explore, seed=1, runs=60, out=None)
prove = partial(hocket.prove, seed=1, out=None)

Colour = enum.Enum("Colour", "RED GREEN BLUE")


@dataclass(frozen=True)
class Key:
    name: str


class Thing:
    def __init__(self, name):
        self.name = name

    def __repr__(self):
        return self.name

    def callback(self):
        pass


class Tags(set):
    pass


OLD = {Thing(name) for name in "xyz"}


def extended(names):
    listed = []
    listed += names
    with pytest.raises(TypeError):
        listed + names
    return listed


async def orders():
    names, things = {"al", "bob", "cathy"}, [Thing(name) for name in "abc"]
    return [
        [name for name in names],  # noqa: C416
        list(names),
        list(frozenset(names)),
        [*names],
        (0, *frozenset(names), *{*things}),
        extended(names),
        "".join(names),
        list(dict.fromkeys(names)),
        sorted(names, key=bool),
        set(names).pop(),
        list(set(things)),
        set(things).pop(),
        list(weakref.WeakSet(things)),
        list({(thing, 1) for thing in things}),
        [method.__self__ for method in {thing.callback for thing in things}],
        list(set(Colour)),
        list(set(map(Key, names))),
        list(OLD),
        list(Tags(names)),
        sorted(Tags(names), key=bool),
        f"{names} {frozenset(names)}",
        names,
    ]


def test_one_seed_gives_one_order_under_any_hash_seed_and_allocator():
    def search(**variables):
        script = f"from {__name__} import *; print(explore(orders, runs=8).outcomes)"
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=ROOT, env=os.environ | variables)

    first = search(PYTHONHASHSEED="1")
    assert len(ast.literal_eval(first.decode())) == 8
    assert first == search(PYTHONHASHSEED="2", PYTHONMALLOC="malloc")


async def pool(closed):
    connections = [Thing("a"), Thing("b")]
    assert set(connections).pop() is not connections[closed]


@pytest.mark.parametrize("closed", [0, 1])
def test_a_failure_in_either_order_is_never_proved(closed, tmp_path):
    program = partial(pool, closed)
    for isolated in (False, True):
        failure = prove(program, isolated=isolated, out=tmp_path).failure
        assert hocket.replay(failure.trace, program).verdict == "failed"


def starred(names):
    try:
        raise KeyError
    except KeyError:
        return next(iter([[*names, *"z"] for _ in range(2)]))


@pytest.mark.parametrize("faults", [(), "lines"])
@pytest.mark.parametrize("first", "ab")
def test_a_starred_set_is_in_the_runs_order_whatever_traces_it(first, faults, tmp_path):
    async def program():
        assert (await trio.to_thread.run_sync(starred, {"a", "b"}))[0] == first

    failure = explore(program, faults=faults, out=tmp_path).failure
    assert hocket.replay(failure.trace, program).verdict == "failed"
    assert prove(program).verdict == "failed"


def test_a_starred_set_is_neither_kept_nor_freed():
    async def program():
        names = {"a", "b"}
        before = sys.getrefcount(names)
        starred(names)
        return sys.getrefcount(names) - before

    assert list(explore(program).outcomes) == ["0"]


def test_a_broadcast_passes_and_its_proof_names_the_set():
    async def broadcast():
        subscribers = set()
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                send, receive = trio.open_memory_channel(0)
                subscribers.add(send)
                nursery.start_soon(receive.receive)
            for send in subscribers:
                await send.send("news")

    assert explore(broadcast).verdict == "passed"
    proof = prove(broadcast, isolated=True)
    assert proof.verdict == "proved"
    assert any(text.startswith("sets: ") and "test_sets.py:" in text for text in proof.assumes)


def test_numbers_keep_pythons_order_and_sorting_assumes_nothing():
    async def program():
        return list({8, 1, 3, 17}), sorted({"b", "a"})

    result = prove(program)
    assert (list(result.outcomes), result.assumes) == ([repr(trio.run(program))], [])


@pytest.mark.parametrize("field, assumes", [("name", False), ("suffix", True)])
def test_sorting_by_a_field_assumes_nothing_unless_two_tie(field, assumes):
    async def program():
        return sorted({PurePath("b.txt"), PurePath("a.txt")}, key=attrgetter(field))

    assert any(text.startswith("sets: ") for text in prove(program).assumes) == assumes


def test_a_set_that_changes_while_it_is_iterated_still_raises():
    async def program():
        names = {"a", "b"}

        async def join():
            names.add("c")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(join)
            for _ in names:
                await checkpoint()

    assert "changed size" in explore(program).failure.message


def test_a_large_set_is_drained_whole():
    async def program():
        waiting, seen = set(map(str, range(20_000))), set()
        while waiting:
            seen.add(waiting.pop())
            waiting.discard("7")
        assert len(seen | {"7"}) == 20_000

    assert explore(program, runs=1).verdict == "passed"


def test_the_command_fixes_hashes_although_pipx_hides_the_environment(tmp_path):
    (tmp_path / "shard.py").write_text("async def main():\n    raise ValueError(hash('key'))\n")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONHASHSEED"}

    def message(*flags):
        command = [sys.executable, *flags, "-m", "hocket", "run", "shard.py:main", "--no-shrink"]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        return done.stdout.splitlines()[1]

    assert message("-E") == message()
