"""Two states that differ only in a setting of the whole process must not merge."""

import abc
import logging
import socket
import warnings
from sys import getrecursionlimit, setrecursionlimit

import pytest
from trio.lowlevel import checkpoint

import hocket
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.proof.merging import Merging
from tests.hocket.proof.comparison import Endings
from tools.benchmarks.programs.races import together

# More than the moves that follow: a run that meets a known state goes on while it has any left.
VALUES = range(1, 21)
WARNINGS = [type(f"Warning{value}", (Warning,), {}) for value in VALUES]


async def gap():
    await together(checkpoint, checkpoint)


async def in_a_logger():
    logging.getLogger("settings").setLevel(hocket.choose(VALUES))
    await gap()
    return logging.getLogger("settings").level


async def in_an_abc():
    class Number(abc.ABC):  # noqa: B024
        pass

    Number.register(hocket.choose(WARNINGS))
    await gap()
    return [issubclass(it, Number) for it in WARNINGS]


async def in_the_default_timeout():
    socket.setdefaulttimeout(hocket.choose(VALUES))
    await gap()
    seconds = socket.getdefaulttimeout()
    socket.setdefaulttimeout(None)
    return seconds


async def in_the_filters():
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", hocket.choose(WARNINGS))
        await gap()
        for kind in WARNINGS:
            try:
                warnings.warn("now", kind, stacklevel=1)
            except kind:
                return kind.__name__
    raise AssertionError("One kind is an error.")


async def in_the_recursion_limit():
    before = getrecursionlimit()
    setrecursionlimit(before + hocket.choose(VALUES))
    await gap()
    more = getrecursionlimit() - before
    setrecursionlimit(before)
    return more


@pytest.mark.parametrize(
    "program",
    [in_a_logger, in_an_abc, in_the_default_timeout, in_the_filters, in_the_recursion_limit],
)
def test_every_value_is_seen(program):
    """By merging alone: `prove` would finish so small a program without it."""
    found = Endings()
    with open_harness(Target("program", program), Settings(seed=1, out=None)) as harness:
        assert found.walk(Merging(), harness, 1_000)
    assert (found.tally.failures, len(found.tally.outcomes)) == ({}, len(VALUES))


def test_a_program_that_only_logs_still_merges():
    async def program():
        logging.getLogger("settings").debug("begun")
        await together(gap, gap)

    assert "states" in hocket.prove(program, seed=1, out=None).message.partition(".")[0]
