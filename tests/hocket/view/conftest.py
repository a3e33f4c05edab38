import math

import pytest
import trio

import hocket
from hocket._data import trace as traces
from hocket.view import render
from tools.benchmarks.programs import races

HOSTILE = "</script></text><img src=x onerror=alert(1)>{{ 7*7 }}\x1b[2J\ud800\n;#%%"


class Hostile:
    def __repr__(self):
        return HOSTILE


async def hostile():
    hocket.show(lambda: {HOSTILE: [HOSTILE], "__proto__": "x"})
    send, receive = trio.open_memory_channel(math.inf)

    async def speak():
        hocket.note(HOSTILE)
        send.send_nowait(Hostile())

    async with trio.open_nursery() as nursery:
        nursery.start_soon(speak, name=HOSTILE)
        await receive.receive()
    hocket.always(HOSTILE, False, HOSTILE)  # </script><img src=x>


async def overtaking():
    """The reader can ask between the box's start and the letter."""
    letters = []
    hocket.show(lambda: {"Letters": letters})
    address, inbox = trio.open_memory_channel(math.inf)

    async def box():
        async for verb, reply in inbox:
            if verb == "post":
                letters.append("hello")
            reply.send_nowait(len(letters))

    async def ask(verb):
        reply, answer = trio.open_memory_channel(1)
        address.send_nowait((verb, reply))
        hocket.always("delivered", await answer.receive(), "the box was empty")

    async with trio.open_nursery() as actors:
        actors.start_soon(box, name="box")
        await races.pause(3)
        with hocket.explored():
            async with trio.open_nursery() as clients:
                clients.start_soon(ask, "post", name="writer")
                clients.start_soon(ask, "count", name="reader")
        address.close()


def failing(program):
    return hocket.explore(program, seed=1, out=None).failure.details


@pytest.fixture(scope="session")
def lost_update():
    return failing(races.lost_update)


@pytest.fixture(scope="session")
def deadlock():
    return failing(races.lock_order)


@pytest.fixture(scope="session")
def overtaken():
    return failing(overtaking)


@pytest.fixture(scope="session")
def hostile_trace():
    return failing(hostile)


@pytest.fixture(scope="session")
def long_trace(tmp_path_factory):
    """A passing run of over 10,000 steps and 500 tasks."""

    async def crowd():
        for _ in range(50):
            await races.together(*[lambda: races.pause(19)] * 10)

    folder = tmp_path_factory.mktemp("long")
    result = hocket.explore(crowd, seed=1, runs=1, save_passing=True, out=folder)
    return traces.read(result.passing_trace)


@pytest.fixture(scope="session")
def eviction():
    found = hocket.explore("evict-pending-mail", flaw="unpinned-eviction", seed=3, out=None)
    return found.failure.details


@pytest.fixture(scope="session")
def election():
    return hocket.explore("raft-election", flaw="vote-forgotten", seed=3, out=None).failure.details


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a trace's page, and afterwards checks that it raised and fetched nothing."""
    page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)
    surprises = []
    file = tmp_path / "page.html"
    page.on("pageerror", lambda error: surprises.append(error))
    page.on("console", lambda message: surprises.append(message.text))
    page.on("request", lambda asked: asked.url == file.as_uri() or surprises.append(asked.url))

    def open_page(trace, fragment=""):
        file.write_text(render(trace), encoding="utf-8")
        page.goto(file.as_uri() + fragment)
        return page

    yield open_page
    page.close()
    assert surprises == []
