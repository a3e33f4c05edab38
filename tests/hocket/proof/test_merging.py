import collections
import hashlib
import itertools
import math
import os
import random
import signal
import sys
import tempfile
import weakref
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from hocket._search.proof import course, proving
from tests.outside import counter
from tools.benchmarks.programs import counts, shared_state
from tools.benchmarks.programs.races import pause, together

prove = partial(hocket.prove, seed=1, out=None, shrink=False)


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(course, "_RUNS_BEFORE_MERGING", 0)


@pytest.mark.parametrize("name", ["bank_4", "philosophers_4", "peterson"])
def test_programs_that_share_state_are_proved(name):
    result = prove(getattr(shared_state, name))
    assert result.verdict == "proved"
    assert f"through {result.states} states" in result.message
    assert result.runs < 500
    assert any(text.startswith("merging:") for text in result.assumes)


def test_a_bound_turns_merging_off():
    assert prove(shared_state.bank_4, bound=2).states == 0


def test_a_livelock_is_a_prefix_and_a_loop_that_replays(tmp_path):
    failure = prove(shared_state.too_polite, out=tmp_path).failure
    assert failure.kind == "livelock"
    assert failure.details.story.length < 15
    assert "return to the state after step" in failure.message
    assert hocket.replay(failure.trace, shared_state.too_polite).failure.kind == "livelock"


def test_a_loop_that_has_been_given_an_end_no_longer_replays_as_a_livelock(tmp_path):
    async def retry(tries):
        for _ in tries():
            await checkpoint()

    async def program(tries):
        await together(partial(retry, tries), partial(retry, tries))

    for_ever = partial(program, partial(itertools.repeat, None))
    trace = prove(for_ever, out=tmp_path).failure.trace
    assert hocket.replay(trace, for_ever).verdict == "failed"
    replayed = hocket.replay(trace, partial(program, partial(itertools.repeat, None, 1_000)))
    assert replayed.verdict == "refused"
    assert "no longer return" in replayed.message


async def waits_for_a_flag(work):
    done = False

    async def poll():
        while not done:
            await checkpoint()

    async def finish():
        nonlocal done
        await work()
        done = True

    await together(poll, poll, finish)


async def in_new_tasks():
    await together(checkpoint)


async def polls_with_new_tasks_and_timers():
    done = False
    async with trio.open_nursery() as nursery:

        async def poll():
            while not done:
                with trio.move_on_after(1):
                    await in_new_tasks()

        nursery.start_soon(poll)
        await pause(2)
        done = True


@pytest.mark.parametrize(
    "program",
    [
        partial(waits_for_a_flag, partial(pause, 3)),
        partial(waits_for_a_flag, partial(trio.sleep, 5)),
        polls_with_new_tasks_and_timers,
    ],
)
def test_a_loop_that_a_fair_schedule_leaves_is_proved(program):
    assert prove(program, max_steps=500).verdict == "proved"


@pytest.mark.parametrize(
    "work", [trio.sleep_forever, partial(waits_for_a_flag, trio.sleep_forever)]
)
def test_polling_for_what_never_comes_is_a_livelock(work):
    assert prove(partial(waits_for_a_flag, work), max_steps=500).failure.kind == "livelock"


async def heartbeat():
    while True:
        await trio.sleep(1)


@pytest.mark.parametrize("program", [heartbeat, partial(waits_for_a_flag, heartbeat)])
def test_a_livelock_may_sleep(program):
    assert prove(program, max_steps=500).failure.kind == "livelock"


def test_a_livelock_that_only_some_fair_schedules_keep_up_is_found():
    async def program():
        taken = [False, False]

        async def dine(own):
            while True:
                taken[own] = True
                await checkpoint()
                if not taken[1 - own]:
                    taken[own] = False
                    return
                await checkpoint()
                taken[own] = False
                await checkpoint()

        await together(partial(dine, 0), partial(dine, 1))

    assert prove(program, max_steps=500).failure.kind == "livelock"


async def tries_until_it_works():
    while hocket.choose(["ok", "lost"]) == "lost":
        await checkpoint()


async def tries_for_an_hour():
    with trio.fail_after(3_600):
        await tries_until_it_works()


