"""Data races decide where threads are switched, and which of their steps commute."""

import asyncio
import concurrent.futures
import copy
import enum
import logging
import os
import queue
import sqlite3
import sys
import tempfile
import threading
import warnings
import weakref
from collections import defaultdict
from contextlib import closing
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio

import hocket
from hocket._cpython.bytecode import has_a_gil
from tests.hocket.threads import comparison
from tests.hocket.threads.together import at_once
from tools.benchmarks.programs.thread_races import RACES, Counter, on_threads

prove = partial(hocket.prove, seed=1, out=None, plain=False, runs=2_000)


@pytest.mark.parametrize("kind", RACES)
def test_a_race_is_found_and_replays_and_its_repair_is_proved(kind, tmp_path):
    broken = partial(on_threads, kind, False)
    for search in (hocket.explore, prove):
        failure = search(broken, seed=1, out=tmp_path, shrink=False, plain=False).failure
        assert hocket.replay(failure.trace, broken).failure.message == failure.message
    repaired = prove(partial(on_threads, kind, True))
    assert (repaired.verdict, repaired.assumes) == ("proved", [])


def test_each_behaviour_takes_one_run():
    assert prove(partial(on_threads, Counter, True)).message.startswith(
        "Every behaviour was covered: 90 in all."
    )


def test_threads_that_share_nothing_take_one_run():
    def work():
        lock, items = threading.Lock(), []
        for number in range(3):
            with lock:
                items.append([number])

    assert "covered: 1 in all" in prove(partial(at_once, *[work] * 4)).message


class Colour(enum.Enum):
    RED = 1


class Tally:
    """Each method adds one to what `total` gives."""

    def __init__(self):
        self.count, self.table, self.lists = 0, defaultdict(int), defaultdict(list)

    def total(self):
        return self.count + sum(self.table.values()) + sum(map(len, self.lists.values()))

    def get(self):
        return self.count

    def one(self):
        return 1

    def in_place(self):
        self.count += 1

    def on_two_lines(self):
        seen = self.count
        self.count = seen + 1

    def through_a_getter(self):
        self.count = self.get() + 1

    def by_key(self):
        self.table["key"] += 1

    def by_appending(self):
        self.lists["key"].append(1)

    def around_a_method(self):
        self.count += self.one()

    def around_a_builtin(self):
        self.count += abs(1)

    def around_a_loop(self):
        seen = self.count
        for _ in "ab":
            pass
        self.count = seen + 1

    def by_a_key_that_python_hashes(self):
        self.table[Colour.RED] += 1

    def in_a_generator(self):
        def add():
            seen = self.count
            yield
            self.count = seen + 1

        list(add())


SAFE = [
    Tally.in_place,
    Tally.on_two_lines,
    Tally.through_a_getter,
    Tally.by_key,
    Tally.by_appending,
]
UNSAFE = [
    *(Tally.around_a_method, Tally.around_a_builtin, Tally.around_a_loop),
    *(Tally.by_a_key_that_python_hashes, Tally.in_a_generator),
]


def lost(method, times):
    tally = Tally()

    def work():
        for _ in range(times):
            method(tally)

    at_once(work, work)
    return 2 * times - tally.total()


@pytest.mark.skipif(not has_a_gil(), reason="It is about the GIL.")
@pytest.mark.parametrize("method", SAFE + UNSAFE)
def test_an_update_is_lost_only_where_this_python_can_lose_it(method):
    assert prove(partial(lost, method, 1)).outcomes.keys() == (
        {"0"} if method in SAFE else {"0", "1"}
    )
    if method in SAFE:
        assert hocket.explore(partial(lost, method, 2), runs=100, seed=1).outcomes.keys() == {"0"}


@pytest.mark.soundness
@pytest.mark.skipif(not has_a_gil(), reason="It is about the GIL.")
@pytest.mark.skipif(sys.gettrace() is not None, reason="A tracer adds switches of its own.")
@pytest.mark.parametrize("method", SAFE + UNSAFE)
def test_real_threads_lose_just_those(method):
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        tries = range(5 if method in SAFE else 500)
        assert any(lost(method, 100_000) for _ in tries) is (method in UNSAFE)
    finally:
        sys.setswitchinterval(usual)


def test_a_long_racing_loop_fails_without_the_gil_and_is_no_proof_with_it():
    def program():
        assert not lost(Tally.in_place, 300)

    result = prove(program, runs=None, shrink=False)
    assert result.verdict == ("incomplete" if has_a_gil() else "failed")
    assert not has_a_gil() or "they race in test_races.py:" in result.message


