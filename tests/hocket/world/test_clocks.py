"""Python's clocks follow virtual time, which behaves as Trio's real time does."""

import pickle
import time
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import partial
from time import monotonic, perf_counter, time_ns

import pytest
import trio

import hocket

explore = partial(hocket.explore, seed=1, runs=20, out=None)
prove = partial(hocket.prove, seed=1, out=None)


@dataclass
class Stamped:
    made: datetime = field(default_factory=datetime.now)


CLOCKS = {
    "trio": trio.current_time,
    "module": lambda: time.monotonic(),
    "monotonic": monotonic,
    "perf_counter": perf_counter,
    "time": time.time,
    "time_ns": lambda: time_ns() / 1e9,
    "clock_gettime": lambda: time.clock_gettime(time.CLOCK_MONOTONIC),
    "now": lambda: datetime.now(tz=UTC).timestamp(),
    "bound now": lambda: Stamped().made.timestamp(),
}


@pytest.mark.parametrize("name", CLOCKS)
def test_no_sleep_is_short_or_long_by_any_clock(name):
    async def program():
        for seconds in (1, 0.1, 0.05, 0.3, 1e-13, 0.7, 3600):
            began = CLOCKS[name]()
            await trio.sleep(seconds)
            assert seconds <= CLOCKS[name]() - began < seconds + 1e-4

    result = prove(program)
    assert result.verdict == "proved", result.report()
    assert any(text.startswith("clock: ") for text in result.assumes)


def test_dates_follow_too():
    async def program():
        today, year = date.today(), time.gmtime().tm_year
        await trio.sleep(timedelta(days=366).total_seconds())
        assert date.today() - today >= timedelta(days=365)
        assert int(time.strftime("%Y")) > year

    assert explore(program).verdict == "passed"


def test_a_lease_expires():
    async def program():
        expires = monotonic() + 0.05
        await trio.sleep(0.1)
        assert monotonic() < expires

    assert prove(program).verdict == "failed"


def test_the_clocks_begin_where_a_real_run_would_find_them():
    before = monotonic(), time.time()

    async def program():
        assert trio.current_time() > 10_000
        assert 0 <= monotonic() - before[0] < 60
        assert 0 <= time.time() - before[1] < 60

    assert explore(program).verdict == "passed"


def test_the_real_clocks_come_back_and_keep_their_names():
    async def program():
        await trio.sleep(10**6)
        return repr(monotonic), pickle.loads(pickle.dumps(monotonic)) is monotonic

    before = time.time()
    assert explore(program).outcomes.keys() == {"('<built-in function monotonic>', True)"}
    assert 0 < time.time() - before < 10**5
    assert 0 < datetime.now().timestamp() - before < 10**5


def test_a_trace_replays_at_the_date_at_which_it_was_made(tmp_path):
    async def program():
        raise ValueError(datetime.now())

    failure = explore(program, out=tmp_path).failure
    time.sleep(0.01)
    assert hocket.replay(failure.trace, program).failure.message == failure.message


def test_a_failure_that_needs_time_to_stand_still_is_none(tmp_path):
    async def program(broken=False):
        began = trio.current_time()
        await trio.sleep(0)
        assert 1 / (trio.current_time() - began) > 0
        assert not broken

    assert explore(program).verdict == "passed"
    assert prove(program).verdict == "proved"
    failure = explore(partial(program, True), out=tmp_path).failure
    assert failure.name == "AssertionError"
    assert hocket.replay(failure.trace, partial(program, True)).failure.name == "AssertionError"


def test_a_loop_that_watches_the_clock_sees_it_move():
    async def program():
        end = monotonic() + 0.002
        while monotonic() < end:
            pass

    assert explore(program, runs=2).verdict == "passed"


def test_a_token_bucket_fills():
    async def program():
        rate, tokens, last = 10, 0.0, trio.current_time()
        for _ in range(5):
            while True:
                now = trio.current_time()
                tokens, last = min(1, tokens + (now - last) * rate), now
                if tokens >= 1:
                    tokens -= 1
                    break
                await trio.sleep((1 - tokens) / rate)

    result = prove(program)
    assert result.verdict == "proved"
    assert result.steps < 100


@pytest.mark.parametrize(("later", "orders"), [(0.0005, 2), (0.002, 1)])
def test_timers_within_a_millisecond_wake_their_tasks_in_either_order(later, orders):
    async def program():
        log = []

        async def sleeper(seconds):
            await trio.sleep(seconds)
            log.append(seconds)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(sleeper, 1)
            nursery.start_soon(sleeper, 1 + later)
        return log

    assert len(prove(program, slack=0).outcomes) == orders


def test_a_frozen_clock_does_not_stop_the_budget(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(time, "perf_counter", lambda: 0.0)
    assert explore(trio.lowlevel.checkpoint, runs=None, seconds=0.05).verdict == "passed"


def test_a_verdict_assumes_only_what_the_program_touched():
    def kinds(program, **options):
        return [text.partition(":")[0] for text in prove(program, **options).to_json()["assumes"]]

    assert kinds(trio.lowlevel.checkpoint) == []
    assert kinds(trio.lowlevel.checkpoint, isolated=True) == ["isolation"]
    assert kinds(partial(trio.sleep, 1)) == ["timers"]
    assert kinds(partial(trio.sleep, 1), faults="timers") == []
    assert "Assumes timers: " in prove(partial(trio.sleep, 1)).report()