async def tries_until_not_cancelled():
    while True:
        with hocket.cancellable():
            return await checkpoint()


@pytest.mark.parametrize(
    "program", [tries_until_it_works, tries_for_an_hour, tries_until_not_cancelled]
)
def test_a_loop_that_needs_endless_bad_luck_is_no_livelock(program):
    assert prove(program, faults="cancel").verdict == "proved"


def test_a_loop_that_no_choice_leaves_is_a_livelock():
    async def program():
        while hocket.choose(["lost", "late"]):
            await checkpoint()

    assert prove(program, max_steps=500).failure.kind == "livelock"


def test_a_cancellation_does_not_keep_states_apart_by_an_address(at_once):
    async def clean_up():
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await pause(2)

    async def program():
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(clean_up)
            nursery.cancel_scope.cancel()

    assert prove(program).states == prove(program).states < 300


def test_merging_gives_way_where_it_costs_more_than_it_saves():
    async def program():
        table = [[number] for number in range(3_000)]
        await together(partial(pause, 4), partial(pause, 4))
        return len(table)

    result = prove(program)
    assert result.message.startswith("Every schedule was covered: 252 in all.")
    assert result.states < 30


def test_polling_the_clock_is_neither_a_proof_nor_a_livelock():
    async def program():
        deadline = trio.current_time() + 1
        while trio.current_time() < deadline:
            await checkpoint()

    result = prove(program, max_steps=500)
    assert result.verdict == "incomplete"
    assert "polls the clock" in result.message


def test_a_loop_that_counts_is_incomplete(monkeypatch):
    monkeypatch.setattr(proving, "_STEPS_AFTER_A_CUT_OFF", 5_000)

    async def program():
        turns = [0]
        while True:
            turns[0] += 1
            await checkpoint()

    result = prove(program, max_steps=200)
    assert result.verdict == "incomplete"
    assert "if only in a counter" in result.message


def test_a_loop_that_only_looks_like_one_is_no_livelock():
    hidden = vars(math)  # The walker does not look into a standard module's namespace.

    async def program():
        math.__dict__["turns"] = 0
        while math.__dict__["turns"] < 100:
            math.__dict__["turns"] += 1
            await checkpoint()

    assert prove(program, max_steps=50).verdict == "incomplete"
    hidden.pop("turns", None)


class Token:
    pass


async def beside_a_bank(make):
    held = make()
    await shared_state.bank(3)
    return getattr(held, "close", bool)()


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (hashlib.sha256, "cannot see into an object of type HASH"),
        (lambda: iter(collections.deque([1])), "type _deque_iterator"),
        (lambda: open(__file__), "a file that is open for reading"),  # noqa: SIM115
        (lambda: os.close(os.open(__file__, os.O_RDONLY)), "calls os.open"),
        (lambda: random.Random(1).random(), "draws random numbers"),
        (lambda: os.rmdir(tempfile.mkdtemp()), "changes files"),
        (lambda: list({Token(), Token()}), "iterates a set of objects"),
        (lambda: sys.getrefcount(None) > 0, "calls sys.getrefcount"),
    ],
)
def test_what_cannot_be_seen_never_merges_and_is_named(make, said, at_once, monkeypatch):
    monkeypatch.setattr(proving, "_RUNS_BEFORE_SAMPLING", 0)
    result = prove(partial(beside_a_bank, make), runs=400)
    assert said in result.message


SHARED_HASH = hashlib.sha256()


def test_a_shared_object_that_cannot_be_seen_into_stops_merging(at_once):
    result = prove(partial(beside_a_bank, lambda: SHARED_HASH.name), runs=400)
    assert "cannot see into a shared object of type HASH" in result.message


def test_a_local_that_is_never_read_again_keeps_no_states_apart(at_once):
    async def program(keep):
        last = 0

        async def write(value):
            nonlocal last
            seen, last = last, value
            await pause(3)
            return keep and seen

        async def forget(value):
            nonlocal last
            _seen, last = last, value
            await pause(3)

        await together(*[partial(write if keep else forget, n) for n in (1, 2, 3)])

    assert prove(partial(program, False)).states < prove(partial(program, True)).states


