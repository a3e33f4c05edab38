"""What is new in Python 3.15, and so is written as text."""

import importlib
import sys
import textwrap

import pytest

import hocket

pytestmark = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")

TOGETHER = """
import trio

async def together(*functions):
    async with trio.open_nursery() as nursery:
        for function in functions:
            nursery.start_soon(function)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write(source):
        name = tmp_path.name
        (tmp_path / f"{name}.py").write_text(TOGETHER + textwrap.dedent(source))
        return importlib.import_module(name)

    return write


def test_frozen_dicts_and_sentinels_are_seen_into(write):
    subject = write("""
        NOBODY, SHARED = sentinel("NOBODY"), frozendict(log=[])
        async def main():
            winner = frozendict(nobody=NOBODY)
            SHARED["log"].append(1)
            def racer(name):
                async def race():
                    nonlocal winner
                    for _ in range(3):
                        await trio.lowlevel.checkpoint()
                        winner = frozendict({name: NOBODY})
                return race
            await together(*map(racer, "abc"))
            return *winner, len(SHARED["log"])
    """)
    result = hocket.prove(subject.main, out=None)
    assert (result.verdict, result.forked) == ("proved", False)
    assert result.states and set(result.outcomes) == {"('a', 1)", "('b', 1)", "('c', 1)"}


@pytest.mark.parametrize(
    "order", ["frozendict.fromkeys(names)", "[*it for it in [names]]", "{**dict.fromkeys(names)}"]
)
def test_the_order_of_a_set_is_the_runs(write, order):
    subject = write(f"""
        async def main():
            names = {{"a", "b", "c"}}
            return "".join({order})
    """)
    assert len(hocket.explore(subject.main, runs=100, seed=1, out=None).outcomes) == 6


@pytest.mark.parametrize("line", ["lazy import {0} as bank", "lazy from {0} import BANK as bank"])
def test_a_lazy_import_is_fresh_for_each_run(write, tmp_path, line):
    name = f"bank_{tmp_path.name}"
    (tmp_path / f"{name}.py").write_text("balance = 0\nclass BANK: balance = 0")
    subject = write(f"""
        {line.format(name)}
        async def deposit():
            seen = bank.balance
            await trio.lowlevel.checkpoint()
            bank.balance = seen + 1
        async def main():
            await together(deposit, deposit)
            return bank.balance
    """)
    assert set(hocket.prove(subject.main, out=None).outcomes) == {"1", "2"}