def test_a_run_that_is_too_long_to_watch_is_no_proof(monkeypatch):
    monkeypatch.setattr("hocket._search.proof.coverage.MOST_WATCHED", 1_000)
    result = prove(partial(at_once, lambda: [abs(it) for it in range(2_000)]))
    assert (result.verdict, "too many to watch" in result.message) == ("incomplete", True)


def checks_then_appends(append):
    """`append` has a function in C called, with no frame of the program's above it."""

    async def program():
        items, seen = [], []
        thread = threading.Thread(target=lambda: seen.extend([len(items), len(items)]))
        thread.start()
        await append(items)
        thread.join()
        return seen

    return program


async def in_a_job(items):
    await trio.to_thread.run_sync(items.append, 1)


async def in_a_call(items):
    trio.lowlevel.current_trio_token().run_sync_soon(items.append, 1)
    await trio.lowlevel.checkpoint()


async def in_a_callback(items):
    asyncio.get_running_loop().call_soon(items.append, 1)
    await asyncio.sleep(0)


async def in_an_executor(items):
    await asyncio.to_thread(items.append, 1)


@pytest.mark.parametrize(
    ("append", "loop"),
    [
        (in_a_job, "trio"),
        (in_a_call, "trio"),
        (in_a_callback, "asyncio"),
        (in_an_executor, "asyncio"),
    ],
)
def test_a_builtin_that_the_loop_calls_is_seen(append, loop):
    result = prove(checks_then_appends(append), loop=loop)
    assert (result.verdict, result.outcomes.keys()) == ("proved", {"[0, 0]", "[0, 1]", "[1, 1]"})


def test_a_lock_is_seen_held():
    def program():
        lock, seen = threading.Lock(), []

        def hold():
            lock.acquire()
            lock.release()

        at_once(hold, lambda: seen.append(lock.locked()))
        return seen

    assert prove(program).outcomes.keys() == {"[True]", "[False]"}


def test_a_wait_may_time_out_although_it_is_notified():
    def program():
        condition, seen = threading.Condition(), []

        def wait():
            with condition:
                seen.append(condition.wait(1))

        timer = threading.Timer(
            1,
            lambda: [condition.acquire(), seen.append(0), condition.notify(), condition.release()],
        )
        timer.start()
        wait()
        timer.join()
        return seen

    assert "[0, False]" in prove(program).outcomes


def test_a_thread_may_be_joined_before_it_is_started():
    def program():
        known = []

        def start():
            known.append(thread := threading.Thread(target=int))
            thread.start()

        (starter := threading.Thread(target=start)).start()
        for thread in known:
            thread.join()
        starter.join()

    assert "before it is started" in prove(program).failure.message


def test_a_thread_may_live_on_after_its_last_write():
    def program():
        done = [False]

        def finish():
            done[0] = True

        (thread := threading.Thread(target=finish)).start()
        return done[0] and thread.is_alive()

    assert prove(program).outcomes.keys() == {"True", "False"}


def test_the_working_directory_is_shared(tmp_path):
    def program():
        seen = []

        def visit():
            usual = os.getcwd()
            os.chdir(tmp_path)
            os.chdir(usual)

        at_once(visit, lambda: seen.append(os.getcwd() == str(tmp_path)))
        return seen

    assert prove(program).outcomes.keys() == {"[True]", "[False]"}


def test_a_container_of_the_standard_library_is_switched_in():
    class Value:
        pass

    def program():
        cache, got = weakref.WeakValueDictionary(), []
        at_once(*[lambda: got.append(cache.setdefault(1, Value()))] * 2)
        assert got[0] is got[1]

    assert prove(program).verdict == "failed"


def test_watching_keeps_nothing_alive():
    class Value:
        pass

    def work():
        holder = {"values": [Value()]}
        reference = weakref.ref(holder["values"][0])
        del holder
        assert reference() is None

    assert prove(partial(at_once, work, work)).verdict == "proved"


def through_a_queue(kind):
    inbox, sums = kind(), []

    def send():
        message = []
        message.append(1)
        inbox.put(message)

    at_once(send, lambda: sums.append(sum(inbox.get())))


def through_a_future():
    given = [1]
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: given.append(len(given))).result()
        given.append(len(given))


