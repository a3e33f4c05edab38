"""Interchangeable tasks: what a proof gains, what it must not lose, and a false claim."""

from collections import Counter
from functools import partial
from itertools import permutations

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from hocket._engine import Group, Symmetry, symmetry_of
from hocket._search.proof import symmetry
from hocket._search.proof.contention import Contention, StepKeys, with_their_images
from hocket._state import orbits
from tests.hocket.proof.symmetric import Comparison

prove = partial(hocket.prove, seed=1, out=None, plain=False)
NAMES = ["ann", "bob", "cy", "dee"]


def queue_up(declares=True, act=lambda name, order: None, check=lambda order: None, **claim):
    async def main():
        order, lock = [], trio.Lock()

        async def join(name):
            await checkpoint()
            async with lock:
                act(name, order)
                order.append(name)

        async with trio.open_nursery() as nursery:
            for name in NAMES:
                nursery.start_soon(join, name, name=name)
            if declares:
                hocket.interchangeable(claim.get("names", NAMES), *claim.get("values", ()))
        check(order)
        return order

    return main


def test_it_finds_every_outcome_through_far_fewer_states():
    plain, symmetric = prove(queue_up(declares=False)), prove(queue_up())
    assert set(symmetric.outcomes) == {repr(list(it)) for it in permutations(NAMES)}
    assert symmetric.verdict == "proved" and symmetric.states * 12 < plain.states
    assert any(it.startswith("symmetry") for it in symmetric.assumes)


def test_a_failure_names_the_real_tasks_and_replays(tmp_path):
    def check(order):
        assert order != NAMES[::-1]

    program = queue_up(check=check)
    failure = prove(program, out=tmp_path).failure
    assert {it.name for it in failure.details.story.lanes.values()} >= set(NAMES)
    assert hocket.replay(failure.trace, program).verdict == "failed"


def favours_ann(name, order):
    if name == "ann":
        order.reverse()


@pytest.mark.parametrize(
    ("program", "said"),
    [
        (queue_up(act=lambda name, order: order.append(len(name))), "not interchangeable"),
        (queue_up(act=lambda name, order: name == "cy" and order.clear()), "not interchangeable"),
        (queue_up(act=favours_ann), "not interchangeable"),
        (queue_up(names=["ann", "eve"]), "one task named 'eve'"),
        (queue_up(values=[range(4)]), "takes strings"),
        (queue_up(values=[["one"]]), "has 4 tasks, but 1 values"),
        (queue_up(values=[NAMES]), "'ann' twice"),
    ],
)
def test_a_false_claim_is_refused(program, said):
    result = prove(program)
    assert (result.verdict, said in result.message) == ("refused", True), result.report()


def test_a_loop_among_them_is_shown_with_the_real_tasks(tmp_path):
    async def main():
        wanting = set()

        async def enter(name):
            wanting.add(name)
            await checkpoint()
            while len(wanting) > 1:
                await checkpoint()
            wanting.remove(name)

        async with trio.open_nursery() as nursery:
            for name in NAMES[:2]:
                nursery.start_soon(enter, name, name=name)
            hocket.interchangeable(NAMES[:2])

    failure = prove(main, out=tmp_path).failure
    assert hocket.replay(failure.trace, main).failure.kind == "livelock"


def test_an_unordered_dict_shows_no_order_and_keeps_no_states_apart():
    def registers(kind):
        async def main():
            names = kind()

            async def register(name):
                names[name] = 1
                await checkpoint()

            async with trio.open_nursery() as nursery:
                for name in NAMES:
                    nursery.start_soon(register, name)
            return [*names], {**names}, [*names.items()], names.copy(), names.popitem()

        return prove(main)

    ordered, unordered = registers(dict), registers(hocket.UnorderedDict)
    assert (len(ordered.outcomes), len(unordered.outcomes)) == (24, 1)
    assert unordered.states * 2 < ordered.states


@pytest.mark.soundness
def test_generated_programs_have_the_same_outcomes_and_failures():
    with Comparison() as comparison:
        assert Counter(map(comparison.compare, range(60)))["fewer states"] > 30


def test_what_one_task_contends_for_they_all_do():
    def step(who, key):
        cohort = frozenset(["ann", "bob", "other"])
        return StepKeys(0, who, f"{who} [4]", frozenset(), frozenset([key]), False, False, cohort)

    steps = {step("ann", ("entry", "ann")), step("other", ("entry", "ann"))}
    images = with_their_images(steps, Symmetry((Group(("0.1", "0.2"), (("ann", "bob"),)),)))
    assert Contention().learn(images) == {"ann [4]", "bob [4]", "other [4]"}


def _masked(symmetry, ranks):
    return symmetry.masking


BREAKS = {
    "no images": lambda patch: patch.setattr(symmetry, "add_the_images", lambda *_, **__: None),
    "all taken for one": lambda patch: patch.setattr(
        Symmetry,
        "renaming",
        property(lambda it: partial(_masked, it), lambda *_: None),
        raising=False,
    ),
    "tables unseen": lambda patch: patch.setattr(orbits, "_entries", lambda *_: ()),
}


@pytest.mark.soundness
@pytest.mark.parametrize("name", BREAKS)
def test_the_comparison_notices(monkeypatch, name):
    symmetry_of.cache_clear()
    BREAKS[name](monkeypatch)
    try:
        with Comparison() as comparison, pytest.raises(AssertionError, match="seed"):
            list(map(comparison.compare, range(300)))
    finally:
        symmetry_of.cache_clear()


async def timeouts_that_fall_due_together():
    lock = trio.Lock()

    async def work():
        with trio.move_on_after(1.5):
            async with lock:
                await trio.sleep(1)

    async with trio.open_nursery() as nursery:
        for name in NAMES[:3]:
            nursery.start_soon(work, name=name)
        hocket.interchangeable(NAMES[:3])


async def a_property_for_each_task():
    lock, waiting = trio.Lock(), hocket.UnorderedDict.fromkeys(NAMES[:3], False)

    async def work(name):
        waiting[name] = True
        async with lock:
            waiting[name] = False
            await checkpoint()

    async with trio.open_nursery() as nursery:
        for name in waiting:
            waits = partial(waiting.get, name)
            hocket.leads_to(f"{name} gets in", waits, lambda waits=waits: not waits())
            nursery.start_soon(work, name, name=name)
        hocket.interchangeable(waiting, tables=[waiting])


@pytest.mark.parametrize("program", [timeouts_that_fall_due_together, a_property_for_each_task])
def test_a_true_claim_is_accepted(program):
    assert "symmetry" in str(prove(program))
