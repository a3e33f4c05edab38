"""Two states that differ only in a setting of the whole process must not merge."""

import abc
import logging
import socket
import warnings
from sys import getrecursionlimit, setrecursionlimit

import pytest
from trio.lowlevel import checkpoint

import hocket
from hocket._search.proof import course, proving
from tools.benchmarks.programs.races import together


async def gap():
    await together(checkpoint, checkpoint)


async def in_a_logger():
    logging.getLogger("settings").setLevel(hocket.choose([10, 20]))
    await gap()
    return logging.getLogger("settings").level


async def in_an_abc():
    class Number(abc.ABC):  # noqa: B024
        pass

    Number.register(hocket.choose([int, float]))
    await gap()
    return isinstance(1, Number)


async def in_the_default_timeout():
    socket.setdefaulttimeout(hocket.choose([3, 4]))
    await gap()
    seconds = socket.getdefaulttimeout()
    socket.setdefaulttimeout(None)
    return seconds


async def in_the_filters():
    with warnings.catch_warnings(action=hocket.choose(["error", "ignore"])):
        await gap()
        try:
            warnings.warn("now", stacklevel=1)
        except UserWarning:
            return "raised"


async def in_the_recursion_limit():
    before = getrecursionlimit()
    setrecursionlimit(before + hocket.choose([1, 2]))
    await gap()
    more = getrecursionlimit() - before
    setrecursionlimit(before)
    return more


@pytest.mark.parametrize(
    "program",
    [in_a_logger, in_an_abc, in_the_default_timeout, in_the_filters, in_the_recursion_limit],
)
def test_both_values_are_seen(program, monkeypatch):
    monkeypatch.setattr(course, "_RUNS_BEFORE_MERGING", 0)
    monkeypatch.setattr(proving.Proof, "_check_the_merging", lambda _: None)
    result = hocket.prove(program, seed=1, out=None)
    assert (result.verdict, len(result.outcomes)) == ("proved", 2)


def test_a_program_that_only_logs_still_merges():
    async def program():
        logging.getLogger("settings").debug("begun")
        await together(gap, gap)

    assert "states" in hocket.prove(program, seed=1, out=None).message.partition(".")[0]