async def through_a_job():
    given = [1]
    await trio.to_thread.run_sync(lambda: given.append(len(given)))
    given.append(len(given))


@pytest.mark.parametrize(
    "program",
    [
        *(partial(through_a_queue, it) for it in (queue.Queue, queue.SimpleQueue)),
        through_a_future,
        through_a_job,
    ],
)
def test_what_is_handed_over_is_no_race(program, tmp_path):
    result = hocket.explore(program, runs=5, seed=1, save_passing=True, out=tmp_path)
    assert '"races"' not in result.passing_trace.read_text()


def test_a_proof_among_races_is_resumed(tmp_path):
    def program():
        log = []
        at_once(*[lambda n=n: [log.append(n) for _ in "ab"] for n in range(3)])
        return log

    whole = prove(program)
    assert (whole.verdict, len(whole.outcomes)) == ("proved", 90)
    assert prove(program, runs=30, out=tmp_path).verdict == "incomplete"
    assert prove(program, resume=True, out=tmp_path).outcomes == whole.outcomes


def test_generated_programs_do_nothing_that_their_proofs_lack():
    totals, differences = comparison.compare(range(15))
    assert (totals["proved"], differences) == (15, [])


@pytest.mark.soundness
@pytest.mark.parametrize("first", range(100, 150, 25))
def test_many_generated_programs(first):
    assert not comparison.compare(range(first, first + 25), thoroughly=first == 100)[1]


@pytest.mark.soundness
@pytest.mark.parametrize("blind", ["_read", "_item", "_attribute"])
def test_the_comparison_notices_accesses_that_are_not_seen(blind, monkeypatch):
    monkeypatch.setattr(f"hocket._observe.touching.{blind}", lambda *_, **__: [])
    assert any(comparison.compare([seed])[1] for seed in range(300))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lets a thread pick its cores.")
def test_a_program_is_told_of_all_its_cores():
    def program():
        seen = []
        at_once(lambda: seen.append(len(os.sched_getaffinity(0))))
        return seen

    assert prove(program).outcomes.keys() == {f"[{len(os.sched_getaffinity(0))}]"}


def at_a_connection():
    database = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    with closing(database):
        database.execute("create table t as select 0 as n")

        def add():
            (seen,) = database.execute("select n from t").fetchone()
            database.execute("update t set n = ?", [seen + 1])

        at_once(add, add)
        return database.execute("select n from t").fetchall() == [(1,)]


def at_a_binary_file():
    with tempfile.TemporaryFile() as file:
        file.write(b"abc")
        got = {}

        def read(offset):
            file.seek(offset)
            got[offset] = file.read(1)

        at_once(partial(read, 0), partial(read, 2))
        return got[0] != b"a"


def within_deepcopy():
    table, copies = {"a": 0, "b": 0}, []
    at_once(lambda: copies.append(copy.deepcopy(table)), partial(table.update, a=1, b=1))
    return copies[0] == {"a": 0, "b": 1}


def at_a_weak_reference():
    holder, seen = [Tally()], []
    reference = weakref.ref(holder[0])
    at_once(holder.clear, lambda: seen.append(reference() is None))
    return seen[0]


def beneath_an_attrgetter():
    box, seen = SimpleNamespace(tally=Tally()), []
    at_once(box.tally.in_place, lambda: seen.extend(map(attrgetter("tally.count"), [box])))
    return seen == [0]


def under_a_loggers_lock():
    order, handler = [], logging.Handler()
    handler.emit = lambda record: order.append(str(record.msg))
    at_once(*[partial(handler.handle, logging.makeLogRecord({"msg": it})) for it in "ab"])
    return order == ["a", "b"]


@pytest.mark.parametrize(
    "program",
    [
        at_a_connection,
        at_a_binary_file,
        within_deepcopy,
        at_a_weak_reference,
        beneath_an_attrgetter,
        under_a_loggers_lock,
    ],
)
def test_both_orders_are_tried(program):
    result = prove(program)
    assert (result.verdict, result.outcomes.keys()) == ("proved", {"True", "False"})


def test_a_dropped_file_is_closed_at_once_among_many_objects():
    def work():
        rows = [[] for _ in range(500)]
        for row in rows:
            row.append(1)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "file")
            with warnings.catch_warnings(action="ignore"):
                open(path, "w").write("text")  # noqa: SIM115
            assert path.read_text() == "text"

    assert prove(partial(at_once, work)).verdict == "proved"
