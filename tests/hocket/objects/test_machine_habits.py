"""What real machines do besides calling a method: each is raced, refused by name, or named."""

import asyncio
import contextlib
import enum
import json
import shutil
import tempfile
import threading
import time
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)

import hocket


def search(machine, **options):
    usual = {"seed": 1, "out": None, "runs": 25, "shrink": False}
    return hocket.explore_object(machine, **usual | options)


def machine_of(make, step, check=lambda self: None, end=lambda self: None):
    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.it = make()

        @rule()
        def act(self):
            step(self)

        @invariant()
        def holds(self):
            check(self)

        def teardown(self):
            end(self)

    return Machine


class Counter:
    _count = 0

    def bump(self, *_):
        seen = self._count
        time.sleep(0.001)
        self._count = seen + 1

    def total(self):
        return self._count

    def each(self):
        yield from range(self._count)

    @property
    def next_id(self):
        self.bump()
        return self._count

    @contextlib.contextmanager
    def lease(self):
        yield

    def __enter__(self):
        pass

    def __exit__(self, *_):
        pass


class Safe(dict):
    def __init__(self):
        self.lock, self.stamp = threading.Lock(), 0

    def add(self, key="a"):
        with self.lock:
            time.sleep(0.001)
            self[key], self.stamp = self.get(key, 0) + 1, time.time()

    @property
    def age(self):
        return self.stamp

    def save(self, path):
        Path(path).touch()


def bump(machine):
    machine.it.bump()


def use(manager):
    with manager:
        pass


@pytest.mark.parametrize(
    ("parts", "shown"),
    [
        ([lambda self: self.it.next_id], ".next_id"),
        ([bump, lambda self: self.it._count], "._count"),
        ([bump, lambda self: list(self.it.each())], "each() -> [0"),
        ([bump, id, lambda self: self.it.total()], "total()"),
    ],
)
def test_a_race_shows_in_whatever_the_machine_reads(parts, shown):
    result = search(machine_of(Counter, *parts))
    assert (result.verdict, shown in result.message) == ("failed", True), result.report()


@pytest.mark.parametrize("name", [lambda _: object(), "account {}".format])
def test_callers_share_what_a_bundle_holds(name):
    class Bank:
        def __init__(self):
            self.accounts, self.lock = {}, threading.Lock()

        def open(self):
            with self.lock:
                self.accounts[key := name(len(self.accounts))] = Counter()
                return key

        def deposit(self, key):
            return self.accounts[key].next_id

    class Machine(RuleBasedStateMachine):
        accounts = Bundle("accounts")

        @initialize()
        def start(self):
            self.bank = Bank()

        @rule(target=accounts)
        def open(self):
            return self.bank.open()

        @rule(key=accounts)
        def deposit(self, key):
            self.bank.deposit(key)

    assert search(Machine, runs=300).verdict == "failed"


def test_every_machine_is_torn_down(tmp_path):
    def make():
        (tmp_path / "db").mkdir()
        return Safe()

    def end(machine):
        (tmp_path / "db").rmdir()
        assert bool(machine.it) == hasattr(machine, "has_added")

    def add(machine):
        machine.it.add()
        machine.has_added = True

    result = search(machine_of(make, add, end=end), allow=[tmp_path])
    assert (result.verdict, list(tmp_path.iterdir())) == ("passed", []), result.report()


class Mode(enum.Enum):
    ON = 1


class Ordinary(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.safe, self.total, self.mode = Safe(), Decimal(0), Mode.ON
        self.folder, self.loop = Path(tempfile.mkdtemp()), asyncio.new_event_loop()
        self.loop.run_until_complete(asyncio.sleep(0))

    @rule()
    def add(self):
        self.safe.add()
        self.total += 1
        assert json.loads(json.dumps(self.safe)) == {"a": self.total}
        assert self.mode is Mode.ON
        assert not (self.folder / "x").exists()
        assert self.safe.stamp == self.safe.age

    def teardown(self):
        self.loop.close()
        shutil.rmtree(self.folder)


def test_a_pass_says_what_it_covers():
    result = search(Ordinary)
    assert result.verdict == "passed", result.report()
    assert "Operations of self.safe: .age, add" in result.message
    assert "Not compared, as fresh objects differ: .age, .stamp." in result.message


def test_an_object_of_hypothesis_itself_can_be_tested():
    machine = machine_of(InMemoryExampleDatabase, lambda self: self.it.save(b"k", b"v"))
    assert "Operations of self.it: save" in search(machine).message


def test_a_rare_precondition_is_reached_by_following_the_machine():
    class Deep(Safe):
        def open(self):
            if self.get("a", 0) < 8:
                raise LookupError

    class Machine(machine_of(Deep, lambda self: self.it.add())):
        @precondition(lambda self: dict.get(self.it, "a", 0) >= 8)
        @rule()
        def open(self):
            self.it.open()

    result = search(Machine)
    assert (result.verdict, "add, open." in result.message) == ("passed", True), result.report()


class Late(RuleBasedStateMachine):
    @rule()
    def add(self):
        self.safe = Safe()
        self.safe.add()


def save_in_a_new_folder(machine):
    with tempfile.TemporaryDirectory() as folder:
        machine.it.save(f"{folder}/file")


def needs_the_real_type(machine):
    assert type(machine.it) is Counter


@pytest.mark.parametrize(
    ("machine", "said"),
    [
        (machine_of(Counter, lambda self: use(self.it)), "uses `with self.it`"),
        (machine_of(Counter, lambda self: use(self.it.lease())), "`with self.it.lease(...)`"),
        (machine_of(Counter, lambda self: Counter.bump(self.it)), "sets self.it._count"),
        (machine_of(Counter, lambda self: self.it.bump(lambda: 1)), "gives bump a local function"),
        (machine_of(Safe, save_in_a_new_folder), "save raises FileNotFoundError"),
        (machine_of(Counter, needs_the_real_type), "passes alone"),
        (Late, "makes self.safe in a rule"),
        (Late.TestCase, "not its TestCase"),
    ],
)
def test_what_cannot_be_raced_is_refused_by_name(machine, said):
    result = search(machine)
    assert (result.verdict, said in result.message) == ("refused", True), result.report()


class Renamed(RuleBasedStateMachine):
    @rule()
    def bump(self):
        self.counter.bump()
        self.counter.total()


def test_a_saved_set_up_must_still_be_the_machines(tmp_path):
    def with_initializer(name, counter):
        @initialize(_=st.none())
        def start(self, _):
            self.counter = counter()

        return type("Renamed", (Renamed,), {name: start, "__module__": __name__})

    class Still(Counter):
        def bump(self):
            pass

    assert search(with_initializer("start", Counter), out=tmp_path, runs=100).verdict == "failed"
    assert search(with_initializer("begin", Still), out=tmp_path).verdict == "passed"