def test_a_dead_local_counts_if_it_keeps_an_object_alive(at_once):
    async def program():
        shared = [Token()]
        reference, seen = weakref.ref(shared[0]), []

        async def hold():
            _held = shared[0]
            await trio.sleep(2)

        async def replace():
            shared[0] = None
            await trio.sleep(1)
            seen.append(reference() is None)

        await together(hold, replace, partial(pause, 2), partial(trio.sleep, 1))
        return seen

    assert prove(program).outcomes.keys() == {"[True]", "[False]"}


@pytest.mark.parametrize(("read", "outcomes"), [(lambda log: log.of(int), 1), (list, 6)])
def test_a_log_counts_as_far_as_it_is_read(read, outcomes, at_once):
    async def program():
        log = hocket.Log()

        async def write(number):
            log.append(number)
            await pause(2)

        await together(*[partial(write, number) for number in range(3)])
        return read(log)

    result = prove(program)
    assert (result.verdict, len(result.outcomes)) == ("proved", outcomes)
    assert (result.states < 100) == (outcomes == 1)


async def counter_actor(clients):
    """Isolated. Its clients' requests commute, which only merging can tell."""
    address, inbox = trio.open_memory_channel(math.inf)

    async def client():
        for _ in range(2):
            reply, replies = trio.open_memory_channel(math.inf)
            address.send_nowait(reply)
            await replies.receive()

    async with trio.open_nursery() as nursery:
        for _ in range(clients):
            nursery.start_soon(client)
        for _ in range(2 * clients):
            (await inbox.receive()).send_nowait(None)


def test_merging_is_not_given_up_because_the_first_runs_are_long():
    async def program():
        number = 0
        for step in range(1, 50):
            number = (2 * number + hocket.choose((0, 1))) % step**3
            await checkpoint()

    assert prove(program, runs=400).states > 2_000


def test_leaving_a_cancelled_nursery_conflicts_with_no_bystander():
    async def bystander():
        for _ in range(5):
            await checkpoint()

    async def program(bystanders):
        async with trio.open_nursery() as outer:
            for _ in range(bystanders):
                outer.start_soon(bystander)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.sleep_forever)
                nursery.cancel_scope.cancel()

    alone, watched = (prove(partial(program, it), isolated=True) for it in (0, 2))
    assert (watched.verdict, watched.runs) == ("proved", alone.runs)


class Mortal:
    def __del__(self):
        pass


def test_only_a_finalizer_that_can_run_makes_dead_locals_count():
    async def program(make):
        async def work():
            await checkpoint()

        held = make()
        for _ in range(10):
            dead = hocket.choose((0, 1))  # noqa: F841
            async with trio.open_nursery() as nursery:
                nursery.start_soon(work)
                nursery.start_soon(work)
        return held is None

    makers = (lambda: None, lambda: sys.__stderr__, Mortal)
    none, outliving, mortal = (prove(partial(program, it)).states for it in makers)
    assert none == outliving < mortal


def test_merging_goes_with_the_reduction():
    result = prove(partial(counter_actor, 4), isolated=True)
    assert result.verdict == "proved"
    assert 0 < result.states < 500
    assert result.runs < 1_000  # It has 2,520 behaviours.


@pytest.mark.parametrize("isolated", [False, True])
def test_workers_merge_states_too(isolated, monkeypatch):
    monkeypatch.setattr(proving, "_SECONDS_BEFORE_WORKERS", 0)
    monkeypatch.setattr(proving, "_RUNS_BEFORE_SAMPLING", 3)
    program = partial(counter_actor, 3) if isolated else shared_state.philosophers_4
    alone, spread = (prove(program, isolated=isolated, workers=n) for n in (1, 2))
    assert spread.verdict == "proved"
    assert 0 < spread.states < 2 * alone.states


def test_workers_find_a_livelock(monkeypatch):
    monkeypatch.setattr(proving, "_SECONDS_BEFORE_WORKERS", 0)
    assert prove(shared_state.too_polite, workers=2).failure.kind == "livelock"


def test_progress_shows_states(monkeypatch):
    monkeypatch.setattr("hocket._search.search._SECONDS_BETWEEN_PROGRESS", 0)
    seen = []
    result = prove(shared_state.philosophers_4, on_progress=seen.append)
    assert (seen[-1].states, seen[-1].fraction) == (result.states, 1)


