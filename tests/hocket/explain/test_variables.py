"""What a report says of variables, attributes and containers."""

import collections
import dataclasses
import heapq
import re
import sys
import weakref
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from hocket._data import trace as traces
from hocket._data.text import columns
from hocket._observe.accesses.glances import glance
from hocket.view import render

explore = partial(hocket.explore, seed=1, out=None)
CACHE = {}


async def both(first, second=None):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(first, name="alice")
        nursery.start_soon(second or first, name="bob")


def race_in(report):
    return " ".join(report.partition("> The race: ")[2].partition("\n*")[0].split())


def accesses_of(result):
    steps = (result.replayed or result.failure.details.story).steps
    return [(it.name, it.before, it.value) for step in steps for it in step.accesses]


async def in_a_cell():
    balance = 0

    async def deposit(delay):
        nonlocal balance
        for _ in range(delay):
            await trio.sleep(0)
        seen = balance
        await trio.sleep(0)
        balance = seen + 1

    await both(partial(deposit, 0), partial(deposit, 3))
    assert balance == 2


class Account:
    def __init__(self):
        self.balance = self.calls = 0
        self.log = []

    async def deposit(self):
        self.calls += 1  # These two are swapped first, and to no effect.
        self.log.append("deposit")
        seen = self.balance
        await checkpoint()
        self.balance = seen + 1


async def in_an_attribute():
    account = Account()
    await both(account.deposit)
    assert account.balance == 2


async def in_a_global_dict():
    made = []

    async def get(key="a"):
        if key not in CACHE:
            await checkpoint()
            CACHE[key] = len(made)
            made.append(key)

    await both(get)
    assert len(made) == 1


async def in_c_code():
    jobs = [3]

    async def take():
        if jobs:
            await checkpoint()
            heapq.heappop(jobs)

    await both(take)


@dataclasses.dataclass(slots=True)
class Connection:
    ready: bool = False


class Pool:
    def __init__(self):
        self.__connections = {"db": Connection()}

    @property
    def connection(self):
        return self.__connections["db"]


async def before_it_is_written():
    pool = Pool()

    async def connect():
        await checkpoint()
        pool.connection.ready = True

    async def use():
        for _ in range(3):
            await checkpoint()
        if not pool.connection.ready:
            raise OSError

    await both(connect, use)


async def within_one_line():
    totals = collections.Counter(n=0)

    async def one():
        await checkpoint()
        return 1

    async def add():
        totals["n"] += await one()

    await both(add)
    assert totals["n"] == 2


async def between_threads():
    account = Account()

    def deposit():
        seen = account.balance
        repr(seen)  # With the GIL, threads switch only after a call.
        account.balance = seen + 1

    await both(partial(trio.to_thread.run_sync, deposit))
    assert account.balance == 2


async def after_a_long_loop():
    table, total = [], 0

    async def work():
        nonlocal total
        for number in range(5_000):
            table.append(number)
        seen = total
        await checkpoint()
        total = seen + 1

    await both(work)
    assert total == 2


@pytest.mark.parametrize(
    ("program", "name", "shown"),
    [
        (in_a_cell, "balance", ["seen = balance", "balance = seen + 1", "balance: 0 → 1"]),
        (in_an_attribute, "self.balance", ["seen = self.balance", "self.balance: 1 → 1"]),
        (in_a_global_dict, "CACHE['a']", ["if key not in CACHE:", "CACHE['a']: 0 → 1"]),
        (in_c_code, "jobs", ["if jobs:", "heapq.heappop(jobs)", "jobs: [3] → []"]),
        (before_it_is_written, "pool.connection.ready", ["pool.connection.ready = True"]),
        (within_one_line, "totals['n']", ['totals["n"] += await one()', "totals['n']: 1 → 1"]),
        (between_threads, "account.balance", ["seen = account.balance", "account.balance: 1 → 1"]),
        (after_a_long_loop, "total", ["seen = total", "total: 0 → 1"]),
    ],
)
def test_a_report_shows_the_racing_lines_and_values_on_one_screen(program, name, shown, tmp_path):
    result = explore(program, out=tmp_path)
    for report in (result.report(), hocket.replay(result.failure.trace).report()):
        assert f"reads `{name}` at " in race_in(report)
        assert " writes it at " in race_in(report)
        assert [text for text in shown if text not in report] == []
        assert len(report.splitlines()) <= 24


def test_the_stale_read_is_shown_among_many_others():
    async def program():
        total = 0

        async def add(pause):
            nonlocal total
            seen = total
            await trio.sleep(pause)
            total = seen + 1

        async def look():
            for _ in range(30):
                await trio.sleep(1)
                assert total < 2

        async with trio.open_nursery() as nursery:
            nursery.start_soon(look)
            await trio.sleep(40)
            nursery.start_soon(add, 0, name="alice")
            nursery.start_soon(add, 0, name="bob")
        assert total == 2

    report = explore(program).report()
    assert len(re.findall(r"(alice|bob) +reads total = 0", report)) == 2
    assert len(report.splitlines()) <= 24


def test_the_race_says_what_was_seen_and_what_should_have_been():
    assert race_in(explore(in_a_cell).report()).endswith("so bob sees 0 instead of 1.")


def test_wide_names_keep_the_columns_of_a_report():
    async def program():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(in_c_code, name="山田太郎")

    report = explore(program).report(every_step=True)
    rows = [row for row in report.splitlines() if re.match(r". +\d+  ", row)]
    assert len({columns(row.partition("test_variables.py")[0]) for row in rows}) == 1


