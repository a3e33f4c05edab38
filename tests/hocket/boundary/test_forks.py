"""A fork for each run changes nothing but the time that a search takes."""

import os
import re
from functools import partial

import attrs
import pytest
import trio

import hocket
from hocket._search.exploring import Exploration
from hocket._search.proof.proving import Proof
from hocket._search.search import run_search
from tools.benchmarks.programs import counts, network, races, shared_state, speed


async def cancelled():
    slots = trio.Semaphore(1)
    with hocket.cancellable():
        await slots.acquire()
        await trio.sleep(1)
        slots.release()
    assert slots.value == 1


async def not_isolated():
    order = []

    async def arrive(name):
        order.append(name)

    await races.together(partial(arrive, "a"), partial(arrive, "b"))
    return order


SEARCHES = {
    "a race": (Exploration, races.lost_update, {}),
    "a deadlock": (Exploration, races.lock_order, {"shrink": False}),
    "every schedule": (Exploration, speed.tiny, {}),
    "rates": (Exploration, races.lost_update, {"runs": 30, "keep_going": True, "shrink": False}),
    "a fault": (Exploration, cancelled, {"faults": "cancel"}),
    "threads": (Exploration, speed.jobs, {"runs": 12}),
    "sockets": (Exploration, network.echo, {"runs": 12}),
    "a proof": (Proof, speed.tiny, {}),
    "a false promise": (Proof, not_isolated, {"isolated": True}),
    "a reduced proof": (Proof, partial(counts.senders, 3), {"isolated": True}),
    "merged states": (Proof, partial(shared_state.bank, 3), {}),
    "a livelock": (Proof, shared_state.too_polite, {"shrink": False, "max_steps": 200}),
}


def essence(result):
    traces = [(it.count, it.details, type(it.error)) for it in result.failures]
    message = re.sub("Each run took a new process.*", "", result.message).split()
    return attrs.evolve(result, seconds=0, failures=traces, message=message, forked=0, would_last=0)


@pytest.mark.parametrize("name", SEARCHES)
def test_the_result_is_the_same(name, monkeypatch):
    monkeypatch.setattr("hocket._search.proof.proving._SAMPLED_RUNS", 20)
    monkeypatch.setattr("hocket._explain.diagnosis._OWN_SECONDS", 600)  # Forks are slow.
    kind, program, options = SEARCHES[name]
    search = partial(run_search, kind, program, seed=1, out=None, **options)
    shared, forked = search(), search(forks="this is a test")
    assert essence(forked) == essence(shared)
    assert forked.verdict == "refused" or (forked.forked and not shared.forked)


def test_a_program_that_depends_on_addresses_is_still_refused():
    async def program():
        hocket.choose(range(50))
        return id([object() for _ in range(99)][-1])

    assert "behaves differently" in hocket.explore(program, seed=1, out=None).message


@pytest.mark.parametrize("held", ["None", "__import__('hashlib').md5()"])
@pytest.mark.parametrize("drawing", ["numpy.random", "x"])
def test_forks_do_not_hide_that_numpy_draws(program, drawing, held, monkeypatch):
    from numpy import random

    monkeypatch.setattr("hocket._search.proof.proving._SAMPLED_RUNS", 20)
    random.set_bit_generator(random.MT19937())  # Hypothesis may have seeded it.
    setup = f"import numpy; x, held = numpy.random.default_rng(), {held}"
    main = program(f"held; assert {drawing}.random() < LIMIT[0]", f"{setup}; LIMIT = [2]")
    assert "because of chance" in hocket.prove(main, out=None).message
    main.__globals__["LIMIT"][0] = 0.9
    failure = hocket.explore(main, seed=1, out=None).failure
    main.__globals__["x"].random(), main.__globals__["numpy"].random.random()
    assert hocket.replay(failure.details, main).verdict == "failed"


def test_numpys_own_generator_is_put_back_without_forks_if_it_was_seeded(program):
    from numpy import random

    random.seed(7)
    main = program("hocket.choose(range(3)); return numpy.random.normal()", "import hocket, numpy")
    result = hocket.explore(main, runs=6, seed=1, out=None)
    assert result.outcomes == {repr(random.normal()): 6}
    assert "new process" not in result.report()


def test_state_that_only_shows_as_a_difference_gives_no_proof_and_no_trace():
    kept, key = pytest.Stash(), pytest.StashKey()  # Hocket does not look into pytest's objects.

    async def program(fails=False):
        kept[key] = kept.get(key, 0) + 1
        assert not (fails and hocket.choose([0, 1]))
        return kept[key]

    assert hocket.prove(program, out=None).verdict == "incomplete"
    assert "behaves differently" in hocket.explore(partial(program, True), out=None).message


def test_what_a_hook_for_forks_changes_is_not_taken_for_sharing(monkeypatch):
    monkeypatch.setattr("hocket._search.proof.proving._SAMPLED_RUNS", 20)
    process = [0]
    os.register_at_fork(after_in_child=lambda: process.__setitem__(0, os.getpid()))

    async def program():
        arrived = set()

        async def arrive(name):
            arrived.add(process and name)

        await races.together(partial(arrive, "a"), partial(arrive, "b"))

    result = run_search(Proof, program, isolated=True, out=None, forks="this is a test")
    assert result.verdict == "proved", result.report()
