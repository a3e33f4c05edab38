"""Generated calls on an object: what is a failure, how it is told, and what is refused."""

import contextlib
import itertools
import threading
import uuid

import pytest
import trio
from hypothesis import strategies as st
from trio.lowlevel import checkpoint

import hocket

NONE = [()]


class Tally:
    def __init__(self):
        self.counts = {}

    async def add(self, key):
        seen = self.counts.get(key, 0)
        await checkpoint()
        self.counts[key] = seen + 1
        return seen


class Transfer:
    """Right, unless it is cancelled half way."""

    def __init__(self):
        self.lock, self.left, self.right = trio.Lock(), 5, 0

    async def move(self):
        async with self.lock:
            self.left -= 1
            await checkpoint()
            self.right += 1

    async def both(self):
        async with self.lock:
            return self.left, self.right


class Pool:
    def __init__(self):
        self.lock, self.idle = threading.Lock(), [object()]

    def take(self):
        with self.lock:
            return self.idle.pop() if self.idle else object()

    def give(self, connection):
        with self.lock:
            self.idle.append(connection)


class LeakyPool(Pool):
    def take(self):
        with self.lock:
            found = self.idle[-1] if self.idle else object()
        with self.lock:
            self.idle = self.idle[:-1]
        return found


class TwoLocks:
    def __init__(self):
        self.locks = trio.Lock(), trio.Lock()

    async def hold(self, first):
        async with self.locks[first], self.locks[1 - first]:
            pass


def search(factory, operations, **options):
    return hocket.explore_object(factory, operations, **{"seed": 1, "out": None} | options)


def test_a_failure_is_shrunk_saved_and_given_as_a_test(tmp_path):
    result = search(Tally, {"add": st.tuples(st.text("abc", min_size=1))}, out=tmp_path)
    assert result.message.splitlines()[0].split() == ["caller", "1", "|", "caller", "2"]
    assert "callers=[[('add', 'a')], [('add', 'a')]],\n    )" in result.test
    assert hocket.replay(result.failure.trace).failure.message == result.failure.message
    exec(result.test, names := {"hocket": hocket, "Tally": Tally})
    with pytest.raises(AssertionError, match="no order of these calls"):
        names["test_calls"]()


def test_a_cancelled_call_must_happen_wholly_or_not_at_all():
    operations = {"move": NONE, "both": NONE}
    assert search(Transfer, operations, runs=200).verdict == "passed"
    assert "is cancelled" in search(Transfer, operations, faults="cancel").message


def test_results_that_equal_only_themselves_are_told_apart():
    operations = {"take": NONE, "give": [(hocket.Earlier("take"),)]}
    assert search(Pool, operations, runs=50).verdict == "passed"
    assert "callers=[[('take',)], [('take',)]]" in search(LeakyPool, operations).test


def test_a_deadlock_that_no_order_has_is_a_failure():
    assert search(TwoLocks, {"hold": [(0,), (1,)]}).message.count("never returns") == 2


def test_a_later_call_must_see_one_that_has_returned():
    class Slow:
        def __init__(self):
            self.last, self.readers = 0, 0

        async def write(self):
            self.last = 1

        async def read(self):
            self.readers += 1
            stale = self.readers > 1
            await checkpoint()
            self.readers -= 1
            return 0 if stale else self.last

    calls = hocket.Calls(Slow, before=[("write",)], callers=[[("read",)], [("read",)]])
    assert hocket.explore(calls, seed=1, out=None, plain=False).verdict == "failed"


def test_a_model_finds_what_is_wrong_in_every_order():
    def add_twice(numbers):
        return next(numbers), next(numbers)

    result = search(lambda: itertools.count(1), {add_twice: NONE}, model=itertools.count)
    assert result.test.count("add_twice") == 1


def test_an_invariant_is_checked_at_the_end():
    def is_not_overdrawn(transfer):
        return transfer.left > 2

    result = search(Transfer, {"move": NONE}, invariant=is_not_overdrawn)
    assert "is_not_overdrawn is false" in result.failure.message
    assert result.test.count("move") == 3, result.test


def test_results_that_never_repeat_are_refused_unless_compared():
    operations = {(lambda _: uuid.uuid4()): NONE}
    assert "Give `compare`" in search(dict, operations).message
    hocket.check_object(dict, operations, compare=lambda *_: True, runs=50, seed=1, out=None)


def test_a_result_is_taken_as_it_was_when_it_was_returned():
    operations = {"keys": NONE, "__setitem__": [("a", 1), ("b", 2)]}
    assert search(dict, operations, threads=False, runs=200).verdict == "passed"


def test_the_form_for_a_test_raises_the_report():
    with pytest.raises(AssertionError, match="As a test:"):
        hocket.check_object(Tally, {"add": [("a",)]}, seed=1, out=None)