STOPS = {
    "merging": (shared_state.philosophers_4, {}, {"runs": 150}),
    "too many states": (shared_state.philosophers_4, {}, {"max_states": 100}),
    "unreduced": (counts.senders_3, {"bound": 3}, {"runs": 150}),
    "reduced": (counts.senders_5, {"isolated": True}, {"runs": 50}),
}


@pytest.mark.parametrize("stop", STOPS)
def test_a_stopped_proof_goes_on_as_if_it_had_not_stopped(stop, tmp_path):
    program, options, limit = STOPS[stop]
    first = prove(program, out=tmp_path, **options, **limit)
    assert first.verdict == "incomplete"
    assert first.message.endswith("add --resume.")
    rest, whole = prove(program, out=tmp_path, resume=True, **options), prove(program, **options)
    for field in ("verdict", "runs", "states", "outcomes"):
        assert getattr(rest, field) == getattr(whole, field)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_in_the_middle_of_a_run_loses_nothing(tmp_path):
    turns = counter()

    async def program():
        if turns() == 50:
            signal.raise_signal(signal.SIGINT)
        return await counts.senders(5)

    first = prove(program, isolated=True, out=tmp_path)
    assert (first.interrupted, first.runs < 120) == (True, True)
    rest = prove(program, isolated=True, out=tmp_path, resume=True)
    assert (rest.verdict, rest.runs, len(rest.outcomes)) == ("proved", 120, 120)


def test_a_proof_is_not_continued_on_other_code_or_from_a_damaged_file(tmp_path):
    source = tmp_path / "banking.py"
    source.write_text(open(shared_state.__file__).read())  # noqa: SIM115
    stop = partial(prove, f"{source}:bank_4", out=tmp_path)
    assert "No proof of this target" in stop(resume=True).message
    stop(runs=105)
    assert "No proof of this target" in stop(resume=True, isolated=True).message
    (saved,) = tmp_path.glob("*.proof")
    whole = saved.read_bytes()
    for damaged in (whole[:-1], b"", b"[]\n", whole[:-9] + b"x" * 9):
        saved.write_bytes(damaged)
        assert "is damaged" in stop(resume=True).message
    saved.write_bytes(whole)
    source.write_text(source.read_text() + "\nEDITED = True\n")
    assert "banking.py has changed" in stop(resume=True).message
    assert saved.read_bytes() == whole


@pytest.mark.parametrize("changed", ["limit.txt", "HOCKET_TEST_LIMIT"])
def test_a_proof_is_not_continued_on_other_input(changed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (limit := tmp_path / "limit.txt").write_text("4")

    async def program():
        balance = await shared_state.bank(4)
        with open("limit.txt") as file:
            assert balance <= int(os.environ.get("HOCKET_TEST_LIMIT") or file.read())

    assert prove(program, out=tmp_path, runs=105).verdict == "incomplete"
    limit.write_text("3") if changed == "limit.txt" else monkeypatch.setenv(changed, "3")
    assert f"{changed} has changed" in prove(program, out=tmp_path, resume=True).message


def test_starting_again_by_mistake_loses_no_work(tmp_path):
    stop = partial(prove, shared_state.philosophers_4, out=tmp_path)
    stop(runs=200)
    assert "from an earlier 200 runs, add --resume" in stop(runs=10).message
    assert stop(runs=5, resume=True).runs == 205


@pytest.fixture
def tellers():
    return 4


@pytest.fixture
async def started(nursery):
    nursery.start_soon(trio.sleep_forever)
    yield


class TestUnderPytest:
    """Each has too many schedules to be proved in so many runs without merging."""

    @pytest.mark.hocket(prove=True, runs=1_000)
    @pytest.mark.parametrize("more", [0])
    async def test_fixtures_do_not_stop_merging(self, tellers, more, tmp_path, request):
        assert await shared_state.bank(tellers + more) == tellers

    @pytest.mark.hocket(prove=True, runs=1_000, max_steps=500)
    async def test_nor_do_async_ones(self, started, autojump_clock):
        await shared_state.peterson()
