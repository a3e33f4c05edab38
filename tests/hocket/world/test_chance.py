"""Every source of chance replays, none is proved from one stream, and none stays seeded."""

import os
import random
import secrets
import sys
import uuid
from functools import partial
from os import urandom
from random import random as draw

import pytest
import trio

import hocket

explore = partial(hocket.explore, seed=1, runs=200, out=None)

ON_IMPORT, CHOSEN, USED = random.Random(), random.Random(42), random.Random()
USED.random()

SOURCES = {
    "global": lambda: random.randrange(10**9),
    "imported by name": lambda: int(draw() * 1e9),
    "made on import": lambda: ON_IMPORT.getrandbits(30),
    "already used": lambda: int(USED.gauss(0, 1e9)),
    "made in the run": lambda: random.Random().getrandbits(30),
    "seeded by the system": lambda: random.seed() or random.getrandbits(30),
    "system": lambda: random.SystemRandom().getrandbits(30),
    "uuid4": lambda: uuid.uuid4().int,
    "secrets": lambda: int(secrets.token_hex(8), 16),
    "urandom": lambda: int.from_bytes(urandom(8)),
}


@pytest.mark.parametrize("name", SOURCES)
def test_it_varies_replays_and_is_no_proof(name, tmp_path):
    async def program(limit=10):
        number = SOURCES[name]()
        assert not limit or number % limit, number

    failure = explore(program, out=tmp_path).failure
    ON_IMPORT.seed()  # As in another process.
    USED.random()
    assert hocket.replay(failure.trace, program).failure.message == failure.message
    proof = hocket.prove(partial(program, 0), out=None)
    assert proof.verdict == "incomplete"
    assert f"test_chance.py:{SOURCES[name].__code__.co_firstlineno}" in proof.message


def test_a_chosen_seed_keeps_its_stream_and_can_be_proved():
    expected = random.Random(42).random()

    async def program():
        random.seed(42)
        assert CHOSEN.random() == random.Random(42).random() == random.random() == expected

    assert hocket.prove(program, out=None).verdict == "proved"


@pytest.mark.parametrize("draws", [1, 1_000])
def test_a_chosen_seed_is_known_after_some_draws(draws):
    generator, twin = random.Random(42), random.Random(42)
    for _ in range(draws):
        generator.random(), twin.random()
    expected = twin.random()

    async def program():
        assert generator.random() == expected

    assert hocket.prove(program, out=None).verdict == "proved"


def test_nothing_after_a_search_is_seeded():
    class Escapes(Exception):
        pass

    async def program():
        random.random(), ON_IMPORT.random(), os.urandom(4)
        raise Escapes(random.Random())

    def afterwards():
        random.seed(), ON_IMPORT.seed()
        made = explore(program).failure.error.args[0]
        return {random.random(), ON_IMPORT.random(), made.random(), os.urandom(8), uuid.uuid4()}

    assert not afterwards() & afterwards()


def test_a_key_that_a_module_makes_on_import_is_not_seeded(tmp_path, monkeypatch):
    (tmp_path / "keyed.py").write_text("import secrets\nKEY = secrets.token_hex()\n")
    monkeypatch.syspath_prepend(tmp_path)

    async def program():
        import keyed  # noqa: F401

        await trio.lowlevel.checkpoint()

    def key():
        assert explore(program, runs=2).verdict == "passed"
        return __import__("keyed").KEY, sys.modules.pop("keyed")

    assert key()[0] != key()[0]