@pytest.mark.parametrize(
    ("factory", "operations", "options", "said"),
    [
        (Tally, {}, {}, "are a dict"),
        (Tally, {"add": st.integers()}, {}, "must be tuples"),
        (Tally, {"add": 3}, {}, "needs a Hypothesis strategy"),
        (Tally, {"ad": NONE}, {}, "has no method 'ad'"),
        (Tally, {"add": NONE}, {}, "missing a required argument"),
        (Tally, {"add": [(hocket.Earlier("get"),)]}, {}, "names no operation"),
        (Tally, {"add": [("a",)]}, {"faults": "timers"}, "seem to be blocked"),
        (Tally, {"add": [("a",)]}, {"runs": 0}, "runs"),
        (dict, {"clear": NONE}, {"faults": "cancel"}, "cannot be cancelled"),
        (dict, {"clear": NONE}, {"compare": lambda *_: 1 / 0}, "cannot be compared"),
        (dict, {"pop": [(1,)]}, {"runs": 25}, "No call ever returned"),
        (dict, {"clear": NONE, ".vlaue": NONE}, {"runs": 25}, "no attribute .vlaue"),
        (dict, {"clear": NONE}, {"conflicts": 3}, "classes of exception"),
        (dict, {contextlib.contextmanager(lambda _: (yield)): NONE}, {}, "nothing enters"),
        (lambda: 1 / 0, {"add": NONE}, {}, "Making the object failed"),
    ],
)
def test_bad_input_is_refused(factory, operations, options, said):
    result = search(factory, operations, **options)
    assert (result.verdict, said in result.message) == ("refused", True), result.message


def test_a_saved_failure_is_tried_first(tmp_path):
    operations = {"take": NONE, "give": [(hocket.Earlier("take"),)]}
    first = search(LeakyPool, operations, out=tmp_path)
    assert search(LeakyPool, operations, runs=1, seed=2).verdict == "passed"
    assert search(LeakyPool, operations, runs=1, seed=2, out=tmp_path).test == first.test


def test_a_trace_holds_functions_and_arguments_by_name(tmp_path):
    operations = {add_to: [(hocket.Keywords(key="a"),)]}
    result = search(Tally, operations, out=tmp_path)
    assert "add_to(key='a') ..." in result.message
    assert hocket.replay(result.failure.trace).failure.message == result.failure.message


async def add_to(tally, *, key):
    return await tally.add(key)


def test_a_factory_may_be_a_context_manager():
    @contextlib.asynccontextmanager
    async def open_tally():
        async with trio.open_nursery():
            yield Tally()

    assert "add('a') ..." in search(open_tally, {"add": [("a",)]}).message


@pytest.mark.parametrize(("cost", "verdict"), [(0, "passed"), (1, "failed")])
def test_a_call_that_meets_a_conflict_must_have_no_effect(cost, verdict):
    class Optimist(Tally):
        is_busy = False

        async def add(self, key):
            if self.is_busy:
                self.counts["b"] = self.counts.get("b", 0) + cost
                raise BlockingIOError
            self.is_busy = True
            seen = await super().add(key)
            self.is_busy = False
            return seen

    operations = {"add": [("a",), ("b",)]}
    assert search(Optimist, operations).verdict == "failed"
    assert search(Optimist, operations, conflicts=OSError, runs=300).verdict == verdict


def test_a_saved_failure_must_have_arguments_that_are_still_allowed(tmp_path):
    class Half(Tally):
        async def add(self, key):
            return await super().add(key) if key == "racy" else 0

    assert search(Half, {"add": [("racy",)]}, out=tmp_path).failure.trace
    assert search(Half, {"add": [("safe",)]}, out=tmp_path, runs=25).verdict == "passed"


def test_a_saved_failure_is_tried_although_another_seed_draws_other_arguments(tmp_path):
    class Large(Tally):
        async def add(self, key):
            return await super().add(key) if key > 1000 else 0

    operations = {"add": st.tuples(st.integers(0, 10**9))}
    first = search(Large, operations, out=tmp_path)
    assert search(Large, operations, out=tmp_path, runs=1, seed=2).test == first.test != ""


def test_an_async_method_may_look_plain():
    class Logged(Tally):
        def add(self, key):
            return super().add(key)

    assert "add('a') ..." in search(Logged, {"add": [("a",)]}).message


def test_a_shared_result_is_saved_and_replayed(tmp_path):
    operations = {"copy": NONE, add_to_shared: [(hocket.Earlier("copy", nth=1),)]}
    result = search(Tallies, operations, out=tmp_path)
    assert "hocket.Earlier('copy', nth=1)" in result.test
    assert hocket.replay(result.failure.trace).verdict == "failed"


class Tallies:
    def copy(self):
        return Tally()


async def add_to_shared(_, tally):
    return await tally.add("a")