def test_pictures_tell_what_the_report_does():
    trace = explore(in_an_attribute).failure.details
    for form in ("html", "svg"):
        text = render(trace, form).replace("\\u2192", "→")
        assert "self.balance: 0 → 1" in text
        assert "reads `self.balance` at" in text


def test_two_closures_of_one_function_share_nothing():
    def counter():
        count = 0

        def add():
            nonlocal count
            count += 1

        return add

    async def program():
        first, second = counter(), counter()
        for add in (first, second, first):
            await checkpoint()
            add()
        raise OSError

    steps = explore(program).failure.details.story.steps
    added = [it for step in steps for it in step.accesses if it.name == "count" and it.before]
    assert added[0].holder == added[2].holder != added[1].holder


def test_only_what_a_line_got_as_far_as_counts_as_read():
    async def program():
        account = Account()
        raise OSError(account.balance and account.calls)

    names = [name for name, *_ in accesses_of(explore(program))]
    assert "account.balance" in names
    assert "account.calls" not in names


def test_a_generator_is_followed():
    def spend(account):
        yield
        account.balance = -1

    async def program():
        raise OSError(list(spend(Account())))

    assert ("account.balance", "0", "-1") in accesses_of(explore(program))


def test_a_loop_is_told_from_its_first_value_to_its_last():
    async def program():
        account, total = Account(), 0
        for number in range(1_000):
            account.calls += 1
            account.log.append(0)
            total += number
        raise OSError

    told = [it for it in accesses_of(explore(program)) if it[1]]
    assert told == [("account.calls", "0", "1000"), ("account.log", "[]", told[1][2])]
    assert "1,000" in told[1][2]


def test_telling_variables_runs_none_of_the_programs_code():
    calls = []

    class Touchy:
        def __repr__(self):
            calls.append("repr")

        def __hash__(self):
            calls.append("hash")
            return 0

        def __getattr__(self, name):
            calls.append(name)

    async def program():
        touchy = Touchy()
        touchy.value, table = 1, {touchy: touchy}
        table[touchy] = touchy.missing
        raise OSError(calls)

    result = explore(program)
    assert ("touchy.value", "", "1") in accesses_of(result)
    assert result.failure.message == "OSError: ['hash', 'missing', 'hash']"


def test_an_object_that_cannot_be_looked_at_fails_no_replay():
    class Secretive:
        @property
        def __dict__(self):
            raise RuntimeError

    async def program():
        secret = Secretive()
        await checkpoint()
        count = 1
        raise OSError(secret, count)

    result = hocket.replay(explore(program).failure.details, program)
    assert result.failure.name == "OSError"
    assert ("count", "", "1") in accesses_of(result)


def test_telling_variables_keeps_no_object_alive():
    async def program():
        account, held = Account(), [Account()]
        references = weakref.ref(account), weakref.ref(held[0])
        account.balance = 1
        del account
        assert references[0]() is None
        del held
        await checkpoint()
        assert references[1]() is None
        raise OSError

    result = explore(program)
    assert result.failure.name == "OSError"
    assert ("account.balance", "0", "1") in accesses_of(result)


def test_a_program_that_notices_the_tracer_is_told_without_variables():
    before = sys.gettrace()

    async def program():
        if sys.gettrace() is not before:
            await checkpoint()
        raise OSError

    result = explore(program)
    assert (result.verdict, accesses_of(result)) == ("failed", [])
    assert hocket.replay(result.failure.details, program).failure.name == "OSError"
    assert sys.gettrace() is before


def test_a_long_run_is_told_within_a_budget():
    async def program():
        table = dict.fromkeys(range(100_000), 0)
        for number in range(6_000):
            for key in range(20):
                table[key] = number
            await checkpoint()
        raise OSError

    trace = explore(program, shrink=False).failure.details
    accesses = accesses_of(hocket.replay(trace, program))
    assert len(accesses) <= 45_000
    assert accesses[-1][2] == "5999"


def test_one_seed_gives_one_trace_with_its_variables():
    first, second = (traces.to_data(explore(in_an_attribute).failure.details) for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Connection(), "Connection(ready=False)"),
        (collections.namedtuple("Point", "x y")(1, "a"), "Point(x=1, y='a')"),
        ({"b", "a"}, "{'a', 'b'}"),
        (list(range(10**5)), "[0, 1, 2, 3, 4, 5, … 100,000 in all]"),
        ({"a": [[1]]}, "{'a': [[…]]}"),
        (trio.Lock(), "<Lock>"),
        (KeyError("a"), "KeyError('a')"),
        ("\x1b[2J", "'\\x1b[2J'"),
    ],
)
def test_a_value_is_shown_briefly(value, text):
    assert glance(value) == text


@pytest.mark.parametrize("through", ["itself", "items"])
def test_a_loop_races_with_a_change_to_what_it_goes_through(through):
    async def program():
        readers = {1: "a", 2: "b"}

        async def itself():
            for _ in readers:
                await checkpoint()

        async def items():
            for _ in enumerate(readers.items()):
                await checkpoint()

        async def leave():
            await checkpoint()
            del readers[1]

        await both(itself if through == "itself" else items, leave)

    race = race_in(explore(program).report())
    assert re.match(r"bob writes `readers\[1\]` .* before alice reads `readers`", race)


def test_two_locks_of_one_name_are_told_apart():
    async def transfer(source, target):
        async with source, target:
            pass

    async def program():
        one, other = trio.Lock(), trio.Lock()
        await both(partial(transfer, one, other), partial(transfer, other, one))

    report = explore(program).report()
    takes = dict(re.findall(r"(alice|bob) +takes (lock `source`(?: #2)?)", report))
    assert takes["alice"] != takes["bob"]
    assert f"alice waits for {takes['bob']}, held by bob" in report
