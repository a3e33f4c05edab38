"""The race that a report names is a pair whose order decides the failure."""

import asyncio
import math
import sqlite3
import threading
from functools import partial
from pathlib import Path

import attrs
import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from hocket._data import trace as traces
from hocket._data.sql import main_clause
from hocket._explain.race import explain, find_race
from hocket.view.composing import compose
from tests.hocket.explain.test_variables import both, race_in

explore = partial(hocket.explore, seed=1, out=None, plain=False)
FIXTURES = Path(__file__).parents[2] / "fixtures"


class Door:
    """The caller's look at `greeting` races too, and harmlessly."""

    def __init__(self):
        self.greeting, self.is_open = "hello", True


async def closing_in_trio():
    door = Door()

    async def close():
        door.greeting = "bye"
        await checkpoint()
        door.is_open = False

    async def enter():
        greeting = door.greeting
        await checkpoint()
        if not door.is_open:
            raise OSError(greeting)

    await both(close, enter)


def closing_in_threads():
    door, lock, seen = Door(), threading.Lock(), []

    def close():
        with lock:
            door.greeting = "bye"
        with lock:
            door.is_open = False

    def enter():
        with lock:
            greeting = door.greeting
        with lock:
            seen.append(door.is_open and greeting)

    threads = [threading.Thread(target=work) for work in (close, enter)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(seen)


async def closing_in_asyncio():
    door, seen = Door(), []

    async def close():
        await asyncio.to_thread(int)
        door.greeting = "bye"
        await asyncio.to_thread(int)
        door.is_open = False

    async def enter():
        await asyncio.to_thread(int)
        greeting = door.greeting
        await asyncio.to_thread(int)
        seen.append(door.is_open and greeting)

    await asyncio.gather(close(), enter())
    assert all(seen)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("program", "loop"),
    [(closing_in_trio, "trio"), (closing_in_threads, "trio"), (closing_in_asyncio, "asyncio")],
)
def test_a_harmless_pair_is_passed_over(program, loop, seed):
    race = race_in(explore(program, loop=loop, seed=seed).report())
    assert "`door.is_open`" in race
    assert "sees False instead of True" in race


async def stopping():
    """Only `wake` before `save` passes. But it is `stop` that leaves `wake` unanswered."""
    address, inbox = trio.open_memory_channel(math.inf)

    async def session():
        verbs = [await inbox.receive() for _ in range(3)]
        hocket.always("answered", verbs[2] != "wake")
        hocket.always("saved", verbs[1] != "wake")

    async def evict():
        for verb in ("save", "stop"):
            await address.send(verb)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(session, name="session")
        await both(evict, partial(address.send, "wake"))


async def only_by_a_choice():
    """The choice changes the order of the writes, but it is the choice that fails."""
    log, is_late = [], hocket.choose([True, False])

    async def write(delay):
        await trio.sleep(delay)
        log.append(len(log))

    await both(partial(write, 1 + 2 * is_late), partial(write, 2))
    assert not is_late


def unchecked_guess(trace):
    nearest = attrs.evolve(trace.nearest, race=None)
    return explain(find_race(trace.story, nearest), trace.story, nearest.story)


def test_of_two_overtaking_requests_the_one_that_decides_is_named():
    failures = explore(stopping, keep_going=True, runs=40).failures
    (trace,) = (failure.details for failure in failures if failure.name == "answered")
    assert unchecked_guess(trace).startswith("session gets 'save' from alice before 'wake'")
    assert "session gets 'stop' from alice before 'wake' from bob" in compose(trace).cause


def test_no_race_is_named_when_no_swap_decides():
    result = explore(only_by_a_choice)
    assert "`log`" in unchecked_guess(result.failure.details)
    assert "race" not in result.report()
    assert "race" not in compose(result.failure.details).cause


def test_a_saved_trace_keeps_its_check_and_an_older_one_says_that_it_has_none(tmp_path):
    result = explore(closing_in_trio, out=tmp_path)
    race = race_in(result.report())
    assert compose(traces.read(result.failure.trace)).cause == f"The race: {race}"
    assert race_in(hocket.replay(result.failure.trace, closing_in_trio).report()) == race
    older, checked = (FIXTURES / "trace-variables" / name for name in ("v2.json", "v4.json"))
    assert compose(traces.read(older)).cause.startswith("An unchecked race: ")
    assert compose(traces.read(checked)).cause.startswith("The race: ")


@pytest.mark.parametrize(
    ("sql", "clause"),
    [
        ("WITH a AS (SELECT 1) SELECT * FROM a", "SELECT * FROM a"),
        ("with recursive a(n) as (select ')'), b as (values (2)) delete from t", "delete from t"),
        ('/* select */ with "update" as (select 1) -- insert\n select 2', "select 2"),
        ("create table t as select 1", ""),
        ("with a as (select n from…", ""),
    ],
)
def test_the_verb_of_a_statement_is_found_behind_with(sql, clause):
    assert main_clause(sql) == clause


def test_a_query_that_begins_with_with_is_a_read_or_a_write_as_its_verb_says():
    tables = f"with old as (select n from t where n < {'9' * 15} and n > -{'9' * 15} and n = n)"

    async def program():
        database = sqlite3.connect(":memory:")
        database.executescript("create table t (n); insert into t values (0)")

        async def add():
            database.execute("with one as (select 1) select * from one")
            (seen,) = database.execute(f"{tables} select n from old").fetchone()
            await checkpoint()
            database.execute(f"{tables} update t set n = ?", [seen + 1])

        await both(add)
        assert database.execute("select n from t").fetchone() == (2,)

    race = race_in(explore(program).report())
    assert "select" in race.partition(" before ")[0]
    assert "with … update t set n = ?" in race.partition(" before ")[2]
