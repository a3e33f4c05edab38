"""Steps whose footprints depend on what they read, in programs too large to run unreduced.

The reference is a plain search over an abstract state, which shares no code with the explorer.
"""

from functools import partial

import trio
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import hocket
from hocket._engine import active
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.proof.coverage import Coverage
from hocket._search.proof.dpor import Dpor
from tests.hocket.proof.pieces import walk_in_pieces

CELLS = 4


def generate(rng):
    """A step is a tree: None, or (verb, cell, what follows if it saw zero, what follows if not)."""

    def step(depth):
        if not depth:
            return None
        verb = rng.choice(["read", "read", "read", "write", "write", "choose"][: 5 + (depth > 2)])
        return verb, rng.randrange(CELLS), step(rng.randrange(depth)), step(rng.randrange(depth))

    return [[step(3) for _ in range(rng.randint(1, 2))] for _ in range(rng.randint(3, 5))]


def abstract_step(step, cells, mark, log=()):
    if step is None:
        yield cells, log
        return
    verb, cell, if_zero, if_not = step
    if verb == "write":
        yield from abstract_step(if_zero, (*cells[:cell], mark, *cells[cell + 1 :]), mark, log)
        return
    for seen in (0, 1) if verb == "choose" else (cells[cell],):
        yield from abstract_step(if_not if seen else if_zero, cells, mark, (*log, seen))


def abstract_outcomes(tasks):
    states = {((0,) * CELLS, ((),) * len(tasks))}
    for _ in range(sum(map(len, tasks))):
        states = {
            (after, (*logs[:index], (*logs[index], log), *logs[index + 1 :]))
            for cells, logs in states
            for index, steps in enumerate(tasks)
            if len(logs[index]) < len(steps)
            for after, log in abstract_step(steps[len(logs[index])], cells, index + 1)
        }
    return set(map(repr, states))


async def run_on_trio(tasks):
    cells, logs = [0] * CELLS, [[] for _ in tasks]

    async def task(index):
        for number, step in enumerate(tasks[index]):
            if number:
                await trio.lowlevel.checkpoint()
            log = []
            while step is not None:
                verb, cell, if_zero, if_not = step
                if verb == "write":
                    hocket.writes(cell)
                    cells[cell], step = index + 1, if_zero
                    continue
                if verb == "read":
                    hocket.reads(cell)
                log.append(cells[cell] if verb == "read" else hocket.choose([0, 1]))
                step = if_not if log[-1] else if_zero
            logs[index].append(tuple(log))

    async with trio.open_nursery() as nursery:
        for index in range(len(tasks)):
            nursery.start_soon(task, index)
    return tuple(cells), tuple(map(tuple, logs))


# A race is reported to a fork while only some choices of the fork's current step have been tried.
LATE_RACE = [
    [("choose", 3, None, ("write", 0, None, None))],
    [("choose", 2, None, ("read", 2, None, None)), ("read", 0, None, None)],
    [("choose", 0, None, None), ("write", 2, None, None)],
]


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True).map(generate), st.integers(1, 4))
@example(LATE_RACE, 2)
def test_the_reduced_search_sees_every_outcome(tasks, workers):
    target, walk, coverage = Target("cells", partial(run_on_trio, tasks)), Dpor(), Coverage()
    with (
        open_harness(target, Settings(seed=1, out=None)) as harness,
        harness.intercepting(walk.reduces),
    ):
        assume(walk_in_pieces(coverage, walk, harness, 200, workers))
    assert coverage.tally.outcomes.keys() == abstract_outcomes(tasks)


def test_what_a_thread_makes_does_not_inherit_the_name_of_a_dead_object():
    """Whether it got that address would vary between runs, and so would their keys."""

    def many():
        return [trio.Event() for _ in range(100)]

    async def program():
        await trio.to_thread.run_sync(int)  # A search's first thread allocates much.
        addresses = set(map(id, many()))
        events = await trio.to_thread.run_sync(many)
        assert not addresses.isdisjoint(map(id, events))
        return any(map(active.run.observer.is_new, events))

    search, coverage = Dpor(), Coverage()
    target = Target("program", program)
    with (
        open_harness(target, Settings(seed=1, out=None)) as harness,
        harness.intercepting(search.reduces),
    ):
        search.run_next(harness, coverage)
    assert coverage.tally.outcomes == {"False": 1}
